"""Drawn tokens against probabilities that NumPy computes the slow way, by sorting."""

from collections import Counter

import numpy as np
import pytest

from support import program, run

DRAWS = 20_000


def draw(logits, count, bias=(), accept=(), **settings):
    arguments = [f"{name}={value}" for name, value in settings.items()]
    arguments += [f"bias={token}:{value}" for token, value in bias] + [f"accept={token}" for token in accept]
    result = run(program("sampler-draw"), count, *arguments, stdin=np.asarray(logits, np.float32).tobytes())
    return np.bincount(np.array(result.stdout.split(), int), minlength=len(logits))


def softmax(logits):
    weights = np.exp(logits - logits.max())
    return weights / weights.sum()


def probabilities(
    logits, temperature, top_k=0, top_p=1, min_p=0, repeat=1, frequency=0, presence=0, window=0, bias=(), accept=()
):
    logits = np.asarray(logits, np.float32).astype(float)
    for token, value in bias:
        logits[token] += value
    for token, count in Counter(accept[-window:] if window else []).items():
        logits[token] *= 1 / repeat if logits[token] > 0 else repeat
        logits[token] -= count * frequency + presence
    kept = np.argsort(-logits, kind="stable")[: top_k or None]
    if top_p < 1:
        kept = kept[: np.searchsorted(np.cumsum(softmax(logits[kept])), top_p) + 1]
    kept = kept[np.exp(logits[kept] - logits.max()) >= min_p]
    result = np.zeros(len(logits))
    result[kept] = softmax(logits[kept] / temperature)
    return result


def assert_follows(logits, count=DRAWS, **settings):
    seen = draw(logits, count, **settings)
    expected = probabilities(logits, **settings) * count
    assert not seen[expected == 0].any()
    common = expected >= 15
    assert seen[common].all()
    # Pearson's test, with the rare tokens as one class, five standard deviations out.
    seen = np.append(seen[common], seen[~common].sum())
    expected = np.append(expected[common], expected[~common].sum())
    statistic = ((seen - expected) ** 2 / np.maximum(expected, 1)).sum()
    assert statistic < len(seen) + 5 * np.sqrt(2 * len(seen))


LOGITS = np.random.default_rng(1).normal(0, 2, 333)
BEST = np.argsort(-LOGITS).tolist()
SEEN = [BEST[3], BEST[0], BEST[1], BEST[0], BEST[2], BEST[0], 332]
CASES = {
    "temperature": {"temperature": 1.5},
    "top-k": {"temperature": 2, "top_k": 7},
    "top-k past the vocabulary": {"temperature": 1, "top_k": 1000},
    "top-p before temperature": {"temperature": 5, "top_p": 0.8},
    "tiny top-p": {"temperature": 5, "top_p": 1e-9},
    "min-p before temperature": {"temperature": 5, "min_p": 0.1},
    "min-p of one": {"temperature": 5, "min_p": 1},
    "top-p within top-k": {"temperature": 3, "top_k": 20, "top_p": 0.7},
    "top-p before min-p": {"temperature": 3, "top_p": 0.6, "min_p": 0.05},
    "defaults": {"temperature": 0.8, "top_k": 40, "top_p": 0.95, "min_p": 0.05},
    "biases add up": {"temperature": 1, "bias": [(BEST[0], -np.inf), (332, 3), (332, 2), (BEST[-1], 10)]},
    "repeat penalty": {"temperature": 1, "repeat": 1.3, "window": 6, "accept": SEEN},
    "frequency penalty": {"temperature": 1, "frequency": 0.5, "window": 6, "accept": SEEN},
    "presence penalty": {"temperature": 1, "presence": -0.7, "window": 6, "accept": SEEN},
    "bias before penalty": {"temperature": 1, "repeat": 2, "window": 9, "accept": SEEN, "bias": [(332, 9)]},
}


@pytest.mark.parametrize("settings", CASES.values(), ids=CASES)
def test_tokens_follow_the_probabilities(settings):
    assert_follows(LOGITS, **settings)


def test_the_repeat_penalty_multiplies_a_negative_logit():
    assert_follows([-1, -1.5, -2], temperature=1, repeat=2, window=4, accept=[0])


@pytest.mark.parametrize("cut", [{"top_k": 40}, {"top_p": 0.2001}, {"min_p": 0.9}], ids=str)
@pytest.mark.parametrize("shape", ["rising", "falling", "flat", "ties"])
def test_cuts_are_exact_for_ordered_and_equal_logits(shape, cut):
    ramp = np.linspace(-1, 1, 640)
    logits = {"rising": ramp, "falling": -ramp, "flat": 0 * ramp, "ties": np.arange(640) * 7 % 5}[shape]
    assert_follows(logits, count=5000, temperature=10, **cut)


@pytest.mark.parametrize("cut", [{"top_k": 5}, {"top_p": 0.05}, {"min_p": 0.3}], ids=str)
def test_cuts_are_exact_in_a_large_vocabulary(cut):
    assert_follows(np.random.default_rng(2).normal(0, 3, 128_257), count=200, temperature=10, **cut)


@pytest.mark.parametrize("cut", [{}, {"top_k": 5}, {"top_p": 0.9}, {"min_p": 0.5}], ids=str)
def test_infinite_logits_share_all_the_probability(cut):
    logits = LOGITS.copy()
    logits[[3, 300]] = np.inf
    assert np.flatnonzero(draw(logits, 100, temperature=1, **cut)).tolist() == [3, 300]


def test_a_tiny_temperature_picks_the_likeliest_token():
    assert draw(LOGITS, 100, temperature=1e-44)[BEST[0]] == 100


def test_log_probabilities_are_those_of_the_softmax():
    output = run(program("sampler-draw"), 0, stdin=(LOGITS + 500).astype(np.float32).tobytes()).stdout
    tokens, logprobs = np.array(output.split(), float).reshape(6, 2).T
    assert tokens.tolist() == [1, *BEST[:5]]
    assert logprobs == pytest.approx(np.log(softmax(LOGITS))[[1, *BEST[:5]]], abs=1e-4)
