#!/usr/bin/env python3
"""Times Tenon and its peers on the CPU, on the same files and in turns, and prints the medians."""

import argparse
import json
import re
import shlex
import subprocess
import sys
from collections import defaultdict
from pathlib import Path
from statistics import geometric_mean, median
from typing import Any

from common import each_model, execute, make_parser, positive, print_table

TENON = "Tenon"
Result = dict[str, Any]  # one entry of a program's JSON


def named_command(text: str) -> tuple[str, list[str]]:
    name, _, command = text.partition("=")
    if not command or name == TENON:
        raise argparse.ArgumentTypeError(f"{text} is not of the form NAME=COMMAND")
    return name, shlex.split(command)


def size_flags(options: argparse.Namespace, program: str) -> list[object]:
    if not options.depth:
        return ["-p", options.prompt, "-n", options.generated]
    # ik_llama.cpp spells a reply at some depth its own way.
    if "-gp <" in subprocess.run([program, "--help"], capture_output=True, text=True).stdout:
        return ["-p", 0, "-n", 0, "-gp", f"{options.depth},{options.generated}"]
    return ["-p", 0, "-n", options.generated, "-d", options.depth]


def measure(options: argparse.Namespace, model: Path) -> dict[str, dict[str, list[Result]]]:
    """By test and by program, the result of each round."""
    programs = [(TENON, [options.tenon, "bench", "-dev", "CPU", *shlex.split(options.tenon_flags)])]
    programs += [(name, [*command, "-ngl", "0"]) for name, command in options.peers]
    results: dict[str, dict[str, list[Result]]] = defaultdict(lambda: defaultdict(list))
    for number in range(1, options.rounds + 1):
        for name, command in programs:
            print(f"{model.name}: round {number} of {options.rounds}: {name}", file=sys.stderr)
            flags = [*size_flags(options, command[0]), "-t", options.threads, "-r", options.repetitions]
            output = execute(*command, "-m", model, *flags, "-o", "json").output
            for result in results_in(output):
                test = f"tg{result['n_gen']}" if result["n_gen"] else f"pp{result['n_prompt']}"
                results[f"{test} at {options.depth}" if options.depth else test][name].append(result)
        # The order alternates, so that no program always finds the processor warmed by another.
        programs.reverse()
    return results


def results_in(output: str) -> list[Result]:
    """A peer may print notices among its JSON."""
    return [json.loads(text) for text in re.findall(r"\{[^{}]*\}", output)]


def share(results: list[Result], key: str) -> str:
    known = [result[key] for result in results if result[key] is not None]
    return f"{median(known):.0%}" if known else ""


def summarise(results: dict[str, list[Result]]) -> tuple[float, list[str]]:
    """The ratio to the best peer, and the figures of a row."""
    rates = {name: [result["avg_ts"] for result in rounds] for name, rounds in results.items()}
    best = max((rates[name] for name in rates if name != TENON), key=median)
    ratio = median(rates[TENON]) / median(best)
    by_round = [ours / theirs for ours, theirs in zip(rates[TENON], best, strict=True)]
    return ratio, [
        *(f"{median(each):.1f}" for each in rates.values()),
        f"{ratio:.2f}",
        f"{min(by_round):.2f} to {max(by_round):.2f}",
        share(results[TENON], "bandwidth_share"),
        share(results[TENON], "compute_share"),
    ]


def describe(options: argparse.Namespace, tenon: list[Result]) -> str:
    bandwidth, int8, floats = (
        median(result[f"limit_{name}_per_second"] for result in tenon) / 1e9 for name in ("bytes", "int8", "float")
    )
    return (
        f"Shape {options.shape}, {options.threads} threads, {tenon[0]['plugin']}; tokens a second, as medians of "
        f"{options.rounds} rounds. The ratio is to the best peer.\n"
        f"Bandwidth and compute are Tenon's shares of the measured limits: {bandwidth:.1f} GB/s, "
        f"{int8:.0f} GOP/s in int8 and {floats:.0f} GFLOP/s."
    )


def main() -> None:
    parser = make_parser(__doc__)
    parser.add_argument(
        "peers",
        nargs="+",
        type=named_command,
        metavar="NAME=COMMAND",
        help="a llama-bench that was built for this processor, with any flags: 'ik=ik/llama-bench -rtr 1'",
    )
    parser.add_argument("-d", "--depth", type=positive, help="time only a reply, after this many tokens")
    parser.add_argument("--rounds", type=positive, default=5, help="turns that each program gets")
    parser.add_argument("-r", "--repetitions", type=positive, default=1, help="timed runs in a turn")
    parser.add_argument("--tenon-flags", default="", help="more flags, as in --tenon-flags='--cpu-variant avx2'")
    options = parser.parse_args()

    rows, ours, ratios = [], [], defaultdict(list)
    for kind, model in each_model(options):
        for test, results in measure(options, model).items():
            ratio, figures = summarise(results)
            rows.append([kind, test, *figures])
            ratios[test].append(ratio)
            ours += results[TENON]
    names = [TENON, *(name for name, _ in options.peers)]
    print_table(["type", "test", *names, "ratio", "by round", "bandwidth", "compute"], rows, text_columns=2)
    print(f"\n{describe(options, ours)}")
    print("Geometric means: " + ", ".join(f"{test} {geometric_mean(each):.2f}" for test, each in ratios.items()))


if __name__ == "__main__":
    main()
