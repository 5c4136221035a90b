"""What every command does with its arguments."""

import pytest

from support import TENON, run, tenon

COMMANDS = ["run", "embed", "tokenize", "inspect", "perplexity", "bench", "pull"]


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        ("frobnicate", '"frobnicate"'),
        ("run -p a", "-m PATH"),
        ("run -m MODEL -p a -f a", "either -p TEXT or -f FILE"),
        ("run -m MODEL -hf a/b -p a", "one model"),
        ("run -m MODEL -p a --colour", "--colour"),
        ("run -m MODEL -p a b", '"b"'),
        ("run -m MODEL -p", "-p needs a value"),
        ("run -m MODEL -p a --raw=1", "takes no value"),
        ("run -m MODEL -p a -n many", '"many"'),
        ("run -m MODEL -p a -n 1.5", "whole number"),
        ("run -m MODEL -p a -n 99999999999999999999", "whole number"),
        ("run -m MODEL -p a --temp nan", '"nan"'),
        ("run -m MODEL -p a --temp 0,7", '"0,7"'),
        ("run -m MODEL -p a --top-p 1.5", "from 0 to 1"),
        ("run -m MODEL -p a -ub 0", "-ub"),
        ("run -m MODEL -p a -l 65", "--logit-bias"),
        ("run -m MODEL -p a -l 65+inf", "--logit-bias"),
        ("run -m MODEL -p a -l 261+1", "no token 261"),
        ("run -m MODEL -p a --stop=", "empty"),
        ("run -m MODEL -p a -hff a.gguf", "-hf"),
        ("embed -m MODEL", "-p TEXT"),
        ("embed -m MODEL -p a --pooling rank", "none, mean, cls, last"),
        ("embed -m MODEL -p a --embd-output-format xml", '"xml"'),
        ("embed -m MODEL -p a --embd-separator=", "empty"),
        ("tokenize -m MODEL", "-p TEXT"),
        ("tokenize -m MODEL -p a --temp 0", "--temp"),
        ("inspect", "-m PATH"),
        ("inspect MODEL MODEL", "belongs to no option"),
        ("perplexity -m MODEL", "-f FILE"),
        ("perplexity -m MODEL -f a -c 1", "-c"),
        ("bench", "--shape"),
        ("bench -m MODEL --shape tiny", "one model"),
        ("bench -m MODEL --save a.gguf", "--shape"),
        ("bench -m MODEL -o xml", '"xml"'),
        ("bench -m MODEL -p 0 -n 0", "nothing to measure"),
        ("bench -m MODEL -p 8,,16", "whole number"),
        ("pull", "OWNER/REPO"),
        ("pull a/b -hf a/b", "one repository"),
    ],
)
def test_a_wrong_call_exits_2_with_its_cause(tiny_llama, call, cause):
    result = tenon(*[tiny_llama if word == "MODEL" else word for word in call.split()], status=2)
    [message] = result.stderr.splitlines()
    assert message.startswith("tenon: error: ") and cause in message and "--help" in message
    assert result.stdout == ""


def test_the_overview_lists_the_commands_and_is_an_error_unless_asked_for():
    overview = tenon("--help").stdout
    assert all(f"\n  {command} " in overview for command in COMMANDS)
    assert tenon(status=2).stderr == overview


@pytest.mark.parametrize("command", COMMANDS)
def test_help_lists_only_the_options_of_its_command(command):
    text = tenon(command, "--help").stdout
    assert f"usage: tenon {command} " in text
    assert ("--top-k" in text) == (command == "run")


def test_a_value_may_follow_an_equals_sign_and_an_underscore_may_stand_for_a_dash(tiny_llama):
    assert tenon("tokenize", f"--model={tiny_llama}", "--prompt==", "--no_bos", "--json").stdout == "[61]\n"


@pytest.mark.parametrize("call", ["run -p a -n 4 --ignore-eos", "tokenize -p a", "inspect"])
def test_a_result_that_cannot_be_written_is_a_failure(tiny_llama, call):
    result = run("sh", "-c", '"$@" >/dev/full', "sh", TENON, *call.split(), "-m", tiny_llama, status=1)
    assert result.stderr.count("tenon: error: cannot write the result") == 1
