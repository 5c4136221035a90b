"""/completion, /v1/completions and the routes for tokens."""

import json

import numpy as np
import pytest
from tools.serve.serving import scripted_model, serving

from support import tenon
from support.tiny_models import BOS, EOS, VOCABULARY_SIZE, token_bytes

NOISE = {"prompt": "hello", "max_tokens": 40, "ignore_eos": True}


def both_ways(server, **body):
    """The text and the finish of a completion, which must be the same in a stream."""
    [choice] = server.post("/v1/completions", prompt="hi", **body)["choices"]
    *chunks, done = server.stream("/v1/completions", prompt="hi", **body)
    assert done == "[DONE]"
    assert "".join(chunk["choices"][0]["text"] for chunk in chunks) == choice["text"]
    finishes = [chunk["choices"][0]["finish_reason"] for chunk in chunks]
    assert finishes == [None] * (len(chunks) - 1) + [choice["finish_reason"]]
    return choice["text"], choice["finish_reason"]


@pytest.mark.parametrize(
    ("body", "expected"),
    [
        ({}, ("Hello, wörld! Bye.", "stop")),
        ({"max_tokens": 0}, ("", "length")),
        ({"max_tokens": 2}, ("Hello, w\ufffd", "length")),
        ({"max_tokens": 6}, ("Hello, wörld! Bye.", "stop")),
        ({"stop": "By"}, ("Hello, wörld! ", "stop")),
        ({"stop": ["never", "o, wö"]}, ("Hell", "stop")),
        ({"stop": ["Bye.!"]}, ("Hello, wörld! Bye.", "stop")),
        ({"echo": True, "max_tokens": 1}, ("hiHello", "length")),
        ({"logit_bias": {str(VOCABULARY_SIZE + 3): 100}, "max_tokens": 2}, ("! Bye! Bye", "length")),
        ({"logit_bias": [["z", 100]], "max_tokens": 2}, ("zz", "length")),
    ],
)
def test_a_reply_ends_where_it_is_asked_to(speaker, body, expected):
    assert both_ways(speaker, **body) == expected


def test_stray_bytes_become_replacement_characters(tmp_path):
    pieces = [b"a\xff", b"\x80b\x00", b"\xe2\x82", b"c\xed\xa0\x80"]
    with serving(scripted_model(tmp_path / "stray.gguf", pieces)) as server:
        assert both_ways(server) == (b"".join(pieces).decode(errors="replace"), "stop")


def test_the_text_is_that_of_tenon_run(server, model):
    flags = ["--temp", 0.9, "--top-k", 30, "--top-p", 0.9, "--min-p", 0.01, "--repeat-penalty", 1.3, "-s", 5]
    expected = tenon("run", "-m", model, "--raw", "-p", "hello", "-n", 40, "--ignore-eos", "-t", 1, *flags).stdout
    settings = {"temperature": 0.9, "top_k": 30, "top_p": 0.9, "min_p": 0.01, "repeat_penalty": 1.3, "seed": 5}
    result = server.post("/completion", **NOISE, **settings, return_tokens=True)
    assert result["content"] == expected == token_bytes(result["tokens"]).decode(errors="replace")
    assert settings.items() <= result["generation_settings"].items()


def test_each_prompt_gets_n_replies_with_successive_seeds(server):
    def texts(**body):
        result = server.post("/v1/completions", **NOISE | {"temperature": 1} | body)
        assert [choice["index"] for choice in result["choices"]] == list(range(len(result["choices"])))
        return [choice["text"] for choice in result["choices"]], result["usage"]

    together, usage = texts(prompt=["a", [BOS, 98, 99]], n=3, seed=7)
    assert together == [texts(prompt=prompt, seed=seed)[0][0] for prompt in ("a", "bc") for seed in (7, 8, 9)]
    assert len(set(together)) == 6
    assert (usage["prompt_tokens"], usage["completion_tokens"], usage["total_tokens"]) == (5, 240, 245)
    assert texts()[0] != texts()[0]


def test_logprobs_are_those_of_the_whole_vocabulary(tmp_path):
    """The scripted token has a logit of 8 times a normed one-hot row's element, and all others have 0."""
    model = scripted_model(tmp_path / "one.gguf", ["yes"])
    logit = 8 / np.sqrt(1 / 64 + 1e-3)
    with serving(model) as server:
        body = {"prompt": "a", "max_tokens": 1, "logit_bias": {"33": 100}}
        logprobs = server.post("/v1/completions", **body, logprobs=2)["choices"][0]["logprobs"]
        [entry] = server.post("/completion", **body, n_probs=2)["completion_probabilities"]
    assert (logprobs["tokens"], logprobs["text_offset"]) == (["!"], [0])
    assert logprobs["token_logprobs"] == [pytest.approx(-logit, rel=1e-4)] == [entry["logprob"]]
    assert logprobs["top_logprobs"] == [pytest.approx({"yes": 0, "\0": -logit}, rel=1e-4, abs=1e-6)]
    assert (entry["id"], entry["bytes"], entry["top_logprobs"][0]["id"]) == (33, [33], VOCABULARY_SIZE)


