"""The driver against the double of Metal, which fails a run that breaks a rule. No kernel runs here."""

import pytest
from plugins.metal.mac import COPY, DISPATCH, METAL, PIPELINE, Mac, needs_plugin

from support import PLUGINS
from support.tiny_models import llama

pytestmark = needs_plugin
CAVEAT = "experimental, not yet run on Apple hardware"
FUNCTION = "newFunctionWithName:constantValues:error:"


@pytest.fixture
def mac(tmp_path):
    return Mac(tmp_path)


@pytest.fixture(scope="module")
def reply(tmp_path_factory):
    """Gives the arguments of a run of that many tokens, whose steps are too long for one command buffer."""
    model = llama(num_hidden_layers=10).write_gguf(tmp_path_factory.mktemp("model") / "model.gguf")
    options = ["--raw", "-p", "a prompt", "--temp", 0, "--ignore-eos", "-c", 256, "-t", 1]
    return lambda count=3: ["run", "-m", model, *options, "-n", count]


def test_a_gpu_is_described_as_experimental_without_being_used(mac):
    [device], _ = mac.survey(devices=["8,32,1024,4096"])
    assert device["description"] == f"Apple M2 ({CAVEAT})"
    assert (device["name"], device["class"]) == ("Metal0", "integrated")
    assert device["driver"] == "macOS Version 14.0 (Build 1A1)"
    assert device["memory_total"] == device["memory_free"] == 4 << 30
    listed = mac.tenon("devices")
    assert CAVEAT in listed.process.stdout
    assert [name for name in listed.counts if name.startswith("new")] == []


@pytest.mark.parametrize(
    ("machine", "cause"),
    [
        ({"devices": 0}, "no device"),
        ({"fault": ["MTLCopyAllDevices", 1, 1]}, "no device"),
        ({"devices": ["5"]}, "Metal cannot use Apple Paravirtual device: it is not the GPU of an M1 or later"),
        ({"version": 12}, "update to macOS 13"),
    ],
    ids=["none", "no list", "virtual", "old"],
)
def test_without_a_suitable_gpu_the_cpu_runs_and_the_cause_is_told(mac, reply, machine, cause):
    devices, verdict = mac.survey(**machine)
    assert (devices, verdict["status"]) == ([], "unavailable")
    assert cause in verdict["reason"]
    assert CAVEAT in verdict["reason"]
    assert mac.tenon(*reply(), **machine).process.stdout == mac.tenon(*reply(), "-dev", "CPU").process.stdout


def test_an_unsuitable_gpu_does_not_hide_the_others(mac):
    devices, _ = mac.survey(devices=["5", "9"])
    assert [(each["name"], each["description"][:8]) for each in devices] == [("Metal0", "Apple M3")]


def test_only_the_gpu_that_is_named_is_used(mac, reply):
    calls = mac.tenon(*reply(), "-dev", "Metal1", devices=3).calls
    assert {device for name, device, _ in calls if name != "supportsFamily:"} == {-1, 1}


def test_each_kernel_is_compiled_once_and_each_pipeline_made_once(mac, reply):
    outcome = mac.tenon(*reply(), "--require-gpu")
    libraries, pipelines = outcome.details(METAL.load), outcome.details(PIPELINE)
    assert len(set(libraries)) == len(libraries) > 4
    assert len(set(pipelines)) == len(pipelines) >= len(libraries)


