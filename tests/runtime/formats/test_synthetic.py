"""Synthetic models: their shapes, their weights, and the GGUFs that they are saved as."""

import json
import resource
import signal
import subprocess

import numpy as np
import pytest

from support import llama_cpp, program, run
from support.model_probe import describe, probe, probe_refusal, tensor_bytes

TYPES = [
    "F32", "F16", "BF16", "Q8_0", "Q4_0", "Q4_1", "Q5_0", "Q5_1", "Q2_K", "Q3_K_S", "Q3_K_M", "Q3_K_L", "Q4_K_S",
    "Q4_K_M", "Q5_K_S", "Q5_K_M", "Q6_K", "IQ4_NL", "IQ4_XS",
]  # fmt: skip


def synthesize(shape, kind):
    return json.loads(probe("shape", shape, kind))


def save(folder, kind):
    path = folder / f"{kind}.gguf"
    probe("save", "tiny", kind, path)
    return path


@pytest.mark.parametrize(
    ("shape", "parameters"),
    [
        ("llama-3.2-1b", 1_235_814_400 + 32),
        ("llama-2-7b", 6_738_415_616),
        ("llama-3-8b", 8_030_261_248),
        ("granite-3.1-1b-a400m", 1_334_628_352),
        ("mamba-370m", 371_516_416),
        ("mamba2-370m", 368_346_624),
    ],
)
def test_a_shape_has_its_published_number_of_parameters(shape, parameters):
    """A GGUF of Llama 3.2 adds 32 RoPE factors."""
    assert synthesize(shape, "F16")["parameters"] == parameters


def test_names_match_in_any_case_and_by_alias():
    assert synthesize("7B", "q4_k") == synthesize("llama-2-7b", "Q4_K_M")


def test_an_unknown_name_lists_the_known_ones():
    assert "llama-3.2-1b, llama-2-7b" in probe_refusal("shape", "70b", "F16")
    assert ", ".join([*TYPES, "MXFP4"]) in probe_refusal("shape", "1b", "Q7_K")


def test_a_saved_model_opens_as_the_same_model(tmp_path):
    assert describe(save(tmp_path, "Q5_K_M")) == synthesize("tiny", "Q5_K_M")
    assert [file.name for file in tmp_path.iterdir()] == ["Q5_K_M.gguf"]


def test_weights_are_seeded_centred_and_differ_between_tensors(tmp_path):
    first = save(tmp_path, "F16").rename(tmp_path / "first.gguf")
    assert first.read_bytes() == save(tmp_path, "F16").read_bytes()
    up, gate = (np.frombuffer(tensor_bytes(first, f"blk.0.ffn_{n}.weight"), np.float16) for n in ("up", "gate"))
    assert abs(up.mean(dtype=float)) < 1e-3 and 0.018 < up.std(dtype=float) < 0.022
    assert abs(np.corrcoef(up, gate)[0, 1]) < 0.02


def test_a_save_that_runs_out_of_room_leaves_the_old_file(tmp_path):
    def limit_file_size():
        signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
        resource.setrlimit(resource.RLIMIT_FSIZE, (100_000, 100_000))

    path = tmp_path / "model.gguf"
    path.write_text("old")
    command = [program("model-probe"), "save", "tiny", "F16", path]
    result = subprocess.run(command, preexec_fn=limit_file_size, capture_output=True, text=True)
    assert result.returncode == 1 and "make room" in result.stderr
    assert list(tmp_path.iterdir()) == [path] and path.read_text() == "old"


def test_a_save_needs_a_place_for_a_regular_file(tmp_path):
    assert "name a regular file" in probe_refusal("save", "tiny", "F16", tmp_path)
    assert "folder exists" in probe_refusal("save", "tiny", "F16", tmp_path / "absent" / "model.gguf")


@pytest.mark.oracle
@pytest.mark.parametrize("kind", [*TYPES, "MXFP4"])
def test_weights_decode_to_sane_values(tmp_path, kind):
    import gguf

    for tensor in gguf.GGUFReader(save(tmp_path, kind)).tensors:
        values = gguf.dequantize(tensor.data, tensor.tensor_type)
        if values.ndim == 1:
            assert abs(values - 1).max() < 0.1
            continue
        assert abs(values.mean()) < 1e-3 and 0.018 < values.std() < 0.022 and abs(values).max() < 0.1
        name = tensor.tensor_type.name
        if "Q" in name:
            blocks = tensor.data.reshape(-1, gguf.GGML_QUANT_SIZES[tensor.tensor_type][1])
            scales = (blocks[:, -2:] if name in ("Q2_K", "Q3_K", "Q6_K") else blocks[:, :2]).copy().view(np.float16)
            assert abs(scales).min() >= np.finfo(np.float16).smallest_normal
            assert name != "Q8_0" or not (blocks[:, 2:] == 0x80).any()


@pytest.mark.oracle
@pytest.mark.parametrize("kind", TYPES)
def test_tensors_have_the_types_that_llama_quantize_gives_them(tmp_path, kind):
    def layout(model):
        return model["metadata"]["general.file_type"], {name: t["type"] for name, t in model["tensors"].items()}

    run(llama_cpp("llama-quantize"), save(tmp_path, "F32"), tmp_path / "theirs.gguf", kind, 1)
    assert layout(synthesize("tiny", kind)) == layout(describe(tmp_path / "theirs.gguf"))


@pytest.mark.oracle
def test_llama_cpp_runs_and_tokenizes_with_a_saved_model(tmp_path):
    import gguf

    path = save(tmp_path, "Q4_K_M")
    bench = run(llama_cpp("llama-bench"), "-m", path, "-p", 4, "-n", 2, "-r", 1, "-t", 1, "-o", "json")
    assert len(json.loads(bench.stdout)) == 2
    ids = json.loads(run(llama_cpp("llama-tokenize"), "-m", path, "-p", "ba c!", "--ids").stdout)
    tokens = gguf.GGUFReader(path).get_field("tokenizer.ggml.tokens").contents()
    assert len(set(tokens)) == len(tokens)
    assert [tokens[token] for token in ids] == ["<s>", "▁ba", "▁c", "<0x21>"]


@pytest.mark.oracle
@pytest.mark.parametrize("shape", ["moe", "mamba", "mamba2"])
def test_llama_cpp_runs_the_shapes_with_experts_and_scans(tmp_path, shape):
    probe("save", shape, "Q2_K", tmp_path / "model.gguf")
    arguments = ["-p", 0, "-n", 1, "-r", 1, "-t", 1, "--no-warmup", "-o", "json"]
    (result,) = json.loads(run(llama_cpp("llama-bench"), "-m", tmp_path / "model.gguf", *arguments).stdout)
    assert result["model_n_params"] == synthesize(shape, "Q2_K")["parameters"]
    (tmp_path / "model.gguf").unlink()
