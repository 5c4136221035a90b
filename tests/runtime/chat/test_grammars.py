"""The grammar of a reply allows what the template writes, and nothing that the parser would not take for a call."""

import json
import re

import pytest
from runtime.chat.conversations import ASK_CLOCK, ASK_PLOT, ASK_WEATHER, TOOLS, calls
from runtime.chat.formats import ONE_CALL_ONLY, REQUEST, TEMPLATES, written
from runtime.chat.harness import HELLO, ask, byte_vocabulary, message_of

TAG = r"""<\|[a-z_"]+\|?>|<[a-z_]+\|>|<｜[^>]+>|\[/?[A-Z_]+\]|</?(?:think|tool_call|arg_value)>"""
END = 257


class Family:
    """A template, and a vocabulary in which its tags are control tokens."""

    def __init__(self, name, folder):
        self.name, self.source = name, TEMPLATES[name]
        self.controls = sorted(set(re.findall(TAG, self.source)) - {"<|end|>"} | {"<|unused|>"})
        self.model = byte_vocabulary(folder, self.controls)

    def tokens(self, text):
        parts = re.split(f"({'|'.join(map(re.escape, self.controls))})", text)
        return [
            token
            for part in parts
            for token in ([258 + self.controls.index(part)] if part in self.controls else part.encode())
        ]

    def allowed(self, request, *replies):
        texts = [reply if isinstance(reply, str) else written(self.name, reply) for reply in replies]
        result = ask(self.source, request, model=self.model, trials=[[*self.tokens(text), END] for text in texts])
        assert "error" not in result, result["error"]
        assert all(passed in (None, text) for passed, text in zip(result["trials"], texts, strict=True))
        return [passed is not None for passed in result["trials"]]


@pytest.fixture(scope="module", params=TEMPLATES)
def family(request, tmp_path_factory):
    return Family(request.param, tmp_path_factory.mktemp("family"))


def choosing(choice, **more):
    return (
        REQUEST
        | {"tool_choice": {"type": "function", "function": {"name": choice}} if choice == "plot" else choice}
        | more
    )


GOOD = [calls(ASK_WEATHER), calls(ASK_PLOT, reasoning_content="Hm."), calls(ASK_CLOCK)]
BAD = [
    calls(("get_weather", {"days": 3})),
    calls(("get_weather", {"city": "Rome", "unit": "kelvin"})),
    calls(("get_weather", {"city": "Rome", "days": 0})),
    calls(("plot", {"label": "a", "points": ["b"]})),
    calls(("plot", {"label": "a", "points": [], "style": {"width": 1}})),
]
TALK = calls(content="No call, {thanks}.", reasoning_content="Hm.")


def test_a_reply_is_free_until_it_opens_a_call(family):
    assert family.allowed(REQUEST, TALK, *GOOD, *BAD) == [True] * 4 + [False] * len(BAD)


def test_a_call_can_be_required_named_single_or_forbidden(family):
    two, several = calls(ASK_WEATHER, ASK_PLOT), family.name not in ONE_CALL_ONLY
    assert (
        family.allowed(choosing("required"), *GOOD, two, TALK, "", calls(("absent", {})))
        == [True] * 3 + [several] + [False] * 3
    )
    assert family.allowed(choosing("required", parallel_tool_calls=False), GOOD[0], two) == [True, False]
    assert family.allowed(choosing("plot"), *GOOD) == [False, True, False]
    if family.name not in ("JSON", "Llama 3"):
        assert family.allowed(choosing("none"), TALK, GOOD[0]) == [True, False]


def test_a_response_format_holds_the_content_after_any_reasoning(family):
    schema = {"type": "object", "properties": {"a": {"type": "integer"}}, "required": ["a"]}
    wanted = {"response_format": {"type": "json_schema", "json_schema": {"name": "a", "schema": schema}}}
    replies = [
        calls(content='{"a": 1}'),
        calls(content='{"a": 1}', reasoning_content="Hm."),
        calls(content='{"a": ""}'),
        TALK,
    ]
    assert family.allowed({"messages": HELLO} | wanted, *replies) == [True, True, False, False]
    assert family.allowed(REQUEST | wanted, replies[0], GOOD[0], TALK) == [True, True, False]
    assert family.allowed(
        {"messages": HELLO, "response_format": {"type": "json_object"}}, replies[2], calls(content="1")
    ) == [True, False]


NESTED = {
    "name": "nest",
    "parameters": {
        "$defs": {"size": {"enum": ["S", "L", 3]}},
        "properties": {"size": {"$ref": "#/$defs/size"}, "note": {"anyOf": [{"const": "x"}, {"type": "null"}]}},
        "required": ["size", "note"],
        "additionalProperties": False,
    },
}


def test_every_random_reply_that_is_allowed_is_a_valid_call(family):
    request = choosing("required", tools=[TOOLS[0], {"type": "function", "function": NESTED}])
    texts = [
        text for text in ask(family.source, request, model=family.model, samples=16)["samples"] if text is not None
    ]
    assert len(texts) >= 4
    for deltas in ask(family.source, request, replies=[[text] for text in texts])["replies"]:
        content, _, made = message_of(deltas)
        assert content == "" and made
        for name, arguments in made:
            if name == "nest":
                assert (
                    arguments["size"] in ("S", "L", 3) and arguments["note"] in ("x", None) and len(arguments) == 2
                )
            else:
                assert name == "get_weather" and isinstance(arguments["city"], str)
                assert arguments.get("days", 1) >= 1 and arguments.get("wind", True) in (True, False)


def test_reasoning_that_the_prompt_opened_must_be_closed(tmp_path):
    hermes = Family("Hermes", tmp_path)
    hermes.source += "<think>"
    call = written("Hermes", GOOD[0])
    assert hermes.allowed(choosing("required"), "Hm.</think>\n\n" + call, call) == [True, False]


def test_control_tokens_that_mean_nothing_in_the_format_are_not_passed_on(tmp_path):
    hermes = Family("Hermes", tmp_path)
    trial = [*hermes.tokens("<think>a<|unused|>b"), END]
    assert ask(hermes.source, model=hermes.model, trials=[trial])["trials"] == ["<think>ab"]


def test_a_schema_that_is_wrong_or_cannot_be_enforced_is_named(tmp_path):
    def error(name, **request):
        family = Family(name, tmp_path)
        return ask(family.source, {"messages": HELLO} | request, model=family.model, trials=[]).get("error")

    def tools(schema, **more):
        return [
            TOOLS[0],
            {
                "type": "function",
                "function": {"name": "f", "parameters": {"properties": {"a": schema}, "required": ["a"]}, **more},
            },
        ]

    hard = {"type": "array", "uniqueItems": True}
    assert error("Hermes", tools=tools(hard)) is None
    assert re.match(
        r"tools\[1\].function.parameters: .*uniqueItems", error("Hermes", tools=tools(hard, strict=True))
    )
    assert re.match(
        r"tools\[1\].function.parameters: .*pattern",
        error("GLM", tools=tools({"type": "string", "pattern": "a"}, strict=True)),
    )
    assert error("Hermes", tools=tools({"enum": []})).startswith("tools[1].function.parameters: the schema")
    wanted = {"type": "json_schema", "json_schema": {"schema": hard}}
    assert re.match("response_format: .*uniqueItems", error("Hermes", response_format=wanted))
    assert (
        error(
            "Hermes",
            response_format=json.loads(json.dumps(wanted).replace('{"schema"', '{"strict": false, "schema"')),
        )
        is None
    )
