"""The first inputs of each fuzz target, and the sound files that the targets use them with.

Each target's C file gives the layout of its input.
"""

import base64
import itertools
import json
import struct
import tempfile
from pathlib import Path

import numpy as np
from fuzz import bodies
from runtime.chat.harness import public_templates
from runtime.models.test_adapters import factors, write_gguf_adapter, write_peft
from runtime.tokenizer.harness import gguf_keys, write_folder, write_vocabulary

from runtime.chat import conversations, formats
from runtime.grammar import schemas, test_gbnf, test_schema
from runtime.jinja import test_jinja
from runtime.tokenizer import corpus, golden, styles
from support import PLUGINS, tiny_models
from support.model_files import GGUF_KINDS, GGUF_TYPES, Typed, write_gguf, write_safetensors
from support.scaled_weights import SCHEMES, codes
from support.tiny_models.narrow import NARROW, narrow_models
from tools.serve import serving

# The `text` target takes the first eight to lose nothing of a text.
LOSSLESS = ["gpt2", "starcoder", "deepseek", "llama3", "falcon", "o200k", "kimi", "deepseek-v3"]
LOSSY = """llama2-legacy llama2-metaspace gemma qwen2 bert bert-accented NFKC NFKD Lowercase unigram unigram-bytes
strip-accents strip replace-regex prefix-space split-MergedWithNext-empty split-Contiguous-inverted regex-boundary
added-bytes added-legacy added-metaspace unknown-fused charsmap"""
CONTROLS = ["<tool_call>", "<|im_start|>", "<|im_end|>", "[TOOL_CALLS]", "<|channel|>", "<|message|>", "<call>"]

CHOICES = {
    "a": {"$ref": "#/$defs/a"},
    "b": {"anyOf": [{"type": "string", "maxLength": 3}, {"enum": [1, "x", None]}]},
}
PARAMETERS = {"type": "object", "properties": CHOICES, "required": ["a"], "$defs": {"a": {"type": "string"}}}
REFERRING = {"type": "function", "function": {"name": "f", "strict": True, "parameters": PARAMETERS}}


def compact(value):
    return json.dumps(value, separators=(",", ":"), ensure_ascii=False).encode()


def charsmap():
    """SentencePiece's table of replacements, with one: "A" becomes "é"."""
    units = [0, 1 << 31] + [0] * 63 + [0x41 | 1 << 8 | (0x41 ^ 1) << 10]
    return struct.pack(f"<I{len(units)}I", 4 * len(units), *units) + "é\0".encode()


def small_tokenizer(name, merge_count=30, **changes):
    """A style's tokenizer.json with its first merges, and few other tokens than they and the bytes need."""
    precompiled = {"type": "Precompiled", "precompiled_charsmap": base64.b64encode(charsmap()).decode()}
    known = styles.STYLES | {"charsmap": styles.STYLES["unigram"] | {"normalizer": precompiled}}
    style = known[name] | changes
    tokens, merges = (golden.load()[style["base"]][key] for key in ("tokens", "merges"))
    pairs = [merge.split(" ") if isinstance(merge, str) else merge for merge in merges[:merge_count]]
    needed = {text for pair in pairs for text in (*pair, "".join(pair))}
    kept = [token for number, token in enumerate(tokens) if number < 270 or token in needed]
    return styles.tokenizer_json(style, kept, merges[:merge_count])


def section(folder, path):
    """A file as files.c reads it, without its weights."""
    data = path.read_bytes()
    size = 0
    if path.suffix == ".safetensors":
        end = 8 + int.from_bytes(data[:8], "little")
        data, size = data[8:end], len(data) - end
    elif path.suffix == ".gguf":
        data, size = data.rstrip(b"\0"), len(data)
    elif path.suffix == ".json":
        data = compact(json.loads(data))
    return f"@@ {path.relative_to(folder)} {size}\n".encode() + data


def files(write, *arguments, without="tokenizer*", **options):
    """What write(folder, ...) leaves in a folder, as one input."""
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name, "files")
        write(folder, *arguments, **options)
        paths = [path for path in sorted(folder.rglob("*.*")) if not path.match(without)]
        return b"\n".join(section(folder, path) for path in paths)


def gguf_file(metadata, tensors, name="model.gguf", **options):
    def write(folder):
        folder.mkdir()
        write_gguf(folder / name, metadata, tensors, **options)

    return files(write)


