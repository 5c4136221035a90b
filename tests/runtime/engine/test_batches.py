"""What a batch may hold, and what comes back."""

from itertools import pairwise
from pathlib import Path

import numpy as np
import pytest
from runtime.engine.oracle import Memory, Oracle
from runtime.engine.remote import (
    CANCELLED,
    EACH_KIND,
    FULL,
    GIVES_EMBEDDINGS,
    INVALID,
    IO,
    NOT_FOUND,
    TAKES_EMBEDDINGS,
    UNSUPPORTED,
    fails,
    text,
)
from runtime.models.harness import TOLERANCES, distance

from support.tiny_models import VOCABULARY_SIZE
from support.toolchain import setting

# The bytes of 32 numbers, and the distance from the oracle that is allowed.
CACHE_TYPES = {
    "f32": (128, 1e-4), "f16": (64, 4e-3), "bf16": (64, 3e-2), "q8_0": (34, 6e-2), "q5_1": (24, 0.3),
    "q5_0": (22, 0.3), "q4_1": (20, 0.5), "q4_0": (18, 0.5), "iq4_nl": (18, 0.5),
}  # fmt: skip


@pytest.mark.parametrize("family", [*EACH_KIND, "mamba2", "granitehybrid", "qwen3moe", "gpt2"])
def test_logits_have_the_same_bits_in_any_company_step_size_and_thread_count(start, recomputer, family):
    caches = {"key_type": "f16", "value_type": "f16"}
    tokens, prompt = text(0, 300), 294
    expected = recomputer(family, **caches)(tokens, range(prompt - 1, 300))
    for step, threads in (7, 1), (48, 3), (512, 2):
        context = start(
            family, context_length=2048, sequence_count=16, step_tokens=step, thread_count=threads, **caches
        )
        costs = []
        for place in 5, 15:
            context.clear()
            prompts = [tokens[:prompt] if s == place else text(s + place, 3 * s + 1) for s in range(16)]
            owners = np.repeat(range(16), list(map(len, prompts)))
            rows, cost = context.cost(sum(prompts, []), owners, outputs=np.cumsum(list(map(len, prompts))) - 1)
            rows = [rows[place]] + [context.decode([t] * 16, range(16), range(16))[place] for t in tokens[prompt:]]
            assert np.array_equal(rows, expected)
            costs.append(len(owners) - cost)
        assert costs[0] == 0 and costs[1] >= 160


def test_outputs_come_in_the_callers_order_from_any_steps(start, recomputer):
    texts, recompute = [text(seed, 40) for seed in range(3)], recomputer("llama")
    expected = np.stack([recompute(each, range(40)) for each in texts], axis=1).reshape(120, -1)
    for outputs in [119, 0, 61, 60, 5, 118], range(120)[::-1], range(30, 90):
        context = start("llama", step_tokens=16, step_outputs=3)
        assert np.array_equal(
            context.decode(np.transpose(texts).ravel(), [0, 1, 2] * 40, outputs), expected[outputs]
        )


@pytest.mark.parametrize("mock", [None, ""])
def test_ranking_gives_the_best_of_each_row_in_order(start, mock):
    context = start("llama", mock=mock, best_count=5, step_tokens=8)
    outputs = [19, 2, 3, 11, 10, 9]
    data = context.submit(text(0, 20), [0, 1] * 10, outputs, ranked=1).data
    rows, tokens, best = np.split(np.frombuffer(data, np.float32).reshape(-1), [-60, -30])
    rows = rows.reshape(6, -1)
    order = np.argsort(-rows, kind="stable")[:, :5]
    assert np.array_equal(tokens.view(np.int32).reshape(6, 5), order)
    assert np.array_equal(best.reshape(6, 5), np.take_along_axis(rows, order, axis=1))
    context.clear()
    assert context.submit(text(0, 20), [0, 1] * 10, outputs, whole=0, ranked=1).data == data[-240:]


