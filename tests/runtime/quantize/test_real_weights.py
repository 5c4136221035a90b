"""GPT-2 in each type from 3 bits up, against llama.cpp. Run with -rP to see the figures."""

import json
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
    rounding the rest to 8 bits beside them is noise of over 1% in 10,000 tokens, in either program.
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


def perplexity_ratio(path, chunks):
    if not TEXT.exists():
        pytest.skip(f"there is no {TEXT}")
    options = ["-m", path, "-f", TEXT, "-c", 256, "--chunks", chunks, "-t", 1]
    peer = run(llama_cpp("llama-perplexity"), *options, "-b", 256, "--no-warmup")
    expected = float(re.search(r"Final estimate: PPL = ([\d.]+)", peer.stdout + peer.stderr)[1])
    found = json.loads(tenon("perplexity", *options, "-dev", "CPU", "--json").stdout)
    assert found["chunks"] == chunks
    print(f"{found['perplexity']:.4f}, and with llama.cpp {expected:.4f}")
    return found["perplexity"] / expected


def test_a_mix_of_all_the_types_has_a_perplexity_within_one_percent_of_llama_cpps(gpt2):
    path = quantised_by_llama_cpp(gpt2, [*WRITTEN, "IQ3_S", "IQ3_XXS", "MXFP4"])
    assert perplexity_ratio(path, 12) == pytest.approx(1, abs=0.01)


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
