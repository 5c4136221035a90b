"""The families that mix kinds of layer, or have experts of their own design."""

from support.tiny_models.attending import WINDOW, decoder
from support.tiny_models.dense import MULTIPLIERS
from support.tiny_models.parts import DECODER, Draft


def _stacked_experts(draft, stem, count, hidden):
    draft.values(f"{stem}.gate_up_proj", (count, 2 * hidden, draft.width), draft.width**-0.5)
    draft.values(f"{stem}.down_proj", (count, draft.width, hidden), hidden**-0.5)


def granitemoe(seed=0, **changes):
    settings = MULTIPLIERS | {"intermediate_size": 32, "num_local_experts": 4, "num_experts_per_tok": 2}
    draft = Draft(seed, "GraniteMoeForCausalLM", "granitemoe", DECODER | settings | changes)
    count, size, width = draft.config["num_local_experts"], draft.config["intermediate_size"], draft.width

    def hidden(_, layer):
        if shared := draft.config.get("shared_intermediate_size"):
            draft.linear(f"{layer}.shared_mlp.input_linear", 2 * shared, width)
            draft.linear(f"{layer}.shared_mlp.output_linear", width, shared)
        draft.linear(f"{layer}.block_sparse_moe.router.layer", count, width)
        draft.values(f"{layer}.block_sparse_moe.input_linear.weight", (count, 2 * size, width), width**-0.5)
        draft.values(f"{layer}.block_sparse_moe.output_linear.weight", (count, width, size), size**-0.5)

    return decoder(draft, hidden)


def gpt_oss(seed=0, **changes):
    """Its gates are large enough to be clamped."""
    scaling = {"rope_type": "yarn", "factor": 4.0, "original_max_position_embeddings": 128, "truncate": False}
    settings = {
        "head_dim": 24, "intermediate_size": 32, "num_local_experts": 4, "num_experts_per_tok": 2,
        "sliding_window": WINDOW, "attention_bias": True, "rope_scaling": scaling,
    }  # fmt: skip
    draft = Draft(seed, "GptOssForCausalLM", "gpt_oss", DECODER | settings | changes)
    count, size, width = draft.config["num_local_experts"], draft.config["intermediate_size"], draft.width

    def hidden(_, layer):
        draft.values(f"{layer}.self_attn.sinks", (draft.config["num_attention_heads"],), 1, 4)
        draft.linear(f"{layer}.mlp.router", count, width, biased=True)
        draft.values(f"{layer}.mlp.experts.gate_up_proj", (count, width, 2 * size), 4 / width**0.5)
        draft.values(f"{layer}.mlp.experts.gate_up_proj_bias", (count, 2 * size), 0.8)
        draft.values(f"{layer}.mlp.experts.down_proj", (count, size, width), 0.1 / size**0.5)
        draft.values(f"{layer}.mlp.experts.down_proj_bias", (count, width), 0.4)

    return decoder(draft, hidden)


DEEPSEEK = DECODER | {
    "num_key_value_heads": 4, "kv_lora_rank": 32, "qk_nope_head_dim": 16, "qk_rope_head_dim": 8, "v_head_dim": 24,
    "first_k_dense_replace": 1, "n_routed_experts": 8, "num_experts_per_tok": 3, "n_shared_experts": 2,
    "moe_intermediate_size": 32, "routed_scaling_factor": 1.5,
    "rope_scaling": {
        "type": "yarn", "factor": 4.0, "original_max_position_embeddings": 128, "mscale": 0.75,
        "mscale_all_dim": 0.75,
    },
}  # fmt: skip


def _deepseek(draft):
    config, width = draft.config, draft.width
    config.setdefault("q_lora_rank", None)
    heads, rank, query_rank = (config[key] for key in ("num_attention_heads", "kv_lora_rank", "q_lora_rank"))
    still, turned, value = (config[f"{key}_head_dim"] for key in ("qk_nope", "qk_rope", "v"))
    biased = config.get("attention_bias")
    for number, layer in enumerate(draft.layers()):
        draft.norm(f"{layer}.input_layernorm")
        draft.norm(f"{layer}.post_attention_layernorm")
        stem = f"{layer}.self_attn"
        if query_rank:
            draft.linear(f"{stem}.q_a_proj", query_rank, width, 1, biased)
            draft.norm(f"{stem}.q_a_layernorm", query_rank)
        draft.linear(f"{stem}.q{'_b' * bool(query_rank)}_proj", heads * (still + turned), query_rank or width, 1.6)
        draft.linear(f"{stem}.kv_a_proj_with_mqa", rank + turned, width, 1.6, biased)
        draft.norm(f"{stem}.kv_a_layernorm", rank)
        draft.linear(f"{stem}.kv_b_proj", heads * (still + value), rank, 1.2)
        draft.linear(f"{stem}.o_proj", width, heads * value, 1, biased)
        if number < config["first_k_dense_replace"]:
            draft.gated(f"{layer}.mlp", config["intermediate_size"])
            continue
        draft.linear(f"{layer}.mlp.gate", config["n_routed_experts"], width)
        if config["model_type"] == "deepseek_v3":
            draft.values(f"{layer}.mlp.gate.e_score_correction_bias", (config["n_routed_experts"],), 0.2)
        for expert in range(config["n_routed_experts"]):
            draft.gated(f"{layer}.mlp.experts.{expert}", config["moe_intermediate_size"])
        draft.gated(f"{layer}.mlp.shared_experts", config["n_shared_experts"] * config["moe_intermediate_size"])
    return draft.finish()


