"""A published model, against llama.cpp's converter."""

import shutil
import sys
from pathlib import Path

import numpy as np
import pytest
from runtime.convert.harness import arrays, convert
from runtime.tokenizer.harness import describe as describe_tokens
from runtime.tokenizer.harness import tokenize

from runtime.tokenizer import golden
from support import llama_cpp, run, tenon
from support.model_probe import describe

pytestmark = pytest.mark.oracle


def test_the_tensors_vocabulary_and_settings_are_those_of_llama_cpps_converter(tmp_path):
    folder = Path(tenon("pull", "HuggingFaceTB/SmolLM2-135M-Instruct").stdout.strip())
    theirs = tmp_path / "theirs.gguf"
    run(
        sys.executable,
        llama_cpp("convert_hf_to_gguf.py").resolve(),
        folder,
        "--outtype",
        "f16",
        "--outfile",
        theirs,
    )
    ours, warnings = convert(folder, "F16", target=tmp_path / "ours.gguf")
    assert warnings == ""
    found, expected = arrays(ours), arrays(theirs)
    assert found.keys() == expected.keys()
    for name, values in expected.items():
        assert found[name].dtype == values.dtype and np.array_equal(found[name], values), name
    assert describe_tokens(ours) == describe_tokens(theirs)
    assert tokenize(ours, golden.TEXTS, 3) == tokenize(theirs, golden.TEXTS, 3)
    found, expected = (describe(path)["metadata"] for path in (ours, theirs))
    # The space prefix means nothing to a vocabulary of bytes.
    keys = [key for key in expected if not key.startswith("general.") and "add_space_prefix" not in key]
    assert {key: found.get(key) for key in keys} == {key: expected[key] for key in keys}
    shutil.rmtree(tmp_path)
