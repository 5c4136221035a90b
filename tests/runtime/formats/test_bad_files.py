"""Each file of a model is replaced by each thing that a failed download leaves, and then damaged at random."""

import json
import os

import numpy as np
import pytest

from support import program, run
from support.model_files import Typed, write_gguf, write_safetensors
from support.model_probe import refused

WEIGHTS = np.ones((2, 4), np.float32)
FIRST_PART = "m-00001-of-00002.gguf"

# File -> the path by which its model is opened.
FILES = {
    "model.gguf": "model.gguf",
    "m-00002-of-00002.gguf": FIRST_PART,
    "config.json": "",
    "model.safetensors.index.json": "",
    "shard.safetensors": "",
}

IMPOSTORS = {
    "empty": b"",
    "Git LFS pointer": b"version https://git-lfs.github.com/spec/v1\noid sha256:" + b"0" * 64 + b"\nsize 12\n",
    "HTML": b"\xef\xbb\xbf\r\n<!DOCTYPE html>\n<html><body>404</body></html>",
    "JSON error": b'{"error":"Invalid credentials"}',
    "Entry not found": b"Entry not found",
    "zip archive or PyTorch": b"PK\x03\x04" + bytes(64),
    "pickled": b"\x80\x02\x8a\x0al\xfc\x9cF\xf9 j\xa8P\x19.",
    "is not a": bytes(range(255, 0, -1)),
}


@pytest.fixture
def folder(tmp_path):
    metadata = {"general.architecture": "llama", "words": ["a", "bc"], "nested": [[1.5], ["x"]], "flag": True}
    write_gguf(tmp_path / "model.gguf", metadata, {"q": ("Q4_0", (1, 32), bytes(18)), "w": WEIGHTS})
    for number in range(2):
        keys = {"split.no": Typed("u16", number), "split.count": Typed("u16", 2), "split.tensors.count": 2}
        write_gguf(tmp_path / f"m-{number + 1:05}-of-00002.gguf", keys, {f"w{number}": WEIGHTS})
    config = {"model_type": "llama", "limits": [np.inf, np.nan, 10**30, 1e-5], "\0": "\0"}
    (tmp_path / "config.json").write_text(json.dumps(config))
    (tmp_path / "model.safetensors.index.json").write_text(json.dumps({"weight_map": {"w": "shard.safetensors"}}))
    write_safetensors(tmp_path / "shard.safetensors", {"mask": np.ones(4, bool), "w": WEIGHTS})
    return tmp_path


@pytest.mark.parametrize("cause", IMPOSTORS)
@pytest.mark.parametrize("name", FILES)
def test_what_came_in_place_of_a_file_is_named(folder, name, cause):
    (folder / name).write_bytes(IMPOSTORS[cause])
    assert cause in refused(folder / FILES[name], blames=folder / name)


@pytest.mark.parametrize("name", FILES)
def test_a_pipe_is_refused_without_waiting_for_a_writer(folder, name):
    (folder / name).unlink()
    os.mkfifo(folder / name)
    assert "pipe" in refused(folder / FILES[name], blames=folder / name)


@pytest.mark.parametrize("name", FILES)
def test_half_a_file_is_called_truncated(folder, name):
    os.truncate(folder / name, (folder / name).stat().st_size // 2)
    assert refused(folder / FILES[name], blames=folder / name).startswith("truncated")


def test_a_missing_path_is_told_from_a_broken_link(tmp_path):
    assert "no such file" in refused(tmp_path / "model.gguf")
    (tmp_path / "model.gguf").symlink_to("gone")
    assert "link to a file that is gone" in refused(tmp_path / "model.gguf")


def stress(*arguments):
    return int(run(program("model-stress"), *arguments).stdout)


@pytest.mark.parametrize("name", FILES)
def test_every_truncation_is_refused(folder, name):
    size = (folder / name).stat().st_size
    assert stress("truncate", folder / FILES[name], folder / name) == size


@pytest.mark.parametrize("name", FILES)
def test_a_mutated_file_is_refused_or_safe_to_use(folder, name):
    assert stress("mutate", folder / FILES[name], folder / name) > 0


@pytest.mark.parametrize("name", ["model.gguf", "m-00002-of-00002.gguf", "config.json", "tiny"])
def test_every_failed_allocation_is_reported(folder, name):
    assert stress("starve", name if name == "tiny" else folder / name) > 10
