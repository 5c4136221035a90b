"""Seeded models of every family that run in milliseconds, made with numpy alone.

    llama(num_hidden_layers=4).write_gguf(tmp_path / "model.gguf")
    gpt2(n_layer=3).write_folder(tmp_path / "model", "BF16", shards=2)
    for name in FAMILIES:
        FAMILIES[name]().write_folder(tmp_path / name)
        wide(name, head_size=32).write_gguf(tmp_path / f"{name}.gguf", "Q4_K")

Keyword arguments are those of config.json, and one that is None is left out. Every parameter is random, at scales
that make attention peaked and a scan's memory long, and is exact in F32, F16 and BF16 alike. A window is WINDOW
tokens. Token 0 to 255 is that byte; then come the MERGES, BOS and EOS. Only llama adds BOS. A reply is noise, and
may end early unless it is run with --ignore-eos. `bert` gives a row of embeddings where the others give logits.
"""

from support.tiny_models.attending import WINDOW, bert, gemma2, gemma3, gpt2, llama, mistral, mixtral, qwen3moe
from support.tiny_models.dense import glm4, gptneox, granite, mistral3, nemotron, phi2, phi3, qwen2, qwen3, smollm3
from support.tiny_models.mixed import (
    deepseek2,
    deepseek3,
    gemma4,
    gemma4moe,
    gpt_oss,
    granitemoe,
    qwen35,
    qwen35moe,
)
from support.tiny_models.model import BOS, EOS, MERGES, VOCABULARY_SIZE, Model, random_tokens, token_bytes
from support.tiny_models.recurrent import falcon_mamba, granitehybrid, lfm2, mamba, mamba2
from support.tiny_models.values import BLOCKS, FLOATS, random_blocks, random_bytes

__all__ = [
    "BLOCKS", "BOS", "EOS", "FAMILIES", "FLOATS", "MERGES", "VOCABULARY_SIZE", "WINDOW", "Model", "bert",
    "deepseek2", "deepseek3", "falcon_mamba", "gemma2", "gemma3", "gemma4", "gemma4moe", "glm4", "gpt2", "gpt_oss",
    "gptneox", "granite", "granitehybrid", "granitemoe", "lfm2", "llama", "mamba", "mamba2", "mistral", "mistral3",
    "mixtral", "nemotron", "phi2", "phi3", "qwen2", "qwen3", "qwen35", "qwen35moe", "qwen3moe", "random_blocks",
    "random_bytes", "random_tokens", "smollm3", "token_bytes", "wide",
]  # fmt: skip

# Each is the same model as a folder and as a GGUF.
FAMILIES = {
    make.__name__: make
    for make in [
        llama, gpt2, gemma2, gemma3, mamba, falcon_mamba, mamba2, lfm2, granitehybrid, mixtral, qwen3moe, bert,
        qwen2, qwen3, qwen35, qwen35moe, gemma4, gemma4moe, phi2, phi3, gpt_oss, deepseek2, deepseek3, gptneox,
        nemotron, glm4, granite, granitemoe, smollm3, mistral3,
    ]
}  # fmt: skip


def wide(family, head_size=64, **changes):
    """The family's model in widths that hold whole blocks of every type. `head_size` is at most 128."""
    heads = 256 // head_size
    attention = {"hidden_size": 256, "intermediate_size": 512, "num_attention_heads": heads}
    grouped = attention | {"num_key_value_heads": heads // 2}
    gemma = grouped | {"head_dim": head_size, "query_pre_attn_scalar": head_size}
    sized = grouped | {"head_dim": head_size}
    delta = sized | {"linear_key_head_dim": 64, "linear_value_head_dim": 64, "linear_num_value_heads": 4}
    latent = attention | {
        "num_key_value_heads": heads, "kv_lora_rank": 256, "qk_nope_head_dim": 256, "qk_rope_head_dim": 32,
        "v_head_dim": head_size, "moe_intermediate_size": 256, "n_shared_experts": 1, "q_lora_rank": 256,
    }  # fmt: skip
    settings = {
        **dict.fromkeys(["qwen3", "glm4", "mistral3"], sized),
        "qwen35": delta,
        "qwen35moe": delta | {"moe_intermediate_size": 256, "shared_expert_intermediate_size": 256},
        "gemma4": sized | {"global_head_dim": 2 * head_size, "hidden_size_per_layer_input": 256},
        "gemma4moe": sized | {"global_head_dim": 2 * head_size, "moe_intermediate_size": 256},
        "phi2": attention | {"num_key_value_heads": heads, "intermediate_size": 1024, "partial_rotary_factor": 0.5},
        "gptneox": attention,
        "gpt_oss": sized | {"intermediate_size": 256},
        "deepseek2": latent,
        "deepseek3": latent,
        "granitemoe": grouped | {"intermediate_size": 256},
        "gpt2": {"n_embd": 256, "n_inner": 512, "n_head": heads},
        "bert": attention,
        "gemma2": gemma,
        "gemma3": gemma,
        "mamba": {"hidden_size": 256},
        "falcon_mamba": {"hidden_size": 256},
        "mamba2": {"hidden_size": 256, "head_dim": head_size, "num_heads": 2 * heads},
        "granitehybrid": grouped
        | {"intermediate_size": 256, "shared_intermediate_size": 512, "mamba_n_heads": 2 * heads},
        "mixtral": grouped | {"intermediate_size": 256},
        "lfm2": grouped | {"block_multiple_of": 256},
        "qwen3moe": grouped | {"head_dim": head_size, "moe_intermediate_size": 256},
    }.get(family, grouped)
    return FAMILIES[family](**settings | changes)
