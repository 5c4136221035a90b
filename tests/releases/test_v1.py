"""What was written against the first release, or stored by it, works with this tree."""

import json
import re
import shutil

import pytest
from releases.freeze import OWN, SAVED, SHARED, flags, open_context
from releases.interface import breaks, describe
from runtime.models.harness import distance

from support import BUILD, ROOT, program, run, tenon
from support.toolchain import INCLUDE_FLAGS, INCLUDE_FOLDERS, PUBLIC_HEADERS, setting, tool

V1 = ROOT / "tests/releases/v1"
HEADERS = [str(path.relative_to(V1 / "include")) for path in sorted(V1.glob("include/**/*.h"))]
TUTORIAL = program("libtenon-tutorial-v1.so")


@pytest.fixture(scope="module")
def promised(tmp_path_factory):
    if setting("TENON_SANITIZE"):
        pytest.skip("it reads only headers and symbols, and runs with the plain build")
    return describe([V1 / "include"], HEADERS, tmp_path_factory.mktemp("v1"))


def test_the_headers_keep_every_type_offset_and_number(promised, tmp_path):
    assert (promised["TN_OP_MATMUL"], promised["offset tn_plugin.start"]) == (3, 40)
    assert breaks(promised, describe(INCLUDE_FOLDERS, HEADERS, tmp_path)) == []


def test_the_comparison_tells_breaks_from_growth(promised, tmp_path):
    changes = {
        "ops.h": [("X(ADD, 4)", "X(ADD, 99)"), ("X(DELTA_SCAN, 21)", "X(DELTA_SCAN, 21) X(NEW, 22)")],
        "plugin.h": [("} tn_binding;", "int more; } tn_binding;"), ("} tn_plugin;", "void *more; } tn_plugin;")],
        "model.h": [("uint32_t reserved;", "uint32_t used;"), ("uint64_t array_limit", "uint32_t array_limit")],
        "registry.h": [("uint32_t file_count;", "uint32_t file_count, in_padding;")],
        "hub.h": [("void *log_user;", "void *between, *log_user;")],
        "worker.h": [('"tenon.job"', '"tenon.jobs"')],
    }
    folder = shutil.copytree(V1 / "include", tmp_path / "include")
    for name, pairs in changes.items():
        for old, new in pairs:
            (folder / "tenon" / name).write_text((folder / "tenon" / name).read_text().replace(old, new))
    assert set(breaks(promised, describe([folder], HEADERS, tmp_path))) == {
        *["TN_OP_ADD", "sizeof tn_binding", "tn_model_get_metadata", "offset tn_registry_options.in_padding"],
        *["offset tn_hub_options.between", "offset tn_hub_options.log_user", "TN_EXTENSION_JOB"],
    }


def test_no_struct_ends_in_padding():
    """A field that was added there would not change the size."""
    source = "".join(f"#include <{name}>\n" for name in PUBLIC_HEADERS if not name.startswith("tenon/gpu/"))
    said = run(tool("clang"), "-fsyntax-only", "-Wpadded", *INCLUDE_FLAGS, "-x", "c", "-", stdin=source.encode())
    assert re.findall(r"padding size of '(.*?)'", said.stderr) == []


def test_the_libraries_export_every_function():
    text = "".join((V1 / "include" / name).read_text() for name in HEADERS)
    names = set(re.findall(r"^TN_EXPORT\b[^(;]*?(\w+)\(", text, re.MULTILINE)) - {"tn_plugin_entry"}
    libraries = [BUILD / "lib/libtenon.so", BUILD / "lib/libtenon-core.so"]
    exported = re.findall(r" T (\w+)", run(tool("nm"), "--dynamic", "--defined-only", *libraries).stdout)
    assert len(names) > 90 and names - set(exported) == set()


def test_the_commands_have_every_flag():
    lines = [line.split() for line in (V1 / "flags.txt").read_text().splitlines()]
    old = {(command, name) for command, *names in lines for name in names}
    assert {("run", "-m"), ("serve", "--port")} <= old and old - set(flags()) == set()


def test_the_example_writes_what_the_command_does():
    model, prompt = V1 / "gemma2.gguf", "a few words"
    expected = tenon("run", "-m", model, "-p", prompt, "--raw", "-n", 32, "--temp", 0).stdout
    written = run(program("complete-v1"), model, prompt).stdout
    assert written.encode(errors="surrogateescape").decode(errors="replace").strip() == expected.strip() != ""


def test_the_tutorial_plugin_passes_the_conformance_suite():
    assert re.search(r"Tutorial0.* [1-9]\d* passed, 0 failed", tenon("check", TUTORIAL, "--quick").stdout)


def test_the_tutorial_plugin_runs_its_share_of_a_model(tmp_path):
    tenon("bench", "--shape", "tiny", "--type", "F32", "--save", tmp_path / "tiny.gguf")
    scoring = [
        "perplexity",
        "-m",
        tmp_path / "tiny.gguf",
        "-f",
        ROOT / "LICENSE",
        "-c",
        16,
        "--chunks",
        1,
        "--json",
    ]
    split, whole = (tenon(*scoring, "--plugin", TUTORIAL, "-dev", device) for device in ["Tutorial0", "CPU"])
    assert "Tutorial0" in split.stderr
    assert json.loads(split.stdout)["perplexity"] == pytest.approx(json.loads(whole.stdout)["perplexity"], 1e-3)


@pytest.mark.parametrize("family", SAVED)
def test_a_saved_state_goes_on_as_if_it_had_been_computed(family):
    context = open_context(V1 / f"{family}.gguf")
    expected = [context.decode([*tokens, 7], sequence) for sequence, tokens in enumerate([SHARED, SHARED + OWN])]
    context.close()
    context = open_context(V1 / f"{family}.gguf")
    context.restore((V1 / f"{family}.state").read_bytes())
    assert [context.sequence(each)[0] for each in (0, 1)] == [SHARED, SHARED + OWN]
    for sequence in 0, 1:
        logits, cost = context.cost([7], sequence)
        # Another processor may have rounded a key to the next F16.
        assert (cost, distance(logits, expected[sequence]) < 5e-3) == (1, True)
    context.close()
