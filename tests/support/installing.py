"""For tests of what is installed: the build's components, and programs that are built against a prefix."""

import re
import shlex
import shutil

from support import BUILD, ROOT, run
from support.toolchain import setting, tool

VERSION = re.search(r"^project\(Tenon VERSION ([\d.]+)", (ROOT / "CMakeLists.txt").read_text(), re.MULTILINE)[1]
MAJOR = VERSION.partition(".")[0]
FAMILIES = ["cpu", "reference", "cuda", "rocm", "opencl", "vulkan", "mpi"]  # those for Linux
OUTER_MAKE = {"MAKEFLAGS": None, "MAKELEVEL": None}


def files_under(folder):
    return {str(path.relative_to(folder)) for path in folder.rglob("*") if not path.is_dir()}


def stage(folder, component=None):
    """Installs the build for /usr with DESTDIR, as a packager would, and gives the paths under usr/."""
    only = ["--component", component] if component else []
    run("cmake", "--install", BUILD, "--prefix", "/usr", *only, env={"DESTDIR": folder})
    return files_under(folder / "usr")


def build_outside(source, prefix, *options):
    """Builds and returns the build folder, beside `source`."""
    folder = source.with_name(f"{source.name}-build")
    settings = [f"-DCMAKE_PREFIX_PATH={prefix}", f"-DCMAKE_C_COMPILER={setting('CMAKE_C_COMPILER')}", *options]
    if sanitizers := setting("TENON_SANITIZE"):
        settings += [f"-DTENON_SANITIZE={sanitizers}", f"-DCMAKE_C_FLAGS=-fsanitize={sanitizers}"]
    run("cmake", "-S", source, "-B", folder, *settings)
    run("cmake", "--build", folder, "--parallel", 2, timeout=3600)
    return folder


def example_by_cmake(prefix, folder):
    source = folder / "user"
    source.mkdir()
    shutil.copy(ROOT / "examples/complete.c", source)
    (source / "CMakeLists.txt").write_text(
        f"cmake_minimum_required(VERSION 3.20)\nproject(User C)\nfind_package(Tenon {MAJOR} REQUIRED)\n"
        "add_executable(complete complete.c)\n"
        "target_link_libraries(complete PRIVATE Tenon::runtime Tenon::core Tenon::abi)\n"
    )
    return build_outside(source, prefix) / "complete"


def pkg_config(prefix, *arguments):
    [found] = prefix.rglob("pkgconfig")
    return shlex.split(run(tool("pkg-config"), *arguments, env={"PKG_CONFIG_PATH": found}).stdout)


def compile_with(*arguments):
    sanitizers = setting("TENON_SANITIZE")
    run(setting("CMAKE_C_COMPILER"), *([f"-fsanitize={sanitizers}"] if sanitizers else []), *arguments)


def example_by_pkg_config(prefix, folder):
    [libraries] = pkg_config(prefix, "--variable=libdir", "tenon")
    flags = [*pkg_config(prefix, "--cflags", "--libs", "tenon"), f"-Wl,-rpath,{libraries}"]
    compile_with(ROOT / "examples/complete.c", *flags, "-o", folder / "complete")
    return folder / "complete"
