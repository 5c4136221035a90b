"""Runs libFuzzer on each target in turn: cd tests && TENON_BUILD=FOLDER python -m fuzz.run SECONDS [TARGET...]

FOLDER/fuzz/TARGET keeps the corpus for the next run, the log, and any input that failed.
"""

import os
import re
import subprocess
import sys
import tempfile
from pathlib import Path

from fuzz import seeds

from support import BUILD, ROOT, program

# A target's dictionary is the short strings in the sources of its parser.
SOURCES = {
    "gguf": ["runtime/models", "runtime/formats"],
    "safetensors": ["runtime/models", "runtime/formats"],
    "vocabulary": ["runtime/tokenizer"],
    "jinja": ["runtime/jinja"],
    "chat": ["runtime/chat", "runtime/jinja"],
    "replies": ["runtime/chat"],
    "gbnf": ["runtime/grammar"],
    "schema": ["runtime/grammar"],
    "requests": ["tools/serve", "runtime/chat"],
}
SYNTAX = {
    "text": [
        "<s>",
        "</s>",
        "<tool>x",
        "<LR>",
        "solo",
        "Folded",
        "▁",
        "\u0301",
        "\u1112\u1161",
        "ﷺ",
        "İ",
        "🦙",
        "'ll",
    ],
    "jinja": [
        "{{ ",
        " }}",
        "{% ",
        " %}",
        "{%- ",
        "-%}",
        "[::-1]",
        "(1, 'a')",
        "9223372036854775807",
        "1e308",
        "'é'",
    ],
    "gbnf": [
        " ::= ",
        "{2,9}",
        "{1073741824}",
        "[^a-z]",
        "\\U0010ffff",
        "<[1-5]>",
        '%text("ab")',
        "%json {}",
        " root ",
    ],
    "schema": ["(?=", "(?!", "(?:", "{2,9}", "[^", "\\\\p{L}", "\\\\u{10ffff}", "\\\\d", '{"$ref":"#"}'],
}
LONGEST = {"gguf": 16384, "safetensors": 16384, "vocabulary": 16384, "chat": 16384, "text": 512, "replies": 1024}


def write_dictionary(path, target):
    words = set(SYNTAX.get(target, []))
    for source in (file for folder in SOURCES.get(target, []) for file in (ROOT / folder).rglob("*.c")):
        words.update(re.findall(r'(?<!#include )"([^\s"\\%]{2,40})"', source.read_text()))
    lines = ("".join(f"\\x{byte:02x}" for byte in word.encode()) for word in sorted(words or ["\0"]))
    path.write_text("".join(f'"{line}"\n' for line in lines))
    return path


def fuzz(target, seconds, fixtures):
    """Whether nothing failed."""
    folder = BUILD / "fuzz" / target
    seeds.write_seeds(folder / "corpus", target)
    flags = {
        "-target": target,
        "-fixtures": fixtures,
        "dict": write_dictionary(folder / "dictionary", target),
        "max_total_time": seconds,
        "max_len": LONGEST.get(target, 2048),
        "timeout": 20,
        "artifact_prefix": f"{folder}/",
        "entropic_scale_per_exec_time": 1,
        # The server's threads make libFuzzer look for leaks after most inputs. LeakSanitizer still does at the end.
        "detect_leaks": int(target != "requests"),
    }
    command = [program("fuzzer"), *(f"-{name}={value}" for name, value in flags.items()), folder / "corpus"]
    env = {"UBSAN_OPTIONS": "print_stacktrace=1", **os.environ, "TENON_CACHE_DIR": str(fixtures / "notes")}
    with (folder / "log").open("w") as log:
        status = subprocess.run(command, stdout=log, stderr=log, env=env).returncode
    lines = (folder / "log").read_text(errors="replace").splitlines()
    progress = [number for number, line in enumerate(lines) if re.match(r"#\d+\t", line)] or [0]
    print(
        f"{target}: {'FAILED' if status else 'passed'}",
        *lines[progress[-1] :][: 60 if status else 1],
        sep="\n",
        flush=True,
    )
    return status == 0


def main(seconds, *targets):
    if unknown := set(targets) - set(seeds.SEEDS):
        sys.exit(f"no target is called {', '.join(unknown)}; there are {', '.join(seeds.SEEDS)}")
    # Some targets write their input to files, which is far quicker in memory.
    with tempfile.TemporaryDirectory(dir="/dev/shm" if os.access("/dev/shm", os.W_OK) else None) as name:
        fixtures = seeds.write_fixtures(Path(name))
        failed = [target for target in targets or seeds.SEEDS if not fuzz(target, int(seconds), fixtures)]
    sys.exit(f"failed: {' '.join(failed)}" if failed else 0)


if __name__ == "__main__":
    main(*sys.argv[1:])
