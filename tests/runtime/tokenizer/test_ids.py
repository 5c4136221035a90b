"""Token ids against those of `tokenizers`, SentencePiece and llama.cpp."""

import io
import json
import unicodedata
from pathlib import Path

import pytest
from runtime.tokenizer.corpus import mixed_texts
from runtime.tokenizer.harness import (
    BYTE,
    CONTROL,
    DRIVER,
    NORMAL,
    UNKNOWN,
    assert_same_ids,
    describe,
    gguf_keys,
    round_trip,
    tokenize,
    write_folder,
    write_vocabulary,
)

from runtime.tokenizer import golden, styles
from support import llama_cpp, public_data, run

GGUF_FORMS = [
    ("gpt2", "gpt-2"),
    ("starcoder", "starcoder"),
    ("starcoder", "smollm"),
    ("deepseek", "deepseek-coder"),
    ("llama3", "llama-bpe"),
    ("llama3", "llama3"),
    ("llama3", "llama-v3"),
    ("llama3", "lfm2"),
    ("starcoder", "refact"),
    ("qwen2", "qwen2"),
    ("dbrx", "dbrx"),
    ("neox", "olmo"),
    ("neox", "mpt"),
    ("falcon", "falcon"),
    ("gpt2", "phi-2"),
    ("starcoder", "command-r"),
    ("llama3", "falcon3"),
    ("dbrx", "smaug-bpe"),
    ("qwen35", "qwen35"),
    ("glm4", "glm4"),
    ("o200k", "gpt-4o"),
    ("tekken", "tekken"),
    ("kimi", "kimi-k2"),
    ("deepseek-v3", "deepseek-v3"),
    ("bloom", "bloom"),
    ("llama2-legacy", None),
    ("bert", None),
    ("bert-cased", None),
    ("bert-accented", None),
]


def digests(model):
    return [golden.digest(tokenize(model, golden.TEXTS, flags)) for flags in golden.FLAG_SETS]


def assert_agrees_with_tokenizers(document, models, texts, flag_sets=golden.FLAG_SETS):
    for flags in flag_sets:
        expected = golden.oracle_ids(document, texts, flags)
        for model in models:
            assert_same_ids(texts, tokenize(model, texts, flags), expected)


@pytest.mark.parametrize("style", styles.STYLES)
def test_folder_gives_the_recorded_ids_of_tokenizers(tmp_path, style):
    assert digests(write_folder(tmp_path, golden.document(style))) == golden.load()[style]


@pytest.mark.parametrize(("style", "pre"), GGUF_FORMS)
def test_gguf_gives_the_recorded_ids_of_tokenizers(tmp_path, style, pre):
    keys = {**gguf_keys(golden.document(style), pre), "bos_token_id": 1}
    assert digests(write_vocabulary(tmp_path, keys)) == golden.load()[style]


def test_gemma4_gguf_gives_the_recorded_ids_of_tokenizers(tmp_path):
    document = golden.document("gemma")
    merges = [" ".join(pair) for pair in document["model"]["merges"]]
    keys = {**gguf_keys(document), "model": "gemma4", "merges": merges, "bos_token_id": 1}
    assert digests(write_vocabulary(tmp_path, keys)) == golden.load()["gemma"]


@pytest.mark.parametrize(("style", "pre"), [form for form in GGUF_FORMS if form[1]])
def test_a_folders_pre_tokenizer_is_named_by_how_it_splits(tmp_path, style, pre):
    folder = write_folder(tmp_path, golden.document(style))
    assert run(DRIVER, folder, "name", pre).stdout == pre + "\n"
    usual = run(DRIVER, folder, "name", "viking").stdout.strip()
    keys = {**gguf_keys(golden.document(style), usual), "add_bos_token": False}
    assert golden.digest(tokenize(write_vocabulary(tmp_path, keys), golden.TEXTS)) == golden.load()[style][0]


def test_a_split_that_no_gguf_knows_has_no_name(tmp_path):
    assert run(DRIVER, write_folder(tmp_path, golden.document("digit-runs")), "name").stdout == ""


