"""The logits of tiny models, against those recorded from `transformers`."""

import re

import numpy as np
import pytest
from runtime.models.cases import CASES, FOLDER_ONLY, POSITIONS, TOKENS, error, golden, make, recorded_part
from runtime.models.golden import logits_by_transformers
from runtime.models.harness import ALL_PLUGINS, TOLERANCES, distance, logits, replay

from support.tiny_models import FAMILIES, FLOATS, WINDOW

DECODERS = [family for family in FAMILIES if family != "bert"]


def plugins(usual):
    """For what does not depend on the plugin, one is enough by default."""
    return [pytest.param(plugin, marks=[pytest.mark.slow] * (plugin != usual)) for plugin in ALL_PLUGINS]


SCALED = ["llama-linear", "llama-llama3", "llama-yarn"]


@pytest.mark.parametrize(
    ("case", "plugin"),
    [
        pytest.param(case, plugin, marks=[pytest.mark.slow] * (plugin == "reference" and case not in FAMILIES))
        for case in CASES
        for plugin in ALL_PLUGINS
    ],
)
def test_a_folder_gives_the_golden_logits(tmp_path, case, plugin):
    assert error(make(case).write_folder(tmp_path), case, plugin) < TOLERANCES["f32"]


@pytest.mark.parametrize("plugin", plugins("cpu-baseline"))
@pytest.mark.parametrize("case", [case for case in CASES if case not in FOLDER_ONLY])
def test_a_gguf_gives_the_golden_logits(tmp_path, case, plugin):
    assert error(make(case).write_gguf(tmp_path / "model.gguf"), case, plugin) < TOLERANCES["f32"]


@pytest.mark.parametrize("plugin", ALL_PLUGINS)
@pytest.mark.parametrize("kind", FLOATS)
@pytest.mark.parametrize("case", ["llama-biased", "llama-odd-widths", "gpt2"])
def test_shards_and_parts_of_each_float_type_give_the_golden_logits(tmp_path, case, kind, plugin):
    model = make(case)
    for path in model.write_folder(tmp_path, kind, shards=3), model.write_gguf(tmp_path / "m.gguf", kind, parts=3):
        assert error(path, case, plugin) < TOLERANCES["f32"], path


@pytest.mark.parametrize("plugin", ALL_PLUGINS)
@pytest.mark.parametrize(
    ("keys", "values", "coarsest"),
    [("f16", "f16", "f16"), ("bf16", "bf16", "bf16"), ("f32", "f16", "f16"), ("bf16", "f32", "bf16")],
)
@pytest.mark.parametrize("case", ["llama", "llama-odd-widths", "gpt2"])
def test_a_16_bit_cache_costs_a_little_accuracy(tmp_path, case, keys, values, coarsest, plugin):
    found = error(make(case).write_folder(tmp_path), case, plugin, keys=keys, values=values)
    assert TOLERANCES[coarsest] / 100 < found < TOLERANCES[coarsest]


@pytest.mark.parametrize("plugin", plugins("cpu-avx2"))
@pytest.mark.parametrize("case", DECODERS)
def test_single_tokens_after_a_prompt_without_logits_give_the_golden_logits(tmp_path, case, plugin):
    calls = []
    for held, position in zip([0, *np.add(POSITIONS, 1)], POSITIONS, strict=False):
        calls += [(held, TOKENS[held:position], 0), (position, [TOKENS[position]], 1)]
    path = make(case).write_folder(tmp_path)
    rows = np.zeros((len(TOKENS), make(case).config["vocab_size"]))
    rows[POSITIONS] = replay(path, calls, plugin)
    assert distance(recorded_part(rows), golden(case)) < TOLERANCES["f32"]


@pytest.mark.parametrize(
    "case", ["gemma3", "mamba", "granitehybrid", "mixtral", "gptneox", "gpt_oss", "deepseek2", "gemma4"]
)
def test_tensors_that_are_rearranged_at_load_may_be_of_16_bits_in_shards(tmp_path, case):
    for kind in "F16", "BF16":
        assert error(make(case).write_folder(tmp_path, kind, shards=3), case) < TOLERANCES["f32"], kind


@pytest.mark.parametrize("case", SCALED)
def test_type_means_what_rope_type_does(tmp_path, case):
    scaling = {
        "type" if key == "rope_type" else key: value for key, value in CASES[case][1]["rope_scaling"].items()
    }
    assert error(make(case, rope_scaling=scaling).write_folder(tmp_path), case) < TOLERANCES["f32"]


