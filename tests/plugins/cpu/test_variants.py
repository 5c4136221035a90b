"""Which CPU plugin runs, on this processor and on emulated older ones."""

import json
import platform
import shutil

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
    [("qemu64", "cpu-baseline"), ("Nehalem", "cpu-baseline"), ("Haswell", "cpu-avx2")],
)
def test_a_processor_runs_a_model_on_the_best_variant_that_it_can(model, processor, plugin):
    result = emulated(processor, "run", "-m", model, "-p", "a few words", "-n", 2, "-t", 1, "-dev", "CPU")
    assert f"({plugin})" in result.stderr


@x86_only
@pytest.mark.parametrize(
    ("processor", "lack"), [("Nehalem", "AVX2"), ("Haswell,-fma", "FMA"), ("Haswell,-f16c", "F16C")]
)
def test_an_unusable_variant_names_what_the_processor_lacks(processor, lack):
    plugins = json.loads(emulated(processor, "devices", "--json").stdout)["plugins"]
    [verdict] = [plugin for plugin in plugins if plugin["path"].endswith("libtenon-cpu-avx2.so")]
    assert verdict["status"] == "unavailable"
    assert lack in verdict["reason"]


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


def same_bits(variant, type_number):
    found = json.loads(tenon("devices", "--json").stdout)["plugins"]
    if not any(plugin["name"] == variant and plugin["status"] != "unavailable" for plugin in found):
        pytest.skip(f"this processor cannot run {variant}")
    lines = run(program("cpu-same-bits"), PLUGINS / f"libtenon-{variant}.so", type_number).stdout.splitlines()
    assert [line for line in lines if not line.endswith(": same")] == []
    return {line.split("/")[0] for line in lines}


@pytest.mark.parametrize("variant", ["cpu-baseline", pytest.param("cpu-avx2", marks=pytest.mark.threads)])
def test_a_tokens_bits_depend_on_neither_its_batch_nor_the_threads(variant):
    assert {"ROUTE", "ROUTED_MATMUL", "CAUSAL_CONV", "SELECTIVE_SCAN", "ATTENTION", "chain"} <= same_bits(
        variant, 0
    )


CACHE_TYPES = ["F16", "BF16", "Q8_0", "Q4_0", "Q4_1", "Q5_0", "Q5_1", "IQ4_NL"]
ALWAYS_TRIED = [("cpu-baseline", "Q5_1"), ("cpu-avx2", "Q4_K"), ("cpu-avx2", "IQ4_NL")]


@pytest.mark.parametrize(
    ("variant", "kind"),
    [
        pytest.param(variant, kind, marks=[] if (variant, kind) in ALWAYS_TRIED else pytest.mark.oracle)
        for variant in ["cpu-baseline", "cpu-avx2"]
        for kind in [*CACHE_TYPES, "Q4_K", "Q5_K", "Q6_K", "MXFP4"]
    ],
)
def test_nor_do_they_with_weights_and_caches_of_other_types(variant, kind):
    cached = {"SCATTER_ROWS", "ATTENTION"} if kind in CACHE_TYPES else set()
    assert {"MATMUL", "ROUTED_MATMUL", "chain"} | cached <= same_bits(variant, GGUF_TYPES[kind])
