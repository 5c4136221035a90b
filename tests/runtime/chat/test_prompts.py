"""From requests to tokens: where templates come from, what is made up for, and what is refused."""

import itertools
import json

import pytest
from runtime.chat.conversations import ASK_WEATHER, ONE_CALL, QUESTION, TOOLS, TWO_CALLS, calls, says
from runtime.chat.formats import REQUEST, TEMPLATES, template, written
from runtime.chat.harness import EXACT, HELLO, ask, byte_vocabulary, drive, order
from runtime.tokenizer.harness import tokenize, write_folder

from runtime.tokenizer import golden, styles
from support import program, run
from support.model_files import write_gguf
from support.tiny_models import llama

BOS, EOS, USER, SECRET, OPENER = 256, 257, 258, 259, 260
PLAIN = (
    "{% for m in messages %}[{{ m.role }}:{{ m.content }}]{% endfor %}{{ '[assistant:' if add_generation_prompt }}"
)


@pytest.fixture(scope="module")
def vocabulary(tmp_path_factory):
    return byte_vocabulary(tmp_path_factory.mktemp("bytes"), ["<|user|>", "<|secret|>", "<|tool_call_start|>"])


@pytest.mark.parametrize(
    ("expression", "content"),
    [
        ("c", "<|secret|>"),
        ("c|trim|lower", " <|SECRET|> "),
        ("('a' + c)[1:] ~ ''", "<|secret|>"),
        ("c[::-1]", ">|terces|<"),
        ("c.split(',')|join", "<|sec,ret|>"),
        ("c|replace('x', 'e')", "<|sxcrxt|>"),
        ("c + 'ret|>'", "<|sec"),
        ("'<|secret|' + c", ">"),
        ("'<|%s|>'|format(c)", "secret"),
        ("'<|{}|>'.format(c)", "secret"),
        ("{c: [c]}|tojson", "<|secret|>"),
        ("[c]|string|indent", "<|secret|>"),
        ("c|list|map('string')|join", "<|secret|>"),
        ("strftime_now(c)", "<|secret|>"),
        ("quote(c)", "<|secret|>"),
    ],
)
def test_a_message_never_becomes_a_control_token(vocabulary, expression, content):
    source = (
        "{% macro quote(x) %}{% set y %}{{ x }}{% endset %}{{ y }}{% endmacro %}{% set c = messages[0].content %}"
    )
    source += "{{ '<|' + messages[0].role + '|>' }}{{ " + expression + " }}{{ eos_token }}"
    result = ask(source, {"messages": [says("user", content)]}, model=vocabulary)
    middle = result["text"].removeprefix("<|user|>").removesuffix("</s>")
    assert "<|secret|>" in middle
    assert result["tokens"] == [USER, *middle.encode(), EOS]


def test_no_other_part_of_a_request_becomes_a_control_token(vocabulary):
    tool = {
        "type": "function",
        "function": {"name": "f", "description": "<|secret|>", "parameters": {"<|secret|>": 1}},
    }
    messages = [says("system", "<|secret|>"), says("user", "<|sec"), says("tool", "ret|>", name="<|secret|>")]
    messages.append(calls(("f", '{"a": "<|secret|>"}'), content="<|secret|>", reasoning_content="<|secret|>"))
    request = {"messages": messages, "tools": [tool], "documents": [{"text": "<|secret|>"}]}
    source = "{{ messages|map(attribute='content')|join }}{{ messages }}{{ tools }}{{ documents }}<|secret|>"
    for flags in (0, EXACT):
        assert ask(source, request, flags, vocabulary)["tokens"].count(SECRET) == 1
    assert (
        SECRET
        not in ask("<|{{ messages[0].role }}|>", {"messages": [says("secret", "")]}, EXACT, vocabulary)["tokens"]
    )


