#!/usr/bin/env python3
"""Times one process against several MPI ranks on this machine, each on one core, over loopback TCP. Beside each
figure it prints what the model of docs/cluster.md predicts from the one process's."""

import argparse
import math
import os
import shlex
import sys
from dataclasses import dataclass
from pathlib import Path
from statistics import median

from common import each_model, execute, make_parser, positive, print_table

HEADING = ["type", "test", "link", "ranks", "tokens/s", "ratio to one", "ratio by round", "predicted ratio"]
LOOPBACK_TCP = {
    "MPIR_CVAR_NOLOCAL": "1",
    "UCX_TLS": "tcp,self",
    "UCX_NET_DEVICES": "lo",
    "OMPI_MCA_pml": "ob1",
    "OMPI_MCA_btl": "tcp,self",
    "OMPI_MCA_btl_tcp_if_include": "lo",
}
WIDTHS = {"1b": 2048, "7b": 4096, "8b": 4096, "tiny": 256}
PAYLOAD_SHARE = 0.95  # of a link's rate, past the headers of Ethernet and TCP
CONTROL_BYTES = 1024  # with each crossing
LATE_SHARE = 1 / 128  # of the time that a rank has waited, when its work arrives

Rates = tuple[float, float]  # of the prompt and of the reply


@dataclass(frozen=True)
class Link:
    bits_per_second: float = math.inf
    latency: float = 100e-6
    one_queue: bool = False  # both directions share the rate, as on a slowed loopback

    def seconds(self, width: int, tokens: int) -> float:
        """For which one crossing keeps it busy."""
        return 8 * (4 * width * tokens + CONTROL_BYTES) / (PAYLOAD_SHARE * self.bits_per_second)


def predict(alone: Rates, ranks: int, link: Link, width: int, prompt: int, step: int) -> Rates:
    """From the rates of one such device that had room for the whole model."""
    crossings = 2 * (ranks - 1)
    whole, crossing = step / alone[0], link.seconds(width, step)
    pace = max(whole / ranks, crossing * (crossings if link.one_queue else ranks - 1))
    prefill = whole + crossings * (crossing + link.latency) + (prompt / step - 1) * pace
    decode = (1 + LATE_SHARE * (ranks - 1)) / alone[1] + crossings * (link.seconds(width, 1) + link.latency)
    return prompt / prefill, 1 / decode


def print_projections() -> None:
    # Ranks, width, weights that a token is multiplied by, their bytes, and what a device gets through of each.
    cases = {
        "70B on 2 GPUs": (2, 8192, 70e9, 42e9, 100e12, 700e9),
        "70B on 4 CPUs": (4, 8192, 70e9, 42e9, 2e12, 60e9),
        "670B on 8 GPUs": (8, 7168, 37e9, 22e9, 150e12, 2000e9),
        "670B on 4 CPUs": (4, 7168, 37e9, 22e9, 10e12, 300e9),
    }
    links = [Link(1e9), Link(10e9), Link(100e9), Link(latency=0)]
    rows = []
    for name, (ranks, width, weights, read, operations, bandwidth) in cases.items():
        rates = [
            predict((operations / 2 / weights, bandwidth / read), ranks, link, width, 8192, 512) for link in links
        ]
        rows += [
            [name, "pp8192", *(f"{each[0]:.0f}" for each in rates)],
            ["", "tg", *(f"{each[1]:.1f}" for each in rates)],
        ]
    print_table(["model", "test", "1 Gbit/s", "10 Gbit/s", "100 Gbit/s", "no link"], rows, text_columns=2)


