"""Quantises a model with `tenon convert` and with llama-quantize, and compares size, quality and time.

Quality is the mean KL divergence from the unquantised model, which llama-perplexity measures for both files. Times
are the least of the repetitions. Tenon's includes waiting for the disk, which llama-quantize does not do.
"""

import argparse
import re
import resource
import sys
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

from common import execute, positive, print_table

TYPES = "F16,BF16,Q8_0,Q6_K,Q5_K_M,Q5_1,Q5_0,Q4_K_M,Q4_1,Q4_0,IQ4_NL,IQ4_XS,Q3_K_M,Q2_K"


@dataclass(frozen=True)
class Outcome:
    size: int
    divergence: float
    seconds: float
    cpu_seconds: float


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.ArgumentDefaultsHelpFormatter)
    parser.add_argument("tenon", help="the path of the tenon command")
    parser.add_argument("llama_cpp", type=Path, help="the folder of llama-quantize and llama-perplexity")
    parser.add_argument("model", type=Path, help="a GGUF in F32, F16 or BF16")
    parser.add_argument("text", type=Path, help="what to measure the divergence on")
    parser.add_argument("--types", default=TYPES, help="with commas between")
    parser.add_argument("--chunks", type=positive, default=8, help="of 256 tokens")
    parser.add_argument("-t", "--threads", type=positive, default=2, help="for both programs")
    parser.add_argument("-r", "--repetitions", type=positive, default=3, help="of each conversion")
    return parser.parse_args()


def perplexity(options: argparse.Namespace, model: Path, logits: Path, *more: object) -> str:
    sizes = ["-c", 256, "-b", 256, "--chunks", options.chunks, "-t", options.threads, "--no-warmup"]
    command = [options.llama_cpp / "llama-perplexity", "-m", model, "--kl-divergence-base", logits]
    return execute(*command, *sizes, *more).output


def cpu_time() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def measure(options: argparse.Namespace, command: list[object], result: Path, logits: Path) -> Outcome:
    times = []
    for _ in range(options.repetitions):
        result.unlink(missing_ok=True)
        start, cpu_start = time.perf_counter(), cpu_time()
        execute(*command)
        times.append((time.perf_counter() - start, cpu_time() - cpu_start))
    found = re.search(r"Mean +KLD: +(\S+)", perplexity(options, result, logits, "--kl-divergence"))
    if not found:
        sys.exit(f"llama-perplexity gave no divergence; see that {options.text} holds at least 512 tokens")
    return Outcome(result.stat().st_size, float(found[1]), *map(min, zip(*times, strict=True)))


def cells(ours: Outcome, theirs: Outcome) -> list[str]:
    return [
        *(f"{each.size / 1e6:.2f}" for each in (ours, theirs)),
        *(f"{each.divergence:.6f}" for each in (ours, theirs)),
        f"{ours.divergence / theirs.divergence:.2f}" if theirs.divergence > 0 else "",
        *(f"{each.seconds:.2f}" for each in (ours, theirs)),
        f"{theirs.seconds / ours.seconds:.1f}x",
        f"{theirs.cpu_seconds / ours.cpu_seconds:.1f}x",
    ]


def main() -> None:
    options, rows = parse_options(), []
    with tempfile.TemporaryDirectory() as folder:
        logits, result = Path(folder, "logits"), Path(folder, "result.gguf")
        perplexity(options, options.model, logits, "-f", options.text)
        for kind in options.types.split(","):
            print(f"converting to {kind}", file=sys.stderr)
            ours = [options.tenon, "convert", options.model, result, "--type", kind, "-t", options.threads]
            theirs = [options.llama_cpp / "llama-quantize", options.model, result, kind, options.threads]
            rows.append([kind, *cells(*(measure(options, each, result, logits) for each in (ours, theirs)))])
    heading = [
        "type",
        "MB",
        "llama.cpp",
        "KL",
        "llama.cpp",
        "ratio",
        "seconds",
        "llama.cpp",
        "speed",
        "by CPU time",
    ]
    print_table(heading, rows, 1)


if __name__ == "__main__":
    main()
