"""Seeded JSON Schemas. `usual` ones are as programs write them and accept some value; `tangled` ones mix keywords
at random over so few names and numbers that they often collide."""

import random
from typing import Any

NAMES = ["id", "name", "tags", "size", "né", 'a"b', "kind", "next", "x y", "日本"]
PATTERNS = [
    r"^[A-Z]{2}-\d{3,5}$",
    r"^\w+@\w+\.com$",
    r"^#[0-9a-f]{6}$",
    r"^(ab|c)+$",
    r"^[^\W\d]{1,6}$",
    r"^\S\s\D$",
    r'^["\\\n]{2}.$',
    "^[α-ω]{2,}$",
    r"^(?!a)(?=.*\d)[a-c0-2]{3,8}$",
    "e",
]
FORMATS = ["date", "time", "date-time", "uuid", "email", "ipv4", "ipv6", "hostname", "uri", "duration"]
VALUES = [None, True, False, 0, -3, 2.5, 1e-7, 10**18, "", "red", "gr\nün", "🦙", [1, "a"], {"k": [None]}]
TYPES = ["null", "boolean", "integer", "number", "string", "array", "object"]
Schema = dict[str, Any]


def usual_number(dice: random.Random) -> Schema:
    kind = dice.choice(["integer", "number"])
    low = dice.choice([0, 1, -1, -250, 17, 999, 10**12] + [0.25, -0.001, -7.75] * (kind == "number"))
    high = low + dice.choice([4, 10, 1000, 10**6] + [0.5, 0.002] * (kind == "number"))
    schema: Schema = {"type": kind}
    for names, value in ((["minimum", "exclusiveMinimum"], low), (["maximum", "exclusiveMaximum"], high)):
        if dice.random() < 0.7:
            schema[dice.choice(names)] = value
    return schema | ({"multipleOf": dice.choice([2, 3, 0.5])} if high - low > 3 and dice.random() < 0.3 else {})


def usual_string(dice: random.Random) -> Schema:
    low = dice.randrange(5)
    options: list[Schema] = [
        {},
        {"minLength": low, "maxLength": low + dice.randrange(30)},
        {"format": dice.choice(FORMATS)},
        {"pattern": dice.choice(PATTERNS)},
        {"pattern": dice.choice(PATTERNS), "maxLength": 12},
    ]
    return {"type": "string", **dice.choice(options)}


def usual_object(dice: random.Random, depth: int) -> Schema:
    names = dice.sample(NAMES, dice.randrange(1, 5))
    options: list[Schema] = [
        {},
        {"additionalProperties": False},
        {"minProperties": 1},
        {"additionalProperties": usual_part(dice, 0), "maxProperties": 5},
    ]
    return {
        "type": "object",
        "properties": {name: usual_part(dice, depth - 1) for name in names},
        "required": dice.sample(names, dice.randrange(len(names) + 1)),
        **dice.choice(options),
    }


def usual_part(dice: random.Random, depth: int) -> Schema:
    def some() -> list[Schema]:
        return [usual_part(dice, depth - 1) for _ in range(dice.randrange(1, 4))]

    def tagged(tag: str) -> Schema:
        return {"type": "object", "properties": {"tag": {"const": tag}, "value": some()[0]}, "required": ["tag"]}

    low = dice.randrange(3)
    leaves = [
        lambda: usual_number(dice),
        lambda: usual_string(dice),
        lambda: usual_string(dice),
        lambda: {"enum": dice.sample(VALUES, 4)},
        lambda: {"const": dice.choice(VALUES)},
        lambda: {"type": dice.sample(TYPES[:5], 2)},
        lambda: {"$ref": "#/$defs/tree"},
    ]
    others = [
        lambda: usual_object(dice, depth),
        lambda: usual_object(dice, depth),
        lambda: {"type": "array", "items": some()[0], "minItems": low, "maxItems": low + dice.randrange(4)},
        lambda: {"type": "array", "prefixItems": some(), "items": False},
        lambda: {"anyOf": some()},
        lambda: {"oneOf": [tagged(tag) for tag in "abc"]},
        lambda: {"allOf": [tagged("a"), {"properties": {"more": some()[0]}, "required": ["more"]}]},
    ]
    return dice.choice(leaves + others * (depth > 0))()


def usual(seed: int) -> Schema:
    children = {"type": "array", "items": {"$ref": "#/$defs/tree"}, "maxItems": 2}
    tree = {"type": "object", "properties": {"leaf": {"type": "boolean"}, "children": children}}
    return {**usual_object(random.Random(seed), 3), "$defs": {"tree": tree}}


def tangled_part(dice: random.Random, depth: int, may_recur: bool = False) -> Any:
    def part(recurs: bool = may_recur) -> Any:
        return tangled_part(dice, depth - 1, recurs)

    def parts(recurs: bool = may_recur) -> list[Any]:
        return [part(recurs) for _ in range(dice.randrange(1, 4))]

    def names() -> list[str]:
        return dice.sample(["a", "b", "ab"], dice.randrange(1, 3))

    values = [None, True, 0, 1, 2.0, 1.5, -1, "", "a", "ab", [], [1], [1, 1], {}, {"a": 1}]
    keywords: dict[str, Any] = {
        "type": lambda: dice.sample(TYPES, dice.randrange(1, 3)),
        "enum": lambda: dice.sample(values, 6),
        "const": lambda: dice.choice(values),
        "multipleOf": lambda: dice.choice([2, 3, 0.5]),
        "pattern": lambda: dice.choice(["^a", "b$", r"^\w*$", "^.$", r"\d"]),
        "required": names,
        "uniqueItems": lambda: dice.random() < 0.3,
        "dependentRequired": lambda: {"a": names()},
    }
    for name in "minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum":
        keywords[name] = lambda: dice.choice([-10, -1.5, 0, 1, 1.25, 12])
    for name in "minLength", "maxLength", "minItems", "maxItems", "minProperties", "maxProperties":
        keywords[name] = lambda: dice.randrange(3)
    if depth > 0:
        keywords |= dict.fromkeys(["allOf", "anyOf", "oneOf"], parts)
        keywords |= dict.fromkeys(["not", "if", "propertyNames"], part)
        keywords |= dict.fromkeys(["items", "additionalProperties"], lambda: part(True))
        keywords["prefixItems"] = lambda: parts(True)
        keywords["properties"] = lambda: {name: part(True) for name in names()}
        keywords["patternProperties"] = lambda: {"^" + name: part(True) for name in names()}
        keywords["dependentSchemas"] = lambda: {"b": part()}
    if may_recur and dice.random() < 0.15:
        return dice.choice([True, False, {"$ref": "#"}])
    chosen = dice.sample(list(keywords), dice.randrange(1, 4)) + dice.sample(list(keywords)[18:], min(depth, 1))
    schema = {name: keywords[name]() for name in chosen}
    if dice.random() < 0.5:
        schema["type"] = keywords["type"]()
    return schema | ({"then": part(), "else": part()} if "if" in schema else {})


def tangled(seed: int) -> Any:
    return tangled_part(random.Random(seed), 1 + seed % 2)