@pytest.mark.parametrize("family", ["gemma2", "lfm2"])
def test_embeddings_take_the_place_of_tokens_and_never_enter_the_prefix_cache(start, tiny, family):
    context, oracle = start(family, flags=TAKES_EMBEDDINGS, step_tokens=24), Oracle(tiny(family).model)
    for seed in 1, 2:
        rows = np.random.default_rng(seed).normal(size=(70, 64))
        context.clear()
        context.decode(text(0, 5))
        memory, expected = oracle.decode(oracle.decode(Memory(), text(0, 5))[0], [-1] * 70, embeddings=rows)
        assert distance(context.decode(rows, outputs=range(70)), expected) < TOLERANCES["f32"]
        memory, expected = oracle.decode(memory, text(3, 60))
        logits, cost = context.cost(text(3, 60))
        assert distance(logits, expected[-1:]) < TOLERANCES["f32"]
        assert (context.sequence(0), cost) == (memory.describe(), 60)


def test_a_decoder_can_give_its_last_hidden_states(start, tiny):
    oracle = Oracle(tiny("llama").model)
    oracle.decode(Memory(), text(0, 50))
    rows = start("llama", flags=GIVES_EMBEDDINGS).decode(text(0, 50), outputs=range(50))
    assert distance(rows, oracle.seen["output_norm.out"]) < TOLERANCES["f32"]


def watched(context, tokens, sequences, outputs):
    """By name and by place in the batch, the rows that the callback saw."""
    reply = context.submit(tokens, sequences, outputs)
    numbers, seen = iter(np.frombuffer(reply.data, np.float32)), {}
    for tensor in reply.watched:
        for index in tensor["indices"]:
            assert index not in seen.setdefault(tensor["name"], {})
            seen[tensor["name"]][index] = np.fromiter(numbers, float, tensor["width"])
    return seen


