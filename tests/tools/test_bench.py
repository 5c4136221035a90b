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
        assert result["stddev_ts"] == pytest.approx(statistics.stdev(result["samples_ts"]))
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
