"""Seeded values, in each type."""

import hashlib
import math

import numpy as np

# Type: (elements in a block, its bytes, the spread of its integers, {offset of an F16 scale: its relative size}).
BLOCKS = {
    "Q8_0": (32, 34, 74, {0: 1}),
    "Q4_0": (32, 18, 4.6, {0: 1}),
    "Q4_1": (32, 20, 4.6, {0: 1, 2: -7.5}),
    "Q5_0": (32, 22, 9.2, {0: 1}),
    "Q5_1": (32, 24, 9.2, {0: 1, 2: -15.5}),
    "Q4_K": (256, 144, 260, {0: 1, 2: 7.5}),
    "Q5_K": (256, 176, 530, {0: 1, 2: 15.5}),
    "Q6_K": (256, 210, 1370, {208: 1}),
}
FLOATS = ["F32", "F16", "BF16"]


def random_bytes(label, count):
    """Unlike numpy's generators, a hash gives the same bytes in every release."""
    return np.frombuffer(hashlib.shake_128(label.encode()).digest(count), np.uint8)


def random_values(label, shape, spread, mean=0.0):
    """Uniform, with the standard deviation `spread`, and of 8 significant bits."""
    values = mean + (random_bytes(label, math.prod(shape)) - 127.5) / 74 * spread
    return (values.astype(np.float32).view(np.uint32) & 0xFFFF0000).view(np.float32).reshape(shape)


def random_blocks(label, shape, kind, spread=1.0):
    """A tensor of a block type with every bit random, but for scales that give its values about that spread."""
    length, size, integers, scales = BLOCKS[kind]
    assert shape[-1] % length == 0, f"rows of {shape[-1]} hold no whole {kind} blocks; use a wide() model"
    count = math.prod(shape) // length
    blocks = random_bytes(label, count * size).reshape(count, size).copy()
    sign = np.where(random_bytes(label + " signs", count) & 1, -1, 1)
    for offset, share in scales.items():
        scale = sign * share * spread / integers * (0.9 + random_bytes(f"{label} {offset}", count) / 1275)
        blocks[:, offset : offset + 2] = scale.astype(np.float16).view(np.uint8).reshape(count, 2)
    return kind, shape, blocks.tobytes()


def stored(name, values, kind):
    if kind in BLOCKS:
        return random_blocks(name, values.shape, kind, float(values.std()))
    if kind == "BF16":
        return kind, values.shape, (values.view(np.uint32) >> 16).astype(np.uint16).tobytes()
    return values.astype({"F32": np.float32, "F16": np.float16}[kind])
