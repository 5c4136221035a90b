"""Compiles the translated kernels for this processor, with language/ in place of Metal's library."""

import re
from pathlib import Path

from support import BUILD, run
from support.toolchain import tool

LANGUAGE = Path(__file__).parent / "language"
SHADERS = BUILD / "tests/plugins/metal/shaders"
FLAGS = ["-x", "cl", "-cl-std=clc++", "-cl-no-stdinc", "-cl-single-precision-constant", "-ffp-contract=off"]
FLAGS += [f"-I{LANGUAGE}", "-Werror", "-Wno-unknown-attributes", "-Wno-unused-value"]
POSITIONS = {"threadgroup_position_in_grid": "group", "thread_position_in_threadgroup": "index"}


def embedded():
    """The sources that the plugin holds."""
    listing = SHADERS.parent / "modules.c"
    names = re.findall(r"(\w+)\.metal", listing.read_text()) if listing.exists() else []
    return [SHADERS / f"{name}.metal" for name in names]


def parameters(text):
    """Of the kernel, each as its type, its attribute and that one's number or ''."""
    listed = re.search(r"^kernel void main0\((.*)\)$", text, re.MULTILINE)[1]
    return [re.fullmatch(r"(.*) \w+ \[\[(\w+)\(?(\d*)\)?\]\]", each).groups() for each in listed.split(", ")]


def adapt(text):
    """Rewrites the few things that are the language's and not its library's, and adds run_thread()."""
    given = [
        f"*({kind.replace('&', '*')})buffers[{number}]"
        if attribute == "buffer"
        else f"uint3({POSITIONS[attribute]}, 0u, 0u)"
        for kind, attribute, number in parameters(text)
    ]
    text += 'extern "C" void run_thread(const device ulong *buffers, uint group, uint index)\n'
    text += f"{{ main0({', '.join(given)}); }}\n"
    for pattern, replacement in [
        (r"^#include <(simd/simd.h|metal_atomic)>$", ""),
        # Function constants, and what follows from them, are read as the kernel runs.
        (r"^constant uint (\w+) \[\[function_constant\((\d+)\)\]\];$", r"#define \1 function_constants[\2]"),
        (r"is_function_constant_defined\(\w+\)", "true"),
        (r"^constant (\w+(?:<.*?>)?) (\w+)(?: \[\[maybe_unused\]\])? = (.*);$", r"#define \2 ((\1)(\3))"),
        # There are no vectors of booleans, and the kernels exchange only floats.
        (r"^template<.*>\ninline (bool|vec<bool, N>) spvSubgroup.*\n{\n.*\n}$", ""),
        (r"(?<![\w<])(half|float|u?int|uchar|ushort)([234])\(", r"make<\1, \2>("),
    ]:
        text = re.sub(pattern, replacement, text, flags=re.MULTILINE)
    return text


def check(text):
    run(tool("clang"), *FLAGS, "-fsyntax-only", "-", stdin=adapt(text).encode())


def build(folder):
    """Makes NAME.so of each kernel, for DOUBLE_KERNELS."""
    compiler = [tool("clang"), "-O1", "-march=native", "-fPIC"]
    run(*compiler, "-fvisibility=hidden", "-c", LANGUAGE / "threads.c", "-o", folder / "threads.o")
    for source in embedded():
        # Metal would inline everything, which here only takes longer to compile.
        text = adapt(source.read_text()).replace("inline __attribute__((always_inline))", "")
        stem = folder / source.stem
        run(*compiler, *FLAGS, "-c", "-", "-o", f"{stem}.o", stdin=text.encode())
        run(
            *compiler,
            "-shared",
            "-Wl,-Bsymbolic,-z,defs",
            f"{stem}.o",
            folder / "threads.o",
            "-lm",
            "-o",
            f"{stem}.so",
        )
