import json

import numpy as np
import pytest
from runtime.models.harness import logits

from support import refusal, tenon
from support.tiny_models import BOS, gpt2, llama, random_bytes

# Capitals take part in no merge, so each is a token.
TEXT = (65 + random_bytes("text", 700) % 26).tobytes()


def perplexity(model, *options, text=TEXT):
    exact = ["-dev", "CPU", "-ctk", "f32", "-ctv", "f32"]
    return tenon("perplexity", "-m", model, "-f", "-", *exact, *options, stdin=text).stdout


def losses(model, start, length, chunk_count):
    """The negative log-likelihoods in the second half of each chunk. `start` is BOS, or nothing."""
    tokens, found = start + list(TEXT), []
    for first in range(0, length * chunk_count, length):
        chunk = start + tokens[first + len(start) : first + length]
        rows = logits(model, chunk).astype(np.float64)
        found += [np.logaddexp.reduce(rows[i]) - rows[i, chunk[i + 1]] for i in range(length // 2, length - 1)]
    return np.array(found)


@pytest.mark.parametrize(("family", "start"), [(llama, [BOS]), (gpt2, [])])
@pytest.mark.parametrize(
    ("length", "options", "chunk_count"),
    [(300, [], 2), (33, ["--chunks", 3, "-ub", 5], 3), (512, ["--chunks", 9], 1)],
)
def test_the_second_half_of_each_whole_chunk_is_scored(tmp_path, family, start, length, options, chunk_count):
    model = family().write_folder(tmp_path)
    expected = losses(model, start, length, chunk_count)
    value = np.exp(expected.mean())
    assert json.loads(perplexity(model, "-c", length, *options, "--json")) == {
        "perplexity": pytest.approx(value, rel=1e-4),
        "uncertainty": pytest.approx(value * expected.std(ddof=1) / len(expected) ** 0.5, rel=1e-3),
        "chunks": chunk_count,
        "tokens": len(expected),
    }


def test_without_json_it_prints_one_line(tiny_llama):
    value = json.loads(perplexity(tiny_llama, "--json"))["perplexity"]
    [line] = perplexity(tiny_llama).splitlines()
    assert line.startswith(f"perplexity {value:.4f} +/- ")


def test_a_text_saved_on_windows_scores_the_same(tiny_llama):
    text = TEXT.replace(b"A", b"\n")
    windows = b"\xef\xbb\xbf" + text.replace(b"\n", b"\r\n")
    assert perplexity(tiny_llama, text=windows) == perplexity(tiny_llama, text=text)


def test_a_text_shorter_than_a_chunk_is_refused(tiny_llama):
    message = refusal("perplexity", "-m", tiny_llama, "-f", "-", stdin=TEXT[:99])
    assert "standard input: it has 100 tokens" in message and "512" in message


@pytest.mark.parametrize("position", range(8))
def test_a_token_that_the_model_lacks_is_refused_wherever_it_is(tmp_path, position):
    model = gpt2(vocab_size=128).write_folder(tmp_path)
    text = TEXT[:position] + b"\xc8" + TEXT[position:]
    assert "id 200" in refusal("perplexity", "-m", model, "-f", "-", "-c", 8, "--chunks", 1, stdin=text)
