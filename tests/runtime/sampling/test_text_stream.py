"""The text stream against Python's decoder and string search."""

import itertools
import random

import pytest

from support import program, run


def feed(cases, stops=()):
    """For each list of pieces: the text that each push gave, and whether the stream stopped."""
    lines = "".join("".join(piece.hex() + "," for piece in pieces) + "\n" for pieces in cases)
    answers = run(program("text-stream-feed"), *stops, stdin=lines.encode()).stdout.splitlines()
    assert len(answers) == len(cases)
    fields = [answer.split(",") for answer in answers]
    return [([bytes.fromhex(text).decode() for text in texts], stopped == "1") for *texts, stopped in fields]


def expected(data, stops):
    text = data.decode(errors="replace")
    matches = [(text.find(stop) + len(stop), text.find(stop)) for stop in stops if stop in text]
    return (text[: min(matches)[1]], True) if matches else (text, False)


def assert_matches_python(cases, stops=()):
    for pieces, (texts, stopped) in zip(cases, feed(cases, stops), strict=True):
        assert ("".join(texts), stopped) == expected(b"".join(pieces), stops), pieces


def test_stray_bytes_are_replaced_as_python_does():
    edges = bytes.fromhex("00 7f 80 8f 90 9f a0 bf c1 c2 e0 e1 ed f0 f4 f5")
    cases = [[bytes(four[:2]), bytes(four[2:])] for four in itertools.product(edges, repeat=4)]
    assert_matches_python(cases)


@pytest.mark.parametrize(
    "stops", [["aab"], ["abab", "ba€"], ["abba", "bb"], ["b", "aab"], ["€€", "a\ufffd"]], ids=ascii
)
def test_the_result_is_the_same_wherever_the_input_is_cut(stops):
    generator = random.Random(1)
    parts = [b"a", b"a", b"a", b"b", b"b", "€".encode(), "😀".encode(), b"\xe2\x82", b"\xff"]
    cases = []
    for _ in range(300):
        data = b"".join(generator.choices(parts, k=generator.randrange(14)))
        cases += [[data[:cut], data[cut:]] for cut in range(len(data) + 1)]
        cases.append([bytes([byte]) for byte in data])
    assert_matches_python(cases, stops)


def test_a_stop_string_inside_a_piece_keeps_the_text_before_it():
    assert feed([[b"one. two", b"three"]], ["."]) == [(["one", "", ""], True)]


def test_only_what_is_uncertain_is_held_back():
    assert feed([[b"a <", b"/", b"b \xe2\x82", b"\xac </"]], ["</s>"]) == [(["a ", "", "</b ", "€ ", "</"], False)]


@pytest.mark.parametrize(("stop", "words"), [(b"", "is empty"), (b"a\xe2\x82", "not valid UTF-8")])
def test_a_stop_string_that_cannot_work_is_refused(stop, words):
    assert words in run(program("text-stream-feed"), "fine", stop, stdin=b"61,\n", status=1).stderr
