"""Several ranks must give what one process gives."""

import json

import numpy as np
import pytest
from plugins.gpu.conftest import pocl  # noqa: F401
from plugins.mpi.ranks import REPLY, is_mpich, job, launch, reply, served
from runtime.engine.remote import Context, text
from runtime.models.harness import TOLERANCES, distance
from tools.serve.serving import read

from support import TENON, run, tenon
from support.mock_devices import MockDevices
from support.tiny_models import FAMILIES, VOCABULARY_SIZE, llama, wide

HYBRID = {"num_hidden_layers": 4, "layer_types": ["mamba", "attention", "mamba", "attention"]}
KINDS = {"llama": {"num_hidden_layers": 4}, "qwen3moe": {"num_hidden_layers": 3}, "granitehybrid": HYBRID}


def converse(context, folder):
    """A prompt in several steps, single tokens, many sequences at once, and each chore of memory."""
    rows = [context.decode(text(1, 150), outputs=range(0, 150, 7))]
    rows += [context.decode([token]) for token in text(2, 3)]
    rows += [context.decode(text(3, 48), [*range(1, 25)] * 2, range(24, 48))]
    rows += [context.decode(text(4, 24), range(1, 25), range(24))]
    context.copy(0, 25)
    # Through a file, as MPICH's launcher passes on only 64 KiB of input at a time.
    context.call("save_file", sequence=3, path=folder / "state")
    context.call("restore_file", sequence=26, path=folder / "state")
    return np.concatenate([*rows, context.decode(text(5, 3), [0, 25, 26], range(3))])


def logits_over(count, path, **options):
    """Returns them with the devices that did any work."""
    context = (
        Context(launch=lambda driver: launch([driver], *[[TENON, "devices"]] * (count - 1)))
        if count > 1
        else Context()
    )
    try:
        context.create(path, **{"devices": "", "sequence_count": 27, "context_length": 2048} | options)
        return converse(context, path.parent), [name for name, _ in context.info().devices]
    finally:
        context.close()


@pytest.mark.parametrize("count", [2, 3])
@pytest.mark.parametrize("family", KINDS)
def test_ranks_give_the_bits_of_one_process(tmp_path, family, count):
    path = wide(family, **KINDS[family]).write_gguf(tmp_path / "m.gguf", "Q4_K")
    expected, _ = logits_over(1, path, key_type="f16", value_type="q8_0")
    logits, devices = logits_over(count, path, key_type="f16", value_type="q8_0")
    assert devices == ["CPU", "rank1:CPU", "rank2:CPU"][:count]
    assert np.isfinite(expected).all() and len(np.unique(expected)) > expected.size // 2
    assert logits.tobytes() == expected.tobytes()


@pytest.mark.slow
@pytest.mark.parametrize("family", sorted(set(FAMILIES) - {"bert"}))
def test_every_family_gives_the_bits_of_one_process_from_a_folder(tmp_path, family):
    path = FAMILIES[family]().write_folder(tmp_path / "model", "BF16")
    logits, devices = logits_over(3, path, devices="rank1:CPU,rank2:CPU")
    assert "rank1:CPU" in devices
    assert logits.tobytes() == logits_over(1, path)[0].tobytes()


@pytest.mark.usefixtures("pocl")
def test_a_worker_serves_an_opencl_device(model):
    def compute(context, device):
        try:
            context.create(model, devices=device, gpu_layers="3")
            assert [name for name, _ in context.info().devices] == [*{device: 0, "CPU": 0}]
            return np.concatenate([context.decode(text(1, 20), outputs=[9, 19]), context.decode([7])])
        finally:
            context.close()

    logits = compute(Context(launch=lambda driver: launch([driver], [TENON, "devices"])), "rank1:OpenCL0")
    assert distance(logits, compute(Context(), "CPU")) < TOLERANCES["f32"]


@pytest.mark.slow
def test_a_worker_keeps_the_rules_of_the_abi_with_its_own_devices(tmp_path, model):
    exact = [*REPLY, "-m", model, "-ctk", "f32", "-ctv", "f32", "-ub", 4]
    mocks = MockDevices(tmp_path, "decline=ACTIVATE", "async=0")
    result = job(2, "run", *exact, *mocks.flags, "-dev", "rank1:Mock0,rank1:Mock1", env=mocks.env)
    assert reply(result) == reply(tenon("run", *exact, "-dev", "Reference"))
    assert "(rank1:Mock0: it was told to decline ACTIVATE)" in result.stderr
    assert mocks.total("Mock0", "runs") >= 30 <= mocks.total("Mock1", "runs")


@pytest.mark.slow
def test_perplexity_is_that_of_one_process(tmp_path, model):
    (tmp_path / "text").write_text("The quick brown fox jumps over the lazy dog. " * 8)
    arguments = ["perplexity", "-m", model, "-f", tmp_path / "text", "-c", 64, "-t", 1, "--json"]
    assert json.loads(job(3, *arguments).stdout) == json.loads(tenon(*arguments).stdout)


@pytest.mark.slow
def test_only_rank_0_serves_and_the_job_ends_well_when_it_is_stopped(tmp_path, model, right_text):
    with served(tmp_path, 3, "-m", model, "-c", 256) as server:
        body = {"prompt": REPLY[1], "n_predict": 30, "temperature": 0, "ignore_eos": True}
        content = server.post("/completion", **body)["content"]
        run("sh", "-c", 'kill -TERM "$@"', "kill", *reversed(server.ranks))
        assert server.process.wait(120) == 0, server.log
    assert content.rstrip("\n") == right_text.encode(errors="surrogateescape").decode(errors="replace")
    assert server.log.count("listening on") == 1
    assert "rank2:CPU (mpi): layers: 0-1" in server.log


@pytest.mark.slow
def test_a_server_finishes_its_reply_when_the_launcher_is_stopped(tmp_path, model):
    if not is_mpich():
        pytest.skip("Open MPI's launcher kills its ranks after a second")
    with served(tmp_path, 3, "-m", model, "-c", 256, "--drain-timeout", 300) as server:
        connection = server.send(
            "/completion", {"prompt": "a", "n_predict": 100, "ignore_eos": True, "stream": True}
        )
        response = connection.getresponse()
        server.process.terminate()
        assert read(connection, response).events[-1]["tokens_predicted"] == 100
        assert server.process.wait(120) == 0, server.log


@pytest.mark.slow
def test_what_is_larger_than_a_message_travels_in_pieces(tmp_path):
    path = llama(num_hidden_layers=1, vocab_size=200 * VOCABULARY_SIZE).write_folder(tmp_path / "model")
    options = {"devices": "rank1:CPU", "step_outputs": 64, "step_tokens": 64}
    rows = []
    for context in [Context(launch=lambda driver: launch([driver], [TENON, "devices"])), Context()]:
        rows.append(context.create(path, **options).decode(text(1, 64), outputs=range(64)))
        context.close()
        options["devices"] = "CPU"
    assert rows[0].nbytes > 8 << 20
    assert rows[0].tobytes() == rows[1].tobytes()