def zeroed(tensors):
    """RoPE's divisors must not be 0. They come first, so that the zeros can be left out."""
    kept = {name: values for name, values in tensors.items() if name.startswith("rope")}
    return kept | {name: np.zeros_like(values) for name, values in tensors.items() if name not in kept}


def gguf():
    for make in tiny_models.FAMILIES.values():
        model = make()
        yield gguf_file(model.gguf_metadata(), zeroed(model.gguf_tensors()))
    for model in narrow_models():
        yield gguf_file(model.gguf_metadata(), zeroed(model.gguf_tensors()))
    numbers = [kind for kind, (_, form) in GGUF_KINDS.items() if form]
    kinds = {kind: Typed(kind, 1) for kind in numbers} | {f"{kind}s": Typed(kind, [0, 1]) for kind in numbers}
    yield gguf_file(kinds | {"texts": ["a", "é\n"], "nested": [[1], ["b"], [[2.5]]]}, {}, version=2)
    for kind in GGUF_TYPES:
        yield gguf_file({}, {"a": (kind, (1, 256), bytes(2048)), "b": np.zeros((), np.float32)}, alignment=64)
    for kind in 40, 43:
        yield gguf_file({}, {"a.weight": (kind, (2, 2, 64), bytes(256)), "a.scale": np.float32([0.5, 2])})
    parts = [
        gguf_file(
            {"split.no": np.uint16(number), "split.count": np.uint16(2), "split.tensors.count": np.int32(2)},
            {f"t{number}": np.ones(2, np.float32)},
            f"model-0000{number + 1}-of-00002.gguf",
        )
        for number in range(2)
    ]
    yield b"\n".join(parts)

    def adapter(folder, base):
        folder.mkdir()
        write_gguf_adapter(folder / "adapter.gguf", base, factors(base, targets="[qv]_proj|embed"))

    yield files(adapter, narrow_models()[0])


def safetensors():
    def weights(folder, tensors, quantization):
        folder.mkdir()
        write_safetensors(folder / "model.safetensors", tensors)
        (folder / "config.json").write_bytes(compact({"quantization_config": quantization, "x": [1e400, 2**70]}))

    def pooled(folder):
        tiny_models.bert().write_folder(folder)
        (folder / "1_Pooling").mkdir()
        (folder / "1_Pooling/config.json").write_text('{"pooling_mode_cls_token": true, "pooling_mode": "cls"}')

    for make in tiny_models.FAMILIES.values():
        yield files(make().write_folder, "BF16")
    for model in narrow_models():
        yield files(model.write_folder, shards=2)
    scaling = {"factor": 4.0, "original_max_position_embeddings": 2, "low_freq_factor": 1, "high_freq_factor": 4}
    scaling |= {"short_factor": [1, 2], "long_factor": [2, 3], "beta_fast": 32, "mscale": 1}
    for kind in "llama3", "yarn", "longrope", "linear":
        model = tiny_models.llama(**NARROW, num_hidden_layers=1, rope_scaling=scaling | {"rope_type": kind})
        yield files(model.write_folder)
    for quantization, _, make in SCHEMES.values():
        yield files(weights, make("a.weight", (130, 64))[0], quantization)
    yield files(
        weights, {"a_blocks": codes((2, 3, 2, 16)), "a_scales": codes((2, 3, 2))}, {"quant_method": "mxfp4"}
    )
    yield files(pooled)
    adapter = factors(narrow_models()[0], targets="[qv]_proj|embed")
    yield files(write_peft, adapter, alpha_pattern={"q_proj": 2, "^model.*v_proj": 3}, use_rslora=True)


