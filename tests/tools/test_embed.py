"""`tenon embed`, against the hidden states that `transformers` gives."""

import json
import sys
from pathlib import Path

import numpy as np
import pytest
from runtime.models.cases import COLUMNS, POSITIONS, TEXT, WITH_STATES, golden
from runtime.models.harness import TOLERANCES, distance

from support import llama_cpp, refusal, run, tenon
from support.tiny_models import FAMILIES, bert, llama

LINES = [
    "hello there",
    "a",
    "The quick brown fox jumps over the lazy dog, twice over. " * 2,
    "hello there",
    "hello you",
]
POOLINGS = {"mean": lambda rows: rows.mean(axis=0), "cls": lambda rows: rows[0], "last": lambda rows: rows[-1]}
EXACTLY = ["-dev", "CPU", "-ctk", "f32", "-ctv", "f32", "--embd-normalize", -1]


def embed(model, lines, *options):
    printed = tenon(
        "embed", "-m", model, "-f", "-", "--json", *options, stdin="\n".join(lines).encode() + b"\n"
    ).stdout
    data = json.loads(printed)["data"]
    assert [item["index"] for item in data] == list(range(len(lines)))
    return [np.array(item["embedding"]) for item in data]


def with_file(folder, name, content):
    (folder / name).parent.mkdir(exist_ok=True)
    (folder / name).write_text(json.dumps(content))
    return folder


@pytest.fixture(scope="module")
def encoder(tmp_path_factory):
    return bert().write_gguf(tmp_path_factory.mktemp("bert") / "model.gguf")


@pytest.fixture(scope="module")
def states(encoder):
    """Of each line, computed alone."""
    return [embed(encoder, [line], *EXACTLY)[0] for line in LINES]


@pytest.mark.parametrize("family", WITH_STATES)
def test_a_text_among_others_gives_the_golden_hidden_states(tmp_path, family):
    rows = embed(FAMILIES[family]().write_folder(tmp_path), ["before", TEXT, "after"], *EXACTLY)[1]
    assert distance(rows[POSITIONS, COLUMNS], golden(f"{family}-states")) < TOLERANCES["f32"]


@pytest.mark.parametrize("batching", [[], ["-np", 2], ["-ub", 120]], ids=str)
@pytest.mark.parametrize("pooling", POOLINGS)
def test_a_pooling_in_any_batches_is_that_of_each_text_alone(encoder, states, pooling, batching):
    found = embed(encoder, LINES, "--pooling", pooling, *EXACTLY, *batching)
    np.testing.assert_allclose(found, [POOLINGS[pooling](rows) for rows in states], atol=1e-6)


@pytest.mark.parametrize("options", [[], ["-ub", 16], ["-c", 128]], ids=str)
@pytest.mark.parametrize("family", ["llama", "mamba2"])
def test_a_decoder_pools_texts_that_begin_alike_or_pass_a_step(tmp_path, family, options):
    model = FAMILIES[family]().write_gguf(tmp_path / "model.gguf")
    expected = [rows.mean(axis=0) for rows in embed(model, LINES, *EXACTLY, "-np", 1)]
    np.testing.assert_allclose(embed(model, LINES, "--pooling", "mean", *EXACTLY, *options), expected, atol=1e-6)


@pytest.mark.parametrize(
    ("pooling", "number", "file"),
    [
        ("mean", 1, {"pooling_mode_cls_token": False, "pooling_mode_mean_tokens": True}),
        ("cls", 2, {"pooling_mode": "cls"}),
        ("last", 3, {"pooling_mode_lasttoken": True}),
    ],
)
def test_the_files_choose_the_pooling(tmp_path, states, pooling, number, file):
    folder = with_file(bert().write_folder(tmp_path / "model"), "1_Pooling/config.json", file)
    for model in folder, bert().write_gguf(tmp_path / "model.gguf", metadata={"bert.pooling_type": number}):
        np.testing.assert_allclose(embed(model, LINES[:1], *EXACTLY)[0], POOLINGS[pooling](states[0]), atol=1e-6)


@pytest.mark.parametrize(("order", "norm", "length"), [(None, 2, 1), (0, np.inf, 32760), (1, 1, 1), (5, 5, 1)])
def test_a_vector_is_normalised_as_asked(encoder, states, order, norm, length):
    options = EXACTLY[:-2] + ([] if order is None else ["--embd-normalize", order])
    [found] = embed(encoder, LINES[:1], "--pooling", "cls", *options)
    np.testing.assert_allclose(found, states[0][0] * length / np.linalg.norm(states[0][0], norm), rtol=1e-6)