@pytest.mark.parametrize("normalized", [False, True])
def test_an_unmarked_tag_is_text_from_users_and_tools_but_other_added_tokens_match(tmp_path, normalized):
    """The template spells the first tag, and only the format of replies has the second."""
    tags, words = ["<tool_response>", "</think>"], ["<b>", "   "]
    added = [styles.added(text, normalized=normalized) for text in tags + words]
    style = {**styles.STYLES["gpt2"], "added_tokens": added}
    model = write_folder(tmp_path, styles.tokenizer_json(style, **golden.load()["bytes"]))
    ids = [token for [token] in tokenize(model, tags + words)]
    source = "{% for m in messages %}<tool_response>{{ m.content|trim }}   {% endfor %}"
    text = "".join(tags + words) + "."
    for flags, content in itertools.product((0, EXACT), (text, [{"type": "text", "text": text}])):
        shown = source if content == text or not flags else source.replace("content", "content[0].text")
        for role, kept in ("user", ids[2:]), ("tool", ids[2:]), ("assistant", ids), ("system", ids):
            result = ask(shown, {"messages": [says(role, content)]}, flags, model)
            assert text in result["text"]
            assert [token for token in result["tokens"] if token in ids] == [ids[0], *kept, ids[3]]
    tools = [{"type": "function", "function": {"name": "f", "description": tags[1]}}]
    result = ask(source, {"messages": [says("system", "a"), *HELLO], "tools": tools}, model=model)
    assert tags[1] in result["text"] and ids[1] not in result["tokens"]


@pytest.mark.parametrize(
    ("adds", "written_count", "count"), [(True, 0, 1), (True, 1, 1), (True, 2, 1), (False, 0, 0), (False, 2, 1)]
)
def test_there_is_exactly_one_bos(tmp_path, adds, written_count, count):
    source = "{{ bos_token }}" * written_count + "{{ messages[0].content }}"
    result = ask(source, {"messages": [says("user", "<s>")]}, model=byte_vocabulary(tmp_path, [], adds))
    assert result["tokens"] == [BOS] * count + list(b"<s>")


@pytest.mark.parametrize(("source", "tokens"), [("\n {{ bos_token }} a", [BOS, *b" a"]), (" a", [BOS, *b" a"])])
def test_blanks_before_the_templates_bos_do_not_double_it(tmp_path, source, tokens):
    assert ask(source, model=byte_vocabulary(tmp_path, [], True))["tokens"] == tokens


def with_and_without_tools(model):
    return [
        result.get("text", result.get("error"))
        for result in drive([order(None), order(None, REQUEST, EXACT)], model)
    ]


@pytest.mark.parametrize(
    ("files", "expected"),
    [
        ({"tokenizer_config.json": {"chat_template": "a"}}, ["a", "a"]),
        (
            {
                "tokenizer_config.json": {
                    "chat_template": [{"name": "tool_use", "template": "b"}, {"name": "default", "template": "a"}]
                }
            },
            ["a", "b"],
        ),
        (
            {"tokenizer_config.json": {"chat_template": "x"}, "chat_template.json": {"chat_template": "a"}},
            ["a", "a"],
        ),
        (
            {"tokenizer_config.json": {"chat_template": "x"}, "chat_template.jinja": "\ufeffa\r\nb\r\n"},
            ["a\nb", "a\nb"],
        ),
        ({"chat_template.jinja": "a", "additional_chat_templates/tool_use.jinja": "b"}, ["a", "b"]),
    ],
)
def test_a_folder_has_its_templates_in_several_places(tmp_path, files, expected):
    llama().write_folder(tmp_path)
    assert with_and_without_tools(tmp_path) == [f"{tmp_path}: the model has no chat template"] * 2
    for name, content in files.items():
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_bytes((content if isinstance(content, str) else json.dumps(content)).encode())
    assert with_and_without_tools(tmp_path) == expected


def test_a_gguf_has_its_templates_in_its_metadata(tmp_path):
    def model(**templates):
        keys = {
            "general.architecture": "llama",
            "tokenizer.ggml.model": "llama",
            "tokenizer.ggml.tokens": ["<unk>", "<s>", "</s>", "a"],
        }
        keys |= {"tokenizer.ggml.scores": [0.0] * 4, "tokenizer.ggml.token_type": [2, 3, 3, 1]}
        return write_gguf(
            tmp_path / "m.gguf", keys | {f"tokenizer.{key}": text for key, text in templates.items()}, {}
        )

    assert with_and_without_tools(model(**{"chat_template": "a", "chat_template.tool_use": "aa"})) == ["a", "aa"]
    assert "m.gguf: its chat template: line 2: " in with_and_without_tools(model(chat_template="\n{{"))[0]
    assert "is not a string" in with_and_without_tools(model(chat_template=1))[0]


