"""A model in memory, its tokenizer, and the files that it is written as."""

import json
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from support.model_files import write_gguf, write_safetensors
from support.tiny_models import conversion
from support.tiny_models.values import random_bytes, stored

MERGES = [("h", "e"), ("l", "l"), ("he", "ll")]
BOS, EOS, VOCABULARY_SIZE = 259, 260, 261


def random_tokens(count):
    return (random_bytes("tokens", 2 * count).view(np.uint16) % VOCABULARY_SIZE).tolist()


def _spellings():
    """Byte-level BPE spells a printable byte as itself, and the others as the characters from 256 up."""
    hidden = [byte for byte in range(256) if byte <= 32 or 127 <= byte <= 160 or byte == 173]
    single = [chr(256 + hidden.index(byte) if byte in hidden else byte) for byte in range(256)]
    return single + [left + right for left, right in MERGES] + ["<s>", "</s>"]


def token_bytes(tokens):
    """The text of tokens, in which BOS and EOS have none."""
    texts = [bytes([byte]) for byte in range(256)] + ["".join(pair).encode() for pair in MERGES] + [b"", b""]
    return b"".join(texts[token] for token in tokens)


def _deal(tensors, count):
    return [dict(list(tensors.items())[first::count]) for first in range(count)]


@dataclass
class Model:
    """config.json and the F32 tensors, named and laid out as in a Hugging Face folder. Either may be edited."""

    config: dict
    tensors: dict

    @property
    def family(self):
        return self.config["model_type"]

    def write_folder(self, folder, kind="F32", shards=1):
        """Returns the folder."""
        folder = Path(folder)
        folder.mkdir(parents=True, exist_ok=True)
        spellings = _spellings()
        level = {"type": "ByteLevel", "add_prefix_space": False, "trim_offsets": True, "use_regex": True}
        flags = dict.fromkeys(["single_word", "lstrip", "rstrip", "normalized"], False) | {"special": True}
        vocabulary = {text: token for token, text in enumerate(spellings)}
        files = {
            "config.json": self.config,
            "tokenizer.json": {
                "added_tokens": [{"id": token, "content": spellings[token], **flags} for token in (BOS, EOS)],
                "pre_tokenizer": level,
                "decoder": level,
                "model": {"type": "BPE", "vocab": vocabulary, "merges": MERGES},
            },
            "tokenizer_config.json": {
                "bos_token": spellings[BOS],
                "eos_token": spellings[EOS],
                "add_bos_token": self.family == "llama",
            },
        }
        weight_map = {}
        for number, shard in enumerate(_deal(self.tensors, shards), 1):
            file = f"model-{number:05}-of-{shards:05}.safetensors" if shards > 1 else "model.safetensors"
            write_safetensors(folder / file, {name: stored(name, values, kind) for name, values in shard.items()})
            weight_map |= dict.fromkeys(shard, file)
        if shards > 1:
            files["model.safetensors.index.json"] = {"metadata": {}, "weight_map": weight_map}
        for file, content in files.items():
            (folder / file).write_text(json.dumps(content, indent=1))
        return folder

    def write_gguf(self, path, kind="F32", parts=1, metadata=None):
        """Returns the path, or that of the first part. `metadata` adds keys, and removes those that are None.

        In a block type the matrices are random blocks of the same spread, so that is another model.
        """
        path = Path(path)
        keys = self.gguf_metadata() | {
            "tokenizer.ggml.model": "gpt2",
            "tokenizer.ggml.pre": "gpt-2",
            "tokenizer.ggml.tokens": _spellings(),
            "tokenizer.ggml.token_type": [1] * BOS + [3, 3],
            "tokenizer.ggml.merges": [" ".join(pair) for pair in MERGES],
            "tokenizer.ggml.bos_token_id": BOS,
            "tokenizer.ggml.eos_token_id": EOS,
            "tokenizer.ggml.add_bos_token": self.family == "llama",
        }
        keys = {key: value for key, value in (keys | (metadata or {})).items() if value is not None}
        tensors = {
            name: stored(name, values, kind if conversion.is_matrix(name, values) else "F32")
            for name, values in self.gguf_tensors().items()
        }
        if parts == 1:
            return write_gguf(path, keys, tensors)
        paths = [path.with_name(f"{path.stem}-{number + 1:05}-of-{parts:05}.gguf") for number in range(parts)]
        for number, part in enumerate(_deal(tensors, parts)):
            split = {
                "split.no": np.uint16(number),
                "split.count": np.uint16(parts),
                "split.tensors.count": np.int32(len(tensors)),
            }
            write_gguf(paths[number], split if number else keys | split, part)
        return paths[0]

    def gguf_metadata(self):
        """The settings, without the tokenizer's."""
        return conversion.metadata(self.config)

    def gguf_tensors(self):
        """The F32 tensors, named and laid out as in a GGUF."""
        return conversion.tensors(self.config, self.tensors)
