"""Calls runtime/formats through the model-probe program."""

import json

from support import program, run


def probe(*arguments):
    return run(program("model-probe"), *arguments).stdout


def describe(path, weights=True):
    return json.loads(probe("open" if weights else "vocabulary", path))


def tensor_bytes(path, name):
    return bytes.fromhex(probe("read", path, name))


def probe_refusal(*arguments):
    """Checks that the call fails with one line, which ends in a way out, and returns it."""
    result = run(program("model-probe"), *arguments, status=1, timeout=60)
    assert result.stdout == ""
    assert result.stderr.count("\n") == 1 and "; " in result.stderr, result.stderr
    return result.stderr


def refused(path, blames=None):
    """Why the model does not open. Checks that the message starts with the file to blame, and leaves that out."""
    subject, cause = probe_refusal("open", path).split(": ", 1)
    assert subject == str(blames or path)
    return cause
