"""Where a model goes with and without flags."""

import json
import shlex

import pytest

from support.tiny_models import llama

KIB = 1024
LAYER = 4 * (2 * 64 * 64 + 2 * 32 * 64 + 3 * 96 * 64)
OUTPUT = 4 * 261 * 64
SMALL = ["-c", 64]


def test_a_model_that_fits_goes_whole_to_the_best_device_alone(machine):
    plan = machine("class=integrated", "", "").plan()
    assert {name: device["layers"] for name, device in plan["devices"].items()} == {
        "Mock1": 7, "Mock2": 0, "Mock0": 0, "CPU": 0,
    }  # fmt: skip
    assert plan["context_length"] == 16384
    assert plan["said"] == ""
    assert [split["device"] for split in plan["steps"][0]["splits"]] == ["Mock1"]


def test_the_embeddings_are_the_last_to_get_a_place_on_the_gpu(machine):
    def splits(settings, *flags):
        plan = machine(settings).plan(*SMALL, *flags)
        assert (plan["devices"]["Mock0"]["layers"], plan["said"]) == (7, "")
        return [split["device"] for split in plan["steps"][0]["splits"]]

    whole = machine("").plan(*SMALL)["devices"]["Mock0"]["total_bytes"]
    assert splits("", "--device-memory", f"Mock0={whole}B") == ["Mock0"]
    assert splits("", "--device-memory", f"Mock0={whole - 1}B") == ["CPU", "Mock0"]
    assert splits("", "-ot", "token_embd=CPU") == ["CPU", "Mock0"]


def test_devices_fill_in_order_and_each_cut_is_crossed_once(machine):
    plan = machine("memory=500K", "memory=400K").plan(*SMALL, "--fit-target", 0, "--no-op-offload")
    first, second, cpu = plan["devices"].values()
    assert first["layers"] >= 3 and second["layers"] >= 2
    assert first["layers"] + second["layers"] + cpu["layers"] == 7
    for device in (first, second):
        assert device["total_bytes"] <= device["budget_bytes"] < device["total_bytes"] + LAYER + 16 * KIB
    assert [split["device"] for split in plan["steps"][0]["splits"]] == ["CPU", "Mock1", "Mock0"]
    assert f"{cpu['layers']} of the 7 layers run on the CPU" in plan["said"]


def test_the_default_context_is_shortened_before_any_layer_leaves(machine):
    plan = machine("memory=8M").plan("--fit-target", 0)
    device = plan["devices"]["Mock0"]
    assert device["layers"] == 7
    assert 4096 < plan["context_length"] < 16384
    assert 0 <= 8 * KIB * KIB - device["total_bytes"] < 256 * 6 * 128 + KIB
    assert f"shortened from 16384 to {plan['context_length']} tokens" in plan["said"]


def test_layers_leave_before_the_context_goes_under_4096(machine):
    plan = machine("memory=3M").plan("--fit-target", 0)
    assert plan["context_length"] >= 4096
    assert 0 < plan["devices"]["Mock0"]["layers"] < 7


def test_a_context_that_was_asked_for_is_kept(machine):
    plan = machine("memory=8M").plan("-c", 16384)
    assert plan["context_length"] == 16384
    assert 0 < plan["devices"]["Mock0"]["layers"] < 7


@pytest.mark.parametrize(
    ("memory", "flags", "margin"),
    [
        ("20M", [], 2 << 20),
        ("80G", [], 1 << 30),
        ("20M", ["-fitt", 3], 3 << 20),
        ("20M", ["--fit-target=1.5k"], 1536),
    ],
)
def test_the_margin_is_stated_and_left_free(machine, memory, flags, margin):
    device = machine(f"memory={memory}").plan(*flags)["devices"]["Mock0"]
    assert device["margin_bytes"] == margin
    assert device["total_bytes"] <= device["budget_bytes"] == device["free_bytes"] - margin


def test_device_memory_limits_a_device(machine):
    device = machine("").plan(*SMALL, "--device-memory", "mock0=400KiB")["devices"]["Mock0"]
    assert device["total_bytes"] <= device["budget_bytes"] == 400 * KIB
    assert 0 < device["layers"] < 7


