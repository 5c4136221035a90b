"""Continuous batching. The expected replies are picked with numpy, from a context that has one sequence."""

from collections import defaultdict

import numpy as np
import pytest
from runtime.engine.remote import DEVICE_LOST, EACH_KIND, FULL, INVALID, IO, PAGE, UNSUPPORTED, Failure, fails, text

from support.tiny_models import VOCABULARY_SIZE

LIMIT, FILLED, FAILED = 1, 2, 3
WANTS_LOGITS = 1


class Engine:
    def __init__(self, context, **options):
        self.context = context
        self.events, self.steps, self.failures = defaultdict(list), [], 0
        context.call("start", **options)

    def submit(self, prompt, most_tokens=0, **options):
        return self.context.call("submit", prompt=prompt, most_tokens=most_tokens, **options).id

    def step(self):
        self.steps.append(self.context.call("step"))
        for event in getattr(self.steps[-1], "events", []):
            self.events[event["id"]].append(event)
        return self.steps[-1]

    def finish(self, bearing=()):
        for _ in range(5000):
            try:
                if (last := self.step()).running + last.waiting == 0:
                    return self
            except Failure as failure:
                assert failure.status in bearing
                self.failures += 1
        pytest.fail("the engine makes no progress")

    def tokens(self, id):
        return [event["token"] for event in self.events[id]]

    def endings(self, id):
        return [event["ending"] for event in self.events[id]]


def assert_greedy(recompute, prompt, reply, count):
    rows = recompute(prompt + reply[:-1], range(len(prompt) - 1, len(prompt) + len(reply) - 1))
    assert (reply, len(reply)) == (rows.argmax(axis=1).tolist(), count)


def submit_many(engine, count, longest):
    random = np.random.default_rng(count)
    asked = [
        (text(0, random.integers(70)) + text(i, random.integers(1, 30)), int(random.integers(1, longest)))
        for i in range(1, count + 1)
    ]
    return {engine.submit(*each): each for each in asked}


@pytest.mark.parametrize("family", EACH_KIND)
@pytest.mark.parametrize(("length", "step"), [(4096, 64), (224, 64), (224, 5)])
def test_every_request_gets_the_reply_that_it_would_alone(start, recomputer, family, length, step):
    context = start(family, context_length=length, sequence_count=6, step_tokens=step, best_count=4)
    engine, recompute = Engine(context), recomputer(family)
    asked = submit_many(engine, 10, 125)
    engine.finish()
    for id, (prompt, count) in asked.items():
        assert_greedy(recompute, prompt, engine.tokens(id), count)
        assert engine.endings(id) == [0] * (count - 1) + [LIMIT]
    assert max(each.running for each in engine.steps) > 2
    assert (engine.steps[-1].evictions > 0) == (length == 224)
    assert context.info().used_tokens == 0


