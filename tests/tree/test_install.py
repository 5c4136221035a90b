"""An installed Tenon, moved after installing, and projects that are built against it outside the tree."""

import json
import os
import shutil
from pathlib import Path

import pytest

from support import BUILD, PLUGINS, ROOT, installing, run
from support.installing import build_outside
from support.toolchain import PUBLIC_HEADERS, setting, tool


@pytest.fixture(scope="module")
def prefix(tmp_path_factory):
    folder = tmp_path_factory.mktemp("install")
    run("cmake", "--install", BUILD, "--prefix", folder / "first", env={"DESTDIR": None})
    return (folder / "first").rename(folder / "moved here")


@pytest.fixture(scope="module")
def tutorial(prefix, tmp_path_factory):
    """The tutorial plugin, installed in a copy of the prefix that has then been moved again."""
    folder = tmp_path_factory.mktemp("tutorial")
    shutil.copytree(prefix, folder / "first", symlinks=True)
    source = shutil.copytree(ROOT / "examples/plugin", folder / "source")
    # The plugin goes where this Tenon looks, whatever folder its own project has for libraries.
    built = build_outside(source, folder / "first", "-DCMAKE_BUILD_TYPE=Release", "-DCMAKE_INSTALL_LIBDIR=other")
    run("cmake", "--install", built, "--prefix", folder / "first", env={"DESTDIR": None})
    moved = (folder / "first").rename(folder / "second")
    return moved / "bin/tenon", moved / setting("CMAKE_INSTALL_LIBDIR") / "tenon/libtenon-tutorial.so"


@pytest.fixture(scope="module")
def model(prefix):
    path = prefix.with_name("tiny.gguf")
    run(prefix / "bin/tenon", "bench", "--shape", "tiny", "--type", "F32", "--save", path)
    return path


def test_the_command_finds_the_plugins_of_its_own_prefix(prefix):
    found = json.loads(run(prefix / "bin/tenon", "devices", "--json").stdout)
    assert "CPU" in [device["name"] for device in found["devices"]]
    assert all(Path(plugin["path"]).is_relative_to(prefix.resolve()) for plugin in found["plugins"])
    sound = {"loaded", "outranked", "unavailable", "disabled", "idle"}
    assert {plugin["status"] for plugin in found["plugins"]} <= sound


def test_nothing_installed_points_back_to_the_tree(prefix):
    for path in prefix.rglob("*"):
        if path.suffix in [".cmake", ".pc", ".service"]:
            assert f"{ROOT}/" not in path.read_text() and str(prefix.parent) not in path.read_text(), path
        elif path.is_file() and path.read_bytes().startswith(b"\x7fELF"):
            lines = run(tool("readelf"), "--dynamic", path).stdout.splitlines()
            folders = [each for line in lines if "PATH)" in line for each in line.split("[")[1][:-1].split(":")]
            assert all(folder.startswith("$ORIGIN") for folder in folders), path


def test_no_library_is_loaded_from_the_current_folder(prefix, tmp_path, monkeypatch):
    if setting("TENON_RELOCATABLE") == "OFF":
        pytest.skip("the command of such a build is run only once it is installed")
    for name in ["libm.so.6", "libpcre2-8.so.0"]:
        (tmp_path / name).write_text("A folder of downloads may hold anything.")
    monkeypatch.chdir(tmp_path)
    for command in [BUILD / "bin/tenon", prefix / "bin/tenon"]:
        assert "CPU" in run(command, "devices").stdout


def test_just_the_public_headers_are_installed(prefix):
    assert {os.path.relpath(path, prefix / "include") for path in prefix.glob("include/**/*.h")} == set(
        PUBLIC_HEADERS
    )


@pytest.mark.parametrize("library", ["libtenon.so", "libtenon-core.so"])
def test_a_library_has_the_major_version_in_its_soname(prefix, library):
    path = prefix / setting("CMAKE_INSTALL_LIBDIR") / library
    assert f"soname: [{library}.{installing.MAJOR}]" in run(tool("readelf"), "--dynamic", path).stdout
    assert path.resolve().name == f"{library}.{installing.VERSION}"


@pytest.mark.parametrize("build", [installing.example_by_cmake, installing.example_by_pkg_config])
def test_a_program_builds_against_the_package_and_runs_a_model(prefix, model, tmp_path, build):
    assert run(build(prefix, tmp_path), model, "a few words").stdout.strip()


def test_a_plugin_builds_with_pkg_config_alone(prefix, tmp_path):
    flags = installing.pkg_config(prefix, "--cflags", "--libs", "tenon-sdk")
    plugin = tmp_path / "libtenon-tutorial.so"
    installing.compile_with("-shared", "-fPIC", ROOT / "examples/plugin/tutorial.c", *flags, "-o", plugin)
    found = json.loads(run(prefix / "bin/tenon", "devices", "--json", "--plugin-dir", tmp_path).stdout)
    assert [each["name"] for each in found["devices"]] == ["Tutorial0"]
    [folder] = installing.pkg_config(prefix, "--variable=plugindir", "tenon-sdk")
    assert (Path(folder) / "libtenon-cpu-baseline.so").exists()


