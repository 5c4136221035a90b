#!/usr/bin/env python3
"""Times many sequences at once in Tenon and in llama.cpp, on the CPU, on the same files and in turns."""

import argparse
import json
import sys
from pathlib import Path
from statistics import median

from common import each_model, execute, make_parser, positive, print_table

HEADING = ["type", "sequences", "test", "Tenon, tokens/s", "llama.cpp, tokens/s", "ratio", "ratio by round"]

Rates = tuple[float, float]  # of the prompts and of the replies, for all sequences together


def time_tenon(options: argparse.Namespace, model: Path, count: int) -> Rates:
    sizes = ["-p", options.prompt, "-n", options.generated, "-np", count, "-t", options.threads, "-r", 1]
    [result] = execute(options.tenon, "bench", "-m", model, "-dev", "CPU", *sizes, "-o", "json").json()
    return result["prefill_ts"], result["avg_ts"]


def time_peer(options: argparse.Namespace, model: Path, count: int) -> Rates:
    length = count * (options.prompt + options.generated)
    sizes = ["-npp", options.prompt, "-ntg", options.generated, "-npl", count, "-c", length]
    flags = ["-t", options.threads, "-tb", options.threads, "-ngl", 0, "--output-format", "jsonl"]
    lines = execute(options.llama_batched_bench, "-m", model, *sizes, *flags, *options.peer_flags.split()).output
    results = [json.loads(line) for line in lines.splitlines() if line.startswith("{")]
    if len(results) != 1:
        sys.exit(f"{options.llama_batched_bench} gave {len(results)} results in place of one")
    return results[0]["speed_pp"], results[0]["speed_tg"]


def measure(options: argparse.Namespace, model: Path, count: int) -> list[list[str]]:
    ours: list[Rates] = []
    theirs: list[Rates] = []
    turns = [(ours, time_tenon), (theirs, time_peer)]
    for number in range(1, options.rounds + 1):
        print(f"{model.name}: {count} sequences: round {number} of {options.rounds}", file=sys.stderr)
        for rates, time in turns:
            rates.append(time(options, model, count))
        turns.reverse()
    rows = []
    for i, test in enumerate([f"pp{options.prompt}", f"tg{options.generated}"]):
        a, b = (median(each[i] for each in rates) for rates in (ours, theirs))
        ratios = [own[i] / other[i] for own, other in zip(ours, theirs, strict=True)]
        rows.append([test, f"{a:.1f}", f"{b:.1f}", f"{a / b:.2f}", f"{min(ratios):.2f} to {max(ratios):.2f}"])
    return rows


def main() -> None:
    parser = make_parser(__doc__)
    parser.set_defaults(types="Q4_K_M", prompt=32, generated=32)
    parser.add_argument("llama_batched_bench", help="the path of one that was built for this processor")
    parser.add_argument("-np", "--sequences", type=positive, nargs="+", default=[16], help="counts to time")
    parser.add_argument("--rounds", type=positive, default=5, help="turns that each program gets")
    parser.add_argument("--peer-flags", default="", help="more flags, as in --peer-flags='-fa on'")
    options = parser.parse_args()
    rows = [
        [kind, str(count), *row]
        for kind, model in each_model(options)
        for count in options.sequences
        for row in measure(options, model, count)
    ]
    print_table(HEADING, rows, text_columns=3)


if __name__ == "__main__":
    main()
