"""The families in which some layers, or all, keep a recurrent state."""

from support.tiny_models.conversion import lfm2_hidden_width
from support.tiny_models.parts import DECODER, Draft

MAMBA = {
    "num_hidden_layers": 2, "hidden_size": 64, "expand": 2, "state_size": 16, "conv_kernel": 4,
    "layer_norm_epsilon": 1e-3, "use_bias": False, "use_conv_bias": True, "tie_word_embeddings": True,
}  # fmt: skip


def _mamba(draft):
    config, width = draft.config, draft.width
    inner, size, rank = config["expand"] * width, config["state_size"], config["time_step_rank"]
    for layer in draft.layers("backbone.layers"):
        draft.norm(f"{layer}.norm")
        draft.linear(f"{layer}.mixer.in_proj", 2 * inner, width, biased=config["use_bias"])
        draft.convolution(f"{layer}.mixer.conv1d", inner, config["conv_kernel"], config["use_conv_bias"])
        draft.linear(f"{layer}.mixer.x_proj", rank + 2 * size, inner, 1.5)
        draft.linear(f"{layer}.mixer.dt_proj", inner, rank)
        draft.values(f"{layer}.mixer.dt_proj.bias", (inner,), 0.5, -2)
        draft.values(f"{layer}.mixer.A_log", (inner, size), 1, -1)
        draft.values(f"{layer}.mixer.D", (inner,), 0.5, 1)
        draft.linear(f"{layer}.mixer.out_proj", width, inner, 0.5, config["use_bias"])
    return draft.finish("backbone.embeddings", "backbone.norm_f")


def mamba(seed=0, **changes):
    return _mamba(Draft(seed, "MambaForCausalLM", "mamba", MAMBA | {"time_step_rank": 8} | changes))


def falcon_mamba(seed=0, **changes):
    settings = MAMBA | {"time_step_rank": 8, "tie_word_embeddings": False}
    return _mamba(Draft(seed, "FalconMambaForCausalLM", "falcon_mamba", settings | changes))


def _mamba2_block(draft, stem, keys):
    expand, heads, groups, size, taps, biased, convolution_biased = (draft.config[key] for key in keys)
    inner = expand * draft.width
    channels = inner + 2 * groups * size
    draft.linear(f"{stem}.in_proj", inner + channels + heads, draft.width, biased=biased)
    draft.convolution(f"{stem}.conv1d", channels, taps, convolution_biased)
    draft.values(f"{stem}.dt_bias", (heads,), 0.5, -2)
    draft.values(f"{stem}.A_log", (heads,), 1, -1.5)
    draft.values(f"{stem}.D", (heads,), 0.5, 1)
    draft.norm(f"{stem}.norm", inner)
    draft.linear(f"{stem}.out_proj", draft.width, inner, biased=biased)


def mamba2(seed=0, **changes):
    settings = {
        "num_heads": 8, "head_dim": 16, "n_groups": 2, "chunk_size": 32, "time_step_limit": [0.0, float("inf")],
        "tie_word_embeddings": False,
    }  # fmt: skip
    draft = Draft(seed, "Mamba2ForCausalLM", "mamba2", MAMBA | settings | changes)
    keys = ["expand", "num_heads", "n_groups", "state_size", "conv_kernel", "use_bias", "use_conv_bias"]
    for layer in draft.layers("backbone.layers"):
        draft.norm(f"{layer}.norm")
        _mamba2_block(draft, f"{layer}.mixer", keys)
    return draft.finish("backbone.embeddings", "backbone.norm_f")


def lfm2(seed=0, **changes):
    settings = {
        "num_hidden_layers": 3, "layer_types": ["conv", "full_attention", "conv"], "conv_L_cache": 3,
        "conv_bias": False, "block_auto_adjust_ff_dim": True, "block_ffn_dim_multiplier": 1.25,
        "block_multiple_of": 32, "rms_norm_eps": None, "norm_eps": 1e-3, "hidden_act": None,
        "tie_word_embeddings": True,
    }  # fmt: skip
    draft = Draft(seed, "Lfm2ForCausalLM", "lfm2", DECODER | settings | changes)
    config, width = draft.config, draft.width
    for layer, kind in zip(draft.layers(), config["layer_types"], strict=True):
        draft.norm(f"{layer}.operator_norm")
        draft.norm(f"{layer}.ffn_norm")
        if kind == "conv":
            draft.linear(f"{layer}.conv.in_proj", 3 * width, width, biased=config["conv_bias"])
            draft.convolution(f"{layer}.conv.conv", width, config["conv_L_cache"], config["conv_bias"])
            draft.linear(f"{layer}.conv.out_proj", width, width, 0.5, config["conv_bias"])
        else:
            draft.attention(f"{layer}.self_attn", "out_proj")
            for name in "q_layernorm", "k_layernorm":
                draft.norm(f"{layer}.self_attn.{name}", width // config["num_attention_heads"], mean=1.5)
        draft.gated(f"{layer}.feed_forward", lfm2_hidden_width(config), ("w1", "w3", "w2"))
    return draft.finish(norm="model.embedding_norm")


def granitehybrid(seed=0, **changes):
    settings = {
        "num_hidden_layers": 3, "layer_types": ["mamba", "attention", "mamba"], "position_embedding_type": "nope",
        "intermediate_size": 32, "shared_intermediate_size": 96, "num_local_experts": 4, "num_experts_per_tok": 2,
        "embedding_multiplier": 3.0, "attention_multiplier": 0.1875, "residual_multiplier": 0.625,
        "logits_scaling": 1.5, "mamba_expand": 2, "mamba_n_heads": 8, "mamba_n_groups": 1, "mamba_d_state": 16,
        "mamba_d_conv": 4, "mamba_proj_bias": False, "mamba_conv_bias": True, "mamba_chunk_size": 32,
        "tie_word_embeddings": True,
    }  # fmt: skip
    draft = Draft(seed, "GraniteMoeHybridForCausalLM", "granitemoehybrid", DECODER | settings | changes)
    config, width = draft.config, draft.width
    config["mamba_d_head"] = config["mamba_expand"] * width // config["mamba_n_heads"]
    experts, hidden, shared = (
        config[key] for key in ("num_local_experts", "intermediate_size", "shared_intermediate_size")
    )
    keys = [
        f"mamba_{key}" for key in ("expand", "n_heads", "n_groups", "d_state", "d_conv", "proj_bias", "conv_bias")
    ]
    for layer, kind in zip(draft.layers(), config["layer_types"], strict=True):
        draft.norm(f"{layer}.input_layernorm")
        draft.norm(f"{layer}.post_attention_layernorm")
        if kind == "mamba":
            _mamba2_block(draft, f"{layer}.mamba", keys)
        else:
            draft.attention(f"{layer}.self_attn")
        draft.linear(f"{layer}.shared_mlp.input_linear", 2 * shared, width)
        draft.linear(f"{layer}.shared_mlp.output_linear", width, shared)
        if experts:
            draft.linear(f"{layer}.block_sparse_moe.router.layer", experts, width)
            draft.values(f"{layer}.block_sparse_moe.input_linear.weight", (experts, 2 * hidden, width), width**-0.5)
            draft.values(f"{layer}.block_sparse_moe.output_linear.weight", (experts, width, hidden), hidden**-0.5)
    return draft.finish()
