#!/usr/bin/env python3
"""Times `tenon serve` and llama-server under several clients, on the CPU, on the same files and in turns."""

import argparse
import contextlib
import http.client
import json
import random
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from statistics import median
from typing import Any

from common import each_model, make_parser, positive, print_table

HEADING = ["model", "clients", "Tenon, tokens/s", "llama-server, tokens/s", "ratio", "ratio by round"]
LOAD_SECONDS = 600


def call(port: int, path: str, body: object = None) -> tuple[int, str]:
    with contextlib.closing(http.client.HTTPConnection("127.0.0.1", port)) as connection:
        data = None if body is None else json.dumps(body)
        connection.request("POST" if data else "GET", path, data, {"Content-Type": "application/json"})
        response = connection.getresponse()
        return response.status, response.read().decode(errors="replace")


def is_ready(port: int) -> bool:
    try:
        return call(port, "/health")[0] == 200
    except OSError:
        return False


@contextlib.contextmanager
def serving(command: Sequence[object]) -> Iterator[int]:
    """Gives the port. Only one server runs at a time, so neither takes processor or memory from the other."""
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    words = [str(word) for word in (*command, "--host", "127.0.0.1", "--port", port)]
    with tempfile.TemporaryFile() as log:
        try:
            process = subprocess.Popen(words, stdin=subprocess.DEVNULL, stdout=log, stderr=log)
        except OSError as error:
            sys.exit(f"cannot run {words[0]}: {error.strerror}")
        try:
            deadline = time.monotonic() + LOAD_SECONDS
            while not is_ready(port):
                if process.poll() is not None or time.monotonic() > deadline:
                    log.seek(0)
                    sys.exit(f"{words[0]} did not start:\n{log.read().decode(errors='replace').rstrip()}")
                time.sleep(0.1)
            yield port
        finally:
            process.terminate()
            process.wait()


def complete(port: int, seed: int, prompt_length: int, reply_length: int) -> None:
    """Each prompt is new, so no cache helps. A server that does less than it was asked ends the benchmark."""
    prompt = random.Random(seed).choices(range(3, 250), k=prompt_length)
    body = {"prompt": prompt, "n_predict": reply_length, "ignore_eos": True, "seed": seed, "stream": True}
    status, text = call(port, "/completion", body)
    events = [line[6:] for line in text.split("\n") if line.startswith("data: {")]
    timings: dict[str, Any] = json.loads(events[-1]).get("timings", {}) if status == 200 and events else {}
    if timings.get("predicted_n") != reply_length or timings["prompt_n"] + timings["cache_n"] != prompt_length:
        sys.exit(f"a server did not write {reply_length} tokens; it answered {status}: {text[-600:]}")


def time_server(options: argparse.Namespace, command: Sequence[object]) -> float:
    """The tokens that all clients got, over the time from their first request to their last reply."""

    def client(number: int) -> None:
        for turn in range(options.requests):
            complete(port, 1 + number * options.requests + turn, options.prompt, options.generated)

    with serving(command) as port, ThreadPoolExecutor(options.clients) as pool:
        complete(port, 0, 8, 2)
        began = time.perf_counter()
        list(pool.map(client, range(options.clients)))
        return float(options.clients * options.requests * options.generated / (time.perf_counter() - began))


def measure(options: argparse.Namespace, model: Path) -> list[str]:
    length = options.clients * (options.prompt + options.generated + 64)
    flags = ["-m", model, "-np", options.clients, "-c", length, "-t", options.threads, "-ngl", 0]
    ours: list[float] = []
    theirs: list[float] = []
    turns = [
        (ours, [options.tenon, "serve", *flags, "-dev", "CPU"]),
        (theirs, [options.llama_server, *flags, "-tb", options.threads, *options.peer_flags.split()]),
    ]
    for number in range(1, options.rounds + 1):
        print(f"{model.name}: round {number} of {options.rounds}", file=sys.stderr)
        for rates, command in turns:
            rates.append(time_server(options, command))
        turns.reverse()
    ratios = [own / other for own, other in zip(ours, theirs, strict=True)]
    a, b = median(ours), median(theirs)
    return [f"{a:.1f}", f"{b:.1f}", f"{a / b:.2f}", f"{min(ratios):.2f} to {max(ratios):.2f}"]


def main() -> None:
    parser = make_parser(__doc__)
    parser.set_defaults(types="Q4_K_M", prompt=64, generated=64)
    parser.add_argument("llama_server", help="the path of one that was built for this processor")
    parser.add_argument("-m", "--model", type=Path, help="a GGUF, in place of --shape and --types")
    parser.add_argument("-np", "--clients", type=positive, default=8, help="that ask at once")
    parser.add_argument("--requests", type=positive, default=1, help="that each client makes, one after another")
    parser.add_argument("--rounds", type=positive, default=3, help="turns that each server gets")
    parser.add_argument("--peer-flags", default="", help="more flags, as in --peer-flags='-fa on'")
    options = parser.parse_args()
    models = [(options.model.name, options.model)] if options.model else each_model(options)
    rows = [[name, str(options.clients), *measure(options, model)] for name, model in models]
    print_table(HEADING, rows, text_columns=1)


if __name__ == "__main__":
    main()
