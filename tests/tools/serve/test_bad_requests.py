"""Each is refused in OpenAI's shape, by the name of the field, and the server goes on."""

import json
import random

import pytest
from tools.serve.serving import HELLO, PARAMETERS, WEATHER, read

CHAT, TEXT, MESSAGES, RESPONSES = "/v1/chat/completions", "/v1/completions", "/v1/messages", "/v1/responses"
USUAL = {
    CHAT: {"messages": HELLO},
    TEXT: {"prompt": "a"},
    "/completion": {"prompt": "a"},
    MESSAGES: {"messages": HELLO, "max_tokens": 1},
    RESPONSES: {"input": "a"},
    "/v1/embeddings": {"input": "a"},
    "/tokenize": {},
    "/detokenize": {},
}
PICTURE = {"type": "image_url", "image_url": {"url": "data:image/png;base64,AAAA"}}
UNENFORCED = {"type": "array", "uniqueItems": True}


def said(*parts):
    return [{"role": "user", "content": list(parts)}]


@pytest.mark.parametrize(
    ("path", "changes", "field"),
    [
        (CHAT, {"messages": None}, "messages"),
        (CHAT, {"messages": "hello"}, "messages"),
        (CHAT, {"messages": [{"role": "user", "content": 5}]}, "messages[0].content"),
        (CHAT, {"messages": said(PICTURE)}, "messages[0].content[0]"),
        (CHAT, {"model": 5}, "model"),
        (CHAT, {"temperature": "hot"}, "temperature"),
        (CHAT, {"top_p": 1.5}, "top_p"),
        (CHAT, {"max_tokens": 1.5}, "max_tokens"),
        (CHAT, {"max_completion_tokens": -5}, "max_completion_tokens"),
        (CHAT, {"stream": "yes"}, "stream"),
        (CHAT, {"stream_options": {"include_usage": 1}}, "stream_options.include_usage"),
        (CHAT, {"n": 0}, "n"),
        (CHAT, {"stop": ["a", 5]}, "stop[1]"),
        (CHAT, {"stop": ["a\0"]}, "stop[0]"),
        (CHAT, {"stop": ["a"] * 65}, "stop"),
        (CHAT, {"top_logprobs": 2}, "top_logprobs"),
        (CHAT, {"logit_bias": {"261": 1}}, "logit_bias.261"),
        (CHAT, {"logit_bias": [[1]]}, "logit_bias[0]"),
        (CHAT, {"logit_bias": [[token, False] for token in range(261)]}, "logit_bias"),
        (CHAT, {"tools": [{"type": "function"}]}, "tools[0]"),
        (CHAT, {"tool_choice": "required"}, "tool_choice"),
        (CHAT, {"response_format": {"type": "yaml"}}, "response_format"),
        (
            CHAT,
            {"response_format": {"type": "json_schema", "json_schema": {"schema": UNENFORCED}}},
            "response_format",
        ),
        (CHAT, {"grammar": "root ::= missing"}, "grammar"),
        (CHAT, {"modalities": ["text", "audio"]}, "modalities"),
        (CHAT, {"mirostat": 2}, "mirostat"),
        (CHAT, {"thinking_budget_tokens": -2}, "thinking_budget_tokens"),
        (CHAT, {"guided_choice": ["a", "b"]}, "guided_choice"),
        (CHAT, {"chat_template": "a"}, "chat_template"),
        (CHAT, {"seed": 2**64}, "seed"),
        (CHAT, {"grammar": 'root ::= "a"', "ignore_eos": True}, "ignore_eos"),
        (CHAT, {"samplers": ["temperature", "top_k"]}, "samplers"),
        (TEXT, {"prompt": None}, "prompt"),
        (TEXT, {"prompt": []}, "prompt"),
        (TEXT, {"prompt": [1, 261]}, "prompt[1]"),
        (TEXT, {"prompt": ["a", {"text": "b"}]}, "prompt[1]"),
        (TEXT, {"prompt": ["a", "b"], "n": 65}, "n"),
        (TEXT, {"suffix": "b"}, "suffix"),
        (TEXT, {"best_of": 2}, "best_of"),
        (TEXT, {"echo": True, "logprobs": 1}, "echo"),
        ("/completion", {"json_schema": {"type": "colour"}}, "json_schema"),
        ("/completion", {"json_schema": {}, "grammar": 'root ::= "a"'}, "grammar"),
        ("/completion", {"id_slot": 4}, "id_slot"),
        ("/completion", {"dry_multiplier": 0.8}, "dry_multiplier"),
        (MESSAGES, {"max_tokens": None}, "max_tokens"),
        (MESSAGES, {"messages": [{"role": "robot", "content": "a"}]}, "messages[0].role"),
        (MESSAGES, {"messages": said({"type": "image"})}, "messages[0].content[0].type"),
        (MESSAGES, {"system": 5}, "system"),
        (MESSAGES, {"thinking": {"type": "enabled", "budget_tokens": "few"}}, "thinking.budget_tokens"),
        (MESSAGES, {"tools": [{"type": "web_search_20250305", "name": "web_search"}]}, "tools[0].type"),
        (MESSAGES, {"tool_choice": {"type": "tool"}}, "tool_choice.name"),
        (
            MESSAGES,
            {"output_config": {"format": {"type": "json_schema", "schema": UNENFORCED}}},
            "output_config.format",
        ),
        (RESPONSES, {"previous_response_id": "resp_1"}, "previous_response_id"),
        (RESPONSES, {"input": [{"type": "item_reference", "id": "a"}]}, "input[0].type"),
        (RESPONSES, {"input": said({"type": "input_image"})}, "input[0].content[0].type"),
        (RESPONSES, {"truncation": "auto"}, "truncation"),
        (RESPONSES, {"text": {"verbosity": "low"}}, "text.verbosity"),
        (RESPONSES, {"text": {"format": {"type": "json_schema"}}}, "text.format.schema"),
        ("/v1/embeddings", {"input": ""}, "input"),
        ("/v1/embeddings", {"dimensions": 3}, "dimensions"),
        ("/v1/embeddings", {"encoding_format": "hex"}, "encoding_format"),
        ("/tokenize", {"content": 5}, "content"),
        ("/detokenize", {"tokens": [-1]}, "tokens[0]"),
    ],
)
def test_a_wrong_field_is_named(server, path, changes, field):
    error = server.error(path, USUAL[path] | changes)
    assert error["type"] == "invalid_request_error"
    assert error["param"].startswith(field) and error["message"].startswith(error["param"] + ": ")


