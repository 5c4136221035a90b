#!/usr/bin/env python3
"""Tokenizing against `tokenizers` on one thread, and how the time grows with ten times the text. Both are called in
this process and timed by its processor time. Exits 1 if Tenon is slower, or takes over 15 times as long."""

import argparse
import ctypes
import functools
import json
import os
import runpy
import sys
import time
from collections.abc import Callable
from pathlib import Path

from tokenizers import Tokenizer

from common import positive, print_table

CORPUS = Path(__file__).parents[1] / "tests/runtime/tokenizer/corpus.py"
PARSE_SPECIAL, NO_WEIGHTS = 2, 1


class Tenon:
    def __init__(self, library: Path, folder: Path) -> None:
        self.library = ctypes.CDLL(str(library.resolve()))
        self.error = ctypes.create_string_buffer(1024)
        self.tokenizer, model = ctypes.c_void_p(), ctypes.c_void_p()
        self.check(self.library.tn_model_open(bytes(folder), NO_WEIGHTS, ctypes.byref(model), self.error))
        self.check(self.library.tn_tokenizer_create(model, ctypes.byref(self.tokenizer), self.error))
        self.library.tn_model_close(model)

    def check(self, status: int) -> None:
        if status:
            sys.exit(self.error.value.decode())

    def count(self, data: bytes) -> int:
        tokens, count = ctypes.c_void_p(), ctypes.c_size_t()
        results = ctypes.byref(tokens), ctypes.byref(count), self.error
        self.check(
            self.library.tn_tokenize(self.tokenizer, data, ctypes.c_size_t(len(data)), PARSE_SPECIAL, *results)
        )
        self.library.free(tokens)
        return count.value


def least_seconds(work: Callable[[], object], rounds: int) -> float:
    times = []
    for _ in range(rounds):
        start = time.process_time()
        work()
        times.append(time.process_time() - start)
    return min(times)


def texts(length: int) -> dict[str, str]:
    sources = "".join(path.read_text("utf-8") for path in sorted(Path(json.__file__).parents[1].glob("[a-d]*.py")))
    mixed = "".join(runpy.run_path(str(CORPUS))["mixed_texts"](1, length))
    units = {
        "Python": sources,
        "many scripts": mixed,
        "one word": "internationalization",
        "one letter": "a",
        "digits": "1234567890",
        "spaces": " ",
        "line breaks": "\n",
        "ideographs": "你好世界",
    }
    return {name: (unit * (length // len(unit) + 1))[:length] for name, unit in units.items()}


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.ArgumentDefaultsHelpFormatter)
    parser.add_argument("library", type=Path, help="the path of libtenon.so")
    parser.add_argument("folders", type=Path, nargs="+", help="each with a tokenizer.json and a config.json")
    parser.add_argument("--length", type=positive, default=200_000, help="characters of the shorter text")
    parser.add_argument("-r", "--rounds", type=positive, default=3, help="of which the fastest counts")
    options = parser.parse_args()
    os.environ["TOKENIZERS_PARALLELISM"] = "false"

    missed = False
    for folder in options.folders:
        ours, theirs = Tenon(options.library, folder), Tokenizer.from_file(str(folder / "tokenizer.json"))
        theirs.no_truncation()
        rows = []
        for name, text in texts(options.length).items():
            data = text.encode()
            peer = functools.partial(theirs.encode_batch_fast, [text], add_special_tokens=False)
            if ours.count(data) != len(peer()[0]):
                sys.exit(f"{folder}: the two give different counts of tokens for {name}")
            works = functools.partial(ours.count, data), functools.partial(ours.count, data * 10), peer
            short, long, other = (least_seconds(work, options.rounds) for work in works)
            missed |= short > other or long > 15 * short
            figures = len(data) / short / 1e6, len(data) / other / 1e6, other / short, long / short
            rows.append([name, *(f"{figure:.1f}" for figure in figures)])
        print(f"\n{folder}\n")
        print_table(["text", "Tenon, MB/s", "tokenizers, MB/s", "ratio", "time for 10 times the text"], rows, 1)
    return int(missed)


if __name__ == "__main__":
    sys.exit(main())
