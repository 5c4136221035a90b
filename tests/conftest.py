import os

import pytest


@pytest.fixture(autouse=True, scope="session")
def _isolated_environment(tmp_path_factory):
    """Keeps the user's settings, notes and GPUs out of the tests, and the tests' notes out of the user's cache."""
    kept = {"TENON_BUILD", "TENON_TEST_DATA", "TENON_LLAMA_CPP"}
    with pytest.MonkeyPatch.context() as patch:
        for name in [name for name in os.environ if name.startswith("TENON_") and name not in kept]:
            patch.delenv(name)
        patch.setenv("TENON_CACHE_DIR", str(tmp_path_factory.mktemp("tenon-cache")))
        patch.setenv("TENON_IGNORE_PLUGINS", "cuda,rocm,opencl")
        yield
