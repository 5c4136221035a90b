#!/usr/bin/env python3
"""Times whole processes from their start to a first token, on a file in the page cache, in turns."""

import time
from statistics import median

from common import each_model, execute, make_parser, positive, print_table


def seconds(command: list[object]) -> float:
    began = time.perf_counter()
    execute(*command)
    return time.perf_counter() - began


def main() -> None:
    parser = make_parser(__doc__)
    parser.add_argument("llama_bench", help="the path of a llama-bench that was built for this processor")
    parser.add_argument("--rounds", type=positive, default=5, help="turns that each program gets")
    options = parser.parse_args()

    rows = []
    for kind, model in each_model(options):
        shared = ["-m", model, "-t", options.threads, "-n", 1]
        commands: list[list[object]] = [
            [options.tenon, "run", *shared, "-dev", "CPU", "--raw", "-p", "a", "--ignore-eos"],
            [options.llama_bench, *shared, "-ngl", 0, "-p", 0, "-r", 1, "--no-warmup"],
        ]
        # The first round fills the caches.
        rounds = [[seconds(command) for command in commands] for _ in range(options.rounds + 1)][1:]
        ours, theirs = (median(times) for times in zip(*rounds, strict=True))
        rows.append([kind, f"{ours:.2f}", f"{theirs:.2f}", f"{ours / theirs:.2f}"])
    print_table(["type", "Tenon, s", "llama.cpp, s", "ratio"], rows, text_columns=1)


if __name__ == "__main__":
    main()
