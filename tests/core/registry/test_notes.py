"""Notes last between processes, and losing them does no harm."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from support.puppets import device, drive, puppet, script


def recall(key, **options):
    return drive("recall", key, **options).stdout.removesuffix("\n")


def test_a_note_lasts_until_it_is_replaced():
    drive("remember", "a", "first", "remember", "b", "", "remember", "a", "second one")
    assert [recall(key) for key in "abc"] == ["second one", "", "(nothing)"]


def test_a_note_belongs_to_one_device_and_one_build(folder):
    gpu = puppet(folder, "gpu", device("Gpu0", uuid=1))
    drive("remember", "key", "note")
    script(gpu, device("Gpu0", uuid=2))
    assert recall("key") == "(nothing)"
    script(gpu, device("Gpu0", uuid=1))
    assert recall("key") == "note"
    gpu.write_bytes(gpu.read_bytes() + b"\0")
    assert recall("key") == "(nothing)"


@pytest.mark.parametrize(
    ("given", "place"),
    [
        (["TENON_CACHE_DIR", "XDG_CACHE_HOME", "HOME"], ""),
        (["XDG_CACHE_HOME", "HOME"], "tenon"),
        (["HOME"], ".cache/tenon"),
    ],
)
def test_the_first_variable_that_is_set_places_the_cache(tmp_path, given, place):
    env = {"TENON_CACHE_DIR": None, "XDG_CACHE_HOME": None} | {name: tmp_path / name for name in given}
    drive("remember", "key", "note", env=env)
    assert [path.parent for path in tmp_path.rglob("*") if path.is_file()] == [
        tmp_path / given[0] / place / "notes"
    ]


def test_a_cache_that_cannot_be_written_is_harmless(folder, tmp_path):
    puppet(folder, "gpu", device("Gpu0"))
    (tmp_path / "cache").touch()
    for env in [{}, dict.fromkeys(["TENON_CACHE_DIR", "XDG_CACHE_HOME", "HOME"]), {"TENON_CACHE_DIR": "/x" * 3000}]:
        result = drive("remember", "key", "note", "recall", "key", env=env)
        assert (result.stdout, result.stderr) == ("(nothing)\n", "")


@pytest.mark.parametrize(
    "damage", [lambda data: b"", lambda data: data[:-1], lambda data: data[:-1] + b"?", lambda data: b"f" * 100000]
)
def test_a_damaged_note_is_as_good_as_none(folder, tmp_path, damage):
    puppet(folder, "gpu", device("Gpu0"))
    drive("remember", "key", "note")
    for path in (tmp_path / "cache/notes").iterdir():
        path.write_bytes(damage(path.read_bytes()))
    assert drive("recall", "key", "remember", "key", "new", "recall", "key").stdout == "(nothing)\nnew\n"


def test_writers_at_once_never_mix_their_notes():
    notes = [letter * 900 for letter in "abcd"]
    with ThreadPoolExecutor(4) as pool:
        results = pool.map(lambda note: drive(*["remember", "key", note, "recall", "key"] * 30).stdout, notes)
        assert set("".join(results).splitlines()) <= set(notes)


def test_the_cache_is_bounded_and_keeps_the_newest(tmp_path):
    drive("fill", 1100, "remember", "last", "kept")
    assert len(list((tmp_path / "cache/notes").iterdir())) == 1024
    assert recall("last") == "kept"
