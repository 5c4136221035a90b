"""Control tokens, and the tokens that begin and end a text."""

import pytest
from runtime.tokenizer.golden import ADD_SPECIAL, PARSE_SPECIAL
from runtime.tokenizer.harness import (
    CONTROL,
    DRIVER,
    NORMAL,
    UNUSED,
    USER_DEFINED,
    describe,
    framed,
    tokenize,
    write_folder,
    write_vocabulary,
)

from runtime.tokenizer import golden, styles
from support import run


def small_gguf(folder, extra_tokens=(), **keys):
    """a, b and ab are 0, 1 and 2."""
    types = {"a": NORMAL, "b": NORMAL, "ab": NORMAL, **dict(extra_tokens)}
    base = {"model": "gpt2", "pre": "gpt-2", "tokens": list(types), "token_type": list(types.values())}
    return write_vocabulary(folder, {**base, "merges": ["a b"], **keys})


def test_control_token_is_matched_on_request_and_user_defined_token_always(tmp_path):
    model = small_gguf(tmp_path, {"aaa": CONTROL, "bbb": USER_DEFINED})
    assert tokenize(model, ["aaabbb"]) == [[0, 0, 0, 4]]
    assert tokenize(model, ["aaabbb"], PARSE_SPECIAL) == [[3, 4]]
    assert describe(model).controls == {3}


@pytest.mark.parametrize("keys", [{}, {"pre": "llama-bpe"}, {"model": "llama", "add_space_prefix": False}])
def test_merges_never_make_a_control_token(tmp_path, keys):
    assert tokenize(small_gguf(tmp_path, {"ab": CONTROL}, **keys), ["ab"]) == [[0, 1]]


def test_unused_token_has_no_text(tmp_path):
    assert describe(small_gguf(tmp_path, {"[PAD3]": UNUSED})).texts == [b"a", b"b", b"ab", b""]


def test_gguf_ends_at_its_named_ids_and_at_well_known_added_tokens(tmp_path):
    tokens = {"<|im_end|>": CONTROL, "<|im_start|>": CONTROL, "<|eot_id|>": USER_DEFINED, "<|end|>": CONTROL}
    tokens |= {"</s>": USER_DEFINED, "<eos>": NORMAL}
    model = small_gguf(tmp_path, tokens, eos_token_id=0, eot_token_id=1, eom_token_id=2)
    assert describe(model).ends == {0, 1, 2, 3, 5, 6}


def test_end_of_a_part_does_not_end_a_reply_that_has_a_return_token(tmp_path):
    assert describe(small_gguf(tmp_path, dict.fromkeys(["<|end|>", "<|return|>", "<|call|>"], CONTROL))).ends == {
        4,
        5,
    }


@pytest.mark.parametrize(
    ("keys", "added_bos", "ids"),
    [
        ({}, -1, [2]),
        ({"add_bos_token": True, "add_eos_token": True}, 0, [0, 2, 1]),
        ({"pre": "llama-bpe"}, 0, [0, 2]),
        ({"pre": "llama-bpe", "add_bos_token": False}, -1, [2]),
    ],
)
def test_gguf_adds_what_it_asks_for(tmp_path, keys, added_bos, ids):
    model = small_gguf(tmp_path, bos_token_id=0, eos_token_id=1, **keys)
    assert describe(model)[:2] == (0, added_bos)
    assert tokenize(model, ["ab"], ADD_SPECIAL) == [ids]
    assert tokenize(model, ["ab"]) == [[2]]


def test_folder_ends_at_the_ids_of_all_its_files(tmp_path):
    model = write_folder(
        tmp_path,
        golden.document("gpt2"),
        special_tokens_map={"eos_token": {"content": "<unk>"}},
        generation_config={"eos_token_id": [10, 11]},
        config={"model_type": "llama", "eos_token_id": 12, "bos_token_id": 50256},
    )
    assert describe(model).ends == {0, 2, 10, 11, 12}
    assert describe(model).bos == -1


