"""A job that cannot go on must end, with a message and a failure, and leave no rank behind."""

import os
import signal
import time

import pytest
from plugins.mpi.ranks import REPLY, errors, is_mpich, job, launch, process_state, reply, served
from tools.serve.serving import eventually

from support import BUILD, PLUGINS, TENON, refusal, run
from support.mock_devices import MockDevices

FAILURE = tuple(range(1, 256))
EXACT = ["-ctk", "f32", "-ctv", "f32"]


def has_failed(server):
    status = server.process.wait(120)
    eventually(lambda: not any(map(process_state, server.ranks)))
    return status != 0


def test_a_rank_of_another_version_is_named_before_any_work(model):
    usual = [TENON, "run", "-m", model, *REPLY]
    other = [*usual, "--plugin", BUILD / "tests/plugins/libtenon-mpi-other.so"]
    result = run(*launch(usual, usual, other), status=FAILURE)
    [error] = errors(result.stderr)
    assert "rank 2 (" in error and "mpi plugin 99.0.0" in error and "but rank 0 runs" in error
    assert "layers" not in result.stderr


@pytest.mark.slow
def test_a_failure_of_rank_0_ends_the_workers_quietly(tmp_path):
    result = job(3, "run", "-m", tmp_path / "absent.gguf", *REPLY, status=1)
    [error] = errors(result.stderr)
    assert "no such file" in error


@pytest.mark.parametrize("rank", [pytest.param(0, marks=pytest.mark.slow), 2])
def test_a_stalled_rank_ends_an_idle_server_and_what_it_saved_stays_whole(tmp_path, model, monkeypatch, rank):
    monkeypatch.setenv("TENON_MPI_TIMEOUT", "3")
    (slots := tmp_path / "slots").mkdir()
    with served(tmp_path, 3, "-m", model, "-c", 256, "--slot-save-path", slots) as server:
        server.post("/completion", prompt="hello there", n_predict=4, id_slot=0)
        server.post("/slots/0?action=save", filename="kept")
        saved = (slots / "kept").read_bytes()
        os.kill(server.ranks[rank], signal.SIGSTOP)
        assert has_failed(server)
    assert f"the job is lost: rank {rank} (" in server.log and "silent for 3 s" in server.log
    assert [path.read_bytes() for path in slots.iterdir()] == [saved]


@pytest.mark.slow
def test_a_save_that_a_stalled_rank_cuts_short_leaves_the_earlier_file(tmp_path, model, monkeypatch):
    monkeypatch.setenv("TENON_MPI_TIMEOUT", "3")
    (slots := tmp_path / "slots").mkdir()
    with served(tmp_path, 2, "-m", model, "-c", 256, "--slot-save-path", slots) as server:
        server.post("/completion", prompt="hello there", n_predict=4, id_slot=0)
        server.post("/slots/0?action=save", filename="kept")
        saved = (slots / "kept").read_bytes()
        server.post("/completion", prompt="something else", n_predict=4, id_slot=0)
        os.kill(server.ranks[1], signal.SIGSTOP)
        with pytest.raises(ConnectionError):
            server.post("/slots/0?action=save", filename="kept")
        assert has_failed(server)
    assert [path.read_bytes() for path in slots.iterdir()] == [saved]


def test_a_dead_rank_ends_the_job(tmp_path, model):
    with served(tmp_path, 3, "-m", model) as server:
        os.kill(server.ranks[1], signal.SIGKILL)
        assert has_failed(server)
    assert "Killed" in server.log or "the job is lost" in server.log


@pytest.mark.slow
def test_a_dead_rank_ends_the_job_where_the_launcher_leaves_that_to_it(tmp_path, model, monkeypatch):
    if not is_mpich():
        pytest.skip("only MPICH's launcher can be told so")
    monkeypatch.setenv("TENON_MPI_TIMEOUT", "3")
    with served(tmp_path, 3, "-m", model, flags=["-disable-auto-cleanup"]) as server:
        os.kill(server.ranks[1], signal.SIGKILL)
        assert has_failed(server)


