"""Replies are taken apart into what a template made them of, wherever they are cut."""

import json
import os
import random
import re

import pytest
from runtime.chat.conversations import ASK_CLOCK, ASK_PLOT, ASK_WEATHER, QUESTION, TOOLS, calls, says
from runtime.chat.formats import ONE_CALL_ONLY, REQUEST, TEMPLATES, written
from runtime.chat.harness import CALL, CONTENT, EXACT, INLINE_REASONING, ask, message_of, oracle, public_templates

from support import public_data

AWKWARD = ("plot", {"label": ' a\n\n<b> {"x": [1]}, \\n é\t', "points": []})


def parse(source, texts, request=REQUEST, flags=0):
    """Also checks that one piece and one character at a time give the same."""
    replies = ask(source, request, flags, replies=[pieces for text in texts for pieces in ([text], [*text, ""])])[
        "replies"
    ]
    messages = [message_of(deltas) for deltas in replies]
    assert messages[0::2] == messages[1::2]
    return messages[0::2]


def expected_messages(name):
    thought = "I <wonder>\n\nwhy." if "m.reasoning_content }}" in TEMPLATES[name] else ""
    several = [ASK_PLOT] if name in ONE_CALL_ONLY else [ASK_WEATHER, ASK_PLOT, ASK_CLOCK]
    return [
        ('Use <b> or [1] or {"name": "Bo"} to=x.', "", []),
        ("Yes.", thought, []),
        ("", "", [ASK_WEATHER]),
        ("", thought, [AWKWARD]),
        ("", "", [ASK_CLOCK]),
        ("" if name == "gpt-oss" else "One moment.", thought, several),
    ]


def texts_of(name):
    return [
        written(name, calls(*made, content=content, reasoning_content=thought))
        for content, thought, made in expected_messages(name)
    ]


@pytest.mark.parametrize("name", TEMPLATES)
def test_a_message_is_read_back_from_what_its_template_writes(name):
    assert ask(TEMPLATES[name])["format"] == name
    assert parse(TEMPLATES[name], texts_of(name)) == expected_messages(name)


@pytest.mark.parametrize("name", TEMPLATES)
def test_a_reply_cut_inside_a_call_keeps_it_as_content(name):
    text = written(name, calls(ASK_WEATHER))
    end = text.index("Paulo") + 5
    prefixes = [text[:length] for length in range(1, end)]
    replies = ask(TEMPLATES[name], REQUEST, replies=[[prefix] for prefix in prefixes])["replies"]
    assert [message_of(deltas) for deltas in replies] == [(prefix, "", []) for prefix in prefixes]


@pytest.mark.parametrize("name", ["Qwen3-Coder", "GLM", "Gemma 4"])
def test_a_call_that_is_quoted_in_one_that_is_cut_short_is_not_made(name):
    quoted = written(name, calls(ASK_CLOCK))
    text = written(name, calls(("plot", {"label": quoted + " and so on"}))).partition(" so on")[0]
    assert parse(TEMPLATES[name], [text]) == [(text, "", [])]


@pytest.mark.parametrize("name", TEMPLATES)
def test_a_damaged_reply_gives_the_same_parts_wherever_it_is_cut_and_arguments_are_json(name):
    generator = random.Random(name)
    texts = []
    for _ in range(30):
        first, second = generator.choices(texts_of(name), k=2)
        start = generator.randrange(len(first))
        texts.append(
            first[:start] + generator.choice(["", *" \n\"'\\,{]", second]) + first[start + generator.randrange(3) :]
        )
    messages = parse(TEMPLATES[name], texts)
    assert all(isinstance(arguments, dict) for *_, made in messages for _, arguments in made)
    assert 0 < sum(bool(made) for *_, made in messages) < len(messages)


