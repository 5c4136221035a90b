"""A pull that is killed, or that fills the disk, at any point leaves a cache that the next one can use."""

import contextlib
import itertools
import os
import signal
import subprocess
from pathlib import Path

import pytest

from support import program
from support.pulling import DATA, INDEX, NAME, SHARDS, Puller, lines, sharded

FILES = {name: data for name, data in sharded().items() if name in ["config.json", INDEX, *SHARDS]}
SAMPLES = [7, pytest.param(1, marks=pytest.mark.slow)]


def files_in(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


def assert_usable(pull):
    """Offline it gives the whole model or none, and online the whole."""
    if found := pull.run("offline", status=(0, 1)).stdout.rstrip():
        assert files_in(Path(found)) == FILES
    assert files_in(pull.path()) == FILES


@pytest.mark.parametrize("every", SAMPLES)
def test_the_disk_may_fill_at_any_change(hub, tmp_path, every):
    hub.add(NAME, FILES)
    for change in itertools.count(every, every):
        pull = Puller(hub, tmp_path / str(change))
        result = pull.run(f"full={change}", status=(0, 1))
        if not lines(result, "disk"):
            break
        # Failing to note a model that is whole is no error.
        assert "the disk is full" in lines(result, "error" if result.returncode else "info")[0]
        assert_usable(pull)
        assert not list(pull.home.rglob("*.incomplete"))
    assert change > 5 * len(FILES)


@pytest.mark.parametrize("every", SAMPLES)
def test_a_pull_may_be_killed_before_any_change(hub, tmp_path, every):
    hub.add(NAME, FILES)
    for change in itertools.count(every, every):
        pull = Puller(hub, tmp_path / str(change))
        if pull.run(f"die={change}", status=(0, -signal.SIGKILL)).returncode == 0:
            break
        assert_usable(pull)
    assert change > 5 * len(FILES)


@contextlib.contextmanager
def pulling_until(pull, words):
    """A pull that has said these words."""
    env = {key: str(value) for key, value in (os.environ | pull.hub.env(pull.home)).items() if value is not None}
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    with subprocess.Popen([program("hub-pull"), NAME], text=True, env=env, **pipes) as process:
        try:
            assert any(words in line for line in process.stderr)
            yield process
        finally:
            process.kill()


def test_a_pull_that_waits_takes_over_from_one_that_is_killed(hub, pull):
    hub.fault("storage", times=1, cut=1000, stall=True)
    with pulling_until(pull, "progress: 1000 ") as first, pulling_until(pull, "waiting for another") as second:
        first.kill()
        path, _ = second.communicate()
        assert second.returncode == 0
    assert Path(path.rstrip()).read_bytes() == DATA
    assert [request.headers.get("range") for request in hub.asked("storage")] == [None, "bytes=1000-"]
    assert not list(pull.home.rglob("*.incomplete"))
