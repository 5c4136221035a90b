"""Gets logits through the public API, from one plugin at a time, and says how close they must be."""

import functools
import json
import tempfile
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import pytest

from support import PLUGINS, program, run, tenon

CPU_PLUGINS = ["cpu-avx2", "cpu-baseline"]
ALL_PLUGINS = [*CPU_PLUGINS, "reference"]

# The largest distance() allowed, by the coarsest type on the way: that of the cache, or the 8-bit integers that a
# plugin may round activations to before it multiplies them by block weights.
TOLERANCES = {"f32": 1e-4, "f16": 4e-3, "bf16": 3e-2, "blocks": 6e-2}


def distance(logits, expected):
    """The root mean square of the error in the worst row, as a share of the spread of the expected logits."""
    assert np.shape(logits) == np.shape(expected)
    return float(np.sqrt(np.mean(np.square(logits - expected), axis=1)).max() / np.std(expected))


@contextmanager
def folder_with_only(*plugins):
    with tempfile.TemporaryDirectory() as folder:
        for file in [f"libtenon-{plugin}.so" for plugin in plugins]:
            if (PLUGINS / file).exists():
                Path(folder, file).symlink_to(PLUGINS / file)
        yield Path(folder)


@functools.cache
def _runs_here(plugin):
    with folder_with_only(plugin) as folder:
        listing = json.loads(tenon("devices", "--json", "--plugin-dir", folder).stdout)
    return any(device["plugin"] == plugin for device in listing["devices"])


def replay(
    model, calls, plugin="cpu-baseline", keys="f32", values=None, step=512, threads=1, gpu=None, layers=None
):
    """Returns the rows of logits that the calls ask for. A call is (tokens kept, new tokens, rows wanted).

    `gpu` names the plugin's device. With `layers` it takes that many, and the CPU the others.
    """
    if plugin == "cpu-avx2" and not _runs_here(plugin):
        pytest.skip("this machine has no AVX2")
    script = [number for kept, tokens, rows in calls for number in (kept, len(tokens), rows, *tokens)]
    device = gpu or ("Reference" if plugin == "reference" else "CPU")
    with folder_with_only(plugin, *["cpu-baseline"] * bool(layers)) as folder:
        arguments = [model, folder / "logits", folder, device, keys, values or keys, step, threads]
        arguments += [layers] if layers else []
        run(program("dump-logits"), *arguments, stdin=np.int32(script).tobytes())
        return np.fromfile(folder / "logits", np.float32).reshape(sum(rows for _, _, rows in calls), -1)


def logits(model, tokens, plugin="cpu-baseline", **options):
    """A row for each token."""
    return replay(model, [(0, tokens, len(tokens))], plugin, **options)
