"""The drivers' host code, against doubles of the vendors' libraries. No kernel runs, so replies mean nothing."""

import pytest
from plugins.gpu.doubles import CUDA, OPENCL, ROCM, Machine, architectures, each

from support import BUILD, PLUGINS, ROOT
from support.tiny_models import llama
from support.toolchain import setting

ALL = (CUDA, ROCM, OPENCL)
GIB = 1 << 30
REFERENCE = PLUGINS / "libtenon-reference.so"


@pytest.fixture
def machine(vendor, tmp_path):
    return Machine(vendor, tmp_path)


@pytest.fixture(scope="module")
def reply(tmp_path_factory):
    """Gives the arguments of a run of that many tokens."""
    model = llama(num_hidden_layers=4, intermediate_size=1024).write_gguf(
        tmp_path_factory.mktemp("model") / "model.gguf"
    )
    options = ["--raw", "-p", "a prompt", "--temp", 0, "--ignore-eos", "-c", 256, "-t", 1]
    return lambda count=3: ["run", "-m", model, *options, "-n", count]


@pytest.fixture(scope="module")
def large_model(tmp_path_factory):
    path = tmp_path_factory.mktemp("model") / "large.gguf"
    return llama(num_hidden_layers=2, intermediate_size=48 << 10).write_gguf(path)