def test_an_old_gguf_gives_its_linear_scaling_as_scale_linear(tmp_path):
    path = make("llama").write_gguf(tmp_path / "model.gguf", metadata={"llama.rope.scale_linear": 4.0})
    assert error(path, "llama-linear") < TOLERANCES["f32"]


@pytest.mark.parametrize("case", ["gpt2", "gpt2-untied"])
def test_gpt2_needs_no_prefix_and_ignores_its_saved_masks(tmp_path, case):
    model = make(case, prefix="")
    model.tensors["h.0.attn.bias"] = np.tri(8, dtype=np.float32).reshape(1, 1, 8, 8)
    assert error(model.write_folder(tmp_path), case) < TOLERANCES["f32"]


# What follows shows that the golden logits can tell a broken feature from a working one.


@pytest.mark.parametrize(
    ("case", "setting"),
    [
        *[(case, "rope_scaling") for case in SCALED],
        ("llama", "rope_theta"),
        ("llama", "rms_norm_eps"),
        ("llama-llama3", "rope_scaling.low_freq_factor"),
        ("llama-llama3", "rope_scaling.high_freq_factor"),
        ("llama-yarn", "rope_scaling.original_max_position_embeddings"),
        ("llama-yarn-tuned", "rope_scaling.beta_fast"),
        ("llama-yarn-tuned", "rope_scaling.beta_slow"),
        ("llama-yarn-tuned", "rope_scaling.attention_factor"),
        ("llama-yarn-untruncated", "rope_scaling.truncate"),
        ("llama-yarn-mscale", "rope_scaling.mscale"),
        ("gpt2", "layer_norm_epsilon"),
        ("gpt2-unscaled", "scale_attn_weights"),
        ("gpt2-scaled-by-layer", "scale_attn_by_inverse_layer_idx"),
        *[("gemma2", key) for key in ["sliding_window", "attn_logit_softcapping", "final_logit_softcapping"]],
        *[("gemma3", key) for key in ["sliding_window", "rope_local_base_freq", "rope_theta", "rope_scaling"]],
        ("gemma2-scalar", "query_pre_attn_scalar"),
        ("gemma3-pattern", "sliding_window_pattern"),
        ("gemma3-pattern", "final_logit_softcapping"),
        ("mistral", "sliding_window"),
        ("mamba", "layer_norm_epsilon"),
        ("falcon_mamba-epsilon", "mixer_rms_eps"),
        ("mamba2", "layer_norm_epsilon"),
        ("lfm2", "rope_theta"),
        ("lfm2", "norm_eps"),
        *[("granitehybrid", f"{what}_multiplier") for what in ["embedding", "attention", "residual"]],
        ("granitehybrid", "logits_scaling"),
        ("granitehybrid-rope", "position_embedding_type"),
        ("qwen3moe", "norm_topk_prob"),
        ("qwen3moe-window", "use_sliding_window"),
        ("bert", "layer_norm_eps"),
        ("qwen2-window", "use_sliding_window"),
        ("qwen2-window", "max_window_layers"),
        ("qwen35", "rope_parameters.partial_rotary_factor"),
        ("qwen35", "rope_parameters.rope_theta"),
        *[("gemma4", key) for key in ["sliding_window", "final_logit_softcapping", "rope_parameters"]],
        *[("phi2", key) for key in ["partial_rotary_factor", "layer_norm_eps"]],
        ("phi2-normed", "qk_layernorm"),
        *[("phi3", key) for key in ["rope_scaling", "original_max_position_embeddings"]],
        ("phi3-window", "sliding_window"),
        *[("gpt_oss", key) for key in ["sliding_window", "rope_scaling.truncate"]],
        *[("gpt_oss-clamped", key) for key in ["swiglu_limit", "swiglu_alpha"]],
        *[("deepseek2", key) for key in ["rope_scaling.mscale_all_dim", "routed_scaling_factor"]],
        ("deepseek2-grouped", "topk_method"),
        ("deepseek3-unnormalised", "norm_topk_prob"),
        ("deepseek3-halves", "rope_interleave"),
        ("gptneox", "rotary_pct"),
        ("gptneox-serial", "use_parallel_residual"),
        ("gptneox-base", "rotary_emb_base"),
        *[("nemotron", key) for key in ["partial_rotary_factor", "norm_eps"]],
        *[("granite", key) for key in ["embedding_multiplier", "attention_multiplier", "residual_multiplier"]],
        ("granite", "logits_scaling"),
        ("smollm3-listed", "no_rope_layers"),
        *[("smollm3-window", key) for key in ["no_rope_layer_interval", "use_sliding_window"]],
        *[("mistral3", f"rope_parameters.{key}") for key in ["llama_4_scaling_beta", "mscale"]],
    ],
)
def test_leaving_out_a_setting_misses_the_golden_logits(tmp_path, case, setting):
    model = make(case)
    outer, _, inner = setting.partition(".")
    value = model.config.pop(outer)
    if inner:
        model.config[outer] = {key: value[key] for key in value if key != inner}
    assert error(model.write_folder(tmp_path), case) > 10 * TOLERANCES["f32"]


