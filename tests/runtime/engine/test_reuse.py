"""What is not computed or held twice. Each result is also that of computing everything."""

import numpy as np
import pytest
from runtime.engine.remote import EACH_KIND, FULL, INVALID, NO_END, PAGE, UNSUPPORTED, fails, text


@pytest.mark.parametrize("family", EACH_KIND)
def test_a_prompt_that_comes_again_costs_only_its_last_page(start, family):
    for length in 1, 32, 33, 200:
        context, prompt = start(family), text(length, length)
        expected, cost = context.cost(prompt)
        assert cost == length
        for sequence in 1, 0, 0:
            context.clear(sequence)
            logits, cost = context.cost(prompt, sequence)
            assert np.array_equal(logits, expected) and cost == (length - 1) % PAGE + 1


@pytest.mark.parametrize("family", EACH_KIND)
def test_a_prompt_that_a_batch_has_several_times_is_computed_and_held_once(start, recomputer, family):
    prompts = [text(0, 200) + text(seed, 10) for seed in range(1, 5)]
    context = start(family, context_length=400)
    logits, cost = context.cost(np.transpose(prompts).ravel(), [0, 1, 2, 3] * 210, outputs=range(836, 840))
    assert (cost, context.info().used_tokens) == (192 + 4 * 18, 192 + 4 * PAGE)
    assert np.array_equal(logits, np.concatenate(list(map(recomputer(family), prompts))))


@pytest.mark.parametrize("family", EACH_KIND)
def test_the_next_turn_of_a_chat_starts_from_a_checkpoint(start, recomputer, family):
    context, chat = start(family, context_length=2048, sequence_count=1), text(0, 700)
    context.decode(chat)
    for turn in range(1, 4):
        for token in text(turn, 70):
            context.decode([token])
            chat.append(token)
        known = len(chat)
        chat += text(10 + turn, 50)
        context.clear()
        logits, cost = context.cost(chat)
        assert cost == known % PAGE + 50
    assert np.array_equal(logits, recomputer(family)(chat))


@pytest.mark.parametrize("family", EACH_KIND)
@pytest.mark.parametrize("back", [1, 20, 100])
def test_an_edit_near_the_end_does_not_compute_the_prompt_again(start, recomputer, family, back):
    context, prompt = start(family, context_length=2048, sequence_count=1), text(0, 1000)
    context.decode(prompt)
    context.remove(0, 1000 - back)
    logits, cost = context.cost([7, 8])
    assert cost <= {"llama": 2, "mistral": PAGE, "gemma2": PAGE}.get(family, 128 + PAGE)
    assert np.array_equal(logits, recomputer(family)(prompt[:-back] + [7, 8]))


def test_windowed_and_recurrent_layers_do_not_grow_with_the_context(start):
    for family in "mistral", "mamba":
        short, long = (start(family, context_length=length).info().devices for length in (2048, 65536))
        assert short == long


def test_the_cache_gives_up_what_was_used_longest_ago_and_the_end_of_it_first(start):
    context = start("llama", context_length=8 * PAGE, sequence_count=1)

    def cost(seed, pages):
        context.clear()
        return context.cost(text(seed, pages * PAGE + 1))[1] // PAGE

    assert [cost(1, 3), cost(2, 3), cost(1, 3)] == [3, 3, 0]
    assert [cost(3, 2), cost(1, 3), cost(2, 3)] == [2, 0, 1]


@pytest.mark.parametrize("family", EACH_KIND)
def test_sequences_of_another_salt_share_nothing(start, family):
    context, prompt = start(family), text(0, 70)
    for sequence, salt in enumerate([0, 1, 2, 1]):
        context.clear(sequence, salt)
    assert context.cost(prompt * 2, [0] * 70 + [1] * 70)[1] == 140
    assert [context.cost(prompt, sequence)[1] for sequence in (2, 3)] == [70, 6]


def test_edited_pages_never_enter_the_cache(start, recomputer):
    context, prompt = start("llama"), text(0, 200)
    context.decode(prompt[:40] + [1, 2, 3] + prompt[40:100])
    context.remove(0, 40, 43)
    context.shift(0, 43, NO_END, -3)
    edited = context.decode(prompt[100:])
    assert context.sequence(0) == (prompt, 40, 0, 199)
    logits, cost = context.cost(prompt, 1)
    assert cost == 200 - PAGE
    assert np.array_equal(logits, recomputer("llama")(prompt)) and not np.allclose(logits, edited, atol=1e-3)


def test_a_fork_takes_no_room_until_it_differs(start):
    context = start("llama", context_length=4 * PAGE, sequence_count=3)
    context.decode(text(0, 100))
    context.copy(0, 1)
    context.copy(0, 2)
    assert context.info().used_tokens == 4 * PAGE
    context.decode([1, 2, 3], [0, 1, 2])
    assert context.info().used_tokens == 6 * PAGE
    with fails(FULL, "sequences hold 6 of the 6 pages"):
        context.remove(1, 3, 5)
    context.copy(0, 2)
    context.remove(1, 70)
    context.decode(text(1, 40), 1)
    with fails(FULL, "sequences hold 6 of the 6 pages"):
        context.decode([1], 2)


def test_a_window_that_dividing_has_crowded_can_run_out_of_pages(start):
    context = start("mistral", context_length=2048, sequence_count=1)
    with fails(FULL, "pages for windows"):
        for seed in range(50):
            before = context.save()
            context.decode(text(seed, 35))
            context.divide(0, 0, NO_END, 100)
    assert context.save() == before


@pytest.mark.parametrize(
    ("family", "call", "arguments", "status", "words"),
    [
        ("mamba", "remove", (0, 10, 20), UNSUPPORTED, "recurrent layers"),
        ("lfm2", "remove", (0, 0, 1), UNSUPPORTED, "recurrent layers"),
        ("lfm2", "remove", (1, 140), UNSUPPORTED, "recurrent layers"),
        ("gemma2", "remove", (1, 80), UNSUPPORTED, "left the window"),
        ("gemma2", "divide", (0, 0, NO_END, 4), UNSUPPORTED, "left the window"),
        ("gpt2", "shift", (0, 0, NO_END, 1), UNSUPPORTED, "adds positions to its embeddings"),
        ("llama", "shift", (0, 0, NO_END, -1), INVALID, "the position -1"),
        ("llama", "shift", (0, 10, 20, 5), INVALID, "the position 24"),
        ("llama", "shift", (0, 10, NO_END, NO_END), INVALID, "the position 2147483796"),
        ("llama", "divide", (0, 0, 9, 0), INVALID, "divided by 0"),
        ("llama", "remove", (0, 9, 3), INVALID, "from 9 to 3"),
        ("llama", "remove", (0, -1, 3), INVALID, "from -1 to 3"),
        ("llama", "remove", (4, 0), INVALID, "no sequence 4"),
        ("llama", "copy", (0, 4), INVALID, "no sequence 4"),
        ("llama", "copy", (7, 0), INVALID, "no sequence 7"),
        ("llama", "clear", (4,), INVALID, "no sequence 4"),
        ("llama", "save", (4,), INVALID, "no sequence 4"),
        ("llama", "sequence", (4,), INVALID, "no sequence 4"),
    ],
)
def test_an_edit_that_cannot_be_exact_or_is_wrong_is_refused(start, family, call, arguments, status, words):
    context = start(family)
    context.decode(text(0, 150))
    context.decode(text(1, 150), 1, positions=range(1, 151))
    before = context.save()
    with fails(status, words):
        getattr(context, call)(*arguments)
    assert context.save() == before
    assert context.info().can_shift == (family != "gpt2")