@pytest.mark.parametrize(
    ("flags", "expected"),
    [
        (["-ngl", 3], [3, 0, 4]),
        (["-ngl", 0], [0, 0, 7]),
        (["-ngl", 999], [7, 0, 0]),
        (["-ngl", "ALL", "-ts", "0,1"], [0, 7, 0]),
        (["-ts", "5,2"], [5, 2, 0]),
        (["-ts", "0.75/0.25", "-ngl", 4], [3, 1, 3]),
        (["-dev", "mock0,MOCK1,cpu", "-ts", "1,1,1"], [2, 3, 2]),
    ],
)
def test_ngl_and_ts_deal_the_layers(machine, flags, expected):
    assert list(machine("", "").layers(*flags).values()) == expected


def test_the_fit_works_around_ts(machine):
    layers = machine("", "memory=390K").layers(*SMALL, "-ts", "1,1", "-fitt", 0, "--no-op-offload")
    assert layers == {"Mock0": 3, "Mock1": 2, "CPU": 2}


def test_ot_moves_what_it_matches_and_the_first_pattern_wins(machine):
    plan = machine("", "").plan("-ot", r"blk\.[01]{1,2}\.ffn_up=cpu,ffn_up=Mock1", "-ot", r"^output\.weight$=CPU")
    moved = {
        item: [(each["weight"], each["device"]) for each in found] for item, found in plan["overrides"].items()
    }
    assert moved == {
        r"blk\.[01]{1,2}\.ffn_up=cpu": [(f"blk.{n}.ffn_up.weight", "CPU") for n in (0, 1)],
        "ffn_up=Mock1": [(f"blk.{n}.ffn_up.weight", "Mock1") for n in (2, 3, 4, 5)],
        r"^output\.weight$=CPU": [("output.weight", "CPU")],
    }


def test_the_fit_uses_the_room_that_ot_frees(machine):
    small = machine("memory=600K")
    assert small.layers(*SMALL)["Mock0"] < 7
    assert small.layers(*SMALL, "-ot", "ffn_(up|gate|down)=CPU", "--no-op-offload")["Mock0"] == 7


def test_nkvo_keeps_the_cache_on_the_cpu(machine):
    devices = machine("").plan("-nkvo")["devices"]
    assert devices["Mock0"]["cache_bytes"] == 0
    assert devices["Mock0"]["weight_bytes"] > 6 * LAYER
    assert devices["CPU"]["cache_bytes"] == 6 * 128 * 16384


@pytest.mark.parametrize(
    ("variables", "flags"),
    [
        ({"TENON_N_GPU_LAYERS": 2, "TENON_NO_KV_OFFLOAD": "true"}, ["-ngl", 2, "-nkvo"]),
        ({"TENON_NGL": 4, "TENON_TENSOR_SPLIT": "1,3", "TENON_NKVO": 0}, ["-ngl", 4, "-ts", "1,3"]),
        ({"TENON_DEVICE": "mock1", "TENON_OVERRIDE_TENSOR": "attn_q=CPU"}, ["-dev", "Mock1", "-ot", "attn_q=CPU"]),
        (
            {"TENON_DEVICE_MEMORY": "Mock0=1M,Mock1=2M"},
            ["--device-memory", "Mock0=1M", "--device-memory", "Mock1=2M"],
        ),
    ],
)
def test_a_variable_does_what_its_flag_does_and_the_flag_wins(machine, variables, flags):
    both = machine("", "")
    by_flags = both.plan(*flags)["flags"]
    assert both.plan(env=variables)["flags"] == by_flags != both.plan()["flags"]
    assert both.plan(*flags, env=dict.fromkeys(variables.keys() - {"TENON_NKVO"}, "nonsense"))["flags"] == by_flags


def test_a_bad_variable_is_named(machine):
    assert "TENON_REQUIRE_GPU" in machine().tenon("plan", env={"TENON_REQUIRE_GPU": "maybe"}, status=2).stderr


