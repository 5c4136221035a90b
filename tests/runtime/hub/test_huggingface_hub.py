"""One cache, shared with Hugging Face's own client; and a model from the real hub."""

import os
import sys
from pathlib import Path

import pytest

from support import program, run
from support.pulling import GGUF, NAME, sharded

pytestmark = pytest.mark.oracle


def their(expression, env):
    """Evaluates an expression in a new process, since the client reads the environment on import."""
    pytest.importorskip("huggingface_hub")
    return run(sys.executable, "-c", f"from huggingface_hub import *; print({expression})", env=env).stdout.strip()


def test_their_client_reads_our_cache(hub, pull):
    hub.add(NAME, sharded())
    path = pull.path()
    env = hub.env(pull.home)
    assert their(f"snapshot_download({NAME!r}, local_files_only=True)", env) == str(path)
    assert their("(info := scan_cache_dir()).warnings, len(info.repos)", env) == "[] 1"
    hub.requests.clear()
    assert their(f"snapshot_download({NAME!r})", env) == str(path)
    assert not [request for request in hub.asked("resolve") if request.method == "GET"]


@pytest.mark.parametrize("call", [f"snapshot_download({NAME!r})", f"hf_hub_download({NAME!r}, {GGUF!r})"])
def test_we_read_their_cache(hub, pull, call):
    if "snapshot" in call:
        hub.add(NAME, sharded())
    path = Path(their(call, hub.env(pull.home)))
    hub.requests.clear()
    assert pull.path("offline") == pull.path() == path
    assert not hub.asked("resolve")


def test_a_real_model_is_pulled_where_their_client_finds_it(tmp_path):
    name = "HuggingFaceTB/SmolLM2-135M-Instruct"
    endpoint = os.environ.get("HF_ENDPOINT", "https://huggingface.co")
    env = {"HF_HOME": tmp_path, "HF_HUB_CACHE": tmp_path / "hub", "HF_ENDPOINT": endpoint, "HF_HUB_OFFLINE": None}
    weights = Path(run(program("hub-pull"), name, env=env).stdout.strip()) / "model.safetensors"
    assert their(f"hf_hub_download({name!r}, {weights.name!r}, local_files_only=True)", env) == str(weights)
    assert run("sha256sum", weights).stdout.split()[0] == weights.resolve().name
    weights.resolve().unlink()
