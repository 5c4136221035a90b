"""Records the logits that `transformers` gives for the tiny models.

To make golden.json again: cd tests && python -m runtime.models.golden
"""

import json
import tempfile
from typing import Any

import numpy as np
from runtime.models.cases import CASES, GOLDEN, TEXT, TOKENS, WITH_STATES, make, recorded_part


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


def logits_by_transformers(model: Any, count: int = len(TOKENS)) -> Any:
    """For an encoder, its last hidden states."""
    import torch

    return loaded_by_transformers(model)(torch.tensor([TOKENS[:count]]))[0][0].numpy()


def states_by_transformers(model: Any) -> Any:
    import torch

    return loaded_by_transformers(model).base_model(torch.tensor([list(TEXT.encode())]))[0][0].numpy()


def main() -> None:
    entries = []
    results = {case: logits_by_transformers(make(case)) for case in CASES}
    results |= {f"{case}-states": states_by_transformers(make(case)) for case in WITH_STATES}
    # Each position's row comes from a sequence of at most 101 tokens, and so from LongRoPE's short factors.
    results["phi3-short"] = logits_by_transformers(make("phi3"), 101)[np.minimum(range(len(TOKENS)), 100)]
    for case, result in results.items():
        rows = recorded_part(result).round(5).tolist()
        entries.append(f'"{case}": [\n' + ",\n".join(json.dumps(row, separators=(",", ":")) for row in rows) + "]")
    GOLDEN.write_text("{\n" + ",\n".join(entries) + "\n}\n")


if __name__ == "__main__":
    main()
