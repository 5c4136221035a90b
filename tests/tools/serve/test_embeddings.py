"""Against `tenon embed`, which is itself tested against `transformers`."""

import base64
import json

import numpy as np
from tools.serve.serving import serving

from support import tenon
from support.tiny_models import bert

TEXTS = ["hello there", "a", "The quick brown fox jumps over the lazy dog."] * 3


def expected(model, *flags):
    printed = tenon("embed", "-m", model, "-f", "-", "--json", "-t", 1, *flags, stdin="\n".join(TEXTS).encode())
    return [item["embedding"] for item in json.loads(printed.stdout)["data"]]


def test_an_encoder_gives_embeddings_and_no_text(tmp_path):
    model = bert().write_gguf(tmp_path / "bert.gguf")
    with serving(model, "--pooling", "cls", "-ub", 64) as server:
        result = server.post("/v1/embeddings", input=TEXTS)
        assert [item["embedding"] for item in result["data"]] == expected(model, "--pooling", "cls")
        assert [item["index"] for item in result["data"]] == list(range(len(TEXTS)))
        tokens = [server.post("/tokenize", content=text, add_special=True)["tokens"] for text in TEXTS]
        assert result["usage"]["prompt_tokens"] == sum(map(len, tokens))
        packed = server.post("/v1/embeddings", input=tokens, encoding_format="base64")["data"]
        for text, numbers in zip(packed, result["data"], strict=True):
            assert base64.b64decode(text["embedding"], validate=True) == np.float32(numbers["embedding"]).tobytes()
        assert "-ub" in server.error("/v1/embeddings", {"input": "x" * 65})["message"]
        assert "/v1/embeddings" in server.error("/v1/completions", {"prompt": "a"}, 501)["message"]


def test_a_model_that_writes_gives_the_mean_too(server, model):
    result = server.post("/v1/embeddings", input=TEXTS)
    assert [item["embedding"] for item in result["data"]] == expected(model, "--pooling", "mean")


def test_without_pooling_each_token_has_a_vector(server, model):
    ask = {"prompt": "a", "n_predict": 5, "temperature": 0}
    with serving(model, "--embeddings", "--pooling", "none") as own:
        result = own.post("/embeddings", content=TEXTS)
        assert [item["embedding"] for item in result] == expected(model, "--embd-normalize", -1)
        assert "--pooling" in own.error("/v1/embeddings", {"input": "a"})["message"]
        assert own.post("/completion", **ask)["content"] == server.post("/completion", **ask)["content"]