def deepseek2(seed=0, **changes):
    """As DeepSeek-V2-Lite is: no rank for its queries, and no groups."""
    return _deepseek(Draft(seed, "DeepseekV2ForCausalLM", "deepseek_v2", DEEPSEEK | changes))


def deepseek3(seed=0, **changes):
    settings = {
        "q_lora_rank": 32, "n_routed_experts": 12, "n_group": 4, "topk_group": 2, "norm_topk_prob": True,
        "scoring_func": "sigmoid",
    }  # fmt: skip
    return _deepseek(Draft(seed, "DeepseekV3ForCausalLM", "deepseek_v3", DEEPSEEK | settings | changes))


QWEN35 = DECODER | {
    "num_hidden_layers": 3, "layer_types": ["linear_attention", "full_attention", "linear_attention"],
    "head_dim": 32, "linear_conv_kernel_dim": 4, "linear_key_head_dim": 16, "linear_value_head_dim": 16,
    "linear_num_key_heads": 2, "linear_num_value_heads": 6, "rope_theta": None,
    "rope_parameters": {
        "rope_type": "default", "rope_theta": 1000.0, "partial_rotary_factor": 0.5, "mrope_section": [3, 3, 2],
        "mrope_interleaved": True,
    },
}  # fmt: skip


def _delta_block(draft, stem):
    config, width = draft.config, draft.width
    heads, size = config["linear_num_value_heads"], config["linear_value_head_dim"]
    channels = 2 * config["linear_num_key_heads"] * config["linear_key_head_dim"] + heads * size
    for name, rows in ("qkv", channels), ("z", heads * size), ("b", heads), ("a", heads):
        draft.linear(f"{stem}.in_proj_{name}", rows, width)
    draft.convolution(f"{stem}.conv1d", channels, config["linear_conv_kernel_dim"], False)
    draft.values(f"{stem}.dt_bias", (heads,), 0.5, -2)
    draft.values(f"{stem}.A_log", (heads,), 1, -1.5)
    draft.norm(f"{stem}.norm", size)
    draft.linear(f"{stem}.out_proj", width, heads * size)


def _qwen35(draft):
    """Its norms hold their weights less one. With mtp_num_hidden_layers=1 it has a layer that is skipped."""
    config, width = draft.config, draft.width
    layers = list(zip(draft.layers(), config["layer_types"], strict=True))
    if config.get("mtp_num_hidden_layers"):
        layers.append(("mtp.layers.0", "full_attention"))
        draft.linear("mtp.fc", width, 2 * width)
    for layer, kind in layers:
        draft.norm(f"{layer}.input_layernorm", mean=0)
        draft.norm(f"{layer}.post_attention_layernorm", mean=0)
        if kind == "linear_attention":
            _delta_block(draft, f"{layer}.linear_attn")
        else:
            draft.attention(f"{layer}.self_attn")
            draft.linear(f"{layer}.self_attn.q_proj", 2 * config["num_attention_heads"] * config["head_dim"], width)
            for name in "q_norm", "k_norm":
                draft.norm(f"{layer}.self_attn.{name}", config["head_dim"], mean=0.5)
        if "num_experts" in config:
            draft.linear(f"{layer}.mlp.gate", config["num_experts"], width)
            _stacked_experts(draft, f"{layer}.mlp.experts", config["num_experts"], config["moe_intermediate_size"])
            draft.gated(f"{layer}.mlp.shared_expert", config["shared_expert_intermediate_size"])
            draft.linear(f"{layer}.mlp.shared_expert_gate", 1, width)
        else:
            draft.gated(f"{layer}.mlp", config["intermediate_size"])
    return draft.finish(mean=0)


def qwen35(seed=0, **changes):
    return _qwen35(Draft(seed, "Qwen3_5ForCausalLM", "qwen3_5_text", QWEN35 | changes))


