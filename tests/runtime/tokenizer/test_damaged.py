"""A damaged or unknown tokenizer gives one line that names the file and the cause."""

import copy
import json
import random
import subprocess

import pytest
from runtime.tokenizer.harness import DRIVER, framed, refusal, write_folder, write_vocabulary

from runtime.tokenizer import golden, styles
from support.model_files import Typed

SOUND_KEYS = {"model": "gpt2", "pre": "gpt-2", "tokens": ["a", "b", "ab"], "merges": ["a b"]}

GGUF_DAMAGE = [
    ({"model": None}, "it has no tokenizer"),
    ({"model": 3}, "tokenizer.ggml.model is not a string"),
    ({"model": "rwkv"}, 'unknown tokenizer model "rwkv"; the known ones are bert, gemma4, gpt2, llama'),
    ({"pre": "new\nline"}, 'unknown pre-tokenizer "new?line"; open the model'),
    ({"tokens": None}, "tokenizer.ggml.tokens is missing"),
    ({"tokens": [1, 2]}, "tokenizer.ggml.tokens is not an array of strings"),
    ({"tokens": Typed("string", [])}, "the vocabulary is empty"),
    ({"tokens": ["a" * 4097]}, "token 0 is 4097 bytes long; the limit is 4096"),
    ({"token_type": [1, 1]}, "token_type has 2 items for 3 tokens"),
    ({"token_type": 1}, "token_type is not an array"),
    ({"token_type": [1.0, 1.0, 1.0]}, "token_type is not an array of integers"),
    ({"token_type": [1, -5, 1]}, "token 1 has the unknown type -5"),
    ({"merges": None}, "tokenizer.ggml.merges is missing"),
    ({"merges": ["a b", "ab"]}, 'merge 1, "ab", is not two tokens'),
    ({"merges": ["a "]}, 'merge 0 needs the token ""'),
    ({"merges": ["a c"]}, 'merge 0 needs the token "c"'),
    ({"merges": ["b a"]}, 'merge 0 needs the token "ba"'),
    ({"bos_token_id": 3}, "bos_token_id is 3, but the vocabulary has 3 tokens"),
    ({"eos_token_id": 2**40}, "eos_token_id is 1099511627776"),
    ({"eot_token_id": "a"}, "eot_token_id is not an integer"),
    ({"add_bos_token": "yes"}, "add_bos_token is not a boolean"),
    ({"model": "llama", "scores": [0.0]}, "scores has 1 items for 3 tokens"),
    ({"model": "llama", "scores": [0.0, float("nan"), 0.0]}, "item 1 of tokenizer.ggml.scores is not a number"),
    ({"model": "llama", "unknown_token_id": -2}, "unknown_token_id is -2"),
]

JSON_DAMAGE = [
    ("model", None, '"model" is missing'),
    ("model/type", "WordLevel", 'unknown tokenizer model "WordLevel"; the known ones are BPE'),
    ("model/type", "Unigram", '"vocab" is missing or not a list'),
    ("model", {"type": "Unigram", "vocab": [["a"]]}, "token 0 is not a spelling and a score"),
    ("model", {"vocab": [["a", 0]], "unk_id": 1}, '"unk_id" is not an id'),
    ("normalizer", {"type": "Precompiled", "precompiled_charsmap": "/wAAAA=="}, "cut short"),
    ("normalizer", {"type": "Precompiled", "precompiled_charsmap": "?"}, "not Base64"),
    ("model/dropout", 0.1, '"dropout" is not supported'),
    ("model/end_of_word_suffix", "</w>", '"end_of_word_suffix" is not supported'),
    ("model/byte_fallback", 1, '"byte_fallback" is neither true nor false'),
    ("model/unk_token", "<none>", 'the unk_token "<none>" is not in the vocabulary'),
    ("model/vocab", [], '"vocab" is missing or not an object'),
    ("model/vocab/a", 10**12, 'the id of the token "a" is not an integer from 0 to 4194303'),
    ("model/vocab/a", "1", 'the id of the token "a"'),
    ("model/vocab/a", 1, 'the tokens "<s>" and "a" both have the id 1'),
    ("model/merges", {}, '"merges" is missing or not a list'),
    ("model/merges", [["a"]], "merge 0 is neither a string nor a pair"),
    ("model/merges", [["a", "missing"]], 'merge 0 needs the token "missing"'),
    ("added_tokens", [{"id": 2**31, "content": "x"}], "the id of added token 0"),
    ("added_tokens", [{"id": 0}], '"content" is missing'),
    ("normalizer", {"type": "Nmt"}, 'unknown normalizer "Nmt"; the known ones are BertNormalizer'),
    ("normalizer", styles.normalizers(*[{"type": "NFC"}] * 70), "the limit of 64 steps"),
    ("normalizer", styles.replace("a", "b" * 65), "normalizer Replace: a step inserts 65 bytes"),
    ("pre_tokenizer", {"type": "UnicodeScripts"}, 'unknown pre-tokenizer "UnicodeScripts"'),
    ("pre_tokenizer", {"type": "Sequence"}, 'a Sequence has no list "pretokenizers"'),
    ("pre_tokenizer", "ByteLevel", "a pre-tokenizer has no type"),
    ("pre_tokenizer", styles.split("a", "Sideways"), 'unknown behavior "Sideways"'),
    ("pre_tokenizer", styles.metaspace("last", True), 'unknown prepend_scheme "last"'),
    ("pre_tokenizer", styles.split("(a"), 'pattern "(a": missing closing parenthesis'),
    ("pre_tokenizer", styles.split("[a-z&&b]"), "&& is not supported in a character class"),
    ("pre_tokenizer", styles.split(r"\d{1,3}+"), "{1,3}+ is not supported"),
    ("pre_tokenizer", styles.split(r"(?m:.)"), "(?m is not supported"),
    ("pre_tokenizer", styles.split(r"a\K"), r"\K is not supported"),
    ("post_processor", {"type": "Other"}, 'unknown post-processor "Other"'),
    ("post_processor", styles.template("<s>"), "must hold the text exactly once"),
    ("post_processor", styles.template(*["<s>"] * 9, "A"), "more than 8 tokens"),
    ("post_processor/special_tokens/<s>/ids", [5000], '"<s>" has an id outside the vocabulary'),
    ("decoder", {"type": "CTC"}, 'unknown decoder "CTC"'),
]