@pytest.mark.parametrize("mock", [None, ""])
def test_a_watcher_sees_each_token_once_even_if_the_cache_has_it(start, tiny, mock):
    context = start("gemma2", mock=mock, watched="blk.*.attention,blk.0.out,output_norm.out", step_tokens=32)
    oracle, tokens = Oracle(tiny("gemma2").model), text(0, 100)
    oracle.decode(Memory(), tokens)
    seen = watched(context, np.repeat(tokens, 2), [1, 0] * 100, [199, 6])
    assert {name: len(rows) for name, rows in seen.items()} == {
        "blk.0.attention": 200, "blk.1.attention": 200, "blk.0.out": 200, "output_norm.out": 2,
    }  # fmt: skip
    for name, rows in seen.items():
        expected = oracle.seen[name][np.array(list(rows)) // 2]
        assert distance(np.array(list(rows.values())), expected) < TOLERANCES["f32"]


def test_a_watcher_is_not_told_of_tokens_that_are_computed_again(start):
    context = start("mamba", watched="blk.0.out")
    context.submit(text(0, 20), 0, [])
    context.remove(0, 15)
    assert list(watched(context, [1, 2], 0, [])["blk.0.out"]) == [0, 1]


def test_a_tensor_that_does_not_exist_cannot_be_watched(start):
    with fails(NOT_FOUND, 'no tensor "blk.9.*"'):
        start("llama", watched="logits,blk.9.*")


def test_what_is_wrong_with_a_batch_is_named_and_nothing_changes(start):
    context = start("gpt2", context_length=600, sequence_count=2)
    context.decode(text(0, 10), 1)
    before = context.save()
    for status, words, tokens, options in [
        (INVALID, f"token 2 has the id {VOCABULARY_SIZE}", [1, 2, VOCABULARY_SIZE], {}),
        (INVALID, "token 0 has the id -1", [-1], {}),
        (INVALID, "token 1 is of sequence 2", [1, 2], {"sequences": [0, 2]}),
        (INVALID, "position 9, but the next of sequence 1", [1, 2], {"sequences": [0, 1], "positions": [0, 9]}),
        (INVALID, "token 2 has the position 4", [1, 2, 3], {"positions": [3, 4, 4]}),
        (INVALID, "token 0 has the position -1", [1], {"positions": [-1]}),
        (INVALID, "token 0 has the position 512", [1], {"positions": [512]}),
        (INVALID, "output 1 is of token 2", [1, 2], {"outputs": [0, 2]}),
        (INVALID, "outputs 0 and 1 are both of token 1", [1, 2], {"outputs": [1, 1]}),
        (INVALID, "a context with a best_count", [1], {"ranked": 1}),
        (INVALID, "TN_CONTEXT_TAKES_EMBEDDINGS", np.zeros((1, 64)), {}),
        (FULL, "sequence 1 holds 10", text(1, 503), {"sequences": 1}),
        (FULL, "raise -c", text(1, 800), {"sequences": [0, 1] * 400}),
    ]:  # fmt: skip
        with fails(status, words):
            context.decode(tokens, **options)
        assert context.save() == before


@pytest.mark.parametrize("family", EACH_KIND)
def test_a_decode_that_is_cancelled_or_fails_in_any_step_leaves_every_byte_as_it_was(start, family):
    def begin(faults=""):
        context = start(family, mock=f"async=0,{faults}", step_tokens=32)
        context.decode(text(0, 45))
        context.copy(0, 1)
        return context

    batch = text(1, 100), [0, 1, 2, 0] * 25, [99, 98, 97]
    healthy, cancelled = begin(), begin()
    before, expected = healthy.save(), healthy.decode(*batch)
    for done in 1, 50, 100:
        with fails(CANCELLED):
            cancelled.decode(*batch, cancel_at=done)
        assert cancelled.save() == before
    assert np.array_equal(cancelled.decode(*batch), expected)

    # Two runs are the prompt's. Then come the copies of shared pages, and at least four steps.
    for number in 3, 6:
        failing = begin(f"fail=run:{number}")
        with fails(IO, "told to fail"):
            failing.decode(*batch)
        assert failing.save() == before
        assert np.array_equal(failing.decode(*batch), expected)


@pytest.mark.parametrize(("keys", "values"), list(pairwise([*CACHE_TYPES, "f32"])))
def test_each_cache_type_takes_its_bytes_and_can_be_forked_saved_and_shifted(start, tiny, keys, values):
    subject, tokens = tiny("gemma2", wide=32), text(0, 75)
    context = start(subject, key_type=keys, value_type=values, context_length=256, sequence_count=2)
    (key_bytes, key_error), (value_bytes, value_error) = CACHE_TYPES[keys], CACHE_TYPES[values]
    # Two layers of nine pages, and four heads of one block.
    assert context.info().devices == [["CPU", 2 * 9 * 32 * 4 * (key_bytes + value_bytes)]]
    context.decode(tokens[:70])
    saved = context.save(0)
    context.copy(0, 1)
    rows = context.decode(tokens[70:], 0, range(5))
    assert np.array_equal(context.decode(tokens[70:], 1, range(5)), rows)
    context.clear(salt=1)
    context.restore(saved, 1)
    assert np.array_equal(context.decode(tokens[70:], 1, range(5)), rows)

    oracle = Oracle(subject.model)
    memory, expected = oracle.decode(Memory(), tokens)
    assert distance(rows, expected[70:]) < max(key_error, value_error)
    context.shift(1, 60, 75, 9)
    memory = memory.moved(memory.positions + 9 * memory.between(60, 75))
    assert distance(context.decode([5], 1), oracle.decode(memory, [5])[1]) < max(key_error, value_error)


def test_blocks_that_do_not_fill_a_head_are_refused(start):
    with fails(UNSUPPORTED, "-ctv Q8_0 stores blocks of 32 numbers, which do not fill its heads of 16"):
        start("llama", value_type="q8_0")


def test_the_hosts_pages_are_touched_only_as_they_fill(start):
    if setting("TENON_SANITIZE"):
        pytest.skip("a sanitizer's own memory would count")
    context = start("llama", context_length=2**21)
    context.decode(text(0, 100))
    [[_, reserved]] = context.info().devices
    status = Path(f"/proc/{context.process.pid}/status").read_text()
    assert reserved >= 2**30 > 3 * 1024 * int(status.split("VmRSS:")[1].split()[0])
