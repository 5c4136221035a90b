"""Each allocation fails in turn. A build with the address sanitizer also sees what leaks on the way out."""

import itertools
import os
import subprocess

import pytest
from runtime.tokenizer.harness import framed, gguf_keys, write_folder, write_vocabulary

from runtime.tokenizer import golden, styles
from support import program


@pytest.mark.parametrize("source", ["folder", "llama-bpe", "sentencepiece"])
def test_every_failed_allocation_is_reported(tmp_path, source):
    style = {**styles.STYLES["added-bytes"], "normalizer": {"type": "NFC"}, "pre_tokenizer": styles.byte_level()}
    document = styles.tokenizer_json(style, **golden.load()["bytes"])
    if source == "folder":
        model = write_folder(tmp_path, document)
    else:
        model = write_vocabulary(tmp_path, gguf_keys(document, None if source == "sentencepiece" else source))

    for number in itertools.count(1):
        result = subprocess.run(
            [program("tokenizer-driver-failing"), model, "3"],
            input=framed(["<s>q\u0307\u0323 Folded " + "a" * 99]),
            env={**os.environ, "FAILING_ALLOCATION": str(number)},
            capture_output=True,
            timeout=60,
        )
        if result.returncode == 0:
            break
        (message,) = result.stderr.decode().splitlines()
        assert result.returncode == 1
        assert "out of memory" in message
    assert number > 30, "a failed allocation went unreported"
