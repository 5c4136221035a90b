import os
import zlib

import pytest


def pytest_addoption(parser):
    parser.addoption("--sample", type=int, default=1, metavar="N", help="keep one in N of each test's parameters")


@pytest.hookimpl(trylast=True)
def pytest_collection_modifyitems(config, items):
    """A sample is the same in every run, and holds each test function at least once."""
    cases = {}
    for item in items:
        cases.setdefault(item.nodeid.partition("[")[0], []).append(item)
    dropped = set()
    for group in cases.values():
        group.sort(key=lambda item: zlib.crc32(item.nodeid.encode()))
        dropped.update(group[-(-len(group) // config.getoption("--sample")) :])
    config.hook.pytest_deselected(items=list(dropped))
    items[:] = [item for item in items if item not in dropped]


@pytest.fixture(autouse=True, scope="session")
def _isolated_environment(tmp_path_factory):
    """Keeps the user's settings, notes and GPUs out of the tests, and the tests' notes out of the user's cache."""
    kept = {"TENON_BUILD", "TENON_TEST_DATA", "TENON_LLAMA_CPP"}
    with pytest.MonkeyPatch.context() as patch:
        for name in [name for name in os.environ if name.startswith("TENON_") and name not in kept]:
            patch.delenv(name)
        patch.setenv("TENON_CACHE_DIR", str(tmp_path_factory.mktemp("tenon-cache")))
        patch.setenv("TENON_IGNORE_PLUGINS", "cuda,rocm,opencl,vulkan")
        yield
