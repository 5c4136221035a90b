"""JSON Schema, against Python's `jsonschema`."""

import decimal
import json
import random
import re

import pytest
from runtime.grammar.harness import END, INVALID, LENIENT, SCHEMA, UNSUPPORTED

from runtime.grammar import schemas

jsonschema = pytest.importorskip("jsonschema")


def is_valid(schema, text):
    kind = jsonschema.validators.validator_for(schema, jsonschema.Draft202012Validator)
    try:
        return kind(schema, format_checker=kind.FORMAT_CHECKER).is_valid(json.loads(text))
    except json.JSONDecodeError:
        return False


def replies(driver, all_schemas, count):
    """A model that knows nothing, and leans towards ending what it has begun."""
    logits = [
        5.0 * (text in (b'"', b"]", b"}", b",")) + 2.0 * (len(text) == 1 and text < b"\x80")
        for text in driver.texts
    ]
    job = {"flags": SCHEMA, "draws": count, "most": 3000, "logits": logits, "temperature": 1}
    return driver.run(
        [{**job, "grammar": json.dumps(schema), "seed": 100 * i} for i, schema in enumerate(all_schemas)]
    )


def test_200_seeded_schemas_give_replies_that_jsonschema_accepts(driver):
    all_schemas = [schemas.usual(seed) for seed in range(200)]
    for schema, result in zip(all_schemas, replies(driver, all_schemas, 3), strict=True):
        assert (result["status"], result["warning"]) == (0, None), (result["message"], schema)
        for text in map(driver.text, result["draws"]):
            assert is_valid(schema, text), (schema, text)


@pytest.mark.parametrize("seeds", [range(200), pytest.param(range(200, 2000), marks=pytest.mark.slow)], ids=str)
def test_tangled_schemas_are_enforced_or_refused(driver, seeds):
    all_schemas, served = [schemas.tangled(seed) for seed in seeds], 0
    samples = [
        json.dumps(value)
        for value in [None, True, -11, 0, 1, 6, 1.5, "", "a", "b1", [], [1], [0, "a"], {}, {"a": 1}]
    ]
    for schema, result in zip(all_schemas, replies(driver, all_schemas, 8), strict=True):
        served += result["status"] == 0
        if result["status"]:
            assert re.search("accepts no value|cannot be enforced", result["message"]), (result["message"], schema)
        if "accepts no value" in result["message"]:
            assert not [text for text in samples if is_valid(schema, text)], schema
        for reply in result["draws"]:
            assert reply[-1] != END or is_valid(schema, driver.text(reply)), (schema, driver.text(reply))
    assert served > 0.7 * len(seeds)


