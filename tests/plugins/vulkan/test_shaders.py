"""The shaders, on lavapipe."""

import json

import pytest
from plugins.gpu.test_kernels import passed
from plugins.gpu.test_parity import calls
from runtime.models.harness import TOLERANCES, distance, folder_with_only, logits, replay

from support import PLUGINS, tenon
from support.tiny_models import FAMILIES, bert, random_tokens, wide

ON_VULKAN = {"plugin": "vulkan", "gpu": "Vulkan0"}
NOT_LARGE = "!big-,!many-tiles,!/full"
UNIT_TYPES = ["Q4_0", "Q4_1", "Q5_0", "Q5_1", "Q8_0", "Q4_K", "Q5_K", "Q6_K", "IQ4_NL", "MXFP4"]


def cases(pattern, *types):
    return [pattern.format(each) for each in types]


# Compiling takes lavapipe far longer than computing, so each share has few pipelines. Between them they hold every
# op, weight type, cache type and kernel but those of matrices.
NOT_LONG = "!/round,!best-logit,!32-sequences,!-up-to-16"
SHARES = {
    (4, "subgroups,dots"): [
        *["NORM/F32/odd", "ROUTE/F32/ties", "ATTENTION/F16/ragged"],
        *["MATMUL/Q6_K/small-batch", "MATMUL/Q4_K/many-tokens", "chain/Q5_1/gated-one-token"],
    ],
    (8, "subgroups,fp16"): [
        *["abi/", "GATHER_ROWS/", "/paged-one-token"],
        *cases("{}/F32/", "ADD", "MUL", "NORM", "ACTIVATE", "ROPE", "ROUTE", "COMBINE", "SCALE", "SLICE", "JOIN"),
        *cases("{}/F32/", "CAUSAL_CONV", "SELECTIVE_SCAN", "DELTA_SCAN"),
        *["MATMUL/Q4_0/small-batch", "MATMUL/Q4_0/per-head", "ATTENTION/F32/ragged"],
    ],
    (16, "subgroups"): [
        "NORM/F32/odd",
        "ROUTE/F32/ties",
        "ATTENTION/Q8_0/stale-one-token",
        "chain/Q8_0/gated-one-token",
    ],
    (8, "none"): ["NORM/F32/odd", "ROUTE/F32/ties", "MATMUL/F32/small-batch"],
}


def description():
    found = json.loads(tenon("devices", "--json").stdout)["devices"]
    return next(each["description"] for each in found if each["name"] == "Vulkan0")


def check(*flags):
    """The names of the cases, which all passed."""
    result = tenon("check", "-dev", "Vulkan0", "--json", "--timeout", 900, *flags, timeout=3600)
    assert passed(result) > 0
    return [case["name"] for case in json.loads(result.stdout)["devices"][0]["cases"]]


def passes(wanted, unwanted):
    """The cases with those in their names pass, and there are some for each."""
    names = check("--filter", ",".join([*wanted, NOT_LARGE, unwanted]))
    assert [part for part in wanted if not any(part in name for name in names)] == []


@pytest.mark.parametrize(("width", "features"), SHARES)
def test_a_share_of_the_conformance_suite_passes(lavapipe, monkeypatch, width, features):
    lavapipe(width)
    monkeypatch.setenv("TENON_VULKAN_FEATURES", features)
    assert (f"subgroups of {width}" in description()) == ("subgroups" in features)
    passes(SHARES[width, features], NOT_LONG)


@pytest.mark.slow
def test_the_quick_suite_passes_but_for_its_products(lavapipe):
    """Those need a pipeline for each type and size of step, and the next tests choose among them."""
    assert len(check("--quick", "--filter", "!MATMUL/,!chain/")) > 200


@pytest.mark.slow
@pytest.mark.parametrize("case", ["/tiles-up-to-64", "/tiles-up-to-1,!-16"], ids=["tiles", "one token"])
def test_products_of_each_type_pass(lavapipe, case):
    assert len(check("--filter", case)) > 25


@pytest.mark.slow
def test_edges_experts_and_chains_pass(lavapipe):
    """In few types, whose pipelines they share."""
    edges = ["MATMUL/Q4_0/short-last-slice", "MATMUL/Q4_0/extreme", "MATMUL/F32/odd", "MATMUL/F16/misaligned"]
    experts = ["MATMUL/Q4_0/few-experts-up-to-64", "ROUTED_MATMUL/F16/bias", "ROUTED_MATMUL/F16/per-head"]
    chains = cases("chain/Q4_0/{}", "attention-biased", "attention-one-token", "gated-clamped", "gated-one-token")
    chains += cases("chain/Q4_0/{}", "experts-biased", "gemma-attention", "mamba2", "plain-hidden")
    passes([*edges, *experts, *chains], "!bias-up-to,!head-up-to")


