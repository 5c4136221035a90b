import os
from pathlib import Path

import pytest

from support import PLUGINS, ROOT
from support.toolchain import setting

# Another lavapipe and its layers, such as conda-forge's. It is gone from the environment when tests run.
PREFIX = Path(os.environ.get("TENON_TEST_VULKAN", "/usr"))
LAYER = PREFIX / "share/vulkan/explicit_layer.d/VkLayer_khronos_validation.json"
# Newer layers have a setting for each check, and warn of the lists that older ones need.
HAS_SWITCHES = LAYER.exists() and "validate_sync" in LAYER.read_text()
SYNCHRONISATION = (
    "validate_sync = true"
    if HAS_SWITCHES
    else "enables = VK_VALIDATION_FEATURE_ENABLE_SYNCHRONIZATION_VALIDATION_EXT"
)
# A message of the layers stops the program, so no test can overlook one.
LAYER_SETTINGS = f"""\
khronos_validation.{SYNCHRONISATION}
khronos_validation.debug_action = VK_DBG_LAYER_ACTION_LOG_MSG,VK_DBG_LAYER_ACTION_BREAK
khronos_validation.report_flags = error,warn
khronos_validation.log_filename = /dev/stderr
"""


@pytest.fixture
def vulkan(monkeypatch, tmp_path_factory):
    """Makes lavapipe the only Vulkan, under validation. Gives a function that sets the width of its subgroups."""
    drivers = sorted(PREFIX.glob("share/vulkan/icd.d/lvp_icd*.json"))
    if not (PLUGINS / "libtenon-vulkan.so").exists():
        pytest.skip("the Vulkan plugin is not built")
    if not drivers or not LAYER.exists():
        pytest.skip("lavapipe or the validation layers are not installed")
    folder = tmp_path_factory.mktemp("vulkan")
    (folder / "vk_layer_settings.txt").write_text(LAYER_SETTINGS)
    variables = {
        "TENON_IGNORE_PLUGINS": "cuda,rocm,opencl,metal",
        "VK_ICD_FILENAMES": drivers[0],
        "VK_LAYER_PATH": LAYER.parent,
        "VK_INSTANCE_LAYERS": "VK_LAYER_KHRONOS_validation",
        "VK_LAYER_SETTINGS_PATH": folder,
        "NODEVICE_SELECT": 1,  # Mesa's layer, which looks for a display
        "ASAN_OPTIONS": "exitcode=99:detect_leaks=0",  # LLVM leaks; the layers find leaked objects
    }
    if Path("/usr") != PREFIX:
        variables["LD_LIBRARY_PATH"] = PREFIX / "lib"
    for name, value in variables.items():
        monkeypatch.setenv(name, str(value))

    def set_width(lanes):
        monkeypatch.setenv("LP_NATIVE_VECTOR_WIDTH", str(32 * lanes))
        # All builds share the compiled shaders. Mesa's keys leave out the width.
        monkeypatch.setenv("MESA_SHADER_CACHE_DIR", str(ROOT / f"build-lavapipe-{lanes}"))

    set_width(8)
    return set_width


@pytest.fixture
def lavapipe(vulkan):
    """The same, for tests that run kernels."""
    if setting("TENON_GPU_KERNELS") != "ON":
        pytest.skip("this build has no kernels")
    return vulkan


@pytest.fixture
def trusted_shaders(monkeypatch):
    """Spares the layers from validating the SPIR-V again, which takes them longer than a tiny model does to run."""
    if HAS_SWITCHES:
        monkeypatch.setenv("VK_LAYER_CHECK_SHADERS", "0")
    else:
        monkeypatch.setenv("VK_LAYER_DISABLES", "VK_VALIDATION_FEATURE_DISABLE_SHADERS_EXT")