TWO = {"properties": {"a": {"type": "integer"}, "b": {"type": "string"}}}
OBJECTS = ["{}", '{"a":1}', '{"b": "x"}', '{"a":1,"b":""}', '{"a":"x"}', '{"a":1,}', '{,"b":""}', '{\n  "a": 1\n}']
MORE_OBJECTS = [*OBJECTS, '{"c":true}', '{"a":1,"c":true,"cd":false}', '{"c":1}', '{"a":true}', '{"ab":null}']
ARRAYS = ["[]", "[1]", "[1,2]", "[1, 1]", '[1,"a"]', '["a"]', "[1,2,3]", "[1,]", "[,1]", "[[1],[]]", '[1,"a",2]']
SCALARS = [
    "null",
    "true",
    "false",
    "0",
    "1",
    "2",
    "3",
    "6",
    "15",
    "-1",
    "1.5",
    "01",
    "1.",
    '""',
    '"a"',
    '"ab"',
    '"é🦙"',
]
DATES = [
    f'"{year}-{day}"' for year in (1900, 2000, 2023, 2024) for day in ("02-28", "02-29", "04-31", "12-31", "13-01")
]
EXACT = [
    (True, SCALARS + ARRAYS + MORE_OBJECTS + ["1e+5", '"\\u00e9\\/\\n"', '"\\x"', '"\t"']),
    ({"type": ["integer", "null"]}, SCALARS),
    ({"minLength": 2, "maxLength": 2}, [*SCALARS, '"\\ud83e\\udd99a"', '"\\ud83e\\udd99"', '"\\n\\\\"']),
    ({"enum": [1, 2, "a", "ab", None, [1], {"a": 1}], "maximum": 1, "minLength": 2}, SCALARS + ARRAYS + OBJECTS),
    ({"enum": [[1, 1], [1, 2]], "uniqueItems": True}, ARRAYS),
    ({"const": 0.1}, ["0.1", "0.2"]),
    ({"not": {"enum": [1, "a", True]}}, SCALARS),
    ({"oneOf": [{"multipleOf": 3}, {"multipleOf": 5}]}, SCALARS),
    ({"oneOf": [{"type": "integer"}, {"type": "number", "minimum": 1}]}, SCALARS),
    ({"if": {"type": "string"}, "then": {"pattern": "b"}, "else": {"minimum": 2}}, SCALARS),
    ({"$schema": "http://json-schema.org/draft-04/schema#", "minimum": 1, "exclusiveMinimum": True}, SCALARS),
    ({"type": "string", "format": "date"}, DATES),
    ({"enum": ["2024-02-29", "2023-02-29", "a", 1], "format": "date"}, [*DATES, *SCALARS]),
    ({"anyOf": [{"const": "a"}, {"const": "1.2.3.4"}], "format": "ipv4"}, ['"a"', '"1.2.3.4"']),
    ({"format": "ipv4"}, ['"1.22.255.0"', '"1.2.3.256"', '"1.2.3"']),
    ({"format": "email", "maxLength": 2083, "minLength": 7}, ['"a@b.org"', '"a@b.de"', '"abcdefgh"']),
    (TWO, OBJECTS),
    ({**TWO, "required": ["b"], "additionalProperties": False}, MORE_OBJECTS),
    ({**TWO, "additionalProperties": {"type": "boolean"}}, MORE_OBJECTS),
    ({**TWO, "additionalProperties": True, "minProperties": 1, "maxProperties": 2}, MORE_OBJECTS),
    ({**TWO, "maxProperties": 1}, OBJECTS),
    ({**TWO, "dependentRequired": {"a": ["b"]}}, OBJECTS),
    ({**TWO, "oneOf": [{"required": ["a"]}, {"required": ["b"]}]}, OBJECTS),
    ({"patternProperties": {"^c": {"type": "boolean"}}, "additionalProperties": {"type": "integer"}}, MORE_OBJECTS),
    ({"propertyNames": {"enum": ["a", "c"]}}, MORE_OBJECTS),
    ({"items": {"type": "integer"}, "minItems": 1, "maxItems": 2}, ARRAYS),
    ({"prefixItems": [{"type": "integer"}, {"type": "string"}], "items": {"const": 2}, "minItems": 2}, ARRAYS),
    (
        {"$schema": "http://json-schema.org/draft-07/schema#", "items": [{"const": 1}], "additionalItems": False},
        ARRAYS[:7],
    ),
    ({"items": {"enum": [1, 2, "a"]}, "uniqueItems": True, "minItems": 1}, ARRAYS),
    ({"type": ["array", "integer"], "items": {"$ref": "#"}}, [*ARRAYS, "[" * 60 + "]" * 60]),
    ({"$ref": "#/$defs/a~1b%20c/anyOf/1", "$defs": {"a/b c": {"anyOf": [True, {"type": "null"}]}}}, SCALARS),
]


@pytest.mark.parametrize(("schema", "texts"), EXACT, ids=[json.dumps(schema)[:70] for schema, _ in EXACT])
def test_a_schema_accepts_what_jsonschema_does(driver, schema, texts):
    expected = [text for text in texts if is_valid(schema, text)]
    assert 0 < len(expected) < len(texts)
    assert driver.accepted(schema, texts) == expected


def test_references_find_anchors_and_embedded_ids(driver):
    inner = {"$id": "http://example.org/inner", "$ref": "#/$defs/x", "$defs": {"x": {"$anchor": "why", "const": 1}}}
    definitions = {"x": {"const": 2}, "inner": inner, "y": {"$anchor": "why", "const": 3}}
    schema = {"anyOf": [{"$ref": "#why"}, {"$ref": "http://example.org/inner"}], "$defs": definitions}
    assert driver.accepted(schema, SCALARS) == ["1", "3"]


