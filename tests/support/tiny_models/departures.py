"""Where a family's GGUF departs from the tables in `conversion`."""

import math
import re

import numpy as np

# By architecture: module names, as in conversion.NAMES.
NAMES = {
    "phi2": {"dense": "attn_output", "fc1": "ffn_up", "fc2": "ffn_down", "final_layernorm": "output_norm"},
    "phi3": {"qkv_proj": "attn_qkv", "gate_up_proj": "ffn_up"},
    "glm4": {
        "gate_up_proj": "ffn_up", "post_self_attn_layernorm": "post_attention_norm",
        "post_mlp_layernorm": "post_ffw_norm",
    },
    "gptneox": {
        "embed_in": "token_embd", "query_key_value": "attn_qkv", "dense": "attn_output", "dense_h_to_4h": "ffn_up",
        "dense_4h_to_h": "ffn_down", "final_layer_norm": "output_norm", "embed_out": "output",
    },
    "gpt-oss": {"post_attention_layernorm": "post_attention_norm", "router": "ffn_gate_inp"},
    "deepseek2": {
        "q_a_proj": "attn_q_a", "q_a_layernorm": "attn_q_a_norm", "q_b_proj": "attn_q_b",
        "kv_a_proj_with_mqa": "attn_kv_a_mqa", "kv_a_layernorm": "attn_kv_a_norm",
        **{f"shared_experts.{part}_proj": f"ffn_{part}_shexp" for part in ("gate", "up", "down")},
    },
    "gemma4": {
        "embed_tokens_per_layer": "per_layer_token_embd", "per_layer_model_projection": "per_layer_model_proj",
        "per_layer_projection_norm": "per_layer_proj_norm", "per_layer_input_gate": "inp_gate",
        "per_layer_projection": "proj", "post_per_layer_input_norm": "post_norm", "router.proj": "ffn_gate_inp",
        "post_feedforward_layernorm_1": "post_ffw_norm_1", "post_feedforward_layernorm_2": "post_ffw_norm_2",
        "pre_feedforward_layernorm_2": "pre_ffw_norm_2",
    },
} | dict.fromkeys(["qwen35", "qwen35moe"], {
    "post_attention_layernorm": "post_attention_norm", "in_proj_qkv": "attn_qkv", "in_proj_z": "attn_gate",
    "in_proj_b": "ssm_beta", "in_proj_a": "ssm_alpha", "shared_expert_gate": "ffn_gate_inp_shexp",
    "fc": "nextn.eh_proj", **{f"shared_expert.{part}_proj": f"ffn_{part}_shexp" for part in ("gate", "up", "down")},
})  # fmt: skip

# Parameters that are no module's weight or bias, by the end of their names, and what each becomes in its layer.
_STACKED = {
    "experts.gate_up_proj": lambda v, _: dict(
        zip(["ffn_gate_exps.weight", "ffn_up_exps.weight"], np.split(v, 2, 1), strict=True)
    ),
    "experts.down_proj": lambda v, _: {"ffn_down_exps.weight": v},
}


def _latent_parts(values, config):
    keys, values = np.split(
        values.reshape(config["num_attention_heads"], -1, values.shape[1]), [config["qk_nope_head_dim"]], 1
    )
    return {"attn_k_b.weight": keys.swapaxes(1, 2), "attn_v_b.weight": values}


def _alternating(suffix, values):
    return {f"ffn_gate_exps.{suffix}": values[:, 0::2], f"ffn_up_exps.{suffix}": values[:, 1::2]}


PARAMETERS = {
    "qwen35moe": _STACKED,
    "gemma4": {
        "experts.gate_up_proj": lambda v, _: {"ffn_gate_up_exps.weight": v},
        "experts.down_proj": _STACKED["experts.down_proj"],
        "layer_scalar": lambda v, _: {"layer_output_scale.weight": v},
        "router.scale": lambda v, _: {"ffn_gate_inp.scale": v},
        "per_expert_scale": lambda v, _: {"ffn_down_exps.scale": v},
    },
    "deepseek2": {
        "kv_b_proj.weight": _latent_parts,
        "e_score_correction_bias": lambda v, _: {"exp_probs_b.bias": v},
    },
    "gpt-oss": {
        "sinks": lambda v, _: {"attn_sinks.weight": v},
        "gate_up_proj": lambda v, _: _alternating("weight", v.swapaxes(1, 2)),
        "gate_up_proj_bias": lambda v, _: _alternating("bias", v),
        "down_proj": lambda v, _: {"ffn_down_exps.weight": v.swapaxes(1, 2)},
        "down_proj_bias": lambda v, _: {"ffn_down_exps.bias": v},
    },
}


