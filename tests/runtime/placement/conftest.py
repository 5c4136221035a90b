import json

import pytest

from support import refusal, tenon
from support.mock_devices import MockDevices
from support.tiny_models import llama


@pytest.fixture(scope="package")
def model(tmp_path_factory):
    """Six layers of 120 KiB, each with 128 bytes of cache for a token, and an output layer of 65 KiB."""
    return llama(num_hidden_layers=6, max_position_embeddings=16384).write_gguf(
        tmp_path_factory.mktemp("fit") / "m.gguf"
    )


class Machine:
    """Runs commands on a model, with some mock devices beside the CPU."""

    def __init__(self, folder, model, *mocks, **options):
        self.model = model
        self.devices = MockDevices(folder, *mocks, **options)
        self.env = self.devices.env | {"TENON_CACHE_DIR": folder / "cache"}

    def _call(self, function, command, flags, env=None, **options):
        return function(
            command, "-m", self.model, *self.devices.flags, *flags, env=self.env | (env or {}), **options
        )

    def tenon(self, command, *flags, **options):
        return self._call(tenon, command, flags, **options)

    def refusal(self, *flags):
        return self._call(refusal, "run", ["-p", "hello", *flags])

    def plan(self, *flags, **options):
        """The plan, with its devices by name and what was said beside it."""
        result = self.tenon("plan", "--json", "-ub", 32, *flags, **options)
        plan = json.loads(result.stdout)
        return plan | {"devices": {device["name"]: device for device in plan["devices"]}, "said": result.stderr}

    def layers(self, *flags, **options):
        return {name: device["layers"] for name, device in self.plan(*flags, **options)["devices"].items()}

    def run(self, *flags, **options):
        fixed = ["-p", "hello, hello there", "-n", 30, "--temp", 0, "--ignore-eos", "-ctk", "f32", "-ctv", "f32"]
        return self.tenon("run", *fixed, *flags, **options)


@pytest.fixture
def machine(tmp_path, model):
    return lambda *mocks, model=model, **options: Machine(tmp_path, model, *mocks, **options)


@pytest.fixture
def right_text(machine):
    text = machine().run("-dev", "Reference", "-c", 64).stdout
    assert len(set(text)) > 5
    return text