def test_numbers_lie_within_their_bounds_exactly(driver):
    dice = random.Random(1)
    numbers = [
        "0",
        "0.001",
        "0.0011",
        "0.5",
        "1",
        "9",
        "9.99",
        "10",
        "10.5",
        "99",
        "100",
        "101",
        "109.25",
        "120",
        "98765432109",
    ]
    numbers += ["-" + number for number in numbers[1:]]
    texts = [*numbers, "1.0", "0.50", "10.000", "-9.990"]
    for _ in range(40):
        low, high = sorted(dice.sample(numbers, 2), key=float)
        names = dice.choice(["minimum", "exclusiveMinimum"]), "maximum"
        if dice.random() < 0.5:
            names = "minimum", "exclusiveMaximum"
        schema = {
            "type": "number",
            **dict(
                dice.sample(list(zip(names, map(json.loads, (low, high)), strict=True)), dice.choice([1, 2, 2]))
            ),
        }
        assert driver.accepted(schema, texts) == [text for text in texts if is_valid(schema, text)], schema


@pytest.mark.parametrize("step", ["7", "0.01", "2.5", "3600"])
def test_multiples_are_those_of_decimal_arithmetic(driver, step):
    texts = ["0", "7", "-14", "0.07", "0.075", "7.5", "7200", "7201", "25200"]
    expected = [text for text in texts if decimal.Decimal(text) % decimal.Decimal(step) == 0]
    assert driver.accepted({"multipleOf": json.loads(step)}, texts) == expected


def test_a_fraction_too_close_to_its_bound_for_a_double_is_left_out(driver):
    assert driver.accepted({"exclusiveMaximum": 1}, ["0." + "9" * 15, "0." + "9" * 17]) == ["0." + "9" * 15]


def test_patterns_match_as_in_python(driver):
    dice = random.Random(2)

    def pattern(depth):
        atom = dice.choice(
            ["a", "b", ".", "[ab]", "[^a]", r"\d", r"\W", r"\x2d", "[1-]", *["(%s)", "(?:%s|a)"] * depth]
        )
        atom = atom % pattern(depth - 1) if "%" in atom else atom
        item = atom + dice.choice(["", "", "*", "+", "?", "{2}", "{1,2}", "{2,}", "*?"])
        return item + (dice.choice(["", "", "|"]) + pattern(depth) if dice.random() < 0.5 else "")

    words = sorted({"".join(dice.choices("ab1-", k=dice.randrange(6))) for _ in range(150)})
    for _ in range(50):
        source = dice.choice(["", "^", "^"]) + pattern(2) + dice.choice(["", "$", "$"])
        if "|" not in source and dice.random() < 0.5:
            source = f"^(?{dice.choice('=!')}.?1){source}"
        expected = [f'"{word}"' for word in words if re.search(source, word)]
        assert driver.accepted({"pattern": source}, [f'"{word}"' for word in words]) == expected, source


def test_a_pattern_may_name_a_general_category(driver):
    assert driver.accepted({"pattern": r"^\p{Lu}\P{L}$"}, ['"É1"', '"é1"', '"Éa"']) == ['"É1"']


def test_white_space_is_bounded(driver):
    texts = ["[ 1 ]", "[\n" + " " * 40 + "1]", "[\n" + " " * 41 + "1]", "[  1]", "[\n\n1]", " [1]", "[1]\n"]
    assert driver.accepted({"type": "array"}, texts) == texts[:2]


def test_a_schema_never_takes_a_control_token(driver):
    (mask,) = driver.sound({"type": "string"}, walks=[driver.spell('"')], masks=True)["masks"]
    assert len(mask) > 500
    assert not driver.controls & set(mask)


REPORTED = [
    ("contains", {"const": 1}, UNSUPPORTED, "not supported"),
    ("unevaluatedProperties", False, UNSUPPORTED, "not supported"),
    ("uniqueItems", True, UNSUPPORTED, "at most 12"),
    ("format", "colour", UNSUPPORTED, '"colour" is unknown'),
    ("pattern", r"(a)\1", UNSUPPORTED, "back references"),
    ("pattern", r"a(?=b)", UNSUPPORTED, "looking ahead"),
    ("pattern", "(a", UNSUPPORTED, "not closed"),
    ("pattern", "a.{30}$", UNSUPPORTED, "past the limit"),
    ("pattern", "((a{999}){999}){999}", UNSUPPORTED, "past the limit"),
    ("multipleOf", 1234567, UNSUPPORTED, "too many digits"),
    ("$ref", "http://example.org/schema.json", UNSUPPORTED, "never fetched"),
    ("$ref", "#/$defs/none", INVALID, "no schema at #/$defs/none"),
    ("type", "text", INVALID, "must be null, boolean"),
    ("minItems", -1, INVALID, "whole number"),
    ("required", True, INVALID, "array of strings"),
    ("properties", {"a": 1}, INVALID, "object of schemas"),
]