def time_ranks(options: argparse.Namespace, model: Path, ranks: int, megabits: int | None) -> Rates:
    sizes = ["-p", options.prompt, "-n", options.generated, "-ub", options.step, "-t", 1, "-r", 1]
    devices = ",".join(["CPU", *(f"rank{rank}:CPU" for rank in range(1, ranks))])
    bench = [options.tenon, "bench", "-m", model, "-dev", devices, *sizes, "-o", "json"]
    cores = sorted(os.sched_getaffinity(0))
    command: list[object] = ["taskset", "-c", cores[0], *bench]
    if ranks > 1:
        command = [*shlex.split(options.launcher), "-n", 1, *command]
    for rank in range(1, ranks):
        command += [":", "-n", 1, "taskset", "-c", cores[rank % len(cores)], *bench]
    if megabits:
        burst = max(1600, 25 * megabits)
        slow = "ip link set lo up mtu 1500 && "
        slow += f"tc qdisc add dev lo root tbf rate {megabits}mbit burst {burst} limit 32m"
        command = ["unshare", "--map-root-user", "--net", "sh", "-c", f'{slow} && exec "$@"', "sh", *command]
    prompt, reply = execute(*command).json()
    return prompt["avg_ts"], reply["avg_ts"]


def measure(options: argparse.Namespace, model: Path) -> list[list[str]]:
    setups: list[tuple[int, int | None]] = [(1, None), *((options.ranks, each) for each in options.links or [None])]
    rates: list[list[Rates]] = [[] for _ in setups]
    turns = list(zip(setups, rates, strict=True))
    for number in range(1, options.rounds + 1):
        print(f"{model.name}: round {number} of {options.rounds}", file=sys.stderr)
        for setup, samples in turns:
            samples.append(time_ranks(options, model, *setup))
        turns.reverse()
    alone = (median(each[0] for each in rates[0]), median(each[1] for each in rates[0]))
    rows = []
    for i, test in enumerate([f"pp{options.prompt}", f"tg{options.generated}"]):
        rows.append([test, "", "1", f"{alone[i]:.1f}", "", "", ""])
        for (ranks, megabits), samples in zip(setups[1:], rates[1:], strict=True):
            link = Link(megabits * 1e6, one_queue=True) if megabits else Link()
            predicted = predict(alone, ranks, link, WIDTHS[options.shape], options.prompt, options.step)[i]
            rate = median(each[i] for each in samples)
            ratios = [many[i] / one[i] for many, one in zip(samples, rates[0], strict=True)]
            figures = [f"{rate:.1f}", f"{rate / alone[i]:.2f}", f"{min(ratios):.2f} to {max(ratios):.2f}"]
            name = f"{megabits} Mbit/s" if megabits else "loopback"
            rows.append([test, name, str(ranks), *figures, f"{predicted / alone[i]:.2f}"])
    return rows


def main() -> None:
    parser = make_parser(__doc__)
    parser.set_defaults(types="Q4_K_M", prompt=2048, generated=64, threads=1)
    parser.add_argument("--ranks", type=positive, default=2, help="to compare with one process")
    parser.add_argument("-ub", "--step", type=positive, default=128, help="tokens in a step")
    parser.add_argument("--rounds", type=positive, default=3, help="turns that each gets")
    parser.add_argument(
        "--launcher",
        default="mpirun -launcher fork -hosts 127.0.0.1 -iface lo",
        help="for Open MPI: 'mpirun --bind-to none'",
    )
    parser.add_argument(
        "--links",
        type=positive,
        nargs="+",
        metavar="MBIT",
        help="slow the loopback of a private network namespace to these rates; needs iproute2",
    )
    parser.add_argument("--project", action="store_true", help="only print what the model gives for large models")
    options = parser.parse_args()
    if options.project:
        return print_projections()
    if options.shape not in WIDTHS or options.threads != 1 or options.ranks < 2:
        parser.error(f"it takes two ranks or more, with one thread each, and one of the shapes {', '.join(WIDTHS)}")
    os.environ.update(LOOPBACK_TCP)
    rows = [[kind, *row] for kind, model in each_model(options) for row in measure(options, model)]
    print_table(HEADING, rows, text_columns=3)


if __name__ == "__main__":
    main()
