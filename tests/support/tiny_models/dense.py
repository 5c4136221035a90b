"""Further families in which every layer attends, and none has experts."""

from support.tiny_models.attending import decoder
from support.tiny_models.conversion import head_size
from support.tiny_models.parts import DECODER, Draft

MULTIPLIERS = {
    "embedding_multiplier": 3.0, "attention_multiplier": 0.1875, "residual_multiplier": 0.625,
    "logits_scaling": 1.5,
}  # fmt: skip
LAYER_NORMS = DECODER | {"rms_norm_eps": None, "layer_norm_eps": 1e-2}


def _without_output_biases(model):
    model.tensors = {name: values for name, values in model.tensors.items() if not name.endswith("o_proj.bias")}
    return model


def qwen2(seed=0, **changes):
    model = decoder(Draft(seed, "Qwen2ForCausalLM", "qwen2", DECODER | {"attention_bias": True} | changes))
    del model.config["attention_bias"]
    return _without_output_biases(model)


def qwen3(seed=0, **changes):
    draft = Draft(seed, "Qwen3ForCausalLM", "qwen3", DECODER | {"head_dim": 32} | changes)
    for layer in draft.layers():
        for name in "q_norm", "k_norm":
            draft.norm(f"{layer}.self_attn.{name}", draft.config["head_dim"], mean=1.5)
    return decoder(draft)


def granite(seed=0, **changes):
    return decoder(Draft(seed, "GraniteForCausalLM", "granite", DECODER | MULTIPLIERS | changes))


def smollm3(seed=0, **changes):
    settings = {"num_hidden_layers": 4, "tie_word_embeddings": True, "pad_token_id": 0}
    return decoder(Draft(seed, "SmolLM3ForCausalLM", "smollm3", DECODER | settings | changes))


def mistral3(seed=0, **changes):
    """Its queries grow at positions 128 and 256."""
    rope = {
        "rope_type": "yarn", "rope_theta": 1000.0, "factor": 4.0, "original_max_position_embeddings": 128,
        "mscale": 1.0, "mscale_all_dim": 1.0, "llama_4_scaling_beta": 0.25,
    }  # fmt: skip
    settings = {"head_dim": 16, "rope_theta": None, "rope_parameters": rope}
    return decoder(Draft(seed, "Ministral3ForCausalLM", "ministral3", DECODER | settings | changes))


def _fused_hidden(draft, layer):
    draft.linear(f"{layer}.mlp.gate_up_proj", 2 * draft.config["intermediate_size"], draft.width)
    draft.linear(f"{layer}.mlp.down_proj", draft.width, draft.config["intermediate_size"])


def _ungated_hidden(draft, up, down, biased=True):
    draft.linear(up, draft.config["intermediate_size"], draft.width, biased=biased)
    draft.linear(down, draft.width, draft.config["intermediate_size"], biased=biased)


def glm4(seed=0, **changes):
    settings = {"head_dim": 24, "attention_bias": True, "partial_rotary_factor": 0.5, "pad_token_id": 0}
    draft = Draft(seed, "Glm4ForCausalLM", "glm4", DECODER | settings | changes)

    def hidden(_, layer):
        draft.norm(f"{layer}.post_self_attn_layernorm")
        draft.norm(f"{layer}.post_mlp_layernorm")
        _fused_hidden(draft, layer)

    return _without_output_biases(decoder(draft, hidden))


def phi3(seed=0, **changes):
    """Its context of 512 takes LongRoPE's long factors, and one of 128 the short ones."""
    settings = {"original_max_position_embeddings": 128, "partial_rotary_factor": 0.75, "pad_token_id": 0}
    draft = Draft(seed, "Phi3ForCausalLM", "phi3", DECODER | settings | changes)
    config, size = draft.config, head_size(draft.config)
    if "rope_scaling" not in changes:
        pairs = range(int(size * config.get("partial_rotary_factor", 1)) // 2)
        factors = {"short_factor": [1 + i / 8 for i in pairs], "long_factor": [1.25 + i / 2 for i in pairs]}
        config["rope_scaling"] = {"type": "longrope"} | factors
    for layer in draft.layers():
        draft.norm(f"{layer}.input_layernorm")
        draft.norm(f"{layer}.post_attention_layernorm")
        rows = draft.width + 2 * size * config["num_key_value_heads"]
        draft.linear(f"{layer}.self_attn.qkv_proj", rows, draft.width, 1.6)
        draft.linear(f"{layer}.self_attn.o_proj", draft.width, draft.width, 0.6)
        _fused_hidden(draft, layer)
    return draft.finish()


def phi2(seed=0, **changes):
    settings = {
        "intermediate_size": 256, "num_key_value_heads": 4, "partial_rotary_factor": 0.4, "hidden_act": "gelu_new",
        "attention_bias": True, "rope_theta": 10000.0,
    }  # fmt: skip
    draft = Draft(seed, "PhiForCausalLM", "phi", LAYER_NORMS | settings | changes)
    for layer in draft.layers():
        draft.norm(f"{layer}.input_layernorm", biased=True)
        draft.attention(f"{layer}.self_attn", "dense")
        for name in ["q_layernorm", "k_layernorm"] if draft.config.get("qk_layernorm") else []:
            draft.norm(f"{layer}.self_attn.{name}", head_size(draft.config), biased=True, mean=1.5)
        _ungated_hidden(draft, f"{layer}.mlp.fc1", f"{layer}.mlp.fc2")
    del draft.config["attention_bias"]
    draft.values("lm_head.bias", (draft.config["vocab_size"],), 0.4)
    return draft.finish(norm="model.final_layernorm", biased=True)


def gptneox(seed=0, **changes):
    settings = {
        "num_key_value_heads": None, "rope_theta": None, "rotary_pct": 0.5, "hidden_act": "gelu",
        "use_parallel_residual": True,
    }  # fmt: skip
    draft = Draft(seed, "GPTNeoXForCausalLM", "gpt_neox", LAYER_NORMS | settings | changes)
    biased = draft.config.get("attention_bias", True)
    for layer in draft.layers("gpt_neox.layers"):
        draft.norm(f"{layer}.input_layernorm", biased=True)
        draft.norm(f"{layer}.post_attention_layernorm", biased=True)
        draft.linear(f"{layer}.attention.query_key_value", 3 * draft.width, draft.width, 1.6, biased)
        draft.linear(f"{layer}.attention.dense", draft.width, draft.width, 0.6, biased)
        _ungated_hidden(draft, f"{layer}.mlp.dense_h_to_4h", f"{layer}.mlp.dense_4h_to_h")
    return draft.finish("gpt_neox.embed_in", "gpt_neox.final_layer_norm", biased=True, output="embed_out")


def nemotron(seed=0, **changes):
    """Its norms hold their weights less one."""
    settings = {"rms_norm_eps": None, "norm_eps": 1e-2, "hidden_act": "relu2", "partial_rotary_factor": 0.75}
    draft = Draft(seed, "NemotronForCausalLM", "nemotron", DECODER | settings | changes)
    for layer in draft.layers():
        draft.norm(f"{layer}.input_layernorm", biased=True, mean=0)
        draft.norm(f"{layer}.post_attention_layernorm", biased=True, mean=0)
        draft.attention(f"{layer}.self_attn")
        _ungated_hidden(draft, f"{layer}.mlp.up_proj", f"{layer}.mlp.down_proj", draft.config.get("mlp_bias"))
    return draft.finish(mean=0, biased=True)
