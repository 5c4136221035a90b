"""The form of `tenon bench`'s results. No test depends on a speed."""

import json
import statistics

import pytest

from support import refusal, tenon
from support.tiny_models import gpt2


def test_json_has_llama_bench_s_fields_for_each_test():
    options = "--shape tiny --type q4_0 -p 4,8 -n 2 -d 0,16 -t 1 -r 3 -dev CPU -o json"
    results = json.loads(tenon("bench", *options.split()).stdout)
    assert [(result["n_prompt"], result["n_gen"], result["n_depth"]) for result in results] == [
        (prompt, generated, depth) for depth in (0, 16) for prompt, generated in [(4, 0), (8, 0), (0, 2)]
    ]
    for result in results:
        assert (result["n_threads"], len(result["samples_ts"])) == (1, 3)
        assert result["avg_ts"] == pytest.approx(statistics.mean(result["samples_ts"]))
        rounding = 1e-8 * result["avg_ts"]  # the samples have ten digits, and may be nearly equal
        assert result["stddev_ts"] == pytest.approx(statistics.stdev(result["samples_ts"]), abs=rounding)
        assert result["bandwidth_share"] == pytest.approx(
            result["bytes_per_second"] / result["limit_bytes_per_second"]
        )
    # A generated token takes a multiplication and an addition for each weight but the norms and embeddings.
    weights = 256 * (8 * (2 * 256 + 2 * 128 + 3 * 512) + 512)
    assert results[2]["operations_per_second"] == pytest.approx(2 * weights * results[2]["avg_ts"])


def test_the_default_is_a_markdown_table(tiny_llama):
    table = tenon("bench", "-m", tiny_llama, "-p", 8, "-n", 2, "-d", 4, "-t", 1, "-r", 1).stdout
    heading, _, *rows = [[cell.strip() for cell in line.split("|")[1:-1]] for line in table.splitlines()]
    assert {"tokens/s", "GB/s", "GOP/s"} < set(heading)
    assert [(row[0], len(row)) for row in rows] == [("pp8 @ d4", len(heading)), ("tg2 @ d4", len(heading))]


def test_a_saved_shape_is_a_model_that_runs(tmp_path):
    path = tmp_path / "tiny.gguf"
    assert tenon("bench", "--shape", "tiny", "--save", path).stdout == ""
    assert list(tmp_path.iterdir()) == [path]
    tensors = json.loads(tenon("inspect", path, "--json").stdout)["tensors"]
    assert {tensor["type"] for tensor in tensors} == {"F32", "Q4_K", "Q6_K"}
    assert tenon("run", "-m", path, "-p", "hello", "-n", 8, "-s", 1, "--ignore-eos").stdout != ""


def test_what_cannot_be_measured_or_saved_is_explained(tmp_path):
    assert "llama-3.2-1b" in refusal("bench", "--shape", "huge")
    assert "Q4_K_M" in refusal("bench", "--shape", "tiny", "--type", "Q9")
    assert "absent/tiny.gguf" in refusal("bench", "--shape", "tiny", "--save", tmp_path / "absent" / "tiny.gguf")
    assert "context of 600 tokens" in refusal("bench", "-m", gpt2().write_folder(tmp_path), "-p", 500, "-d", 100)


def test_requests_are_timed_together_and_hold_a_common_prefix_once(tiny_llama):
    options = "-np 1,16 -d 2000 -p 16 -n 4 -t 1 -r 1 -dev CPU -o json"
    alone, many = json.loads(tenon("bench", "-m", tiny_llama, *options.split()).stdout)
    assert [(each["n_parallel"], each["n_depth"], each["n_gen"]) for each in (alone, many)] == [
        (1, 2000, 4),
        (16, 2000, 4),
    ]
    assert alone["prefill_computed"] == alone["prefill_held"] == 2016
    # Pages hold 32 tokens, so 1,984 are shared. Each request has a page of its own, and may begin another.
    assert 1984 + 16 * 32 <= many["prefill_computed"] <= many["prefill_held"] <= 1984 + 16 * 64
    assert many["avg_ts"] > 0 and many["prefill_ts"] > 0


def test_the_table_of_requests_has_a_row_for_each_count(tiny_llama):
    table = tenon("bench", "-m", tiny_llama, "-np", "1,8,40", "-p", 40, "-n", 2, "-ub", 16, "-r", 1).stdout
    heading, _, *rows = [[cell.strip() for cell in line.split("|")[1:-1]] for line in table.splitlines()]
    assert [(row[0], len(row)) for row in rows] == [(count, len(heading)) for count in ("1", "8", "40")]
    assert "needs a -p or a -d" in tenon("bench", "-m", tiny_llama, "-np", 2, "-p", 0, status=2).stderr
