"""The grammar of a reply allows what the template writes, and nothing that the parser would not take for a call."""

import json
import re

import pytest
from runtime.chat.conversations import ASK_CLOCK, ASK_PLOT, ASK_WEATHER, TOOLS, calls
from runtime.chat.formats import ONE_CALL_ONLY, REQUEST, TEMPLATES, written
from runtime.chat.harness import HELLO, ask, byte_vocabulary, drive, message_of, order

from runtime.grammar import schemas

TAG = r"""<\|[a-z_"]+\|?>|<[a-z_]+\|>|<｜[^ >]+>|\[/?[A-Z_]+\]|</?(?:think|tool_call|arg_value)>"""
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


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("gpt-oss", ' to=functions.get_weather<|channel|>commentary json<|message|>{"city": "", "days": %d}'),
        (
            "Qwen3-Coder",
            written("Qwen3-Coder", calls(("get_weather", {"city": "", "days": 7})))[12:].replace("7", "%d"),
        ),
    ],
)
def test_a_call_that_skips_its_usual_opener_is_held_too(tmp_path, name, text):
    family = Family(name, tmp_path)
    assert family.allowed(REQUEST, text % 1, text % 0) == [True, False]
    assert family.allowed(choosing("none"), text % 1) == [False]


def one_tool(parameters, **more):
    return choosing(
        "required", tools=[{"type": "function", "function": {"name": "f", "parameters": parameters, **more}}]
    )


def of_a(schema, **more):
    return {"properties": {"a": schema}, **more}


WORD, SHORT = {"type": "string"}, {"type": "string", "maxLength": 1}
# Parameters, arguments that they accept, and arguments that they do not.
SHAPES = [
    ({"type": "object"}, {"x": 1, "y": "b"}, None),
    ({"additionalProperties": WORD}, {"x": "12"}, None),
    ({"additionalProperties": {"type": "integer"}}, {"x": 1}, {"x": "b"}),
    (of_a(WORD, required=["b"]), {"b": 1}, {"a": "x"}),
    (of_a(False), {}, {"a": "x"}),
    (of_a({"anyOf": [{"not": {}}, WORD]}), {"a": "x"}, None),
    (of_a({"type": "integer", "anyOf": [{"minimum": 5}, {"maximum": 1}]}), {"a": 5}, {"a": True}),
    (of_a({"type": "boolean", "not": {"const": True}}), {}, {"a": True}),
    (of_a({"oneOf": [{"const": "x"}, {"const": "y"}, {"type": "null"}]}), {"a": "y"}, {"a": "z"}),
    (of_a({"$ref": "#/$defs/b/anyOf/0"}, **{"$defs": {"b": {"anyOf": [{"enum": ["x"]}]}}}), {"a": "x"}, {"a": "y"}),
    (of_a({"minimum": 3}), {"a": 3}, None),
]
# The same for those that a format may have to refuse.
HARD_SHAPES = [
    (of_a(WORD, minProperties=1), {"a": "x"}, {}),
    (of_a(WORD, anyOf=[{"required": ["a"]}]), {"a": "x"}, {}),
    ({"properties": {"a": WORD, "b": WORD}, "dependentRequired": {"a": ["b"]}}, {}, {"a": "x"}),
    (of_a({"$ref": "#/$defs/b", "maxLength": 1}, **{"$defs": {"b": WORD}}), {"a": "x"}, {"a": "xy"}),
    (of_a({"$ref": "#b"}, **{"$defs": {"b": {"$anchor": "b", **SHORT}}}), {"a": "x"}, {"a": "xy"}),
    (of_a({"oneOf": [WORD, {"const": "x"}]}), {"a": "y"}, {"a": "x"}),
    (of_a({"type": "string", "if": {"const": "x"}, "then": False}), {"a": "y"}, {"a": "x"}),
    (of_a({"enum": [[1], [2]]}), {"a": [1]}, {"a": [3]}),
    (of_a({"type": "object", "maxProperties": 0}), {"a": {}}, {"a": {"b": 1}}),
]


@pytest.mark.parametrize("name", ["Hermes", "Qwen3-Coder", "Gemma 4", "LFM2"])
def test_a_strict_tool_is_enforced_or_refused_and_another_is_warned_of(tmp_path, name):
    jsonschema = pytest.importorskip("jsonschema")
    family = Family(name, tmp_path)
    for shape in SHAPES + HARD_SHAPES:
        parameters, good, bad = shape
        validator = jsonschema.Draft202012Validator(parameters)
        assert validator.is_valid(good) and (bad is None or not validator.is_valid(bad))
        request = one_tool(parameters, strict=True)
        error = ask(family.source, request, model=family.model, trials=[]).get("error")
        if error:
            assert shape in HARD_SHAPES and "cannot be enforced" in error, (error, parameters)
            assert (
                error.split('"')[1]
                in ask(family.source, one_tool(parameters), model=family.model, trials=[])["warning"]
            )
            continue
        texts = [written(name, calls(("f", arguments))) for arguments in (good, bad) if arguments is not None]
        assert family.allowed(request, *texts) == [True, False][: len(texts)], parameters
        assert message_of(ask(family.source, request, replies=[texts[:1]])["replies"][0])[2] == [("f", good)]


@pytest.mark.parametrize("name", ["Qwen3-Coder", "Gemma 4"])
def test_references_cannot_multiply_a_tools_grammar_without_end(tmp_path, name):
    family = Family(name, tmp_path)
    fan = {str(i): {"anyOf": [{"$ref": f"#/$defs/{i + 1}"}] * 300} for i in range(4)} | {
        "4": {"enum": ["x" * 9000]}
    }
    wide = {str(i): {"$ref": "#/$defs/n"} for i in range(2000)}
    for parameters in (
        of_a({"$ref": "#/$defs/0"}, **{"$defs": fan}),
        {"properties": wide, "$defs": {"n": {"type": "integer"}}},
    ):
        error = ask(family.source, one_tool(parameters), model=family.model, trials=[])["error"]
        assert error.startswith("tools: their grammar would be too large")


@pytest.mark.parametrize("name", ["Qwen3-Coder", "Gemma 4", "LFM2"])
@pytest.mark.parametrize("seeds", [range(30), pytest.param(range(30, 600), marks=pytest.mark.slow)], ids=str)
def test_a_strict_tool_with_a_tangled_schema_gets_valid_arguments_or_is_refused(tmp_path, name, seeds):
    jsonschema = pytest.importorskip("jsonschema")
    family = Family(name, tmp_path)
    shapes = [of_a(schemas.tangled(seed), required=["a"]) for seed in seeds]
    requests = [one_tool(shape, strict=True) | {"parallel_tool_calls": False} for shape in shapes]
    results = drive([order(family.source, request, samples=6) for request in requests], family.model)
    replies = [[[text] for text in result.get("samples", []) if text] for result in results]
    parsed = drive(
        [order(family.source, request, replies=texts) for request, texts in zip(requests, replies, strict=True)]
    )
    assert sum(map(bool, replies)) > len(seeds) / 8
    for shape, texts, result in zip(shapes, replies, parsed, strict=True):
        for text, deltas in zip(texts, result["replies"], strict=True):
            ((_, arguments),) = message_of(deltas)[2]
            assert jsonschema.Draft202012Validator(shape).is_valid(arguments), f"{shape} {text}"
