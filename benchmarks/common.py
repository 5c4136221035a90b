"""What the benchmarks share: their options, their models, and how they run programs and print tables."""

import argparse
import contextlib
import json
import os
import shlex
import subprocess
import sys
import tempfile
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any


def positive(text: str) -> int:
    if int(text) < 1:
        raise argparse.ArgumentTypeError(f"{text} is less than 1")
    return int(text)


def make_parser(description: str | None) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        description=description, formatter_class=argparse.ArgumentDefaultsHelpFormatter
    )
    parser.add_argument("tenon", help="the path of the tenon command")
    parser.add_argument("--shape", default="1b", help="as for tenon bench")
    parser.add_argument("--types", default="Q4_0,Q4_K_M,Q8_0", help="as for tenon bench, with commas between")
    parser.add_argument("--models", type=Path, help="a folder of SHAPE-TYPE.gguf, which keeps any that are made")
    parser.add_argument("-t", "--threads", type=positive, default=2, help="for both programs")
    parser.add_argument("-p", "--prompt", type=positive, default=512, help="tokens of prompt")
    parser.add_argument("-n", "--generated", type=positive, default=128, help="tokens made one by one")
    return parser


@dataclass(frozen=True)
class Finished:
    output: str
    peak_bytes: int  # resident

    def json(self) -> Any:
        return json.loads(self.output)


def execute(*command: object) -> Finished:
    """Ends the benchmark, with the program's own message, if the program fails."""
    words = [str(word) for word in command]
    with tempfile.TemporaryFile() as output, tempfile.TemporaryFile() as errors:
        try:
            process = subprocess.Popen(words, stdin=subprocess.DEVNULL, stdout=output, stderr=errors)
        except OSError as error:
            sys.exit(f"cannot run {words[0]}: {error.strerror}")
        _, status, usage = os.wait4(process.pid, 0)
        process.returncode = os.waitstatus_to_exitcode(status)
        if process.returncode:
            errors.seek(0)
            message = errors.read().decode(errors="replace").rstrip()
            sys.exit(f"{shlex.join(words[:4])} ... exited with {process.returncode}:\n{message}")
        output.seek(0)
        return Finished(output.read().decode(errors="replace"), usage.ru_maxrss * 1024)


def each_model(options: argparse.Namespace) -> Iterator[tuple[str, Path]]:
    """Each type, with a GGUF of it. Without --models, the file lasts until the next is asked for."""
    for kind in options.types.split(","):
        with contextlib.ExitStack() as stack:
            folder = options.models or Path(stack.enter_context(tempfile.TemporaryDirectory()))
            path = folder / f"{options.shape}-{kind}.gguf"
            if not path.exists():
                print(f"making {path}", file=sys.stderr)
                folder.mkdir(parents=True, exist_ok=True)
                execute(options.tenon, "bench", "--shape", options.shape, "--type", kind, "--save", path)
            yield kind, path


def print_table(heading: Sequence[str], rows: Sequence[Sequence[str]], text_columns: int) -> None:
    """In Markdown. The columns after the first `text_columns` hold numbers."""
    widths = [max(3, *map(len, column)) for column in zip(heading, *rows, strict=True)]
    rule = ["-" * width if i < text_columns else "-" * (width - 1) + ":" for i, width in enumerate(widths)]
    for row in [heading, rule, *rows]:
        cells = [cell.ljust(widths[i]) if i < text_columns else cell.rjust(widths[i]) for i, cell in enumerate(row)]
        print(f"| {' | '.join(cells)} |")
