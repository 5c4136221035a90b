import re

import pytest

from support import run
from support.toolchain import INCLUDE_FLAGS, PUBLIC_HEADERS, setting, tool

STRICT = ["-fsyntax-only", "-Wall", "-Wextra", "-Wpedantic", "-Werror", *INCLUDE_FLAGS]


def compile_text(language, text, *flags):
    compiler = [setting("CMAKE_C_COMPILER"), "-std=c11"] if language == "c" else [tool("c++"), "-std=c++11"]
    return run(*compiler, *STRICT, *flags, "-x", language, "-", stdin=text.encode())


@pytest.mark.parametrize("language", ["c", "c++"])
@pytest.mark.parametrize("header", PUBLIC_HEADERS)
def test_a_public_header_compiles_alone_and_twice(header, language):
    assert compile_text(language, f"#include <{header}>\n" * 2).stderr == ""


@pytest.mark.parametrize("header", PUBLIC_HEADERS)
def test_the_functions_of_a_public_header_have_c_linkage_in_cpp(header):
    """C++ refuses to declare a function again with another linkage."""
    code = re.sub(r"/\*.*?\*/", "", PUBLIC_HEADERS[header].read_text(), flags=re.DOTALL)
    names = re.findall(r"^(?!static|typedef)\w[\w *]*?\b(tn_\w+)\([^{;]*\);", code, re.MULTILINE)
    again = "".join(f'extern "C" decltype({name}) {name};\n' for name in names)
    assert compile_text("c++", f"#include <{header}>\n{again}").stderr == ""


def test_the_structs_of_a_graph_have_no_padding():
    assert compile_text("c", "#include <tenon/graph.h>\n", "-Wpadded").stderr == ""
