"""A job that cannot go on must end, with a message and a failure, and leave no rank behind."""

import contextlib
import os
import signal
import time

import pytest
from plugins.mpi.ranks import REPLY, errors, is_mpich, job, launch, process_state, reply, served
from tools.serve.serving import eventually

from support import BUILD, TENON, refusal, run
from support.mock_devices import MockDevices

FAILURE = tuple(range(1, 256))
EXACT = ["-ctk", "f32", "-ctv", "f32"]


def stop(*pids):
    """Returns once they stand still, which a signal does not see to at once."""
    for pid in pids:
        os.kill(pid, signal.SIGSTOP)
    eventually(lambda: all((process_state(pid) or "T")[0] == "T" for pid in pids))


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


@contextlib.contextmanager
def served_with_saved_state(folder, count, model):
    """At the end it checks that the file "kept" is as it was saved, and that there is no other."""
    (slots := folder / "slots").mkdir()
    with served(folder, count, "-m", model, "-c", 256, "--slot-save-path", slots) as server:
        server.post("/completion", prompt="hello there", n_predict=4, id_slot=0)
        server.post("/slots/0?action=save", filename="kept")
        saved = (slots / "kept").read_bytes()
        yield server
    assert [path.read_bytes() for path in slots.iterdir()] == [saved]


@pytest.mark.parametrize("rank", [pytest.param(0, marks=pytest.mark.slow), 2])
def test_a_stalled_rank_ends_an_idle_server_and_what_it_saved_stays_whole(model, with_short_limit, rank):
    def scenario(folder, seconds):
        with served_with_saved_state(folder, 3, model) as server:
            stop(server.ranks[rank])
            assert has_failed(server)
        assert f"the job is lost: rank {rank} (" in server.log and f"silent for {seconds} s" in server.log

    with_short_limit("TENON_MPI_TIMEOUT", scenario)


@pytest.mark.slow
def test_a_save_that_a_stalled_rank_cuts_short_leaves_the_earlier_file(model, with_short_limit):
    def scenario(folder, _):
        with served_with_saved_state(folder, 2, model) as server:
            server.post("/completion", prompt="something else", n_predict=4, id_slot=0)
            stop(server.ranks[1])
            with pytest.raises(ConnectionError):
                server.post("/slots/0?action=save", filename="kept")
            assert has_failed(server)

    with_short_limit("TENON_MPI_TIMEOUT", scenario)


def test_a_job_ends_well_though_one_rank_is_late_to_leave(tmp_path, model, monkeypatch):
    """Rank 1 is ready to finalise MPI while rank 0 still looks for the last word of rank 2, which has no layers."""
    monkeypatch.setenv("TENON_MPI_TIMEOUT", "3600")  # or a hang in MPI would be cut short, and pass
    with served(tmp_path, 3, "-m", model, "-dev", "rank1:CPU") as server:
        stop(server.ranks[2])
        os.kill(server.ranks[0], signal.SIGTERM)
        time.sleep(0.5)
        os.kill(server.ranks[2], signal.SIGCONT)
        assert server.process.wait(120) == 0, server.log


def test_a_dead_rank_ends_the_job(tmp_path, model):
    with served(tmp_path, 3, "-m", model) as server:
        os.kill(server.ranks[1], signal.SIGKILL)
        assert has_failed(server)
    # Which status MPICH's launcher reports depends on how it first learns of the death.
    assert any(words in server.log for words in ["Killed", "BAD TERMINATION", "the job is lost"])


@pytest.mark.slow
def test_a_dead_rank_ends_the_job_where_the_launcher_leaves_that_to_it(model, with_short_limit):
    if not is_mpich():
        pytest.skip("only MPICH's launcher can be told so")

    def scenario(folder, _):
        with served(folder, 3, "-m", model, flags=["-disable-auto-cleanup"]) as server:
            os.kill(server.ranks[1], signal.SIGKILL)
            assert has_failed(server)

    with_short_limit("TENON_MPI_TIMEOUT", scenario)


@pytest.mark.slow
def test_a_job_that_is_suspended_whole_goes_on(model, with_short_limit):
    def scenario(folder, seconds):
        with served(folder, 2, "-m", model) as server:
            stop(*server.ranks)
            time.sleep(seconds + 2)
            for pid in server.ranks:
                os.kill(pid, signal.SIGCONT)
            assert server.post("/completion", prompt="hello", n_predict=4, ignore_eos=True)["tokens_predicted"] == 4

    with_short_limit("TENON_MPI_TIMEOUT", scenario)


@pytest.mark.slow
def test_a_device_that_hangs_in_a_live_rank_ends_the_job(tmp_path, model):
    mocks = MockDevices(tmp_path, "hang=ATTENTION")
    flags = [*mocks.flags, "-dev", "rank1:Mock0", "--disable-plugin", "reference", "--trace", tmp_path / "trace"]
    result = job(
        2, "run", "-m", model, *REPLY, *flags, env=mocks.env | {"TENON_MPI_WORK_TIMEOUT": 2}, status=FAILURE
    )
    assert "rank 1 " in errors(result.stderr)[0] and "has not finished one call in 2 s" in errors(result.stderr)[0]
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
def test_a_launcher_that_is_not_the_librarys_is_told_of(model):
    if not is_mpich():
        pytest.skip("this poses as Open MPI's launcher")
    foreign = {"OMPI_COMM_WORLD_SIZE": 2, "OMPI_COMM_WORLD_RANK": 0}
    assert "for MPICH it is rank 0 of 1; use that library's mpirun" in refusal("plan", "-m", model, env=foreign)
    assert "TENON_MPI_TIMEOUT=soon is not" in refusal(
        "plan", "-m", model, env=foreign | {"TENON_MPI_TIMEOUT": "soon"}
    )