@pytest.mark.parametrize("style", ["llama3", "added-legacy", "bert"])
def test_files_may_have_a_byte_order_mark_crlf_any_key_order_and_pythons_numbers(tmp_path, style):
    config = {"model_max_length": 10**30, "a": float("inf"), "b": float("nan")}
    write_folder(tmp_path, golden.document(style), tokenizer_config=config)
    for path in tmp_path.iterdir():
        content = json.loads(path.read_text(), object_pairs_hook=lambda pairs: dict(reversed(pairs)))
        path.write_text(json.dumps(content, indent=1, ensure_ascii=False), "utf-8-sig", newline="\r\n")
    assert digests(tmp_path) == golden.load()[style]


def test_unigram_gguf_gives_the_recorded_ids_of_tokenizers(tmp_path):
    scores = [score for _, score in golden.document("unigram-bytes")["model"]["vocab"]]
    keys = {**gguf_keys(golden.document("llama2-legacy")), "model": "t5", "scores": scores, "unknown_token_id": 0}
    keys |= {"add_space_prefix": True, "bos_token_id": 1, "add_bos_token": True, "add_eos_token": False}
    assert digests(write_vocabulary(tmp_path, keys)) == golden.load()["unigram-bytes"]


def test_wordpiece_gives_the_same_texts_from_a_folder_and_a_gguf(tmp_path):
    document = golden.document("bert")
    for model in write_folder(tmp_path, document), write_vocabulary(tmp_path, gguf_keys(document)):
        assert round_trip(model, ["The  Café,there"]) == [b" the cafe , there"]


def test_an_early_wordpiece_file_needs_no_type(tmp_path):
    document = golden.document("bert")
    del document["model"]["type"]
    assert digests(write_folder(tmp_path, document)) == golden.load()["bert"]


PUBLISHED = """bert-bge command-r deepseek-coder deepseek-llm falcon gemma-4 gpt-2 llama-bpe llama-spm mpt
phi-3 qwen2 qwen35 refact starcoder"""


@pytest.mark.parametrize("name", PUBLISHED.split())
def test_public_vocabulary_gives_its_published_ids(name):
    path = f"vocab/ggml-vocab-{name}.gguf"
    texts = public_data(f"{path}.inp").read_bytes().split(b"\n__ggml_vocab_test__\n")
    texts = texts if texts[-1] else texts[:-1]
    expected = [list(map(int, line.split())) for line in public_data(f"{path}.out").read_text().splitlines()]
    assert_same_ids(texts, tokenize(public_data(path), texts), expected)


@pytest.mark.oracle
@pytest.mark.parametrize("style", styles.STYLES)
def test_style_agrees_with_tokenizers_on_other_text(tmp_path, style):
    document = golden.document(style)
    assert_agrees_with_tokenizers(document, [write_folder(tmp_path, document)], mixed_texts(2, 60_000))


@pytest.mark.oracle
@pytest.mark.parametrize("family", styles.FAMILIES)
def test_trained_family_agrees_with_tokenizers(tmp_path, family):
    style = styles.FAMILIES[family]
    document = styles.tokenizer_json(style, **golden.train(style["base"], 8000))
    assert_agrees_with_tokenizers(document, [write_folder(tmp_path, document)], mixed_texts(3, 500_000))


@pytest.mark.oracle
@pytest.mark.parametrize(
    ("repository", "pre"), [("HuggingFaceTB/SmolLM2-135M-Instruct", "smollm"), ("openai-community/gpt2", "gpt-2")]
)
def test_real_model_agrees_with_tokenizers_on_megabytes(tmp_path, repository, pre):
    from huggingface_hub import hf_hub_download

    for name in ["config", "generation_config", "tokenizer_config", "tokenizer"]:
        path = Path(hf_hub_download(repository, f"{name}.json"))
    document = json.loads(path.read_bytes())
    models = [path.parent, write_vocabulary(tmp_path, gguf_keys(document, pre))]
    sources = [
        file.read_text(encoding="utf-8") for file in sorted(Path(json.__file__).parents[1].glob("[a-d]*.py"))
    ]
    assert_agrees_with_tokenizers(document, models, mixed_texts(4, 2_000_000) + sources, [3])
    assert_agrees_with_tokenizers(document, models, mixed_texts(5, 200_000), [0])
    for model in models:
        assert describe(model).controls == {entry["id"] for entry in document["added_tokens"]}


@pytest.mark.oracle
@pytest.mark.parametrize(
    "repository", ["google-bert/bert-base-uncased", "google-bert/bert-base-multilingual-cased"]
)
def test_real_wordpiece_agrees_with_tokenizers(tmp_path, repository):
    from huggingface_hub import hf_hub_download

    document = json.loads(Path(hf_hub_download(repository, "tokenizer.json")).read_bytes())
    folder = write_folder(tmp_path, document)
    document["model"]["type"] = "WordPiece"
    assert_agrees_with_tokenizers(
        document, [folder, write_vocabulary(tmp_path, gguf_keys(document))], mixed_texts(8, 500_000)
    )


