import functools
from types import SimpleNamespace

import pytest
from runtime.engine.remote import Context, Recomputer

from support import tiny_models

SMALLER = {"gemma3": {"num_hidden_layers": 2, "sliding_window_pattern": 2}}


@pytest.fixture(scope="session")
def tiny(tmp_path_factory):
    """Gives a family's model and its folder. `wide` is the size of its heads, for caches of blocks."""

    @functools.cache
    def make(family, wide=None, **changes):
        changes = SMALLER.get(family, {}) | changes
        model = tiny_models.wide(family, wide, **changes) if wide else getattr(tiny_models, family)(**changes)
        return SimpleNamespace(model=model, path=model.write_folder(tmp_path_factory.mktemp(family)))

    return make


@pytest.fixture
def start(tiny):
    """Starts a context for a family, or for what `tiny` gave. Its process must end cleanly."""
    started = []

    def make(subject, mock=None, **options):
        started.append(Context(mock))
        return started[-1].create((tiny(subject) if isinstance(subject, str) else subject).path, **options)

    yield make
    for context in started:
        context.close()


@pytest.fixture
def recomputer(start):
    return lambda subject, **options: Recomputer(
        start(subject, **{"context_length": 4096, "sequence_count": 1, "step_tokens": 512} | options)
    )
