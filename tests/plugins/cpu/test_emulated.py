"""The variants that this processor may lack: those of Arm under QEMU, AVX-VNNI and AVX-512 over SIMDe."""

import os
import platform
from dataclasses import dataclass
from pathlib import Path

import pytest

from support import BUILD, PLUGINS, ROOT, program, run
from support.model_files import GGUF_TYPES
from support.toolchain import setting, tool

ARM_PROCESSORS = {"neon": "cortex-a53", "dotprod": "neoverse-n1", "i8mm": "max"}
VARIANTS = [*ARM_PROCESSORS, "avxvnni", "avx512"]
# The others differ from one of these, or from avx2, only in their products of bytes.
WITH_OWN_FLOATS = ["neon", "avx512"]
BYTE_TYPES = [
    "Q4_0",
    "Q4_1",
    "Q5_0",
    "Q5_1",
    "Q8_0",
    "IQ4_NL",
    "MXFP4",
    "Q2_K",
    "Q3_K",
    "Q4_K",
    "Q5_K",
    "Q6_K",
    "IQ4_XS",
    "IQ3_XXS",
    "IQ3_S",
]
FLOAT_TYPES = ["F32", "F16", "BF16"]


@dataclass
class Machine:
    launcher: list
    programs: Path
    folder: Path
    plugin: str

    def check(self, suite, *filters):
        """The cases that passed. None may fail."""
        chosen, *lines = run(
            *self.launcher, self.programs / "cpu-check", self.folder, suite, ",".join(filters)
        ).stdout.splitlines()
        assert chosen == self.plugin
        assert [line for line in lines if not line.endswith((": passed", ": declined"))] == []
        return {line.removesuffix(": passed") for line in lines if line.endswith(": passed")}

    def same_bits(self, kind, *cases):
        path = self.folder / f"libtenon-{self.plugin}.so"
        lines = run(
            *self.launcher, self.programs / "cpu-same-bits", path, GGUF_TYPES[kind], *cases
        ).stdout.splitlines()
        assert [line for line in lines if not line.endswith(": same")] == []
        assert {f"{case}: same" for case in cases} <= set(lines)


def host(folder, plugin):
    for path in [plugin, PLUGINS / "libtenon-reference.so"]:
        (folder / path.name).symlink_to(path)
    return Machine([], program("cpu-check").parent, folder, plugin.stem.removeprefix("libtenon-"))


def arm(variant, optimised):
    """Builds what is missing. Unless `optimised`, templates stay functions, which takes a fraction of the time."""
    compiler, qemu = tool("aarch64-linux-gnu-gcc"), tool("qemu-aarch64")
    folder = BUILD / ("arm-optimised" if optimised else "arm")
    if not (folder / "build.ninja").exists():
        cross = ["-DCMAKE_SYSTEM_NAME=Linux", "-DCMAKE_SYSTEM_PROCESSOR=aarch64", f"-DCMAKE_C_COMPILER={compiler}"]
        flags = ["-DTENON_WERROR=ON", "-DCMAKE_C_FLAGS_RELEASE=-O1"]
        flags += [] if optimised else ["-DTENON_CPU_KERNEL_FLAGS=-O1;-DTEMPLATES_AS_FUNCTIONS"]
        run("cmake", "-G", "Ninja", "-S", ROOT / "tests/plugins/cpu/arm", "-B", folder, *cross, *flags)
    built = run("ninja", "-C", folder, "-j", os.cpu_count(), "cpu-check", "cpu-same-bits", status=(0, 1))
    assert built.returncode == 0, built.stdout
    root = Path(run(compiler, "-print-file-name=libc.so.6").stdout.strip()).resolve().parents[1]
    launcher = [qemu, "-L", root, "-cpu", ARM_PROCESSORS[variant]]
    return Machine(launcher, folder / "bin", folder / "lib/tenon", f"cpu-{variant}")


@pytest.fixture
def machine(request, variant, tmp_path_factory):
    if setting("TENON_SANITIZE") or platform.machine() != "x86_64":
        pytest.skip("emulated variants are checked with the plain build, on x86-64")
    if variant in ARM_PROCESSORS:
        return arm(variant, optimised=bool(request.node.get_closest_marker("slow")))
    plugin = BUILD / f"tests/simde/libtenon-cpu-simde-{variant}.so"
    if not plugin.exists():
        pytest.skip("SIMDe is not installed, or the build leaves the variant out")
    if "avx2" not in Path("/proc/cpuinfo").read_text().split():
        pytest.skip("the emulation needs AVX2")
    return host(tmp_path_factory.mktemp(variant), plugin)


@pytest.mark.parametrize("variant", VARIANTS)
def test_the_variant_is_chosen_and_multiplies_every_packed_type(machine, variant):
    kinds = BYTE_TYPES + FLOAT_TYPES * (variant in WITH_OWN_FLOATS)
    cases = {f"MATMUL/{kind}/short-last-slice" for kind in kinds}
    cases |= {f"MATMUL/{kind}/extreme" for kind in ["Q4_1", "Q5_0", "Q8_0", "Q5_K", "Q6_K", "IQ4_XS"]}
    cases |= {"ROUTED_MATMUL/MXFP4/row-each", "chain/Q8_0/tied", "chain/Q4_K/gated"}
    assert (
        machine.check("full", *cases, "!ROUTED_MATMUL/Q", "!ROUTED_MATMUL/I", "!gated-", "!tied-", "!/big-")
        >= cases
    )


@pytest.mark.parametrize("variant", WITH_OWN_FLOATS)
def test_every_op_and_type_passes_a_case(machine, tmp_path):
    baseline = host(tmp_path, PLUGINS / "libtenon-cpu-baseline.so")
    for suite, *filters in [
        ("first", "!abi/", "!chain/", "!MATMUL/"),
        ("full", "/misaligned", "ROUTED_MATMUL/F32/one-token"),
    ]:
        assert machine.check(suite, *filters) == baseline.check(suite, *filters) != set()


@pytest.mark.parametrize("variant", VARIANTS)
def test_a_tokens_bits_depend_on_neither_its_batch_nor_the_threads(machine, variant):
    for kind in ["Q4_0", "Q5_1", "Q2_K", "Q4_K", "Q6_K"]:
        machine.same_bits(kind, "MATMUL/bias")
    if variant in WITH_OWN_FLOATS:
        others = ["ATTENTION/ragged", "SELECTIVE_SCAN/odd", "CAUSAL_CONV/ragged", "chain/gated-odd"]
        machine.same_bits("F32", "MATMUL/odd", "MATMUL/misaligned", *others)


@pytest.mark.slow
@pytest.mark.parametrize("variant", VARIANTS)
def test_the_wider_suite_passes(machine, variant):
    """On Arm with the kernels as they ship."""
    assert len(machine.check("quick", *([] if variant in WITH_OWN_FLOATS else ["MATMUL/", "chain/Q4_K"]))) > 100
    for kind in BYTE_TYPES + FLOAT_TYPES:
        machine.same_bits(kind, "MATMUL/bias", "MATMUL/small-batch", "ROUTED_MATMUL/extreme")
