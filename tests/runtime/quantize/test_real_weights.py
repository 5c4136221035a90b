"""GPT-2 in each type from 3 bits up, against llama.cpp. Run with -rP to see the figures."""

import re
from pathlib import Path

import numpy as np
import pytest

from support import llama_cpp, program, run, tenon
from support.model_files import write_gguf

pytestmark = pytest.mark.oracle

TEXT = Path("/usr/share/common-licenses/GPL-3")
MATRICES = ["attn_qkv", "attn_output", "ffn_up", "ffn_down"]
WRITTEN = ["Q8_0", "Q6_K", "Q5_K", "Q5_1", "Q5_0", "Q4_K", "Q4_1", "Q4_0", "IQ4_NL", "IQ4_XS", "Q3_K"]

# Enough for a standard error of about 0.3%. Activations are noisier when they are rounded in blocks of 256.
CHUNKS = dict.fromkeys(["Q8_0", "Q5_1", "Q5_0", "Q4_1", "Q4_0", "IQ4_NL", "MXFP4"], 32)
CHUNKS |= dict.fromkeys(["Q6_K", "Q5_K", "Q4_K", "Q3_K", "IQ4_XS", "IQ3_S", "IQ3_XXS"], 60)


@pytest.fixture(scope="module")
def gpt2(tmp_path_factory):
    path = tmp_path_factory.mktemp("real") / "gpt2.gguf"
    tenon("convert", tenon("pull", "openai-community/gpt2").stdout.strip(), path, "--type", "F32")
    yield path
    for made in path.parent.iterdir():
        made.unlink()


def tensors_of(path):
    import gguf

    return {tensor.name: tensor for tensor in gguf.GGUFReader(path).tensors}


def write_even_importance(path, names):
    """llama-quantize insists on an importance matrix for IQ3_XXS."""
    keys = {"imatrix.datasets": ["none"], "imatrix.chunk_count": 1, "imatrix.chunk_size": 1}
    tensors = {f"{name}.in_sum2": np.ones(3072 if "ffn_down" in name else 768, np.float32) for name in names}
    return write_gguf(path, keys, tensors | {f"{name}.counts": np.ones(1, np.float32) for name in names})


def quantised_by_llama_cpp(source, kinds):
    """The types take turns among the matrices. The table stays in F16: its input has a few values so large that
    rounding the rest to 8 bits beside them doubles the noise, and so takes four times the text.
    """
    names = [f"blk.{layer}.{matrix}.weight" for matrix in MATRICES for layer in range(12)]
    wanted = {name: kinds[i % len(kinds)] for i, name in enumerate(names)} | {"token_embd.weight": "F16"}
    options = [word for name in names for word in ("--tensor-type", f"{re.escape(name)}={wanted[name]}")]
    path = source.with_name("mixed.gguf")
    if "IQ3_XXS" in kinds:
        needy = [name for name in names if wanted[name] == "IQ3_XXS"]
        options += ["--imatrix", write_even_importance(source.with_name("importance.gguf"), needy)]
    run(llama_cpp("llama-quantize"), "--token-embedding-type", "F16", *options, source, path, "Q8_0")
    assert {name: each.tensor_type.name for name, each in tensors_of(path).items() if name in wanted} == wanted
    return path


def compare_perplexities(path, chunks):
    """Returns by what share Tenon's exceeds llama.cpp's, and the standard error of that, from chunk to chunk."""
    if not TEXT.exists():
        pytest.skip(f"there is no {TEXT}")
    options = ["-m", path, "-f", TEXT, "-c", 128, "--chunks", chunks, "-t", 1]
    # Each program prints the perplexity so far after every chunk.
    found = np.float64(re.findall(r"([\d.]+) so far", tenon("perplexity", *options, "-dev", "CPU").stderr))
    for _ in range(3):  # on a busy machine it may exit before its log is written
        peer = run(llama_cpp("llama-perplexity"), *options, "-b", 128, "--no-warmup")
        expected = np.float64(re.findall(r"\[\d+\]([\d.]+),", peer.stdout))
        if len(expected) == chunks:
            break
    assert len(found) == len(expected) == chunks
    gaps = np.diff(np.log(found / expected) * np.arange(1, chunks + 1), prepend=0)
    difference, noise = found[-1] / expected[-1] - 1, gaps.std(ddof=1) / chunks**0.5
    print(f"{found[-1]:.4f}, and with llama.cpp {expected[-1]:.4f}: {difference:+.2%} +/- {noise:.2%}")
    return difference, noise


@pytest.mark.parametrize("kind", CHUNKS)
def test_each_type_has_a_perplexity_within_one_percent_of_llama_cpps(gpt2, kind):
    difference, noise = compare_perplexities(quantised_by_llama_cpp(gpt2, [kind]), CHUNKS[kind])
    assert abs(difference) < 0.01
    assert noise < 0.005, "the text is too short to tell"


def test_each_quantiser_has_less_error_than_llama_quantizes(gpt2, tmp_path):
    import gguf

    kinds, originals = [*WRITTEN, "Q2_K"], tensors_of(gpt2)
    ratios = {}
    for name, theirs in tensors_of(quantised_by_llama_cpp(gpt2, kinds)).items():
        kind = theirs.tensor_type.name
        if kind in kinds:
            x = originals[name].data
            run(program("quantize-rows"), kind, 65536, 0, tmp_path / "out", stdin=x.tobytes())
            both = np.fromfile(tmp_path / "out", np.float32), gguf.dequantize(theirs.data, theirs.tensor_type)
            ours, peers = (float(((y.ravel() - x.ravel()) ** 2).sum()) for y in both)
            ratios.setdefault(kind, []).append(round(ours / peers, 3))
    print(ratios)
    assert set(ratios) == set(kinds)
    assert max(map(max, ratios.values())) < 1
