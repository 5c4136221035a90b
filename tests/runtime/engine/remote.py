"""A context in a process of its own, through the public API. driver.h has the protocol."""

import json
import os
import subprocess
from contextlib import contextmanager
from types import SimpleNamespace

import numpy as np
import pytest

from support import program
from support.mock_devices import MOCK
from support.tiny_models import VOCABULARY_SIZE

INVALID, UNSUPPORTED, DEVICE_LOST, CANCELLED, NOT_FOUND, IO, FORMAT, FULL = 1, 2, 6, 7, 8, 9, 10, 11
TAKES_EMBEDDINGS, GIVES_EMBEDDINGS = 16, 32
ALL, NO_END = 2**32 - 1, 2**31 - 1
PAGE = 32
# Paged, windowed, recurrent, and their mixes.
EACH_KIND = ["llama", "mistral", "mamba", "gemma2", "lfm2"]


class Failure(Exception):
    def __init__(self, status, message):
        super().__init__(f"status {status}: {message}")
        self.status, self.message = status, message


@contextmanager
def fails(status, words=""):
    with pytest.raises(Failure) as caught:
        yield
    assert (caught.value.status, words in caught.value.message) == (status, True), caught.value


class Context:
    """Its options are those of tn_context_options. `mock` is the settings of mock devices, which it then uses."""

    def __init__(self, mock=None, launch=lambda driver: [driver]):
        self.mock = mock
        env = {"ASAN_OPTIONS": "exitcode=99", **os.environ, **({} if mock is None else {"TENON_MOCK": mock})}
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
        self.process = subprocess.Popen(launch(program("context-driver")), env=env, **pipes)

    def create(self, model, **options):
        usual = {"context_length": 512, "sequence_count": 4, "thread_count": 1, "step_tokens": 64}
        usual |= {"key_type": "f32", "value_type": "f32"}
        usual |= {"devices": "CPU"} if self.mock is None else {"plugin": MOCK}
        self.call("create", model=model, **usual | options)
        self.output_width = self.info().output_width
        return self

    def close(self):
        self.process.communicate()
        assert self.process.returncode == 0

    def call(self, call, data=b"", **arguments):
        line = json.dumps({"call": call, "bytes": len(data), **arguments}, default=_plain)
        self.process.stdin.write(line.encode() + b"\n" + data)
        self.process.stdin.flush()
        reply = SimpleNamespace(**json.loads(self.process.stdout.readline()))
        reply.data = self.process.stdout.read(reply.bytes)
        if reply.status:
            raise Failure(reply.status, reply.message)
        return reply

    def info(self):
        return self.call("info")

    def decode(self, tokens, sequences=0, outputs=None, **options):
        """Rows of logits; by default that of the last token. `tokens` may be rows of embeddings."""
        reply = self.submit(tokens, sequences, [len(tokens) - 1] if outputs is None else outputs, **options)
        return np.frombuffer(reply.data, np.float32).reshape(-1, self.output_width)

    def submit(self, tokens, sequences, outputs, whole=1, **options):
        given = {"data": np.float32(tokens).tobytes()} if np.ndim(tokens) == 2 else {"tokens": tokens}
        sequences = [sequences] * len(tokens) if np.isscalar(sequences) else sequences
        wanted = {"outputs": outputs, "output_count": len(outputs), "whole": whole}
        return self.call("decode", count=len(tokens), sequences=sequences, **given, **wanted, **options)

    def cost(self, tokens, sequences=0, **options):
        """The logits, and how many tokens were computed for them."""
        before = self.info().computed_tokens
        return self.decode(tokens, sequences, **options), self.info().computed_tokens - before

    def sequence(self, sequence):
        """Its tokens, how many are plain, and its first and last position."""
        reply = self.call("sequence", sequence=sequence)
        return np.frombuffer(reply.data, np.int32).tolist(), reply.plain_count, reply.first, reply.last

    def clear(self, sequence=ALL, salt=0):
        self.call("clear", sequence=sequence, salt=salt)

    def copy(self, sequence, to):
        self.call("copy", sequence=sequence, to=to)

    def remove(self, sequence, first, end=NO_END):
        self.call("remove", sequence=sequence, first=first, end=end)

    def shift(self, sequence, first, end, by):
        self.call("shift", sequence=sequence, first=first, end=end, by=by)

    def divide(self, sequence, first, end, by):
        self.call("divide", sequence=sequence, first=first, end=end, by=by)

    def save(self, sequence=ALL):
        return self.call("save", sequence=sequence).data

    def restore(self, data, sequence=ALL):
        self.call("restore", data, sequence=sequence)


def _plain(value):
    if isinstance(value, range):
        return list(value)
    return value.tolist() if isinstance(value, np.generic | np.ndarray) else str(value)


class Recomputer:
    """Gives the logits of plain tokens, computed in one sequence and from nothing."""

    def __init__(self, context):
        self.context, self.salt = context, 0

    def __call__(self, tokens, outputs=None):
        self.salt += 1
        self.context.clear(salt=self.salt)
        logits, cost = self.context.cost(tokens, outputs=outputs)
        assert cost == len(tokens)
        return logits


def text(seed, count):
    return np.random.default_rng(seed).integers(VOCABULARY_SIZE, size=count).tolist()
