"""Writes tokenizers to disk, and runs driver.c on them."""

import json
import struct
from typing import NamedTuple

from support import program, run
from support.model_files import write_gguf

DRIVER = program("tokenizer-driver")
NORMAL, UNKNOWN, CONTROL, USER_DEFINED, UNUSED, BYTE = range(1, 7)


class Vocabulary(NamedTuple):
    bos: int
    added_bos: int
    texts: list
    controls: set
    ends: set


def as_bytes(text):
    return text if isinstance(text, bytes) else text.encode()


def framed(texts):
    return b"".join(struct.pack("=Q", len(data)) + data for data in map(as_bytes, texts))


def tokenize(model, texts, flags=0, plain=()):
    lines = run(DRIVER, model, flags, *plain, stdin=framed(texts)).stdout.splitlines()
    assert len(lines) == len(texts)
    return [list(map(int, line.split())) for line in lines]


def describe(model):
    head, before, *rows, after = run(DRIVER, model).stdout.splitlines()
    size, bos, added_bos = map(int, head.split())
    assert len(rows) == size
    assert before == after == "0 0 ", "an id outside the vocabulary has no traits and no text"
    controls, ends = ({token for token, row in enumerate(rows) if row[column] == "1"} for column in (0, 2))
    return Vocabulary(bos, added_bos, [bytes.fromhex(row[4:]) for row in rows], controls, ends)


def round_trip(model, texts):
    pieces = describe(model).texts
    return [b"".join(pieces[token] for token in ids) for ids in tokenize(model, texts)]


def refusal(model):
    (message,) = run(DRIVER, model, status=1).stderr.splitlines()
    return message


def write_folder(folder, document, **other_files):
    """Other files are named without .json."""
    folder.mkdir(exist_ok=True)
    for name, content in {"tokenizer": document, "config": {"model_type": "llama"}, **other_files}.items():
        (folder / f"{name}.json").write_text(json.dumps(content))
    return folder


def gguf_keys(document, pre=None):
    """The tokenizer.ggml keys for a tokenizer.json: byte-level with `pre`, or else WordPiece or SentencePiece."""
    ids = {**document["model"]["vocab"], **{entry["content"]: entry["id"] for entry in document["added_tokens"]}}
    tokens = sorted(ids, key=ids.get)
    types = [BYTE if not pre and token.startswith("<0x") and len(token) == 6 else NORMAL for token in tokens]
    for entry in document["added_tokens"]:
        types[entry["id"]] = CONTROL if entry["special"] else USER_DEFINED
    keys = {"tokens": tokens, "token_type": types}
    normalizer = document["normalizer"] or {}
    if document["model"].get("type") == "WordPiece":
        marked = [token[2:] if token.startswith("##") else "▁" + token for token in tokens]
        keys["tokens"] = [
            token if kind == CONTROL else mark for token, mark, kind in zip(tokens, marked, types, strict=True)
        ]
        keys |= {f"normalizer.{key}": normalizer[key] for key in ("lowercase", "strip_accents")}
        roles = {"unknown": "<unk>", "cls": "<s>", "seperator": "</s>"}
        return {"model": "bert", **keys, **{f"{role}_token_id": ids.get(text) for role, text in roles.items()}}
    if normalizer == {"type": "NFC"}:
        keys["normalizer.nfc"] = True
    if not pre:
        return {"model": "llama", **keys, "scores": [-float(token) for token in range(len(tokens))]}
    merges = [merge if isinstance(merge, str) else " ".join(merge) for merge in document["model"]["merges"]]
    return {"model": "gpt2", "pre": pre, **keys, "merges": merges}


def write_vocabulary(folder, keys):
    """Leaves out the keys that are None."""
    metadata = {f"tokenizer.ggml.{key}": value for key, value in keys.items() if value is not None}
    return write_gguf(folder / "vocabulary.gguf", {"general.architecture": "llama", **metadata}, {})


def assert_same_ids(texts, actual, expected):
    """Shows the shortest text that differs."""
    wrong = [case for case in zip(texts, actual, expected, strict=True) if case[1] != case[2]]
    if wrong:
        text, ours, theirs = min(wrong, key=lambda case: len(case[0]))
        raise AssertionError(f"{len(wrong)} texts differ, as {text[:300]!a}: {ours[:60]} != {theirs[:60]}")
