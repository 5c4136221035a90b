"""The driver, through relay.c, which watches its calls and disguises lavapipe."""

import json
import os
import signal

import pytest
from plugins.gpu.doubles import Outcome
from plugins.gpu.test_parity import calls
from runtime.models.harness import TOLERANCES, distance, replay

from support import BUILD, PLUGINS, tenon
from support.tiny_models import FAMILIES, llama

OUT_OF_MEMORY, LOST, UNKNOWN = -2, -4, -13


class Relay:
    """Has the CPU plugin and Vulkan's, but no reference, whose self-test would reject a dry device."""

    def __init__(self, folder, monkeypatch):
        self.folder, self.log, self.patch = folder, folder / "calls", monkeypatch
        for plugin in ["vulkan", "cpu-baseline"]:
            (folder / f"libtenon-{plugin}.so").symlink_to(PLUGINS / f"libtenon-{plugin}.so")
        libraries = [str(BUILD / "tests/doubles"), *filter(None, [os.environ.get("LD_LIBRARY_PATH")])]
        monkeypatch.setenv("LD_LIBRARY_PATH", ":".join(libraries))
        monkeypatch.setenv("TENON_CACHE_DIR", str(folder / "cache"))
        monkeypatch.setenv("DOUBLE_LOG", str(self.log))
        monkeypatch.setenv("DOUBLE_VERSION", "0")

    def seem(self, words, fault=()):
        self.log.write_text("")
        self.patch.setenv("DOUBLE_DEVICES", words)
        self.patch.setenv("DOUBLE_FAULT", " ".join(map(str, fault)))

    def outcome(self, process=None):
        lines = self.log.read_text().splitlines()
        assert [line for line in lines if line.startswith("BROKEN")] == []
        return Outcome(process, [tuple(line.split(" ", 2)) for line in lines])

    def tenon(self, words, *arguments, fault=(), **options):
        self.seem(words, fault)
        return self.outcome(tenon(*arguments, "--plugin-dir", self.folder, **options))

    def survey(self, words, **options):
        found = json.loads(self.tenon(words, "devices", "--json", **options).process.stdout)
        [verdict] = [plugin for plugin in found["plugins"] if plugin["name"] == "vulkan"]
        return [device for device in found["devices"] if device["name"] != "CPU"], verdict


@pytest.fixture
def relay(vulkan, trusted_shaders, tmp_path, monkeypatch):
    return Relay(tmp_path, monkeypatch)


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    return llama().write_gguf(tmp_path_factory.mktemp("model") / "model.gguf")


@pytest.fixture(scope="module")
def large_model(tmp_path_factory):
    """Of six weights of 12 MiB, and some small ones."""
    path = tmp_path_factory.mktemp("model") / "large.gguf"
    return llama(num_hidden_layers=2, intermediate_size=48 << 10).write_gguf(path)


def reply(model, count=3):
    return [
        "run",
        "-m",
        model,
        "--raw",
        "-p",
        "a",
        "--temp",
        0,
        "--ignore-eos",
        "-c",
        64,
        "-ub",
        1,
        "-t",
        1,
        "-n",
        count,
    ]


def allocations(outcome):
    """The memory type and the size of each."""
    return [tuple(map(int, detail.split())) for detail in outcome.details("vkAllocateMemory")]


def test_lavapipe_is_listed_but_used_only_when_named(relay, model):
    assert "used only when named with -dev" in relay.tenon("plain", "devices").process.stdout.split("Vulkan0")[1]
    outcome = relay.tenon("plain", *reply(model))
    assert outcome.process.stdout == tenon(*reply(model), "-dev", "none").stdout
    assert "vkCreateDevice" not in outcome.counts


def test_the_cpu_alone_does_not_start_the_loader(relay, model):
    assert relay.tenon("card", *reply(model), "-dev", "CPU").calls == []


