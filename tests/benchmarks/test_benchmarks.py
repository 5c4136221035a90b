"""The benchmarks' arithmetic and tables. No test here looks at a measured speed."""

import sys
from xml.etree import ElementTree

import pytest

from support import ROOT, TENON, run
from support.toolchain import setting

TINY = ["--shape", "tiny", "--types", "Q4_0", "-t", 1]
# Stands in for either program: it notes its turn, and reports the next of its rates.
STAND_IN = """#!{python}
import json, pathlib
log = pathlib.Path(__file__).with_name("turns")
before = log.read_text()
log.write_text(before + "{letter}")
rate = {rates}[before.count("{letter}")]
common = dict(plugin="cpu-x", bandwidth_share=rate / 100, compute_share=None, limit_bytes_per_second=4e10,
              limit_int8_per_second=0, limit_float_per_second=0)
print(json.dumps([dict(common, n_prompt=512, n_gen=0, avg_ts=rate * 4),
                  dict(common, n_prompt=0, n_gen=128, avg_ts=rate)]))
"""


def benchmark(name, *arguments, **options):
    return run(sys.executable, "-B", ROOT / "benchmarks" / name, *arguments, **options)


def rows(result):
    lines = [line for line in result.stdout.splitlines() if line.startswith("|")]
    return [[cell.strip() for cell in line.split("|")[1:-1]] for line in lines[2:]]


def test_the_cluster_model_gives_what_its_formulas_do():
    table = rows(benchmark("cluster.py", "-", "--project"))
    prompt, reply = table[4:6]
    assert prompt[:2] == ["670B on 8 GPUs", "pp8192"]
    # Without a link: 16 steps through 8 stages take 23 turns.
    assert float(prompt[5]) == pytest.approx(150e12 / 74e9 * 8 * 16 / 23, abs=1)
    # At 1 Gbit/s a row of 7,168 floats takes a quarter of a millisecond, and crosses 14 times.
    assert float(reply[2]) == pytest.approx(1000 / (11 * 135 / 128 + 14 * (0.25 + 0.1)), abs=0.1)


def test_compare_takes_turns_and_reports_medians_and_the_ratio_to_the_best_peer(tmp_path):
    for letter, rates in [("t", [30, 90, 20]), ("p", [10, 20, 40]), ("s", [50, 5, 5])]:
        (tmp_path / letter).write_text(STAND_IN.format(python=sys.executable, letter=letter, rates=rates))
        (tmp_path / letter).chmod(0o755)
    (tmp_path / "turns").touch()
    (tmp_path / "tiny-Q4_0.gguf").touch()
    peers = [f"slow={tmp_path / 's'} -x", f"best={tmp_path / 'p'}"]
    result = benchmark("compare.py", tmp_path / "t", *peers, *TINY, "--models", tmp_path, "--rounds", 3)
    assert (tmp_path / "turns").read_text() == "tsppsttsp"
    assert rows(result) == [
        ["Q4_0", "pp512", "120.0", "20.0", "80.0", "1.50", "0.50 to 4.50", "30%", ""],
        ["Q4_0", "tg128", "30.0", "5.0", "20.0", "1.50", "0.50 to 4.50", "30%", ""],
    ]
    chart = ElementTree.fromstring(benchmark("chart.py", stdin=result.stdout.encode()).stdout)
    bars = [float(bar.get("width")) for bar in chart.iterfind(".//{*}g/{*}rect")]
    assert [width / bars[0] for width in bars] == pytest.approx([1, 1 / 6, 2 / 3] * 2, abs=0.01)


def test_batched_sets_tenons_rates_beside_the_peers(tmp_path):
    peer = tmp_path / "peer"
    peer.write_text('#!/bin/sh\necho "$@" > "$0.flags"\necho \'\n{"speed_pp": 8, "speed_tg": 0.5}\'\n')
    peer.chmod(0o755)
    prompts, replies = rows(benchmark("batched.py", TENON, peer, *TINY, "-np", 3, "-n", 2, "--rounds", 1))
    assert "-npp 32 -ntg 2 -npl 3 -c 102 -t 1" in (tmp_path / "peer.flags").read_text()
    for row, test, rate in (prompts, "pp32", 8), (replies, "tg2", 0.5):
        assert (row[:3], float(row[4])) == (["Q4_0", "3", test], rate)
        assert float(row[5]) == pytest.approx(float(row[3]) / rate, abs=0.11)


def test_memory_weighs_a_run_against_the_allowance():
    if setting("TENON_SANITIZE"):
        pytest.skip("a sanitizer's own memory would count")
    [row] = rows(benchmark("memory.py", TENON, *TINY, "-p", 250, "-n", 2))
    # 5.0 million weights of 4.5 bits, and 252 tokens of 8 layers x 2 x 128 halves.
    assert row[:4] == ["Q4_0", "3", "1", "104"]
    assert 3 <= int(row[4]) <= 104


def test_a_program_that_fails_ends_a_benchmark_with_its_message():
    result = benchmark("memory.py", TENON, "--shape", "enormous", status=1)
    assert "tenon: error: " in result.stderr
    assert "Traceback" not in result.stderr
