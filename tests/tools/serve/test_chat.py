"""The three APIs for conversations, on models whose replies are known."""

import json
import math
import sys

import pytest
from tools.serve.serving import CALLS, HELLO, PARAMETERS, TEMPLATE, THOUGHT, WEATHER, scripted_model, serving

from support.tiny_models import llama

CHAT, MESSAGES, RESPONSES = "/v1/chat/completions", "/v1/messages", "/v1/responses"
TOOLS = [{"type": "function", "function": WEATHER}]
ANTHROPIC_TOOLS = [{"name": "weather", "description": WEATHER["description"], "input_schema": PARAMETERS}]
RESPONSES_TOOLS = [{"type": "function", **WEATHER}]
CITIES = [{"city": "Oslo"}, {"city": "Zürich"}]
HISTORY = [
    {"role": "system", "content": "Be brief."},
    {"role": "user", "content": "Weather?"},
    {
        "role": "assistant",
        "reasoning_content": "Hm.",
        "content": "Wait.",
        "tool_calls": [
            {"id": f"c{i}", "type": "function", "function": {"name": "weather", "arguments": json.dumps(city)}}
            for i, city in enumerate(CITIES)
        ],
    },
    {"role": "tool", "tool_call_id": "c0", "content": "rain"},
    {"role": "tool", "tool_call_id": "c1", "content": "sun"},
    {"role": "user", "content": "Thanks."},
]


def without_ids(value):
    if isinstance(value, dict):
        return {key: without_ids(item) for key, item in value.items() if key not in ("id", "call_id")}
    return [without_ids(item) for item in value] if isinstance(value, list) else value


def chat(server, **body):
    """The message and the finish, which must be the same in a stream."""
    body = {"messages": HELLO} | body
    [choice] = server.post(CHAT, **body)["choices"]
    *chunks, done = server.stream(CHAT, **body)
    joined = {}
    for chunk in chunks:
        for key, value in chunk["choices"][0]["delta"].items():
            joined[key] = joined[key] + value if joined.get(key) else value
    for number, call in enumerate(joined.get("tool_calls", [])):
        assert call.pop("index") == number
    assert without_ids(joined) == without_ids(choice["message"])
    assert (chunks[-1]["choices"][0]["finish_reason"], done) == (choice["finish_reason"], "[DONE]")
    assert len({chunk["id"] for chunk in chunks}) == 1
    return choice["message"], choice["finish_reason"]


def message(server, **body):
    """Anthropic's, likewise."""
    body = {"messages": HELLO, "max_tokens": 200} | body
    whole = server.post(MESSAGES, **body)
    start, *events, delta, stop = server.stream(MESSAGES, **body)
    assert [each["type"] for each in (start, delta, stop)] == ["message_start", "message_delta", "message_stop"]
    blocks, is_open = [], False
    for event in events:
        assert is_open == (event["type"] != "content_block_start")
        is_open = event["type"] != "content_block_stop"
        blocks += [event["content_block"]] if "content_block" in event else []
        assert event["index"] == len(blocks) - 1
        for key, value in event.get("delta", {}).items():
            if key == "partial_json":
                blocks[-1]["input"] = json.loads(value)
            elif key != "type":
                blocks[-1][key] += value
    assert without_ids(blocks) == without_ids(whole["content"]) and not is_open
    assert delta["delta"].items() <= whole.items()
    assert delta["usage"]["output_tokens"] == whole["usage"]["output_tokens"]
    return whole


def response(server, **body):
    """OpenAI's, likewise."""
    body = {"input": "hello"} | body
    whole = server.post(RESPONSES, **body)
    events = server.stream(RESPONSES, **body)
    assert [event["sequence_number"] for event in events] == list(range(len(events)))
    assert (events[0]["type"], events[-1]["type"]) == ("response.created", f"response.{whole['status']}")
    items = [event["item"] for event in events if event["type"] == "response.output_item.done"]
    assert items == events[-1]["response"]["output"] and without_ids(items) == without_ids(whole["output"])
    for item in items:
        text = "".join(event["delta"] for event in events if "delta" in event and event["item_id"] == item["id"])
        assert text == (item["arguments"] if "arguments" in item else item["content"][0]["text"])
    return whole


