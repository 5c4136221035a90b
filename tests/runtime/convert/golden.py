"""The type that llama-quantize gives each tensor, for models that reach each of its rules.

PYTHONPATH=tests python3 tests/runtime/convert/golden.py LLAMA_QUANTIZE
"""

import hashlib
import json
import sys
import tempfile
from pathlib import Path
from typing import Any

from support import run
from support.model_probe import describe
from support.tiny_models import llama, wide

PATH = Path(__file__).with_name("golden.json")
TYPES = [
    "F32", "F16", "BF16", "Q8_0", "Q4_0", "Q4_1", "Q5_0", "Q5_1", "Q2_K", "Q3_K_S", "Q3_K_M", "Q3_K_L", "Q4_K_S",
    "Q4_K_M", "Q5_K_S", "Q5_K_M", "Q6_K", "IQ4_NL", "IQ4_XS",
]  # fmt: skip

NARROW = {"hidden_size": 256, "intermediate_size": 32, "num_attention_heads": 2, "head_dim": 16}
MODELS: dict[str, Any] = {
    "grouped": lambda: wide("llama", 32, num_key_value_heads=2, num_hidden_layers=17, intermediate_size=256),
    "tied": lambda: wide("llama", tie_word_embeddings=True),
    "70b": lambda: llama(**NARROW, num_key_value_heads=1, num_hidden_layers=80),
    "blocks of 32": lambda: llama(hidden_size=96, intermediate_size=160, num_hidden_layers=8),
    "no blocks": lambda: llama(hidden_size=72, intermediate_size=96),
    "eight experts": lambda: wide("mixtral", num_local_experts=8),
    "experts": lambda: wide("qwen3moe", num_hidden_layers=5),
    "hybrid": lambda: wide("granitehybrid"),
    "convolutions": lambda: wide("lfm2", 32, num_key_value_heads=2),
    "fused": lambda: wide("gpt2", n_layer=4),
    "scans": lambda: wide("mamba"),
    "encoder": lambda: wide("bert"),
}


def digest(pairs: list[str]) -> str:
    """Of NAME:TYPE for each tensor."""
    return hashlib.sha256(" ".join(pairs).encode()).hexdigest()[:8]


def record(program: str, name: str, folder: Path) -> str:
    source = MODELS[name]().write_gguf(folder / "source.gguf", metadata={"tokenizer.ggml.token_type_count": 2})
    digests = []
    for kind in TYPES:
        run(program, source, folder / "result.gguf", kind, 1)
        tensors = describe(folder / "result.gguf")["tensors"]
        digests.append(digest([f"{name}:{tensor['type']}" for name, tensor in tensors.items()]))
    return " ".join(digests)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        recorded = {name: record(sys.argv[1], name, Path(scratch)) for name in MODELS}
    PATH.write_text(json.dumps(recorded, indent=1) + "\n")
