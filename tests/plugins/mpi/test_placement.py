"""Which devices a job has, which layers go to them, and how work is cut so that they overlap."""

import json
import os
import re
import sys
import time

import numpy as np
import pytest
from plugins.mpi.ranks import REPLY, job, launch, process_state, reply, served
from tools.serve.serving import eventually

from support import TENON, run, tenon
from support.mock_devices import MOCK, MockDevices
from support.tiny_models import wide

UUID = "uuid=" + "ab" * 16


def layers(result):
    return {device["name"]: device["layers"] for device in json.loads(result.stdout)["devices"]}


def with_mocks(settings, *arguments):
    """A rank for each string of settings. One with None has only its CPU."""
    commands = [
        ["env", f"TENON_MOCK={each}", TENON, *arguments, "--plugin", MOCK]
        if each is not None
        else [TENON, *arguments]
        for each in settings
    ]
    return run(*launch(*commands))


def test_without_a_launcher_the_plugin_is_idle_and_silent(model):
    [verdict] = [each for each in json.loads(tenon("devices", "--json").stdout)["plugins"] if each["name"] == "mpi"]
    assert verdict["status"] == "idle"
    # A batch script has Slurm's count of tasks, but is one process.
    result = tenon("run", "-m", model, *REPLY, env={"SLURM_NTASKS": 4, "SLURM_PROCID": 0, "LD_DEBUG": "libs"})
    assert "libtenon-cpu" in result.stderr and "libtenon-mpi" not in result.stderr


@pytest.mark.slow
def test_devices_lists_those_of_every_rank_and_a_shared_card_once():
    listing = json.loads(with_mocks([None, f"{UUID};", UUID], "devices", "--json").stdout)
    names = [device["name"] for device in listing["devices"]]
    assert names == ["rank1:Mock0", "rank1:Mock1", "CPU", "rank1:CPU", "rank2:CPU", "Reference"]


@pytest.mark.slow
def test_the_best_devices_of_all_ranks_share_the_layers_by_their_speed(model):
    shares = layers(with_mocks(["compute=1e12", None, "compute=2e12"], "plan", "-m", model, "--json"))
    assert shares == {"Mock0": 2 + 1, "rank2:Mock0": 4, "CPU": 0, "rank1:CPU": 0, "rank2:CPU": 0}


@pytest.mark.slow
@pytest.mark.parametrize(
    ("flags", "expected"),
    [
        (["-ts", "1,6"], {"CPU": 1, "rank1:CPU": 6}),
        (["-dev", "rank1:CPU"], {"rank1:CPU": 7, "CPU": 0}),
        (["-dev", "CPU"], {"CPU": 7}),
        (["-ngl", 2], {"CPU": 5, "rank1:CPU": 2}),
        (["-ngl", 99], {"CPU": 4, "rank1:CPU": 3}),
    ],
)
def test_flags_place_layers_on_ranks(model, flags, expected):
    assert layers(job(2, "plan", "-m", model, "-c", 64, "--json", *flags)) == expected


@pytest.mark.slow
def test_what_a_rank_has_no_room_for_is_shared_among_the_others(tmp_path):
    path = wide("llama", num_hidden_layers=7).write_gguf(tmp_path / "m.gguf")  # of 2.3 MiB each
    result = job(3, "plan", "-m", path, "-c", 64, "-ub", 4, "-t", 1, "--json", "--device-memory", "rank1:CPU=4M")
    assert layers(result) == {"CPU": 3 + 1, "rank1:CPU": 1, "rank2:CPU": 3}


@pytest.mark.slow
def test_another_ranks_cpu_is_no_gpu(model):
    assert "there is no GPU" in job(2, "plan", "-m", model, "--require-gpu", status=1).stderr


def test_a_model_runs_over_three_ranks_that_each_have_under_half_its_size(tmp_path):
    path = wide("llama", num_hidden_layers=6).write_gguf(tmp_path / "m.gguf")
    budget = int(0.45 * path.stat().st_size)
    limits = ",".join(f"{name}={budget}B" for name in ["CPU", "rank1:CPU", "rank2:CPU"])
    flags = ["-m", path, "-ub", 4, "--device-memory", limits]
    devices = json.loads(job(3, "plan", *flags, "-c", 64, "-t", 1, "--json").stdout)["devices"]
    assert all(device["layers"] and device["total_bytes"] <= budget for device in devices)
    result = job(3, "run", *flags, *REPLY)
    assert reply(result) == reply(tenon("run", "-m", path, *REPLY))
    assert "warning" not in result.stderr


@pytest.mark.slow
def test_no_rank_ever_holds_half_of_a_large_model(tmp_path):
    path = tmp_path / "m.gguf"
    tenon("bench", "--shape", "moe", "--type", "Q4_0", "--save", path)
    half = path.stat().st_size // 2
    limits = ",".join(f"{name}={half * 0.9:.0f}B" for name in ["CPU", "rank1:CPU", "rank2:CPU"])
    peak = "import resource, subprocess, sys; subprocess.run(sys.argv[1:], check=True, close_fds=False); "
    peak += "print('peak', resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)"
    arguments = ["run", *REPLY, "--device-memory", limits]
    paths = [path, path, tmp_path / "absent.gguf"]
    output = run(*launch(*[[sys.executable, "-c", peak, TENON, *arguments, "-m", each] for each in paths])).stdout
    peaks = [1024 * int(number) for number in re.findall(r"peak (\d+)", output)]
    assert len(peaks) == 3 and max(peaks) < half


def runs_in(trace, device):
    events = json.loads(trace.read_text())["traceEvents"]
    [track] = [event["tid"] for event in events if event["ph"] == "M" and event["args"]["name"] == device]
    return [event for event in events if event["name"] == "run" and event["tid"] == track]


@pytest.mark.slow
@pytest.mark.parametrize("sizes", [["-p", 64, "-n", 0], ["-p", 1, "-n", 2, "-np", 16]], ids=["prompt", "sequences"])
def test_ranks_work_at_once_on_the_parts_of_one_batch(tmp_path, model, sizes):
    """Each of the two devices is held in its run until the other is in one too, which takes two steps in flight."""
    rated = "bandwidth=1e12,compute=1e12"
    mocks = MockDevices(tmp_path, f"{rated},meet=1", f"{rated},meet=2")
    flags = ["-dev", "rank1:Mock0,rank1:Mock1", "--disable-plugin", "reference", "--trace", tmp_path / "trace"]
    job(2, "bench", "-m", model, *sizes, "-r", 1, *mocks.flags, *flags, env=mocks.env)
    earlier, later = runs_in(tmp_path / "trace", "rank1:Mock1"), runs_in(tmp_path / "trace", "rank1:Mock0")
    assert len(earlier) == len(later) >= 4
    # A worker's times are late by the link's delay, which is unknown, but they are never early.
    assert runs_in(tmp_path / "trace", "CPU")[0]["ts"] < min(each["ts"] for each in earlier + later)


@pytest.mark.slow
def test_waiting_ranks_do_not_spin(tmp_path, model):
    def seconds_used():
        ticks = [int(fields[11]) + int(fields[12]) for fields in map(process_state, server.ranks)]
        return np.array(ticks) / os.sysconf("SC_CLK_TCK")

    def have_rested():
        begun, before = time.monotonic(), seconds_used()
        time.sleep(2)
        return (seconds_used() - before).max() < 0.05 * (time.monotonic() - begun)

    with served(tmp_path, 3, "-m", model) as server:
        assert eventually(have_rested)
