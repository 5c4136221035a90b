"""Which CPU plugin runs, on this processor and on emulated older ones."""

import json
import platform
import shutil

import pytest

from support import BUILD, PLUGINS, TENON, run, tenon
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
