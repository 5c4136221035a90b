"""Dependencies point one way: tools -> runtime -> scheduler -> core -> abi, and plugins -> abi."""

import re

import pytest

from support import ROOT
from support.toolchain import PUBLIC_HEADERS

# For each part: those whose public headers it may include, and those whose private ones too.
RULES = {
    "abi": ([], []),
    "core": (["abi"], []),
    "scheduler": (["abi"], ["core"]),  # the two make one library
    "runtime": (["abi", "core", "scheduler", "plugins/sdk"], []),
    "tools": (["abi", "core", "scheduler", "runtime"], []),
    "plugins/sdk": (["abi"], []),
    "plugins/cpu": (["abi", "plugins/sdk"], []),
    "plugins/reference": (["abi", "plugins/sdk"], []),
    "plugins/gpu": (["abi", "plugins/sdk"], []),
    "plugins/cuda": (["abi", "plugins/sdk"], ["plugins/gpu"]),
    "plugins/rocm": (["abi", "plugins/sdk"], ["plugins/gpu"]),
    "plugins/opencl": (["abi", "plugins/sdk", "plugins/gpu"], []),
    "plugins/mpi": (["abi", "plugins/sdk"], []),
    "plugins/vulkan": (["abi", "plugins/sdk", "plugins/gpu"], []),
    "plugins/metal": (["abi", "plugins/sdk", "plugins/gpu"], []),
    "examples": (["abi", "core", "scheduler", "runtime", "plugins/sdk"], []),
}


def part_of(path):
    return next((part for part in RULES if path.is_relative_to(ROOT / part)), None)


def included_files(source, part):
    for bracket, name in re.findall(r'^\s*#\s*include\s*([<"])(.+?)[>"]', source.read_text(), re.MULTILINE):
        places = [PUBLIC_HEADERS.get(name), source.parent / name, ROOT / part / name, ROOT / name]
        places += [ROOT / "plugins/gpu/stream" / name]
        found = next((path.resolve() for path in places if path and path.is_file()), None)
        if found:
            yield found
        else:
            assert bracket == "<" and not name.startswith("tenon/"), f"{source} reaches outside {part} for {name}"


def test_every_plugin_has_a_rule():
    assert {f"plugins/{path.parent.name}" for path in ROOT.glob("plugins/*/CMakeLists.txt")} <= set(RULES)


@pytest.mark.parametrize("part", RULES)
def test_a_part_includes_only_what_lies_below_it(part):
    public, private = RULES[part]
    sources = list((ROOT / part).rglob("*.[ch]"))
    assert sources
    strays = [
        f"{source} includes {header}"
        for source in sources
        for header in included_files(source, part)
        if part_of(header) not in [part, *private, *(public if header in PUBLIC_HEADERS.values() else [])]
    ]
    assert strays == []
