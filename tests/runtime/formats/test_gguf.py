"""GGUF files, whole and in parts: their values and tensors, and what is refused."""

import json
import struct

import numpy as np
import pytest

from support import llama_cpp, public_data, run
from support.model_files import GGUF_TYPES, Typed, write_gguf
from support.model_probe import describe, probe, probe_refusal, refused, tensor_bytes

MATRIX = np.arange(6, dtype=np.float32).reshape(2, 3)
BLOCKS = bytes(range(34 * 2))
TENSORS = {"matrix": MATRIX, "blocks": ("Q8_0", (1, 64), BLOCKS)}


@pytest.fixture
def path(tmp_path):
    return tmp_path / "model.gguf"


def patch(path, after, skip, layout, value):
    """Overwrites the field that lies `skip` bytes past the first `after` in the file."""
    data = bytearray(path.read_bytes())
    struct.pack_into(layout, data, data.index(after) + len(after) + skip, value)
    path.write_bytes(data)


@pytest.mark.parametrize(("version", "alignment"), [(2, 32), (3, 32), (3, 8), (3, 4096)])
def test_tensors_keep_their_shape_type_and_bytes(path, version, alignment):
    model = describe(write_gguf(path, {"general.architecture": "novel"}, TENSORS, version, alignment))
    assert (model["format"], model["family"], model["files"]) == (f"GGUF v{version}", "novel", 1)
    assert (model["parameters"], model["bytes"]) == (70, 92)
    assert [(t["type"], t["shape"]) for t in model["tensors"].values()] == [("F32", [2, 3]), ("Q8_0", [1, 64])]
    assert tensor_bytes(path, "matrix") == MATRIX.tobytes()
    assert tensor_bytes(path, "blocks") == BLOCKS


def test_every_kind_of_value_comes_out_as_json(path):
    forced = {
        "u8": 255, "i8": -128, "u16": 65535, "i16": -2, "u32": 2**32 - 1, "i32": -3, "u64": 2**64 - 1,
        "i64": -(2**63), "f32": 1e-5, "f64": 0.1 + 0.2, "bool": True, "string": 'a"\\\n\0\x1b é😀',
    }  # fmt: skip
    plain = {"empty": [], "words": ["a", "", "b"], "nested": [[1, 2], ["x"], [[0.5]]], "eight": list(range(8))}
    write_gguf(path, {kind: Typed(kind, value) for kind, value in forced.items()} | plain, {})
    assert describe(path)["metadata"] == forced | plain


def test_values_that_json_cannot_hold_are_respelt(path):
    write_gguf(path, {"bytes": b"a\xff\xc0b", "reals": [np.inf, -np.inf, np.nan], "long": list(range(9))}, {})
    assert describe(path)["metadata"] == {
        "bytes": "a\ufffd\ufffdb",
        "reals": ["Infinity", "-Infinity", "NaN"],
        "long": {"count": 9, "first": list(range(8))},
    }


def test_a_public_vocabulary_file_opens():
    model = describe(public_data("vocab/ggml-vocab-llama-spm.gguf"))
    assert model["metadata"]["tokenizer.ggml.tokens"]["count"] == 32000
    assert (model["family"], model["tensors"]) == ("llama", {})


def test_a_file_cut_short_is_refused_but_still_gives_its_metadata(path):
    size = write_gguf(path, {"key": 1}, {"w": np.zeros(8, np.float32)}).stat().st_size
    path.write_bytes(path.read_bytes()[:-1])
    assert refused(path) == f"truncated: tensor w ends at byte {size}, the file has {size - 1}; download it again\n"
    assert describe(path, weights=False)["metadata"] == {"key": 1}


@pytest.mark.parametrize("length", [2, 4, 20, 40])
def test_a_header_cut_short_is_called_truncated(path, length):
    path.write_bytes(write_gguf(path, {"key": "value"}, TENSORS).read_bytes()[:length])
    assert refused(path).startswith("truncated: the header")


def test_a_missing_tensor_is_named(path):
    assert "tensor absent is missing" in probe_refusal("read", write_gguf(path, {}, TENSORS), "absent")


