"""From a folder's settings and tensors to a GGUF's. An oracle test holds this to llama.cpp's converter."""

import re

import numpy as np

from support.tiny_models import departures

ARCHITECTURES = {
    "mistral": "llama", "mixtral": "llama", "gemma3_text": "gemma3", "falcon_mamba": "mamba",
    "qwen3_moe": "qwen3moe", "granitemoehybrid": "granitehybrid", "phi": "phi2", "gpt_neox": "gptneox",
    "gpt_oss": "gpt-oss", "deepseek_v2": "deepseek2", "deepseek_v3": "deepseek2", "ministral3": "mistral3",
    "qwen3_5_text": "qwen35", "qwen3_5_moe_text": "qwen35moe", "gemma4_text": "gemma4",
    "gemma4_unified_text": "gemma4", "granitemoeshared": "granitemoe",
}  # fmt: skip

# By the end of a module's path. The longest match counts, and a bar parts the halves of a tensor.
NAMES = {
    "embed_tokens": "token_embd", "input_layernorm": "attn_norm", "q_proj": "attn_q", "k_proj": "attn_k",
    "v_proj": "attn_v", "o_proj": "attn_output", "post_attention_layernorm": "ffn_norm", "gate_proj": "ffn_gate",
    "up_proj": "ffn_up", "down_proj": "ffn_down", "model.norm": "output_norm", "lm_head": "output",
    "q_norm": "attn_q_norm", "k_norm": "attn_k_norm", "gate": "ffn_gate_inp", "w1": "ffn_gate", "w3": "ffn_up",
    "w2": "ffn_down", "pre_feedforward_layernorm": "ffn_norm", "post_feedforward_layernorm": "post_ffw_norm",

    "wte": "token_embd", "wpe": "position_embd", "ln_1": "attn_norm", "c_attn": "attn_qkv",
    "attn.c_proj": "attn_output", "ln_2": "ffn_norm", "c_fc": "ffn_up", "mlp.c_proj": "ffn_down",
    "ln_f": "output_norm",

    "embeddings": "token_embd", "layers.norm": "attn_norm", "norm_f": "output_norm", "in_proj": "ssm_in",
    "conv1d": "ssm_conv1d", "x_proj": "ssm_x", "dt_proj": "ssm_dt", "A_log": "ssm_a", "D": "ssm_d",
    "norm": "ssm_norm", "out_proj": "ssm_out",

    "operator_norm": "attn_norm", "ffn_norm": "ffn_norm", "q_layernorm": "attn_q_norm",
    "k_layernorm": "attn_k_norm", "self_attn.out_proj": "attn_output", "conv.in_proj": "shortconv.in_proj",
    "conv": "shortconv.conv", "conv.out_proj": "shortconv.out_proj", "embedding_norm": "token_embd_norm",

    "router.layer": "ffn_gate_inp", "input_linear": "ffn_gate_exps|ffn_up_exps", "output_linear": "ffn_down_exps",
    "shared_mlp.input_linear": "ffn_gate_shexp|ffn_up_shexp", "shared_mlp.output_linear": "ffn_down_shexp",

    "word_embeddings": "token_embd", "position_embeddings": "position_embd", "token_type_embeddings": "token_types",
    "embeddings.LayerNorm": "token_embd_norm", "query": "attn_q", "key": "attn_k", "value": "attn_v",
    "attention.output.dense": "attn_output", "attention.output.LayerNorm": "attn_output_norm",
    "intermediate.dense": "ffn_up", "output.dense": "ffn_down", "output.LayerNorm": "layer_output_norm",
}  # fmt: skip

