"""Saved states: where they can go, and what is refused. The layout is read as docs/sequences.md gives it."""

import hashlib
import os
import shutil
import struct
from types import SimpleNamespace

import numpy as np
import pytest
from runtime.engine.remote import ALL, EACH_KIND, FORMAT, FULL, INVALID, IO, NOT_FOUND, PAGE, Failure, fails, text
from runtime.models.harness import TOLERANCES, distance

HEADER, RECORD = struct.Struct("<8sIIQ32sII"), struct.Struct("<Q6I")


def sealed(body):
    return bytes(body) + hashlib.sha256(body).digest()


def filled(context):
    """Two sequences that share a start, and one that was shifted."""
    context.decode(text(0, 100))
    context.copy(0, 1)
    context.decode(text(1, 9) + text(2, 50), [1] * 9 + [2] * 50)
    context.shift(2, 20, 50, 6)
    return context


def next_logits(context):
    return context.decode([4, 5, 6], [0, 1, 2], range(3))


def test_the_format_is_as_documented(start):
    context = start("llama", key_type="f16")
    context.clear(2, salt=77)
    context.decode([9, 8, 7], 2, positions=[0, 1, 5])
    data = context.save(2)
    magic, version, count, size, _, keys, values = HEADER.unpack_from(data)
    assert (magic, version, count, size, keys, values) == (b"TENONSEQ", 1, 1, len(data), 1, 0)
    assert RECORD.unpack_from(data, HEADER.size) == (77, 2, 3, 2, 0, 0, 0)
    assert struct.unpack_from("<6i", data, HEADER.size + RECORD.size) == (9, 0, 8, 1, 7, 5)
    assert len(data) == HEADER.size + RECORD.size + 3 * (8 + 2 * 32 * (2 + 4)) + 32
    assert data == sealed(data[:-32])


@pytest.mark.parametrize("family", EACH_KIND)
def test_a_state_goes_to_other_devices_sizes_and_pages_and_comes_back_the_same(start, tmp_path, family):
    source = filled(start(family))
    data, held = source.save(), source.info().used_tokens
    source.call("save_file", sequence=ALL, path=tmp_path / "state")
    assert [path.read_bytes() for path in tmp_path.iterdir()] == [data]
    expected = next_logits(source)
    for options in {"context_length": 224, "sequence_count": 3, "step_tokens": 5}, {"mock": "", "gpu_layers": "2"}:
        context = start(family, **options)
        context.decode(text(7, 120), [2, 1, 0] * 40)
        context.call("restore_file", sequence=ALL, path=tmp_path / "state")
        assert context.save() == data
        assert context.info().used_tokens <= held + PAGE
        error = distance(next_logits(context), expected)
        assert error < TOLERANCES["f32"] if context.mock is not None else error == 0


@pytest.mark.parametrize("family", EACH_KIND)
@pytest.mark.parametrize("length", [96, 100])
def test_the_same_prompt_works_after_a_restore(start, family, length):
    source, context, prompt = start(family), start(family), text(0, length)
    expected = source.decode(prompt)
    context.restore(source.save(0), 3)
    logits, cost = context.cost(prompt, 1)
    assert np.array_equal(logits, expected)
    assert cost <= PAGE or family != "llama"
    context.remove(3, length - 1)
    assert np.array_equal(context.decode(prompt[-1:], 3), expected)


def test_a_private_sequence_that_a_state_lacks_stays_private(start):
    context = start("llama")
    context.decode(text(0, 100))
    context.clear(3, salt=7)
    context.restore(context.save())
    assert [context.cost(text(0, 100), sequence)[1] for sequence in (3, 2)] == [100, 4]


def test_an_empty_sequence_is_saved_too(start):
    context = start("lfm2")
    empty = context.save(1)
    filled(context).restore(empty, 0)
    assert context.sequence(0) == ([], 0, -1, -1) and len(context.sequence(1)[0]) == 109


@pytest.mark.parametrize("family", ["gemma2", "lfm2"])
def test_a_state_that_is_damaged_or_cut_short_is_refused_and_changes_nothing(start, family):
    data = filled(start(family)).save()
    context = start(family)
    context.decode(text(9, 40))
    before = context.save()
    random = np.random.default_rng(0)
    for place in [*range(HEADER.size + RECORD.size), *random.integers(len(data), size=20), len(data) - 1]:
        damaged = bytearray(data)
        damaged[place] ^= 1 << place % 8
        with fails(FORMAT):
            context.restore(damaged)
    for size in 8, HEADER.size, HEADER.size + 40, len(data) // 2, len(data) - 1:
        with fails(FORMAT, "truncated"):
            context.restore(data[:size])
    for other, words in (b"", "not a saved"), (data + b"\n", "damaged"), (data[:8] + b"\2" + data[9:], "version 2"):
        with fails(FORMAT, words):
            context.restore(other)
    assert context.save() == before


