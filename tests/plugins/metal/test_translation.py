"""The kernels in Metal's language: against SPIRV-Cross's reflection and the host's structs, and run on the CPU."""

import json
import platform
import re

import pytest
from plugins.gpu.test_kernels import passed
from plugins.metal.mac import DISPATCH, PLUGIN, Mac, needs_plugin

from plugins.metal import msl
from runtime.models import harness
from support import PLUGINS, ROOT, run
from support.tiny_models import FAMILIES, random_tokens, wide
from support.toolchain import INCLUDE_FLAGS, setting, tool

pytestmark = [
    needs_plugin,
    pytest.mark.skipif(bool(setting("TENON_SANITIZE")), reason="it runs with the plain build"),
]
each_kernel = pytest.mark.parametrize("source", msl.embedded(), ids=lambda path: path.stem)


def reflect(source):
    return json.loads(run(setting("TENON_SPIRV_CROSS"), source.with_suffix(".spv"), "--reflect").stdout)


def fields(found, kind, path="", start=0):
    """Each scalar of a struct, and each array's last, with its offset."""
    for member in found["types"][kind]["members"]:
        last = member.get("array", [1])[0] - 1
        name = path + member["name"] + (f"[{last}]" if "array" in member else "")
        offset = start + member["offset"] + last * member.get("array_stride", 0)
        if member["type"] in found["types"]:
            yield from fields(found, member["type"], f"{name}.", offset)
        else:
            yield name, offset


def test_every_portable_kernel_is_in_the_plugin():
    texts = [path.read_text() for path in ROOT.glob("plugins/gpu/kernels/*.cl")]
    kernels = {name for text in texts for name in re.findall(r"^KERNEL\((\w+)", text, re.MULTILINE)}
    assert len(kernels) > 15
    assert kernels <= {source.stem.removesuffix("_teams") for source in msl.embedded()}
    image = PLUGIN.read_bytes()
    assert all(source.read_bytes() + b"\0" in image for source in msl.embedded())


@each_kernel
def test_a_kernel_takes_what_the_driver_binds(source):
    """The double holds the driver to these two indices, their sizes, and the threads of the first line."""
    found, text = reflect(source), source.read_text()
    assert set(found) <= {"entryPoints", "types", "ubos", "push_constants", "specialization_constants"}
    [entry], [launch] = found["entryPoints"], found["ubos"]
    assert text.startswith(f"// {source.stem}, for {entry['workgroup_size'][0]} threads\n")
    assert entry["workgroup_size"][1:] == [1, 1]
    assert launch["block_size"] <= 128 + 192
    assert next(fields(found, launch["type"])) == ("places[15]", 120)
    for block in found.get("push_constants", []):
        assert [*fields(found, block["type"])] == [("first_group", 0), ("group_count", 4)]
    buffers = {(kind, index) for kind, attribute, index in msl.parameters(text) if attribute == "buffer"}
    assert buffers - {("constant range_block&", "1")} == {("constant launch_block&", "0")}
    constants = re.findall(r"constant (\w+) (\w+)_tmp \[\[function_constant\((\d+)\)", text)
    assert set(constants) == {
        ("uint", each["name"], str(each["id"])) for each in found.get("specialization_constants", [])
    }
    assert "fast::" not in text and "optnone" not in text


@pytest.mark.slow
@each_kernel
def test_a_kernel_compiles_with_the_layout_of_its_reflection_and_of_the_host(source):
    found, text = reflect(source), source.read_text()
    members = [*fields(found, found["ubos"][0]["type"])]
    holds = '_Static_assert(__builtin_offsetof({}, {}) == {}, "");\n'.format
    msl.check(text + "".join(holds("launch_block", *member) for member in members))
    struct = re.search(r"(\w+) given;", text)[1]
    host = "".join(holds(struct, name.removeprefix("given."), offset - 128) for name, offset in members[1:])
    headers = ["-include", "tenon/gpu/arguments.h", "-include", ROOT / "plugins/gpu/shaders/shapes.h"]
    run(tool("cc"), *INCLUDE_FLAGS, *headers, "-fsyntax-only", "-xc", "-", stdin=host.encode())


