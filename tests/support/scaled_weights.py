"""Seeded weights as FP8 and FP4 checkpoints hold them. A maker gives the tensors, and the values that they mean."""

import zlib
from functools import partial

import numpy as np

from support.weight_types import E2M1, E4M3


def _random(*label):
    return np.random.default_rng(zlib.crc32(repr(label).encode()))


def codes(shape, label=""):
    """Any bytes but E4M3's NaNs."""
    values = _random(label, shape).integers(0, 256, shape, np.uint8)
    return values - (values & 127 == 127)


def spread(pairs):
    """The low nibble of each byte, and then its high one."""
    return np.stack([pairs & 15, pairs >> 4], axis=-1).reshape(*pairs.shape[:-1], -1)


def fp8(name, shape, tile=None, suffix="_scale"):
    """A tile's length may be None, for a whole side. With no tile at all, the scale is a scalar."""
    sides = [length or side for length, side in zip(tile or (None, None), shape[-2:], strict=True)]
    grid = (*shape[:-2], -(-shape[-2] // sides[0]), -(-shape[-1] // sides[1]))
    values, scales = codes(shape, name), _random(name).uniform(3e-4, 9e-4, grid).astype(np.float32)
    each = scales.repeat(sides[0], -2).repeat(sides[1], -1)[..., : shape[-2], : shape[-1]]
    tensors = {name: ("F8_E4M3", shape, values), name + suffix: scales if tile else scales.reshape(())}
    return tensors, E4M3[values] * each


def _fp4_parts(name, shape):
    pairs, groups = codes((*shape[:-1], shape[-1] // 2), name), codes((*shape[:-1], shape[-1] // 16), name) & 127
    return pairs, groups, E2M1[spread(pairs)] * E4M3[groups].repeat(16, -1)


def nvfp4(name, shape, packed=False):
    pairs, groups, values = _fp4_parts(name, shape)
    tensors = {name + "_scale": ("F8_E4M3", groups.shape, groups)}
    if packed:
        return tensors | {name + "_packed": pairs, name + "_global_scale": np.float32([4700])}, values / 4700
    return tensors | {name: pairs, name + "_scale_2": np.array(2.1e-4, np.float32)}, values * np.float32(2.1e-4)


def mxfp4(name, shape):
    pairs, exponents = codes((shape[0], shape[1] // 2), name), codes((shape[0], shape[1] // 32), name) % 3 + 120
    values = np.ldexp(E2M1[spread(pairs)], exponents.astype(int).repeat(32, -1) - 127)
    return {name + "_packed": pairs, name + "_scale": exponents}, values


def nvfp4_blocks(shape, name=""):
    """As in a GGUF, before the tensor's scale."""
    pairs, groups, values = _fp4_parts(name, shape)
    nibbles = spread(pairs).reshape(-1, 4, 2, 8)
    return np.hstack([groups.reshape(-1, 4), (nibbles[:, :, 0] | nibbles[:, :, 1] << 4).reshape(-1, 32)]), values


def compressed(layout, **weights):
    groups = {"group_0": {"targets": ["Linear"], "weights": {"type": "float", "symmetric": True, **weights}}}
    return {"quant_method": "compressed-tensors", "format": layout, "config_groups": groups, "transform_config": {}}


BLOCK_FP8 = {"quant_method": "fp8", "activation_scheme": "dynamic", "fmt": "e4m3", "weight_block_size": [128, 128]}
_per_row, _per_block = partial(fp8, tile=(1, None)), partial(fp8, tile=(128, 128))

# Scheme: (quantization_config, the type that Tenon shows, the maker).
SCHEMES = {
    "fp8": ({"quant_method": "fp8", "activation_scheme": "static"}, "F8_SCALED", fp8),
    "fp8-blocks": (BLOCK_FP8, "F8_SCALED", partial(_per_block, suffix="_scale_inv")),
    "fbgemm": ({"quant_method": "fbgemm_fp8"}, "F8_SCALED", _per_row),
    "modelopt-fp8": ({"quant_method": "modelopt", "quant_algo": "FP8"}, "F8_SCALED", fp8),
    "modelopt-nvfp4": ({"quant_algo": "NVFP4"}, "NVFP4_SCALED", nvfp4),
    "compressed-channels": (compressed("float-quantized", strategy="channel"), "F8_SCALED", _per_row),
    "compressed-blocks": (compressed("float-quantized", block_structure=[128, 128]), "F8_SCALED", _per_block),
    "compressed-nvfp4": (compressed("nvfp4-pack-quantized"), "NVFP4_SCALED", partial(nvfp4, packed=True)),
    "compressed-mxfp4": (compressed("mxfp4-pack-quantized"), "MXFP4", mxfp4),
}
