"""Seeded models give the CPU's logits on a GPU. A bundle runs this on hardware, and other runs on PoCL."""

import pytest
from runtime.models.harness import TOLERANCES, distance, logits, replay

from support.tiny_models import BLOCKS, FAMILIES, bert, random_tokens, wide

oracle = pytest.mark.oracle
# The others have no op, input or attribute that these lack.
DISTINCT = ["llama", "gpt2", "gemma2", "mamba", "mamba2", "lfm2", "mixtral", "qwen3moe", "qwen35moe", "gemma4moe"]
DISTINCT += ["gpt_oss", "deepseek3", "nemotron", "mistral3"]
DECODERS = [pytest.param(each, marks=[] if each in DISTINCT else oracle) for each in FAMILIES if each != "bert"]


def calls(prompt):
    """A prompt, single tokens and a small batch, so that each size of step runs on what the others left."""
    tokens = random_tokens(prompt + 8)
    ends = [0, prompt, prompt + 1, prompt + 2, prompt + 7, prompt + 8]
    return [(start, tokens[start:end], min(end - start, 24)) for start, end in zip(ends, ends[1:], strict=False)]


@pytest.mark.parametrize("layers", [None, 2], ids=["whole", "split"])
@pytest.mark.parametrize("family", DECODERS)
def test_a_family_gives_the_logits_of_the_cpu(gpu, tmp_path, family, layers):
    path = FAMILIES[family]().write_gguf(tmp_path / "model.gguf")
    assert distance(replay(path, calls(75), layers=layers, **gpu), replay(path, calls(75))) < TOLERANCES["f32"]


@pytest.mark.parametrize("layers", [None, 2], ids=["whole", "split"])
def test_an_encoder_gives_the_embeddings_of_the_cpu(gpu, tmp_path, layers):
    path, tokens = bert().write_gguf(tmp_path / "model.gguf"), random_tokens(40)
    assert distance(logits(path, tokens, layers=layers, **gpu), logits(path, tokens)) < TOLERANCES["f32"]


@pytest.mark.parametrize(
    ("family", "kind", "head_size"),
    [
        ("llama", "Q4_0", 128),
        *[pytest.param("llama", kind, 64, marks=oracle) for kind in ["F16", "BF16", *BLOCKS]],
        *[pytest.param(family, "Q4_K", 128, marks=oracle) for family in ["gpt2", "gemma2", "mamba2", "lfm2"]],
        *[
            pytest.param(family, "Q4_K", 128, marks=oracle)
            for family in ["mixtral", "qwen3moe", "gpt_oss", "deepseek2"]
        ],
    ],
)
def test_wide_weights_and_a_16_bit_cache_give_the_logits_of_the_reference(gpu, tmp_path, family, kind, head_size):
    path = wide(family, head_size).write_gguf(tmp_path / "model.gguf", kind)
    found, expected = (replay(path, calls(280), keys="f16", **side) for side in [gpu, {"plugin": "reference"}])
    assert distance(found, expected) < TOLERANCES["blocks" if kind in BLOCKS else kind.lower()]


@pytest.mark.parametrize("keys", [pytest.param(keys, marks=oracle) for keys in ["q8_0", "q5_1"]])
def test_a_cache_of_blocks_gives_the_logits_of_the_reference(gpu, tmp_path, keys):
    """With one layer and F32 weights both sides round the same numbers into the cache, and so agree closely."""
    path = wide("llama", 128, num_hidden_layers=1).write_gguf(tmp_path / "model.gguf")
    found, expected = (
        replay(path, calls(280), keys=keys, values="q8_0", **side) for side in [gpu, {"plugin": "reference"}]
    )
    assert distance(found, expected) < TOLERANCES["f16"]


@pytest.mark.parametrize(
    "family", ["llama", *[pytest.param(each, marks=oracle) for each in ["gemma3", "qwen3moe", "granitehybrid"]]]
)
def test_deterministic_logits_do_not_depend_on_the_size_of_the_steps(gpu, tmp_path, monkeypatch, family):
    monkeypatch.setenv("DUMP_DETERMINISTIC", "1")
    path = wide(family, 128).write_gguf(tmp_path / "model.gguf", "Q4_0")
    tokens = random_tokens(300)
    whole = replay(path, [(0, tokens, 100)], keys="f16", **gpu)
    ends = [0, 137, 200, 201, 202, 207, 230, 299, 300]
    parts = [
        (start, tokens[start:end], (start >= 200) * (end - start))
        for start, end in zip(ends, ends[1:], strict=False)
    ]
    assert (replay(path, parts, keys="f16", **gpu) == whole).all()
