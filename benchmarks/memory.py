#!/usr/bin/env python3
"""Measures the peak resident memory of `tenon run`, loading included. Exits 1 if it is over 1.1 x weights + cache +
100 MB."""

import argparse
import sys
from pathlib import Path
from typing import Any

from common import each_model, execute, make_parser, print_table

MB = 1_000_000
HEADING = ["type", "weights, MB", "cache, MB", "allowed, MB", "Tenon, MB", "of allowed", "llama.cpp, MB"]


def cache_bytes(metadata: dict[str, Any], tokens: int) -> int:
    """Keys and values in F16, worked out from the file and not taken from Tenon's own plan."""
    head_size = metadata["llama.embedding_length"] // metadata["llama.attention.head_count"]
    width: int = metadata["llama.block_count"] * metadata["llama.attention.head_count_kv"] * head_size
    return 2 * 2 * width * tokens


def peak_of_run(options: argparse.Namespace, model: Path) -> tuple[int, int]:
    """The peak, and the tokens in the context, which the run fills."""
    prompt = " ".join("a" * max(1, options.prompt - 1))
    length = len(execute(options.tenon, "tokenize", "-m", model, "-p", prompt, "--json").json()) + options.generated
    flags = ["--raw", "--ignore-eos", "-dev", "CPU", "-c", length, "-n", options.generated, "-t", options.threads]
    return execute(options.tenon, "run", "-m", model, "-p", prompt, *flags).peak_bytes, length


def main() -> None:
    parser = make_parser(__doc__)
    parser.add_argument("llama_bench", nargs="?", help="the path of a llama-bench to measure too")
    options = parser.parse_args()

    rows, over = [], []
    for kind, model in each_model(options):
        description = execute(options.tenon, "inspect", "-m", model, "--json").json()
        peak, length = peak_of_run(options, model)
        weights, cache = description["bytes"], cache_bytes(description["metadata"], length)
        allowed = 1.1 * weights + cache + 100 * MB
        peer = ""
        if options.llama_bench:
            flags = ["-p", options.prompt, "-n", options.generated, "-t", options.threads, "-r", 1, "-ngl", 0]
            peer = f"{execute(options.llama_bench, '-m', model, *flags).peak_bytes / MB:.0f}"
        sizes = [f"{size / MB:.0f}" for size in (weights, cache, allowed, peak)]
        rows.append([kind, *sizes, f"{peak / allowed:.0%}", peer])
        if peak > allowed:
            over.append(kind)
    print_table(HEADING, rows, text_columns=1)
    if over:
        sys.exit(f"over the allowance: {', '.join(over)}")


if __name__ == "__main__":
    main()