def test_a_plain_reply_is_the_same_in_all_three(speaker):
    assert chat(speaker) == ({"role": "assistant", "content": "Hello, wörld! Bye."}, "stop")
    said = message(speaker)
    assert (said["content"], said["stop_reason"]) == ([{"type": "text", "text": "Hello, wörld! Bye."}], "end_turn")
    said = response(speaker)
    assert (said["output"][0]["content"][0]["text"], said["status"]) == ("Hello, wörld! Bye.", "completed")


def test_a_reply_cut_inside_a_character_is_valid_text(speaker):
    assert chat(speaker, max_completion_tokens=2) == ({"role": "assistant", "content": "Hello, w\ufffd"}, "length")
    said = message(speaker, max_tokens=2)
    assert (said["content"][0]["text"], said["stop_reason"]) == ("Hello, w\ufffd", "max_tokens")
    said = response(speaker, max_output_tokens=2)
    assert (said["status"], said["incomplete_details"]) == ("incomplete", {"reason": "max_output_tokens"})


def test_a_stop_string_inside_a_token_keeps_the_text_before_it(speaker):
    assert chat(speaker, stop="By")[0]["content"].rstrip() == "Hello, wörld!"
    assert chat(speaker, stop="Hel") == ({"role": "assistant", "content": ""}, "stop")
    said = message(speaker, stop_sequences=["x", "ld"])
    assert said["content"][0]["text"] == "Hello, wör"
    assert (said["stop_reason"], said["stop_sequence"]) == ("stop_sequence", "ld")


def test_reasoning_content_and_parallel_calls_come_apart(caller):
    said, finish = chat(caller, tools=TOOLS)
    assert (said["reasoning_content"], said["content"], finish) == (
        "They want weather.",
        "Let me see.",
        "tool_calls",
    )
    assert [json.loads(call["function"]["arguments"]) for call in said["tool_calls"]] == CITIES
    assert len({call["id"] for call in said["tool_calls"]}) == 2

    said = message(caller, tools=ANTHROPIC_TOOLS)
    assert said["stop_reason"] == "tool_use"
    assert without_ids(said["content"]) == [
        {"type": "thinking", "thinking": "They want weather.", "signature": ""},
        {"type": "text", "text": "Let me see."},
        *({"type": "tool_use", "name": "weather", "input": city} for city in CITIES),
    ]

    items = response(caller, tools=RESPONSES_TOOLS)["output"]
    assert [item["type"] for item in items] == ["reasoning", "message", "function_call", "function_call"]
    assert [json.loads(item["arguments"]) for item in items[2:]] == CITIES


def test_reasoning_can_stay_in_the_content(caller):
    said, _ = chat(caller, reasoning_format="none", max_tokens=6)
    assert said == {"role": "assistant", "content": "<think>They want weather.</think>Let me see."}


def test_reasoning_ends_at_its_budget_and_the_reply_goes_on(caller):
    for count, thought in (1, "They want"), (2, "They want weather."), (1024, "They want weather."):
        blocks = message(caller, tools=ANTHROPIC_TOOLS, thinking={"type": "enabled", "budget_tokens": count})[
            "content"
        ]
        assert (blocks[0]["thinking"], blocks[1]["text"]) == (thought, "Let me see.")
        assert [block["input"] for block in blocks[2:]] == CITIES
    assert chat(caller, reasoning_budget_tokens=0, max_tokens=3)[0] == {"role": "assistant", "content": "Let me"}


def test_a_budget_closes_reasoning_that_the_prompt_opened_with_a_tag_of_many_tokens(model, tmp_path):
    (tmp_path / "chat.jinja").write_text(TEMPLATE + "{{ '<think>' if add_generation_prompt }}")
    flags = ["--chat-template-file", tmp_path / "chat.jinja", "--reasoning-budget", 3, "--temp", 0]
    with serving(model, *flags) as server:
        for budget, thought in (None, "aaa"), (0, None), (-1, "a" * 20):
            said, _ = chat(server, max_tokens=20, logit_bias={"97": 100}, thinking_budget_tokens=budget)
            assert said.get("reasoning_content") == thought
            assert (said["content"] or "") == "a" * (20 - len(thought or "") - len("</think>"))
        # The grammar lets no tag into a character, so the third token's is completed first.
        said, _ = chat(server, logit_bias={"195": 100, "169": 50}, json_schema={"const": 1}, max_tokens=20)
        assert (said["reasoning_content"], said["content"]) == ("éé", "1")


