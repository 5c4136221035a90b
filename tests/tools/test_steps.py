"""What passes between the host and a device in a step, as --trace and the mock device tell it."""

import json

import pytest

from support import tenon
from support.mock_devices import MockDevices
from support.tiny_models import VOCABULARY_SIZE, llama

RANKED_BYTES = 2 * 64 * 4
ROW_BYTES = VOCABULARY_SIZE * 4


def traced(folder, command, *flags):
    """The output, and each step as (graph, bytes uploaded, bytes downloaded), with one entry for each transfer."""
    devices = MockDevices(folder, "")
    result = tenon(command, *devices.flags, "-dev", "Mock0", "--trace", folder / "trace", *flags, env=devices.env)
    steps, uploads = [], []
    for event in json.loads((folder / "trace").read_text())["traceEvents"]:
        if event["name"] == "upload":
            uploads.append(event["args"]["bytes"])
        elif event["name"] == "run":
            steps.append((event["args"]["graph"], uploads, []))
            uploads = []
        elif event["name"] == "download":
            steps[-1][2].append(event["args"]["bytes"])
    assert devices.sessions()
    return result.stdout, steps


def run_flags(model, *more):
    return ["-m", model, "-p", "abc, " * 8, "-n", 12, "-s", 5, "--ignore-eos", *more]


def test_a_token_takes_one_small_upload_one_run_and_one_small_download(tiny_llama, tmp_path):
    _, steps = traced(tmp_path, "run", *run_flags(tiny_llama, "-ub", 16))
    assert [graph for graph, _, _ in steps] == [1] * 3 + [0] * 11
    assert [downloads for _, _, downloads in steps] == [[]] * 2 + [[RANKED_BYTES]] * 12
    assert all(len(uploads) == 1 and uploads[0] < 4096 for _, uploads, _ in steps)


@pytest.mark.parametrize(
    ("settings", "ranked"),
    [
        ("--temp 0", True),
        ("--temp 3 --top-p 1 --min-p 0", True),
        ("--temp 3 --repeat-penalty 1.5 --repeat-last-n 16 --presence-penalty 2 -l 104-3", True),
        ("--temp 3 --top-k 0", False),
        ("--temp 0 -l 104+9", False),
        ("--temp 0 --presence-penalty -9", False),
    ],
)
def test_the_device_ranks_whenever_that_gives_the_tokens_of_whole_rows(tiny_llama, tmp_path, settings, ranked):
    text, steps = traced(tmp_path, "run", *run_flags(tiny_llama, *settings.split()))
    assert all((downloads == [ROW_BYTES]) != ranked for _, _, downloads in steps)
    # A bias that is too small to change any logit is still one that raises.
    expected, steps = traced(tmp_path, "run", *run_flags(tiny_llama, *settings.split(), "-l", "0+1e-30"))
    assert all(downloads == [ROW_BYTES] for _, _, downloads in steps)
    assert text == expected != ""


def test_32_requests_decode_in_the_graph_for_32_tokens(tmp_path):
    model = llama(num_hidden_layers=1).write_gguf(tmp_path / "model.gguf")
    flags = ["-m", model, "-np", 32, "-p", 2, "-n", 3, "-r", 1]
    plan = json.loads(tenon("plan", "-m", model, "-np", 32, "--json").stdout)
    assert [step["most_tokens"] for step in plan["steps"]] == [1, 16, 32, 64, 128, 512]
    _, steps = traced(tmp_path, "bench", *flags)
    for graph, uploads, downloads in steps[-3:]:
        assert (graph, len(uploads), downloads) == (2, 1, [32 * RANKED_BYTES])


@pytest.mark.parametrize("flags", [[], ["--deterministic"]])
def test_deterministic_reaches_the_device(tiny_llama, tmp_path, flags):
    devices = MockDevices(tmp_path, "")
    tenon("run", *run_flags(tiny_llama, *flags), *devices.flags, env=devices.env)
    assert devices.sessions()[-1]["deterministic"] == bool(flags)
