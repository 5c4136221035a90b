"""Three small vocabularies, and digests of the ids that `tokenizers` gives with them in each style.

To make golden.json again: cd tests && python -m runtime.tokenizer.golden
"""

import functools
import hashlib
import itertools
import json
import re
from collections import Counter
from pathlib import Path
from typing import Any

from runtime.tokenizer.corpus import mixed_texts
from runtime.tokenizer.styles import CONTROL_TOKENS, STYLES, Json, tokenizer_json

PATH = Path(__file__).with_name("golden.json")
TEXTS = mixed_texts(seed=1, characters=40_000)
ADD_SPECIAL, PARSE_SPECIAL = 1, 2
FLAG_SETS = [0, ADD_SPECIAL | PARSE_SPECIAL]


@functools.cache
def load() -> Json:
    golden: Json = json.loads(PATH.read_text(encoding="utf-8"))
    return golden


def document(name: str) -> Json:
    """A style's tokenizer.json, which the caller may change."""
    fresh: Json = json.loads(json.dumps(tokenizer_json(STYLES[name], **load()[STYLES[name]["base"]])))
    return fresh


def digest(ids: list[list[int]]) -> str:
    return hashlib.sha256(json.dumps(ids).encode()).hexdigest()[:16]


def oracle_ids(tokenizer_file: Json, texts: list[str], flags: int) -> list[list[int]]:
    from tokenizers import Tokenizer

    tokenizer = Tokenizer.from_str(json.dumps(tokenizer_file))
    tokenizer.encode_special_tokens = not flags & PARSE_SPECIAL
    return [tokenizer.encode(text, add_special_tokens=bool(flags & ADD_SPECIAL)).ids for text in texts]


def words(size: int) -> list[str]:
    """The commonest characters and stretches of words. WordPiece's own trainer differs from run to run."""
    found: Counter[str] = Counter()
    for word in re.findall(r"\w+|\S", "".join(mixed_texts(seed=0, characters=200_000))):
        for start, length in itertools.product(range(len(word)), [1, 2, 4]):
            found["##" * (start > 0) + word[start : start + length]] += 1
    return [piece for piece, _ in found.most_common(size)]


def train(base: str, size: int) -> dict[str, list[Any]]:
    """Trains on unsplit text, so that merges cross the places where a pre-tokenizer cuts and a wrong cut shows."""
    from tokenizers import Tokenizer, models, normalizers, pre_tokenizers, trainers

    if base == "words":
        return {"tokens": CONTROL_TOKENS + words(size), "merges": []}
    tokenizer = Tokenizer(models.BPE())
    options: dict[str, Any]
    if base == "bytes":
        tokenizer.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False, use_regex=False)
        options = {"special_tokens": CONTROL_TOKENS, "initial_alphabet": pre_tokenizers.ByteLevel.alphabet()}
    else:
        tokenizer.normalizer = normalizers.Replace(" ", "▁")
        byte_tokens = [f"<0x{byte:02X}>" for byte in range(256)]
        options = {"special_tokens": CONTROL_TOKENS + byte_tokens, "limit_alphabet": size // 8}
    text = "".join(mixed_texts(seed=0, characters=200_000))
    # `tokenizers` lets merges make a control token that is also in the model, and Tenon does not.
    for spelling in [*CONTROL_TOKENS, "<0x41>", "<tool>x", "<R>", "<|im_end|>"]:
        text = text.replace(spelling, "")
    lines = [text[start : start + 100] for start in range(0, len(text), 100)]
    tokenizer.train_from_iterator(lines, trainers.BpeTrainer(vocab_size=size, show_progress=False, **options))
    model = json.loads(tokenizer.to_str())["model"]
    tokens = sorted(model["vocab"], key=model["vocab"].get)
    # Without its last merges a vocabulary has words that only ignore_merges reaches.
    merges = model["merges"][: -size // 10] if base == "bytes" else model["merges"]
    return {"tokens": tokens, "merges": [" ".join(pair) for pair in merges] if base == "bytes" else merges}


def main() -> None:
    bases = {base: train(base, 1000) for base in ["bytes", "pieces", "words"]}
    digests = {}
    for name, style in STYLES.items():
        tokenizer_file = tokenizer_json(style, **bases[style["base"]])
        digests[name] = [digest(oracle_ids(tokenizer_file, TEXTS, flags)) for flags in FLAG_SETS]
    lines = [f'"{key}": {json.dumps(value, ensure_ascii=False)}' for key, value in {**bases, **digests}.items()]
    PATH.write_text("{\n" + ",\n".join(lines) + "\n}\n", encoding="utf-8")


if __name__ == "__main__":
    main()