# A GGUF key, and the keys of config.json that it is copied from.
KEYS = {
    "block_count": "num_hidden_layers n_layer", "context_length": "max_position_embeddings n_positions",
    "embedding_length": "hidden_size n_embd", "feed_forward_length": "intermediate_size n_inner",
    "attention.head_count": "num_attention_heads n_head", "attention.head_count_kv": "num_key_value_heads",
    "attention.layer_norm_rms_epsilon": "rms_norm_eps norm_eps",
    "attention.layer_norm_epsilon": "layer_norm_eps layer_norm_epsilon",
    "attention.scale": "attention_multiplier", "embedding_scale": "embedding_multiplier",
    "residual_scale": "residual_multiplier", "logit_scale": "logits_scaling",
    "attn_logit_softcapping": "attn_logit_softcapping", "final_logit_softcapping": "final_logit_softcapping",
    "expert_count": "num_local_experts num_experts", "expert_used_count": "num_experts_per_tok top_k_experts",
    "expert_feed_forward_length": "moe_intermediate_size",
    "expert_shared_feed_forward_length": "shared_intermediate_size shared_expert_intermediate_size",
    "shortconv.l_cache": "conv_L_cache",
    "ssm.conv_kernel": "conv_kernel mamba_d_conv", "ssm.state_size": "state_size mamba_d_state",
    "ssm.time_step_rank": "mamba_n_heads num_heads time_step_rank", "ssm.group_count": "n_groups mamba_n_groups",
    "rope.freq_base_swa": "rope_local_base_freq",
}  # fmt: skip
SCALING_KEYS = {
    "rope_type": "type", "factor": "factor", "original_max_position_embeddings": "original_context_length",
    "beta_fast": "yarn_beta_fast", "beta_slow": "yarn_beta_slow", "attention_factor": "yarn_attn_factor",
    "truncate": "yarn_truncate",
}  # fmt: skip


def head_size(config):
    return config.get("head_dim") or config["hidden_size"] // config["num_attention_heads"]


