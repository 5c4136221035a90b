"""Any bytes tokenize, and the texts of the tokens give them back."""

import random

import pytest
from runtime.tokenizer.harness import (
    DRIVER,
    describe,
    framed,
    gguf_keys,
    round_trip,
    tokenize,
    write_folder,
    write_vocabulary,
)

from runtime.tokenizer import golden, styles
from support import run

MALFORMED = [
    *(bytes([byte]) for byte in range(256)),
    *[
        b"a\0b",
        b"\xc0\x80",
        b"\xe0\x80\x80",
        b"\xed\xa0\x80",
        b"\xf4\x90\x80\x80",
        b"cut \xf0\x9f\x98",
        b"\x80 a\xff",
    ],
]


def damaged_texts():
    generator = random.Random(1)
    texts = [bytearray(text.encode()) for text in golden.TEXTS if text]
    for text in texts:
        for _ in range(1 + len(text) // 20):
            text[generator.randrange(len(text))] = generator.randrange(256)
    return MALFORMED + [bytes(text) for text in texts] + [generator.randbytes(5000)]


def styled(folder, style):
    return write_folder(folder, styles.tokenizer_json(style, **golden.load()[style["base"]]))


@pytest.mark.parametrize("style", ["gpt2", "starcoder", "deepseek", "llama3", "split-Contiguous-inverted"])
def test_malformed_text_round_trips_through_a_byte_level_vocabulary(tmp_path, style):
    texts = damaged_texts()
    assert round_trip(write_folder(tmp_path, golden.document(style)), texts) == texts


@pytest.mark.parametrize("source", ["folder", "gguf"])
def test_malformed_text_round_trips_through_byte_tokens(tmp_path, source):
    document = golden.document("llama2-legacy")
    model = (
        write_vocabulary(tmp_path, gguf_keys(document)) if source == "gguf" else write_folder(tmp_path, document)
    )
    texts = damaged_texts()
    assert round_trip(model, texts) == [b" " + text.replace("▁".encode(), b" ") for text in texts]


@pytest.mark.parametrize("style", ["NFKC", "strip", "regex-boundary", "added-bytes", "split-Removed-inverted"])
def test_no_step_loses_bytes_that_are_not_utf8(tmp_path, style):
    def strays(text):
        return [c for c in text.decode(errors="surrogateescape") if c in "\udcc0\udcc1\udcfe\udcff"]

    texts = damaged_texts()
    results = round_trip(write_folder(tmp_path, golden.document(style)), texts)
    assert list(map(strays, results)) == list(map(strays, texts))


def test_byte_without_a_token_is_left_out_and_its_neighbours_merge(tmp_path):
    keys = {"model": "gpt2", "pre": "gpt-2", "tokens": ["!", "?", "!?"], "merges": ["! ?"]}
    assert tokenize(write_vocabulary(tmp_path, keys), [b"!\x04?", b"\x04", b"\xff"]) == [[2], [], []]


@pytest.mark.parametrize("style", ["starcoder", "deepseek", "llama3", "llama2-legacy"])
@pytest.mark.parametrize("unit", [b"a", b" ", b"\n", b"0", b"\xff", b"\xff "])
def test_long_run_round_trips(tmp_path, style, unit):
    """At this length quadratic time would not finish."""
    text = unit * 500_000 + b"x"
    (result,) = round_trip(write_folder(tmp_path, golden.document(style)), [text])
    assert result == (b" " if style == "llama2-legacy" else b"") + text


def test_ten_megabytes_of_spaces_stay_within_the_regex_limits(tmp_path):
    keys = {"model": "gpt2", "pre": "llama-bpe", "tokens": ["x", "y", "xy"], "merges": ["x y"]}
    assert tokenize(write_vocabulary(tmp_path, keys), [b" " * 12_000_000 + b"xy"]) == [[2]]


def test_long_run_of_marks_is_put_in_canonical_order(tmp_path):
    (result,) = round_trip(write_folder(tmp_path, golden.document("NFC")), ["q" + "\u0301\u0323" * 100_000])
    assert result == ("q" + "\u0323" * 100_000 + "\u0301" * 100_000).encode()


def test_repeated_group_outgrows_the_default_regex_stack(tmp_path):
    model = styled(tmp_path, styles.in_bytes(styles.split("(?:ab|a)+", "Removed")))
    assert round_trip(model, [b"x" + b"aab" * 100_000 + b"y"]) == [b"xy"]


def test_pattern_that_backtracks_without_end_is_an_error(tmp_path):
    model = styled(tmp_path, styles.in_bytes(styles.split("(?:a+a*)+[bc]")))
    assert "cannot split this text" in run(DRIVER, model, 0, stdin=framed(["a" * 80]), status=1).stderr


def test_steps_that_multiply_the_text_are_an_error(tmp_path):
    model = styled(tmp_path, styles.in_bytes(normalizer=styles.normalizers(*[styles.replace("a", "a" * 8)] * 20)))
    assert "times as long" in run(DRIVER, model, 0, stdin=framed(["a"]), status=1).stderr


def test_equal_scores_merge_from_the_left(tmp_path):
    tokens = ["<unk>", "<s>", "</s>", "a", "b", "c", "bc", "ab"]
    keys = {"model": "llama", "tokens": tokens, "scores": [0.0] * 7 + [-0.0], "add_space_prefix": False}
    assert tokenize(write_vocabulary(tmp_path, keys), ["abc"]) == [[7, 5]]


def test_added_token_stands_for_its_own_spelling(tmp_path):
    model = styled(
        tmp_path, styles.in_bytes(added_tokens=[styles.added("<é Ġ>"), styles.added("<é>", special=True)])
    )
    assert describe(model).texts[-2:] == ["<é Ġ>".encode(), "<é>".encode()]
