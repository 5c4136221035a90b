"""`tenon pull` and -hf, against a hub on loopback."""

import json
from pathlib import Path

import pytest

from support import refusal, tenon
from support.mock_hub import MockHub
from support.tiny_models import gpt2, llama

GREEDY = ["-p", "hello", "-n", 8, "--temp", 0, "--ignore-eos"]


@pytest.fixture
def files(tmp_path):
    kinds = ["Q8_0", "Q4_0"]
    return {f"m-{kind}.gguf": llama().write_gguf(tmp_path / f"m-{kind}.gguf", kind).read_bytes() for kind in kinds}


@pytest.fixture
def hub(files):
    with MockHub() as started:
        started.add("owner/repo", files)
        yield started


@pytest.fixture
def env(hub, tmp_path):
    return hub.env(tmp_path / "home")


@pytest.mark.parametrize("call", ["owner/repo:q8_0", "-hf owner/repo:Q8_0", "owner/repo -hff m-Q8_0.gguf"])
def test_pull_prints_only_the_path_in_the_cache(files, env, call):
    [line] = tenon("pull", *call.split(), env=env).stdout.splitlines()
    assert Path(line).is_relative_to(env["HF_HOME"] / "hub" / "models--owner--repo" / "snapshots")
    assert Path(line).read_bytes() == files["m-Q8_0.gguf"]


def test_hf_runs_a_model_and_then_needs_no_hub(hub, env, tmp_path):
    expected = tenon("run", "-m", tmp_path / "m-Q4_0.gguf", *GREEDY).stdout
    call = ["run", "-hf", "owner/repo:Q4_0", *GREEDY]
    assert tenon(*call, env=env).stdout == expected
    hub.requests.clear()
    assert tenon(*call, "--offline", env=env).stdout == expected
    assert tenon(*call, env=env | {"HF_HUB_OFFLINE": 1}).stdout == expected
    assert hub.requests == []


def test_hf_takes_a_repository_of_sharded_safetensors(hub, env, tmp_path):
    folder = gpt2().write_folder(tmp_path / "folder", shards=2)
    hub.add("owner/folder", {file.name: file.read_bytes() for file in folder.iterdir()})
    assert (
        tenon("run", "-hf", "owner/folder", *GREEDY, env=env).stdout == tenon("run", "-m", folder, *GREEDY).stdout
    )
    assert tenon("tokenize", "-hf", "owner/folder", "-p", "he", "--json", env=env).stdout == "[256]\n"
    assert json.loads(tenon("inspect", "-hf", "owner/folder", "--json", env=env).stdout)["files"] == 2


def test_a_private_repository_needs_a_token(hub, files, env):
    hub.add("owner/private", files, token="hf_test")
    assert "HF_TOKEN" in refusal("pull", "owner/private:Q8_0", env=env)
    result = tenon("pull", "owner/private:Q8_0", "-hft", "hf_test", "-v", env=env)
    assert Path(result.stdout.strip()).name == "m-Q8_0.gguf"
    assert "hf_test" not in result.stderr


@pytest.mark.parametrize(
    ("call", "cause"),
    [("owner/absent", "owner/absent"), ("owner/repo:Q2_K", "Q8_0"), ("owner/repo --offline", "offline")],
)
def test_what_cannot_be_pulled_is_explained(env, call, cause):
    assert cause in refusal("pull", *call.split(), env=env)


def test_a_damaged_download_is_not_run(hub, files, env):
    hub.fault("/storage/", body=bytes(len(files["m-Q8_0.gguf"])))
    assert "checksum" in refusal("run", "-hf", "owner/repo:Q8_0", *GREEDY, env=env)
