import os
import shutil

import pytest

from support import tenon, with_short_limit


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    """An empty folder on the plugin path, on a machine with no GPU and nothing cached."""
    (tmp_path / "plugins").mkdir()
    monkeypatch.setenv("TENON_PLUGIN_PATH", str(tmp_path / "plugins"))
    monkeypatch.setenv("TENON_CACHE_DIR", str(tmp_path / "cache"))
    monkeypatch.setenv("TENON_SYSFS", str(tmp_path / "sys"))
    # Its verdict would be one more note.
    monkeypatch.setenv("TENON_IGNORE_PLUGINS", os.environ["TENON_IGNORE_PLUGINS"] + ",mpi")
    return tmp_path / "plugins"


@pytest.fixture
def with_short_probes(folder, monkeypatch):
    """Calls a function as with_short_limit() does, each time with no plugin in the folder and nothing cached."""

    def attempt(check, seconds):
        shutil.rmtree(os.environ["TENON_CACHE_DIR"], ignore_errors=True)
        shutil.rmtree(folder)
        folder.mkdir()
        monkeypatch.setenv("TENON_PROBE_TIMEOUT", str(seconds))
        check()

    return lambda check, limit=1: with_short_limit(lambda seconds: attempt(check, seconds), limit)


@pytest.fixture(scope="session")
def tiny_run(tmp_path_factory):
    """The arguments of a short, repeatable run."""
    model = tmp_path_factory.mktemp("registry") / "tiny.gguf"
    tenon("bench", "--shape", "tiny", "--save", model)
    return ["run", "-m", model, "-p", "a", "--raw", "-n", 4, "--temp", 0, "-t", 1, "-c", 64, "--ignore-eos"]
