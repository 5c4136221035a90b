"""What the Python tests share: where the build is, and how to run its programs."""

import contextlib
import os
import subprocess
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]
BUILD = Path(os.environ.get("TENON_BUILD", ROOT / "build")).resolve()
TENON = BUILD / "bin" / "tenon"
PLUGINS = BUILD / "lib" / "tenon"


def program(name):
    """A program built from tests/ with tenon_test_program()."""
    return BUILD / "tests" / "bin" / name


def run(*command, status=0, env=None, stdin=b"", timeout=900):
    """Runs a command, checks its exit status (one, or a tuple), and returns it with stdout and stderr as text.

    `env` adds to the environment; None as a value removes the variable.
    """
    # A sanitizer's report must not pass for the exit status 1 of a refused input.
    merged = {"ASAN_OPTIONS": "exitcode=99", "UBSAN_OPTIONS": "exitcode=99", **os.environ, **(env or {})}
    result = subprocess.run(
        [part if isinstance(part, bytes) else str(part) for part in command],
        input=stdin,
        capture_output=True,
        timeout=timeout,
        env={key: str(value) for key, value in merged.items() if value is not None},
    )
    result.stdout = result.stdout.decode(errors="surrogateescape")
    result.stderr = result.stderr.decode(errors="surrogateescape")
    allowed = status if isinstance(status, tuple) else (status,)
    assert result.returncode in allowed, f"{command} exited with {result.returncode}:\n{result.stderr}"
    return result


def tenon(*arguments, **options):
    return run(TENON, *arguments, **options)


def refusal(*arguments, **options):
    """Runs tenon on bad input, checks that it exits 1 with one error and no result, and returns the message."""
    result = tenon(*arguments, status=1, **options)
    errors = [line for line in result.stderr.splitlines() if line.startswith("tenon: error: ")]
    assert len(errors) == 1, result.stderr
    assert result.stdout == ""
    return errors[0]


def with_short_limit(check, limit=1):
    """Calls check(seconds), for a test that must wait out a time limit. A busy machine may make what is healthy
    miss a short one too, so a failure counts only if it comes again with 4 and 16 times as long."""
    for factor in 1, 4:
        with contextlib.suppress(Exception):
            return check(factor * limit)
    return check(16 * limit)


def public_data(name):
    """A file under $TENON_TEST_DATA. Skips the test without it."""
    folder = os.environ.get("TENON_TEST_DATA")
    if not folder or not (Path(folder) / name).exists():
        pytest.skip(f"TENON_TEST_DATA does not hold {name}")
    return Path(folder) / name


def llama_cpp(name):
    """One of llama.cpp's programs, from the folder $TENON_LLAMA_CPP. Skips the test without it."""
    folder = os.environ.get("TENON_LLAMA_CPP")
    if not folder or not (Path(folder) / name).exists():
        pytest.skip(f"TENON_LLAMA_CPP does not hold {name}")
    return Path(folder) / name