def qwen35moe(seed=0, **changes):
    settings = {
        "num_hidden_layers": 2, "layer_types": ["linear_attention", "full_attention"], "intermediate_size": None,
        "num_experts": 6, "num_experts_per_tok": 3, "moe_intermediate_size": 32,
        "shared_expert_intermediate_size": 48,
    }  # fmt: skip
    return _qwen35(Draft(seed, "Qwen3_5MoeForCausalLM", "qwen3_5_moe_text", QWEN35 | settings | changes))


def _gemma4_attention(draft, stem, full, borrows):
    config, width = draft.config, draft.width
    same = full and config.get("attention_k_eq_v")
    size = config["global_head_dim" if full else "head_dim"]
    keys = size * config["num_global_key_value_heads" if same else "num_key_value_heads"]
    rows = {"q": size * config["num_attention_heads"], "k": keys, "v": keys}
    for part in "q" if borrows else "qk" if same else "qkv":
        draft.linear(f"{stem}.{part}_proj", rows[part], width)
        if part != "v":
            draft.norm(f"{stem}.{part}_norm", size, mean=0.6)
    draft.linear(f"{stem}.o_proj", width, rows["q"])


def gemma4(seed=0, **changes):
    """As the small models are: an embedding for each layer, and last layers that borrow and are twice as wide."""
    settings = {
        "num_hidden_layers": 4, "layer_types": ["sliding_attention", "full_attention"] * 2, "hidden_act": None,
        "hidden_activation": "gelu_pytorch_tanh", "intermediate_size": 64, "head_dim": 16, "global_head_dim": 32,
        "sliding_window": WINDOW, "tie_word_embeddings": True, "final_logit_softcapping": 4.0, "rope_theta": None,
        "rope_parameters": {
            "full_attention": {"rope_type": "proportional", "partial_rotary_factor": 0.5, "rope_theta": 1000.0},
            "sliding_attention": {"rope_type": "default", "rope_theta": 100.0},
        },
        "hidden_size_per_layer_input": 32, "vocab_size_per_layer_input": 261, "num_kv_shared_layers": 2,
        "use_double_wide_mlp": True,
    }  # fmt: skip
    draft = Draft(seed, "Gemma4ForCausalLM", "gemma4_text", DECODER | settings | changes)
    config, width, count = draft.config, draft.width, draft.config["num_hidden_layers"]
    own = config["hidden_size_per_layer_input"]
    if own:
        draft.values("model.embed_tokens_per_layer.weight", (config["vocab_size"], count * own), own**-0.5)
        draft.linear("model.per_layer_model_projection", count * own, width)
        draft.norm("model.per_layer_projection_norm", own)
    for number, (layer, kind) in enumerate(zip(draft.layers(), config["layer_types"], strict=True)):
        borrows = number >= count - config["num_kv_shared_layers"]
        for name in "input", "post_attention", "pre_feedforward", "post_feedforward":
            draft.norm(f"{layer}.{name}_layernorm")
        _gemma4_attention(draft, f"{layer}.self_attn", kind == "full_attention", borrows)
        draft.gated(f"{layer}.mlp", config["intermediate_size"] * (1 + (borrows and config["use_double_wide_mlp"])))
        draft.values(f"{layer}.layer_scalar", (1,), 0.1, 0.75)
        if own:
            draft.linear(f"{layer}.per_layer_input_gate", own, width)
            draft.linear(f"{layer}.per_layer_projection", width, own)
            draft.norm(f"{layer}.post_per_layer_input_norm")
        if config.get("enable_moe_block"):
            for name in (
                "post_feedforward_layernorm_1",
                "post_feedforward_layernorm_2",
                "pre_feedforward_layernorm_2",
            ):
                draft.norm(f"{layer}.{name}")
            draft.linear(f"{layer}.router.proj", config["num_experts"], width, width**0.5)
            draft.values(f"{layer}.router.scale", (width,), 0.25, 1)
            draft.values(f"{layer}.router.per_expert_scale", (config["num_experts"],), 0.25, 1)
            _stacked_experts(draft, f"{layer}.experts", config["num_experts"], config["moe_intermediate_size"])
    return draft.finish(spread=width**-0.5)


def gemma4moe(seed=0, **changes):
    """As the large mixture is: experts, and fewer heads without a window, whose keys are their values."""
    settings = {
        "num_hidden_layers": 2, "layer_types": ["sliding_attention", "full_attention"],
        "hidden_size_per_layer_input": 0, "num_kv_shared_layers": 0, "use_double_wide_mlp": False,
        "attention_k_eq_v": True, "num_global_key_value_heads": 1, "enable_moe_block": True, "num_experts": 6,
        "top_k_experts": 3, "moe_intermediate_size": 32, "use_bidirectional_attention": "vision",
    }  # fmt: skip
    return gemma4(seed, **settings | changes)