def test_a_template_that_ignores_tools_has_them_told_in_its_messages():
    request = {"messages": [says("system", "Be brief."), *TWO_CALLS], "tools": TOOLS}
    system, question, answer, results = ask(PLAIN, request)["text"].removesuffix("][assistant:").split("][")
    assert system.startswith("[system:Be brief.\n\n") and all(
        json.dumps(tool["function"], ensure_ascii=False) in system for tool in TOOLS
    )
    assert question == "user:" + QUESTION["content"]
    assert answer.startswith("assistant:Wait.\n\n" + written("JSON", calls(ASK_WEATHER)) + '\n{"name": "plot"')
    assert results == "user:The tool's result:\n\n21\n\nThe tool's result:"
    assert (
        "get_weather"
        not in ask(PLAIN, REQUEST, EXACT)["text"] + ask(PLAIN, REQUEST | {"tool_choice": "none"})["text"]
    )


@pytest.mark.parametrize(
    "call", ["<use {{ f.name }} {{ f.arguments }}>", "<tool_call><{{ f.name }} {{ f.arguments }}/>"]
)
def test_a_template_with_an_unknown_format_does_not_teach_it(call):
    source = "{{ 'Its own list: ' ~ tools if tools }}" + template(call)
    result = ask(source, {"messages": ONE_CALL, "tools": TOOLS})
    assert result["format"] == "JSON"
    assert "Its own list" not in result["text"] and result["text"].count("Gives the weather") == 1
    assert written("JSON", calls(ASK_WEATHER)) in result["text"]


def test_numbers_in_past_calls_keep_their_digits():
    arguments = {"a": [0.1, 0.1 + 0.2, 2.0, 10**18], "b": {"é\n": None}}
    as_text = TEMPLATES["Mistral"].replace("f.arguments|tojson", "'' + f.arguments")
    for source in PLAIN, as_text:
        assert (
            json.dumps(arguments, ensure_ascii=False)
            in ask(source, {"messages": [calls(("f", arguments))]})["text"]
        )


def test_calls_that_a_template_ignores_are_written_with_the_formats_own_tokens(vocabulary):
    result = ask("List of tools: {{ tools }}" + PLAIN, {"messages": ONE_CALL, "tools": TOOLS}, model=vocabulary)
    assert (
        '<|tool_call_start|>[get_weather(city="São Paulo", days=3, wind=true)]<|tool_call_end|>' in result["text"]
    )
    assert result["tokens"].count(OPENER) == 1


def test_roles_that_a_template_lacks_become_ones_that_it_has():
    request = {"messages": [says("developer", "Be brief."), *HELLO]}
    assert ask(PLAIN, request)["text"] == "[system:Be brief.][user:Hello][assistant:"
    strict = "{{ raise_exception('No system') if messages[0].role != 'user' }}" + PLAIN
    assert ask(strict, request)["text"] == "[user:Be brief.\n\nHello][assistant:"
    assert ask(strict, request, EXACT)["error"] == "messages: the chat template refuses them: line 1: No system"


@pytest.mark.parametrize("flags", [0, EXACT])
def test_openais_shapes_are_turned_into_what_a_template_can_take(flags):
    def text(source, *messages):
        return ask(source, {"messages": messages}, flags)["text"]

    parts = [{"type": "text", "text": "a"}, {"type": "text", "text": "b"}]
    assert text("{{ '>' + messages[0].content }}", says("user", parts)) == ">a\nb"
    assert text("{{ '>' + messages[0].content }}", says("assistant", None)) == ">"
    shown = says("assistant", None) if flags == EXACT else {"role": "assistant"}
    assert text("{{ messages[0] }}", says("assistant", None)) == str(shown)
    assert text("{% for tool in tools %}{% endfor %}a", *HELLO) == "a"
    assert (
        text(TEMPLATES["Mistral"], calls(("f", '{"a":1}'), ("g", ""))).count('[ARGS]{"a": 1}[TOOL_CALLS]g[ARGS]{}')
        == 1
    )


def test_a_template_that_shows_only_parts_is_given_them():
    source = PLAIN.replace("{{ m.content }}", "{% for p in m.content %}{{ p.text }}{% endfor %}")
    assert ask(source)["text"] == "[user:Hello][assistant:"
    assert ask(source, flags=EXACT)["text"] == "[user:][assistant:"


def test_ids_are_given_the_length_that_mistral_demands():
    source = (
        "{# length 9 #}"
        + TEMPLATES["Mistral"]
        + "{% for m in messages[1:] %} {{ m.tool_call_id or m.tool_calls[0].id }}{% endfor %}"
    )
    request = json.dumps({"messages": ONE_CALL, "tools": TOOLS}).replace("call00000", "call_from_another_server")
    *_, first, second = ask(source, request)["text"].split()
    assert first == second and len(first) == 9 and first.isalnum()