@pytest.mark.oracle
@pytest.mark.parametrize("pattern", [r"\s", r"[\S]", r"\w", r"[\w]", r"\d", r"\p{L}", r"\p{N}", r"\p{P}", r"\p{M}"])
def test_character_class_agrees_with_tokenizers_on_every_known_character(tmp_path, pattern):
    # Unicode 3.2 is the one fixed table that Python carries.
    known = "".join(c for c in map(chr, range(0x10000)) if unicodedata.ucd_3_2_0.category(c) not in ("Cn", "Cs"))
    style = styles.in_bytes(normalizer=styles.replace(pattern, "", "Regex"))
    document = styles.tokenizer_json(style, **golden.load()["bytes"])
    texts = [known[start : start + 16] for start in range(0, len(known), 16)]
    assert_agrees_with_tokenizers(document, [write_folder(tmp_path, document)], texts, [0])


@pytest.mark.oracle
@pytest.mark.parametrize("add_space_prefix", [True, False])
def test_scored_vocabulary_agrees_with_sentencepiece(tmp_path, add_space_prefix):
    import sentencepiece

    trained = io.BytesIO()
    sentencepiece.SentencePieceTrainer.train(
        sentence_iterator=iter(mixed_texts(0, 200_000)),
        model_writer=trained,
        model_type="bpe",
        vocab_size=4000,
        character_coverage=0.98,
        byte_fallback=True,
        normalization_rule_name="identity",
        remove_extra_whitespaces=False,
        allow_whitespace_only_pieces=True,
        add_dummy_prefix=add_space_prefix,
        minloglevel=2,
    )
    oracle = sentencepiece.SentencePieceProcessor(model_proto=trained.getvalue())
    ids = range(oracle.vocab_size())
    keys = {
        "model": "llama",
        "tokens": [oracle.id_to_piece(token) for token in ids],
        "scores": [oracle.get_score(token) for token in ids],
        "token_type": [UNKNOWN, CONTROL, CONTROL]
        + [BYTE if oracle.is_byte(token) else NORMAL for token in ids[3:]],
        "add_space_prefix": add_space_prefix,
    }
    texts = mixed_texts(6, 500_000)
    assert_same_ids(texts, tokenize(write_vocabulary(tmp_path, keys), texts), [oracle.encode(t) for t in texts])


@pytest.mark.oracle
@pytest.mark.parametrize("name", ["deepseek-coder", "gpt-2", "llama-spm", "starcoder", None])
def test_gguf_agrees_with_llama_cpp(tmp_path, name):
    """With no name, the GGUF does not say which pre-tokenizer it has."""
    keys = {**gguf_keys(golden.document("gpt2"), "gpt-2"), "pre": None}
    model = public_data(f"vocab/ggml-vocab-{name}.gguf") if name else write_vocabulary(tmp_path, keys)
    text = "".join(mixed_texts(7, 60_000))
    (tmp_path / "text").write_bytes(text.encode())
    output = run(llama_cpp("llama-tokenize"), "-m", model, "-f", tmp_path / "text", "--ids", "--no-escape").stdout
    assert tokenize(model, [text], 3) == [json.loads(output.splitlines()[-1])]


@pytest.mark.oracle
def test_real_unigram_agrees_with_tokenizers(tmp_path):
    from huggingface_hub import hf_hub_download

    document = json.loads(Path(hf_hub_download("google-t5/t5-small", "tokenizer.json")).read_bytes())
    assert_agrees_with_tokenizers(document, [write_folder(tmp_path, document)], mixed_texts(9, 200_000), [3])


@pytest.mark.oracle
def test_unigram_gguf_agrees_with_llama_cpp(tmp_path):
    model = public_data("vocab/ggml-vocab-nomic-bert-moe.gguf")
    text = "".join(mixed_texts(7, 60_000))
    (tmp_path / "text").write_bytes(text.encode())
    output = run(llama_cpp("llama-tokenize"), "-m", model, "-f", tmp_path / "text", "--ids", "--no-escape").stdout
    assert tokenize(model, [text], 3) == [json.loads(output.splitlines()[-1])]