@pytest.mark.slow
def test_systemd_finds_no_fault_in_the_unit(prefix, tmp_path):
    unit = (prefix / setting("TENON_SYSTEMD_UNIT_DIR") / "tenon.service").read_text()
    (tmp_path / "tenon.service").write_text(unit.replace("ExecStart=tenon", f'ExecStart="{prefix}/bin/tenon"'))
    manual = {"MANPATH": prefix / "share/man"}
    said = run(tool("systemd-analyze"), "verify", tmp_path / "tenon.service", env=manual).stderr
    assert [line for line in said.splitlines() if "tenon" in line] == []


@pytest.mark.parametrize(("name", "device"), [("reference", "Reference"), ("cpu", "CPU")])
def test_a_plugin_of_the_tree_builds_alone(prefix, tmp_path, name, device):
    if setting("TENON_SANITIZE"):
        pytest.skip("it would compile the plugin again, and runs with the plain build")
    source = shutil.copytree(ROOT / "plugins" / name, tmp_path / name)
    # The kernels take long to optimise, and here they need only link.
    (tmp_path / "unoptimised").write_text('#!/bin/sh\nexec "$@" -O0\n')
    launcher = f"-DCMAKE_C_COMPILER_LAUNCHER=sh;{tmp_path / 'unoptimised'}"
    plugins = build_outside(source, prefix, launcher, "-DTENON_CPU_VARIANTS=avx2;dotprod") / "lib/tenon"
    found = json.loads(run(prefix / "bin/tenon", "devices", "--json", "--plugin-dir", plugins).stdout)
    assert [each["name"] for each in found["devices"]] == [device]


@pytest.mark.parametrize("name", ["cuda", "rocm", "opencl", "vulkan"])
@pytest.mark.parametrize("kernels", ["OFF", pytest.param("ON", marks=pytest.mark.oracle)], ids=["host", "whole"])
def test_a_gpu_plugin_builds_alone(prefix, tmp_path, name, kernels):
    """Whole, it has the kernels for every architecture."""
    if setting("TENON_SANITIZE") or not (PLUGINS / f"libtenon-{name}.so").exists():
        pytest.skip("it runs with the plain build, where that has the plugin")
    source = shutil.copytree(ROOT / "plugins" / name, tmp_path / name)
    plugins = (
        build_outside(source, prefix, f"-DTENON_GPU_KERNELS={kernels}", "-DCMAKE_BUILD_TYPE=Debug") / "lib/tenon"
    )
    assert (plugins / f"libtenon-{name}.so").stat().st_size < 20e6
    [found] = json.loads(run(prefix / "bin/tenon", "devices", "--json", "--plugin-dir", plugins).stdout)["plugins"]
    assert (found["name"], found["status"] in ["loaded", "unavailable"]) == (name, True)


@pytest.mark.slow
def test_the_mpi_plugin_builds_alone(prefix, tmp_path):
    if not (PLUGINS / "libtenon-mpi.so").exists():
        pytest.skip("the build has no mpi plugin")
    plugins = build_outside(shutil.copytree(ROOT / "plugins/mpi", tmp_path / "mpi"), prefix) / "lib/tenon"
    [found] = json.loads(run(prefix / "bin/tenon", "devices", "--json", "--plugin-dir", plugins).stdout)["plugins"]
    assert (found["name"], found["status"]) == ("mpi", "idle")


def test_a_gpu_plugin_without_its_toolchain_says_what_it_lacks(prefix, tmp_path):
    absent = [f"-DCMAKE_PREFIX_PATH={prefix}", "-DTENON_HIPCC=/bin/false", f"-DTENON_HIP_INCLUDE={tmp_path}"]
    said = run("cmake", "-S", ROOT / "plugins/rocm", "-B", tmp_path, *absent, status=1).stderr
    assert "/bin/false cannot compile for gfx90a, gfx942, gfx1030, gfx1100" in " ".join(said.split())


def test_the_tutorial_plugin_is_under_300_lines():
    assert sum(len(path.read_text().splitlines()) for path in (ROOT / "examples/plugin").glob("*.*")) < 300


def test_the_tutorial_plugin_takes_the_weights_of_an_f32_model(tutorial):
    command, _ = tutorial
    short = ["-p", 5, "-n", 2, "-r", 1, "-o", "json"]
    results = json.loads(
        run(command, "bench", "--shape", "tiny", "--type", "F32", "-dev", "Tutorial0", *short).stdout
    )
    assert [(result["device"], result["plugin"]) for result in results] == [("Tutorial0", "tutorial")] * 2


def test_the_tutorial_plugin_and_the_cpu_together_agree_with_the_reference(tutorial, model):
    command, _ = tutorial
    scoring = [command, "perplexity", "-m", model, "-f", ROOT / "LICENSE", "-c", 16, "--chunks", 1, "--json"]
    split, reference = (run(*scoring, "-dev", device) for device in ["Tutorial0", "Reference"])
    assert "Tutorial0" in split.stderr and "CPU" in split.stderr
    assert json.loads(split.stdout)["perplexity"] == pytest.approx(json.loads(reference.stdout)["perplexity"], 1e-3)


def test_the_tutorial_plugin_passes_the_conformance_suite(tutorial):
    command, plugin = tutorial
    assert "Tutorial0" in run(command, "check", plugin).stdout
