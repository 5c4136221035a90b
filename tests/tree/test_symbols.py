"""What the libraries and plugins need, import and export."""

import re

import pytest

from support import BUILD, PLUGINS, run
from support.toolchain import PUBLIC_HEADERS, tool

CORE, RUNTIME = BUILD / "lib/libtenon-core.so", BUILD / "lib/libtenon.so"
PLUGIN_FILES = sorted(PLUGINS.glob("libtenon-*.so"))
ENDS_OR_PRINTS = re.compile(
    r"abort|_?exit|_Exit|quick_exit|__assert_fail|v?errx?|v?warnx?|error|perror"
    r"|(__)?v?printf(_chk)?|puts|putchar|stdout|stderr"
)


def each(*files):
    return pytest.mark.parametrize("path", files, ids=lambda path: path.name)


def symbols(path, which):
    listing = run(tool("nm"), "--dynamic", "--portability", which, path).stdout
    return {line.split()[0].partition("@")[0] for line in listing.splitlines()}


def needed(path):
    listing = run(tool("readelf"), "--dynamic", path, env={"LC_ALL": "C"}).stdout
    names = re.findall(r"\(NEEDED\).*\[(.+?)\.so", listing)
    return {name for name in names if not re.fullmatch(r"lib(a|ub|t)san|ld-linux.*", name)}


def declared(*parts):
    texts = [path.read_text() for path in PUBLIC_HEADERS.values() if path.parents[2].name in parts]
    return {name for text in texts for name in re.findall(r"^TN_EXPORT\b[^(;]*?(\w+)\(", text, re.MULTILINE)}


def test_the_plugins_are_built():
    assert {"libtenon-reference.so", "libtenon-cpu-baseline.so"} <= {path.name for path in PLUGIN_FILES}


def test_the_core_needs_only_the_c_library():
    assert {"libc"} <= needed(CORE) <= {"libc", "libm", "libdl"}


@each(*PLUGIN_FILES)
def test_a_plugin_exports_its_entry_and_nothing_else(path):
    assert symbols(path, "--defined-only") == {"tn_plugin_entry"}


@each(*PLUGIN_FILES)
def test_a_plugin_imports_nothing_from_tenon(path):
    assert [name for name in symbols(path, "--undefined-only") if name.startswith("tn_")] == []
    assert [name for name in needed(path) if "tenon" in name] == []


@each(CORE, RUNTIME, *PLUGIN_FILES)
def test_no_library_or_plugin_can_abort_exit_or_print(path):
    assert list(filter(ENDS_OR_PRINTS.fullmatch, symbols(path, "--undefined-only"))) == []


@pytest.mark.parametrize(
    ("path", "parts"), [(CORE, ["core", "scheduler"]), (RUNTIME, ["runtime"])], ids=["core", "runtime"]
)
def test_a_library_exports_just_what_its_public_headers_declare(path, parts):
    exported = symbols(path, "--defined-only")
    assert exported == declared(*parts)
    assert [name for name in exported if not re.match("tn_[a-z]", name)] == []
