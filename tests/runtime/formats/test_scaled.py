"""FP8 and FP4 weights with their scales, against numpy written from the formats."""

import json

import numpy as np
import pytest

from support import program, run
from support.model_files import write_gguf, write_safetensors
from support.model_probe import describe, probe_refusal, tensor_bytes
from support.scaled_weights import BLOCK_FP8, SCHEMES, codes, fp8, nvfp4, nvfp4_blocks, spread
from support.weight_types import E2M1, E4M3, SIZES, decode


def write(folder, tensors, quantization=None):
    (folder / "config.json").write_text(json.dumps({"quantization_config": quantization}))
    write_safetensors(folder / "model.safetensors", tensors)
    return folder


def assert_shown(path, kind, expected, name="a.weight", ulps=0):
    listed = describe(path)["tensors"]
    assert {key: (each["type"], each["shape"]) for key, each in listed.items()} == {name: (kind, [*expected.shape])}
    data = np.frombuffer(tensor_bytes(path, name), np.uint8)
    if kind == "MXFP4":
        blocks = data.reshape(-1, 17)
        found = np.ldexp(E2M1[np.hstack([blocks[:, 1:] & 15, blocks[:, 1:] >> 4])], blocks[:, :1].astype(int) - 127)
    else:
        found = data.view(np.float32) if kind == "F32" else decode(kind, data.reshape(-1, SIZES[kind][1]))
    np.testing.assert_allclose(found.reshape(expected.shape), expected, rtol=ulps * 2.0**-23)


@pytest.mark.parametrize("scheme", SCHEMES)
def test_each_scheme_gives_one_tensor_with_the_same_values(tmp_path, scheme):
    quantization, kind, make = SCHEMES[scheme]
    tensors, expected = make("a.weight", (200, 320))
    tensors |= {"a.input_scale": np.ones((), np.float32), "b.k_scale": np.ones(1, np.float32)}
    assert_shown(write(tmp_path, tensors, quantization), kind, expected, ulps=2 if "NVFP4" in kind else 0)


@pytest.mark.parametrize(
    ("shape", "grid", "tile", "kind"),
    [
        ((5, 64), (5,), (1, 64), "F8_SCALED"),
        ((3, 5, 64), (3,), (5, 64), "F8_SCALED"),
        ((3, 5, 64), (3, 5, 1), (1, 64), "F8_SCALED"),
        ((2, 192, 160), (2, 2, 2), (128, 128), "F8_SCALED"),
        ((256, 256), (2, 1, 2, 1), (128, 128), "F8_SCALED"),
        ((4, 128), (4, 4), (1, 32), "F8_SCALED"),
        ((250, 37), (250, 1), (1, 37), "F32"),
        ((2, 5, 64), (2, 1, 64), (5, 1), "F32"),
    ],
)
def test_the_shape_of_the_scales_tells_their_tiles(tmp_path, shape, grid, tile, kind):
    tensors, expected = fp8("a.weight", shape, tile)
    tensors["a.weight_scale"] = tensors["a.weight_scale"].reshape(grid)
    assert_shown(write(tmp_path, tensors), kind, expected)


def test_the_config_settles_tiles_that_the_shapes_leave_open(tmp_path):
    tensors, expected = fp8("a.weight", (192, 192), (96, 96))
    assert_shown(write(tmp_path, tensors, BLOCK_FP8 | {"weight_block_size": [96, 96]}), "F8_SCALED", expected)


@pytest.mark.parametrize("dtype", ["F16", "BF16", "U8", "F8_E8M0"])
def test_scales_may_be_narrow_floats_or_exponents(tmp_path, dtype):
    values, exponents = codes((6, 64)), np.uint8([[120], [121], [127], [128], [130], [115]])
    scales = np.ldexp(1.0, exponents.astype(int) - 127)
    data = {"F16": scales.astype(np.float16), "BF16": exponents.astype(np.uint16) << 7}.get(dtype, exponents)
    tensors = {"a.weight": ("F8_E4M3", (6, 64), values), "a.weight_scale_inv": (dtype, (6, 1), data.tobytes())}
    assert_shown(write(tmp_path, tensors, BLOCK_FP8), "F8_SCALED", E4M3[values] * scales)


def test_fp8_that_was_only_cast_needs_no_scale(tmp_path):
    values = codes((3, 32)) & 0xFB
    assert_shown(write(tmp_path, {"a.weight": ("F8_E4M3", (3, 32), values)}), "F8_SCALED", E4M3[values])
    halves = (values.astype(np.uint16) << 8).view(np.float16)
    assert_shown(write(tmp_path, {"a.weight": ("F8_E5M2", (3, 32), values)}), "F32", halves)