@pytest.mark.slow
@pytest.mark.parametrize("width", [4, 16])
def test_other_widths_pass_with_integer_dots(lavapipe, monkeypatch, width):
    lavapipe(width)
    monkeypatch.setenv("TENON_VULKAN_FEATURES", "subgroups,dots")
    types = UNIT_TYPES[width // 16 :: 2]
    products = cases("MATMUL/{}/short-last-slice", *types) + cases("MATMUL/{}/small-batch", *types)
    attention = cases(
        "ATTENTION/F16/{}", "ragged", "sinks-one-token", "heads-of-128-up-to-16", "heads-of-256-up-to-64"
    )
    passes(
        [*products, f"MATMUL/{types[0]}/few-experts-up-to-64", "NORM/F32/", "ROUTE/F32/", *attention], "!best-logit"
    )


@pytest.mark.slow
def test_cooperative_matrices_pass(lavapipe):
    if "x8 matrices" not in description():
        pytest.skip("the plugin or this lavapipe has no cooperative matrices")
    wanted = [
        *cases("MATMUL/{}/short-last-slice", "Q4_0", "Q6_K", "IQ3_XXS"),
        *["MATMUL/F16/bias", "ROUTED_MATMUL/Q4_K/few-experts-up-to-512", "chain/Q4_K/gated-up-to-512"],
        *cases("ATTENTION/F16/{}", "stale", "sinks-up-to-512", "heads-of-128-up-to-512"),
        "ATTENTION/Q8_0/ragged",
    ]
    passes(wanted, "!one-token,!ROUTED_MATMUL/F16")


@pytest.mark.parametrize("family", [each for each in FAMILIES if each != "bert"])
def test_a_family_gives_the_logits_of_the_cpu(lavapipe, trusted_shaders, tmp_path, family):
    path = FAMILIES[family]().write_gguf(tmp_path / "model.gguf")
    assert distance(replay(path, calls(20), step=32, **ON_VULKAN), replay(path, calls(20))) < TOLERANCES["f32"]


def test_an_encoder_gives_the_embeddings_of_the_cpu(lavapipe, tmp_path):
    path, tokens = bert().write_gguf(tmp_path / "model.gguf"), random_tokens(40)
    assert distance(logits(path, tokens, **ON_VULKAN), logits(path, tokens)) < TOLERANCES["f32"]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("family", "kind", "features"), [("llama", "Q4_0", "subgroups,dots"), ("qwen3moe", "Q4_K", "")]
)
def test_block_weights_give_the_logits_of_the_reference(lavapipe, monkeypatch, tmp_path, family, kind, features):
    monkeypatch.setenv("TENON_VULKAN_FEATURES", features)
    path = wide(family, 128, num_hidden_layers=2).write_gguf(tmp_path / "model.gguf", kind)
    found, expected = (replay(path, calls(75), keys="f16", **side) for side in [ON_VULKAN, {"plugin": "reference"}])
    assert distance(found, expected) < TOLERANCES["blocks"]


@pytest.mark.slow
def test_deterministic_logits_do_not_depend_on_the_size_of_the_steps(lavapipe, tmp_path, monkeypatch):
    monkeypatch.setenv("DUMP_DETERMINISTIC", "1")
    path, tokens = wide("llama", 128).write_gguf(tmp_path / "model.gguf", "Q4_0"), random_tokens(30)
    parts = [(start, tokens[start:end], end - start) for start, end in [(0, 20), (20, 21), (21, 30)]]
    assert (replay(path, parts, keys="f16", **ON_VULKAN) == logits(path, tokens, keys="f16", **ON_VULKAN)).all()


@pytest.mark.slow
def test_a_table_past_the_range_of_a_storage_buffer_is_read_to_its_end(lavapipe, tmp_path):
    model = wide("llama", num_hidden_layers=1, vocab_size=140_000, tie_word_embeddings=True)
    assert max(values.nbytes for values in model.tensors.values()) > 128 << 20
    path, script = model.write_gguf(tmp_path / "model.gguf"), [(0, [139_999], 1), (1, [3], 1)]
    assert distance(replay(path, script, **ON_VULKAN), replay(path, script)) < TOLERANCES["f32"]


@pytest.mark.oracle
@pytest.mark.parametrize("devices", [["Vulkan0"], ["Vulkan0,OpenCL0,CPU", "-ts", "1,1,1"]], ids=["alone", "split"])
def test_the_real_model_writes_sense(lavapipe, devices):
    others = ["opencl", "cpu-baseline"] if len(devices) > 1 else []
    if others and not (PLUGINS / "libtenon-opencl.so").exists():
        pytest.skip("the OpenCL plugin is not built")
    prompt = "<|im_start|>user\nWhat is the capital of France?<|im_end|>\n<|im_start|>assistant\n"
    reply = ["run", "-hf", "HuggingFaceTB/SmolLM2-135M-Instruct", "--raw", "-p", prompt, "--temp", 0, "-n", 6]
    with folder_with_only("vulkan", *others) as folder:
        assert "is Paris" in tenon(*reply, "--plugin-dir", folder, "-dev", *devices).stdout
