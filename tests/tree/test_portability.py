"""Other compilers and other processors."""

import platform

import pytest

from support import ROOT, run
from support.toolchain import INCLUDE_FLAGS, setting, tool

PORTABLE = ["sdk/*.c", "reference/*.c", "cpu/kernels/*.c", "cpu/baseline/*.c"]
FLAGS = ["-std=gnu11", "-D_GNU_SOURCE", '-DTN_VERSION=""', "-O2", "-Wall", "-Wextra", "-Wshadow", "-Werror"]


@pytest.mark.parametrize(
    "target",
    [
        ["-march=x86-64"],
        ["-march=nehalem"],
        ["-march=alderlake"],
        ["-march=icelake-server"],
        ["--target=aarch64-linux-gnu"],
        ["--target=aarch64-linux-gnu", "-march=armv8.2-a+dotprod+i8mm"],
    ],
    ids=lambda flags: flags[-1].partition("=")[2],
)
def test_clang_finds_nothing_to_warn_of_in_the_plugins_code(target):
    """GCC builds the same code for all these, in the tests of the CPU's variants."""
    if setting("TENON_SANITIZE") or platform.machine() != "x86_64":
        pytest.skip("it does not use the build, and runs with the plain one on x86-64")
    if "aarch64" in target[0]:
        tool("aarch64-linux-gnu-gcc")  # brings the C library's headers
    patterns = PORTABLE if target == ["-march=x86-64"] else ["cpu/packed/matmul*.c", "cpu/packed/quantize.c"]
    sources = [path for pattern in patterns for path in ROOT.glob(f"plugins/{pattern}")]
    assert len(sources) > len(patterns)
    run(tool("clang"), *target, *FLAGS, *INCLUDE_FLAGS, f"-I{ROOT}/plugins/cpu", "-fsyntax-only", *sources)


@pytest.mark.parametrize(("target", "cause"), [("i686-linux-gnu", "4-byte"), ("powerpc64-linux-gnu", "BIG_ENDIAN")])
def test_a_32_bit_or_big_endian_target_is_refused_when_configuring(target, cause, tmp_path):
    cross = [f"-DCMAKE_C_COMPILER={tool('clang')}", f"-DCMAKE_C_COMPILER_TARGET={target}"]
    no_linker = "-DCMAKE_TRY_COMPILE_TARGET_TYPE=STATIC_LIBRARY"
    message = " ".join(run("cmake", "-S", ROOT, "-B", tmp_path, *cross, no_linker, status=1).stderr.split())
    assert "needs a 64-bit little-endian target" in message
    assert cause in message
