"""Settings that are wrong, or that a family does not support, are refused by name."""

import numpy as np
import pytest
from runtime.models.cases import make

from support import refusal
from support.model_files import write_gguf

LONG = {"type": "longrope", "short_factor": [1] * 6, "long_factor": [2] * 6}


def complaint(path):
    return refusal("plan", "-m", path, "-dev", "CPU")


@pytest.mark.parametrize(
    ("case", "changes", "words"),
    [
        (
            "phi3",
            {"rope_scaling": LONG | {"long_factor": [2] * 5}},
            "long_factor in config.json must be a list of 6",
        ),
        ("phi3", {"rope_scaling": LONG | {"short_factor": [0] * 6}}, "short_factor in config.json must be a list"),
        ("phi3", {"rope_scaling": LONG | {"long_factor": [1e-44] * 6}}, "too small to divide by"),
        ("phi3", {"rope_scaling": LONG | {"type": None}}, "lacks rope_scaling.rope_type"),
        ("phi2", {"partial_rotary_factor": 1e20}, "partial_rotary_factor"),
        ("gptneox", {"rotary_pct": 0}, "rotary_pct"),
        ("gpt_oss", {"rope_scaling": None}, "lacks rope_parameters or rope_scaling"),
        ("gpt_oss", {"swiglu_limit": 0}, "swiglu_limit"),
        ("smollm3", {"no_rope_layers": [1]}, "no_rope_layers in config.json lists 1 layers, but the model has 4"),
        ("mistral3", {"model_type": "mistral3", "text_config": {"model_type": "mistral4"}}, '"mistral4"'),
        ("qwen35", {"linear_num_key_heads": 4}, "6 value heads for 4 key heads"),
        ("qwen35", {"attn_output_gate": False}, "attn_output_gate"),
        ("qwen35", {"output_gate_type": "sigmoid"}, "output_gate_type"),
        ("qwen35", {"layer_types": ["sliding_attention"] * 3}, "a kind of layer"),
        ("gemma4", {"num_kv_shared_layers": 3}, "num_kv_shared_layers in config.json is 3"),
        ("gemma4", {"use_bidirectional_attention": "all"}, "use_bidirectional_attention"),
        ("gemma4", {"per_layer_config": {"0": {"head_dim": 32}}}, "per_layer_config"),
        ("gemma4", {"per_layer_config": {"1": {"head_dim": 32}, "3": {"head_dim": 16}}}, "per_layer_config"),
        ("gemma4moe", {"num_global_key_value_heads": 3}, "no multiple"),
        ("deepseek2", {"topk_method": "noaux_tc"}, "topk_method"),
        ("deepseek2", {"kv_lora_rank": 16}, "kv_a_proj_with_mqa.weight has the shape [40, 64]"),
        ("deepseek2", {"v_head_dim": 16}, "kv_b_proj.weight has the shape [160, 32]"),
        ("deepseek3", {"n_group": 5}, "2 of 5 equal groups"),
        ("deepseek3", {"n_group": 12, "topk_group": 6}, "6 of 12 equal groups"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_wrong_setting_is_named(tmp_path, case, changes, words):
    model = make(case)
    model.config |= changes
    assert words in complaint(model.write_folder(tmp_path))


@pytest.mark.parametrize(
    ("case", "metadata", "words"),
    [
        ("qwen35", {"qwen35.nextn_predict_layers": 3}, "nextn_predict_layers in the metadata is 3"),
        ("deepseek3", {"deepseek2.expert_gating_func": 4}, "expert_gating_func"),
        ("deepseek2", {"deepseek2.attention.key_length_mla": 8}, "key_length_mla"),
        ("phi3-window", {"phi3.rope.scaling.type": "longrope"}, "rope_factors_short.weight"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_wrong_key_of_a_gguf_is_named(tmp_path, case, metadata, words):
    assert words in complaint(make(case).write_gguf(tmp_path / "model.gguf", metadata=metadata))


@pytest.mark.parametrize(
    ("case", "name"),
    [
        ("qwen2", "model.layers.1.self_attn.k_proj.bias"),
        ("phi2", "lm_head.bias"),
        ("gpt_oss", "model.layers.0.self_attn.sinks"),
        ("gpt_oss", "model.layers.1.mlp.experts.down_proj_bias"),
        ("deepseek3", "model.layers.1.mlp.gate.e_score_correction_bias"),
        ("gemma4", "model.layers.3.layer_scalar"),
    ],
)
def test_a_small_tensor_that_is_missing_or_too_long_is_named(tmp_path, case, name):
    model = make(case)
    values = model.tensors.pop(name)
    assert name in complaint(model.write_folder(tmp_path))
    model.tensors[name] = np.concatenate([values, values])
    assert f"{name} has the shape" in complaint(model.write_folder(tmp_path))


def test_scales_on_experts_that_were_quantised_again_are_refused(tmp_path):
    model = make("qwen3moe")
    tensors = model.gguf_tensors() | {
        "blk.0.ffn_up_exps.scale": np.full(model.config["num_experts"], 2, np.float32)
    }
    assert "ffn_up_exps.scale is a kind" in complaint(
        write_gguf(tmp_path / "m.gguf", model.gguf_metadata(), tensors)
    )
