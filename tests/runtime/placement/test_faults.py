"""Runs over several devices, and over faulty ones, must give the text that one sound device gives."""

import json
from pathlib import Path

import pytest

from support.tiny_models import gpt2, llama

pytestmark = pytest.mark.threads
SMALL = ["-c", 64]


@pytest.mark.parametrize("copy", [True, False])
@pytest.mark.parametrize("flags", [["-ts", "1,1,1"], ["-ts", "2,1,1", "-ub", 3, "-nkvo"], ["-ngl", 3, "-ub", 2]])
def test_a_split_model_gives_the_same_text(machine, right_text, flags, copy):
    three = machine("", "ops=3:60,async=0", decoys=["ops=5:70"], copy=copy)
    assert three.run(*SMALL, *flags).stdout == right_text
    assert three.devices.sessions()


def test_tied_and_sliced_weights_can_be_split_too(machine, tmp_path):
    model = gpt2(n_layer=3).write_folder(tmp_path / "gpt2")
    expected = machine(model=model).run("-dev", "Reference").stdout
    assert machine("", "", model=model).run("-ts", "1,1", "-ot", r"1\.attn_qkv\.weight$=CPU").stdout == expected


def test_streamed_weights_give_the_same_text(machine, tmp_path):
    wide = llama(num_hidden_layers=1, hidden_size=512, intermediate_size=1024).write_gguf(tmp_path / "wide.gguf")
    expected = machine(model=wide).run(*SMALL, "-n", 6).stdout
    fast = machine("transfer=1e13", "class=cpu,compute=1e9", model=wide)
    result = fast.run(*SMALL, "-n", 6, "-ngl", 0, "--disable-plugin", "cpu")
    assert result.stdout == expected
    assert "streamed in" in result.stderr
    assert fast.devices.total("Mock0", "upload_bytes") > 3 * 512 * 1024 * 4
    faulty = machine("transfer=1e13,wrong=MATMUL,driver=2", "class=cpu,compute=1e9", model=wide)
    result = faulty.run(*SMALL, "-n", 6, "-ngl", 0, "--disable-plugin", "cpu")
    assert result.stdout == expected
    assert "no longer streamed to Mock0" in result.stderr


def test_a_run_sums_up_and_warns_of_a_fallback_and_of_compiling(machine):
    said = machine("decline=ACTIVATE,compiling=1").run(*SMALL).stderr
    assert "Mock0 (mock): layers: 0-5, output; weights:" in said
    assert "warning: ACTIVATE falls back to CPU in 6 places (Mock0: it was told to decline ACTIVATE)" in said
    assert "compiling kernels" in said


OPS = ["MATMUL", "RMS_NORM", "ROPE", "SCATTER_ROWS", "ATTENTION", "ACTIVATE", "ADD", "GATHER_ROWS"]


@pytest.mark.parametrize("op", OPS)
def test_an_op_that_a_device_gets_wrong_is_routed_elsewhere(machine, right_text, op):
    result = machine(f"wrong={op}").run(*SMALL)
    assert result.stdout == right_text
    assert f"warning: {op} falls back to CPU" in result.stderr
    assert "self-test" in result.stderr


def test_without_the_self_test_that_device_would_spoil_the_text(machine, right_text):
    assert machine("wrong=ROPE").run(*SMALL, "--disable-plugin", "reference").stdout != right_text


def test_the_verdict_is_remembered_for_that_driver_and_shown_by_the_dry_run(machine):
    def fallbacks(each):
        return [fallback["op"] for fallback in each.plan()["steps"][0]["fallbacks"]]

    faulty = machine("wrong=ROPE,driver=1")
    assert fallbacks(faulty) == []
    faulty.run(*SMALL)
    first_sessions = len(faulty.devices.sessions())
    again = machine("wrong=ROPE,driver=1")
    assert fallbacks(again) == ["ROPE"]
    assert "ROPE falls back" in again.run(*SMALL).stderr
    assert len(again.devices.sessions()) == 2 < first_sessions
    assert fallbacks(machine("driver=2")) == []
    # The fault has passed, with the same driver.
    assert "falls back" not in machine("driver=1").run(*SMALL).stderr
    assert fallbacks(machine("driver=1")) == []


def test_the_reference_takes_what_the_only_device_gets_wrong(machine, right_text):
    result = machine("wrong=ACTIVATE").run(*SMALL, "--disable-plugin", "cpu")
    assert result.stdout == right_text
    assert "ACTIVATE falls back to Reference" in result.stderr