@pytest.mark.parametrize("flags", [[], ["-nkvo"], ["-ot", "blk.5.attn_q|it's=CPU"], ["-ctk", "f32", "-ts", "1,2"]])
def test_the_printed_flags_give_the_same_plan_on_larger_devices(machine, flags):
    def essence(plan):
        return plan["steps"], [(device["layers"], device["total_bytes"]) for device in plan["devices"].values()]

    small = machine("memory=1500K", "memory=2M")
    first = small.plan(*flags)
    printed = shlex.split(small.tenon("plan", "--flags", "-ub", 32, *flags).stdout)
    assert essence(machine("", "").plan(*printed)) == essence(first)


@pytest.mark.parametrize("flags", [[], ["-ts", "1,1"], ["-nkvo"], ["-ngl", 2]])
def test_the_plans_bytes_are_what_loading_requests(machine, flags):
    both = machine("memory=600K,transfer=1e13", "decline=ROPE")
    flags = [*flags, *SMALL, "-ub", 32, "-ctk", "f32", "-ctv", "f32"]
    planned = both.plan(*flags)["devices"]
    assert both.devices.sessions() == []
    both.run(*flags)
    for name in ("Mock0", "Mock1"):
        requested = [[s["weight_bytes"], s["state_bytes"], s["buffer_bytes"]] for s in both.devices.sessions(name)]
        expected = [planned[name][key] for key in ("weight_bytes", "cache_bytes", "work_bytes")]
        assert (requested[-1] if requested else [0, 0, 0]) == expected
    assert planned["Mock0"]["total_bytes"] > 0


def test_large_steps_stream_weights_only_over_a_link_that_pays(machine, tmp_path):
    wide = llama(num_hidden_layers=1, hidden_size=1024, intermediate_size=2048).write_gguf(tmp_path / "wide.gguf")

    def streamed(settings, *flags):
        host = "class=cpu,compute=5e11,bandwidth=4e10"
        plan = machine(settings, host, model=wide).plan("--disable-plugin", "cpu", "-ngl", 0, "-ub", 512, *flags)
        return [any(split["cause"] == "streamed" for split in step["splits"]) for step in plan["steps"]]

    # At 12 GB/s an F32 weight takes as long to send as the host needs for 83 tokens.
    assert streamed("transfer=12e9") == [False] * 5 + [True]
    assert streamed("transfer=1e9") == streamed("nostream=1") == streamed("", "--no-op-offload") == [False] * 6


def test_a_model_larger_than_memory_runs_from_the_file(machine, right_text):
    tight = ["-c", 64, "-ub", 8, "-t", 1, "--device-memory", "CPU=400K"]
    cpu = machine().plan(*tight)["devices"]["CPU"]
    assert cpu["mapped_bytes"] >= 6 * LAYER + OUTPUT
    assert cpu["total_bytes"] - cpu["mapped_bytes"] <= 400 * KIB
    again = machine().plan(*shlex.split(machine().plan(*tight)["flags"]), "-t", 1)["devices"]["CPU"]
    assert again["mapped_bytes"] == cpu["mapped_bytes"]
    assert machine().run(*tight).stdout == right_text


def test_a_shorter_context_is_taken_if_it_keeps_the_weights_packed(machine):
    flags = ["-t", 1, "--device-memory", "CPU=3M"]
    if machine().plan(*flags, *SMALL)["devices"]["CPU"]["mapped_bytes"] > LAYER:
        pytest.skip("this machine's CPU plugin packs no weights")
    plan = machine().plan(*flags)
    assert 1024 <= plan["context_length"] < 4096
    assert plan["devices"]["CPU"]["mapped_bytes"] < LAYER


@pytest.mark.parametrize("flags", [[], ["-ngl", 99], ["-ts", "1,0"]])
@pytest.mark.parametrize("op", ["MATMUL", "ATTENTION"])
def test_a_fallback_passes_over_a_device_with_no_room_for_it(machine, op, flags):
    plan = machine(f"decline={op}", "memory=100K").plan(*flags)
    assert {fallback["device"] for fallback in plan["steps"][0]["fallbacks"]} == {"CPU"}
    assert plan["context_length"] == 16384


def test_steps_shrink_to_fit_a_devices_largest_buffer(machine, right_text):
    result = machine("largest=400K").run("-c", 512)
    assert result.stdout == right_text
    assert "-ub is lowered from 512 to" in result.stderr
    assert "Mock0 (mock): layers: 0-5, output" in result.stderr


