"""Which CPU plugin runs, on this processor and on emulated older ones."""

import json
import platform
import shutil
from pathlib import Path

import pytest

from support import BUILD, PLUGINS, TENON, program, run, tenon
from support.model_files import GGUF_TYPES
from support.toolchain import setting, tool

x86_only = pytest.mark.skipif(platform.machine() != "x86_64", reason="the variants are for x86-64")


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    path = tmp_path_factory.mktemp("variants") / "tiny.gguf"
    tenon("bench", "--shape", "tiny", "--type", "Q4_K_M", "--save", path)
    return path


def emulated(processor, *arguments):
    if setting("TENON_SANITIZE"):
        pytest.skip("QEMU cannot hold a sanitizer's shadow memory")
    return run(tool("qemu-x86_64"), "-cpu", processor, TENON, *arguments)


@x86_only
@pytest.mark.parametrize(
    ("processor", "plugin"),
    [("qemu64", "cpu-baseline"), ("Nehalem", "cpu-sse4"), ("Haswell", "cpu-avx2"), ("Haswell,-xsave", "cpu-sse4")],
)
def test_a_processor_runs_a_model_on_the_best_variant_that_it_can(model, processor, plugin):
    result = emulated(processor, "run", "-m", model, "-p", "a few words", "-n", 2, "-t", 1, "-dev", "CPU")
    assert f"({plugin})" in result.stderr


@x86_only
@pytest.mark.parametrize(
    ("processor", "lacks"),
    [
        ("qemu64", {"sse4": "SSSE3", "avx2": "AVX2"}),
        ("core2duo", {"sse4": "SSE4.1"}),
        ("Haswell", {"avxvnni": "AVX-VNNI", "avx512": "AVX-512F"}),
        ("Haswell,-fma", {"avx2": "FMA"}),
        ("Haswell,-f16c", {"avx2": "F16C"}),
        ("Haswell,-xsave", {"avx2": "AVX2, which the operating system has not enabled"}),
    ],
)
def test_an_unusable_variant_names_what_the_processor_lacks(processor, lacks):
    plugins = json.loads(emulated(processor, "devices", "--json").stdout)["plugins"]
    for variant, lack in lacks.items():
        [verdict] = [plugin for plugin in plugins if plugin["path"].endswith(f"libtenon-cpu-{variant}.so")]
        assert verdict["status"] == "unavailable"
        assert lack in verdict["reason"]


@x86_only
def test_the_variants_that_run_here_are_those_whose_features_linux_lists():
    avx2 = {"avx2", "fma", "f16c"}
    needs = {
        "cpu-baseline": set(),
        "cpu-sse4": {"ssse3", "sse4_1"},
        "cpu-avx2": avx2,
        "cpu-avxvnni": avx2 | {"avx_vnni"},
        "cpu-avx512": avx2 | {"avx512f", "avx512dq", "avx512bw", "avx512vl", "avx512_vnni"},
    }
    flags = set(Path("/proc/cpuinfo").read_text().split())
    usable = [name for name in needs if needs[name] <= flags and (PLUGINS / f"libtenon-{name}.so").exists()]
    statuses = {
        plugin["name"]: plugin["status"] for plugin in json.loads(tenon("devices", "--json").stdout)["plugins"]
    }
    assert {name for name in needs if statuses.get(name, "unavailable") != "unavailable"} == set(usable)
    assert statuses[usable[-1]] == "loaded"


@x86_only
def test_with_the_other_variants_deleted_the_baseline_runs(model, tmp_path):
    for folder in [TENON.parent, PLUGINS.parent]:
        shutil.copytree(folder, tmp_path / folder.relative_to(BUILD), symlinks=True)
    for plugin in (tmp_path / "lib/tenon").glob("libtenon-cpu-*.so"):
        if plugin.name != "libtenon-cpu-baseline.so":
            plugin.unlink()
    result = run(tmp_path / "bin/tenon", "run", "-m", model, "-p", "a few words", "-n", 2, "-dev", "CPU")
    assert "(cpu-baseline)" in result.stderr


