"""A folder's tokenizer and chat templates in a GGUF."""

import json

import pytest
from runtime.convert.harness import convert, refused
from runtime.tokenizer.harness import describe as describe_tokens
from runtime.tokenizer.harness import tokenize

from runtime.tokenizer import golden
from support import llama_cpp, run
from support.model_probe import describe
from support.tiny_models import bert, llama

# A style of tokenizer.json, and the model or pre-tokenizer that its GGUF names.
STYLES = {
    "gpt2": "gpt-2", "starcoder": "smollm", "deepseek": "deepseek-coder", "llama3": "llama-bpe", "qwen2": "qwen2",
    "dbrx": "dbrx", "neox": "gpt-2", "falcon": "falcon", "llama2-legacy": "llama", "gemma": "llama", "bert": "bert",
    "bert-cased": "bert", "bert-accented": "bert",
}  # fmt: skip
ONE_LAYER = {"num_hidden_layers": 1, "bos_token_id": None, "eos_token_id": None}


def with_tokenizer(folder, style, spare_rows=0, **files):
    document = golden.document(style)
    size = len(document["model"]["vocab"]) + spare_rows
    (bert if style.startswith("bert") else llama)(vocab_size=size, **ONE_LAYER).write_folder(folder)
    for name, content in {"tokenizer": document, "tokenizer_config": {}, **files}.items():
        (folder / f"{name}.json").write_text(json.dumps(content))
    return folder


@pytest.mark.parametrize("style", STYLES)
def test_the_gguf_gives_the_recorded_ids_of_tokenizers(tmp_path, style):
    gguf, warnings = convert(with_tokenizer(tmp_path / "model", style, spare_rows=3))
    assert [golden.digest(tokenize(gguf, golden.TEXTS, flags)) for flags in golden.FLAG_SETS] == golden.load()[
        style
    ]
    keys = describe(gguf)["metadata"]
    kind = keys["tokenizer.ggml.model"]
    assert (keys["tokenizer.ggml.pre"] if kind == "gpt2" else kind, warnings) == (STYLES[style], "")


@pytest.mark.parametrize(
    ("style", "part"), [("split-whitespace", "pre_tokenizer"), ("unknown-fused", "a model"), ("unigram", "Unigram")]
)
def test_a_tokenizer_that_no_gguf_holds_is_refused(tmp_path, style, part):
    message = refused(with_tokenizer(tmp_path / "model", style))
    assert part in message and "tokenizer.json" in message and "--type" in message


@pytest.mark.parametrize("change", ["normalizer", "post_processor"])
def test_a_step_that_a_gguf_loses_is_warned_of(tmp_path, change):
    document = golden.document("gpt2")
    document[change] = golden.document("NFKC" if change == "normalizer" else "template-both-sides")[change]
    assert change in convert(with_tokenizer(tmp_path / "model", "gpt2", tokenizer=document))[1]


def test_the_vocabulary_has_a_token_for_each_row_of_the_table(tmp_path):
    size = len(golden.document("gpt2")["model"]["vocab"])
    padded = describe_tokens(convert(with_tokenizer(tmp_path / "padded", "gpt2", spare_rows=5))[0])
    assert len(padded.texts) == size + 5 and padded.texts[size:] == [b""] * 5
    cut, warnings = convert(with_tokenizer(tmp_path / "cut", "gpt2", spare_rows=-2))
    assert len(describe_tokens(cut).texts) == size - 2 and "2 tokens" in warnings


def test_special_tokens_keep_their_roles(tmp_path):
    settings = {"bos_token": "<s>", "eos_token": {"content": "</s>"}, "pad_token": "<unk>", "add_bos_token": True}
    files = {"tokenizer_config": settings, "generation_config": {"eos_token_id": [2, 70, 80]}}
    gguf, warnings = convert(with_tokenizer(tmp_path / "model", "gpt2", **files))
    tokens = describe_tokens(gguf)
    assert (tokens.added_bos, tokens.ends, tokens.controls, warnings) == (1, {2, 70, 80}, {0, 1, 2}, "")
    assert describe(gguf)["metadata"]["tokenizer.ggml.padding_token_id"] == 0
    files["generation_config"]["eos_token_id"].append(90)
    assert "70 does not end a reply" in convert(with_tokenizer(tmp_path / "more", "gpt2", **files))[1]


def templates(folder):
    keys = describe(convert(folder)[0])["metadata"]
    return {key.removeprefix("tokenizer.chat_template"): keys[key] for key in keys if "chat_template" in key}


def test_chat_templates_come_from_wherever_transformers_finds_them(tmp_path):
    listed = [{"name": "default", "template": "A"}, {"name": "tool-use", "template": "B"}]
    folder = with_tokenizer(tmp_path / "model", "gpt2", tokenizer_config={"chat_template": listed})
    assert templates(folder) == {"": "A", ".tool_use": "B", "s": ["tool_use"]}
    (folder / "chat_template.json").write_text(json.dumps({"chat_template": "C"}))
    assert templates(folder) == {"": "C"}
    (folder / "chat_template.jinja").write_bytes("\ufeffD\r\né".encode())
    (folder / "additional_chat_templates").mkdir()
    (folder / "additional_chat_templates" / "rag.jinja").write_text("E")
    assert templates(folder) == {"": "D\né", ".rag": "E", "s": ["rag"]}


@pytest.mark.oracle
@pytest.mark.parametrize("style", STYLES)
def test_llama_cpp_tokenizes_as_tokenizers_does(tmp_path, style):
    # llama.cpp takes the ▁ in these WordPiece vocabularies for the start of a word, where a word has no other.
    text = "The river's 12345 banks, and\nthe world: (x) = y!" + " Café 你好" * (not style.startswith("bert"))
    gguf = convert(with_tokenizer(tmp_path / "model", style, spare_rows=3))[0]
    ids = json.loads(run(llama_cpp("llama-tokenize"), "-m", gguf, "-p", text, "--ids").stdout)
    assert [ids] == golden.oracle_ids(golden.document(style), [text], golden.ADD_SPECIAL | golden.PARSE_SPECIAL)