def test_a_long_prompt_is_cut_into_pieces_that_do_not_hold_up_a_reply(start):
    context = start("llama", step_tokens=65)
    engine = Engine(context)
    first = engine.submit(text(0, 5))
    engine.step()
    second = engine.submit(text(1, 300), 1)
    for number in range(1, 6):
        before = context.info().computed_tokens
        engine.step()
        assert context.info().computed_tokens - before == 1 + (64 if number < 5 else 44)
        assert (len(engine.events[first]), len(engine.events[second])) == (1 + number, number // 5)


@pytest.mark.parametrize("family", EACH_KIND)
def test_16_requests_hold_a_common_prefix_of_2000_tokens_once(start, recomputer, family):
    context = start(family, context_length=3072, sequence_count=16, step_tokens=512)
    engine, prompts = Engine(context), [text(0, 2000) + text(seed, 8) for seed in range(1, 17)]
    ids = [engine.submit(prompt, 6) for prompt in prompts]
    while len(engine.events) < 16:
        engine.step()
    assert (engine.steps[-1].running, context.info().used_tokens) == (16, 1984 + 16 * PAGE)
    engine.finish()
    assert context.info().computed_tokens == 1984 + 16 * (24 + 5)
    assert sorted(engine.events[id][0]["reused_count"] for id in ids) == [0] + [1984] * 15
    assert_greedy(recomputer(family), prompts[9], engine.tokens(ids[9]), 6)


@pytest.mark.parametrize("family", EACH_KIND)
def test_chats_that_take_turns_each_go_on_from_their_last_page(start, recomputer, family):
    engine = Engine(start(family, context_length=4096, sequence_count=3, best_count=1))
    chats, known = [text(seed, 300 + 21 * seed) for seed in range(3)], [0] * 3
    for turn in range(3):
        ids = [engine.submit(chat, 80) for chat in chats]
        engine.finish()
        assert [engine.events[id][0]["reused_count"] for id in ids] == [count - count % PAGE for count in known]
        assert_greedy(recomputer(family), chats[turn], engine.tokens(ids[turn]), 80)
        known = [len(chat) + 79 for chat in chats]
        chats = [chat + engine.tokens(id) + text(id, 100) for chat, id in zip(chats, ids, strict=True)]


def reuse_of(engine, prompt, count=1):
    id = engine.submit(prompt, count)
    return engine.finish().events[id][0]["reused_count"], engine.tokens(id)


@pytest.mark.parametrize("family", ["gemma2", "lfm2"])
@pytest.mark.parametrize("sequences", [1, 3])
def test_a_long_prompt_does_not_push_out_the_checkpoint_of_a_chat(start, recomputer, family, sequences):
    engine, chat = (
        Engine(start(family, context_length=4096, sequence_count=sequences, step_tokens=160)),
        text(0, 600),
    )
    chat += reuse_of(engine, chat, 10)[1] + text(2, 20)
    reuse_of(engine, text(1, 2000), 10)
    reused, reply = reuse_of(engine, chat, 3)
    assert reused == 608
    assert_greedy(recomputer(family), chat, reply, 3)


@pytest.mark.parametrize("family", ["gemma2", "lfm2"])
@pytest.mark.parametrize("common", [256, 288])
def test_the_place_where_prompts_parted_outlasts_their_long_ends(start, family, common):
    engine = Engine(start(family, context_length=4096, sequence_count=2))
    reused = [reuse_of(engine, text(0, common) + text(seed, 900))[0] for seed in range(1, 4)]
    assert reused[2] == common


@pytest.mark.parametrize("family", ["gemma2", "lfm2"])
def test_the_end_of_a_prompt_can_be_edited_after_a_long_reply(start, family):
    engine, prompt = Engine(start(family, context_length=2048, sequence_count=2)), text(0, 650)
    reuse_of(engine, prompt, 500)
    assert reuse_of(engine, prompt[:-100] + text(1, 5))[0] >= 512


def test_ranking_on_the_device_gives_the_tokens_that_whole_rows_give(start):
    def replies(best_count, more):
        engine = Engine(start("llama", best_count=best_count))
        settings = {"temperature": 2, "top_k": 20, "presence_penalty": 1, "penalty_window": 8, "banned": [3, 4]}
        ids = [engine.submit(text(seed, 9), 40, seed=seed, **settings) for seed in range(3)]
        engine.submit([1], 20, **more)
        return list(map(engine.finish().tokens, ids))

    expected = replies(0, {})
    assert replies(30, {}) == replies(25, {}) == replies(30, {"flags": WANTS_LOGITS}) == expected
    assert len(set(expected[0])) > 20


def test_a_request_can_have_the_logits_of_each_token(start, recomputer):
    engine = Engine(start("llama", best_count=4))
    engine.submit(text(1, 7), 5)
    id = engine.submit(text(0, 9), 3, flags=WANTS_LOGITS)
    rows = np.frombuffer(b"".join(step.data for step in engine.finish().steps), np.float32).reshape(3, -1)
    assert np.array_equal(rows, recomputer("llama")(text(0, 9) + engine.tokens(id)[:2], range(8, 11)))


def test_requests_end_by_their_callback_by_cancelling_and_when_they_fill_the_context(start):
    context = start("llama", context_length=128, sequence_count=4)
    engine = Engine(context, sequence_count=3)
    context.decode([1, 2, 3], 3)
    ids = [
        engine.submit([1], stops_after=4, cancels=2),
        engine.submit([2]),
        engine.submit([3]),
        engine.submit([4]),
        engine.submit([5], banned=range(VOCABULARY_SIZE)),
        engine.submit(text(0, 120)),
    ]
    context.call("cancel", id=ids[3])
    engine.step()
    engine.step()
    for _ in range(2):
        context.call("cancel", id=ids[2])
    engine.finish()
    assert list(map(engine.endings, ids)) == [[0] * 4, [], [0] * 2, [], [FAILED], [0] * 8 + [FILLED]]
    assert "every token is banned" in engine.events[ids[4]][0]["failure"]
    assert context.sequence(3)[0] == [1, 2, 3]


def test_a_request_ends_if_sequences_outside_the_engine_leave_it_no_room(start):
    context = start("llama", context_length=128, sequence_count=2)
    engine = Engine(context, sequence_count=1)
    context.decode(text(0, 128), 1)
    id = engine.submit(text(1, 30))
    assert engine.finish().endings(id) == [0] * 3 + [FILLED] and engine.tokens(id)[-1] == -1


def test_a_request_that_can_never_be_served_is_refused_at_once(start):
    context = start("llama", context_length=64)
    with fails(INVALID, "no sequence 4"):
        Engine(context, sequence_count=5)
    engine = Engine(context)
    for prompt, status, words in [
        (text(0, 65), FULL, "the prompt has 65 tokens, but the context holds 64"),
        ([1, VOCABULARY_SIZE], INVALID, f"token 1 has the id {VOCABULARY_SIZE}"),
        ([], INVALID, "needs a prompt"),
    ]:
        with fails(status, words):
            engine.submit(prompt)
    with fails(INVALID, "the sampler is for 262 tokens"):
        engine.submit([1], extra_tokens=1)
    assert len(engine.finish().steps) == 1 and not engine.events
    with fails(UNSUPPORTED, "gives embeddings"):
        Engine(start("bert"))


@pytest.mark.parametrize("family", ["gemma2", "lfm2"])
@pytest.mark.parametrize("mock", ["fail=run:5,again=13", "die=25,die_above=100K;die=40,die_above=100K;"])
def test_replies_are_the_same_though_devices_fail_or_are_lost(start, recomputer, family, mock):
    recompute = recomputer(family, mock="async=0")
    context = start(family, mock=mock, context_length=256, best_count=4)
    engine = Engine(context)
    asked = submit_many(engine, 5, 60)
    engine.finish(bearing=[IO])
    for id, (prompt, count) in asked.items():
        assert_greedy(recompute, prompt, engine.tokens(id), count)
    assert engine.failures > 3 if "fail" in mock else [name for name, _ in context.info().devices] == ["Mock2"]


def test_no_request_ends_when_the_last_device_is_lost(start, monkeypatch):
    monkeypatch.setenv("TENON_IGNORE_PLUGINS", "cuda,rocm,opencl,vulkan,cpu")
    engine = Engine(start("llama", mock="die_at_position=12"))
    id = engine.submit(text(0, 10), 9)
    with fails(DEVICE_LOST, "no device is left"):
        for _ in range(9):
            engine.step()
    with fails(DEVICE_LOST):
        engine.step()
    assert engine.endings(id) == [0] * 3