PUBLISHED = {
    "GLM-4.6": "GLM", "GLM-4.7-Flash": "GLM 4.7", "Kimi-K2-Instruct": "Kimi K2", "Kimi-K2-Thinking": "Kimi K2",
    "NousResearch-Hermes-3-Llama-3.1-8B-tool_use": "Hermes", "Qwen-Qwen2.5-7B-Instruct": "Hermes",
    "Qwen-Qwen3-0.6B": "Hermes", "Qwen3-Coder": "Qwen3-Coder", "Qwen3.5-4B": "Qwen3-Coder",
    "LFM2.5-8B-A1B": "LFM2",
    "deepseek-ai-DeepSeek-R1-Distill-Qwen-32B": "DeepSeek R1", "deepseek-ai-DeepSeek-V3.1": "DeepSeek V3.1",
    "deepseek-ai-DeepSeek-V3.2": "DeepSeek V3.2", "deepseek-ai-DeepSeek-V4": "DeepSeek V4",
    "google-gemma-4-31B-it": "Gemma 4", "meta-llama-Llama-3.1-8B-Instruct": "Llama 3", "MiniMax-M2": "MiniMax M2",
    "meta-llama-Llama-3.2-3B-Instruct": "Llama 3", "mistralai-Ministral-3-14B-Reasoning-2512": "Mistral",
    "mistralai-Mistral-Nemo-Instruct-2407": "Mistral Nemo",
    "Mistral-Small-3.2-24B-Instruct-2506": "Mistral Small 3.2",
    "openai-gpt-oss-120b": "gpt-oss", "ibm-granite-granite-4.0": "Hermes",
}  # fmt: skip
TURN_END = r"(<\|(im_end|eot_id|call|tool_response|end_of_text)\|?>|<｜end▁of▁sentence｜>|\[e~\[)\s*$"


@pytest.mark.parametrize("stem", PUBLISHED)
def test_calls_are_read_back_from_a_published_template(stem):
    path = next((path for paths in public_templates() for path in paths if path.stem == stem), None)
    if not path:
        pytest.skip(f"TENON_TEST_DATA and TENON_LLAMA_CPP lead to no {stem}.jinja")
    source = path.read_text()
    made = [ASK_PLOT] if PUBLISHED[stem] in ONE_CALL_ONLY else [ASK_WEATHER, ASK_PLOT]
    turn = {
        "messages": [QUESTION, calls(*made, content=None if "R1" in stem else "")],
        "add_generation_prompt": False,
    }
    prompt, whole = oracle(source, REQUEST), oracle(source, REQUEST | turn)
    # A template may end its prompt with the start of reasoning that it leaves out of past turns.
    shared = os.path.commonprefix([prompt, whole])
    text = re.sub(TURN_END, "", whole[len(re.sub("<[^<>]*$", "", shared) if shared != prompt else shared) :])
    if prompt.rstrip().endswith(("<think>", "</think>")):
        text = "</think>" * prompt.rstrip().endswith("<think>") + text.rpartition("</think>")[2]
    assert ask(source)["format"] == PUBLISHED[stem]
    assert parse(source, [text], flags=EXACT) == [("", "", made)]


@pytest.mark.parametrize(
    ("stem", "name", "text"),
    [
        ("LFM2.5-Instruct", "LFM2", "<|tool_call_start|>[get_weather(city='Rome')]<|tool_call_end|>"),
        (
            "ibm-granite-granite-3.3-2B-Instruct",
            "Granite 3",
            '<|tool_call|>[{"name": "get_weather", "arguments": {"city": "Rome"}}]',
        ),
        ("microsoft-Phi-3.5-mini-instruct", "JSON", '{"name": "get_weather", "arguments": {"city": "Rome"}}'),
    ],
)
def test_a_template_that_shows_no_calls_still_has_a_format(stem, name, text):
    source = public_data(f"templates/{stem}.jinja").read_text()
    assert ask(source)["format"] == name
    assert parse(source, [text]) == [("", "", [("get_weather", {"city": "Rome"})])]


