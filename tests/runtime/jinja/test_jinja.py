"""The Jinja engine against jinja2, on the lines of cases.txt and on random templates.

In that file ⏎ is a line end, and a line that begins with ! must fail.
"""

import random
from pathlib import Path

import pytest
from runtime.chat.harness import EXACT, HELLO, ask, drive, oracle, order

CASES = [line.replace("⏎", "\n") for line in (Path(__file__).parent / "cases.txt").read_text().splitlines()]
VARIABLES = {
    "s": "Héllo, wörld 🌞",
    "w": " \ta b\u00a0c\r\nd\x0be  \u3000",
    "n": -3,
    "l": [3, 1, 2],
    "d": {"b": [1, {"c": None}], "a": "é", "C": 1.5},
    "p": [{"name": "Bo", "age": 40}, {"name": "Al", "age": 40}, {"name": "cy", "age": 7}],
}
REQUEST = {"messages": HELLO, "chat_template_kwargs": VARIABLES}


def differences(sources, expected):
    results = drive([order(source, REQUEST, EXACT) for source in sources])
    rows = zip(sources, results, expected, strict=True)
    return [
        (source, result.get("text", result.get("error")), text)
        for source, result, text in rows
        if result.get("text") != text
    ]


def test_each_case_gives_the_same_text_or_fails_in_both():
    expected = [oracle(source, REQUEST) for source in CASES]
    assert [text is None for text in expected] == [source.startswith("!") for source in CASES]
    assert differences(CASES, expected) == []


ATOMS = """
s w n l d p 0 1 2 -1 0.5 true none missing '' 'a' 'l' ',' [] [1,'a'] {} (1,2) s[:3] l[0] d.a p[0]
"""
OPERATORS = ["+", "-", "*", "/", "//", "~", "==", "!=", "<", ">=", "in", "not in", "and", "or"]
# jinja2 forgives a wrong slice if it is all constants, so these have a variable.
FORMS = """
@[@] (n_and_@)[@:@] (n_and_@)[::@] @.name -@ not_@ @_if_@_else_@ [@,@] {'k':@} @|length @|string @|list @|tojson
@|trim @|first @|last @|int @|float @|upper @|title @|default(@) @|default(@,true) @|join(@) @|sort @|min @|abs
@|round @|unique|list @|reverse|list @|items|list @|select|list @|map('string')|list @|replace(@,@) @|dictsort
@|sum @|indent(@) @_is_string @_is_sequence @_is_iterable @_is_number @_is_mapping @_is_defined @.split(@)
@.strip(@) @.startswith(@) @.find(@,@) @.count(@) @.get(@) @.get(@,@) @.join(@) @.replace(@,@) '%s'%@
'{}'.format(@)
"""


def random_expression(choose, depth):
    if not depth:
        return choose(ATOMS.split())
    form = choose([choose(FORMS.split()), choose(FORMS.split()), f"@ {choose(OPERATORS)} @"]).replace("_", " ")
    first, *rest = form.split("@")
    return first + "".join(f"({random_expression(choose, choose(range(depth)))}){text}" for text in rest)


@pytest.mark.parametrize("count", [400, pytest.param(12000, marks=pytest.mark.slow)])
def test_a_random_expression_that_jinja2_evaluates_has_the_same_value(count):
    choose = random.Random(count).choice
    sources = [f"{{{{ [{random_expression(choose, 3)}] }}}}" for _ in range(count)]
    known = [(source, text) for source in sources if (text := oracle(source, REQUEST)) and " at 0x" not in text]
    assert len(known) > count / 4
    assert differences(*zip(*known, strict=True)) == []


def test_random_white_space_around_tags_is_trimmed_alike():
    choose = random.Random(1).choice

    def tag():
        left, right = choose(["", "", "-", "+"]), choose(["", "", "-", "+"])
        kinds = [
            f"{{%{left} set a = 1 {right}%}}",
            f"{{#{left} a {right}#}}",
            f"{{{{{left} 1 {right.strip('+')}}}}}",
        ]
        return choose(kinds)

    gaps = ["", " ", "\n", "\n\n", "\n \t", "a", "a ", " a\n ", "\r\n", "\r", "\u00a0"]
    sources = ["".join(choose(gaps) + tag() for _ in range(4)) + choose(gaps) for _ in range(200)]
    assert differences(sources, [oracle(source, REQUEST) for source in sources]) == []


def test_a_damaged_template_is_rendered_or_refused_with_a_line():
    generator = random.Random(2)
    sources = []
    for source in generator.choices(CASES, k=800):
        start = generator.randrange(len(source))
        sources.append(
            source[:start] + generator.choice(["", *"{}%()[]'\\|.,:-0"]) + source[start + generator.randrange(4) :]
        )
    for result in drive([order(source or " ", REQUEST, EXACT) for source in sources]):
        assert "text" in result or "line " in result["error"]


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ("a\n\n{{ 1 + }}", "line 3: expected an expression, but found '}}'"),
        (
            "a\r\n{% if 1 %}\r\n{% for x in l %}\n{% endif %}",
            "line 4: expected endfor for line 3, but found 'endif'",
        ),
        ("{# a\nb #}\n{{ 'a\n' }}{{ x.y }}", "line 4: 'x' is undefined"),
        ("\n{% macro f() %}\n{{ raise_exception('No ' ~ 1) }}{% endmacro %}\n{{ f() }}", "line 3: No 1"),
        ("\n{{ 1|shout }}", "line 2: there is no filter 'shout'"),
        ("{{ 2 ** 64 }}", "limit of 64 bits"),
        ("{% macro f() %}{{ f() }}{% endmacro %}{{ f() }}", "limit of 1200 levels"),
        ("{% set a = [] %}{{ a.append(a) }}{{ a }}", "limit of 1200 levels"),
        ("{{ 1" + "|abs" * 5000 + " }}", "limit of 1200 levels"),
        ("{{ " + "(" * 5000 + " }}" + ")" * 5000 + "}}", "limit of 200 levels"),
        ("{% if 1 %}" * 5000, "limit of 200 levels"),
        ("{{ 'ab' * 10**9 }}", "limit of 64 MiB"),
        pytest.param(
            "{% set r = range(9999) %}{% for a in r %}{% for b in r %}{% endfor %}{% endfor %}",
            "steps",
            marks=pytest.mark.slow,
        ),
        pytest.param(
            "{% for a in range(9999) %}{% set b = range(9999) %}{% endfor %}", "512 MiB", marks=pytest.mark.slow
        ),
    ],
    ids=lambda text: text[:24],
)
def test_a_failure_names_its_line_and_cause(source, message):
    assert message in ask(source)["error"]


def test_adding_to_a_long_string_in_a_loop_stays_within_the_limits():
    source = "{% set ns = namespace(s='') %}{% for i in range(20000) %}"
    source += "{% set ns.s = ns.s + 'ab' * 25 + '.' %}{% endfor %}"
    assert ask(source + "{{ ns.s|length }}")["text"] == str(20000 * 51)