@pytest.mark.parametrize(
    ("words", "env", "status", "reason"),
    [
        ("card", {"VK_ICD_FILENAMES": "/nowhere.json"}, "unavailable", "no Vulkan driver is installed"),
        ("card", {"LD_LIBRARY_PATH": "broken"}, "unavailable", "no Vulkan loader"),
        ("old", {}, "failed", "its driver is too old for Vulkan 1.2"),
        ("no-addresses", {}, "failed", "it lacks bufferDeviceAddress"),
        ("card", {"TENON_VULKAN_FEATURES": "fp16,fp8"}, "failed", "TENON_VULKAN_FEATURES=fp16,fp8 is not none, or"),
        ("card", {"TENON_VULKAN_SUBMISSION": "-5"}, "failed", "TENON_VULKAN_SUBMISSION=-5 is not a number"),
    ],
    ids=["no driver", "no loader", "old", "no addresses", "bad feature", "bad size"],
)
def test_without_a_usable_device_the_reason_is_told_and_the_cpu_runs(relay, model, words, env, status, reason):
    if "LD_LIBRARY_PATH" in env:
        (relay.folder / "libvulkan.so.1").write_text("")
        env = {"LD_LIBRARY_PATH": relay.folder}
    devices, verdict = relay.survey(words, env=env)
    assert (devices, verdict["status"]) == ([], status)
    assert reason in verdict["reason"]
    assert relay.tenon(words, *reply(model), env=env).process.stdout == tenon(*reply(model), "-dev", "none").stdout


def test_the_layers_stop_a_program_that_leaves_out_a_barrier(relay, model):
    said = relay.tenon("card+dry+careless", *reply(model), status=-signal.SIGTRAP).process.stderr
    assert "SYNC-HAZARD" in said


def test_a_decode_step_is_replayed_and_makes_nothing(relay, model):
    short, long = (relay.tenon("card+dry", *reply(model, count)).counts for count in [3, 13])
    grown = {name: long[name] - short[name] for name in long if long[name] > short[name]}
    assert 10 <= grown["vkQueueSubmit"] <= 30
    assert [name for name in grown if "Create" in name or "Allocate" in name or "Dispatch" in name] == []


def test_unified_memory_takes_weights_without_staging(relay, large_model):
    card, integrated = (relay.tenon(f"{kind}+dry", *reply(large_model)) for kind in ["card", "integrated"])
    copied = [sum(map(int, outcome.details("vkCmdCopyBuffer"))) for outcome in [card, integrated]]
    assert copied[0] > 72 << 20 and copied[1] < 1 << 20
    assert len(allocations(card)) < 8  # for over 20 weights


def test_the_budget_bounds_what_is_free_and_what_is_taken(relay, large_model):
    [device], _ = relay.survey("card+budget")
    assert device["memory_free"] == 64 << 20
    outcome = relay.tenon("card+budget+dry", *reply(large_model), "-ngl", 3, "--require-gpu", status=1)
    assert sum(size for _, size in allocations(outcome)) <= 96 << 20


def test_an_integrated_device_goes_on_from_its_own_heap_to_the_hosts(relay, large_model):
    [device], _ = relay.survey("integrated+two-heaps")
    assert device["memory_total"] == (40 + 1024) << 20
    taken = allocations(relay.tenon("integrated+two-heaps+dry", *reply(large_model), "--require-gpu"))
    assert 0 < sum(size for kind, size in taken if kind == 0) <= 40 << 20
    assert sum(size for kind, size in taken if kind == 1) > 32 << 20


def test_a_memory_type_that_holds_no_buffers_is_passed_over(relay, model):
    taken = allocations(relay.tenon("card+images-first+dry", *reply(model), "--require-gpu"))
    assert {kind for kind, _ in taken} == {1}


@pytest.mark.parametrize("words", ["card+dry", "card+untimed+dry"])
def test_work_is_timed(relay, model, words):
    relay.tenon(words, *reply(model), "--trace", relay.folder / "trace")
    events = json.loads((relay.folder / "trace").read_text())["traceEvents"]
    assert len([event for event in events if 0 < event.get("dur", 0) < 600e6]) >= 3


def test_pipelines_are_kept_on_disk_until_they_are_damaged(relay, model):
    def recalled(**env):
        return relay.tenon("card+dry", *reply(model), env=env).details("vkCreatePipelineCache")

    assert recalled() == ["0"]
    [entry] = (relay.folder / "cache/vulkan").iterdir()
    assert recalled() == [str(entry.stat().st_size - 8)]
    assert recalled(TENON_VULKAN_CACHE=0) == []
    entry.write_bytes(b"?" + entry.read_bytes()[1:])
    assert recalled() == ["0"]


