"""GBNF, against languages that are enumerated by brute force, and the sampler's use of a grammar."""

import codecs
import itertools
import json
import os
import random
import subprocess

import pytest
from runtime.grammar.harness import BEGIN, END, INVALID

from support import program

LONGEST = 5
WORDS = ["".join(letters) for n in range(LONGEST + 1) for letters in itertools.product("ab", repeat=n)]


def expression(dice, depth):
    kind = dice.choice(["text", "text", "class", "rule"] + ["pair", "pair", "either", "repeat"] * depth)
    if kind in ("pair", "either"):
        return kind, expression(dice, depth - 1), expression(dice, depth - 1)
    if kind == "repeat":
        return (
            kind,
            expression(dice, depth - 1),
            *dice.choice([(0, None), (1, None), (0, 1), (2, 2), (1, 3), (2, None)]),
        )
    return kind, dice.choice(["root", "x", "y"] if kind == "rule" else ["", "a", "b", "ab"])


def written(node):
    kind, first, *rest = node
    if kind == "repeat":
        signs = {(0, None): "*", (1, None): "+", (0, 1): "?", (2, 2): "{2}", (1, 3): "{1,3}", (2, None): "{2,}"}
        return f"({written(first)}){signs[tuple(rest)]}"
    if rest:
        return (
            f"{written(first)} {written(rest[0])}" if kind == "pair" else f"({written(first)} | {written(rest[0])})"
        )
    return {"text": f'"{first}"', "class": "[a-b]", "rule": first}[kind]


def join(left, right):
    """A language is its short words, and the short beginnings of all its words."""

    def product(one, other):
        return {a + b for a in one for b in other if len(a + b) <= LONGEST}

    return product(left[0], right[0]), (left[1] | product(left[0], right[1]) if right[1] else set())


def language(node, rules):
    kind, first, *rest = node
    if kind == "rule":
        return rules[first]
    if not rest:
        words = {"a", "b"} if kind == "class" else {first}
        return words, {word[:n] for word in words for n in range(len(word) + 1)}
    if kind != "repeat":
        left, right = language(first, rules), language(rest[0], rules)
        return join(left, right) if kind == "pair" else (left[0] | right[0], left[1] | right[1])
    item, turns, whole = language(first, rules), ({""}, {""}), (set(), set())
    for count in range((rest[1] or LONGEST + 1) + 1):
        whole = (whole[0] | turns[0], whole[1] | turns[1]) if count >= rest[0] else whole
        turns = join(turns, item)
    return whole


def test_random_grammars_allow_just_the_beginnings_of_their_words(driver):
    dice, served = random.Random(1), 0
    grammars = [
        {name: [expression(dice, 2), expression(dice, 2)] for name in ["root", "x", "y"]} for _ in range(120)
    ]
    texts = [
        "".join(f"{name} ::= {written(a)} | {written(b)}\n" for name, (a, b) in rules.items()) for rules in grammars
    ]
    results = driver.run(
        [{"grammar": text, "walks": [driver.spell(word, END) for word in WORDS]} for text in texts]
    )
    for rules, text, result in zip(grammars, texts, results, strict=True):
        if "left recursion" in result["message"]:
            continue
        found, before = dict.fromkeys(rules, (set(), set())), None
        while found != before:
            found, before = {name: language(("either", *rules[name]), found) for name in rules}, found
        words, beginnings = found["root"]
        if not beginnings:
            assert "matches no text" in result["message"]
            continue
        expected = [sum(word[: n + 1] in beginnings for n in range(len(word))) + (word in words) for word in WORDS]
        assert result["walks"] == expected, text
        served += 1
    assert served > 40


DIALECT = [
    (r'root ::= "\x41\u00e9\U0001F999\t\r\n\\\"\[\]"', ['Aé🦙\t\r\n\\"[]'], ["A"]),
    ("root ::= [^a-cé] [-x] [x-] .", ["d-x🦙", "üx-\n"], ["b-xa", "é-xa", "d-x"]),
    (
        '\ufeff# one\r\nroot ::=\r\n  a-1 # two\r\n\r\na-1 ::= "#" |\n "b"\n | ( "c" # three\n "d" )',
        ["#", "b", "cd"],
        [""],
    ),
    ('root ::= "ab"{ 2 , 3 } "c"{0} "d"?+', ["abab", "abababdd"], ["ab", "abb", "ababc", "ab" * 4]),
    ('root ::= | "a"', ["", "a"], ["aa"]),
    ('root ::= root "+" n | root "-" n | n\nn ::= [0-9]', ["1", "1+2-3"], ["1+", "+1"]),
    ("root ::= [a-z]{9000,1000000}", ["a" * 9000], ["a" * 8999]),
    (
        'root ::= "(" root ")" | "(" root "]" | "x"',
        ["(" * 3000 + "x" + ")]" * 1500],
        ["(" * 3000 + "x" + ")" * 2999],
    ),
    ('root ::= %text("aab" "é") "!"', ["!", "abaa!", "è!!"], ["aaab!", "é!"]),
    ('root ::= "<" %json {"const": "}"} ">" %json true', ['<"}">[1]'], ['<"a">1']),
    (
        'root ::= %json "#/items" {"items": {"$ref": "#/$defs/a"}, "$defs": {"a": {"const": 1}}}',
        ["1"],
        ["[1]", "2"],
    ),
]


