from http.client import HTTPException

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
    # Limits that only a hang reaches, however loaded the machine is.
    monkeypatch.setenv("TENON_MPI_TIMEOUT", "300")
    monkeypatch.setenv("TENON_PROBE_TIMEOUT", "300")


@pytest.fixture
def with_short_limit(tmp_path, monkeypatch):
    """Calls `scenario(folder, seconds)` with a time limit that is short enough to wait for. On a loaded machine a
    sound rank may overstep that, so a failure in which the limit has a part gets a second try with a long one."""

    def attempt(variable, scenario, seconds):
        (folder := tmp_path / f"limit-{seconds}").mkdir()
        monkeypatch.setenv(variable, str(seconds))
        scenario(folder, seconds)

    def call(variable, scenario):
        try:
            attempt(variable, scenario, 3)
        except (AssertionError, OSError, HTTPException) as failure:
            logs = "".join(path.read_text(errors="replace") for path in tmp_path.glob("limit-*/log"))
            if f"{variable} sets" not in f"{failure}{logs}":
                raise
            attempt(variable, scenario, 45)

    return call


@pytest.fixture(scope="package")
def model(tmp_path_factory):
    """Six layers of 120 KiB, 64 wide."""
    return llama(num_hidden_layers=6).write_gguf(tmp_path_factory.mktemp("ranks") / "m.gguf")


@pytest.fixture(scope="package")
def right_text(model):
    text = reply(tenon("run", "-m", model, *REPLY))
    assert len(set(text)) > 5
    return text
