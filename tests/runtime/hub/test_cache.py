"""The cache: its layout, its use without the hub, its locks, and the disk."""

import fcntl
import os
import shutil
from concurrent.futures import ThreadPoolExecutor

import pytest

from support.pulling import DATA, GGUF, NAME, SHARDS, files_named, lines, sharded

SPLIT = ["m-Q8_0-00001-of-00002.gguf", "m-Q8_0-00002-of-00002.gguf"]


def test_the_layout_is_the_standard_one(hub, pull):
    commit = hub.add(NAME, {f"sub/{GGUF}": DATA}).commit
    path = pull.path()
    assert path == pull.folder / "snapshots" / commit / "sub" / GGUF
    assert os.readlink(path) == f"../../../blobs/{pull.blob.name}"
    assert (pull.folder / "refs" / "main").read_text() == commit
    assert list(pull.blob.parent.iterdir()) == [pull.blob]


@pytest.mark.parametrize(
    ("env", "cache"),
    [
        ({"HF_HUB_CACHE": "~/models"}, "models"),
        ({"HF_HOME": "~/hf", "XDG_CACHE_HOME": "~/xdg"}, "hf/hub"),
        ({"HF_HOME": "", "XDG_CACHE_HOME": "~/xdg"}, "xdg/huggingface/hub"),
        ({"HF_HOME": "", "XDG_CACHE_HOME": None}, ".cache/huggingface/hub"),
    ],
)
def test_the_environment_places_the_cache(pull, tmp_path, env, cache):
    assert pull.path(HOME=tmp_path, **env).parents[3] == tmp_path / cache


def test_a_second_pull_asks_only_for_the_commit(hub, pull):
    first = pull.path()
    hub.requests.clear()
    assert pull.path() == first
    assert len(hub.requests) == 1


def test_a_new_commit_downloads_only_what_changed(hub, pull):
    hub.add(NAME, sharded())
    old = pull.path()
    hub.add(NAME, sharded() | {"config.json": b""})
    hub.requests.clear()
    new = pull.path()
    assert new != old and (new / "config.json").read_bytes() == b""
    assert not hub.asked("resolve")
    assert pull.path("offline") == new


def test_a_truncated_blob_or_a_damaged_listing_is_replaced(pull):
    pull.run()
    pull.blob.write_bytes(DATA[:10])
    assert "lacks the model" in pull.refusal("offline")
    next((pull.folder / "trees").iterdir()).write_text("{")
    assert pull.path().read_bytes() == DATA


def test_offline_makes_no_request(hub, pull):
    assert "nothing of it is there); pull it without --offline" in pull.refusal("offline")
    assert not hub.requests
    path = pull.path()
    hub.requests.clear()
    assert pull.path("offline") == pull.path(HF_HUB_OFFLINE="True") == path
    assert not hub.requests


def test_offline_with_no_quant_takes_the_one_that_is_cached(hub, pull):
    hub.add(NAME, files_named(GGUF, *SPLIT))
    path = pull.path(name=f"{NAME}:Q8_0")
    assert pull.path("offline") == path
    assert "there is no Q4_K_M" in pull.refusal("offline", name=f"{NAME}:Q4_K_M")


def test_offline_finds_a_quant_in_an_older_snapshot(hub, pull):
    old = pull.path()
    hub.add(NAME, files_named(GGUF, *SPLIT))
    pull.run(name=f"{NAME}:Q8_0")
    assert pull.path("offline", name=f"{NAME}:Q4_K_M") == old


@pytest.mark.parametrize("has_listing", [True, False])
@pytest.mark.parametrize(
    ("files", "missing"),
    [(sharded(), SHARDS[1]), (sharded(), "tokenizer.json"), *((files_named(*SPLIT), part) for part in SPLIT)],
)
def test_half_a_snapshot_is_not_taken_for_a_whole_one(hub, pull, files, missing, has_listing):
    commit = hub.add(NAME, files).commit
    path = pull.path()
    if not has_listing:
        shutil.rmtree(pull.folder / "trees")
    assert pull.path("offline") == path
    (pull.folder / "snapshots" / commit / missing).resolve().unlink()
    assert f"{missing} is missing" in pull.refusal("offline")
    assert pull.path() == pull.path("offline") == path


def test_an_update_that_breaks_off_leaves_the_old_model_in_use(hub, pull):
    hub.add(NAME, sharded())
    old = pull.path()
    hub.add(NAME, sharded() | {SHARDS[1]: b"new"})
    hub.fault("storage", status=503, headers={"Retry-After": 0})
    assert pull.path() == pull.path("offline") == old
    assert (pull.folder / "refs" / "main").read_text() == old.name


@pytest.mark.parametrize(
    "fault", [None, {"status": 503}, {"status": 429}, {"headers": {"Content-Type": "text/html"}}], ids=str
)
def test_without_the_hub_the_cache_is_used_at_once_with_a_warning(hub, pull, fault):
    path = pull.path()
    if fault:
        hub.fault("revision", **fault)
    else:
        hub.close()
    result = pull.run()
    assert result.stdout == f"{path}\n"
    assert lines(result, "warning")[0].endswith(f"using the cached {path}")
    assert "retrying" not in result.stderr


def test_a_refusal_is_not_hidden_by_the_cache(hub, pull):
    pull.run()
    hub.fault("revision", status=404)
    assert "--offline uses the copy in the cache" in pull.refusal()


def test_a_bad_ref_cannot_name_another_folder(pull):
    path = pull.path()
    (pull.folder / "refs" / "main").write_text("../../..")
    assert pull.path("offline") == path


def test_processes_and_threads_at_once_download_each_file_once(hub, pull):
    hub.add(NAME, sharded() | {SHARDS[0]: DATA * 10})
    with ThreadPoolExecutor() as pool:
        results = list(pool.map(lambda _: pull.run("threads=3"), range(3)))
    assert len({line for result in results for line in result.stdout.splitlines()}) == 1
    assert pull.snapshot_files() == hub.repositories[NAME].files
    assert len(hub.asked("storage")) == len(SHARDS)
    assert not list(pull.home.rglob("*.incomplete"))


def test_a_pull_waits_for_another_clients_lock_and_can_be_cancelled_there(hub, pull):
    pull.leave_part(DATA[:1000])
    lock = pull.home / "hub" / ".locks" / pull.folder.name / f"{pull.blob.name}.lock"
    lock.parent.mkdir(parents=True)
    with lock.open("w") as held:
        fcntl.flock(held, fcntl.LOCK_EX)
        assert "waiting for another download" in pull.run("cancel=1000", status=1).stderr
    assert not hub.asked("resolve")
    assert pull.path().read_bytes() == DATA


@pytest.mark.parametrize("lack", ["no-locks", "no-links"])
def test_a_plainer_file_system_works(pull, lack):
    assert pull.path(lack).read_bytes() == DATA
    assert pull.path("offline").read_bytes() == DATA
    assert not list(pull.home.rglob("*.incomplete"))


def test_a_disk_that_fills_says_so_and_the_next_pull_resumes(hub, pull):
    assert "the disk is full" in pull.refusal("disk=1234")
    assert pull.path().read_bytes() == DATA
    assert hub.asked("storage")[-1].headers["range"] == "bytes=1234-"


def test_a_file_larger_than_the_free_space_is_not_started(hub, pull):
    hub.repositories[NAME].tree[0]["size"] = 1 << 62
    assert "MB free; free some space" in pull.refusal()
    assert not hub.asked("resolve")


def test_a_cache_that_cannot_be_made_is_named(pull):
    pull.home.write_text("a file")
    assert f"cannot write {pull.home}" in pull.refusal()
