"""Runs `tenon convert`, and reads what it writes."""

import re

import numpy as np

from support import llama_cpp, refusal, run, tenon
from support.model_probe import describe


def convert(source, kind="F32", *flags, target=None):
    """Returns the new file's path and the warnings."""
    target = target or source.with_name(f"{source.stem}-{kind}.gguf")
    result = tenon("convert", source, target, "--type", kind, "-t", 1, *flags)
    assert result.stdout == ""
    return target, "\n".join(line for line in result.stderr.splitlines() if line.startswith("tenon: warning: "))


def refused(source, kind="F32"):
    """Checks that nothing is left behind, and returns the message."""
    before = set(source.parent.iterdir())
    message = refusal("convert", source, source.parent / "refused.gguf", "--type", kind)
    assert set(source.parent.iterdir()) == before
    return message


def arrays(path):
    """The tensors of a GGUF in F32 and F16."""
    kinds = {"F32": np.float32, "F16": np.float16}
    return {
        name: np.fromfile(path, kinds[t["type"]], np.prod(t["shape"]), offset=t["offset"]).reshape(t["shape"])
        for name, t in describe(path)["tensors"].items()
    }


def peer_perplexity(model, *flags):
    """llama-perplexity's. On a busy machine it may exit before its log is written, so it gets several tries."""
    for _ in range(8):
        result = run(llama_cpp("llama-perplexity"), "-m", model, *flags, "-b", 256, "-fa", "off", "--no-warmup")
        if found := re.search(r"Final estimate: PPL = ([\d.]+)", result.stdout + result.stderr):
            return float(found[1])
    raise AssertionError(result.stderr)
