#!/usr/bin/env python3
"""Tests and times a GPU from a bundle, and prints a table. The benchmark runs alone, after the other steps."""

import argparse
import contextlib
import importlib.util
import json
import os
import re
import shutil
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from pathlib import Path

BUNDLE = Path(__file__).resolve().parent
TENON = str(BUNDLE / "tenon")
STEPS = ["check", "parity", "sanitizer", "bench"]
# Filters that share out the cases, for a tool that is too slow to take them all in one step.
PARTS = ["/Q4_", "/Q5_", "/Q6_,/Q8_", "!/Q4_,!/Q5_,!/Q6_,!/Q8_"]
CASE = re.compile(r"^.*: (passed|failed)$", re.MULTILINE)


@dataclass
class Job:
    name: str
    command: list[str]
    summarise: Callable[[str], str]
    variables: dict[str, str] = field(default_factory=dict)
    complaint: str | None = None  # a pattern for lines that fail it, whatever its exit status


def count_cases(output: str) -> str:
    outcomes = CASE.findall(output)
    return f"{outcomes.count('passed')} passed, {outcomes.count('failed')} failed"


def last_line(output: str) -> str:
    return output.strip().rpartition("\n")[2][:100]


def speeds(output: str) -> str:
    start = re.search(r"^\[", output, re.MULTILINE)
    if not start:
        return last_line(output)
    results = json.JSONDecoder().raw_decode(output, start.start())[0]
    names = [f"pp{each['n_prompt']}" if each["n_prompt"] else f"tg{each['n_gen']}" for each in results]
    return ", ".join(f"{name} {each['avg_ts']:.1f} t/s" for name, each in zip(names, results, strict=True))


