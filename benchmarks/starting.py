#!/usr/bin/env python3
"""Times whole processes from their start to a first token, on a file in the page cache, in turns."""

import time
from pathlib import Path
from statistics import median

from common import each_model, execute, make_parser, positive, print_table


def seconds(command: list[object]) -> float:
    began = time.perf_counter()
    execute(*command)
    return time.perf_counter() - began


def main() -> None:
    parser = make_parser(__doc__)
    parser.add_argument("llama_cpp", type=Path, help="a folder with a native llama-completion and llama-bench")
    parser.add_argument("--rounds", type=positive, default=5, help="turns that each program gets")
    options = parser.parse_args()

    rows = []
    for kind, model in each_model(options):
        shared = ["-m", model, "-t", options.threads, "-n", 1]
        prompt = ["-c", 4096, "-p", "a", "--ignore-eos"]
        # llama-bench does the least that llama.cpp can: it reads no prompt, has a tiny cache and samples nothing.
        commands: list[list[object]] = [
            [options.tenon, "run", *shared, *prompt, "-dev", "CPU", "--raw"],
            [options.llama_cpp / "llama-completion", *shared, *prompt, "-ngl", 0, "-no-cnv"],
            [options.llama_cpp / "llama-bench", *shared, "-ngl", 0, "-p", 0, "-r", 1, "--no-warmup"],
        ]
        # The first round fills the caches.
        rounds = [[seconds(command) for command in commands] for _ in range(options.rounds + 1)][1:]
        ours, *theirs = (median(times) for times in zip(*rounds, strict=True))
        rows.append([kind, f"{ours:.2f}", *(f"{figure:.2f}" for peer in theirs for figure in (peer, ours / peer))])
    print_table(["type", "Tenon, s", "llama-completion", "ratio", "llama-bench", "ratio"], rows, text_columns=1)


if __name__ == "__main__":
    main()
