"""The tiny models that have golden logits, and the part of the logits that is recorded."""

import functools
import json
from pathlib import Path
from typing import Any

import numpy as np
from runtime.models.harness import distance, logits

from support.tiny_models import (
    FAMILIES,
    deepseek2,
    deepseek3,
    falcon_mamba,
    gemma2,
    gemma3,
    gemma4,
    gemma4moe,
    gpt2,
    gpt_oss,
    gptneox,
    granitehybrid,
    granitemoe,
    lfm2,
    llama,
    mamba,
    mamba2,
    mistral,
    nemotron,
    phi2,
    phi3,
    qwen2,
    qwen3moe,
    qwen35,
    random_tokens,
    smollm3,
)

GOLDEN = Path(__file__).with_name("golden.json")

# Attention on the CPU merges chunks of 256 positions.
TOKENS = random_tokens(320)
POSITIONS = [1, 100, 256, 319]
COLUMNS = slice(None, None, 13)

# Each of its bytes is a token. These families have its final hidden states recorded too.
TEXT = "".join(chr(48 + token % 43) for token in TOKENS).replace("<", " ")
WITH_STATES = ["bert", "gemma2", "granitehybrid"]

# With heads of 16 and a base of 1000, each scaling leaves some pairs alone, slows some fully, and blends the rest.
LINEAR = {"rope_type": "linear", "factor": 4.0}
LLAMA3 = {
    "rope_type": "llama3", "factor": 4.0, "original_max_position_embeddings": 128, "low_freq_factor": 2.0,
    "high_freq_factor": 6.0,
}  # fmt: skip
YARN = {"rope_type": "yarn", "factor": 4.0, "original_max_position_embeddings": 128}
TUNED_YARN = YARN | {"beta_fast": 4.0, "beta_slow": 0.25, "attention_factor": 0.9}

DENSE = {"num_local_experts": 0, "num_experts_per_tok": 0}
ATTENDING = {"num_hidden_layers": 2, "layer_types": ["attention"] * 2, "position_embedding_type": "rope"}