def _cycle_value_heads(config, module, values):
    """Value heads that share a key head lie together in a folder. A GGUF deals them out in turn."""
    groups, heads = config["linear_num_key_heads"], config["linear_num_value_heads"]
    first = 2 * groups * config["linear_key_head_dim"] if module in ("attn_qkv", "ssm_conv1d") else 0
    axis = int(module == "ssm_out")
    order = np.arange(first, values.shape[axis]).reshape(groups, heads // groups, -1).swapaxes(0, 1).ravel()
    return values.take([*range(first), *order], axis)


def rearrange(architecture, config, name, module, values):
    if architecture == "gptneox" and module == "attn_qkv":
        return values.reshape(config["num_attention_heads"], 3, -1).swapaxes(0, 1).reshape(values.shape)
    if architecture == "nemotron":
        return values + name.endswith("norm.weight")
    if not architecture.startswith("qwen35"):
        return values
    if module == "ssm_norm" or ".linear_attn." not in name:
        return values + (module != "ssm_norm" and module.endswith("norm"))
    return _cycle_value_heads(config, module, -np.exp(values) if module == "ssm_a" else values.squeeze())


def finish_tensors(architecture, config, rope, found):
    if architecture == "phi3" and "long_factor" in rope:
        found |= {f"rope_factors_{kind}.weight": np.float32(rope[f"{kind}_factor"]) for kind in ("long", "short")}
    if architecture == "gemma4":
        pairs = config["global_head_dim"] // 2
        found["rope_freqs.weight"] = np.float32(
            np.where(np.arange(pairs) < pairs * rope["partial_rotary_factor"], 1, 1e30)
        )
    for name in [name for name in found if architecture == "qwen35" and re.search(r"attn_gate|ssm_alpha", name)]:
        first, whole = ("attn_qkv", "attn_qkv_gate") if "gate" in name else ("ssm_beta", "ssm_beta_alpha")
        layer = name.rsplit(".", 2)[0]
        found[f"{layer}.{whole}.weight"] = np.concatenate([found.pop(f"{layer}.{first}.weight"), found.pop(name)])


def _qwen35_keys(config):
    skipped = config.get("mtp_num_hidden_layers", 0)
    heads, recurrent = (
        config["linear_num_value_heads"],
        [kind == "linear_attention" for kind in config["layer_types"]],
    )
    return {
        "block_count": config["num_hidden_layers"] + skipped, "nextn_predict_layers": skipped or None,
        "attention.recurrent_layers": recurrent + [False] * skipped,
        "rope.dimension_sections": [*config["rope_parameters"]["mrope_section"], 0],
        "ssm.conv_kernel": config["linear_conv_kernel_dim"], "ssm.state_size": config["linear_key_head_dim"],
        "ssm.group_count": config["linear_num_key_heads"], "ssm.time_step_rank": heads,
        "ssm.inner_size": heads * config["linear_value_head_dim"],
    }  # fmt: skip


def _deepseek_keys(config, rope):
    rank, turned = config["kv_lora_rank"], config["qk_rope_head_dim"]
    return {
        "attention.head_count_kv": 1, "attention.key_length": rank + turned, "attention.value_length": rank,
        "attention.key_length_mla": config["qk_nope_head_dim"] + turned,
        "attention.value_length_mla": config["v_head_dim"], "attention.kv_lora_rank": rank,
        "attention.q_lora_rank": config["q_lora_rank"], "rope.dimension_count": turned,
        "rope.scaling.yarn_log_multiplier": rope.get("mscale_all_dim", 0) / 10 or None,
        "leading_dense_block_count": config["first_k_dense_replace"], "expert_count": config["n_routed_experts"],
        "expert_shared_count": config["n_shared_experts"], "expert_weights_scale": config["routed_scaling_factor"],
        "expert_weights_norm": config.get("norm_topk_prob") or None, "expert_group_count": config.get("n_group"),
        "expert_group_used_count": config.get("topk_group"),
        "expert_gating_func": {"softmax": 1, "sigmoid": 2}.get(config.get("scoring_func")),
    }  # fmt: skip


def _gemma4_keys(config):
    windowed = [kind == "sliding_attention" for kind in config["layer_types"]]
    own = len(windowed) - config["num_kv_shared_layers"]
    keys = {
        "attention.sliding_window_pattern": windowed, "attention.shared_kv_layers": config["num_kv_shared_layers"],
        "embedding_length_per_layer_input": config["hidden_size_per_layer_input"],
        "rope.freq_base_swa": config["rope_parameters"]["sliding_attention"]["rope_theta"],
    }  # fmt: skip
    for key in "attention.key_length", "attention.value_length", "rope.dimension_count":
        keys |= {key: config["global_head_dim"], f"{key}_swa": config["head_dim"]}
    if config["use_double_wide_mlp"]:
        keys["feed_forward_length"] = [config["intermediate_size"] * (1 + (i >= own)) for i in range(len(windowed))]
    if config.get("attention_k_eq_v"):
        counts = config["num_global_key_value_heads"], config["num_key_value_heads"]
        keys["attention.head_count_kv"] = [counts[each] for each in windowed]
    return keys


def _phi3_keys(config, rope):
    original = config["original_max_position_embeddings"]
    gain = math.sqrt(1 + math.log(config["max_position_embeddings"] / original, original))
    return {
        "rope.scaling.original_context_length": original,
        "attention.sliding_window": config.get("sliding_window", 0),
        "rope.scaling.attn_factor": gain if "long_factor" in rope else None,
    }  # fmt: skip


def keys(architecture, config, rope):
    """Keys that are added or replaced, and those that are None removed."""
    match architecture:
        case "qwen35" | "qwen35moe":
            return _qwen35_keys(config)
        case "deepseek2":
            return _deepseek_keys(config, rope)
        case "gemma4":
            return _gemma4_keys(config)
        case "phi3":
            return _phi3_keys(config, rope)
        case "phi2":
            return {"rope.freq_base": None}
        case "gptneox":
            return {"use_parallel_residual": config["use_parallel_residual"]}
        case "nemotron":
            return {"attention.layer_norm_epsilon": config["norm_eps"]}
        case "gpt-oss":
            return {
                "attention.sliding_window": config["sliding_window"],
                "expert_feed_forward_length": config["intermediate_size"],
            }
        case "mistral3":
            return {
                "attention.temperature_scale": rope["llama_4_scaling_beta"],
                "rope.scaling.yarn_log_multiplier": rope["mscale_all_dim"],
            }
        case "smollm3":
            return {"attention.rope_pattern": [bool(each) for each in config.get("no_rope_layers", [])] or None}
    return {}
