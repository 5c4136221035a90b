import pytest

from support.tiny_models import llama


@pytest.fixture(scope="module")
def tiny_llama(tmp_path_factory):
    """A GGUF, which tests must not change."""
    return llama().write_gguf(tmp_path_factory.mktemp("tiny") / "llama.gguf")