def test_options_that_change_nothing_are_taken(server):
    harmless = {"mirostat": 0, "typical_p": 1.0, "lora": [], "user": "me", "store": False, "stop": None, "n": 1.0}
    harmless["samplers"] = ["penalties", "dry", "top_k", "typ_p", "top_p", "min_p", "xtc", "temperature"]
    usual = USUAL[CHAT] | {"max_tokens": 5}
    body = b"\xef\xbb\xbf" + json.dumps(harmless | usual, indent=1).replace("\n", "\r\n").encode()
    assert server.call(CHAT, body).json["choices"] == server.post(CHAT, **usual)["choices"]


@pytest.mark.parametrize(
    ("body", "words"),
    [
        (b'{"messages": [', "line 1, column 14"),
        (b'{"prompt": "\xff"}', "not valid JSON"),
        (b'{"a": 1e999}', "not valid JSON"),
        (b'{"a": 99999999999999999999, "b": "\\', "not valid JSON"),
        (b"[]", "must be a JSON object"),
        (b'{"a": ' + b"[" * 128 + b"]" * 128 + b"}", "limit of 128"),
    ],
)
def test_a_body_that_is_no_json_object_is_refused(server, body, words):
    assert words in server.error(CHAT, body)["message"]


def test_brackets_in_strings_are_no_nesting(server):
    assert len(server.post("/tokenize", content='\\"' + "[" * 200)["tokens"]) == 202


@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize("path", [CHAT, TEXT, MESSAGES, RESPONSES, "/v1/embeddings"])
def test_a_prompt_past_the_context_is_refused_with_both_counts(server, path, stream):
    name, value = next(iter(USUAL[path].items()))
    long = [{"role": "user", "content": "x" * 2000}] if value == HELLO else "x" * 2000
    error = server.error(path, USUAL[path] | {name: long, "stream": stream})
    assert (error["code"], error["param"], error["n_ctx"]) == ("context_length_exceeded", name, 1024)
    assert "prompt is too long" in error["message"]
    assert 2001 <= error["n_prompt_tokens"] < 2100
    assert f"{error['n_prompt_tokens']} tokens" in error["message"] and "1024" in error["message"]


def test_anthropics_errors_have_its_type(server):
    assert server.call(MESSAGES, {}, 400).json["type"] == "error"


def test_unknown_routes_methods_and_encodings_are_told_apart(server):
    assert "/v1/nothing" in server.error("/v1/nothing", {}, 404)["message"]
    server.error("/health%00x", None, 404)
    assert server.call(CHAT, status=405).headers["Allow"] == "POST"
    assert "gzip" in server.error(CHAT, b"a", 415, headers={"Content-Encoding": "gzip"})["message"]


def places(value):
    for key, item in value.items() if isinstance(value, dict) else enumerate(value):
        yield value, key
        if isinstance(item, dict | list):
            yield from places(item)


def test_a_request_with_any_value_replaced_is_answered_or_refused(server):
    call = {"name": "weather", "arguments": '{"city": "Oslo"}'}
    text, form = {"type": "text", "text": "a"}, {"type": "json_schema", "name": "a", "schema": PARAMETERS}
    use = {"type": "tool_use", "id": "c", "name": "weather", "input": {}}
    bodies = {
        CHAT: {
            "messages": [*said(text), {"role": "assistant", "tool_calls": [{"id": "c", "function": call}]}],
            "tools": [{"type": "function", "function": WEATHER}],
            "logit_bias": {"5": 1},
            "stop": ["x"],
            "chat_template_kwargs": {"a": 1},
        },
        "/completion": {"prompt": [["a", 5]], "json_schema": PARAMETERS, "response_fields": ["a/b"], "n_probs": 1},
        MESSAGES: {
            "system": [text],
            "messages": [
                {"role": "assistant", "content": [{"type": "thinking", "thinking": "a"}, use]},
                *said({"type": "tool_result", "tool_use_id": "c", "content": [text]}),
            ],
            "tools": [{"name": "weather", "input_schema": PARAMETERS}],
            "tool_choice": {"type": "any"},
            "thinking": {"type": "disabled"},
        },
        RESPONSES: {
            "input": [
                {"type": "reasoning", "content": [text]},
                {"type": "function_call", "call_id": "c", **call},
                {"type": "function_call_output", "call_id": "c", "output": "a"},
                *said(text),
            ],
            "text": {"format": form},
            "include": ["a"],
        },
    }
    chance, statuses = random.Random(1), set()
    for path, usual in bodies.items():
        server.post(path, **usual, max_tokens=1)
        for number in range(len(list(places(usual)))):
            for value in chance.sample([None, True, -1, 1e30, "", "\0", [], [[]], {}], 2):
                body = json.loads(json.dumps(usual))
                parent, key = list(places(body))[number]
                parent[key] = value
                response = read(server.send(path, body | {"max_tokens": 1}))
                assert response.status == 200 or response.json["error"]["param"], (body, response.text)
                statuses.add(response.status)
    assert statuses == {200, 400}
