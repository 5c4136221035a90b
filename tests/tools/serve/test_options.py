"""What flags and llama-server's variables change, and how long a request may be."""

import pytest
from tools.serve.serving import HELLO, noisy_model, serving

from support import tenon


@pytest.mark.parametrize(
    ("flags", "whole", "longest"),
    [([], 512, 64), (["-c", 256], 256, 64), (["-c", 32], 32, 32), (["-c", 256, "-np", 2], 256, 256)],
)
def test_a_request_ends_at_the_trained_length_unless_each_slot_is_given_more(tmp_path, flags, whole, longest):
    with serving(noisy_model(tmp_path / "model.gguf", max_position_embeddings=64), *flags) as server:
        assert server.metrics()["context_tokens"] == whole
        meta = server.call("/v1/models").json["data"][0]["meta"]
        assert (meta["n_ctx"], meta["n_ctx_train"]) == (longest, 64)
        error = server.error("/completion", {"prompt": [5] * (longest + 1)})
        assert (error["n_prompt_tokens"], error["n_ctx"]) == (longest + 1, longest)
        result = server.post("/completion", prompt=[5] * (longest - 4), ignore_eos=True)
        assert (result["tokens_predicted"], result["truncated"]) == (5, True)


def test_variables_turn_things_off_and_one_that_is_not_read_is_named(model):
    variables = {"UI": "false", "ENDPOINT_SLOTS": 0, "PREFILL_ASSISTANT": "disabled", "CACHE_PROMPT": "off"}
    variables |= {"JINJA": 1, "FLASH_ATTN": "on", "KV_OFFLOAD": 1, "SSL_KEY_FILE": "key.pem", "MMPROJ": ""}
    with serving(model, env={f"LLAMA_ARG_{name}": value for name, value in variables.items()}) as server:
        server.error("/", None, 404)
        server.error("/slots", None, 501)
        begun = [*HELLO, {"role": "assistant", "content": "Well,"}]
        assert server.post("/apply-template", messages=begun)["prompt"].endswith("assistant\n")
        cached = [
            server.post("/completion", prompt=[7] * 40, n_predict=1, cache_prompt=uses)["timings"]["cache_n"]
            for uses in (None, None, True, True)
        ]
        assert cached == [0, 0, 0, 39]
        assert "LLAMA_ARG_SSL_KEY_FILE is ignored" in server.log and server.log.count("is ignored") == 1


@pytest.mark.parametrize(
    ("flags", "prompts"),
    [
        (["--chat-template-kwargs", '{"reasoning_effort": "low"}'], ["/low", "/high", "False/"]),
        (["--reasoning", "on", "--reasoning-effort", "low"], ["True/low", "True/high", "False/"]),
        (["--reasoning-budget", 0], ["False/", "/high", "False/"]),
    ],
)
def test_a_requests_effort_counts_for_more_than_the_flags(model, tmp_path, flags, prompts):
    (tmp_path / "chat.jinja").write_text("{{ enable_thinking }}/{{ reasoning_effort }} {{ messages[0].content }}")
    with serving(model, "--chat-template-file", tmp_path / "chat.jinja", *flags) as server:
        for effort, prompt in zip((None, "high", "none"), prompts, strict=True):
            assert (
                server.post("/apply-template", messages=HELLO, reasoning_effort=effort)["prompt"]
                == f"{prompt} hello"
            )


@pytest.mark.parametrize(("flag", "value"), [("--grammar", 'root ::= "17"'), ("-j", '{"const": 17}')])
def test_a_grammar_or_schema_holds_the_requests_that_bring_none(model, flag, value):
    with serving(model, flag, value, "--reasoning", "off", "-n", 6, "-l", "120+100", "--temp", 0) as server:

        def replies(**body):
            chat = server.post("/v1/chat/completions", messages=HELLO, **body)["choices"][0]["message"]
            return {chat["content"], server.post("/completion", prompt="a", **body)["content"]}

        assert replies() == {"17"}
        assert replies(json_schema={"const": 2}) == replies(grammar='root ::= "2"') == {"2"}
        assert replies(grammar="") == replies(response_format={"type": "text"}) == {"xxxxxx"}
        ask = {"messages": HELLO, "max_tokens": 6}
        assert server.post("/v1/messages", **ask)["content"][0]["text"] == "17"
        tools = [{"name": "f", "input_schema": {"type": "object"}}]
        assert server.post("/v1/messages", **ask, tools=tools)["content"][0]["text"] == "xxxxxx"


@pytest.mark.parametrize(
    ("flag", "value"),
    [("--reasoning", "much"), ("--reasoning-budget", -2), ("--grammar", "root ::= ("), ("--json-schema", "{")],
)
def test_a_default_that_cannot_be_had_is_refused(model, flag, value):
    assert flag in tenon("serve", "-m", model, "--port", 0, flag, value, status=2).stderr