def test_what_fits_nowhere_is_refused_with_the_shortfall_and_a_context_that_fits(machine):
    message = machine().refusal("-c", 16384, "-t", 1, "-ub", 8, "--device-memory", "CPU=4M")
    assert "CPU is short of 8." in message
    shorter = message.split("-c ")[1].split(";")[0]
    assert 4096 < int(shorter) < 16384
    assert machine().plan("-c", shorter, "-t", 1, "-ub", 8, "--device-memory", "CPU=4M")["context_length"] == int(
        shorter
    )


def test_too_many_pinned_layers_are_refused_before_loading_with_a_number_that_fits(machine):
    small = machine("memory=500K")
    message = small.refusal(*SMALL, "-ub", 32, "-ngl", 99)
    assert "Mock0 is short of" in message
    assert small.devices.sessions() == []
    most = int(message.split("-ngl ")[1].split()[0])
    assert small.layers(*SMALL, "-ngl", most)["Mock0"] == most
    small.refusal(*SMALL, "-ub", 32, "-ngl", most + 1)


def test_require_gpu_refuses_what_would_end_on_the_cpu(machine):
    assert "there is no GPU" in machine().refusal("--require-gpu")
    assert "of the 7 layers fit" in machine("memory=500K").refusal("--require-gpu")
    assert "MATMUL on blk.0.attn_q.weight would fall back" in machine("decline=MATMUL").refusal("--require-gpu")
    assert "-ngl" not in machine("memory=5K").refusal("--require-gpu")
    assert machine("memory=500K").layers(*SMALL, "--require-gpu", "-ngl", 2)["Mock0"] == 2


def test_flags_that_can_do_nothing_say_so(machine):
    said = machine().plan("-ngl", 99, "--cpu-moe")["said"]
    assert "-ngl has no effect" in said and "no experts" in said


@pytest.mark.parametrize(
    ("flags", "status", "words"),
    [
        (["-dev", "CUDA7"], 1, "Mock0, CPU"),
        (["-ot", "ffn_up=CUDA7"], 1, "Mock0, CPU"),
        (["--device-memory", "CUDA7=1G"], 1, "Mock0, CPU"),
        (["-ot", "ffn_upp=CPU"], 1, '"ffn_upp=CPU" matches no weight'),
        (["-ot", "ffn_(up=CPU"], 2, "malformed at character 7"),
        (["-ot", "ffn_up"], 2, "PATTERN=DEVICE"),
        (["-ngl", "many"], 2, '"many"'),
        (["-ts", "1,x"], 2, '"1,x"'),
        (["-ts", "1,1"], 2, "more proportions than the 1 device"),
        (["--device-memory", "Mock0=lots"], 2, '"lots" is not a size'),
        (["--device-memory", "4G"], 2, "DEVICE=SIZE"),
        (["--fit-target", "-5"], 2, '"-5" is not a size'),
        (["--json", "--dot"], 2, "choose one"),
    ],
)
def test_a_bad_flag_is_named(machine, flags, status, words):
    assert words in machine("").tenon("plan", *flags, status=status).stderr


def test_the_table_and_the_graph_give_each_split_its_op_and_reason(machine):
    both = machine("decline=ROPE")
    table, dot = (both.tenon("plan", "-ot", "blk.2.ffn_up=CPU", *flags).stdout for flags in (["-v"], ["--dot"]))
    assert "ROPE falls back to CPU in 12 places: Mock0: it was told to decline ROPE" in table
    assert "-ot blk.2.ffn_up=CPU places 24.0 KiB" in table
    assert "0-5, output" in table
    assert dot.startswith("digraph") and dot.count("{") == dot.count("}")
    assert dot.count("decline ROPE") % 6 == 0 < dot.count("decline ROPE")


def test_list_devices_needs_no_model(machine):
    listing = machine("", model="absent.gguf").tenon("plan", "--list-devices", "--json").stdout
    assert [device["name"] for device in json.loads(listing)["devices"]][:2] == ["Mock0", "CPU"]