@pytest.mark.parametrize(
    ("keyword", "value", "status", "cause"), REPORTED, ids=[str(case[:2]) for case in REPORTED]
)
def test_a_keyword_that_cannot_be_enforced_is_reported_by_name_and_path(driver, keyword, value, status, cause):
    schema = {"properties": {"a/b": {"items": {keyword: value}}, "c": {"const": 1}}}
    refused, lenient = driver.result(schema), driver.sound(schema, LENIENT, walks=[driver.spell('{"c":2')])
    assert refused["status"] == status
    for message in refused["message"], lenient["warning"]:
        assert f'"{keyword}" at #/properties/a~1b/items' in message
        assert cause in message
    assert lenient["walks"] == [5], "the other keywords still hold"


def test_annotations_pass_in_silence_and_unknown_keywords_with_a_warning(driver):
    schema = {
        "title": "T",
        "description": "D",
        "default": 1,
        "examples": [{"contains": 1}],
        "x-mine": 1,
        "format": "int32",
    }
    assert driver.sound(schema)["warning"] is None
    assert '"minlength" at #' in driver.sound({"minlength": 1})["warning"]


def test_warnings_count_as_work(driver):
    """These names begin alike, so their warnings are one, and each must find its path behind the long text."""
    schema = {"default": "a" * 10**6, "items": {"k" * 80 + str(i): 1 for i in range(100)}}
    assert "steps to build" in driver.result(schema)["message"]


def chain(count, link):
    definitions = {str(i): link({"$ref": f"#/$defs/{i + 1}"}) for i in range(count)}
    return {"$ref": "#/$defs/0", "$defs": {**definitions, str(count): {"type": "null"}}}


REFUSED = [
    ('{"type": ', "not JSON"),
    ("[]", "a schema is an object"),
    ("false", "accepts no value"),
    ('{"type": "integer", "minimum": 0.2, "maximum": 0.8}', "accepts no value"),
    ('{"type": "object", "properties": {"a": {"$ref": "#"}}, "required": ["a"]}', "no value that ends"),
    ('{"anyOf": [{"$ref": "#"}]}', "refers to itself"),
    ('{"type": "object", "minProperties": 3}', '"minProperties" at # cannot be enforced'),
    (json.dumps(chain(1000, lambda ref: {"items": ref})), "nest past the limit of 512"),
    (json.dumps({"allOf": [{"anyOf": [{"minimum": i}, {"maximum": i}]} for i in range(40)]}), "steps to build"),
    (" " * (4 << 20) + "{}", "the limit is 4194304"),
]


@pytest.mark.parametrize(("text", "cause"), REFUSED, ids=[cause for _, cause in REFUSED])
def test_a_bad_schema_is_refused(driver, text, cause):
    result = driver.result(text, SCHEMA)
    assert result["status"] != 0
    assert cause in result["message"]


@pytest.mark.parametrize("keyword", ["allOf", "anyOf", "prefixItems"])
def test_shared_parts_do_not_multiply(driver, keyword):
    assert driver.accepted(chain(60, lambda ref: {keyword: [ref, ref]}), ["null", "nul"]) == ["null"]


def test_large_counts_and_lists_are_cheap(driver):
    words = [f"word {i}" for i in range(20000)]
    schema = {"items": {"anyOf": [{"enum": words}, {"type": "string", "minLength": 999999}]}, "maxItems": 10**9}
    assert driver.accepted(schema, ['["word 19999"]', '["word 20000"]']) == ['["word 19999"]']


def test_a_byte_order_mark_and_huge_numbers_are_read(driver):
    text = '\ufeff{"type": "integer",\r\n"minimum": -Infinity, "maximum": 18446744073709551615}'
    assert driver.accepted(text, ["-5", "9223372036854775808", "1.5"], SCHEMA) == ["-5", "9223372036854775808"]
