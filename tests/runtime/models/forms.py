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


def early_bert(model):
    rename(model, "^", "bert.")
    rename(model, "Norm.weight", "Norm.gamma")
    rename(model, "Norm.bias", "Norm.beta")


# Name: (case, rewrite).
FORMS = {
    **{
        f"{case}-rope-parameters": (case, rope_parameters)
        for case in ["llama", "llama-linear", "llama-llama3", "llama-yarn-tuned"]
    },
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
    "bert-early": ("bert", early_bert),
}


def in_form(name):
    case, rewrite = FORMS[name]
    model = make(case)
    rewrite(model)
    return model