@pytest.mark.parametrize(("grammar", "good", "bad"), DIALECT, ids=[ascii(case[0][:40]) for case in DIALECT])
def test_each_construct_of_the_dialect_accepts_just_its_texts(driver, grammar, good, bad):
    assert driver.accepted(grammar, good + bad) == good


def test_rules_that_share_a_beginning_do_not_multiply(driver):
    grammar = "".join(f'r{i} ::= r{i + 1} "a" | r{i + 1} "b"\n' for i in range(200)) + 'r200 ::= "x"\nroot ::= r0'
    assert driver.accepted(grammar, ["x" + "ab" * 100, "xab"]) == ["x" + "ab" * 100]


def test_tokens_are_named_by_spelling_or_by_id(driver):
    call, think = driver.ids[b"<call>"], driver.ids[b"<think>"]
    good = [(think, "a", BEGIN, call, 5), (think, call, 9)]
    bad = [("<think>", call, 5), (think, "<call>", 5), (think, call, 8), (think, END, call, 5)]
    assert driver.accepted(f"root ::= <think> !<call>* <[{call}]> <[5-7,9]>", good + bad) == good


def test_a_reply_is_free_until_it_opens_a_call(driver):
    call = driver.ids[b"<call>"]
    grammar = 'root ::= %text("<call>") ("<call>" %json {"type": "integer"} "</s>")?'
    good = [("",), ("a <call é", BEGIN), ("a<call>1",), ("a", call, "1")]
    assert driver.accepted(grammar, [*good, ("<call>",), ("a", call), (call, "x"), ("<<call>a",)]) == good


def test_the_mask_holds_the_tokens_that_keep_the_text_utf8(driver):
    def may_go_on(data):
        try:
            codecs.getincrementaldecoder("utf-8")().decode(data)
        except UnicodeDecodeError:
            return False
        return not any(data.endswith(bytes([0xED, byte])) for byte in range(0xA0, 0xC0))

    beginnings = [b"", b"\xc3", b"\xe0", b"\xed", b"\xe4\xbd", b"\xf0", b"\xf4", b"\xf0\x9f\xa6"]
    walks = [[driver.ids[bytes([byte])] for byte in data] for data in beginnings]
    for grammar in "root ::= .*", f"root ::= !<[0-2,{driver.ids[b'<call>']}]>*":
        for data, mask in zip(beginnings, driver.sound(grammar, walks=walks, masks=True)["masks"], strict=True):
            expected = {
                token for token, text in enumerate(driver.texts) if may_go_on(data + text)
            } - driver.controls
            assert set(mask) == expected | (set() if data else {END})


def test_classes_end_at_the_right_characters(driver):
    dice = random.Random(3)
    edges = [
        0x7F,
        0x80,
        0x7FF,
        0x800,
        0x83F,
        0xFFF,
        0x1041,
        0xD7FF,
        0xE000,
        0xFFFF,
        0x10000,
        0x3FFFF,
        0x41001,
        0x10FFFF,
    ]
    texts = [
        chr(code) for edge in edges for code in (edge - 1, edge, edge + 1) if code < 0x110000 and code >> 11 != 27
    ]
    for _ in range(20):
        first, last = sorted(dice.sample(edges, 2))
        grammar = f"root ::= [\\U{first:08x}-\\U{last:08x}]"
        assert driver.accepted(grammar, texts) == [text for text in texts if first <= ord(text) <= last]


SETTINGS = [
    {},
    {"temperature": 0.8, "top_k": 40, "top_p": 0.95, "min_p": 0.05, "presence": 1},
    {"temperature": 2, "top_p": 0.7},
    {"temperature": 1, "top_k": 300},
]