@pytest.mark.parametrize(
    ("case", "changes"),
    [
        ("gemma2", {"sliding_window": WINDOW + 1}),
        ("gemma2", {"attn_logit_softcapping": None}),
        ("gemma2", {"hidden_activation": "silu"}),
        ("falcon_mamba", {"model_type": "mamba"}),
        ("mixtral", {"num_experts_per_tok": 3}),
        ("bert", {"hidden_act": "silu"}),
        ("qwen3", {"model_type": "llama"}),
        ("gemma4", {"hidden_size_per_layer_input": 0}),
        ("gemma4moe", {"enable_moe_block": False}),
        ("deepseek2", {"n_shared_experts": 0}),
        ("deepseek3", {"topk_group": 4}),
        ("nemotron", {"hidden_act": "gelu"}),
        ("glm4", {"partial_rotary_factor": 1.0}),
        ("smollm3", {"no_rope_layer_interval": 5}),
    ],
    ids=str,
)
def test_changing_a_setting_misses_the_golden_logits(tmp_path, case, changes):
    model = make(case)
    model.config |= changes
    assert error(model.write_folder(tmp_path), case) > 10 * TOLERANCES["f32"]


@pytest.mark.parametrize(
    "case", ["llama-biased", "gpt2", "gemma3-pattern", "mamba", "mamba2-biased", "lfm2-biased", "qwen3moe", "bert"]
)
def test_the_default_value_of_any_bias_or_norm_misses_the_golden_logits(tmp_path, case):
    tensors = make(case).tensors
    # One layer is enough. Without RoPE, a bias on the keys shifts all the scores of a query alike.
    idle = re.compile(r"\.0\.|pooler|key\.bias")
    for name in [name for name, values in tensors.items() if values.ndim == 1 and not idle.search(name)]:
        model = make(case)
        model.tensors[name] = np.full_like(tensors[name], name.endswith("weight"))
        assert error(model.write_folder(tmp_path), case) > 10 * TOLERANCES["f32"], name


@pytest.mark.parametrize(
    ("case", "pattern", "idle"),
    [
        ("qwen2", "bias", 0),
        ("phi2", "lm_head.bias", 0),
        ("glm4", "post_(self_attn|mlp)", 1),
        ("gpt_oss", "sinks", -100),
        *[("gpt_oss", name, 0) for name in ["router.bias", "gate_up_proj_bias", "down_proj_bias"]],
        ("deepseek3", "e_score_correction_bias", 0),
        *[("deepseek3", name, 1) for name in ["q_a_layernorm", "kv_a_layernorm"]],
        *[("qwen35", name, 0) for name in ["dt_bias", "A_log", "in_proj_a", "in_proj_b", "k_norm"]],
        ("qwen35moe", "shared_expert_gate", 0),
        *[("gemma4moe", name, 1) for name in ["layer_scalar", "router.scale", "per_expert_scale"]],
        *[("gemma4", name, 0) for name in ["embed_tokens_per_layer", "per_layer_model_projection"]],
    ],
)
def test_idle_values_for_a_familys_own_tensors_miss_the_golden_logits(tmp_path, case, pattern, idle):
    model = make(case)
    model.tensors |= {
        name: np.full_like(values, idle) for name, values in model.tensors.items() if re.search(pattern, name)
    }
    assert error(model.write_folder(tmp_path), case) > 10 * TOLERANCES["f32"]


def test_a_gguf_with_the_query_and_key_rows_of_a_folder_misses_the_golden_logits(tmp_path):
    model = make("llama")
    for name, values in model.tensors.items():
        if "q_proj" in name or "k_proj" in name:
            model.tensors[name] = values.reshape(-1, 8, 2, 64).swapaxes(1, 2).reshape(values.shape)
    assert error(model.write_gguf(tmp_path / "model.gguf"), "llama") > 10 * TOLERANCES["bf16"]


@pytest.mark.oracle
@pytest.mark.parametrize("case", CASES)
def test_transformers_gives_the_golden_logits_and_all_the_others(tmp_path, case):
    expected = logits_by_transformers(make(case))
    assert distance(recorded_part(expected), golden(case)) < TOLERANCES["f32"]
    assert distance(logits(make(case).write_folder(tmp_path), TOKENS), expected) < TOLERANCES["f32"]