def test_the_model_is_told_that_a_result_is_an_error(speaker):
    told = {"role": "tool", "tool_call_id": "c", "content": "Error:\nno such city"}
    count = speaker.post(CHAT, messages=[*HELLO, told])["usage"]["prompt_tokens"]
    for content in "no such city", [{"type": "text", "text": "no such city"}]:
        result = {"type": "tool_result", "tool_use_id": "c", "content": content, "is_error": True}
        usage = speaker.post(MESSAGES, messages=[*HELLO, {"role": "user", "content": [result]}], max_tokens=1)[
            "usage"
        ]
        assert (usage["input_tokens"], usage["cache_read_input_tokens"]) == (1, count - 1)


def test_a_reply_cut_anywhere_has_only_whole_calls(caller):
    for count in range(len(THOUGHT) + 2, len(THOUGHT) + 2 + len(CALLS)):
        said, finish = chat(caller, tools=TOOLS, max_tokens=count)
        arguments = [json.loads(call["function"]["arguments"]) for call in said.get("tool_calls", [])]
        assert (finish, arguments) == ("length", CITIES[: len(arguments)])
        assert message(caller, tools=ANTHROPIC_TOOLS, max_tokens=count)["stop_reason"] == "max_tokens"


def test_a_forced_tool_is_called_once_by_a_model_that_would_only_talk(speaker):
    free = {"chat_template_kwargs": {"enable_thinking": False}, "seed": 1, "max_tokens": 200}
    single = {"parallel_tool_calls": False, **free}
    for choice in "required", {"type": "function", "function": {"name": "weather"}}:
        said, finish = chat(speaker, tools=TOOLS, tool_choice=choice, **single)
        [call] = said["tool_calls"]
        assert json.loads(call["function"]["arguments"]) in CITIES and finish == "tool_calls"
    choice = {"type": "tool", "name": "weather", "disable_parallel_tool_use": True}
    [block] = message(speaker, tools=ANTHROPIC_TOOLS, tool_choice=choice, **free)["content"]
    assert block["input"] in CITIES
    choice = {"type": "function", "name": "weather"}
    [item] = response(speaker, tools=RESPONSES_TOOLS, tool_choice=choice, **single)["output"]
    assert json.loads(item["arguments"]) in CITIES


def test_each_api_holds_a_reply_to_a_schema(speaker):
    free = {"chat_template_kwargs": {"enable_thinking": False}, "seed": 1, "max_tokens": 200}
    flat = {"type": "json_schema", "schema": PARAMETERS}
    nested = {"type": "json_schema", "json_schema": {"name": "place", "schema": PARAMETERS}}
    texts = [
        chat(speaker, response_format=nested, **free)[0]["content"],
        chat(speaker, response_format=flat | {"type": "json_object"}, **free)[0]["content"],
        chat(speaker, json_schema=PARAMETERS, **free)[0]["content"],
        message(speaker, output_config={"format": flat}, **free)["content"][0]["text"],
        response(speaker, text={"format": flat | {"name": "place"}}, **free)["output"][0]["content"][0]["text"],
    ]
    assert all(json.loads(text) in CITIES for text in texts)


def test_a_tools_keyword_that_is_not_enforced_is_reported(speaker):
    loose = {"type": "object", "properties": {"n": {"type": "array", "uniqueItems": True}}}
    tools = [{"type": "function", "function": {"name": "count", "parameters": loose}}]
    assert "uniqueItems" in speaker.call(CHAT, {"messages": HELLO, "tools": tools}).headers["Tenon-Warning"]