@each(*ALL)
def test_devices_are_described_without_a_context(machine, vendor):
    devices, _ = machine.survey(devices=2)
    assert [(d["name"], d["class"], d["memory_total"], d["pci_address"]) for d in devices] == [
        (f"{vendor.prefix}{i}", "discrete", GIB, f"ffff:0{i + 1}:00.0") for i in range(2)
    ]
    assert "a1a1a1a1" in devices[1]["uuid"]
    assert [d["memory_free"] for d in devices] == [GIB * 3 // 4 if vendor is CUDA else GIB, GIB]


@each(*ALL)
def test_only_the_device_that_is_used_is_touched(machine, vendor, reply):
    asking = {name for name, _, _ in machine.tenon("devices", devices=3).calls}
    assert not [name for name in asking if "Ctx" in name or "Create" in name]
    planned = machine.tenon("plan", *reply()[1:3], devices=3)
    assert set(planned.counts) <= asking
    calls = machine.tenon(*reply(), "-dev", f"{vendor.prefix}1", devices=3).calls
    assert {device for name, device, _ in calls if name not in asking} == {1}


@each(CUDA, ROCM)
def test_a_decode_step_is_one_graph_launch_and_allocates_nothing(machine, vendor, reply):
    """Once the ring of events has been filled."""
    more = machine.tenon(*reply(160)).counts - machine.tenon(*reply(150)).counts
    assert more[vendor.step] == 10
    assert [
        name
        for name in more
        if not any(
            word in name for word in ["Memcpy", "EventRecord", "EventQuery", "EventSynchronize", "EventElapsed"]
        )
    ] == [vendor.step]


@each(CUDA, ROCM)
def test_the_modules_that_a_model_needs_are_loaded_once_from_images(machine, vendor, reply):
    images = machine.tenon(*reply()).details(vendor.load)
    assert 0 < len(images) < len([*ROOT.glob("plugins/gpu/kernels/*.cl"), *ROOT.glob("plugins/cuda/tuned/*.cu")])
    if setting("TENON_GPU_KERNELS") == "ON":
        fat_binary, offload_bundle, compressed_bundle = "ba55ed50", b"__CL"[::-1].hex(), b"CCOB"[::-1].hex()
        assert set(images) <= ({fat_binary} if vendor is CUDA else {offload_bundle, compressed_bundle})


@each(CUDA, ROCM)
def test_layers_on_two_cards_pass_their_results_directly(machine, vendor, reply):
    calls = machine.tenon(*reply(), "-ts", "1,1", devices=2).calls
    assert {(device, peer) for name, device, peer in calls if "MemcpyPeer" in name} == {(0, "1")}
    assert [(device, peer) for name, device, peer in calls if "EnablePeerAccess" in name] == [(0, "1")]


@each(*ALL)
def test_bytes_come_back_as_they_were_sent(machine, vendor):
    for rule in ["tickets", "copy"]:
        check = ["check", "-dev", f"{vendor.prefix}0", "--filter", f"abi/{rule}"]
        assert "1 passed, 0 failed" in machine.tenon(*check, "--plugin", REFERENCE).process.stdout


@each(*ALL)
def test_weights_pass_through_the_staging_ring_several_times_over(machine, vendor, large_model):
    """The double finds it if a part of the ring is filled again while it is on its way."""
    bench = ["bench", "-m", large_model, "-p", 0, "-n", 1, "-r", 1, "--require-gpu"]
    assert sum(map(int, machine.tenon(*bench).details(vendor.upload))) > 2 * (32 << 20)


@each(CUDA)
@pytest.mark.parametrize(("switch", "overlaps"), [(None, True), ("0", False)])
def test_kernels_overlap_on_hopper_unless_that_is_turned_off(machine, reply, switch, overlaps):
    if "90" not in architectures("cuda"):
        pytest.skip("the plugin is not built for compute capability 9.0")
    outcome = machine.tenon(*reply(), devices=["90"], env={"TENON_CUDA_OVERLAP": switch})
    # The kernels that pack weights are launched alone, before any graph.
    launches = outcome.details("cuLaunchKernelEx")
    launches = launches[launches.index("captured") :]
    firsts = outcome.counts["cuStreamBeginCapture_v2"]
    assert launches.count("captured") == (firsts if overlaps else len(launches))
    assert "direct" not in launches


@each(ROCM)
def test_rocm_5_launches_kernels_one_by_one(machine, reply):
    outcome = machine.tenon(*reply(), version=50221153)
    assert set(outcome.details("hipModuleLaunchKernel")) == {"direct"}
    assert not [name for name in outcome.counts if "Graph" in name]


@each(CUDA, ROCM)
def test_a_profile_lists_the_time_of_each_kernel(machine, vendor, reply):
    said = machine.tenon(*reply(), env={f"TENON_{vendor.plugin.upper()}_PROFILE": 1}).process.stderr
    assert f"{vendor.prefix}0 profile: " in said
    assert " x    250.0 us  " in said  # the double's time between any two events


@each(*ALL)
def test_no_device_is_no_fault(machine, vendor):
    devices, verdict = machine.survey(devices=0)
    assert (devices, verdict["status"]) == ([], "unavailable")
    assert ("no device" if vendor is OPENCL else "no device is detected (DOUBLE_ERROR_100)") in verdict["reason"]


@each(CUDA, ROCM)
def test_the_machines_own_library_gives_devices_or_a_reason(machine):
    devices, verdict = machine.survey(env={"LD_LIBRARY_PATH": None})
    assert devices or any(
        cause in verdict["reason"] for cause in ["no NVIDIA driver", "no HIP runtime", "NoDevice", "NO_DEVICE"]
    )


@each(CUDA)
def test_an_old_driver_is_named_with_the_way_out(machine):
    _, verdict = machine.survey(version=11040)
    assert verdict["status"] == "failed"
    assert "too old: it serves CUDA 11.4" in verdict["reason"]


@each(CUDA, ROCM)
def test_a_library_that_lacks_a_function_is_too_old(machine, vendor, tmp_path):
    [library] = BUILD.glob("tests/doubles/" + ("libcuda*" if vendor is CUDA else "libamdhip64*"))
    (tmp_path / library.name).symlink_to(REFERENCE)
    _, verdict = machine.survey(env={"LD_LIBRARY_PATH": tmp_path})
    assert verdict["status"] == "failed"
    assert "driver is too old: it lacks " in verdict["reason"]


@each(*ALL)
def test_an_unsuitable_card_is_named_and_does_not_hide_the_others(machine, vendor):
    _, verdict = machine.survey(devices=[vendor.unsuitable])
    assert verdict["status"] == "failed"
    assert ("too old" if vendor is OPENCL else f"build it with {vendor.unsuitable} in") in verdict["reason"]
    devices, _ = machine.survey(devices=[vendor.unsuitable, machine.suitable])
    assert [device["pci_address"] for device in devices] == ["ffff:02:00.0"]


def words(vendor, code):
    if vendor is not OPENCL:
        return f"the vendor's words (DOUBLE_ERROR_{code})"
    return {
        -4: "CL_MEM_OBJECT_ALLOCATION_FAILURE",
        -11: "CL_BUILD_PROGRAM_FAILURE; the vendor's words; on two lines",
        -14: "CL_EXEC_STATUS_ERROR",
    }[code]


@each(*ALL)
def test_a_module_that_fails_to_build_brings_the_vendors_words(machine, vendor, reply):
    code = -11 if vendor is OPENCL else 218
    said = machine.tenon(*reply(), "--require-gpu", fault=[vendor.load, 1, code], status=1).process.stderr
    assert words(vendor, code) in said


@each(*ALL)
def test_running_out_of_memory_is_told_and_survived(machine, vendor, reply):
    said = machine.tenon(*reply(), fault=[vendor.allocate, 2, vendor.out_of_memory]).process.stderr
    assert words(vendor, vendor.out_of_memory) in said


@each(*ALL)
def test_the_cpu_takes_over_from_a_device_that_is_lost(machine, vendor, reply):
    last = machine.tenon(*reply(8)).counts[vendor.wait]
    said = machine.tenon(*reply(8), fault=[vendor.wait, last - 2, vendor.lost, "sticky"]).process.stderr
    assert words(vendor, vendor.lost) in said
    assert f"going on without {vendor.prefix}0" in said


@each(*ALL)
@pytest.mark.parametrize("manner", ["", "sticky"], ids=["once", "for good"])
@pytest.mark.parametrize("share", [0.5, *[pytest.param(at, marks=pytest.mark.oracle) for at in [0, 0.2, 0.9, 1]]])
def test_any_call_may_fail_without_a_crash_or_a_leak(machine, vendor, reply, manner, share):
    """`share` says which of each function's calls fails, from the first to the last."""
    arguments = [*reply(), "-ts", "1,1"]
    counts = machine.tenon(*arguments, devices=2).counts
    assert len(counts) > 15
    for name, count in counts.items():
        fault = [name, max(1, round(share * count)), vendor.lost if manner else vendor.out_of_memory, manner]
        machine.tenon(*arguments, devices=2, fault=fault, status=(0, 1, 2))  # 2 if no device is left for -ts


@each(OPENCL)
def test_binaries_are_kept_until_the_driver_changes_or_they_are_damaged(machine, reply, tmp_path):
    def builds(**options):
        outcome = machine.tenon(*reply(), **options)
        assert (
            outcome.process.stderr.count("building the kernels of") == outcome.counts["clCreateProgramWithSource"]
        )
        return outcome.counts["clCreateProgramWithSource"]

    modules = builds()
    assert modules >= 3
    assert builds() == 0
    assert builds(fault=["clBuildProgram", 1, -42]) == 1
    first, second, third, *_ = entries = sorted((tmp_path / "cache/opencl").iterdir())
    first.write_bytes(first.read_bytes()[:-1])
    second.write_bytes(b"B" + second.read_bytes()[1:])
    third.write_bytes(b"")
    assert builds() == 3
    assert builds() == 0
    assert builds(version=2) == modules
    assert sorted((tmp_path / "cache/opencl").iterdir()) == entries
    assert builds(env={"TENON_CACHE_DIR": first}) == modules


@each(OPENCL)
def test_no_buffer_passes_the_limit_that_is_set(machine, reply):
    def sizes(limit):
        return [
            *map(
                int,
                machine.tenon(*reply(), "-ub", 4, "--require-gpu", env={"TENON_OPENCL_MAX_BUFFER": limit}).details(
                    "clCreateBuffer"
                ),
            )
        ]

    assert max(sizes(None)) > 1 << 17 >= max(sizes(1 << 17))


@each(OPENCL)
@pytest.mark.parametrize("limit", ["1M", "-1", "12"])
def test_a_limit_that_is_no_size_is_refused(machine, limit):
    _, verdict = machine.survey(env={"TENON_OPENCL_MAX_BUFFER": limit})
    assert f"TENON_OPENCL_MAX_BUFFER={limit} is not" in verdict["reason"]


@each(*ALL)
def test_a_driver_is_small(machine, vendor):
    folders = [vendor.plugin, *["gpu/stream"] * (vendor is not OPENCL)]
    sources = [path for folder in folders for path in ROOT.glob(f"plugins/{folder}/*.[ch]")]
    assert sum(len(path.read_text().splitlines()) for path in sources) < 1500
    assert (PLUGINS / f"libtenon-{vendor.plugin}.so").stat().st_size < 20e6