@pytest.mark.parametrize(
    ("mocks", "flags"),
    [
        (["die_at_position=20"], []),
        (["die_at_position=20,async=0", ""], ["-ngl", 99, "-ot", "ffn_up=Mock0"]),
        (["", "die_at_position=20"], ["-ts", "1,1"]),
        (["die_at_position=7", "die_at_position=30"], ["-ts", "1,1", "-ub", 2]),
        (["die=1"], []),
        (["fail=bind:1"], []),
    ],
)
def test_a_lost_device_is_left_behind(machine, right_text, mocks, flags):
    dying = machine(*mocks)
    result = dying.run(*SMALL, *flags)
    assert result.stdout == right_text
    assert result.stderr.count("going on without") == sum(bool(mock) for mock in mocks)
    dying.devices.sessions()


def test_with_require_gpu_a_loss_ends_the_reply_where_it_was(machine, right_text):
    result = machine("die_at_position=20").run(*SMALL, "--require-gpu", status=1)
    assert result.stdout and right_text.startswith(result.stdout)
    assert "the 20 tokens of the context are lost" in result.stderr


@pytest.mark.parametrize("settings", ["really=500K", "really=1K", "fail=pack:70"])
def test_running_out_of_memory_at_load_plans_anew(machine, right_text, settings):
    result = machine(settings).run(*SMALL)
    assert result.stdout == right_text
    assert "planning anew" in result.stderr or "going on without" in result.stderr


def test_a_device_that_has_less_than_it_says_still_gets_what_fits(machine):
    short = machine("really=600K")
    assert "planning anew" in short.run(*SMALL).stderr
    assert short.devices.sessions()[-1]["weight_bytes"] > 250 * 1024


def test_a_device_that_fails_after_its_self_test_is_left_behind(machine, right_text):
    machine("").run(*SMALL)
    result = machine("fail=bind:2").run(*SMALL)
    assert result.stdout == right_text
    assert "going on without Mock0 (Mock0: `bind`" in result.stderr


def test_the_trace_has_a_track_for_each_device_and_a_run_for_each_part(machine, tmp_path):
    path = tmp_path / "out" / "trace.json"
    path.parent.mkdir()
    machine("", "").run(*SMALL, "-ts", "1,1", "-n", 4, "--trace", path)
    assert list(path.parent.iterdir()) == [path]
    events = json.loads(path.read_text())["traceEvents"]
    tracks = {event["tid"]: event["args"]["name"] for event in events if event["name"] == "thread_name"}
    runs = sorted((event for event in events if event["name"] == "run"), key=lambda event: event["ts"])
    assert [tracks[event["tid"]] for event in runs] == ["CPU", "Mock1", "Mock0"] * 4
    assert all(event["ph"] == "X" and event["dur"] >= 0 for event in runs)
    assert {event["name"] for event in events if event["ph"] == "X"} == {"upload", "run", "download", "copy"}


def test_a_trace_that_cannot_be_written_is_an_error_before_loading(machine, tmp_path):
    assert "cannot write the trace" in machine().refusal("--trace", tmp_path / "absent" / "trace.json")


def test_chunks_of_a_prompt_are_on_two_devices_at_once(machine, right_text):
    """Mock1 has the first layers. Its second chunk and Mock0's first each wait for the other to begin."""
    flags = [*SMALL, "-ts", "1,1", "-ub", 4]
    machine("", "").run(*flags)
    assert machine("meet=1", "meet=2").run(*flags).stdout == right_text


@pytest.mark.oracle
def test_the_real_model_gives_one_devices_result_over_four_faulty_ones(machine):
    from huggingface_hub import snapshot_download

    real = snapshot_download("HuggingFaceTB/SmolLM2-135M-Instruct", allow_patterns=["*.json", "model.safetensors"])
    scored = ["-f", Path("/usr/share/common-licenses/GPL-3"), "-c", 32, "--chunks", 2, "-ub", 8, "--json"]
    alone = machine(model=real)
    # With the reference as the last device, every op is computed by the same code.
    four = ["-dev", "Mock0,Mock1,Decoy0,Decoy1,Reference", "--disable-plugin", "cpu", "-ts", "1,1,1,1"]
    split = machine("ops=1:70", "ops=2:70,async=0", decoys=["ops=3:70", ""], model=real)
    assert (
        split.tenon("perplexity", *scored, *four).stdout
        == alone.tenon("perplexity", *scored, "-dev", "Reference").stdout
    )
    assert {session["device"] for session in split.devices.sessions()} == {"Mock0", "Mock1", "Decoy0", "Decoy1"}

    expected = alone.run(*SMALL).stdout
    for fault, warning in [("wrong=ATTENTION", "self-test"), ("die_at_position=20", "going on without")]:
        result = machine(f"{fault},driver={fault[0]}", model=real).run(*SMALL)
        assert result.stdout == expected
        assert warning in result.stderr