def vocabulary():
    settings = {"bos_token": "<s>", "eos_token": {"content": "</s>"}, "add_bos_token": True, "legacy": False}
    others = {
        "tokenizer_config": settings
        | {
            "added_tokens_decoder": {"2": styles.added("</s>", special=True)},
            "chat_template": [{"name": "default", "template": "{{ bos_token }}{{ messages[0].content }}"}],
        },
        "special_tokens_map": {"unk_token": "<unk>", "additional_special_tokens": ["<s>"]},
        "generation_config": {"eos_token_id": [2, 0]},
        "chat_template": {"chat_template": "{{ eos_token }}"},
    }
    for number, name in enumerate([*styles.STYLES, "charsmap"]):
        more = others if number % 8 == 0 else {}
        yield files(write_folder, small_tokenizer(name, 4), without="config.json", **more)
    decoder = styles.metaspace("always", True)
    yield files(write_folder, small_tokenizer("llama2-metaspace", 4, decoder=decoder), without="config.json")
    unigram = {
        "model": "t5",
        "precompiled_charsmap": Typed("u8", list(charsmap())),
        "remove_extra_whitespaces": True,
    }
    for name, pre, more in [
        ("llama3", "llama-bpe", {"add_eos_token": True, "eot_token_id": 2}),
        ("qwen2", "qwen2", {}),
        ("added-bytes", "default", {}),
        ("bert", None, {}),
        ("added-legacy", None, {"add_space_prefix": False}),
        ("gemma", None, unigram),
        ("gemma", None, {"model": "gemma4", "merges": []}),
    ]:
        keys = gguf_keys(small_tokenizer(name, 4), pre) | {"bos_token_id": 1, "eos_token_id": 2} | more
        metadata = {f"tokenizer.ggml.{key}": value for key, value in keys.items() if value is not None}
        yield gguf_file(metadata | {"tokenizer.chat_template": "{{ messages }}"}, {})


def text():
    texts = itertools.cycle(corpus.mixed_texts(seed=1, characters=20_000))
    for number, flags in itertools.product(range(len(LOSSLESS + LOSSY.split()) + 2), range(4)):
        yield bytes([number, flags, 3, 9 * (number % 2)]) + next(texts).encode()[:200] + b" <s> solo <L>\xff</s>"
    for number in range(0, len(LOSSLESS + LOSSY.split()), 3):
        yield bytes([number, 0, 0, 0]) + b"thereinandthe" * 30


def templates():
    return [*formats.TEMPLATES.values(), serving.TEMPLATE, *(path.read_text() for path in public_templates()[0])]


def jinja():
    for source in [*test_jinja.CASES, *templates(), "{{ l.copy() }}"]:
        yield source.encode()
        if source.count("}} {{") > 3:
            yield from (f"{{{{{part}}}}}".encode() for part in source[2:-2].split("}} {{"))


def chat_input(source, request, flags=0):
    return bytes([flags]) + compact(request) + b"\0" + source.encode()


def chat():
    requests = itertools.cycle([*conversations.REQUESTS.values(), *bodies.CHATS])
    for source in [*templates(), "{% for m in messages %}{{ m.role }}: {{ m.content }}{% endfor %}"] * 3:
        yield chat_input(source, next(requests))
    for source in formats.TEMPLATES.values():
        yield chat_input(source, formats.REQUEST | {"tool_choice": "required"})
        yield chat_input(source, {"messages": serving.HELLO, "tools": [REFERRING]})
    yield chat_input("{# length 9 #}" + serving.TEMPLATE, conversations.REQUESTS["one call"])
    continued = {
        "messages": conversations.TURNS[:2],
        "continue_final_message": True,
        "add_generation_prompt": False,
    }
    yield chat_input(serving.TEMPLATE, continued)


def replies():
    wanted = [conversations.ASK_WEATHER, conversations.ASK_PLOT, conversations.ASK_CLOCK]
    messages = [conversations.calls(call) for call in wanted]
    messages += [conversations.calls(*wanted, content="Wait, é.", reasoning_content="Hm.")]
    for (number, name), message in itertools.product(enumerate(formats.TEMPLATES), messages):
        yield bytes([number, number]) + b"STOP\0" + formats.written(name, message).encode()
    for number in range(3):
        yield bytes([len(formats.TEMPLATES) + number, 0, 0]) + "".join(serving.THOUGHT + serving.CALLS).encode()


def gbnf():
    for grammar, _, _ in test_gbnf.DIALECT:
        yield grammar.encode()
    yield b"root ::= <think> !<call>* <[1]> <[5-7,9]>"
    yield b'root ::= %text("<call>") ("<call>" %json {"type": "integer"} "</s>")?'
    yield (
        rb'root ::= %json {"pattern": "^(a|[^b-d\\s]){2,}\\w?$"} [^\x00-\u07ff]{2,} x*' + b'\nx ::= "a"? x "b" | ""'
    )