def test_a_decode_step_makes_no_object_but_commands_and_comes_in_parts(mac, reply):
    long, short = (mac.tenon(*reply(count), "--require-gpu") for count in [30, 20])
    more = long.counts - short.counts
    assert [name for name in more if name.startswith("new")] == []
    launches_each = more[DISPATCH] // 10
    assert launches_each > 64
    assert more["computeCommandEncoder"] == 10 * -(-launches_each // 64)
    assert max(map(int, long.details("commit"))) == 64


def test_weights_are_read_straight_into_their_buffers(mac, reply):
    outcome = mac.tenon(*reply(), "--require-gpu")
    assert sum(map(int, outcome.details(COPY))) < reply()[2].stat().st_size / 20


@pytest.mark.parametrize("most", ["1G", "0", "-1"])
def test_a_limit_on_work_that_is_no_count_is_refused(mac, most):
    _, verdict = mac.survey(env={"TENON_METAL_SUBMISSION": most})
    assert f"TENON_METAL_SUBMISSION={most} is not" in verdict["reason"]


def test_a_long_launch_is_cut_into_ranges_that_cover_its_groups(mac, reply):
    """And they take more command buffers than may be in flight."""
    outcome = mac.tenon(*reply(), "--require-gpu", env={"TENON_METAL_SUBMISSION": 1000})
    assert max(map(int, outcome.details("commandBuffer"))) == 63
    launches = [each.split()[1:] for each in outcome.details(DISPATCH)]
    done = 0
    for first, count, total in ([*map(int, each)] for each in launches):
        assert first == done
        done = (first + count) % total
    assert done == 0
    assert any(first != "0" for first, _, _ in launches)


@pytest.mark.parametrize("rule", ["tickets", "copy"])
def test_bytes_come_back_as_they_were_sent(mac, rule):
    check = ["check", "-dev", "Metal0", "--filter", f"abi/{rule}", "--plugin", PLUGINS / "libtenon-reference.so"]
    assert "1 passed, 0 failed" in mac.tenon(*check).process.stdout


@pytest.mark.parametrize(
    ("machine", "words"),
    [
        ({"fault": [METAL.load, 1, 3]}, ": program_source:2:1: error: the vendor's words; on two lines"),
        ({"fault": [FUNCTION, 1, 3]}, "cannot specialise the kernel gather: the vendor's words"),
        ({"fault": [PIPELINE, 1, 3]}, "cannot make a pipeline of the kernel gather: the vendor's words"),
        ({"devices": ["7,64"]}, "in SIMD-groups of 32, and Metal gives it 128 in groups of 64"),
        ({"devices": ["7,32,96"]}, "needs 128 threads in SIMD-groups of 32, and Metal gives it 96"),
    ],
    ids=["library", "function", "pipeline", "width", "threads"],
)
def test_a_kernel_that_cannot_run_is_named_with_the_cause(mac, reply, machine, words):
    said = mac.tenon(*reply(), "--require-gpu", status=1, **machine).process.stderr
    assert words in said
    assert "of no account" not in said


def test_a_refused_buffer_is_told_and_survived(mac, reply):
    assert "Metal refuses a buffer of " in mac.tenon(*reply(), fault=[METAL.allocate, 3, 1]).process.stderr


def test_buffers_stay_within_the_working_set(mac, reply):
    """The plan does not count the ring for transfers, which alone would fill it."""
    said = mac.tenon(*reply(), "--fit-target", 0, devices=["7,32,1024,32"]).process.stderr
    assert "of the 33554432 that macOS allows the GPU" in said


@pytest.mark.parametrize("code", [METAL.lost, METAL.out_of_memory])
def test_the_cpu_takes_over_when_work_fails(mac, reply, code):
    last = mac.tenon(*reply(8)).counts["commit"]
    said = mac.tenon(*reply(8), fault=["commit", last - 4, code]).process.stderr
    assert "the work failed: the vendor's words" in said
    assert ("raise --fit-target" in said) == (code == METAL.out_of_memory)
    assert "going on without Metal0" in said


@pytest.mark.parametrize("manner", ["", pytest.param("sticky", marks=pytest.mark.slow)], ids=["once", "for good"])
@pytest.mark.parametrize("share", [0.5, *[pytest.param(at, marks=pytest.mark.slow) for at in [0, 0.2, 0.9, 1]]])
def test_any_call_may_fail_without_a_crash_or_a_leak(mac, reply, manner, share):
    """`share` says which of each selector's calls fails, from the first to the last."""
    arguments = [*reply(), "-ts", "1,1"]
    counts = mac.tenon(*arguments, devices=2).counts
    assert len(counts) > 15
    for name, count in counts.items():
        fault = [name, max(1, round(share * count)), METAL.lost, manner]
        mac.tenon(*arguments, devices=2, fault=fault, status=(0, 1, 2))  # 2 if no device is left for -ts
