"""What crosses the link: weights only to a worker without the same file, and for a step only activations."""

import shutil

import pytest
from plugins.mpi.ranks import REPLY, errors, job, launch, reply, traffic

from support import BUILD, TENON, run, tenon
from support.tiny_models import llama, wide

# A worker's half of the matrices is over this, and all that planning sends is under it.
HALF = 2 << 20


@pytest.fixture(scope="module")
def large(tmp_path_factory):
    path = wide("llama", num_hidden_layers=2).write_gguf(tmp_path_factory.mktemp("large") / "m.gguf")
    return path, reply(tenon("run", "-m", path, *REPLY))


def with_own_paths(*paths):
    return run(*launch(*[[TENON, "run", "-m", path, *REPLY, "-v"] for path in paths]))


@pytest.mark.slow
def test_a_worker_reads_the_same_file_or_its_own_copy_and_is_sent_what_it_lacks(tmp_path, large):
    path, expected = large
    result = with_own_paths(path, shutil.copy(path, tmp_path / "copy.gguf"))
    assert reply(result) == expected and traffic(result)[0] < HALF
    assert f"reads its weights from its own {tmp_path}/copy.gguf" in result.stderr
    assert result.stderr.count("reading all of") == 2
    again = with_own_paths(path, tmp_path / "copy.gguf")
    assert "reading all of" not in again.stderr and traffic(again)[0] < HALF
    result = with_own_paths(path, tmp_path / "absent.gguf")
    assert reply(result) == expected and traffic(result)[0] > HALF
    assert f"cannot read {tmp_path}/absent.gguf, so its weights are sent to it" in result.stderr
    assert "warning" not in result.stderr


def test_a_rank_with_a_different_file_is_named_and_its_file_is_not_used(tmp_path, model, right_text):
    data = bytearray(model.read_bytes())
    (tmp_path / "short.gguf").write_bytes(data[:-32])
    data[len(data) // 2 + 3] ^= 0x40
    (tmp_path / "changed.gguf").write_bytes(data)
    result = with_own_paths(model, tmp_path / "changed.gguf", tmp_path / "short.gguf")
    assert reply(result) == right_text
    second, first = [line for line in result.stderr.splitlines() if "warning" in line]
    assert "rank 1 (" in first and "different model file" in first and "changed.gguf differs in content" in first
    assert "rank 2 (" in second and "short.gguf differs in size" in second


@pytest.mark.slow
@pytest.mark.parametrize("form", ["parts", "folder", "folder/"])
def test_a_worker_finds_each_file_of_a_model_beside_its_own_path(tmp_path, form):
    made, paths = llama(num_hidden_layers=4), []
    for name in "ab":
        (tmp_path / name).mkdir()
        if form == "parts":
            paths.append(made.write_gguf(tmp_path / name / "m.gguf", parts=3))
        else:
            paths.append(f"{made.write_folder(tmp_path / name / 'm', shards=3)}{form[6:]}")
    result = with_own_paths(*paths)
    assert reply(result) == reply(tenon("run", "-m", paths[0], *REPLY))
    assert result.stderr.count(f"from its own {tmp_path}/b/") > 1 and "sent to it" not in result.stderr


def with_slow_copy(path, folder, seconds, **options):
    slow = ["--plugin", BUILD / "tests/plugins/libtenon-mpi-slow.so", "-m", shutil.copy(path, folder / "copy.gguf")]
    usual = [TENON, "run", *REPLY, "-v"]
    return run(*launch([*usual, "-m", path], [*usual, *slow]), env={"READ_SECONDS": seconds}, **options)


@pytest.mark.slow
def test_a_disk_that_hangs_while_files_are_compared_ends_the_job(tmp_path, large, monkeypatch):
    monkeypatch.setenv("TENON_MPI_WORK_TIMEOUT", "2")
    result = with_slow_copy(large[0], tmp_path, 86400, status=tuple(range(1, 256)))
    assert "rank 1 " in errors(result.stderr)[0] and "has not finished one call in 2 s" in errors(result.stderr)[0]


@pytest.mark.slow
def test_comparing_files_may_take_longer_than_the_limit_on_a_call(large, with_short_limit):
    path, expected = large
    assert path.stat().st_size > 4 << 20

    def scenario(folder, seconds):
        result = with_slow_copy(path, folder, seconds // 3)
        assert reply(result) == expected and f"from its own {folder}/copy.gguf" in result.stderr

    with_short_limit("TENON_MPI_WORK_TIMEOUT", scenario)


def test_a_step_sends_one_row_each_way_and_a_little_control(large):
    few, many = (traffic(job(2, "run", "-m", large[0], *REPLY, "-v", "-n", count)) for count in (4, 44))
    there, requests, back, answers = ((b - a) / 40 for a, b in zip(few, many, strict=True))
    row = 256 * 4
    assert (requests, answers) == (3, 3)
    assert row < there < row + 2048 and row < back < row + 256