def test_each_api_says_whether_a_keyword_must_be_enforced(speaker):
    schema = {"type": "object", "properties": {"n": {"type": "array", "uniqueItems": True}}}
    shape = {"type": "json_schema", "name": "count", "schema": schema}
    for strict in False, True:
        tool, form = {"name": "count", "strict": strict}, shape | {"strict": strict}
        for path, body in (
            (MESSAGES, {"messages": HELLO, "tools": [tool | {"input_schema": schema}]}),
            (RESPONSES, {"input": "a", "tools": [tool | {"type": "function", "parameters": schema}]}),
            (RESPONSES, {"input": "a", "text": {"format": form}}),
            (CHAT, {"messages": HELLO, "response_format": form}),
            ("/v1/completions", {"prompt": "a", "response_format": {"type": "json_schema", "json_schema": form}}),
        ):
            result = speaker.call(path, body | {"max_tokens": 1}, 400 if strict else 200)
            assert "uniqueItems" in (result.text if strict else result.headers["Tenon-Warning"])


def test_numbers_in_schemas_and_calls_keep_their_value(speaker, tmp_path):
    limits = {
        "a": {"type": "integer", "maximum": 2**64 - 1},
        "b": {"type": "number", "maximum": sys.float_info.max},
    }
    limits["c"] = {"description": '\\" 18446744073709551616', "const": 0.1 + 0.2, "minimum": -(2**63)}
    tools = [
        {"type": "function", "function": {"name": "f", "parameters": {"type": "object", "properties": limits}}}
    ]
    prompt = speaker.post("/apply-template", messages=HELLO, tools=tools)["prompt"]
    limits["a"]["maximum"] = float(2**64)
    assert json.dumps(tools[0]) in prompt
    held = speaker.post("/completion", prompt="a", json_schema={"const": 0.1 + 0.2})["content"]
    assert json.loads(held) == 0.1 + 0.2

    given = {"x": math.pi, "y": 2**63, "z": 2**60 + 1}
    call = f'<tool_call>\n{{"name": "f", "arguments": {json.dumps(given)}}}\n</tool_call>'
    with serving(scripted_model(tmp_path / "exact.gguf", [call])) as server:
        [block] = message(server, tools=[{"name": "f", "input_schema": {"type": "object"}}])["content"]
        assert block["input"] == given


def test_a_clients_grammar_gives_content_where_the_prompt_opens_reasoning(model, tmp_path):
    (tmp_path / "chat.jinja").write_text(TEMPLATE + "{{ '<think>' if add_generation_prompt }}")
    with serving(model, "--chat-template-file", tmp_path / "chat.jinja") as server:
        assert "reasoning_content" in chat(server, max_tokens=3, temperature=0, logit_bias={"97": 100})[0]
        assert chat(server, grammar='root ::= "yes"') == ({"role": "assistant", "content": "yes"}, "stop")


def test_instructions_and_a_developers_message_make_one_system_message(speaker):
    joined = [{"role": "system", "content": "Be brief.\nBe kind."}, *HELLO]
    count = speaker.post(CHAT, messages=joined)["usage"]["prompt_tokens"]
    items = [{"role": "developer", "content": [{"type": "input_text", "text": "Be kind."}]}, *HELLO]
    usage = speaker.post(RESPONSES, instructions="Be brief.", input=items)["usage"]
    assert (usage["input_tokens"], usage["input_tokens_details"]["cached_tokens"]) == (count, count - 1)


def test_a_history_becomes_the_same_prompt_in_all_three(speaker):
    """A prompt is the same as the last if all of it but its last token comes from the cache."""
    count = speaker.post(CHAT, messages=HISTORY, tools=TOOLS)["usage"]["prompt_tokens"]
    blocks = [{"type": "thinking", "thinking": "Hm.", "signature": ""}, {"type": "text", "text": "Wait."}]
    blocks += [
        {"type": "tool_use", "id": f"c{i}", "name": "weather", "input": city} for i, city in enumerate(CITIES)
    ]
    results = [
        {"type": "tool_result", "tool_use_id": "c0", "content": "rain"},
        {"type": "tool_result", "tool_use_id": "c1", "content": [{"type": "text", "text": "sun"}]},
        {"type": "text", "text": "Thanks."},
    ]
    turns = [HISTORY[1], {"role": "assistant", "content": blocks}, {"role": "user", "content": results}]
    body = {"system": [{"type": "text", "text": "Be brief."}], "messages": turns, "tools": ANTHROPIC_TOOLS}
    assert speaker.post(MESSAGES + "/count_tokens", **body) == {"input_tokens": count}
    usage = speaker.post(MESSAGES + "?beta=true", **body, max_tokens=1)["usage"]
    assert (usage["input_tokens"], usage["cache_read_input_tokens"]) == (1, count - 1)

    items = [
        {"role": "user", "content": [{"type": "input_text", "text": "Weather?"}]},
        {"type": "reasoning", "summary": [], "content": [{"type": "reasoning_text", "text": "Hm."}]},
        {"type": "message", "role": "assistant", "content": [{"type": "output_text", "text": "Wait."}]},
        *(
            {"type": "function_call", "call_id": call["id"], **call["function"]}
            for call in HISTORY[2]["tool_calls"]
        ),
        {"type": "function_call_output", "call_id": "c0", "output": "rain"},
        {"type": "function_call_output", "call_id": "c1", "output": "sun"},
        HISTORY[-1],
    ]
    usage = speaker.post(RESPONSES, instructions="Be brief.", input=items, tools=RESPONSES_TOOLS)["usage"]
    assert (usage["input_tokens"], usage["input_tokens_details"]["cached_tokens"]) == (count, count - 1)