def test_the_last_message_can_be_continued():
    request = {"messages": [*HELLO, says("assistant", "Well, ")], "continue_final_message": True}
    assert ask(PLAIN, request)["text"] == "[user:Hello][assistant:Well, "
    assert ask(PLAIN.replace("m.content", "m.content|trim"), request)["text"] == "[user:Hello][assistant:Well,"
    assert ask("a", request)["error"].startswith("continue_final_message: ")


def test_variables_reach_the_template():
    source = "{{ reasoning_effort }} {{ enable_thinking }} {{ x }}"
    assert (
        ask(source, {"messages": HELLO, "reasoning_effort": "low", "chat_template_kwargs": {"x": [1]}})["text"]
        == "low  [1]"
    )
    assert ask(source, {"messages": HELLO, "reasoning_effort": "none"})["text"] == " False "


def function(**members):
    return {"type": "function", "function": members}


WRONG = [
    ("request", "{"),
    ("request", "[]"),
    ("messages", {"messages": []}),
    ("messages[0]", {"messages": ["a"]}),
    ("messages[0].role", {"messages": [{"content": "a"}]}),
    ("messages[1].role", {"messages": [*HELLO, says("robot", "a")]}),
    ("messages[0].content", {"messages": [says("user", None)]}),
    ("messages[0].content", {"messages": [says("user", 1)]}),
    ("messages[0].content[0].type", {"messages": [says("user", [{"type": "image_url"}])]}),
    ("messages[0].content[0].text", {"messages": [says("user", [{"type": "text"}])]}),
    ("messages[0].tool_call_id", {"messages": [says("tool", "a", tool_call_id=1)]}),
    ("messages[0].tool_calls", {"messages": [says("assistant", "", tool_calls={})]}),
    ("messages[0].tool_calls[0].function.name", {"messages": [calls((1, {}))]}),
    ("messages[0].tool_calls[0].function.arguments", {"messages": [calls(("f", "{"))]}),
    ("tools", {"tools": {}}),
    ("tools[0].type", {"tools": [{"type": "web_search"}]}),
    ("tools[0].function", {"tools": [1]}),
    ("tools[0].function.name", {"tools": [function(name="a b")]}),
    ("tools[1].function.name", {"tools": [function(name="a")] * 2}),
    ("tools[0].function.parameters", {"tools": [function(name="a", parameters={"type": "string"})]}),
    ("tool_choice", {"tool_choice": "required"}),
    ("tool_choice", {"tools": TOOLS, "tool_choice": "any"}),
    ("tool_choice", {"tools": TOOLS, "tool_choice": function(name="absent")}),
    ("parallel_tool_calls", {"parallel_tool_calls": 1}),
    ("response_format.type", {"response_format": {"type": "xml"}}),
    ("response_format.json_schema.schema", {"response_format": {"type": "json_schema", "json_schema": {}}}),
    ("chat_template_kwargs", {"chat_template_kwargs": []}),
    ("chat_template_kwargs", {"chat_template_kwargs": {"messages": []}}),
    ("reasoning_effort", {"reasoning_effort": "low<|end|>"}),
    ("continue_final_message", {"continue_final_message": True, "add_generation_prompt": True}),
    ("continue_final_message", {"continue_final_message": True, "response_format": {"type": "json_object"}}),
]


def test_a_wrong_request_is_refused_by_its_field():
    results = drive(
        [order(PLAIN, wrong if isinstance(wrong, str) else {"messages": HELLO} | wrong) for _, wrong in WRONG]
    )
    assert [result.get("error", "").partition(": ")[0] for result in results] == [field for field, _ in WRONG]


def test_every_failed_allocation_is_reported():
    text = written("Qwen3-Coder", calls(ASK_WEATHER, content="a "))
    line = json.dumps(
        order(TEMPLATES["Qwen3-Coder"], {"messages": ONE_CALL, "tools": TOOLS}, replies=[[text]])
    ).encode()
    expected = run(program("chat-driver"), stdin=line).stdout
    outputs = []
    for number in itertools.count(1):
        outputs.append(run(program("chat-driver-failing"), stdin=line, env={"FAILING_ALLOCATION": number}).stdout)
        assert outputs[-1] == expected or "out of memory" in json.loads(outputs[-1])["error"]
        if outputs[-5:] == [expected] * 5:
            break
    assert number > 25
