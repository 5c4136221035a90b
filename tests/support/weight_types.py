"""Every type of weight: seeded blocks of it, and what they mean, without Tenon's decoders."""

import hashlib

import numpy as np

# Type: (elements in a block, its bytes).
SIZES = {
    "Q4_0": (32, 18), "Q4_1": (32, 20), "Q5_0": (32, 22), "Q5_1": (32, 24), "Q8_0": (32, 34), "Q2_K": (256, 84),
    "Q3_K": (256, 110), "Q4_K": (256, 144), "Q5_K": (256, 176), "Q6_K": (256, 210), "IQ4_NL": (32, 18),
    "IQ4_XS": (256, 136), "IQ3_XXS": (256, 98), "IQ3_S": (256, 110), "IQ2_XXS": (256, 66), "IQ2_XS": (256, 74),
    "IQ2_S": (256, 82), "IQ1_S": (256, 50), "IQ1_M": (256, 56), "TQ1_0": (256, 54), "TQ2_0": (256, 66),
    "MXFP4": (32, 17), "NVFP4": (64, 36), "Q1_0": (128, 18), "Q2_0": (64, 18), "F8_E4M3": (1, 1),
    "F8_SCALED": (32, 36), "NVFP4_SCALED": (64, 40),
}  # fmt: skip
UNKNOWN_TO_GGUF = ["Q1_0", "Q2_0", "F8_E4M3", "F8_SCALED", "NVFP4_SCALED"]
KNOWN_TO_GGUF = [kind for kind in SIZES if kind not in UNKNOWN_TO_GGUF]


def small_floats(exponent_bits, fraction_bits):
    """The value of each code of a float with a sign, subnormals and no special values."""
    codes = np.arange(1 << exponent_bits + fraction_bits)
    exponent, fraction = codes >> fraction_bits, codes % (1 << fraction_bits) / (1 << fraction_bits)
    values = (fraction + (exponent > 0)) * 2.0 ** (np.maximum(exponent, 1) - (1 << exponent_bits - 1) + 1)
    return np.concatenate([values, -values]).astype(np.float32)


E2M1, E4M3 = small_floats(2, 1), small_floats(4, 3)
E4M3[[127, 255]] = np.nan


def any_blocks(kind, count):
    """Every bit is random, so some scales are not finite. A hash gives the same bytes in every release."""
    size = SIZES[kind][1]
    return np.frombuffer(hashlib.shake_128(kind.encode()).digest(count * size), np.uint8).reshape(count, size)


def decode(kind, blocks):
    """A row of values for each row of bytes that is one block."""
    if kind in KNOWN_TO_GGUF:
        import gguf

        return gguf.dequantize(blocks, gguf.GGMLQuantizationType[kind])
    if kind == "F8_E4M3":
        return E4M3[blocks]
    if kind in ("Q1_0", "Q2_0"):
        bits = np.unpackbits(blocks[:, 2:], axis=1, bitorder="little").astype(np.float32)
        levels = 2 * bits - 1 if kind == "Q1_0" else bits[:, ::2] + 2 * bits[:, 1::2] - 1
        return blocks[:, :2].copy().view(np.float16) * levels
    scale = blocks[:, :4].copy().view(np.float32)
    if kind == "F8_SCALED":
        return scale * E4M3[blocks[:, 4:]]
    nibbles = blocks[:, 8:].reshape(-1, 4, 8)
    doubled = 2 * E2M1[np.concatenate([nibbles & 15, nibbles >> 4], axis=2)]
    halved = abs(small_floats(4, 3)[blocks[:, 4:8]]) * (blocks[:, 4:8] != 127) / 2 * scale
    return (halved[..., None] * doubled).reshape(-1, 64)