def test_every_format_and_separator_gives_the_same_numbers(encoder):
    call = ["embed", "-m", encoder, "-p", "a\nb<>c", "--embd-separator", "<>", "--embd-output-format"]
    for pooling in "none", "mean":
        raw, array, whole = (tenon(*call, name, "--pooling", pooling).stdout for name in ("raw", "array", "json"))
        expected = [item["embedding"] for item in json.loads(whole)["data"]]
        assert len(expected) == 2 and json.loads(array) == expected
        blocks = [np.loadtxt(block.splitlines(), ndmin=2).tolist() for block in raw.split("\n\n")]
        assert (blocks if pooling == "none" else blocks[0]) == expected


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("1_Pooling/config.json", {"pooling_mode_max_tokens": True}, "pooling_mode"),
        (
            "1_Pooling/config.json",
            {"pooling_mode_cls_token": True, "pooling_mode_mean_tokens": True},
            "pooling_mode",
        ),
        ("1_Pooling/config.json", [], "object"),
        ("2_Dense/config.json", {}, "not supported"),
    ],
)
def test_a_pooling_that_cannot_be_followed_is_refused_unless_one_is_chosen(tmp_path, name, content, cause):
    folder = with_file(bert().write_folder(tmp_path), name, content)
    message = refusal("embed", "-m", folder, "-p", "a")
    assert name in message and cause in message
    assert len(embed(folder, ["a"], "--pooling", "mean")[0]) == 64


def test_a_reranker_is_refused(tmp_path):
    path = bert().write_gguf(tmp_path / "model.gguf", metadata={"bert.pooling_type": 4})
    assert "pooling_type of 4" in refusal("embed", "-m", path, "-p", "a")


@pytest.mark.parametrize(
    ("text", "options", "cause"),
    [
        ("a\n" + "x" * 513, [], "text 2 of 2 has 513 tokens"),
        ("x" * 100, ["-ub", 64], "text 1 of 1 has 100 tokens"),
        ("a\n\nb", [], "text 2 of 3 has 0 tokens"),
        (" \n", [], "nothing to embed"),
    ],
    ids=["past the positions", "past a step", "empty", "all blank"],
)
def test_a_text_that_cannot_be_embedded_is_named(encoder, text, options, cause):
    assert cause in refusal("embed", "-m", encoder, "-p", text, *options)


@pytest.mark.parametrize("text", ["a\r\nb c", "a\rb c\r", "a\nb c\n\n \t\n"], ids=ascii)
def test_any_line_end_parts_texts_and_blank_lines_at_the_end_are_none(encoder, text):
    found, expected = (tenon("embed", "-q", "-m", encoder, "-p", each) for each in (text, "a\nb c"))
    assert (found.stdout, found.stderr) == (expected.stdout, "")


def test_a_blank_line_among_others_keeps_its_place_with_a_warning(encoder):
    result = tenon("embed", "-q", "-m", encoder, "-p", "a\n \nb", "--pooling", "cls")
    assert len(result.stdout.splitlines()) == 3 and "text 2 of 3 is blank" in result.stderr


def test_an_unknown_family_is_named_before_its_unknown_tokenizer(tmp_path):
    model = bert()
    model.config["model_type"] = "mpnet"
    folder = with_file(model.write_folder(tmp_path), "tokenizer.json", {"model": {"type": "Unigram"}})
    assert '"mpnet"' in refusal("embed", "-m", folder, "-p", "a")


def test_weights_that_are_not_numbers_give_no_vectors(tmp_path):
    model = llama()
    model.tensors["model.norm.weight"][5] = np.nan
    assert "weights may be damaged" in refusal("embed", "-m", model.write_folder(tmp_path), "-p", "a")


@pytest.mark.oracle
@pytest.mark.parametrize("form", ["folder", "f32", "f16"])
def test_minilm_reaches_a_cosine_of_four_nines_against_transformers(tmp_path, form):
    import torch
    from huggingface_hub import hf_hub_download
    from transformers import AutoModel, AutoTokenizer

    name = "sentence-transformers/all-MiniLM-L6-v2"
    path = folder = Path(tenon("pull", name).stdout.strip())
    if form != "folder":
        hf_hub_download(name, "modules.json")
        path = tmp_path / "model.gguf"
        run(
            sys.executable,
            llama_cpp("convert_hf_to_gguf.py").resolve(),
            folder,
            "--outtype",
            form,
            "--outfile",
            path,
        )
    lines = [*LINES, "", "Ünïcödé naïve café, 你好世界! 3.14159", "A [MASK] is here.", "word " * 510]
    network, tokenizer = AutoModel.from_pretrained(folder), AutoTokenizer.from_pretrained(folder)
    with torch.no_grad():
        expected = np.array(
            [network(**tokenizer(line, return_tensors="pt"))[0][0].mean(0).numpy() for line in lines]
        )
    cosines = np.sum(embed(path, lines, "-dev", "CPU") * expected, axis=1) / np.linalg.norm(expected, axis=1)
    print(f"{form}: the least cosine is {cosines.min():.8f}")
    assert cosines.min() > 0.9999