def test_a_stream_tells_every_token_and_logprob_once(server):
    whole = server.post("/completion", **NOISE, n_probs=3, return_tokens=True)
    chunks = server.stream("/completion", **NOISE, n_probs=3)
    assert [chunk["stop"] for chunk in chunks] == [False] * (len(chunks) - 1) + [True]
    for key in "content", "tokens", "completion_probabilities":
        assert [item for chunk in chunks for item in chunk[key]] == list(whole[key])
    for entry in whole["completion_probabilities"]:
        best = [each["logprob"] for each in entry["top_logprobs"]]
        assert best == sorted(best, reverse=True) and len(best) == 3


def test_llama_servers_result_says_why_it_stopped(speaker, server):
    def cause(result):
        return result["stop_type"], result["stopping_word"], result["tokens_predicted"], result["truncated"]

    assert cause(speaker.post("/completion", prompt="hi")) == ("eos", "", 6, False)
    assert cause(speaker.post("/completion", prompt="hi", stop=["rld"])) == ("word", "rld", 3, False)
    assert cause(speaker.post("/completions", prompt="hi", n_predict=1)) == ("limit", "", 1, False)
    assert cause(server.post("/completion", prompt=[5] * 1022, ignore_eos=True)) == ("limit", "", 3, True)
    chosen = speaker.post("/completion", prompt="hi", response_fields=["prompt", "timings/predicted_n", "none"])
    assert chosen == {"prompt": "<s>hi", "timings/predicted_n": 6}


def test_a_prompt_has_one_bos_however_it_is_given(server):
    for prompt in "ab", "<s>ab", [BOS, 97, 98], ["a", 98]:
        assert server.post("/completion", prompt=prompt, n_predict=0)["prompt"] == "<s>ab"
    assert server.post("/completion", prompt="", n_predict=0)["prompt"] == "<s>"


def test_usage_and_timings_count_the_tokens_from_the_cache(server):
    body = {"prompt": [7] * 75, "max_tokens": 2, "ignore_eos": True}
    first, again, fresh = (
        server.post("/v1/completions", **body, cache_prompt=uses) for uses in (True, True, False)
    )
    for result, cached in (first, 0), (again, 74), (fresh, 0):
        assert result["usage"]["prompt_tokens_details"]["cached_tokens"] == cached
        timings = result["timings"]
        assert (timings["cache_n"], timings["prompt_n"], timings["predicted_n"]) == (cached, 75 - cached, 2)
        assert timings["predicted_per_second"] == pytest.approx(1000 / timings["predicted_ms"])
        assert result["choices"] == first["choices"]
    *chunks, last, _ = server.stream("/v1/completions", **body, stream_options={"include_usage": True})
    assert (last["choices"], last["usage"]) == ([], again["usage"])
    assert all(chunk["usage"] is None for chunk in chunks)


def test_a_grammar_or_a_schema_holds_the_reply(server):
    assert server.post("/completion", prompt="a", grammar='root ::= "né" [0-0]{2}')["content"] == "né00"
    schema = {"type": "array", "items": {"const": True}, "minItems": 2, "maxItems": 2}
    assert json.loads(server.post("/completion", prompt="a", json_schema=schema)["content"]) == [True, True]
    wanted = {"type": "json_schema", "json_schema": {"name": "pair", "schema": schema}}
    assert json.loads(both_ways(server, response_format=wanted)[0]) == [True, True]


def test_tokens_go_both_ways(server):
    assert server.post("/tokenize", content="hello</s>")["tokens"] == [258, 111, EOS]
    plain = server.post("/tokenize", content="</s>\0", parse_special=False, add_special=True)
    assert plain["tokens"] == [BOS, *b"</s>\0"]
    assert server.post("/tokenize", content="heé", with_pieces=True)["tokens"] == [
        {"id": 256, "piece": "he"},
        {"id": 0xC3, "piece": [0xC3]},
        {"id": 0xA9, "piece": [0xA9]},
    ]
    assert server.post("/detokenize", tokens=[258, 0xC3, 0xA9, EOS, 0xC3])["content"] == "hellé</s>\ufffd"
