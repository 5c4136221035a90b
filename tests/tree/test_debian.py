"""The built Debian packages, in a fresh minimal root. `make test-packages` runs these, and sets DEB_FOLDER."""

import json
import os
import platform
import re
import shutil
from pathlib import Path

import pytest

from support import ROOT, run
from support.installing import MAJOR
from support.tiny_models import llama
from support.toolchain import tool

pytestmark = pytest.mark.oracle
BASE = ["tenon", f"libtenon{MAJOR}", "tenon-plugin-cpu"]
OF_A_VENDOR = re.compile(r"vulkan|opencl|ocl-icd|cuda|nvidia|amdhip|rocm|hsa|mesa|libdrm|mpich|openmpi|libucx")
ASKING = ["tenon", "run", "-m", "/llama.gguf", "--raw", "-p", "a few words", "-n", 8, "--temp", 0]


@pytest.fixture(scope="module")
def folder():
    return Path(os.environ.get("DEB_FOLDER") or pytest.skip("`make test-packages` builds the packages for it"))


class Root:
    def __init__(self, path):
        self.path = path

    def run(self, *command, **options):
        """What it mounts and starts ends with it."""
        apart = [tool("unshare"), "--pid", "--fork", "--mount-proc", f"--root={self.path}"]
        clean = ["env", "-i", "PATH=/usr/sbin:/usr/bin:/sbin:/bin", "HOME=/root", "DEBIAN_FRONTEND=noninteractive"]
        proxy = [f"http_proxy={os.environ['http_proxy']}"] if "http_proxy" in os.environ else []
        return run(*apart, *clean, *proxy, *command, **options)

    def install(self, *names):
        """Tenon's packages from their files, and others from the mirror."""
        files = {path.name.partition("_")[0]: f"/debs/{path.name}" for path in self.path.glob("debs/*.deb")}
        self.run("apt-get", "install", "-y", "--no-install-recommends", *(files.get(name, name) for name in names))

    def packages(self):
        return self.run("dpkg-query", "-W", "-f", "${Package} ").stdout.split()

    def devices(self):
        return [device["name"] for device in json.loads(self.run("tenon", "devices", "--json").stdout)["devices"]]


@pytest.fixture(scope="module")
def root(folder, tmp_path_factory):
    """With the tools and the CPU plugins. The tests change it, in their order."""
    if os.geteuid() != 0:
        pytest.skip("debootstrap needs root")
    made = Root(tmp_path_factory.mktemp("root"))
    made.path.chmod(0o755)
    run(tool("debootstrap"), "--variant=minbase", platform.freedesktop_os_release()["VERSION_CODENAME"], made.path)
    shutil.copy("/etc/hosts", made.path / "etc")
    (made.path / "debs").mkdir()
    for path in folder.glob("*.deb"):
        shutil.copy(path, made.path / "debs")
    llama().write_gguf(made.path / "llama.gguf")
    made.run("apt-get", "update")
    made.install(*BASE)
    yield made
    shutil.rmtree(made.path)


def test_lintian_reports_no_error(folder):
    [changes] = folder.glob("*.changes")
    said = run(tool("lintian"), "--fail-on", "error", changes, status=(0, 2), timeout=3600)
    assert (said.returncode, re.findall(r"^E: .*", said.stdout, re.MULTILINE)) == (0, [])


def test_only_a_plugin_s_package_names_its_vendor_s_libraries(folder):
    named = {}
    for path in folder.glob("*.deb"):
        wanted = run("dpkg-deb", "--field", path, "Pre-Depends", "Depends", "Recommends").stdout
        if "dbgsym" not in path.name and OF_A_VENDOR.search(wanted):
            named[path.name.partition("_")[0]] = wanted
    assert set(named) - {"tenon-plugin-cuda", "tenon-plugin-rocm"} == {
        f"tenon-plugin-{family}" for family in ["vulkan", "opencl", "mpi"]
    }


def test_the_tools_and_the_cpu_run_a_model_without_any_gpu_or_mpi_library(root):
    assert list(filter(OF_A_VENDOR.search, root.packages())) == []
    assert sorted(name for name in root.packages() if "tenon" in name) == sorted(BASE)
    assert root.devices() == ["CPU"]
    assert root.run(*ASKING).stdout.strip()


def test_the_server_is_installed_but_not_enabled(root):
    assert (root.path / "lib/systemd/system/tenon.service").exists()
    assert [*root.path.glob("etc/systemd/system/*/tenon.service")] == []


def test_the_vulkan_package_adds_its_device_and_takes_it_away(root):
    reply = root.run(*ASKING).stdout
    root.install("tenon-plugin-vulkan", "tenon-plugin-reference", "mesa-vulkan-drivers")
    assert "Vulkan0" in root.devices()
    there = root.run(*ASKING, "-dev", "Vulkan0")
    assert "Vulkan0" in there.stderr and there.stdout.strip()

    root.run("apt-get", "purge", "-y", "--autoremove", "tenon-plugin-vulkan", "mesa-vulkan-drivers")
    assert "Vulkan0" not in root.devices()
    assert root.run(*ASKING).stdout == reply


def test_the_headers_package_is_enough_to_build_a_program_and_a_plugin(root):
    root.install("libtenon-dev", "gcc", "libc6-dev", "pkgconf", "cmake", "make")
    shutil.copytree(ROOT / "examples", root.path / "examples")
    root.run("sh", "-c", "cc /examples/complete.c $(pkg-config --cflags --libs tenon) -o /complete")
    assert root.run("/complete", "/llama.gguf", "a few words").stdout.strip()
    root.run("sh", "-c", "cmake -S /examples/plugin -B /b && cmake --build /b && cmake --install /b --prefix /usr")
    assert "Tutorial0" in root.devices()
