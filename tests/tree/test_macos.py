"""The paths for macOS, as far as they can be tried on Linux."""

import os
import re
import shutil
import subprocess

import pytest

from support import BUILD, ROOT, macos, run
from support.toolchain import INCLUDE_FLAGS, setting, tool

# In place of <mach-o/dyld.h>. It tells only of the library that holds the C library's stdin.
LOADER = """
struct mach_header;
static void _dyld_register_func_for_add_image(void (*note)(const struct mach_header *, intptr_t)) {
    note((const void *)stdin, 0);
}
"""


@pytest.fixture(scope="module")
def prefix(tmp_path_factory):
    folder = tmp_path_factory.mktemp("macos")
    build = macos.configure(folder, "-DCMAKE_BUILD_TYPE=None")
    run("cmake", "--build", build, timeout=3600)
    run("cmake", "--install", build, "--prefix", folder / "prefix")
    return folder / "prefix"


def describe(path, *options):
    return run(macos.llvm_tool("llvm-objdump"), "--macho", *options, path).stdout


@pytest.mark.oracle
@pytest.mark.parametrize("name", ["reference", "cpu-baseline", "cpu-neon", "cpu-dotprod", "cpu-i8mm", "metal"])
def test_a_plugin_links_and_exports_only_its_entry(prefix, name):
    path = prefix / f"lib/tenon/libtenon-{name}.so"
    assert re.search(r"ARM64 .* BUNDLE .* NOUNDEFS", describe(path, "--private-header"))
    assert re.findall(r"^0x\w+\s+(\w+)", describe(path, "--exports-trie"), re.MULTILINE) == ["_tn_plugin_entry"]


@pytest.mark.oracle
def test_the_metal_plugin_holds_its_kernels_and_needs_only_the_system(prefix):
    path = prefix / "lib/tenon/libtenon-metal.so"
    needed = re.findall(r"^\t\S*/(\w+)", describe(path, "--dylibs-used"), re.MULTILINE)
    assert set(needed) == {"libSystem", "libobjc", "Metal", "Foundation"}
    sources = [*prefix.parent.glob("build/plugins/metal/shaders/*.metal")]
    assert len(sources) > 15
    assert all(source.read_bytes() + b"\0" in path.read_bytes() for source in sources)
    assert path.stat().st_size < 10e6


@pytest.mark.oracle
@pytest.mark.parametrize(("path", "folder"), [("bin/tenon", "/../lib"), ("lib/libtenon.dylib", "")])
def test_an_installed_file_finds_its_libraries_from_where_it_lies(prefix, path, folder):
    commands = describe(prefix / path, "--private-headers")
    assert re.findall(r"^ +path (\S+)", commands, re.MULTILINE) == [f"@loader_path{folder}"]
    assert "@rpath/libtenon-core.0.dylib" in commands
    assert (prefix / "lib/tenon/tenon-probe").exists()


def test_no_format_uses_the_conversion_of_errno_that_only_glibc_has():
    """Compilers accept %m for any target, and macOS prints an m."""
    parts = ["abi", "core", "scheduler", "runtime", "plugins", "tools"]
    sources = [path for part in parts for path in (ROOT / part).rglob("*.[ch]")]
    assert [path for path in sources if re.search(r"[:(] ?%m\b", path.read_text())] == []


@pytest.fixture(scope="module")
def probe(tmp_path_factory):
    """The probe program with its paths for macOS."""
    if setting("TENON_SANITIZE"):
        pytest.skip("it runs with the plain build")
    folder = tmp_path_factory.mktemp("probe")
    (folder / "mach-o").mkdir()
    (folder / "mach-o/dyld.h").write_text(LOADER)
    sources = [ROOT / f"core/{name}.c" for name in ["calls", "load", "notes", "probe_main"]]
    flags = ["-D__APPLE__", "-D_GNU_SOURCE", '-DTN_VERSION="1"', f"-I{folder}", f"-I{ROOT}", *INCLUDE_FLAGS]
    run(tool("cc"), *flags, *sources, "-o", folder / "probe")
    return folder / "probe"


@pytest.mark.slow
@pytest.mark.parametrize(
    ("act", "limit", "reason"),
    [
        ("print", 60000, ""),
        ("crash", 60000, "it crashed while starting (signal 11"),
        ("hang", 300, "it hung while"),
    ],
)
def test_a_child_that_is_started_anew_reports_to_the_probe(probe, tmp_path, act, limit, reason):
    plugin = shutil.copy(BUILD / "tests/broken/libpuppet.so", tmp_path / "libtenon-gpu.so")
    (tmp_path / "libtenon-gpu.so.script").write_text(f"family gpu\ndevice Gpu0 1 - 0\nstart {act}\n")
    command = ["sh", "-c", 'exec "$@" 3>&1 >/dev/null', "sh", probe, plugin, str(limit)]
    report = subprocess.run(command, stdout=subprocess.PIPE, start_new_session=True, timeout=300).stdout.decode()
    _, _, name, said, *libraries = report.split("\n")
    assert said.startswith(reason) and bool(said) == bool(reason)
    assert act == "hang" or name == "gpu"
    assert act == "hang" or any(os.path.basename(path).startswith("libc.so") for path in libraries)


@pytest.mark.slow
def test_the_probes_child_refuses_to_be_started_by_hand(probe):
    assert "Tenon runs this program" in run(probe, "plugin.so", status=2).stderr