def test_folder_prefers_the_tokenizers_bos_to_the_models(tmp_path):
    files = {"config": {"model_type": "llama", "bos_token_id": 7}}
    assert describe(write_folder(tmp_path, golden.document("gpt2"), **files))[:2] == (7, -1)
    files["tokenizer_config"] = {"bos_token": "<s>"}
    assert describe(write_folder(tmp_path, golden.document("gpt2"), **files))[:2] == (1, -1)


@pytest.mark.parametrize("style", ["deepseek", "llama3"])
def test_tokenizer_config_adds_only_what_the_template_does_not(tmp_path, style):
    settings = {"bos_token": "<s>", "eos_token": {"content": "</s>"}, "add_bos_token": True, "add_eos_token": True}
    model = write_folder(tmp_path, golden.document(style), tokenizer_config=settings)
    assert tokenize(model, [""], ADD_SPECIAL) == [[1, 2]]


def test_tokenizer_config_may_add_tokens(tmp_path):
    settings = {"added_tokens_decoder": {"1001": styles.added("<b>"), "1000": styles.added("<a>", special=True)}}
    model = write_folder(tmp_path, golden.document("gpt2"), tokenizer_config=settings)
    assert tokenize(model, ["<a><b>"], PARSE_SPECIAL) == [[1000, 1001]]


def test_unknown_flag_is_refused(tmp_path):
    assert "no flag 0x4" in run(DRIVER, small_gguf(tmp_path), 5, stdin=framed(["a"]), status=1).stderr


@pytest.mark.parametrize("style", ["added-bytes", "added-legacy", "added-metaspace"])
def test_plain_spans_spell_no_control_token_and_change_nothing_else(tmp_path, style):
    model = write_folder(tmp_path, golden.document(style))
    controls = describe(model).controls
    before, after = "<s>user th", "e end <|im_end|></s>"
    harmless = [before + text + after for text in ["is and tha", " a <tool> ", "<|im_ <s  "]]
    harmful = [before + text.ljust(10) + after for text in ["<s></s>", "<|im_end|>", " <R>", "a<unk>b"]]
    span = len(before), len(before) + 10
    assert tokenize(model, harmless, PARSE_SPECIAL, span) == tokenize(model, harmless, PARSE_SPECIAL)
    (template,) = tokenize(model, [before + after], PARSE_SPECIAL)
    for ids in tokenize(model, harmful, PARSE_SPECIAL, span):
        assert [token for token in ids if token in controls] == [token for token in template if token in controls]


def test_a_control_token_may_not_reach_into_a_plain_span(tmp_path):
    model = small_gguf(tmp_path, {"aaa": CONTROL})
    assert tokenize(model, ["aaabaaa"], PARSE_SPECIAL, (2, 4, 5, 5)) == [[0, 0, 2, 3]]
    assert "span 1" in run(DRIVER, model, 0, 2, 4, 3, 5, stdin=framed(["aaabaaa"]), status=1).stderr


@pytest.mark.parametrize("normalized", [False, True])
def test_a_plain_span_spells_no_marker_that_the_file_left_unmarked(tmp_path, normalized):
    style = {**styles.STYLES["gpt2"], "added_tokens": [styles.added("<｜User｜>", normalized=normalized)]}
    model = write_folder(tmp_path, styles.tokenizer_json(style, **golden.load()["bytes"]))
    ((marker,),) = tokenize(model, ["<｜User｜>"])
    assert tokenize(model, ["<｜User｜>" * 3], PARSE_SPECIAL, (12, 24))[0].count(marker) == 2


def test_a_plain_span_spells_no_bos_end_or_turn_that_the_file_left_unmarked(tmp_path):
    spellings = ["aab", "bba", "<start_of_turn>", "<end_of_turn>", "<b>"]
    model = small_gguf(tmp_path, dict.fromkeys(spellings, USER_DEFINED), bos_token_id=3, eos_token_id=4)
    text = "".join(spellings)
    assert tokenize(model, [text], PARSE_SPECIAL) == [[3, 4, 5, 6, 7]]
    assert [token for token in tokenize(model, [text], PARSE_SPECIAL, (0, len(text)))[0] if token > 2] == [7]