def lfm2_hidden_width(config):
    if not config["block_auto_adjust_ff_dim"]:
        return config["intermediate_size"]
    width = int(config["block_ffn_dim_multiplier"] * (2 * config["intermediate_size"] // 3))
    return width + -width % config["block_multiple_of"]


def is_matrix(name, values):
    """Whether a tensor is one that is stored in the file's own type."""
    kept = r"conv1d|\.conv\.|ssm_(a|d|dt|norm)\b|gate_inp|token_types|\.bias"
    return values.ndim > 1 and not re.search(kept, name)


def _architecture(config):
    name = ARCHITECTURES.get(config["model_type"], config["model_type"])
    if name == "granitehybrid" and "mamba" not in config["layer_types"]:
        return "granitemoe" if config["num_experts_per_tok"] else "granite"
    return name


def _rope(config):
    given = config.get("rope_scaling") or config.get("rope_parameters") or {}
    share = config.get("partial_rotary_factor") or config.get("rotary_pct")
    older = {"rope_type": given.get("type"), "rope_theta": config.get("rope_theta"), "partial_rotary_factor": share}
    return older | given.get("full_attention", given)


def metadata(config):
    name, rope = _architecture(config), _rope(config)
    keys = {
        key: config[old] for key, olds in KEYS.items() for old in olds.split()[::-1] if config.get(old) is not None
    }
    if rope["rope_theta"] and name != "gemma2":
        keys["rope.freq_base"] = float(rope["rope_theta"])
    if rope["rope_type"] in ("linear", "yarn"):
        keys |= {f"rope.scaling.{SCALING_KEYS[key]}": value for key, value in rope.items() if key in SCALING_KEYS}
    if "head_dim" in config and name != "mamba2":
        keys["attention.key_length"] = keys["attention.value_length"] = head_size(config)
    if "ssm.conv_kernel" in keys:
        keys["ssm.inner_size"] = config.get("expand", config.get("mamba_expand")) * config["hidden_size"]
    if rope["partial_rotary_factor"]:
        keys["rope.dimension_count"] = int(rope["partial_rotary_factor"] * head_size(config))
    if name == "lfm2" or config["model_type"] == "granitemoehybrid":
        heads = config["num_key_value_heads"]
        keys["attention.head_count_kv"] = [heads * ("attention" in kind) for kind in config["layer_types"]]

    if name in ("llama", "smollm3", "mistral3"):
        keys["rope.dimension_count"] = head_size(config)
    elif name == "gpt2":
        keys.setdefault("feed_forward_length", 4 * config["n_embd"])
    elif name == "bert":
        keys["attention.causal"] = False
    elif name == "lfm2":
        keys["feed_forward_length"] = lfm2_hidden_width(config)
    elif name.startswith("gemma"):
        keys["attention.sliding_window"] = config["sliding_window"]
    elif config["model_type"] == "granitemoehybrid":
        keys["rope.scaling.finetuned"] = name != "granitehybrid"
    elif name.startswith("mamba"):
        keys["attention.layer_norm_rms_epsilon"] = keys.pop("attention.layer_norm_epsilon")
        keys |= {"context_length": 2**20, "feed_forward_length": 0, "attention.head_count": 0}
    if name == "mamba":
        keys["ssm.dt_b_c_rms"] = config["model_type"] == "falcon_mamba"
    keys |= departures.keys(name, config, rope)
    return {"general.architecture": name} | {f"{name}.{key}": keys[key] for key in keys if keys[key] is not None}


def _rename(config, name):
    """Gives the GGUF's module or modules, their suffix, and the numbers of the layer and the expert."""
    path = name.replace("dt_bias", "dt_proj.bias").split(".")
    suffix = f".{path.pop()}" if path[-1] in ("weight", "bias") else ""
    numbers = [part for part in path if part.isdigit()]
    path = [part for part in path if not part.isdigit()]
    names = NAMES | departures.NAMES.get(_architecture(config), {})
    module = next(names[end] for first in range(len(path)) if (end := ".".join(path[first:])) in names)
    if path[-1] == "post_attention_layernorm" and config["model_type"].startswith("gemma"):
        module = "post_attention_norm"
    if config.get("num_local_experts") == 0:
        module = module.replace("_shexp", "")
    return module + "_exps" * (len(numbers) == 2), suffix, numbers


def _rearrange(config, name, module, values):
    architecture = _architecture(config)
    if architecture in departures.NAMES or architecture == "nemotron":
        return departures.rearrange(architecture, config, name, module, values)
    if ".c_" in name:
        return values.T
    if module in ("attn_q", "attn_k") and architecture.startswith(("llama", "granite", "smollm3", "mistral3")):
        # The two halves of each head become adjacent pairs of rows.
        return values.reshape(-1, 2, head_size(config) // 2, *values.shape[1:]).swapaxes(1, 2).reshape(values.shape)
    if module.endswith("norm") and architecture.startswith("gemma"):
        return values + 1
    if module in ("ssm_conv1d", "shortconv.conv"):
        return values.squeeze()
    if module == "ssm_norm":
        return values.reshape(config.get("n_groups") or config["mamba_n_groups"], -1)
    if module in ("ssm_a", "ssm_d"):
        values = -np.exp(values) if module == "ssm_a" else values
        return values if architecture == "mamba" else values[:, None]
    return values


def tensors(config, in_folder):
    found, architecture = {}, _architecture(config)
    parameters = departures.PARAMETERS.get(architecture, {})
    for name, values in in_folder.items():
        if name.startswith("pooler."):
            continue
        name = re.sub(r"^mtp\.(layers\.0\.)?", f"model.layers.{config.get('num_hidden_layers')}.", name)
        if end := next((end for end in parameters if name.endswith(f".{end}")), None):
            parts = parameters[end](values, config)
            found |= {f"blk.{name.split('.')[2]}.{part}": parts[part] for part in parts}
            continue
        module, suffix, numbers = _rename(config, name)
        layer = f"blk.{numbers[0]}." if numbers else ""
        values = _rearrange(config, name, module, values)
        if len(numbers) == 2:
            found.setdefault(layer + module + suffix, []).append(values)
        elif "|" in module:
            halves = zip(module.split("|"), np.split(values, 2, axis=-2), strict=True)
            found |= {layer + part + suffix: half for part, half in halves}
        else:
            found[layer + module + suffix] = values
    rope = _rope(config)
    departures.finish_tensors(architecture, config, rope, found)
    if rope["rope_type"] == "llama3":
        size = head_size(config)
        wavelengths = 2 * np.pi * rope["rope_theta"] ** (np.arange(0, size, 2) / size)
        turns = rope["original_max_position_embeddings"] / wavelengths
        speed = np.interp(turns, [rope["low_freq_factor"], rope["high_freq_factor"]], [1 / rope["factor"], 1])
        found["rope_freqs.weight"] = (1 / speed).astype(np.float32)
    return {name: np.ascontiguousarray(values) for name, values in found.items()}
