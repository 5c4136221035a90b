"""A model in each type of weight gives the logits of an F32 model whose weights were decoded without Tenon."""

import json

import numpy as np
import pytest
from runtime.models.harness import TOLERANCES, distance, logits

from support import refusal, tenon
from support.model_files import write_gguf, write_safetensors
from support.scaled_weights import SCHEMES, compressed, fp8, nvfp4_blocks
from support.tiny_models import model as tiny_model
from support.tiny_models import wide
from support.weight_types import SIZES, any_blocks, decode

TOKENS = list(range(3, 60, 5))


def is_matrix(name, values):
    return values.ndim == 2 and ("layers." in name or "blk." in name)


def write_folders(tmp_path, scheme):
    """The quantised model, and its twin in F32."""
    quantization, _, make = SCHEMES[scheme]
    model = wide("llama")
    tensors = dict(model.tensors)
    for name in [name for name, values in tensors.items() if is_matrix(name, values)]:
        parts, model.tensors[name] = make(name, tensors.pop(name).shape)
        tensors |= parts
    plain = model.write_folder(tmp_path / "plain")
    model.config["quantization_config"] = quantization
    write_safetensors(model.write_folder(tmp_path / "quantised") / "model.safetensors", tensors)
    return tmp_path / "quantised", plain


def write_ggufs(tmp_path, monkeypatch, make):
    """Likewise. make(name, shape) gives a matrix's tensors, and its values."""

    def write_both(path, keys, plain):
        tensors = dict(plain)
        for name in [name for name, values in plain.items() if is_matrix(name, values)]:
            parts, values = make(name, plain[name].shape)
            tensors, plain[name] = tensors | parts, values.astype(np.float32)
        return write_gguf(path, keys, tensors), write_gguf(tmp_path / "plain.gguf", keys, plain)

    monkeypatch.setattr(tiny_model, "write_gguf", write_both)
    return wide("llama").write_gguf(tmp_path / "quantised.gguf")


def assert_agree(quantised, plain):
    expected = logits(plain, TOKENS, "cpu-avx2")
    assert distance(logits(quantised, TOKENS, "reference"), expected) < TOLERANCES["f32"]
    assert distance(logits(quantised, TOKENS, "cpu-avx2"), expected) < TOLERANCES["blocks"]


@pytest.mark.parametrize("scheme", ["fp8-blocks", "fbgemm", "modelopt-nvfp4", "compressed-mxfp4"])
def test_a_quantised_folder_runs(tmp_path, scheme):
    assert_agree(*write_folders(tmp_path, scheme))


@pytest.mark.parametrize("scheme", ["fp8-blocks", "compressed-nvfp4"])
def test_a_quantised_folder_converts_with_no_loss(tmp_path, scheme):
    quantised, plain = write_folders(tmp_path, scheme)
    tenon("convert", quantised, tmp_path / "out.gguf", "--type", "F32")
    assert_agree(tmp_path / "out.gguf", plain)


def scaled_fp8(name, shape):
    tensors, values = fp8(name, shape)
    return {name: (43, *tensors[name][1:]), name.replace("weight", "scale"): tensors[name + "_scale"][None]}, values


def scaled_nvfp4(name, shape):
    blocks, values = nvfp4_blocks(shape, name)
    return {name: ("NVFP4", shape, blocks), name.replace("weight", "scale"): np.float32([2e-4])}, values * 2e-4


@pytest.mark.parametrize("make", [scaled_fp8, scaled_nvfp4])
def test_a_gguf_with_scales_runs(tmp_path, monkeypatch, make):
    assert_agree(*write_ggufs(tmp_path, monkeypatch, make))


@pytest.mark.oracle
@pytest.mark.parametrize("kind", [kind for kind in SIZES if "F8" not in kind and "SCALED" not in kind])
def test_a_gguf_of_random_blocks_runs(tmp_path, monkeypatch, kind):
    blocks = any_blocks(kind, 2**21 // SIZES[kind][0])
    with np.errstate(all="ignore"):
        values = decode(kind, blocks)
        size = np.sqrt((values**2).mean(1))
        # Blocks that are little but their offsets make matrices of low rank, and a model that magnifies rounding.
        varied = values.std(1) > size / 2 if kind in ["Q4_K", "Q5_K"] else True
        usable = np.flatnonzero((abs(np.log2(size / 0.05)) < 1) & varied)
    assert len(usable) >= 10
    random = np.random.default_rng(0)

    def make(name, shape):
        chosen = random.choice(usable, shape[0] * shape[1] // SIZES[kind][0])
        return {name: (kind, shape, blocks[chosen])}, values[chosen].reshape(shape)

    assert_agree(*write_ggufs(tmp_path, monkeypatch, make))


@pytest.mark.parametrize(
    ("quantization", "cause"),
    [
        ({"quant_method": "awq", "bits": 4}, "awq"),
        ({"quant_method": "gptq"}, "gptq"),
        ({"load_in_8bit": True}, "a method with no name"),
        ({"quant_method": "modelopt", "quant_algo": "NVFP4_AWQ"}, "NVFP4_AWQ"),
        (compressed("pack-quantized", type="int"), "integer weights"),
        (compressed("float-quantized", symmetric=False), "zero points"),
        (compressed("float-quantized") | {"transform_config": {"config_groups": {}}}, "transforms"),
    ],
)
def test_another_method_can_be_inspected_but_is_refused_by_name(tmp_path, quantization, cause):
    folder = wide("llama", quantization_config=quantization).write_folder(tmp_path)
    assert json.loads(tenon("inspect", "-m", folder, "--json").stdout)["tensors"]
    assert f"quantization_config asks for {cause}, " in refusal("run", "-m", folder, "-p", "a", "--raw")


def test_a_scale_on_a_weight_that_was_quantised_again_is_refused(tmp_path, monkeypatch):
    def make(name, shape):
        values = np.zeros(shape, np.float16)
        return {name: values, name.replace("weight", "scale"): np.float32([2])}, values

    path = write_ggufs(tmp_path, monkeypatch, make)[0]
    assert ".scale is a kind of scale that Tenon does not apply" in refusal("run", "-m", path, "-p", "a", "--raw")
