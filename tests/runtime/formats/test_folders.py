"""Hugging Face folders: their shards and index, and what is refused."""

import json
import struct
from pathlib import Path

import numpy as np
import pytest

from support.model_files import write_safetensors
from support.model_probe import describe, probe_refusal, refused, tensor_bytes

MATRIX = np.arange(6, dtype=np.float32).reshape(2, 3)
CONFIG = {"model_type": "llama", "rms_norm_eps": 1e-5, "rope": {"factor": 8.0, "list": [1, None, True, "x"]}}
INDEX = "model.safetensors.index.json"
SHARDS = {"a": "model-00001-of-00002.safetensors", "b": "model-00002-of-00002.safetensors"}


@pytest.fixture
def folder(tmp_path):
    folder = tmp_path / "model"
    folder.mkdir()
    (folder / "config.json").write_text(json.dumps(CONFIG))
    return folder


def write_index(folder, weight_map):
    (folder / INDEX).write_text(json.dumps({"weight_map": weight_map}))


@pytest.fixture
def sharded(folder):
    write_safetensors(folder / SHARDS["a"], {"a": MATRIX})
    write_safetensors(folder / SHARDS["b"], {"b": -MATRIX})
    write_index(folder, SHARDS)
    return folder


@pytest.mark.parametrize("entrance", ["", "/", "/config.json", "/model.safetensors"])
def test_a_folder_opens_by_its_name_or_by_a_file_in_it(folder, entrance):
    write_safetensors(folder / "model.safetensors", {"w": MATRIX, "h": ("BF16", (2,), b"abcd")})
    model = describe(f"{folder}{entrance}")
    assert (model["format"], model["family"], model["metadata"]) == ("safetensors", "llama", CONFIG)
    assert [(t["type"], t["shape"]) for t in model["tensors"].values()] == [("F32", [2, 3]), ("BF16", [2])]
    assert tensor_bytes(folder, "h") == b"abcd"


def test_a_bare_file_name_means_the_current_folder(sharded, monkeypatch):
    monkeypatch.chdir(sharded)
    assert describe("config.json")["files"] == 2


def test_shards_may_be_links_into_a_cache(sharded, tmp_path):
    for number, file in enumerate(list(sharded.iterdir())):
        file.rename(tmp_path / f"blob{number}")
        file.symlink_to(f"../blob{number}")
    assert tensor_bytes(sharded / SHARDS["a"], "b") == (-MATRIX).tobytes()


def test_odd_shapes_open(folder):
    shapes = {"scalar": (), "empty": (0, 4), "convolution": (2, 3, 1, 4, 5, 2)}
    write_safetensors(folder / "model.safetensors", {name: np.zeros(s, np.float16) for name, s in shapes.items()})
    assert [t["shape"] for t in describe(folder)["tensors"].values()] == [[1], [0, 4], [6, 4, 5, 2]]


def test_a_foreign_dtype_matters_only_when_it_is_needed(sharded):
    write_safetensors(sharded / SHARDS["b"], {"b": ("U8", (2,), b"12"), "mask": np.ones(3, bool)})
    assert list(describe(sharded)["tensors"]) == ["a"]
    assert "tensor b has the dtype U8" in probe_refusal("read", sharded, "b")


def test_a_missing_shard_is_named(sharded):
    (sharded / SHARDS["b"]).unlink()
    assert "shard is missing" in refused(sharded, blames=sharded / SHARDS["b"])
    assert describe(sharded, weights=False)["family"] == "llama"


@pytest.mark.parametrize("name", ["absent", "a"])
def test_an_index_entry_that_its_shard_lacks_is_named(sharded, name):
    write_index(sharded, {"first": SHARDS["a"]} | SHARDS | {name: SHARDS["b"]})
    write_safetensors(sharded / SHARDS["a"], {"first": MATRIX, "a": MATRIX})
    assert f"lacks tensor {name}," in refused(sharded, blames=sharded / SHARDS["b"])


def test_a_tensor_in_two_shards_is_refused(sharded):
    write_safetensors(sharded / SHARDS["b"], {"a": MATRIX, "b": MATRIX})
    assert "tensor a is also in" in probe_refusal("open", sharded)