def test_a_kernel_that_fails_to_build_is_named(relay, model):
    fault = ["vkCreateComputePipelines", 1, UNKNOWN]
    said = relay.tenon("card+dry", *reply(model), "--require-gpu", fault=fault, status=1).process.stderr
    assert "cannot build the kernel gather: VK_ERROR_UNKNOWN" in said


def test_running_out_of_memory_is_told_and_survived(relay, model):
    said = relay.tenon("card+dry", *reply(model), fault=["vkAllocateMemory", 1, OUT_OF_MEMORY]).process.stderr
    assert "VK_ERROR_OUT_OF_DEVICE_MEMORY" in said


@pytest.mark.parametrize("call", ["vkQueueSubmit", pytest.param("vkWaitSemaphores", marks=pytest.mark.slow)])
def test_the_cpu_takes_over_from_a_device_that_is_lost(lavapipe, relay, model, call):
    whole = relay.tenon("card", *reply(model, 8))
    lost = relay.tenon("card", *reply(model, 8), fault=[call, whole.counts[call] - 4, LOST, "sticky"]).process
    assert "VK_ERROR_DEVICE_LOST" in lost.stderr and "going on without Vulkan0" in lost.stderr
    assert lost.stdout == whole.process.stdout == tenon(*reply(model, 8), "-dev", "none").stdout


@pytest.mark.slow
@pytest.mark.parametrize(("share", "manner"), [(0, ""), (0.5, ""), (1, ""), (0.5, "sticky")])
def test_any_call_may_fail_without_a_crash_or_a_leak(relay, model, share, manner):
    """`share` says which of each function's calls fails, from the first to the last."""
    counts = relay.tenon("integrated+dry", *reply(model)).counts
    assert len(counts) > 20
    for name in [name for name in counts if not name.startswith("vkCmd")]:
        fault = [name, max(1, round(share * counts[name])), LOST if manner else OUT_OF_MEMORY, manner]
        relay.tenon("integrated+dry", *reply(model), fault=fault, status=(0, 1))


def error_of(relay, words, path):
    relay.seem(words)
    found = replay(path, calls(20), step=32, plugin="vulkan", gpu="Vulkan0")
    return distance(found, replay(path, calls(20)))


@pytest.mark.parametrize("family", ["qwen35moe", pytest.param("mamba2", marks=pytest.mark.slow)])
def test_kernels_that_no_barrier_parts_may_run_in_any_order(lavapipe, relay, tmp_path, family):
    """Synchronisation validation cannot follow a kernel's addresses, and lavapipe runs all in order."""
    path = FAMILIES[family]().write_gguf(tmp_path / "model.gguf")
    assert error_of(relay, "card+backwards", path) < TOLERANCES["f32"]
    outcome = relay.outcome()
    recordings = outcome.counts["vkCreateDescriptorPool"]
    assert outcome.details("vkCmdPipelineBarrier").count("kernels") < outcome.counts["vkCmdDispatch"] - recordings


def test_running_kernels_backwards_shows_a_missing_barrier(lavapipe, relay, model):
    assert not error_of(relay, "card+unfenced", model) < TOLERANCES["blocks"]


def test_grids_past_the_limit_and_long_work_are_cut(lavapipe, relay, model, monkeypatch):
    assert error_of(relay, "card+narrow", model) < TOLERANCES["f32"]
    narrow = relay.outcome()
    assert max(int(detail.split()[1]) for detail in narrow.details("vkCmdDispatch")) == 3
    monkeypatch.setenv("TENON_VULKAN_SUBMISSION", "200000")
    assert error_of(relay, "card", model) < TOLERANCES["f32"]
    cut = relay.outcome()
    assert cut.counts["vkQueueSubmit"] > 4 * narrow.counts["vkQueueSubmit"]
    assert any(not detail.startswith("0 ") for detail in cut.details("vkCmdDispatch"))


def test_the_plugin_is_small(vulkan):
    assert (PLUGINS / "libtenon-vulkan.so").stat().st_size < 10e6