@pytest.mark.parametrize(
    ("after", "skip", "layout", "value", "cause"),
    [
        (b"GGUF", 0, "<I", 1, "GGUF version 1,"),
        (b"GGUF", 0, "<I", 4, "GGUF version 4,"),
        (b"GGUF", 0, ">I", 3, "big-endian"),
        (b"GGUF", 4, "<Q", 2**63, "tensors, past the limit"),
        (b"GGUF", 12, "<Q", 2**40, "keys, past the limit"),
        (b"GGUF", 20, "<Q", 2**64 - 1, "bytes in a name, past the limit"),
        (b"key.a", 0, "<I", 13, "key key.a has the unknown value kind 13"),
        (b"key.a", 4, "<Q", 2**64 - 1, "bytes in a string, past the limit"),
        (b"key.b", 8, "<Q", 2**62, "items in an array, past the limit"),
        (b"key.b", -1, "c", b"a", "key key.a appears twice"),
        (b"key.b", -1, "c", b"\n", "is empty or not text"),
        (b"blocks", -6, "6s", b"matrix", "tensor matrix appears twice"),
        (b"blocks", 0, "<I", 5, "tensor blocks has 5 dimensions"),
        (b"blocks", 4, "<Q", 48, "rows of 48, which are not whole Q8_0 blocks"),
        (b"blocks", 12, "<Q", 2**58, "tensor blocks is past the limit"),
        (b"blocks", 20, "<I", 4, "tensor blocks has the unknown type number 4"),
        (b"blocks", 24, "<Q", 33, "not aligned to 32"),
        (b"blocks", 24, "<Q", 0, "tensors matrix and blocks overlap"),
        (b"blocks", 24, "<Q", 2**32, "tensor blocks ends at byte"),
        (b"blocks", 24, "<Q", 2**64 - 32, "absurd offset"),
    ],
)
def test_a_damaged_field_is_named(path, after, skip, layout, value, cause):
    patch(write_gguf(path, {"key.a": "text", "key.b": [1, 2]}, TENSORS), after, skip, layout, value)
    assert cause in refused(path)


@pytest.mark.parametrize("alignment", [0, 24, -32, 2**40, "32"])
def test_an_alignment_must_be_a_power_of_two(path, alignment):
    assert "general.alignment" in refused(write_gguf(path, {"general.alignment": alignment}, TENSORS))


def test_arrays_nest_only_to_a_limit(path):
    assert "nests arrays" in refused(write_gguf(path, {"deep": json.loads("[" * 9 + "]" * 9)}, {}))


def write_part(folder, place, **changes):
    keys = {"no": place - 1, "count": 3, "tensors.count": 3} | changes
    metadata = {f"split.{key}": Typed("u16", value) for key, value in keys.items()}
    family = {"general.architecture": "llama"} if place == 1 else {}
    return write_gguf(folder / f"m-{place:05}-of-00003.gguf", family | metadata, {f"w{place}": MATRIX * place})


@pytest.fixture
def parts(tmp_path):
    return [write_part(tmp_path, place) for place in (1, 2, 3)]


def test_any_part_opens_the_whole_set(parts):
    for part in parts:
        model = describe(part)
        assert (model["family"], model["files"], list(model["tensors"])) == ("llama", 3, ["w1", "w2", "w3"])
        assert tensor_bytes(part, "w2") == (MATRIX * 2).tobytes()


@pytest.mark.parametrize("missing", [0, 2])
def test_a_missing_part_is_named(parts, missing):
    parts[missing].unlink()
    assert f"part {missing + 1} of 3 is missing" in refused(parts[1], blames=parts[missing])


def test_metadata_needs_only_the_first_part(parts):
    parts[1].unlink()
    assert describe(parts[2], weights=False)["family"] == "llama"


@pytest.mark.parametrize(
    ("changes", "cause"),
    [({"no": 2}, "part 3 of 3, not 2 of 3"), ({"count": 4}, "part 2 of 4"), ({"tensors.count": 9}, "9 tensors")],
)
def test_a_part_of_another_set_is_named(tmp_path, parts, changes, cause):
    assert cause in refused(parts[0], blames=write_part(tmp_path, 2, **changes))


def test_a_renamed_part_is_told_its_name(parts, path):
    assert "-00001-of-00003.gguf" in refused(parts[0].rename(path))


def test_a_merged_file_needs_no_parts(tmp_path):
    assert describe(write_part(tmp_path, 1, count=0))["files"] == 1


@pytest.mark.oracle
def test_types_equal_those_of_the_gguf_package():
    import gguf

    ours = json.loads(probe("types"))
    theirs = {kind.name: [kind.value, *sizes] for kind, sizes in gguf.GGML_QUANT_SIZES.items()}
    del theirs["Q8_1"], theirs["Q8_K"]  # for activations, and never in a file
    theirs.setdefault("Q2_0", [42, 64, 18])  # in ggml.h, and newer than some releases of the package
    assert ours.pop("F8_E4M3") == [43, 1, 1]  # likewise
    assert ours == {name: theirs[name] for name in ours}
    assert {name: facts[0] for name, facts in ours.items()} == GGUF_TYPES


@pytest.mark.oracle
def test_a_set_split_by_llama_cpp_holds_the_same_tensors(tmp_path, path):
    import gguf

    probe("save", "tiny", "Q4_0", path)
    run(llama_cpp("llama-gguf-split"), "--split-max-tensors", 30, path, tmp_path / "part")
    last = tmp_path / "part-00003-of-00003.gguf"
    tensors = gguf.GGUFReader(path).tensors
    assert list(describe(last)["tensors"]) == [tensor.name for tensor in tensors]
    for tensor in tensors[::15]:
        assert tensor_bytes(last, tensor.name) == tensor.data.tobytes()