def checks(options: argparse.Namespace) -> list[Job]:
    check = [
        TENON,
        "check",
        "-dev",
        options.device,
        "-v",
        *(["--filter", options.filter] if options.filter else []),
    ]
    jobs = []
    if "check" in options.steps:
        jobs.append(Job("check", check, count_cases))
    if "parity" in options.steps:
        workers = ["-n", str(max(1, (os.cpu_count() or 1) // 2))] if importlib.util.find_spec("xdist") else []
        pytest = [sys.executable, "-m", "pytest", "-q", "--tb=line", "-p", "no:cacheprovider", *workers]
        tests = [*pytest, "tests/plugins/gpu/test_parity.py"]
        jobs.append(Job("parity", tests, last_line, {"TENON_TEST_DEVICE": options.device}))
    if "sanitizer" in options.steps and options.device.lower().startswith("cuda"):
        sanitizer = shutil.which("compute-sanitizer") or "/usr/local/cuda/bin/compute-sanitizer"
        # The suite asks for absurd buffers on purpose, so errors of the driver's calls are no findings.
        flags = ["--target-processes=all", "--report-api-errors=no", "--print-limit=20", "--show-backtrace=device"]
        finding = r"^========= (?!COMPUTE-SANITIZER|ERROR SUMMARY: 0 |RACECHECK SUMMARY: 0 )\S"
        for tool in ["memcheck", "racecheck", "synccheck"]:
            command = [sanitizer, f"--tool={tool}", *flags, *check, "--quick"]
            parts = PARTS if tool == "racecheck" and not options.filter else [""]
            for number, part in enumerate(parts, 1):
                name, chosen = (f"{tool}-{number}", ["--filter", part]) if part else (tool, [])
                jobs.append(Job(name, command + chosen, count_cases, {"TENON_CUDA_OVERLAP": "0"}, finding))
    elif "sanitizer" in options.steps:
        print("The sanitizer step is skipped: it serves only CUDA devices.", file=sys.stderr)
    return jobs


def benchmarks(options: argparse.Namespace) -> list[Job]:
    bench = [
        TENON,
        "bench",
        "-dev",
        options.device,
        "--require-gpu",
        "--shape",
        options.shape,
        "-r",
        "3",
        "-o",
        "json",
    ]
    kinds = options.types.split(",") if "bench" in options.steps else []
    return [Job(f"bench-{kind}", [*bench, "--type", kind], speeds) for kind in kinds]


def perform(job: Job, options: argparse.Namespace) -> list[str]:
    """Gives the job's row of the table. Output is read from a file, so a job that is stopped keeps what it said."""
    began, log = time.monotonic(), options.logs / f"{job.name}.log"
    with log.open("w") as file:
        try:
            process = subprocess.Popen(
                job.command,
                cwd=BUNDLE,
                env=os.environ | job.variables,
                stdin=subprocess.DEVNULL,
                stdout=file,
                stderr=file,
                start_new_session=True,
            )
        except OSError as error:
            return [job.name, "FAILED", "0", f"cannot run {job.command[0]}: {error.strerror}"]
    try:
        outcome = "FAILED" if process.wait(options.limit) else "ok"
    except subprocess.TimeoutExpired:
        outcome = "UNFINISHED"
    finally:
        with contextlib.suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
    output = log.read_text(errors="replace")
    if job.complaint and re.search(job.complaint, output, re.MULTILINE):
        outcome = "FAILED"
    if outcome != "ok":
        telling = [
            line[:240] for line in output.splitlines() if not re.search(": (passed|failed|declined(: .*)?)$", line)
        ]
        print(f"--- {job.name}", *telling[:12], *telling[12:][-4:], sep="\n", flush=True)
    return [job.name, outcome, f"{time.monotonic() - began:.0f}", job.summarise(output)]


def find_device(name: str | None) -> dict[str, str]:
    listing = json.loads(subprocess.run([TENON, "devices", "--json"], stdout=subprocess.PIPE).stdout or sys.exit(1))
    devices: list[dict[str, str]] = listing["devices"]
    for device in devices:
        if device["name"].lower() == name.lower() if name else device["class"] in ["discrete", "integrated"]:
            return device
    reasons = [f"\n  {Path(each['path']).name}: {each['reason']}" for each in listing["plugins"] if each["reason"]]
    sys.exit(
        f"error: there is no {name or 'GPU'} among {', '.join(each['name'] for each in devices)}{''.join(reasons)}"
    )


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.ArgumentDefaultsHelpFormatter)
    parser.add_argument("steps", nargs="*", default=STEPS, help="which to take")
    parser.add_argument("-dev", "--device", help="as `tenon devices` names it; by default the first GPU")
    parser.add_argument("--limit", type=float, default=480, help="seconds for each step")
    parser.add_argument("--filter", help="only the cases of `tenon check` whose name holds this")
    parser.add_argument("--shape", default="llama-2-7b", help="as for tenon bench")
    parser.add_argument("--types", default="Q4_0", help="as for tenon bench, with commas between")
    parser.add_argument("--logs", type=Path, default=BUNDLE / "logs", help="a folder for each step's output")
    options = parser.parse_args()
    if unknown := set(options.steps) - set(STEPS):
        parser.error(f"there is no step {unknown.pop()}; there are {', '.join(STEPS)}")
    options.logs.mkdir(parents=True, exist_ok=True)

    with tempfile.TemporaryDirectory() as cache:
        libraries = os.pathsep.join(filter(None, [str(BUNDLE / "system"), os.environ.get("LD_LIBRARY_PATH")]))
        os.environ.update(LD_LIBRARY_PATH=libraries, TENON_CACHE_DIR=cache, TENON_BUILD=str(BUNDLE / "build"))
        os.environ.update(TENON_PROBE_TIMEOUT="60", PYTHONUNBUFFERED="1", OPENBLAS_NUM_THREADS="1")
        device = find_device(options.device)
        options.device = device["name"]
        others = {"cuda", "rocm", "opencl", "vulkan"} - {device["plugin"]}
        os.environ["TENON_IGNORE_PLUGINS"] = ",".join(others)
        with ThreadPoolExecutor(8) as pool:
            rows = list(pool.map(lambda job: perform(job, options), checks(options)))
        rows += [perform(job, options) for job in benchmarks(options)]

    print(f"\n{device['name']}: {device['description']}, {device['driver']}")
    for row in [["step", "outcome", "s", "result"], *rows]:
        print("{:<14}{:<11}{:>4}  {}".format(*row))
    return any(row[1] != "ok" for row in rows)


if __name__ == "__main__":
    sys.exit(main())
