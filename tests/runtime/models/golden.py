"""Records the logits that `transformers` gives for the tiny models, and what `gguf` decodes random blocks to.

To make golden.json again: cd tests && python -m runtime.models.golden
"""

import hashlib
import json
import tempfile
from typing import Any

import numpy as np
from runtime.models.cases import CASES, GOLDEN, TEXT, TOKENS, WITH_STATES, make, recorded_part

from support.tiny_models import BLOCKS, random_blocks, random_bytes


def sample_blocks(kind: str) -> bytes:
    """2,048 values of a type. The 16-bit types get any finite value, subnormal ones too."""
    if kind in BLOCKS:
        return bytes(random_blocks("sample", (2048,), kind)[2])
    halves = random_bytes("sample", 4096).view(np.uint16)
    exponent = 0x7C00 if kind == "F16" else 0x7F80
    return bytes(np.where(halves & exponent == exponent, halves & 0xBFFF, halves).astype(np.uint16).tobytes())


def digest(values: Any) -> str:
    """Adding zero makes the two zeros one."""
    return hashlib.sha256((np.asarray(values, np.float32) + np.float32(0)).tobytes()).hexdigest()[:32]


def decoded_by_gguf(kind: str) -> str:
    import gguf

    return digest(gguf.dequantize(np.frombuffer(sample_blocks(kind), np.uint8), gguf.GGMLQuantizationType[kind]))


def loaded_by_transformers(model: Any) -> Any:
    import torch
    from transformers import AutoModel, AutoModelForCausalLM

    kind = AutoModel if model.family == "bert" else AutoModelForCausalLM
    plainly: dict[str, Any] = {
        "dtype": torch.float64,
        "attn_implementation": "eager",
        "experts_implementation": "eager",
    }
    with tempfile.TemporaryDirectory() as folder:
        loaded: Any = kind.from_pretrained(model.write_folder(folder), output_loading_info=True, **plainly)
    network, report = loaded
    assert not any(report.values()), report
    return network.requires_grad_(False)


def logits_by_transformers(model: Any) -> Any:
    """For an encoder, its last hidden states."""
    import torch

    return loaded_by_transformers(model)(torch.tensor([TOKENS]))[0][0].numpy()


def states_by_transformers(model: Any) -> Any:
    import torch

    return loaded_by_transformers(model).base_model(torch.tensor([list(TEXT.encode())]))[0][0].numpy()


def main() -> None:
    entries = [f'"{kind}": "{decoded_by_gguf(kind)}"' for kind in ["F16", "BF16", *BLOCKS]]
    results = {case: logits_by_transformers(make(case)) for case in CASES}
    results |= {f"{case}-states": states_by_transformers(make(case)) for case in WITH_STATES}
    for case, result in results.items():
        rows = recorded_part(result).round(5).tolist()
        entries.append(f'"{case}": [\n' + ",\n".join(json.dumps(row, separators=(",", ":")) for row in rows) + "]")
    GOLDEN.write_text("{\n" + ",\n".join(entries) + "\n}\n")


if __name__ == "__main__":
    main()
