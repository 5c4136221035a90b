"""Latent, borrowed and delta-rule memory, and RoPE that is partial or long, through all that a sequence can do."""

import numpy as np
import pytest
from runtime.engine.remote import FORMAT, NO_END, PAGE, UNSUPPORTED, fails, text
from runtime.models.cases import COLUMNS, POSITIONS, TOKENS, golden
from runtime.models.harness import TOLERANCES, distance

FAMILIES = ["deepseek3", "qwen35moe", "gemma4", "gemma4moe", "gpt_oss", "mistral3"]


@pytest.mark.parametrize("family", FAMILIES)
def test_logits_have_the_same_bits_in_any_company_step_size_and_thread_count(start, recomputer, family):
    caches, tokens = {"key_type": "f16", "value_type": "f16"}, text(0, 270)
    expected = recomputer(family, **caches)(tokens, range(266, 270))
    for step, threads in (7, 1), (100, 2):
        context = start(family, step_tokens=step, thread_count=threads, **caches)
        rows = [context.decode(text(1, 20) + tokens[:267], [0] * 20 + [1] * 267)[0]]
        rows += [context.decode([token] * 3, range(3), range(3))[1] for token in tokens[267:]]
        assert np.array_equal(rows, expected)


@pytest.mark.parametrize("family", FAMILIES)
def test_the_prefix_cache_a_fork_a_cut_and_a_saved_state_change_no_bit(start, recomputer, family):
    context, prompt, recompute = start(family), text(0, 140), recomputer(family)
    expected = recompute([*prompt, 7])
    context.decode(prompt)
    context.copy(0, 1)
    restored = start(family, step_tokens=5)
    restored.restore(context.save())
    assert np.array_equal(restored.decode([7], 1), expected)
    assert np.array_equal(context.decode([7], 1), expected)
    logits, cost = context.cost([*prompt, 7], 2)
    assert cost < PAGE and np.array_equal(logits, expected)
    context.remove(0, 110)
    assert np.array_equal(context.decode([8]), recompute([*prompt[:110], 8]))


@pytest.mark.parametrize("family", ["deepseek2", "gemma4", "gpt_oss", "qwen35", "smollm3", "glm4", "phi3"])
def test_shifting_a_whole_sequence_leaves_its_logits_as_they_were(start, family):
    context = start(family)
    context.decode(text(0, 60))
    context.copy(0, 1)
    context.shift(1, 0, NO_END, 37)
    rows = context.decode([5, 5], [0, 1], [0, 1])
    assert context.sequence(1)[2:] == (37, 97)
    assert distance(rows[1:], rows[:1]) < TOLERANCES["f32"]


def test_the_delta_rule_cannot_forget_the_middle_of_a_sequence(start):
    context = start("qwen35")
    context.decode(text(0, 60))
    with fails(UNSUPPORTED, "recurrent layers"):
        context.remove(0, 10, 20)


@pytest.mark.parametrize(("family", "numbers"), [("deepseek2", 2 * (32 + 8)), ("gemma4", 2 * 2 * (16 + 32))])
def test_a_token_takes_only_its_latent_row_or_those_of_layers_that_do_not_borrow(start, family, numbers):
    context, sizes = start(family), []
    for _ in range(2):
        context.decode([1])
        sizes.append(len(context.save()))
    assert sizes[1] - sizes[0] == 8 + 4 * numbers


def test_a_latent_cache_may_be_of_blocks(start, tiny):
    model = tiny("deepseek2", qk_rope_head_dim=32)
    exact, rounded = (
        start(model, key_type=kind).decode(text(0, 70), outputs=range(70)) for kind in ("f32", "q8_0")
    )
    assert (
        0
        < np.median([distance(a[None], b[None]) for a, b in zip(rounded, exact, strict=True)])
        < TOLERANCES["blocks"]
    )


@pytest.mark.parametrize("form", ["folder", "gguf"])
def test_longrope_takes_its_short_factors_in_a_context_no_longer_than_the_original(start, tiny, tmp_path, form):
    subject = tiny("phi3")
    if form == "gguf":
        subject = type(subject)(path=subject.model.write_gguf(tmp_path / "model.gguf"))
    short, long = (start(subject, context_length=length, sequence_count=1) for length in (128, 129))
    for context, name in (short, "phi3-short"), (long, "phi3"):
        rows = context.decode(TOKENS[:101], outputs=POSITIONS[:2])
        assert distance(rows[:, COLUMNS], golden(name)[:2]) < TOLERANCES["f32"]
    assert distance(golden("phi3-short")[:2], golden("phi3")[:2]) > 10 * TOLERANCES["f32"]
    with fails(FORMAT, "needs a -c above 128"):
        short.restore(long.save())
    with fails(FORMAT, "needs a -c of at most 128"):
        long.restore(short.save())
    long.restore(long.save())
