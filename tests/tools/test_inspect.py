import json

import numpy as np

from support import tenon
from support.model_files import write_gguf
from support.tiny_models import gpt2, llama


def inspect(*arguments):
    return json.loads(tenon("inspect", *arguments, "--json").stdout)


def test_json_describes_a_sharded_folder(tmp_path):
    model = gpt2()
    found = inspect("-m", model.write_folder(tmp_path, "BF16", shards=2))
    parameters = sum(values.size for values in model.tensors.values())
    assert (found["family"], found["format"], found["files"]) == ("gpt2", "safetensors", 2)
    assert (found["parameters"], found["bytes"]) == (parameters, 2 * parameters)
    assert found["metadata"] == model.config
    assert {tensor.pop("name"): tensor for tensor in found["tensors"]} == {
        name: {"type": "BF16", "bytes": 2 * values.size, "shape": list(values.shape)}
        for name, values in model.tensors.items()
    }


def test_a_long_array_is_whole_only_with_verbose(tiny_llama):
    assert inspect(tiny_llama)["metadata"]["tokenizer.ggml.tokens"]["count"] == 261
    assert inspect(tiny_llama, "-v")["metadata"]["tokenizer.ggml.tokens"][-2:] == ["<s>", "</s>"]


def test_the_listing_has_a_line_for_each_key_and_tensor(tmp_path):
    lines = [
        line.split() for line in tenon("inspect", llama().write_gguf(tmp_path / "m", "Q8_0")).stdout.split("\n")
    ]
    assert ["Family", "llama"] in lines
    assert ["llama.block_count", "2"] in lines
    [tensor] = [line for line in lines if line[:1] == ["blk.1.ffn_down.weight"]]
    assert tensor[1] == "Q8_0" and tensor[-3:] == ["64", "x", "96"]


def test_any_family_is_shown_and_odd_names_neither_reach_the_terminal_nor_break_the_json(tmp_path):
    name = 'a "b" \\'
    metadata = {"general.architecture": "novel\x1b[2J\n", name: "\x1b" + "é" * 200, "largest": 2**64 - 1}
    path = write_gguf(tmp_path / "model.gguf", metadata, {name: np.zeros(4, np.float32)})
    assert all(line.isprintable() for line in tenon("inspect", path).stdout.split("\n"))
    found = inspect(path)
    assert (found["metadata"], found["tensors"][0]["name"]) == (metadata, name)