def schema():
    documents = [case[0] for case in test_schema.EXACT] + [{case[0]: case[1]} for case in test_schema.REPORTED]
    documents += [schemas.tangled(seed) for seed in range(40)] + [schemas.usual(seed) for seed in range(8)]
    documents += [{"type": "string", "pattern": pattern} for pattern in schemas.PATTERNS]
    documents += [{"type": "string", "format": name} for name in schemas.FORMATS]
    inner = {"$id": "b", "$anchor": "c", "items": {"$ref": "#/$defs/d"}, "$defs": {"d": {"const": 1}}}
    documents += [{"$id": "a", "$defs": {"b": inner}, "$ref": target} for target in ("b", "b#c", "#/$defs/b")]
    for number, document in enumerate(documents):
        yield bytes([number % 2]) + compact(document)


def record(number, count, plain=None, window_first=0, shared=0):
    plain = count if plain is None else plain
    entries = b"".join(struct.pack("<ii", at + 1, at if at < plain else at + 5) for at in range(count))
    return struct.pack("<Q6I", 7, number, count, plain, window_first, 0, shared) + entries


def state():
    outlines = [
        record(0, 0),
        record(1, 5),
        record(0, 120),
        record(0, 18, plain=4),
        record(0, 40, window_first=16),
        record(0, 34) + record(1, 20, shared=16) + record(2, 0),
        record(0, 40, window_first=16) + record(1, 41, window_first=16, shared=32),
    ]
    header = b"TENONSEQ" + struct.pack("<IIQ32xII", 1, 1, 0, 1, 1)
    for model, sequence in itertools.product(range(3), [1, 3]):
        yield from (bytes([model, sequence, 7]) + outline for outline in outlines)
        yield from (bytes([model, sequence, 7 + 8 * cut]) + outlines[-1] for cut in (1, 12, 20, 28))
        yield bytes([model, sequence, 6]) + header + record(0, 0) + bytes(32)


def requests():
    for number, path in enumerate(bodies.BODIES):
        yield from (bytes([number]) + compact(body) for body in bodies.BODIES[path])


SEEDS = {
    make.__name__: make
    for make in [gguf, safetensors, vocabulary, text, jinja, chat, replies, gbnf, schema, state, requests]
}


def write_fixtures(folder):
    for name in "plugins", "slots":
        (folder / name).mkdir(parents=True)
    (folder / "plugins/libtenon-reference.so").symlink_to(PLUGINS / "libtenon-reference.so")
    for number, model in enumerate(narrow_models()):
        model.write_gguf(folder / f"model-{number}")
    pieces = [*serving.THOUGHT, b"Hi, w\xc3", b"\xb6rld", *serving.CALLS]
    serving.scripted_model(folder / "served", pieces, **NARROW | {"hidden_size": 16, "head_dim": 2})

    added = [styles.added(name, special=True) for name in CONTROLS] + [styles.added("<think>")]
    write_folder(folder / "usual", small_tokenizer("gpt2", added_tokens=added))
    names = LOSSLESS + LOSSY.split()
    for number, name in enumerate(names):
        write_folder(folder / f"tokenizer-{number}", small_tokenizer(name, 300))
    for number, name in enumerate(["added-legacy", "bert"], len(names)):
        write_vocabulary(folder, gguf_keys(small_tokenizer(name, 300))).rename(folder / f"tokenizer-{number}")

    variables = test_jinja.VARIABLES | conversations.REQUESTS["one call"] | conversations.TOKENS
    (folder / "variables.json").write_bytes(compact(variables | {"tools": conversations.TOOLS[:1]}))
    chats = [chat_input(source, formats.REQUEST) for source in formats.TEMPLATES.values()]
    chats += [
        chat_input(serving.TEMPLATE + "<think>", formats.REQUEST),
        chat_input(serving.TEMPLATE, formats.REQUEST, 2),
    ]
    chats += [chat_input(serving.TEMPLATE, {"messages": serving.HELLO})]
    for number, data in enumerate(chats):
        (folder / f"chat-{number}").write_bytes(data)
    return folder


def write_seeds(folder, target):
    """Returns their paths."""
    folder.mkdir(parents=True, exist_ok=True)
    paths = []
    for number, data in enumerate(SEEDS[target]()):
        paths.append(folder / f"seed-{number}")
        paths[-1].write_bytes(data)
    return paths
