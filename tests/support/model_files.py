"""Writes small GGUF and safetensors files with numpy alone.

A tensor is a numpy array, or a tuple (type name, shape, raw bytes). Shapes are outermost first, as numpy's are.
"""

import json
import struct
from pathlib import Path
from typing import NamedTuple

import numpy as np

GGUF_TYPES = {
    "F32": 0, "F16": 1, "Q4_0": 2, "Q4_1": 3, "Q5_0": 6, "Q5_1": 7, "Q8_0": 8, "Q2_K": 10, "Q3_K": 11, "Q4_K": 12,
    "Q5_K": 13, "Q6_K": 14, "IQ2_XXS": 16, "IQ2_XS": 17, "IQ3_XXS": 18, "IQ1_S": 19, "IQ4_NL": 20, "IQ3_S": 21,
    "IQ2_S": 22, "IQ4_XS": 23, "I8": 24, "I16": 25, "I32": 26, "I64": 27, "F64": 28, "IQ1_M": 29, "BF16": 30,
    "TQ1_0": 34, "TQ2_0": 35, "MXFP4": 39, "NVFP4": 40, "Q1_0": 41, "Q2_0": 42,
}  # fmt: skip

# Name -> (GGUF's number, struct format).
GGUF_KINDS = {
    "u8": (0, "B"), "i8": (1, "b"), "u16": (2, "H"), "i16": (3, "h"), "u32": (4, "I"), "i32": (5, "i"),
    "f32": (6, "f"), "bool": (7, "?"), "string": (8, None), "array": (9, None), "u64": (10, "Q"), "i64": (11, "q"),
    "f64": (12, "d"),
}  # fmt: skip


class Typed(NamedTuple):
    """Forces the kind of a metadata value, or of the items of a list: Typed("u16", 3), Typed("f32", [])."""

    kind: str
    value: object


def _dtype_name(dtype):
    return "bool" if dtype.kind == "b" else f"{dtype.kind}{dtype.itemsize * 8}"


def _kind_of(value, in_list=False):
    """The kinds that converters use: u32 for a count, i32 in a list, f32 for a real."""
    if isinstance(value, np.generic) and value.dtype.kind in "biuf":
        return _dtype_name(value.dtype)
    if isinstance(value, bool):
        return "bool"
    if isinstance(value, int):
        if 0 <= value < 2**32 and not in_list:
            return "u32"
        return "i32" if -(2**31) <= value < 2**31 else "i64" if value < 2**63 else "u64"
    if isinstance(value, float):
        return "f32"
    return "string" if isinstance(value, str | bytes) else "array"


def _encode_item(kind, value):
    if kind == "array":
        return _encode_value(value)[4:]
    if kind == "string":
        data = value.encode() if isinstance(value, str) else value
        return struct.pack("<Q", len(data)) + data
    return struct.pack("<" + GGUF_KINDS[kind][1], value)


def _encode_value(value):
    kind, value = value if isinstance(value, Typed) else (None, value)
    if _kind_of(value) != "array":
        kind = kind or _kind_of(value)
        return struct.pack("<I", GGUF_KINDS[kind][0]) + _encode_item(kind, value)
    kind = kind or (_kind_of(value[0], in_list=True) if len(value) else "i32")
    head = struct.pack("<IIQ", GGUF_KINDS["array"][0], GGUF_KINDS[kind][0], len(value))
    return head + b"".join(_encode_item(kind, item) for item in value)


def _unpack_tensor(tensor):
    if isinstance(tensor, tuple):
        type_name, shape, data = tensor
        return type_name, [int(length) for length in shape], bytes(data)
    return _dtype_name(tensor.dtype).upper(), list(tensor.shape), tensor.tobytes()


def write_gguf(path, metadata, tensors, version=3, alignment=32):
    """Returns the path. A tuple's type may also be a number, for one that has no name."""
    if alignment != 32:
        metadata = {"general.alignment": alignment, **metadata}
    header = bytearray(b"GGUF" + struct.pack("<IQQ", version, len(tensors), len(metadata)))
    for key, value in metadata.items():
        header += _encode_item("string", key) + _encode_value(value)
    body = bytearray()
    for name, tensor in tensors.items():
        type_name, shape, data = _unpack_tensor(tensor)
        number = type_name if isinstance(type_name, int) else GGUF_TYPES[type_name]
        header += _encode_item("string", name)
        header += struct.pack(f"<I{len(shape)}QIQ", len(shape), *reversed(shape), number, len(body))
        body += data + bytes(-len(data) % alignment)
    Path(path).write_bytes(header + bytes(-len(header) % alignment) + body)
    return Path(path)


def write_safetensors(path, tensors):
    """Returns the path."""
    entries = {"__metadata__": {"format": "pt"}}
    body = bytearray()
    for name, tensor in tensors.items():
        dtype, shape, data = _unpack_tensor(tensor)
        entries[name] = {"dtype": dtype, "shape": shape, "data_offsets": [len(body), len(body) + len(data)]}
        body += data
    header = json.dumps(entries, separators=(",", ":")).encode()
    header += b" " * (-len(header) % 8)
    Path(path).write_bytes(struct.pack("<Q", len(header)) + header + body)
    return Path(path)