@pytest.mark.slow
def test_a_pointer_of_the_wrong_address_space_does_not_compile():
    text = (msl.SHADERS / "sort_choices.metal").read_text()
    with pytest.raises(AssertionError, match="no matching function for call to 'atomic_fetch_add_explicit'"):
        msl.check(text.replace("(threadgroup atomic_uint*)&counts", "(device atomic_uint*)&function_constants"))


@pytest.fixture(scope="module")
def kernels(tmp_path_factory):
    if platform.machine() != "x86_64":
        pytest.skip("the translated kernels run only on x86-64")
    folder = tmp_path_factory.mktemp("kernels")
    msl.build(folder)
    return folder


# A tile of F16s takes the double a tenth of a second for 256 of depth, so each type has only its smallest.
EDGES = "MATMUL/F32/odd,MATMUL/Q5_1/short-last-slice,MATMUL/Q6_K/extreme,MATMUL/F16/bias,MATMUL/F16/per-head"
PARTS = {
    "all but products": ["--quick", "--filter", "!MATMUL/,!chain/"],
    "each type": ["--filter", "/tiles-up-to-,!-512"],
    "experts": ["--filter", "MATMUL/Q4_0/few-experts,MATMUL/BF16/few-experts,MATMUL/IQ2_S/few-experts,!-512"],
    "edges": ["--filter", f"{EDGES},!-up-to-"],
    "chains": ["--filter", "chain/Q4_K/,chain/F16/latent,chain/Q8_0/copied,chain/F16/shifted,!-up-to-"],
    "untuned": ["--filter", "MATMUL/Q4_0/tiles,MATMUL/Q4_K/tiles,MATMUL/Q4_1/few-experts,!-512"],
}


@pytest.mark.slow
@pytest.mark.parametrize("part", PARTS)
def test_the_translated_kernels_pass_the_conformance_suite(kernels, tmp_path, part):
    tuned = int(part != "untuned")
    check = ["check", "-dev", "Metal0", *PARTS[part], "--json", "--timeout", 300]
    check += ["--plugin", PLUGINS / "libtenon-reference.so"]
    settings = {"DOUBLE_KERNELS": kernels, "TENON_METAL_TUNED": tuned, "TENON_METAL_SUBMISSION": 1 << 20}
    outcome = Mac(tmp_path).tenon(*check, env=settings)
    assert passed(outcome.process) > 5
    tiles = any("multiply_halves" in launch for launch in outcome.details(DISPATCH))
    assert tiles == (part not in ["all but products", "untuned"])


@pytest.mark.slow
@pytest.mark.parametrize("layers", [None, 1], ids=["whole", "split"])
@pytest.mark.parametrize(
    "family", ["llama", "gpt2", "gemma2", "mamba2", "qwen35moe", "gpt_oss", "deepseek3", "Q4_0"]
)
def test_a_model_gives_the_logits_of_the_reference(kernels, tmp_path, monkeypatch, family, layers):
    mac = Mac(tmp_path)
    model = tmp_path / "model.gguf"
    path = (
        wide("llama", 128).write_gguf(model, family) if family == "Q4_0" else FAMILIES[family]().write_gguf(model)
    )
    tokens = random_tokens(46)
    calls = [(0, tokens[:40], 8), (40, tokens[40:41], 1), (41, tokens[41:], 5)]
    expected = harness.replay(path, calls, "reference")
    settings = {"KERNELS": kernels, "DEVICES": 7, "VERSION": 14, "LOG": tmp_path / "calls"}
    for name, value in settings.items():
        monkeypatch.setenv(f"DOUBLE_{name}", str(value))
    monkeypatch.setenv("LD_LIBRARY_PATH", str(PLUGIN.parent))
    monkeypatch.setattr(harness, "PLUGINS", mac.folder)
    found = harness.replay(path, calls, "metal", gpu="Metal0", layers=layers)
    assert "BROKEN" not in (tmp_path / "calls").read_text()
    assert harness.distance(found, expected) < harness.TOLERANCES["blocks" if family == "Q4_0" else "f32"]