# Name: (family, the settings that set the case apart).
CASES: dict[str, tuple[Any, dict[str, Any]]] = {name: (family, {}) for name, family in FAMILIES.items()} | {
    "llama-ungrouped": (llama, {"num_key_value_heads": 4}),
    "llama-one-cache-head": (llama, {"num_key_value_heads": 1}),
    "llama-tied": (llama, {"tie_word_embeddings": True}),
    "llama-biased": (llama, {"attention_bias": True, "mlp_bias": True}),
    "llama-head-size": (llama, {"head_dim": 40}),
    "llama-odd-widths": (llama, {"hidden_size": 60, "intermediate_size": 77, "num_attention_heads": 6}),
    "llama-linear": (llama, {"rope_scaling": LINEAR}),
    "llama-llama3": (llama, {"rope_scaling": LLAMA3}),
    "llama-yarn": (llama, {"rope_scaling": YARN}),
    "llama-yarn-tuned": (llama, {"rope_scaling": TUNED_YARN}),
    "llama-yarn-untruncated": (llama, {"rope_scaling": YARN | {"truncate": False}}),
    "llama-yarn-mscale": (llama, {"rope_scaling": YARN | {"mscale": 0.5, "mscale_all_dim": 1.5}}),
    "gpt2-untied": (gpt2, {"tie_word_embeddings": False, "n_inner": 80}),
    "gpt2-unscaled": (gpt2, {"scale_attn_weights": False, "n_head": 16}),
    "gpt2-scaled-by-layer": (gpt2, {"scale_attn_by_inverse_layer_idx": True}),
    "mistral": (mistral, {}),
    "gemma2-scalar": (gemma2, {"query_pre_attn_scalar": 40}),
    "gemma3-pattern": (
        gemma3,
        {"num_hidden_layers": 3, "sliding_window_pattern": 2, "final_logit_softcapping": 3.0},
    ),
    "mamba-biased": (
        mamba,
        {"use_bias": True, "use_conv_bias": False, "time_step_rank": 4, "conv_kernel": 2, "state_size": 5},
    ),
    "falcon_mamba-epsilon": (falcon_mamba, {"mixer_rms_eps": 0.05}),
    "mamba2-biased": (mamba2, {"use_bias": True, "n_groups": 1, "tie_word_embeddings": True}),
    "lfm2-biased": (lfm2, {"conv_bias": True, "conv_L_cache": 4, "block_auto_adjust_ff_dim": False}),
    "granitehybrid-dense": (granitehybrid, DENSE | {"mamba_n_groups": 2, "tie_word_embeddings": False}),
    "granitehybrid-rope": (granitehybrid, {"position_embedding_type": "rope"}),
    "granitehybrid-attending": (granitehybrid, ATTENDING),
    "granitehybrid-attending-dense": (granitehybrid, ATTENDING | DENSE),
    "qwen3moe-unnormalised": (qwen3moe, {"norm_topk_prob": False, "mlp_only_layers": [0]}),
    "qwen3moe-window": (qwen3moe, {"use_sliding_window": True, "sliding_window": 33}),
    "qwen2-window": (qwen2, {"use_sliding_window": True, "sliding_window": 33, "max_window_layers": 1}),
    "qwen35-skipping": (
        qwen35,
        {"mtp_num_hidden_layers": 1, "linear_num_key_heads": 6, "linear_value_head_dim": 8},
    ),
    "phi2-normed": (phi2, {"qk_layernorm": True, "num_key_value_heads": 2, "tie_word_embeddings": True}),
    "phi3-window": (phi3, {"rope_scaling": None, "partial_rotary_factor": None, "sliding_window": 33}),
    "gptneox-serial": (gptneox, {"use_parallel_residual": False, "attention_bias": False}),
    "gptneox-base": (gptneox, {"rotary_emb_base": 100}),
    "nemotron-biased": (nemotron, {"attention_bias": True, "mlp_bias": True, "head_dim": 24}),
    "smollm3-listed": (smollm3, {"num_hidden_layers": 2, "no_rope_layers": [0, 1]}),
    "smollm3-window": (smollm3, {"no_rope_layer_interval": 2, "use_sliding_window": True, "sliding_window": 33}),
    "gpt_oss-clamped": (gpt_oss, {"swiglu_limit": 3.0, "swiglu_alpha": 1.0}),
    "gemma4-usual-rope": (gemma4, {"rope_parameters": None, "use_double_wide_mlp": False}),
    "gemma4-unified": (
        gemma4moe,
        {"model_type": "gemma4_unified_text", "enable_moe_block": None, "num_experts": None, "top_k_experts": None},
    ),
    "granitemoe-shared": (granitemoe, {"model_type": "granitemoeshared", "shared_intermediate_size": 48}),
    "deepseek2-grouped": (
        deepseek2,
        {
            "q_lora_rank": 24,
            "topk_method": "group_limited_greedy",
            "n_group": 4,
            "topk_group": 2,
            "attention_bias": True,
        },
    ),
    "deepseek3-unnormalised": (deepseek3, {"norm_topk_prob": False, "rope_scaling": None, "scoring_func": None}),
    "deepseek3-halves": (deepseek3, {"rope_interleave": False}),
}
# Conversion to GGUF loses or refuses these.
FOLDER_ONLY = {
    "llama-yarn-untruncated", "llama-yarn-mscale", "gpt2-unscaled", "gpt2-scaled-by-layer", "mistral",
    "gemma2-scalar", "gemma3-pattern", "falcon_mamba-epsilon", "granitehybrid-rope",
    "lfm2-biased", "qwen3moe-unnormalised", "qwen3moe-window", "qwen2-window", "phi2-normed", "gptneox-base",
    "smollm3-window", "gpt_oss-clamped", "gemma4-usual-rope", "deepseek3-halves",
}  # fmt: skip


def make(case: str, **changes: Any) -> Any:
    family, settings = CASES[case]
    return family(**settings | changes)


def recorded_part(rows: Any) -> Any:
    return rows[POSITIONS, COLUMNS]


@functools.cache
def golden(name: str) -> Any:
    return np.array(json.loads(GOLDEN.read_text())[name])


def error(path: Path, case: str, plugin: str = "cpu-baseline", **options: Any) -> float:
    """How far a model's logits are from the golden ones of a case."""
    return float(distance(recorded_part(logits(path, TOKENS, plugin, **options)), golden(case)))
