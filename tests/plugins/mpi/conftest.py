import pytest
from plugins.mpi.ranks import LOOPBACK_TCP, REPLY, reply

from support import PLUGINS, tenon
from support.tiny_models import llama
from support.toolchain import setting


@pytest.fixture(autouse=True)
def _loopback(monkeypatch):
    if not (PLUGINS / "libtenon-mpi.so").exists() or setting("MPIEXEC_EXECUTABLE").endswith("NOTFOUND"):
        pytest.skip("the mpi plugin is not built, or there is no mpiexec")
    for name, value in LOOPBACK_TCP.items():
        monkeypatch.setenv(name, value)


@pytest.fixture(scope="package")
def model(tmp_path_factory):
    """Six layers of 120 KiB, 64 wide."""
    return llama(num_hidden_layers=6).write_gguf(tmp_path_factory.mktemp("ranks") / "m.gguf")


@pytest.fixture(scope="package")
def right_text(model):
    text = reply(tenon("run", "-m", model, *REPLY))
    assert len(set(text)) > 5
    return text
