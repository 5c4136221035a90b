"""Other ways in which checkpoints hold the same model. Each rewrites a case's config.json and tensors."""

import re

import numpy as np
from runtime.models.cases import make


def rename(model, old, new):
    model.tensors = {re.sub(old, new, name): values for name, values in model.tensors.items()}


def rope_parameters(model):
    """As transformers 5 saves it: the base and the scaling together."""
    scaling = model.config.pop("rope_scaling", {"rope_type": "default"})
    model.config["rope_parameters"] = scaling | {"rope_theta": model.config.pop("rope_theta")}


def rope_for_each_kind(model):
    rope_parameters(model)
    windowed = {"rope_type": "default", "rope_theta": model.config.pop("rope_local_base_freq")}
    model.config["rope_parameters"] = {
        "full_attention": model.config["rope_parameters"],
        "sliding_attention": windowed,
    }


def listed_windows(model):
    del model.config["sliding_window_pattern"]
    model.config["layer_types"] = ["sliding_attention", "full_attention", "sliding_attention"]


def fused_experts(model):
    rename(model, "block_sparse_moe", "mlp")
    for old, new in ("w1", "gate_proj"), ("w3", "up_proj"), ("w2", "down_proj"):
        rename(model, old, new)
    for stem in {name.partition(".experts.")[0] + ".experts" for name in model.tensors if ".experts." in name}:
        gate, up, down = (
            np.stack(
                [model.tensors.pop(name) for name in list(model.tensors) if name.startswith(stem) and part in name]
            )
            for part in (".gate_proj", ".up_proj", ".down_proj")
        )
        model.tensors |= {f"{stem}.gate_up_proj": np.concatenate([gate, up], axis=1), f"{stem}.down_proj": down}


def newer_granite(model):
    rename(model, r"moe\.input_linear\.weight", "moe.experts.gate_up_proj")
    rename(model, r"moe\.output_linear\.weight", "moe.experts.down_proj")
    rename(model, r"router\.layer", "router")
    model.config["layer_types"] = ["linear_attention", "full_attention", "linear_attention"]
    model.config["position_embedding_type"] = None


def older_lfm2(model):
    config = model.config
    del config["layer_types"]
    config |= {"full_attn_idxs": [1], "block_ff_dim": config.pop("intermediate_size")}
    config["tie_embedding"] = config.pop("tie_word_embeddings")


def tagged_infinity(model):
    model.config["time_step_limit"] = [0.0, {"__float__": "Infinity"}]


def left_to_defaults(*keys):
    return lambda model: [model.config.pop(key) for key in keys]


def multimodal(prefix):
    def rewrite(model):
        model.config = {"model_type": "gemma3", "text_config": model.config, "vision_config": {"hidden_size": 8}}
        rename(model, r"^model\.", prefix)
        model.tensors["vision_tower.vision_model.post_layernorm.weight"] = np.ones(8, np.float32)
        model.tensors["multi_modal_projector.mm_soft_emb_norm.weight"] = np.ones(8, np.float32)

    return rewrite


def wrapped(model_type, prefix, *towers):
    """As the text model of a multimodal one, whose output layer goes with the prefix."""

    def rewrite(model):
        model.config = {"model_type": model_type, "text_config": model.config}
        rename(model, r"^model\.", prefix)
        if prefix.startswith("language_model."):
            rename(model, "^lm_head", "language_model.lm_head")
            del model.config["text_config"]["tie_word_embeddings"]
        model.tensors |= {f"{tower}.norm.weight": np.ones(8, np.float32) for tower in towers}

    return rewrite


def mistral_small(model):
    model.config |= {"model_type": "mistral", "head_dim": 16, "sliding_window": None}
    wrapped("mistral3", "language_model.model.", "vision_tower")(model)


def separate_experts(model):
    for name in [name for name in model.tensors if name.endswith("experts.down_proj")]:
        stem = name.removesuffix(".down_proj")
        gate, up = np.split(model.tensors.pop(f"{stem}.gate_up_proj"), 2, axis=1)
        for part, stack in ("gate", gate), ("up", up), ("down", model.tensors.pop(name)):
            model.tensors |= {f"{stem}.{i}.{part}_proj.weight": each for i, each in enumerate(stack)}


def copied_layer(old, new):
    """Adds tensors that nothing reads."""

    def rewrite(model):
        model.tensors |= {re.sub(old, new, name): values for name, values in model.tensors.items()}

    return rewrite


def periodic_attention(model):
    del model.config["layer_types"]
    model.config["full_attention_interval"] = 2