def test_nvfp4_rows_that_are_no_whole_blocks_become_floats(tmp_path):
    tensors, expected = nvfp4("a.weight", (181, 48))
    assert_shown(write(tmp_path, tensors), "F32", expected, ulps=2)


def test_the_blocks_and_scales_of_gpt_oss_become_mxfp4(tmp_path):
    pairs, exponents = codes((3, 50, 3, 16)), codes((3, 50, 3)) % 16 + 120
    expected = np.ldexp(E2M1[spread(pairs)], exponents[..., None].astype(int) - 127).reshape(3, 50, 96)
    write(tmp_path, {"a_blocks": pairs, "a_scales": exponents}, {"quant_method": "mxfp4"})
    assert_shown(tmp_path, "MXFP4", expected)


@pytest.mark.parametrize("shape", [(70, 128), (3, 70, 128)])
def test_a_gguf_has_a_scale_for_a_weight_or_for_each_expert(tmp_path, shape):
    factors = np.float32([0.3, 0.7, 1.9])[: shape[0] if len(shape) == 3 else 1]
    scales = {"a.scale": factors, "a.input_scale": factors}
    per_element = factors[:, None, None] if len(shape) == 3 else factors
    path = write_gguf(tmp_path / "a.gguf", {}, {"a.weight": (43, shape, codes(shape))} | scales)
    assert_shown(path, "F8_SCALED", E4M3[codes(shape)] * per_element)
    assert describe(path)["files"] == 1
    blocks, values = nvfp4_blocks(shape)
    write_gguf(path, {}, {"a.weight": ("NVFP4", shape, blocks)} | scales)
    assert_shown(path, "NVFP4_SCALED", values * per_element, ulps=2)


def test_a_scale_may_lie_in_another_shard(tmp_path):
    tensors, expected = fp8("a.weight", (4, 64), (1, 64))
    for name, tensor in tensors.items():
        write_safetensors(tmp_path / name, {name: tensor})
    (tmp_path / "model.safetensors.index.json").write_text(json.dumps({"weight_map": {n: n for n in tensors}}))
    (tmp_path / "config.json").write_text("{}")
    assert_shown(tmp_path, "F8_SCALED", expected)


@pytest.mark.parametrize(
    ("scheme", "name", "replacement", "cause"),
    [
        ("fp8-blocks", "a.weight_scale_inv", None, "a.weight lacks its scale"),
        ("fp8-blocks", "a.weight_scale_inv", np.ones((3, 1), np.float32), "a.weight_scale_inv does not suit"),
        ("fp8-blocks", "a.weight_scale_inv", np.ones((0, 1), np.float32), "does not suit"),
        ("fp8-blocks", "a.weight_scale_inv", np.ones((1, 1, 2), np.float32), "does not suit"),
        ("fp8-blocks", "a.weight_scale_inv", np.ones((1, 1), np.int32), "does not suit"),
        ("modelopt-nvfp4", "a.weight_scale_2", None, "lacks its scale a.weight_scale_2"),
        ("modelopt-nvfp4", "a.weight_scale", ("F8_E4M3", (4, 4), bytes(16)), "a.weight_scale does not suit"),
        ("compressed-nvfp4", "a.weight_scale", None, "lacks its scale a.weight_scale"),
        ("compressed-nvfp4", "a.weight_global_scale", None, "lacks its scale a.weight_global_scale"),
    ],
)
def test_a_scale_that_is_missing_or_misshapen_is_named(tmp_path, scheme, name, replacement, cause):
    quantization, _, make = SCHEMES[scheme]
    tensors = make("a.weight", (8, 64))[0] | {name: replacement}
    write(tmp_path, {key: tensor for key, tensor in tensors.items() if tensor is not None}, quantization)
    assert cause in probe_refusal("open", tmp_path)


def test_no_file_may_hold_tenons_own_types(tmp_path):
    path = write_gguf(tmp_path / "a.gguf", {}, {"a": (256, (32,), bytes(36))})
    assert "unknown type number 256" in probe_refusal("open", path)


def test_damage_and_want_of_memory_are_refused_or_harmless(tmp_path):
    tensors = fp8("a.weight", (2, 32), (1, 32))[0] | nvfp4("b.weight", (1, 64))[0]
    write(tmp_path, tensors | {"c_blocks": codes((2, 1, 16)), "c_scales": codes((2, 1))})
    assert int(run(program("model-stress"), "starve", tmp_path).stdout) > 20
    assert int(run(program("model-stress"), "mutate", tmp_path, tmp_path / "model.safetensors").stdout) > 1000