@pytest.mark.parametrize("shard", ["../outside", "sub/../../outside", "{tmp}/outside", "..", "", "a\0b", 7])
def test_a_shard_name_cannot_leave_the_folder(folder, tmp_path, shard):
    write_safetensors(tmp_path / "outside", {"a": MATRIX})
    (folder / "sub").mkdir()
    write_index(folder, {"a": shard.format(tmp=tmp_path) if isinstance(shard, str) else shard})
    assert "not a file inside the folder" in refused(folder, blames=folder / INDEX)


def test_naming_other_weights_does_not_load_the_folders_own(sharded):
    assert "not among the weights" in refused(write_safetensors(sharded / "adapter.safetensors", {"a": MATRIX}))


def entry(shape=(2,), offsets=(0, 8), dtype="F32"):
    return json.dumps({"dtype": dtype, "shape": shape, "data_offsets": offsets})


@pytest.mark.parametrize(
    ("members", "cause"),
    [
        (f'"w":{entry(shape=[3])}', "has 8 bytes, and its shape takes 12"),
        (f'"w":{entry(shape=[-2])}', "no valid shape"),
        (f'"w":{entry(shape=[2**62] * 6)}', "no valid shape"),
        (f'"w":{entry(shape=[2**62, 4, 0])}', "past the limit"),
        (f'"w":{entry(offsets=[8, 0])}', "no valid data_offsets"),
        (f'"w":{entry(offsets=[8, 16])}', "truncated: tensor w ends at byte"),
        (f'"w":{entry(dtype=None)}', "no valid dtype"),
        (f'"w":{entry()},"w":{entry()}', "duplicate"),
        (f'"v":{entry()},"w":{entry()}', "overlap"),
        ('"w":', "invalid JSON"),
    ],
)
def test_a_damaged_header_is_named(folder, members, cause):
    header = f"{{{members}}}".encode()
    (folder / "model.safetensors").write_bytes(struct.pack("<Q", len(header)) + header + bytes(8))
    assert cause in refused(folder, blames=folder / "model.safetensors")


@pytest.mark.parametrize(
    ("files", "cause"),
    [
        ([], "holds no model"),
        (["notes.txt"], "holds no model"),
        (["config.json"], "has no weights"),
        (["config.json", "pytorch_model.bin"], "PyTorch checkpoint"),
        (["b.gguf", "a.gguf"], "/a.gguf"),
        (["model.safetensors"], "no config.json"),
        (["config.json", SHARDS["a"]], f"no {INDEX}"),
        (["config.json", "other.safetensors"], "if other.safetensors holds"),
    ],
)
def test_a_folder_that_is_no_model_says_what_it_lacks(tmp_path, files, cause):
    for name in files:
        (tmp_path / name).write_text("{}")
    assert cause in refused(tmp_path)


def test_a_tokenizer_alone_opens_without_weights(tmp_path):
    (tmp_path / "tokenizer.json").write_text("{}")
    model = describe(tmp_path, weights=False)
    assert (model["family"], model["metadata"], model["files"]) == ("", {}, 0)


@pytest.mark.oracle
@pytest.mark.parametrize("repository", ["openai-community/gpt2", "HuggingFaceTB/SmolLM2-135M-Instruct"])
def test_a_real_model_reads_as_the_safetensors_package_reads_it(repository):
    import torch
    from huggingface_hub import hf_hub_download
    from safetensors import safe_open

    config = Path(hf_hub_download(repository, "config.json"))
    weights = hf_hub_download(repository, "model.safetensors")
    model = describe(config.parent)
    assert model["metadata"] == json.loads(config.read_text())
    with safe_open(weights, "pt") as file:
        names = file.keys()
        expected = {name: (file.get_slice(name).get_dtype(), file.get_slice(name).get_shape()) for name in names}
        assert {name: (t["type"], t["shape"]) for name, t in model["tensors"].items()} == expected
        for name in [name for name in names if len(expected[name][1]) == 1][::20]:
            assert tensor_bytes(weights, name) == file.get_tensor(name).view(torch.uint8).numpy().tobytes()