def listed_heads(model):
    config = model.config
    own = {
        "head_dim": config.pop("global_head_dim"),
        "num_key_value_heads": config.pop("num_global_key_value_heads"),
    }
    config["per_layer_config"] = {"1": own}


def longrope_called(name):
    return lambda model: model.config["rope_scaling"].update(type=name)


def newer_gptneox(model):
    config = model.config
    config["rope_parameters"] = {
        "rope_theta": config.pop("rotary_emb_base"),
        "partial_rotary_factor": config.pop("rotary_pct"),
    }
    rename(model, "embed_out", "lm_head")


def with_idle_factor(model):
    model.config["rope_scaling"] = model.config["rope_scaling"] | {"attn_factor": 0.8}


def copied_table(model):
    model.tensors["lm_head.weight"] = model.tensors["model.embed_tokens.weight"]


def early_bert(model):
    rename(model, "^", "bert.")
    rename(model, "Norm.weight", "Norm.gamma")
    rename(model, "Norm.bias", "Norm.beta")


# Name: (case, rewrite).
FORMS = {
    **{
        f"{case}-rope-parameters": (case, rope_parameters)
        for case in ["llama", "llama-linear", "llama-llama3", "llama-yarn-tuned", "phi3", "gpt_oss", "deepseek3"]
    },
    "llama-tied-in-name-only": ("llama", lambda model: model.config.update(tie_word_embeddings=True)),
    "llama-tied-with-a-copy": ("llama-tied", copied_table),
    "llama-tied-as-output": ("llama-tied", lambda model: rename(model, "model.embed_tokens", "lm_head")),
    "llama-yarn-idle-factor": ("llama-yarn", with_idle_factor),
    "mistral-ministral": ("mistral", lambda model: model.config.update(model_type="ministral", head_dim=16)),
    "deepseek3-glm": ("deepseek3", lambda model: model.config.update(model_type="glm4_moe_lite")),
    "gemma3-rope-parameters": ("gemma3", rope_for_each_kind),
    "gemma3-layer-types": ("gemma3-pattern", listed_windows),
    "gemma3-multimodal": ("gemma3", multimodal("language_model.model.")),
    "gemma3-multimodal-newer": ("gemma3", multimodal("model.language_model.")),
    "gemma2-defaults": ("gemma2", left_to_defaults("tie_word_embeddings", "hidden_activation", "rope_theta")),
    "mamba-defaults": ("mamba", left_to_defaults("expand", "state_size", "conv_kernel", "tie_word_embeddings")),
    "mamba-automatic-rank": ("mamba-biased", lambda model: model.config.update(time_step_rank="auto")),
    "mamba2-tagged-infinity": ("mamba2", tagged_infinity),
    "lfm2-older": ("lfm2", older_lfm2),
    "granitehybrid-newer": ("granitehybrid", newer_granite),
    "mixtral-fused": ("mixtral", fused_experts),
    "qwen3moe-fused": ("qwen3moe", fused_experts),
    "qwen35-interval": ("qwen35", periodic_attention),
    "qwen35-multimodal": ("qwen35-skipping", wrapped("qwen3_5", "model.language_model.", "model.visual")),
    "qwen35moe-multimodal": ("qwen35moe", wrapped("qwen3_5_moe", "model.language_model.", "model.visual")),
    "qwen35moe-separate": ("qwen35moe", separate_experts),
    "gemma4-multimodal": (
        "gemma4",
        wrapped("gemma4", "model.language_model.", "model.audio_tower", "model.embed_vision"),
    ),
    "gemma4-idle-keys": ("gemma4", copied_layer(r"\.1(\.self_attn\.[kv]_)", r".3\1")),
    "gemma4-listed-heads": ("gemma4moe", listed_heads),
    "mistral3-multimodal": ("mistral3", wrapped("mistral3", "language_model.model.", "vision_tower")),
    "mistral3-multimodal-newer": ("mistral3", wrapped("mistral3", "model.language_model.", "model.vision_tower")),
    "mistral3-multimodal-small": ("llama", mistral_small),
    **{f"phi3-{name}": ("phi3", longrope_called(name)) for name in ["su", "yarn"]},
    "gptneox-newer": ("gptneox-base", newer_gptneox),
    "deepseek3-kimi": ("deepseek3", lambda model: model.config.update(model_type="kimi_k2")),
    "deepseek3-fused": ("deepseek3", fused_experts),
    "deepseek3-skipping": ("deepseek3", copied_layer(r"layers\.1\.", "layers.2.")),
    "bert-early": ("bert", early_bert),
}


def in_form(name):
    case, rewrite = FORMS[name]
    model = make(case)
    rewrite(model)
    return model
