import os
from pathlib import Path

import pytest

from support import PLUGINS, ROOT

POCL = Path("/etc/OpenCL/vendors/pocl.icd")
# Read here, as it is gone from the environment by the time that tests run.
NAMED_DEVICE = os.environ.get("TENON_TEST_DEVICE")


@pytest.fixture
def pocl(monkeypatch):
    """Makes PoCL the only OpenCL, as OpenCL0. All builds share its compiled kernels."""
    if not (PLUGINS / "libtenon-opencl.so").exists() or not POCL.exists():
        pytest.skip("the OpenCL plugin is not built, or PoCL is not installed")
    monkeypatch.setenv("TENON_IGNORE_PLUGINS", "cuda,rocm,vulkan")
    monkeypatch.setenv("OCL_ICD_VENDORS", str(POCL))
    monkeypatch.setenv("POCL_CACHE_DIR", str(ROOT / "build-pocl"))
    # Or it would compile each kernel again for large grids.
    monkeypatch.setenv("POCL_WORK_GROUP_SPECIALIZATION", "0")
    # PoCL and its LLVM leak. The double of OpenCL finds the plugin's own leaks.
    monkeypatch.setenv("ASAN_OPTIONS", "exitcode=99:detect_leaks=0")


@pytest.fixture
def gpu(request):
    """The device to test, which TENON_TEST_DEVICE names or else is PoCL's, as arguments of replay()."""
    if not NAMED_DEVICE:
        request.getfixturevalue("pocl")
    name = NAMED_DEVICE or "OpenCL0"
    return {"gpu": name, "plugin": name.rstrip("0123456789").lower()}
