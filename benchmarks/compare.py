#!/usr/bin/env python3
"""Times Tenon and llama.cpp on the CPU, on the same files and in turns, and prints the medians."""

import argparse
import shlex
import sys
from collections import defaultdict
from pathlib import Path
from statistics import median
from typing import Any

from common import bench, each_model, make_parser, positive, print_table

HEADING = [
    "type",
    "test",
    "Tenon, tokens/s",
    "llama.cpp, tokens/s",
    "ratio",
    "ratio by round",
    "bandwidth",
    "compute",
]

Result = dict[str, Any]  # one entry of a program's JSON


def measure(options: argparse.Namespace, model: Path) -> dict[str, dict[str, list[Result]]]:
    """By test and by program, the result of each round."""
    programs = [
        ("tenon", [options.tenon, "bench", "-dev", "CPU", *shlex.split(options.tenon_flags)]),
        ("peer", [options.llama_bench, "-ngl", "0", *shlex.split(options.peer_flags)]),
    ]
    results: dict[str, dict[str, list[Result]]] = defaultdict(lambda: defaultdict(list))
    for number in range(1, options.rounds + 1):
        for name, command in programs:
            print(f"{model.name}: round {number} of {options.rounds}: {command[0]}", file=sys.stderr)
            for result in bench(command, model, options, options.repetitions).json():
                test = f"pp{result['n_prompt']}" if result["n_prompt"] else f"tg{result['n_gen']}"
                results[test][name].append(result)
        # Neither always runs on the processor that the other has warmed.
        programs.reverse()
    return results


def share(results: list[Result], key: str) -> str:
    known = [result[key] for result in results if result[key] is not None]
    return f"{median(known):.0%}" if known else ""


def summarise(tenon: list[Result], peer: list[Result]) -> list[str]:
    ours, theirs = ([result["avg_ts"] for result in results] for results in (tenon, peer))
    ratios = [a / b for a, b in zip(ours, theirs, strict=True)]
    return [
        f"{median(ours):.1f}",
        f"{median(theirs):.1f}",
        f"{median(ours) / median(theirs):.2f}",
        f"{min(ratios):.2f} to {max(ratios):.2f}",
        share(tenon, "bandwidth_share"),
        share(tenon, "compute_share"),
    ]


def describe(options: argparse.Namespace, tenon: list[Result], peer: Result) -> str:
    bandwidth, int8, floats = (
        median(result[f"limit_{name}_per_second"] for result in tenon) / 1e9 for name in ("bytes", "int8", "float")
    )
    return (
        f"Shape {options.shape}, {options.threads} threads, {tenon[0]['plugin']} on "
        f"{peer.get('cpu_info', '').strip() or 'an unnamed processor'}; medians of {options.rounds} rounds.\n"
        f"Bandwidth and compute are Tenon's shares of the measured limits: {bandwidth:.1f} GB/s, "
        f"{int8:.0f} GOP/s in int8 and {floats:.0f} GFLOP/s."
    )


def main() -> None:
    parser = make_parser(__doc__)
    parser.add_argument("llama_bench", help="the path of a llama-bench that was built for this processor")
    parser.add_argument("--rounds", type=positive, default=5, help="turns that each program gets")
    parser.add_argument("-r", "--repetitions", type=positive, default=1, help="timed runs in a turn")
    parser.add_argument("--tenon-flags", default="", help="more flags, as in --tenon-flags='--cpu-variant avx2'")
    parser.add_argument("--peer-flags", default="", help="more flags, as in --peer-flags='-fa 1'")
    options = parser.parse_args()

    rows, ours, theirs = [], [], []
    for kind, model in each_model(options):
        for test, results in measure(options, model).items():
            rows.append([kind, test, *summarise(results["tenon"], results["peer"])])
            ours += results["tenon"]
            theirs += results["peer"]
    print_table(HEADING, rows, text_columns=2)
    print(f"\n{describe(options, ours, theirs[0])}")


if __name__ == "__main__":
    main()
