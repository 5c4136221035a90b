"""Building for macOS on Linux: clang and LLVM's Mach-O linker, with the C library's headers that Zig carries."""

import re
import shutil
from pathlib import Path

import pytest

from support import ROOT, run
from support.toolchain import tool

# For each pkg-config name: the library, and the headers of this machine's copy, which serve for macOS too.
PACKAGES = {
    "hwloc": ("hwloc", ["hwloc.h", "hwloc"]),
    "jansson": ("jansson", ["jansson.h", "jansson_config.h"]),
    "libcrypto": ("crypto", ["openssl"]),
    "libcurl": ("curl", ["curl"]),
    "libedit": ("edit", ["histedit.h"]),
    "libmicrohttpd": ("microhttpd", ["microhttpd.h"]),
    "libpcre2-8": ("pcre2-8", ["pcre2.h"]),
    "libutf8proc": ("utf8proc", ["utf8proc.h"]),
}
# Clang is stricter than GCC about initialisers that leave zeros out.
WARNINGS = "-Wunguarded-availability -Wno-error=missing-field-initializers"


def llvm_tool(name):
    return shutil.which(f"{name}-14") or tool(name)


def write_stub(path, install_name, symbols):
    """What the linker needs of a library: its name and its symbols."""
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(
        f"--- !tapi-tbd\ntbd-version: 4\ntargets: [ arm64-macos ]\ninstall-name: '{install_name}'\n"
        f"exports:\n  - targets: [ arm64-macos ]\n    symbols: [ {', '.join(map(repr, sorted(symbols)))} ]\n...\n"
    )


def add_package(prefix, package):
    library, headers = PACKAGES[package]
    roots = [Path("/usr/include"), Path("/usr/include") / run("cc", "-print-multiarch").stdout.strip()]
    for path in [root / header for root in roots for header in headers if (root / header).exists()]:
        if path.is_dir():
            shutil.copytree(path, prefix / "include" / path.name, dirs_exist_ok=True)
        else:
            shutil.copy(path, prefix / "include")
    own = run("cc", f"-print-file-name=lib{library}.so").stdout.strip()
    symbols = {f"_{name}" for name in re.findall(r"^\w+ \w (\w+)", run("nm", "-D", own).stdout, re.MULTILINE)}
    write_stub(prefix / f"lib/lib{library}.tbd", f"/opt/homebrew/lib/lib{library}.dylib", symbols)
    version = run("pkg-config", "--modversion", package).stdout.strip()
    (prefix / f"{package}.pc").write_text(
        f"Name: {package}\nDescription:\nVersion: {version}\n"
        f"Cflags: -I{prefix}/include\nLibs: -L{prefix}/lib -l{library}\n"
    )


def make_sdk(folder):
    libc = Path(pytest.importorskip("ziglang").__file__).parent / "lib/libc"
    (folder / "usr").mkdir(parents=True)
    (folder / "usr/include").symlink_to(libc / "include/any-darwin-any")
    # An older clang takes any environment that it does not know for the target's own.
    (folder / "compiler.h").write_text("#pragma clang system_header\n#define __is_target_environment(name) 0\n")
    # The list names architectures that an older linker refuses.
    text = (libc / "darwin/libSystem.tbd").read_text()
    lists = re.findall(r"- targets:\s*\[([^]]*)\]\s*symbols:\s*\[([^]]*)\]", text)
    symbols = {
        name for targets, names in lists if "arm64e-macos" in targets for name in re.findall(r"[\w$.]+", names)
    }
    for name in ["System", "m", "pthread", "dl"]:
        write_stub(folder / f"usr/lib/lib{name}.tbd", "/usr/lib/libSystem.B.dylib", symbols)
    runtime = [
        "objc_msgSend",
        "objc_getClass",
        "sel_registerName",
        "objc_autoreleasePoolPush",
        "objc_autoreleasePoolPop",
    ]
    write_stub(folder / "usr/lib/libobjc.tbd", "/usr/lib/libobjc.A.dylib", [f"_{name}" for name in runtime])
    for name, symbol in {"Metal": "_MTLCopyAllDevices", "Foundation": "_NSLog"}.items():
        path = f"System/Library/Frameworks/{name}.framework/{name}"
        write_stub(folder / f"{path}.tbd", f"/{path}", [symbol])


def configure(folder, *options):
    """Gives the build folder, under `folder`, of the whole tree for macOS 13 on Arm."""
    make_sdk(folder / "sdk")
    (folder / "packages/include").mkdir(parents=True)
    for package in PACKAGES:
        add_package(folder / "packages", package)
    # CMake knows of these only where it can ask a Mac for its version.
    rpaths = [f'set(CMAKE_{kind}_RUNTIME_C_FLAG "-Wl,-rpath,")\n' for kind in ["EXECUTABLE", "SHARED_LIBRARY"]]
    (folder / "rpaths.cmake").write_text("".join(rpaths))
    settings = {
        "SYSTEM_NAME": "Darwin",
        "SYSTEM_PROCESSOR": "arm64",
        "SYSTEM_VERSION": "22.0.0",
        "PROJECT_INCLUDE": folder / "rpaths.cmake",
        "OSX_SYSROOT": folder / "sdk",
        "OSX_DEPLOYMENT_TARGET": "13.0",
        "C_COMPILER": tool("clang"),
        "C_COMPILER_TARGET": "arm64-apple-macos13",
        "AR": llvm_tool("llvm-ar"),
        "RANLIB": llvm_tool("llvm-ranlib"),
        "INSTALL_NAME_TOOL": llvm_tool("llvm-install-name-tool"),
    }
    run(
        *["cmake", "-S", ROOT, "-B", folder / "build", "-G", "Ninja", "-DTENON_WERROR=ON"],
        *[f"-DTENON_{name}=OFF" for name in ["CUDA", "ROCM", "OPENCL", "VULKAN", "MPI"]],
        *[f"-DCMAKE_{name}={value}" for name, value in settings.items()],
        *options,
        env={
            "PKG_CONFIG_LIBDIR": folder / "packages",
            "PKG_CONFIG_PATH": None,
            "CFLAGS": f"{WARNINGS} -include {folder}/sdk/compiler.h",
            "LDFLAGS": f"--ld-path={llvm_tool('ld64.lld')} -mlinker-version=520",
        },
    )
    return folder / "build"