ROME = [("get_weather", {"city": "Rome"})]


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("Hermes", " \n Hi \n", (" \n Hi \n", "", [])),
        ("Hermes", "\n<think>\nHm.\n</think>\n\nA <think>b</think>", ("A <think>b</think>", "Hm.", [])),
        ("Hermes", "<think>Hm <tool_call> </thi", ("", "Hm <tool_call> </thi", [])),
        (
            "Hermes",
            'A\n<tool_call>{"arguments":{"city":"Rome",},"name":"get_weather"}</tool_call>\nB',
            ("A\nB", "", ROME),
        ),
        (
            "Hermes",
            '<tool_call>{"name": "get_weather", "arguments": "{\\"city\\": \\"Rome\\"}"}</tool_call>\n',
            ("", "", ROME),
        ),
        (
            "Hermes",
            '<tool_call>{"name": "x", "arguments": [1]}</tool_call>',
            ('<tool_call>{"name": "x", "arguments": [1]}</tool_call>', "", []),
        ),
        (
            "Hermes",
            '<tool_call>{"name": "x", "arguments": {"a": "</tool_call>\n\\ud83c\\udf1e\\ud800\\d"}}</tool_call>',
            ("", "", [("x", {"a": "</tool_call>\n🌞\ufffd\\d"})]),
        ),
        (
            "Qwen3-Coder",
            "<tool_call><function=get_weather><parameter=city>7</parameter>"
            "<parameter=wind>True</parameter><parameter=days>x</parameter></function></tool_call>",
            ("", "", [("get_weather", {"city": "7", "wind": True, "days": "x"})]),
        ),
        (
            "Llama 3",
            '<|python_tag|>{"type": "function", "name": "get_weather", "parameters": {"city": "Rome"}}',
            ("", "", ROME),
        ),
        ("Llama 3", '<|python_tag|>get_weather.call(city="Rome")', ("", "", ROME)),
        (
            "LFM2",
            "<|tool_call_start|>[x(a='it's', b=[None, (1,)])]<|tool_call_end|>Done",
            ("Done", "", [("x", {"a": "it's", "b": [None, [1]]})]),
        ),
        (
            "gpt-oss",
            "<|channel|>commentary<|message|>Wait.<|end|>"
            '<|start|>assistant to=functions.get_weather<|channel|>commentary json<|message|>{"city":"Rome"}',
            ("Wait.", "", ROME),
        ),
        (
            "Mistral Nemo",
            '[TOOL_CALLS] [ {"name": "get_weather", "arguments": {"city": "Rome"}} , {"name": "cl',
            (', {"name": "cl', "", ROME),
        ),
        ("JSON", '```json\n{"name": "get_weather", "arguments": {"city": "Rome"}}\n```', ("", "", ROME)),
        ("JSON", '{"name": "clock", "maker": "Bo"}', ('{"name": "clock", "maker": "Bo"}', "", [])),
    ],
)
def test_a_reply_that_strays_from_its_template_is_still_taken_apart(name, text, message):
    assert parse(TEMPLATES[name], [text]) == [message]


def test_the_prompt_may_open_or_close_the_reasoning():
    source = TEMPLATES["Hermes"]
    assert parse(source + "<think>\n", ["Hm.\n</think>\nYes"]) == [("Yes", "Hm.", [])]
    assert parse(source + "<think></think>", ["\n\nYes"]) == [("Yes", "", [])]
    assert parse("{{ messages[0].content }}", ["Yes"], {"messages": [says("user", "<think>")]}) == [("Yes", "", [])]
    continued = {"messages": [QUESTION, says("assistant", "<think>So")], "continue_final_message": True}
    assert parse(source, [" be it.</think>Yes"], continued) == [("Yes", " be it.", [])]
    continued["messages"][1]["content"] = [{"type": "text", "text": text} for text in ("<think>", "So")]
    assert parse(source, [" be it.</think>Yes"], continued) == [("Yes", " be it.", [])]


def test_reasoning_can_stay_in_the_content():
    text = "<think>\nHm.\n</think>\n\nYes. " + written("Hermes", calls(ASK_CLOCK))
    assert parse(TEMPLATES["Hermes"], [text], flags=INLINE_REASONING) == [
        ("<think>\nHm.\n</think>\n\nYes.", "", [ASK_CLOCK])
    ]


@pytest.mark.parametrize("change", [{"tools": None}, {"tools": []}, {"tool_choice": "none"}])
def test_there_is_no_call_unless_tools_are_offered(change):
    text = written("Hermes", calls(ASK_CLOCK))
    assert parse(TEMPLATES["Hermes"], [text], REQUEST | change) == [(text, "", [])]


def test_content_is_not_held_back_and_a_long_call_arrives_whole():
    long = json.dumps({"label": "x" * 200000, "points": [12345678901234567890123]})
    pieces = [
        "One",
        " two",
        "<tool_call>",
        '{"name": "plot", "arguments": ',
        *re.findall(".{1,4}", long),
        "}</tool_call>",
    ]
    (deltas,) = ask(TEMPLATES["Hermes"], {"messages": [QUESTION], "tools": TOOLS}, replies=[pieces])["replies"]
    assert deltas == [[CONTENT, "One", None], [CONTENT, " two", None], [CALL, long, "plot"]]
