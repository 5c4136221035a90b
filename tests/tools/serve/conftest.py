import pytest
from tools.serve.serving import CALLS, THOUGHT, noisy_model, scripted_model, serving


@pytest.fixture(scope="package")
def model(tmp_path_factory):
    return noisy_model(tmp_path_factory.mktemp("served") / "noisy.gguf", max_position_embeddings=1024)


@pytest.fixture(scope="module")
def server(model):
    """Of a model whose replies are noise."""
    with serving(model, "-c", 1024, "-np", 4, "--temp", 0) as running:
        yield running


@pytest.fixture(scope="module")
def speaker(tmp_path_factory):
    """Says "Hello, wörld! Bye.", with the "ö" in two tokens."""
    pieces = ["Hello", b", w\xc3", b"\xb6rld", "! Bye", "."]
    with serving(scripted_model(tmp_path_factory.mktemp("speaker") / "speaker.gguf", pieces)) as running:
        yield running


@pytest.fixture(scope="module")
def caller(tmp_path_factory):
    """Reasons, says "Let me see.", and calls `weather` twice."""
    pieces = [*THOUGHT, "Let me", " see.", *CALLS]
    with serving(scripted_model(tmp_path_factory.mktemp("caller") / "caller.gguf", pieces)) as running:
        yield running