@pytest.mark.slow
def test_a_job_that_is_suspended_whole_goes_on(tmp_path, model, monkeypatch):
    monkeypatch.setenv("TENON_MPI_TIMEOUT", "3")
    with served(tmp_path, 2, "-m", model) as server:
        for number, seconds in [(signal.SIGSTOP, 5), (signal.SIGCONT, 1)]:
            for pid in server.ranks:
                os.kill(pid, number)
            time.sleep(seconds)
        assert server.post("/completion", prompt="hello", n_predict=4, ignore_eos=True)["tokens_predicted"] == 4


@pytest.mark.slow
def test_a_device_that_hangs_in_a_live_rank_ends_the_job(tmp_path, model):
    mocks = MockDevices(tmp_path, "hang=ATTENTION")
    flags = [*mocks.flags, "-dev", "rank1:Mock0", "--disable-plugin", "reference", "--trace", tmp_path / "trace"]
    result = job(
        2, "run", "-m", model, *REPLY, *flags, env=mocks.env | {"TENON_MPI_WORK_TIMEOUT": 2}, status=FAILURE
    )
    assert "rank 1 (" in errors(result.stderr)[0] and "has not finished one call in 2 s" in errors(result.stderr)[0]
    assert list(tmp_path.glob("trace*")) == []


@pytest.mark.slow
def test_a_rank_that_never_joins_ends_the_job(model):
    result = run(
        *launch([TENON, "plan", "-m", model], ["sleep", 100]), env={"TENON_MPI_TIMEOUT": 1}, status=FAILURE
    )
    assert "have not all joined within 4 s" in errors(result.stderr)[0]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("fault", "said"),
    [
        ("die_at_position=25", "going on without rank1:Mock0"),
        ("fail=pack:30", "planning anew"),
        ("fail=bind:3", "going on without rank1:Mock0"),
        ("wrong=ROPE", "ROPE falls back to CPU"),
    ],
)
def test_a_faulty_device_of_a_sound_rank_is_worked_around_like_a_local_one(tmp_path, model, fault, said):
    mocks = MockDevices(tmp_path, fault)
    arguments = ["run", "-m", model, *REPLY, *EXACT, "-ub", 16]
    arguments += ["--disable-plugin", "reference"] * fault.startswith("fail")  # or the self-test would meet it
    result = job(2, *arguments, *mocks.flags, "-dev", "rank1:Mock0", env=mocks.env | {"TENON_CACHE_DIR": tmp_path})
    assert reply(result) == reply(run(TENON, *arguments))
    assert said in result.stderr and mocks.sessions()


@pytest.mark.slow
def test_processes_that_cannot_join_do_not_each_do_the_work_unless_told_to(tmp_path, model, right_text):
    for path in PLUGINS.glob("libtenon-cpu-*.so"):
        (tmp_path / path.name).symlink_to(path)
    arguments = ["run", "-m", model, *REPLY, "--plugin-dir", tmp_path]
    under_srun = {"SLURM_STEP_NUM_TASKS": 2, "SLURM_PROCID": 1}
    assert "rank 1: a launcher started 2 processes, but" in refusal(*arguments, env=under_srun)
    assert reply(run(TENON, *arguments, "--disable-plugin", "mpi", env=under_srun)) == right_text


@pytest.mark.slow
def test_a_launcher_that_is_not_the_librarys_is_told_of(model):
    if not is_mpich():
        pytest.skip("this poses as Open MPI's launcher")
    foreign = {"OMPI_COMM_WORLD_SIZE": 2, "OMPI_COMM_WORLD_RANK": 0}
    assert "it is rank 0 of 1; use that library's mpirun" in refusal("plan", "-m", model, env=foreign)
    assert "TENON_MPI_TIMEOUT=soon is not" in refusal(
        "plan", "-m", model, env=foreign | {"TENON_MPI_TIMEOUT": "soon"}
    )