@pytest.mark.threads
def test_threads_share_a_model_without_changing_its_text(model):
    texts = {
        tenon(
            "run", "-m", model, "-p", "a few words " * 4, "-n", 4, "--temp", 0, "--ignore-eos", "-t", count
        ).stdout
        for count in [1, 3]
    }
    assert len(texts) == 1
    assert texts != {""}


def path_of(variant):
    found = json.loads(tenon("devices", "--json").stdout)["plugins"]
    if not any(plugin["name"] == variant and plugin["status"] != "unavailable" for plugin in found):
        pytest.skip(f"{variant} is not built, or this processor cannot run it")
    return PLUGINS / f"libtenon-{variant}.so"


def same_bits(variant, type_number, *cases, env=None):
    lines = run(program("cpu-same-bits"), path_of(variant), type_number, *cases, env=env).stdout.splitlines()
    assert [line for line in lines if not line.endswith(": same")] == []
    return {line.split("/")[0] for line in lines}


# test_emulated.py has those that the processor may lack.
OTHERS = (
    ["cpu-sse4", "cpu-avxvnni", "cpu-avx512"]
    if platform.machine() == "x86_64"
    else ["cpu-neon", "cpu-dotprod", "cpu-i8mm"]
)


@pytest.mark.parametrize("variant", OTHERS)
def test_a_variant_passes_the_quick_check(variant):
    assert " 0 failed" in tenon("check", path_of(variant), "--quick").stdout


@pytest.mark.parametrize("variant", ["cpu-avx2", *OTHERS])
def test_the_products_of_every_packed_type_keep_their_bits(variant):
    for kind in [*CACHE_TYPES, *WEIGHT_TYPES]:
        assert same_bits(variant, GGUF_TYPES[kind], "MATMUL/short-last-slice") == {"MATMUL"}


@pytest.mark.threads
def test_three_numa_nodes_share_the_products_and_change_no_bit():
    nodes = {"HWLOC_SYNTHETIC": "package:3 [numa] core:1 pu:1"}
    cases = ["MATMUL/odd", "MATMUL/tall", "ROUTED_MATMUL/row-each", "chain/gated"]
    assert same_bits("cpu-avx2", GGUF_TYPES["Q4_0"], *cases, env=nodes) == {"MATMUL", "ROUTED_MATMUL", "chain"}
    result = tenon("check", "--quick", "-dev", "CPU", "--filter", "MATMUL/F32,MATMUL/Q4_K", env=nodes)
    assert " 0 failed" in result.stdout


@pytest.mark.parametrize("variant", ["cpu-baseline", pytest.param("cpu-avx2", marks=pytest.mark.threads)])
def test_a_tokens_bits_depend_on_neither_its_batch_nor_the_threads(variant):
    assert {"ROUTE", "ROUTED_MATMUL", "CAUSAL_CONV", "SELECTIVE_SCAN", "ATTENTION", "chain"} <= same_bits(
        variant, 0
    )


CACHE_TYPES = ["F16", "BF16", "Q8_0", "Q4_0", "Q4_1", "Q5_0", "Q5_1", "IQ4_NL"]
WEIGHT_TYPES = ["Q2_K", "Q3_K", "Q4_K", "Q5_K", "Q6_K", "IQ4_XS", "IQ3_XXS", "IQ3_S", "MXFP4", "IQ2_XS"]
ALWAYS_TRIED = [("cpu-baseline", "Q5_1"), ("cpu-avx2", "Q4_K"), ("cpu-avx2", "IQ4_NL")]


@pytest.mark.parametrize(
    ("variant", "kind"),
    [
        pytest.param(variant, kind, marks=[] if (variant, kind) in ALWAYS_TRIED else pytest.mark.slow)
        for variant in ["cpu-baseline", "cpu-avx2"]
        for kind in [*CACHE_TYPES, *WEIGHT_TYPES]
    ],
)
def test_a_tokens_bits_depend_on_neither_batch_nor_threads_with_other_types(variant, kind):
    cached = {"SCATTER_ROWS", "ATTENTION"} if kind in CACHE_TYPES else set()
    assert {"MATMUL", "ROUTED_MATMUL", "chain"} | cached <= same_bits(variant, GGUF_TYPES[kind])
