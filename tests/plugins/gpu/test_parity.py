"""Seeded models give the CPU's logits on a GPU. A bundle runs this on hardware, and other runs on PoCL."""

import pytest
from runtime.models.harness import TOLERANCES, distance, logits, replay

from support.tiny_models import BLOCKS, FAMILIES, bert, random_tokens, wide

DECODERS = [family for family in FAMILIES if family != "bert"]
slow = pytest.mark.oracle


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
        *[pytest.param("llama", kind, 64, marks=slow) for kind in ["F16", "BF16", *BLOCKS]],
        *[pytest.param(family, "Q4_K", 128, marks=slow) for family in ["gpt2", "gemma2", "mamba2", "lfm2"]],
    ],
)
def test_wide_weights_and_a_16_bit_cache_give_the_logits_of_the_reference(gpu, tmp_path, family, kind, head_size):
    path = wide(family, head_size).write_gguf(tmp_path / "model.gguf", kind)
    found, expected = (replay(path, calls(280), keys="f16", **side) for side in [gpu, {"plugin": "reference"}])
    assert distance(found, expected) < TOLERANCES["blocks" if kind in BLOCKS else kind.lower()]
