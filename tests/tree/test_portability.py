"""Other compilers and other processors."""

import pytest

from support import ROOT, run
from support.toolchain import INCLUDE_FLAGS, setting, tool

PORTABLE = ["sdk/*.c", "reference/*.c", "cpu/kernels/*.c", "cpu/baseline/*.c"]
FLAGS = ["-std=gnu11", "-D_GNU_SOURCE", '-DTN_VERSION=""', "-O2", "-Wall", "-Wextra", "-Wshadow", "-Werror"]


@pytest.mark.parametrize("compiler", ["aarch64-linux-gnu-gcc", "clang"])
def test_the_portable_plugin_code_compiles_without_warnings(compiler, tmp_path):
    if setting("TENON_SANITIZE"):
        pytest.skip("it does not use the build, and runs with the plain one")
    sources = [path for pattern in PORTABLE for path in ROOT.glob(f"plugins/{pattern}")]
    assert len(sources) > len(PORTABLE)
    for source in sources:
        run(tool(compiler), *FLAGS, *INCLUDE_FLAGS, f"-I{ROOT}/plugins/cpu", "-c", source, "-o", tmp_path / "o")


@pytest.mark.parametrize(("target", "cause"), [("i686-linux-gnu", "4-byte"), ("powerpc64-linux-gnu", "BIG_ENDIAN")])
def test_a_32_bit_or_big_endian_target_is_refused_when_configuring(target, cause, tmp_path):
    cross = [f"-DCMAKE_C_COMPILER={tool('clang')}", f"-DCMAKE_C_COMPILER_TARGET={target}"]
    no_linker = "-DCMAKE_TRY_COMPILE_TARGET_TYPE=STATIC_LIBRARY"
    message = " ".join(run("cmake", "-S", ROOT, "-B", tmp_path, *cross, no_linker, status=1).stderr.split())
    assert "needs a 64-bit little-endian target" in message
    assert cause in message
