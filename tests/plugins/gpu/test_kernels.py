"""The kernels, which CUDA and ROCm share, run through OpenCL on PoCL."""

import json
import sys

import pytest
from runtime.models.harness import TOLERANCES, distance, folder_with_only, logits

from support import BUILD, ROOT, refusal, run, tenon
from support.tiny_models import FAMILIES, llama, random_tokens
from support.toolchain import setting

oracle = pytest.mark.oracle


def passed(result):
    """Of a check in which nothing failed, and only the use of a mapped file in place was declined."""
    [device] = json.loads(result.stdout)["devices"]
    assert [
        case for case in device["cases"] if case["outcome"] != "passed" and "in-place" not in case["name"]
    ] == []
    return device["passed"]


def test_pocl_is_a_software_device_that_is_used_only_when_named(pocl, tmp_path):
    devices = json.loads(tenon("devices", "--json").stdout)["devices"]
    assert [each["class"] for each in devices if each["plugin"] == "opencl"] == ["software"]
    assert "OpenCL0" not in tenon("plan", "-m", llama().write_gguf(tmp_path / "model.gguf")).stdout


@pytest.mark.parametrize(
    "flags", [["--quick"], pytest.param(["--filter", "!big-"], marks=oracle)], ids=["quick", "full"]
)
def test_pocl_passes_the_conformance_suite(pocl, flags):
    """The big cases are for kernels that are tuned to real hardware."""
    assert passed(tenon("check", "-dev", "OpenCL0", "--json", "--timeout", 300, *flags)) > 200


@pytest.mark.parametrize(("family", "limit"), [("llama", 1 << 17), ("mixtral", 3 << 18)])
def test_weights_past_the_largest_buffer_are_split(pocl, monkeypatch, tmp_path, family, limit):
    model = FAMILIES[family](intermediate_size=1024)
    path, tokens = model.write_gguf(tmp_path / "model.gguf"), random_tokens(12)
    experts = model.config.get("num_local_experts", 1)  # which a GGUF holds as one weight
    assert experts * max(values.nbytes for values in model.tensors.values()) > limit
    monkeypatch.setenv("TENON_OPENCL_MAX_BUFFER", str(limit))
    found = logits(path, tokens, "opencl", gpu="OpenCL0", step=8)
    assert distance(found, logits(path, tokens)) < TOLERANCES["f32"]


def test_opencl_alone_writes_what_the_cpu_does(pocl, tmp_path):
    reply = [
        "run",
        "-m",
        llama().write_gguf(tmp_path / "model.gguf"),
        "--raw",
        "-p",
        "hello",
        "--temp",
        0,
        "-n",
        12,
    ]
    with folder_with_only("opencl") as folder:
        alone = tenon(*reply, "--ignore-eos", "--plugin-dir", folder, "-dev", "OpenCL0")
    assert alone.stdout == tenon(*reply, "--ignore-eos", "-dev", "none").stdout


def test_a_kernel_that_does_not_compile_brings_the_compilers_words(pocl, tmp_path):
    reply = ["run", "-m", llama().write_gguf(tmp_path / "model.gguf"), "--raw", "-p", "a", "-dev", "OpenCL0"]
    with folder_with_only("opencl") as folder:
        said = refusal(*reply, "--plugin-dir", folder, env={"POCL_EXTRA_BUILD_FLAGS": "-Ddivisor=nonsense()"})
    assert "CL_BUILD_PROGRAM_FAILURE" in said
    assert "groups.h:" in said


def test_without_an_implementation_the_plugin_says_so(pocl, tmp_path):
    found = json.loads(tenon("devices", "--json", env={"OCL_ICD_VENDORS": tmp_path}).stdout)["plugins"]
    assert [each["reason"] for each in found if each["name"] == "opencl"] == ["no OpenCL driver is installed"]


@oracle
def test_a_bundle_tests_a_device_from_another_folder(pocl, tmp_path):
    if setting("TENON_SANITIZE"):
        pytest.skip("it runs with the plain build")
    run(ROOT / "scripts/bundle.sh", BUILD, tmp_path / "made")
    bundle = (tmp_path / "made").rename(tmp_path / "moved")
    loaded = run(bundle / "tenon", env={"LD_DEBUG": "libs"}, status=(0, 2)).stderr
    assert f"calling init: {bundle}/system/libjansson" in loaded
    options = ["-dev", "opencl0", "--filter", "NORM/", "--shape", "tiny"]
    one_model = {"PYTHONPATH": None, "PYTEST_ADDOPTS": "-k llama-whole"}
    table = run(sys.executable, bundle / "run", *options, env=one_model, timeout=1500).stdout.splitlines()
    assert [row.split()[:2] for row in table[-3:]] == [["check", "ok"], ["parity", "ok"], ["bench-Q4_0", "ok"]]
    assert "0 failed" in table[-3] and "skipped" not in table[-2] and "tg128" in table[-1]


@oracle
def test_a_binary_from_the_cache_computes_what_its_source_does(pocl, tmp_path):
    check = ["check", "-dev", "OpenCL0", "--quick", "--filter", "NORM/", "--json"]
    first, second = (tenon(*check, env={"TENON_OPENCL_CACHE": 1, "TENON_CACHE_DIR": tmp_path}) for _ in range(2))
    assert passed(first) == passed(second) > 0
    assert len(list((tmp_path / "opencl").iterdir())) > 0


@oracle
def test_the_real_model_writes_sense_with_opencl_alone(pocl):
    prompt = "<|im_start|>user\nWhat is the capital of France?<|im_end|>\n<|im_start|>assistant\n"
    reply = [
        "run",
        "-hf",
        "HuggingFaceTB/SmolLM2-135M-Instruct",
        "--raw",
        "-p",
        prompt,
        "--temp",
        0,
        "-n",
        12,
        "-c",
        256,
    ]
    with folder_with_only("opencl") as folder:
        assert "is Paris" in tenon(*reply, "--plugin-dir", folder, "-dev", "OpenCL0").stdout
