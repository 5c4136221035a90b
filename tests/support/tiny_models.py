"""Seeded llama and gpt2 models that run in milliseconds, made with numpy alone.

    llama(num_hidden_layers=4).write_gguf(tmp_path / "model.gguf")
    llama(**WIDE_LLAMA).write_gguf(tmp_path / "model.gguf", "Q4_K")
    gpt2(n_layer=3).write_folder(tmp_path / "model", "BF16", shards=2)

Keyword arguments are those of config.json. Every parameter is random, at scales that make attention peaked, and is
exact in F32, F16 and BF16 alike. Token 0 to 255 is that byte; then come the MERGES, BOS and EOS. Only llama adds
BOS. A reply is noise, and may end early unless it is run with --ignore-eos.
"""

import hashlib
import json
import math
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from support.model_files import write_gguf, write_safetensors

MERGES = [("h", "e"), ("l", "l"), ("he", "ll")]
BOS, EOS, VOCABULARY_SIZE = 259, 260, 261

# Widths that hold whole blocks of every type.
WIDE_LLAMA = {"hidden_size": 256, "intermediate_size": 512}
WIDE_GPT2 = {"n_embd": 256, "n_inner": 512}

# Type: (elements in a block, its bytes, the spread of its integers, {offset of an F16 scale: its relative size}).
BLOCKS = {
    "Q8_0": (32, 34, 74, {0: 1}),
    "Q4_0": (32, 18, 4.6, {0: 1}),
    "Q4_1": (32, 20, 4.6, {0: 1, 2: -7.5}),
    "Q5_0": (32, 22, 9.2, {0: 1}),
    "Q5_1": (32, 24, 9.2, {0: 1, 2: -15.5}),
    "Q4_K": (256, 144, 260, {0: 1, 2: 7.5}),
    "Q5_K": (256, 176, 530, {0: 1, 2: 15.5}),
    "Q6_K": (256, 210, 1370, {208: 1}),
}
FLOATS = ["F32", "F16", "BF16"]

GGUF_NAMES = {
    "embed_tokens": "token_embd", "input_layernorm": "attn_norm", "q_proj": "attn_q", "k_proj": "attn_k",
    "v_proj": "attn_v", "o_proj": "attn_output", "post_attention_layernorm": "ffn_norm", "gate_proj": "ffn_gate",
    "up_proj": "ffn_up", "down_proj": "ffn_down", "norm": "output_norm", "lm_head": "output", "wte": "token_embd",
    "wpe": "position_embd", "ln_1": "attn_norm", "c_attn": "attn_qkv", "attn.c_proj": "attn_output",
    "ln_2": "ffn_norm", "c_fc": "ffn_up", "mlp.c_proj": "ffn_down", "ln_f": "output_norm",
}  # fmt: skip


def random_bytes(label, count):
    """Unlike numpy's generators, a hash gives the same bytes in every release."""
    return np.frombuffer(hashlib.shake_128(label.encode()).digest(count), np.uint8)


def random_values(label, shape, spread, mean=0.0):
    """Uniform, with the standard deviation `spread`, and of 8 significant bits."""
    values = mean + (random_bytes(label, math.prod(shape)) - 127.5) / 74 * spread
    return (values.astype(np.float32).view(np.uint32) & 0xFFFF0000).view(np.float32).reshape(shape)


def random_blocks(label, shape, kind, spread=1.0):
    """A tensor of a block type with every bit random, but for scales that give its values about that spread."""
    length, size, integers, scales = BLOCKS[kind]
    assert shape[-1] % length == 0, f"rows of {shape[-1]} hold no whole {kind} blocks; use a WIDE model"
    count = math.prod(shape) // length
    blocks = random_bytes(label, count * size).reshape(count, size).copy()
    sign = np.where(random_bytes(label + " signs", count) & 1, -1, 1)
    for offset, share in scales.items():
        scale = sign * share * spread / integers * (0.9 + random_bytes(f"{label} {offset}", count) / 1275)
        blocks[:, offset : offset + 2] = scale.astype(np.float16).view(np.uint8).reshape(count, 2)
    return kind, shape, blocks.tobytes()


def random_tokens(count):
    return (random_bytes("tokens", 2 * count).view(np.uint16) % VOCABULARY_SIZE).tolist()


