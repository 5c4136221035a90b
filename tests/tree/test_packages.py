"""The install components, and that debian/ and the RPM spec split the same files in the same way."""

import re
from fnmatch import fnmatch

import pytest

from support import PLUGINS, ROOT, run
from support.installing import FAMILIES, MAJOR, VERSION, stage
from support.toolchain import setting, tool

SPEC = ROOT / "packaging/tenon.spec"
# For each component, its Debian package and its RPM.
PACKAGES = {
    "libraries": (f"libtenon{MAJOR}", "tenon-libs"),
    "devel": ("libtenon-dev", "tenon-devel"),
    "tools": ("tenon", "tenon"),
    "docs": ("tenon", "tenon"),
    **{family: (f"tenon-plugin-{family}",) * 2 for family in FAMILIES},
}
LICENCE, UNIT = "share/doc/tenon/LICENSE", "lib/systemd/system/tenon.service"


@pytest.fixture(scope="module")
def components(tmp_path_factory):
    if setting("TENON_SANITIZE"):
        pytest.skip("it runs with the plain build")
    return {name: stage(tmp_path_factory.mktemp(name), name) for name in PACKAGES}


def owners(path, patterns):
    """The packages that list this file, or a folder that it is in."""
    return [name for name, own in patterns.items() if any(fnmatch(f"/usr/{path}/", f"{each}/*") for each in own)]


def test_each_installed_file_is_in_one_component(components, tmp_path):
    assert sorted(path for paths in components.values() for path in paths) == sorted(stage(tmp_path))


@pytest.mark.parametrize("family", FAMILIES)
def test_a_family_s_component_holds_its_plugins_and_nothing_else(components, family):
    built = {path.name for path in PLUGINS.glob(f"libtenon-{family}*.so")}
    if not built:
        pytest.skip(f"the build has no {family} plugin")
    assert components[family] == {f"{setting('CMAKE_INSTALL_LIBDIR')}/tenon/{name}" for name in built}


def test_three_components_are_enough_to_run_a_model(components, tmp_path):
    for name in ["libraries", "tools", "cpu"]:
        files = stage(tmp_path, name)
    assert [path for path in files if path.endswith((".h", ".a", ".pc", "libtenon.so", "reference.so"))] == []
    said = run(tmp_path / "usr/bin/tenon", "bench", "--shape", "tiny", "-p", 4, "-n", 0, "-r", 1, "-o", "json")
    assert '"CPU"' in said.stdout


def test_debian_s_packages_follow_the_components(components):
    libraries = f"/usr/{setting('CMAKE_INSTALL_LIBDIR')}/"
    patterns = {
        path.stem: [
            f"/{line.split()[0]}".replace("/usr/lib/*/", libraries) for line in path.read_text().splitlines()
        ]
        for path in ROOT.glob("debian/*.install")
    }
    declared = re.findall(r"^Package: (.*)", (ROOT / "debian/control").read_text(), re.MULTILINE)
    assert set(declared) == set(patterns) == {debian for debian, _ in PACKAGES.values()}
    for name, paths in components.items():
        for path in paths - {LICENCE, UNIT}:  # debhelper places these
            assert owners(path, patterns) == [PACKAGES[name][0]], path


def test_every_plugin_for_linux_has_a_package():
    folders = {path.parent.name for path in ROOT.glob("plugins/*/CMakeLists.txt")}
    assert folders - {"sdk", "gpu", "metal"} == set(FAMILIES)


def test_the_packages_have_the_project_s_version():
    assert (ROOT / "debian/changelog").read_text().startswith(f"tenon ({VERSION}) ")
    assert re.search(r"^Version: +(.*)", SPEC.read_text(), re.MULTILINE)[1] == VERSION


@pytest.mark.slow
def test_the_rpms_follow_the_components(components):
    libraries = f"_libdir /usr/{setting('CMAKE_INSTALL_LIBDIR')}"
    spec = run(tool("rpmspec"), "--parse", "--with=cuda", "--with=rocm", "--define", libraries, SPEC).stdout
    patterns = {
        f"tenon-{name}".rstrip("-"): re.findall(r"^(?:%doc )?(/\S+)", body, re.MULTILINE)
        for name, body in re.findall(r"^%files ?(.*)\n((?:.+\n)+)", spec, re.MULTILINE)
    }
    assert set(patterns) == {rpm for _, rpm in PACKAGES.values()}
    for name, paths in components.items():
        for path in paths - {LICENCE}:
            assert owners(path, patterns) == [PACKAGES[name][1]], path


@pytest.mark.slow
def test_the_spec_makes_cuda_and_rocm_only_when_asked_and_also_alone():
    def built(*switches):
        return set(run(tool("rpmspec"), "-q", "--builtrpms", "--qf", "%{name} ", *switches, SPEC).stdout.split())

    vendors = {"tenon-plugin-cuda", "tenon-plugin-rocm"}
    symbols = {"tenon-debuginfo", "tenon-debugsource"}
    assert built() - symbols == {rpm for _, rpm in PACKAGES.values()} - vendors
    assert built("--with=alone", "--with=cuda", "--with=rocm") - symbols == vendors