@pytest.mark.parametrize(("damage", "cause"), GGUF_DAMAGE)
def test_damaged_gguf_is_refused(tmp_path, damage, cause):
    path = write_vocabulary(tmp_path, {**SOUND_KEYS, **damage})
    message = refusal(path)
    assert message.startswith(f"{path}: ")
    assert cause in message


@pytest.mark.parametrize(("place", "value", "cause"), JSON_DAMAGE, ids=[cause for *_, cause in JSON_DAMAGE])
def test_damaged_tokenizer_json_is_refused(tmp_path, place, value, cause):
    parent = document = golden.document("llama2-legacy")
    *path, last = place.split("/")
    for key in path:
        parent = parent[key]
    parent[last] = value
    message = refusal(write_folder(tmp_path, document))
    assert message.startswith(f"{tmp_path}/tokenizer.json: ")
    assert cause in message


@pytest.mark.parametrize(
    ("key", "value", "cause"),
    [
        ("unk_token", None, "needs an unk_token"),
        ("unk_token", "<none>", "not in the vocabulary"),
        ("continuing_subword_prefix", "#" * 8, "limit of 7 bytes"),
        ("max_input_chars_per_word", -1, '"max_input_chars_per_word" is not an integer'),
    ],
)
def test_damaged_wordpiece_is_refused(tmp_path, key, value, cause):
    document = golden.document("bert")
    document["model"][key] = value
    assert cause in refusal(write_folder(tmp_path, document))


@pytest.mark.parametrize(
    ("file", "content", "cause"),
    [
        ("tokenizer_config", {"bos_token": 1}, '"bos_token" is not the spelling of a token'),
        ("tokenizer_config", {"add_bos_token": True}, '"add_bos_token" is true, but'),
        ("generation_config", {"eos_token_id": ["x"]}, '"eos_token_id" is neither an id nor a list'),
        ("special_tokens_map", [], "object"),
    ],
)
def test_damaged_companion_file_is_named(tmp_path, file, content, cause):
    message = refusal(write_folder(tmp_path, golden.document("gpt2"), **{file: content}))
    assert message.startswith(f"{tmp_path}/{file}.json: ")
    assert cause in message


def test_folder_without_tokenizer_json_is_refused(tmp_path):
    (write_folder(tmp_path, {}) / "tokenizer.json").unlink()
    assert "it has no tokenizer.json" in refusal(tmp_path)


def places(node):
    for key in node if isinstance(node, dict) else range(len(node)) if isinstance(node, list) else []:
        yield node, key
        yield from places(node[key])


def test_wrong_value_anywhere_is_accepted_or_refused_in_one_line(tmp_path):
    style = {**styles.STYLES["added-legacy"], "pre_tokenizer": styles.STYLES["deepseek"]["pre_tokenizer"]}
    sound = json.loads(json.dumps(styles.tokenizer_json(style, [*styles.CONTROL_TOKENS, "a", "aa"], [["a", "a"]])))
    generator = random.Random(1)
    for index in range(len(list(places(sound)))):
        document = copy.deepcopy(sound)
        parent, key = list(places(document))[index]
        parent[key] = generator.choice([None, True, -1, 40, 1e30, "", "\\", "\\p{", [], [[]], {}])
        command = [DRIVER, write_folder(tmp_path, document), "3"]
        result = subprocess.run(command, input=framed([b"aa <L> \xff<s>"]), capture_output=True, timeout=60)
        assert (result.returncode, result.stderr.count(b"\n")) in [(0, 0), (1, 1)], (key, result.stderr)
