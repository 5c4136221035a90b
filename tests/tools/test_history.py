"""`tenon run` with --prompt-cache and --context-shift. Expected replies come from the numpy oracle."""

import re

import numpy as np
import pytest
from runtime.engine.oracle import Memory, Oracle

from support import refusal, tenon, tiny_models
from support.tiny_models import BOS, EOS, token_bytes

EXACT = ["-dev", "CPU", "-t", 1, "-ctk", "f32", "-ctv", "f32", "--temp", 0, "--ignore-eos"]
STORY = "Once upon a time a tiny story was made up, to run past a window and over a few pages of memory"


def tokens_of(model, prompt):
    return [BOS] * (model.family == "llama") + list(prompt.encode())


def expected_reply(model, prompt, count, make_room=lambda oracle, memory: memory):
    oracle, reply = Oracle(model), []
    memory, logits = oracle.decode(Memory(), tokens_of(model, prompt))
    for _ in range(count):
        logits[-1, EOS] = -np.inf
        reply.append(int(logits[-1].argmax()))
        memory, logits = oracle.decode(make_room(oracle, memory), reply[-1:])
    return token_bytes(reply).decode(errors="replace")


@pytest.mark.parametrize("family", ["llama", "gemma2", "mamba", "lfm2"])
def test_a_prompt_cache_saves_what_it_can_and_changes_no_reply(tmp_path, family):
    model, cache = getattr(tiny_models, family)(), tmp_path / "cache"
    folder = model.write_folder(tmp_path / "model")

    def cached(prompt, *flags):
        result = tenon("run", "-m", folder, "-p", prompt, "-n", 8, *EXACT, "--prompt-cache", cache, *flags)
        assert result.stdout == expected_reply(model, prompt, 8)
        return int(re.search(r"(\d+) from the cache", result.stderr)[1])

    length = len(tokens_of(model, STORY))
    assert [cached(STORY), cached(STORY)] == [0, length - 1]
    first = cache.read_bytes()
    assert cached(STORY + " too", "--prompt-cache-ro") == length - 1
    assert cache.read_bytes() == first
    assert [cached(STORY + " too"), cached(STORY + " too")] == [length - 1, length + 3]
    # A saved state has no checkpoints, so recurrent layers cannot go back at all.
    assert cached(STORY + "?!") == (length if family in ("llama", "gemma2") else 0)
    assert [cached("a"), cached("a")] == [family == "llama"] * 2
    assert sorted(path.name for path in tmp_path.iterdir()) == ["cache", "model"]


def test_a_prompt_cache_that_cannot_be_used_is_refused_and_left_alone(tiny_llama, tmp_path):
    cache, other = tmp_path / "cache", tiny_models.llama(seed=1).write_gguf(tmp_path / "other.gguf")
    flags = ["run", "-p", STORY, "-n", 1, "--prompt-cache", cache]
    assert f"{cache}: cannot open" in refusal(*flags, "-m", tiny_llama, "--prompt-cache-ro")
    tenon(*flags, "-m", tiny_llama)
    good = cache.read_bytes()
    for data, more, words in [
        (good, ["-m", other], "the saved state is of another model"),
        (good, ["-m", tiny_llama, "-ctk", "f32"], "the saved state needs -ctk F16 -ctv F16"),
        (good[:-100], ["-m", tiny_llama], "the saved state is truncated"),
        (good[:999] + bytes([good[999] ^ 1]) + good[1000:], ["-m", tiny_llama], "the saved state is damaged"),
        (b"My notes, named by mistake.\n", ["-m", tiny_llama], "it is not a saved state"),
    ]:
        cache.write_bytes(data)
        assert f"{cache}: {words}" in refusal(*flags, *more)
        assert cache.read_bytes() == data


@pytest.mark.parametrize("flags", [["--prompt-cache-ro"], ["--prompt-cache", ""]])
def test_a_prompt_cache_needs_a_name(tiny_llama, flags):
    assert "name the prompt cache" in tenon("run", "-m", tiny_llama, "-p", "a", *flags, status=2).stderr


@pytest.mark.parametrize(
    ("family", "length", "keep", "kept", "edits"),
    [
        ("llama", 48, 0, 1, True),
        ("llama", 48, 5, 6, True),
        ("llama", 48, -1, 17, True),
        ("gemma2", 96, 4, 4, True),
        ("gemma2", 72, 4, 4, False),
        ("lfm2", 48, 4, 4, False),
    ],
)
def test_a_shift_forgets_the_older_half_of_what_is_not_kept(tmp_path, family, length, keep, kept, edits):
    """Memory that cannot be edited so is computed again from the tokens that stay."""

    def make_room(oracle, memory):
        if len(memory) < length:
            return memory
        rest = memory.without(memory.between(kept, kept + (length - kept + 1) // 2))
        return rest.moved(np.arange(len(rest))) if edits else oracle.decode(Memory(), rest.tokens)[0]

    model, count = getattr(tiny_models, family)(tie_word_embeddings=False), 2 * length
    flags = ["-p", STORY[:16], "-n", count, "-c", length, "--context-shift", "--keep", keep, "-v"]
    result = tenon("run", "-m", model.write_folder(tmp_path), *flags, *EXACT)
    assert ("computed again" in result.stderr) != edits
    assert result.stdout == expected_reply(model, STORY[:16], count, make_room)
    assert result.stdout != expected_reply(model, STORY[:16], count)


def test_a_shift_goes_past_the_positions_that_a_model_has(tmp_path):
    flags = ["run", "-m", tiny_models.gpt2(n_positions=32).write_folder(tmp_path), "-p", "abc", *EXACT]
    assert "reply: 90 tokens" in tenon(*flags, "--context-shift", "-n", 90).stderr
    assert "the context of 32 tokens is full" in tenon(*flags, "--context-shift", "-n", -2).stderr


def test_a_shift_that_may_forget_nothing_is_an_error(tiny_llama):
    flags = ["-p", "abc", "-c", 4, "--context-shift", "--keep", -1]
    assert "full of those that --keep keeps" in tenon("run", "-m", tiny_llama, *flags, *EXACT, status=1).stderr
