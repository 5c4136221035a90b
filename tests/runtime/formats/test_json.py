"""JSON files as Python and other programs write them."""

import json
import math
import sys

import pytest

from support import tenon
from support.model_probe import probe, probe_refusal
from support.tiny_models import llama


def load(folder, text):
    (folder / "file.json").write_bytes(text.encode())
    return json.loads(probe("json", folder, "file.json"))


@pytest.mark.parametrize(
    "text",
    [
        '\ufeff{\r\n  "a": 1,\r\n  "b": [2.5e-3, -0.0]\r\n}\r\n',
        '{"a": 9223372036854775807, "b": -9223372036854775808, "c": 1e-999}',
        r'{"Infinity": "NaN \" Infinity 99999999999999999999999", "\\": "NaN"}',
        r'{"a": "x\u0000y", "\u0000" : 1, "b\u0000\u0000c": [{"\u0000": 2}], "\\u0000": 3}',
    ],
)
def test_json_reads_as_python_reads_it(tmp_path, text):
    assert load(tmp_path, text) == json.loads(text.encode())


@pytest.mark.parametrize(
    ("number", "value"),
    [
        ("Infinity", sys.float_info.max),
        ("-Infinity", -sys.float_info.max),
        ("NaN", None),
        ("9223372036854775808", 2.0**63),
        ("1000000000000000019884624838656", 1e30),
        ("-" + "9" * 400, -sys.float_info.max),
        ("1e999", sys.float_info.max),
    ],
)
def test_numbers_beyond_json_become_the_nearest_that_fits(tmp_path, number, value):
    assert load(tmp_path, f'{{"a": [0, {number}], "b": {number}}}') == {"a": [0, value], "b": value}


def test_a_large_vocabulary_loads(tmp_path):
    content = {"vocab": {f"{'piece' * 30}{number}": number for number in range(250_000)}, "limit": 10**30}
    assert load(tmp_path, json.dumps(content)) == content | {"limit": 1e30}


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ('{"a": [1,', "truncated"),
        ('{"a": "unfinished', "truncated"),
        ('{\n"a": 1,\n}\n', "invalid JSON in line 3"),
        ('{"a": ' + "[" * 100_000, "depth"),
        ("[1]", "not a JSON object"),
    ],
    ids=lambda text: text[:20],
)
def test_bad_json_is_named(tmp_path, text, cause):
    (tmp_path / "file.json").write_text(text)
    assert cause in probe_refusal("json", tmp_path, "file.json").removeprefix(str(tmp_path))


def test_a_folder_runs_alike_with_a_mark_crlf_other_key_order_and_odd_numbers(tmp_path):
    def reply():
        return tenon("run", "-m", tmp_path, "--raw", "-p", "the end", "-n", 8, "--temp", 0, "-t", 1).stdout

    llama().write_folder(tmp_path, shards=2)
    expected = reply()
    odd = {"time_step_limit": [0.0, math.inf], "loss": math.nan, "model_max_length": int(1e30)}
    for path in tmp_path.glob("*.json"):
        reversed_keys = json.loads(path.read_text(), object_pairs_hook=lambda pairs: dict(pairs[::-1]))
        path.write_text(json.dumps(reversed_keys | odd, indent=1), "utf-8-sig", newline="\r\n")
    assert expected
    assert reply() == expected