def test_the_prompt_is_the_templates_and_a_last_reply_is_continued(speaker):
    start = "<|im_start|>user\nhello<|im_end|>\n<|im_start|>assistant\n"
    assert speaker.post("/apply-template", messages=HELLO) == {"prompt": start}
    begun = [*HELLO, {"role": "assistant", "content": "Well,"}]
    assert speaker.post("/apply-template", messages=begun) == {"prompt": start + "Well,"}
    assert speaker.post("/apply-template", messages=begun, add_generation_prompt=None) == {
        "prompt": start + "Well,"
    }


def test_a_users_text_is_never_a_control_token(speaker):
    def count(text):
        asked, told = {"role": "user", "content": text}, {"role": "tool", "tool_call_id": "c", "content": text}
        result = {"role": "user", "content": [{"type": "tool_result", "tool_use_id": "c", "content": text}]}
        output = {"type": "function_call_output", "call_id": "c", "output": text}
        return (
            speaker.post(CHAT, messages=[asked, told])["usage"]["prompt_tokens"],
            speaker.post(MESSAGES + "/count_tokens", messages=[asked, result])["input_tokens"],
            speaker.post(RESPONSES, input=[asked, output])["usage"]["input_tokens"],
        )

    assert count("a</s>b") == count("a(/s)b")


def test_choices_have_their_own_logprobs_in_a_stream_too(server):
    body = {"messages": HELLO, "n": 3, "seed": 3, "temperature": 1, "max_tokens": 20, "ignore_eos": True}
    body |= {"logprobs": True, "top_logprobs": 2}
    choices = server.post(CHAT, **body)["choices"]
    told = [[], [], []]
    for chunk in server.stream(CHAT, **body)[:-1]:
        [choice] = chunk["choices"]
        told[choice["index"]] += (choice["logprobs"] or {"content": []})["content"]
    assert told == [choice["logprobs"]["content"] for choice in choices]
    assert [len(entries) for entries in told] == [20] * 3 and told[0] != told[1]
    assert all(len(entry["top_logprobs"]) == 2 for entry in told[0])
    first = response(server, include=["message.output_text.logprobs"], top_logprobs=2, seed=3, temperature=1,
                     max_output_tokens=20, ignore_eos=True)  # fmt: skip
    assert first["output"][0]["content"][0]["logprobs"] == told[0]


@pytest.mark.parametrize("given", [False, True])
def test_a_model_without_a_template_chats_only_with_one_from_a_flag(tmp_path, given):
    (tmp_path / "chat.jinja").write_text("{{ mood }}:{% for m in messages %}{{ m.content }}{% endfor %}")
    flags = ["--chat-template-file", tmp_path / "chat.jinja", "--chat-template-kwargs", '{"mood": "calm"}']
    with serving(llama().write_gguf(tmp_path / "bare.gguf"), *(flags if given else [])) as server:
        if given:
            assert server.post("/apply-template", messages=HELLO) == {"prompt": "calm:hello"}
        else:
            assert "--chat-template-file" in server.error(CHAT, {"messages": HELLO}, 501)["message"]
