"""What the tests of runtime/hub share: a repository to pull, and a driver for the hub-pull program."""

import json
import random
from pathlib import Path

from support import program, run
from support.mock_hub import blob_name

NAME = "owner/repo"
GGUF = "model-Q4_K_M.gguf"
DATA = random.Random(1).randbytes(300_000)
SHARDS = ["model-00001-of-00002.safetensors", "model-00002-of-00002.safetensors"]
INDEX = "model.safetensors.index.json"
METADATA = [
    "config.json",
    "generation_config.json",
    "tokenizer.json",
    "tokenizer_config.json",
    "special_tokens_map.json",
    "chat_template.jinja",
    "chat_template.json",
    "additional_chat_templates/tool_use.jinja",
]


def files_named(*paths):
    return {path: f"the bytes of {path}".encode() for path in paths}


def sharded(shards=SHARDS):
    weight_map = {f"tensor{i}": shard for i, shard in enumerate(shards * 2)}
    return {**files_named(*METADATA, *SHARDS), INDEX: json.dumps({"weight_map": weight_map}).encode()}


def lines(result, kind):
    return [line.removeprefix(f"{kind}: ") for line in result.stderr.splitlines() if line.startswith(f"{kind}: ")]


class Puller:
    """Pulls from `hub` into a cache under `home`. Keyword arguments in capitals set environment variables."""

    def __init__(self, hub, home):
        self.hub = hub
        self.home = home
        self.folder = home / "hub" / "models--owner--repo"
        self.blob = self.folder / "blobs" / blob_name(GGUF, DATA)
        self.part = self.blob.with_suffix(".incomplete")

    def run(self, *arguments, name=NAME, status=0, **env):
        return run(program("hub-pull"), name, *arguments, status=status, env={**self.hub.env(self.home), **env})

    def path(self, *arguments, **options):
        return Path(self.run(*arguments, **options).stdout.rstrip("\n"))

    def refusal(self, *arguments, **options):
        """The status, a space, and the message."""
        result = self.run(*arguments, status=1, **options)
        [message] = lines(result, "error")
        assert result.stdout == ""
        return message

    def leave_part(self, data):
        self.part.parent.mkdir(parents=True)
        self.part.write_bytes(data)

    def snapshot_files(self):
        [snapshot] = (self.folder / "snapshots").iterdir()
        return {
            str(path.relative_to(snapshot)): path.read_bytes() for path in snapshot.rglob("*") if path.is_file()
        }
