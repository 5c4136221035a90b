"""Each allocation and each call into a plugin fails in turn. fail_in_turn.c says what must hold afterwards."""

import os
from collections import Counter

import pytest
from runtime.models.test_adapters import factors, write_peft

from support import program, run
from support.mock_devices import MOCK
from support.tiny_models import llama
from support.tiny_models.narrow import NARROW, narrow_models

TWO_MOCKS = {"plugin": MOCK, "devices": "Mock0,Mock1", "split": "1,1"}
PAGED, WINDOWED, RECURRENT = narrow_models()
WORKING = {"prompt", "decode", "save", "save_file"}


def failed_steps(folder, env=None, **arguments):
    """How often each step of the story failed."""
    words = [f"{name}={value}" for name, value in {"saved": folder / "saved", **arguments}.items()]
    env = {"HWLOC_PLUGINS_PATH": "", **(env or {})}
    return Counter(run(program("fail-in-turn"), *words, env=env).stdout.split())


def on_the_cpu(folder):
    return {"model": PAGED.write_gguf(folder / "model.gguf"), "devices": "CPU"}


def on_two_devices(folder):
    return {"model": WINDOWED.write_gguf(folder / "model.gguf", parts=2), **TWO_MOCKS}


def recurrent_with_an_adapter(folder):
    adapter = write_peft(folder / "adapter", factors(RECURRENT, targets="q_proj"))
    return {"model": RECURRENT.write_gguf(folder / "model.gguf"), "adapter": adapter, "devices": "Reference"}


def from_a_folder(folder):
    return {"model": PAGED.write_folder(folder / "model", shards=2), "devices": "Reference"}


@pytest.mark.parametrize("every", [23, pytest.param(1, marks=pytest.mark.slow)])
@pytest.mark.parametrize("story", [on_the_cpu, on_two_devices, recurrent_with_an_adapter, from_a_folder])
def test_any_allocation_of_loading_decoding_and_saving_may_fail(tmp_path, story, every):
    steps = failed_steps(tmp_path, **story(tmp_path), every=every)
    assert set(steps) >= {"open", "create", "save"}
    assert every > 1 or set(steps) >= {"tokenizer", "tokenize", "save_file", "restore_file"}


@pytest.mark.slow
def test_an_allocation_that_fails_in_the_self_test_is_no_verdict_on_the_device(tmp_path):
    """With nowhere to keep notes, each load tests the devices anew."""
    story = on_the_cpu(tmp_path)
    remembering = failed_steps(tmp_path, **story, every=41)
    forgetting = failed_steps(tmp_path, {"TENON_CACHE_DIR": os.devnull}, **story, every=41)
    assert forgetting["load"] > 2 * remembering["load"]


@pytest.mark.parametrize("every", [47, pytest.param(1, marks=pytest.mark.slow)])
def test_any_allocation_of_converting_may_fail(tmp_path, every):
    model = llama(**NARROW | {"hidden_size": 32}, num_hidden_layers=1).write_folder(tmp_path / "model")
    steps = failed_steps(tmp_path, model=model, convert=1, every=every)
    assert steps["convert"] > 10
    assert every > 1 or steps["save_model"]


# A function of the plugin, and the steps that it fails. Loading goes on without the device, so those fail none.
CALLS = {
    "describe": {"registry", "create"},
    **dict.fromkeys(["open", "supports", "lay_out", "compile"], {"create"}),
    **dict.fromkeys(["pack", "create_buffer", "bind"], {"none"}),
    **dict.fromkeys(["upload", "run", "wait"], WORKING | {"restore_file"}),
    "download": WORKING,
    "copy": {"prompt", "decode"},
}


@pytest.mark.parametrize(
    "model", [RECURRENT, pytest.param(WINDOWED, marks=pytest.mark.slow)], ids=["lfm2", "gemma2"]
)
@pytest.mark.parametrize("call", CALLS)
def test_any_call_into_a_plugin_may_fail(tmp_path, call, model):
    every = 7 if call == "supports" and model is RECURRENT else 1
    path = model.write_gguf(tmp_path / "model.gguf")
    assert set(failed_steps(tmp_path, model=path, **TWO_MOCKS, call=call, every=every)) >= CALLS[call]