@pytest.mark.parametrize("family", ["gemma2", "lfm2"])
def test_a_wrong_number_under_a_right_checksum_is_refused_or_harmless(start, family):
    source = start(family)
    source.decode(text(0, 100))
    second = len(source.save(0)) - 32
    source.copy(0, 1)
    data = source.save()
    context, refused = start(family), 0
    for place in [12, 16, *(record + at for record in (HEADER.size, second) for at in range(0, 48, 4))]:
        for number in 0, 1, 2, 31, 64, 99, 101, 300, 2**31, 2**32 - 1:
            context.restore(data)
            body = bytearray(data[:-32])
            struct.pack_into("<I", body, place, number)
            try:
                context.restore(sealed(body))
            except Failure as failure:
                assert failure.status in (FORMAT, FULL, INVALID) and context.save() == data
                refused += 1
            assert np.isfinite(context.decode([1, 2], [0, 1], [0, 1])).all()
    assert refused > 200


def test_a_state_of_another_model_or_cache_type_is_refused(start, tiny):
    data = filled(start("llama")).save()
    for subject, options, words in [
        (tiny("llama", seed=1), {}, "another model"),
        (tiny("llama", rope_theta=999.0), {}, "another model"),
        ("mamba", {}, "another model"),
        ("llama", {"value_type": "f16"}, "needs -ctk F32 -ctv F32"),
    ]:
        with fails(FORMAT, words):
            start(subject, **options).restore(data)


def test_a_model_may_be_moved(start, tiny, tmp_path):
    moved = SimpleNamespace(path=shutil.copytree(tiny("llama").path, tmp_path / "elsewhere"))
    source, context = filled(start("llama")), start(moved)
    context.restore(source.save())
    assert np.array_equal(next_logits(context), next_logits(source))


def test_a_state_that_does_not_fit_is_refused_and_changes_nothing(start):
    source = filled(start("llama"))
    context = start("llama", context_length=104, sequence_count=2)
    context.decode(text(5, 90))
    before = context.save()
    for data, to, status, words in [
        (source.save(), ALL, INVALID, "has 3 sequences"),
        (source.save(), 0, INVALID, "has 3 sequences"),
        (source.save(2), ALL, INVALID, "is of sequence 2"),
        (source.save(2), 2, INVALID, "no sequence 2"),
        (source.save(1), 0, FULL, "has 109 tokens, but the context holds 104"),
        (source.save(0), 1, FULL, "needs 4 pages of the context, and can have 2; clear a sequence, or raise -c"),
    ]:
        with fails(status, words):
            context.restore(data, to)
    assert context.save() == before


def test_forks_are_restored_with_a_last_page_each(start):
    source = start("llama", context_length=128)
    source.decode(text(0, 100))
    source.copy(0, 1)
    source.decode(text(1, 90), 2)
    with fails(FULL, "needs 8 pages of the context, and can have 7; raise -c"):
        source.restore(source.save())
    start("llama", context_length=160).restore(source.save())


def test_a_file_that_cannot_be_read_or_written_is_named(start, tmp_path):
    context = filled(start("llama"))
    (tmp_path / "empty").touch()
    os.mkfifo(tmp_path / "pipe")
    for call, name, status, words in [
        ("restore_file", "absent", NOT_FOUND, "absent: cannot open"),
        ("restore_file", "empty", FORMAT, "empty: it is not a saved state"),
        ("restore_file", "pipe", FORMAT, "pipe: it is not a saved state"),
        ("save_file", "absent/state", IO, "absent/state: cannot write"),
        ("save_file", "pipe", IO, "name a regular file"),
    ]:
        with fails(status, words):
            context.call(call, sequence=0, path=tmp_path / name)


def test_a_save_that_fails_leaves_the_earlier_file(start, tmp_path):
    start("llama", mock="")  # a sound run passes the self-test first, so that no fault lands in it
    context = start("llama", mock="fail=download:5")
    context.submit(text(0, 60), 0, [])
    (tmp_path / "state").write_text("earlier")
    with fails(IO, "told to fail"):
        context.call("save_file", sequence=0, path=tmp_path / "state")
    assert [path.read_text() for path in tmp_path.iterdir()] == ["earlier"]
