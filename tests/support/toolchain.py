"""For tests that call compilers and other tools: what the tree holds, and how the build was configured."""

import re
import shutil

import pytest

from support import BUILD, ROOT

PARTS = ["abi", "core", "scheduler", "runtime", "plugins/sdk", "plugins/gpu"]
INCLUDE_FOLDERS = [ROOT / part / "include" for part in PARTS]
INCLUDE_FLAGS = [f"-I{folder}" for folder in INCLUDE_FOLDERS]
# By the name that includes it, such as tenon/graph.h.
PUBLIC_HEADERS = {
    str(path.relative_to(folder)): path for folder in INCLUDE_FOLDERS for path in sorted(folder.rglob("*.h"))
}


def setting(name):
    """A variable of the build's CMake cache."""
    return re.search(rf"^{name}:\w+=(.*)$", (BUILD / "CMakeCache.txt").read_text(), re.MULTILINE)[1]


def tool(name):
    """A program on PATH. Skips the test without it."""
    return shutil.which(name) or pytest.skip(f"{name} is not installed")