def _stored(name, values, kind):
    if kind in BLOCKS:
        return random_blocks(name, values.shape, kind, float(values.std()))
    if kind == "BF16":
        return kind, values.shape, (values.view(np.uint32) >> 16).astype(np.uint16).tobytes()
    return values.astype({"F32": np.float32, "F16": np.float16}[kind])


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


def _interleave(values, head_count):
    """A GGUF holds the two halves of each query and key head as adjacent pairs of rows."""
    return values.reshape(head_count, 2, -1, *values.shape[1:]).swapaxes(1, 2).reshape(values.shape)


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
            write_safetensors(folder / file, {name: _stored(name, values, kind) for name, values in shard.items()})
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
            name: _stored(name, values, kind if values.ndim == 2 else "F32")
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

    def _rope(self):
        given = self.config.get("rope_scaling") or self.config.get("rope_parameters") or {}
        return {"rope_type": given.get("type"), "rope_theta": self.config.get("rope_theta")} | given

    def gguf_metadata(self):
        """The settings, without the tokenizer's."""
        config = self.config
        if self.family == "gpt2":
            keys = {
                "block_count": config["n_layer"],
                "context_length": config["n_positions"],
                "embedding_length": config["n_embd"],
                "feed_forward_length": config.get("n_inner") or 4 * config["n_embd"],
                "attention.head_count": config["n_head"],
                "attention.layer_norm_epsilon": config["layer_norm_epsilon"],
            }
        else:
            rope = self._rope()
            keys = {
                "block_count": config["num_hidden_layers"],
                "context_length": config["max_position_embeddings"],
                "embedding_length": config["hidden_size"],
                "feed_forward_length": config["intermediate_size"],
                "attention.head_count": config["num_attention_heads"],
                "attention.head_count_kv": config["num_key_value_heads"],
                "attention.key_length": _head_size(config),
                "attention.value_length": _head_size(config),
                "attention.layer_norm_rms_epsilon": config["rms_norm_eps"],
                "rope.dimension_count": _head_size(config),
                "rope.freq_base": float(rope["rope_theta"]),
            }
            if rope["rope_type"] in ("linear", "yarn"):
                names = {
                    "rope_type": "type",
                    "factor": "factor",
                    "original_max_position_embeddings": "original_context_length",
                    "beta_fast": "yarn_beta_fast",
                    "beta_slow": "yarn_beta_slow",
                    "attention_factor": "yarn_attn_factor",
                }
                keys |= {f"rope.scaling.{names[key]}": value for key, value in rope.items() if key in names}
        return {"general.architecture": self.family} | {f"{self.family}.{key}": keys[key] for key in keys}

    def gguf_tensors(self):
        """The F32 tensors, named and laid out as in a GGUF."""
        tensors = {}
        for name, values in self.tensors.items():
            *path, module, suffix = name.split(".")
            known = GGUF_NAMES.get(module) or GGUF_NAMES[f"{path[-1]}.{module}"]
            if module.startswith("c_"):
                values = np.ascontiguousarray(values.T)
            if module in ("q_proj", "k_proj"):
                values = _interleave(values, len(values) // _head_size(self.config))
            layer = "".join(f"blk.{part}." for part in path if part.isdigit())
            tensors[f"{layer}{known}.{suffix}"] = values
        rope = self._rope()
        if rope["rope_type"] == "llama3":
            size = _head_size(self.config)
            wavelengths = 2 * np.pi * rope["rope_theta"] ** (np.arange(0, size, 2) / size)
            turns = rope["original_max_position_embeddings"] / wavelengths
            speed = np.interp(turns, [rope["low_freq_factor"], rope["high_freq_factor"]], [1 / rope["factor"], 1])
            tensors["rope_freqs.weight"] = (1 / speed).astype(np.float32)
        return tensors


def _head_size(config):
    return config.get("head_dim") or config["hidden_size"] // config["num_attention_heads"]


def _add_norm(tensors, seed, name, width, biased):
    tensors[f"{name}.weight"] = random_values(f"{seed} {name}", (width,), 0.25, mean=1)
    if biased:
        tensors[f"{name}.bias"] = random_values(f"{seed} {name} bias", (width,), 0.25)


def _add_linear(tensors, seed, name, shape, spread, bias_length=0):
    tensors[f"{name}.weight"] = random_values(f"{seed} {name}", shape, spread)
    if bias_length:
        tensors[f"{name}.bias"] = random_values(f"{seed} {name} bias", (bias_length,), 0.4)


def llama(seed=0, **changes):
    """A setting of None is left out of config.json."""
    config = {
        "architectures": ["LlamaForCausalLM"], "model_type": "llama", "vocab_size": VOCABULARY_SIZE,
        "num_hidden_layers": 2, "hidden_size": 64, "intermediate_size": 96, "num_attention_heads": 4,
        "num_key_value_heads": 2, "max_position_embeddings": 512, "rms_norm_eps": 1e-3, "rope_theta": 1000.0,
        "hidden_act": "silu", "tie_word_embeddings": False, "bos_token_id": BOS, "eos_token_id": EOS,
    } | changes  # fmt: skip
    config = {key: value for key, value in config.items() if value is not None}
    width, hidden = config["hidden_size"], config["intermediate_size"]
    queries, keys = (config[key] * _head_size(config) for key in ("num_attention_heads", "num_key_value_heads"))
    tensors = {}
    _add_linear(tensors, seed, "model.embed_tokens", (config["vocab_size"], width), 0.25)
    for layer in (f"model.layers.{number}" for number in range(config["num_hidden_layers"])):
        _add_norm(tensors, seed, f"{layer}.input_layernorm", width, False)
        _add_norm(tensors, seed, f"{layer}.post_attention_layernorm", width, False)
        for name, rows, depth, gain in [
            ("self_attn.q_proj", queries, width, 1.6), ("self_attn.k_proj", keys, width, 1.6),
            ("self_attn.v_proj", keys, width, 1), ("self_attn.o_proj", width, queries, 1),
            ("mlp.gate_proj", hidden, width, 1), ("mlp.up_proj", hidden, width, 1),
            ("mlp.down_proj", width, hidden, 1),
        ]:  # fmt: skip
            biased = config.get("mlp_bias" if name.startswith("mlp") else "attention_bias", False)
            _add_linear(tensors, seed, f"{layer}.{name}", (rows, depth), gain / depth**0.5, rows * biased)
    _add_norm(tensors, seed, "model.norm", width, False)
    if not config.get("tie_word_embeddings"):
        _add_linear(tensors, seed, "lm_head", (config["vocab_size"], width), 2 / width**0.5)
    return Model(config, tensors)


def gpt2(seed=0, prefix="transformer.", **changes):
    """A checkpoint of the bare network, as the original GPT-2's is, has the prefix ""."""
    config = {
        "architectures": ["GPT2LMHeadModel"], "model_type": "gpt2", "vocab_size": VOCABULARY_SIZE, "n_layer": 2,
        "n_embd": 64, "n_head": 4, "n_positions": 512, "layer_norm_epsilon": 1e-3,
        "activation_function": "gelu_new", "bos_token_id": BOS, "eos_token_id": EOS,
    } | changes  # fmt: skip
    width = config["n_embd"]
    hidden = config.get("n_inner") or 4 * width
    tensors = {}
    _add_linear(tensors, seed, "wte", (config["vocab_size"], width), 2 / width**0.5)
    _add_linear(tensors, seed, "wpe", (config["n_positions"], width), 2 / width**0.5)
    for layer in (f"h.{number}" for number in range(config["n_layer"])):
        _add_norm(tensors, seed, f"{layer}.ln_1", width, True)
        _add_norm(tensors, seed, f"{layer}.ln_2", width, True)
        for name, depth, rows, gain in [
            ("attn.c_attn", width, 3 * width, 1.6), ("attn.c_proj", width, width, 0.6),
            ("mlp.c_fc", width, hidden, 1), ("mlp.c_proj", hidden, width, 1),
        ]:  # fmt: skip
            _add_linear(tensors, seed, f"{layer}.{name}", (depth, rows), gain / depth**0.5, rows)
    _add_norm(tensors, seed, "ln_f", width, True)
    tensors = {prefix + name: values for name, values in tensors.items()}
    if not config.get("tie_word_embeddings", True):
        _add_linear(tensors, seed, "lm_head", (config["vocab_size"], width), 2 / width**0.5)
    return Model(config, tensors)