@pytest.mark.parametrize("settings", SETTINGS, ids=str)
@pytest.mark.parametrize(
    "grammar", ['root ::= ([a-z ]{1,9} [0-9] "é"){3}', "root ::= [^e]{60}", "root ::= !<[100-900]>{9}"]
)
def test_picks_are_those_of_banning_first(driver, grammar, settings):
    dice = random.Random(4)
    job = {
        "draws": 10,
        "most": 8 if "!" in grammar else 100,
        "logits": [dice.gauss(0, 2) for _ in range(1100)],
        **settings,
    }
    assert driver.sound(grammar, **job)["draws"] == driver.sound(grammar, banning=True, **job)["draws"]


def test_a_grammar_that_no_token_can_continue_is_an_error(driver):
    result = driver.result('root ::= "a"', draws=1, most=5, logits=[0] * 3)
    assert "no token can continue the grammar" in result["message"]


def test_a_hopelessly_ambiguous_grammar_is_an_error(driver):
    result = driver.result('root ::= "a" root root | ""', walks=[driver.spell("a" * 3000)])
    assert "less ambiguous" in result["message"]


REFUSED = [
    ("", 'no rule is named "root"'),
    ('root ::= "a"\n  x', "line 2, column 4 of the grammar: expected ::="),
    ('root ::= "é" other', 'line 1, column 14 of the grammar: the rule "other" is not defined'),
    ('root ::= "a', "ends inside a literal"),
    ("root ::= [a", "ends inside a literal or a class"),
    ('root ::= ("a"', "expected )"),
    ('root ::= "a")', "expected an item"),
    ("root ::= *", "expected an item"),
    (r'root ::= "\q"', "unknown escape"),
    (r'root ::= "\u12"', "hexadecimal"),
    (r'root ::= "\ud800"', "surrogate"),
    ('root ::= "a"{3,2}', "backwards"),
    ('root ::= "a"{99999999999}', "past the limit"),
    ("root ::= " + "(" * 5000, "nest past the limit of 256"),
    ('root ::= x "a" | "b"\nx ::= "c"? root', "left recursion"),
    ('root ::= "a" root', "matches no text"),
    ("root ::= <none>", "<none> is no token"),
    ("root ::= <[5000]>", "no token from 5000"),
    ('root ::= %text("")', "empty string"),
    ('root ::= %json {"type": 1}', '"type" at # is wrong'),
    ('root ::= "' + "ab" * 600000 + '"', "past the limit of 1048576 parts"),
]


@pytest.mark.parametrize(("grammar", "cause"), REFUSED, ids=[cause for _, cause in REFUSED])
def test_a_bad_grammar_is_refused(driver, grammar, cause):
    result = driver.result(grammar)
    assert result["status"] == INVALID
    assert cause in result["message"]


def test_a_damaged_grammar_is_read_or_refused(driver):
    schema = {
        "properties": {"a": {"pattern": r"^(?!b)[\w-]{1,2}\u00e9|(?<n>x)$"}, "b": {"$ref": "#/properties/a"}},
        "maximum": 1.5,
    }
    sound = (
        f'root ::= (x | <think> !<[3-4,6]>){{1,2}} %text("a") %json {json.dumps(schema)}\nx ::= [^\\x41-z] "\\n" x?'
    )
    dice, texts = random.Random(5), []
    for at in range(len(sound)):
        texts += [sound[:at], sound[:at] + dice.choice('\\"([{<|*-0\0é') + sound[at + 1 :]]
    results = driver.run([{"grammar": text, "draws": 1, "most": 3, "logits": [0] * 300} for text in texts])
    assert all(bool(result["status"]) == bool(result["message"]) for result in results)
    assert 0 < sum(not result["status"] for result in results) < len(texts) - 200


@pytest.mark.slow
def test_a_failed_allocation_is_reported(driver):
    value = {"oneOf": [{"type": "integer", "minimum": 1}, {"pattern": "^a", "maxLength": 2}, {"enum": [[1]]}]}
    schema = {"properties": {"a": {"$ref": "#/$defs/a"}}, "patternProperties": {"b": False}, "$defs": {"a": value}}
    job = {
        "grammar": f'root ::= [a-c]+ %json {json.dumps(schema)} %text("x")',
        "draws": 1,
        "most": 20,
        "logits": [0] * 300,
    }
    expected = driver.run([job])[0]
    unharmed = 0
    for number in itertools.count(1, 3):
        result = subprocess.run(
            [program("grammar-driver-failing"), driver.model],
            input=json.dumps(job).encode(),
            env={**os.environ, "FAILING_ALLOCATION": str(number)},
            capture_output=True,
            timeout=60,
        )
        assert result.stderr.count(b"\n") == result.returncode, result.stderr
        if b"out of memory" in result.stdout + result.stderr:
            unharmed = 0
            continue
        assert json.loads(result.stdout) == expected
        if (unharmed := unharmed + 1) == 20:
            break
    assert number > 200
