"""Random calls on a few sequences in a small context, on every kind of memory and under faults.

After each call every sequence is what the oracle says. All logits are the oracle's, which makes the same edits to a
memory of its own, and those of a plain sequence have the very bits of computing it from nothing.
"""

from collections import Counter

import numpy as np
import pytest
from runtime.engine.oracle import Memory, Oracle
from runtime.engine.remote import ALL, CANCELLED, DEVICE_LOST, FULL, INVALID, IO, NO_END, UNSUPPORTED, Failure
from runtime.models.harness import distance

from support.tiny_models import VOCABULARY_SIZE

SEQUENCES, LENGTH = 4, 448
KINDS = {
    "llama": {"paged"},
    "mistral": {"windowed"},
    "gemma2": {"paged", "windowed"},
    "gemma3": {"paged", "windowed"},
    "mamba": {"recurrent"},
    "lfm2": {"paged", "recurrent"},
}
WEIGHTS = {
    "append": 12, "cancel": 1, "truncate": 4, "remove": 2, "shift": 2, "divide": 1, "copy": 2, "keep": 0.3,
    "clear": 2, "save": 1.5, "restore": 1.5,
}  # fmt: skip


class Walk:
    """`held` has the oracle's memory of each sequence, or None for one that a fault has taken."""

    def __init__(self, context, model, kinds, seed, recompute=None):
        self.context, self.oracle, self.kinds, self.recompute = context, Oracle(model), kinds, recompute
        self.random = np.random.default_rng(seed)
        # Texts that part from one another now and then, for the prefix cache to find.
        self.texts = np.tile(self.random.integers(VOCABULARY_SIZE, size=LENGTH), (3, 1))
        self.texts[1, 70], self.texts[2, 130] = 1, 2
        self.held = [Memory() for _ in range(SEQUENCES)]
        self.saved = []
        self.tally = Counter()

    def run(self, count):
        shares = np.array(list(WEIGHTS.values())) / sum(WEIGHTS.values())
        for name in self.random.choice(list(WEIGHTS), count, p=shares):
            self.allowed, self.touched = set(), []
            sequence = int(self.random.integers(SEQUENCES))
            try:
                getattr(self, "clear" if self.held[sequence] is None else name)(sequence)
                self.tally[name] += 1
            except Failure as failure:
                self.excuse(name, failure)
            for sequence, memory in enumerate(self.held):
                self.compare(sequence, memory)
        self.context.clear()
        assert self.context.info().used_tokens == 0
        return self.tally

    def excuse(self, name, failure):
        faults = {IO, DEVICE_LOST} if self.context.mock else set()
        assert failure.status in self.allowed | faults, f"{name}: {failure}"
        self.tally[name, failure.status] += 1
        if failure.status != IO:
            self.touched = []

    def compare(self, sequence, memory):
        try:
            assert memory is None or self.context.sequence(sequence) == memory.describe()
        except Failure as failure:
            # A device takes with it what is not plain, and so does a fault in the middle of an edit or a restore.
            assert failure.status == DEVICE_LOST
            assert sequence in self.touched or ("die" in self.context.mock and memory.plain_count < len(memory))
            self.held[sequence] = None
            self.tally["lost"] += 1

    def needs(self, more):
        """Only tokens past the length of the context may be refused, or those that crowd a window."""
        held = [memory for memory in self.held if memory]
        crowded = "windowed" in self.kinds and any(0 in np.diff(memory.positions) for memory in held)
        if crowded or sum(map(len, held)) + more > LENGTH:
            self.allowed.add(FULL)

    def new_tokens(self, memory):
        count = self.random.choice([1, 1, 2, 7, 31, 32, 33, 64, 100, 150])
        tokens = self.texts[self.random.integers(3), len(memory) : len(memory) + count]
        if len(tokens) == 0 or self.random.random() < 0.15:
            tokens = self.random.integers(VOCABULARY_SIZE, size=count)
        gaps = self.random.integers(1, 4, len(tokens)) if self.random.random() < 0.04 else np.ones_like(tokens)
        return tokens, memory.next_position - 1 + np.cumsum(gaps)

    def append(self, first, cancels=False):
        others = [s for s in range(SEQUENCES) if self.held[s] is not None and self.random.random() < 0.3]
        new = {sequence: self.new_tokens(self.held[sequence]) for sequence in {first, *others}}
        owners = self.random.permutation(np.concatenate([[s] * len(new[s][0]) for s in new]))
        tokens, positions = np.empty((2, len(owners)), int)
        for sequence in new:
            tokens[owners == sequence], positions[owners == sequence] = new[sequence]
        last = [np.flatnonzero(owners == sequence)[-1] for sequence in new]
        outputs = self.random.permutation(np.union1d(last, self.random.integers(len(owners), size=1)[::2]))
        self.needs(len(tokens))
        self.allowed |= {CANCELLED} if cancels else set()
        cancel_at = cancels * self.random.integers(1, len(tokens) + 1)
        logits, cost = self.context.cost(tokens, owners, outputs=outputs, positions=positions, cancel_at=cancel_at)
        assert not cancels
        self.tally["reuse"] += cost < len(tokens)
        self.tally["owed"] += cost > len(tokens)
        for sequence in new:
            before = len(self.held[sequence])
            memory, expected = self.oracle.decode(self.held[sequence], *new[sequence])
            self.held[sequence] = memory
            own = owners[outputs] == sequence
            rows = np.cumsum(owners == sequence)[outputs[own]] - 1
            assert distance(logits[own], expected[rows]) < 1e-3
            if self.recompute and memory.plain_count == len(memory):
                assert np.array_equal(logits[own], self.recompute(memory.tokens, before + rows))
            self.tally["edited logits"] += memory.plain_count < before

    def cancel(self, sequence):
        self.append(sequence, cancels=True)

    def some_range(self, memory):
        first, end = sorted(self.random.integers(memory.next_position + 2, size=2))
        first = max(end - 20, 0) if self.random.random() < 0.3 else first
        return int(first), int(end)

    def truncate(self, sequence):
        memory = self.held[sequence]
        starts = [*self.some_range(memory), memory.plain_count, max(memory.next_position - 3, 0)]
        self.remove(sequence, (self.random.choice(starts), NO_END))

    def remove(self, sequence, span=None):
        memory = self.held[sequence]
        span = span or self.some_range(memory)
        gone = memory.between(*span)
        rest = memory.without(gone)
        rewinds = gone.any() and gone[-1]
        impossible = "recurrent" in self.kinds and gone.any() and not (rewinds and rest.plain_count == len(rest))
        if impossible or ("windowed" in self.kinds and rewinds and rest.plain_count < len(rest)):
            self.allowed.add(UNSUPPORTED)
        self.edits(sequence)
        self.context.remove(sequence, *span)
        assert not impossible
        if "recurrent" in self.kinds and rewinds:
            rest = self.oracle.decode(Memory(), rest.tokens)[0] if rest else Memory()
        self.held[sequence] = rest

    def edits(self, sequence):
        self.needs(0)
        if self.held[sequence].plain_count < len(self.held[sequence]):
            self.touched = [sequence]

    def move(self, call, sequence, span, by, positions):
        memory = self.held[sequence]
        positions = np.where(memory.between(*span), positions, memory.positions)
        disordered = (np.diff(positions, prepend=0) < 0).any()
        self.allowed |= {INVALID} if disordered else {UNSUPPORTED} if "windowed" in self.kinds else set()
        self.edits(sequence)
        call(sequence, *span, by)
        assert not disordered
        self.held[sequence] = memory.moved(positions)

    def shift(self, sequence):
        """Mostly the tail, and then often just so far as to close the widest gap."""
        positions = self.held[sequence].positions
        first, end = self.some_range(self.held[sequence])
        by, gaps = self.random.integers(-3, 30), np.diff(positions, prepend=-1)
        if len(gaps) and gaps.max() > 1 and self.random.random() < 0.6:
            first, by = positions[gaps.argmax()], 1 - gaps.max()
        span = (first, max(first, end) if self.random.random() < 0.2 else NO_END)
        self.move(self.context.shift, sequence, span, by, positions + by)

    def divide(self, sequence):
        first, end = self.some_range(self.held[sequence])
        span, by = (first * (self.random.random() < 0.2), end), self.random.integers(1, 4)
        self.move(self.context.divide, sequence, span, by, self.held[sequence].positions // by)

    def copy(self, sequence):
        to = self.random.integers(SEQUENCES)
        self.needs(0)
        self.context.copy(sequence, to)
        self.held[to] = self.held[sequence]

    def keep(self, sequence):
        self.context.call("keep", sequence=sequence)
        self.held = [memory if s == sequence else Memory() for s, memory in enumerate(self.held)]

    def clear(self, sequence):
        self.context.clear(sequence, salt=int(self.random.random() < 0.1))
        self.held[sequence] = Memory()

    def save(self, sequence):
        self.needs(0)
        if self.random.random() < 0.4 and None not in self.held:
            self.saved.append((self.context.save(ALL), list(self.held)))
        else:
            self.saved.append((self.context.save(sequence), self.held[sequence]))

    def restore(self, sequence):
        if not self.saved:
            return self.save(sequence)
        data, held = self.saved[self.random.integers(len(self.saved))]
        whole = isinstance(held, list)
        before, self.touched = list(self.held), range(SEQUENCES) if whole else [sequence]
        self.held = list(held) if whole else [held if s == sequence else each for s, each in enumerate(before)]
        self.needs(0)
        try:
            self.context.restore(data, ALL if whole else sequence)
        except Failure as failure:
            self.held = self.held if failure.status == IO else before
            raise


def walk(start, tiny, family, seed, count, recompute=None, **options):
    sizes = {"step_tokens": [24, 64, 200][seed % 3], "context_length": LENGTH, "sequence_count": SEQUENCES}
    context = start(family, **sizes | options)
    return Walk(context, tiny(family).model, KINDS[family], seed, recompute).run(count)


SEEDS = [0, *(pytest.param(seed, marks=pytest.mark.oracle) for seed in range(1, 13))]


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize("family", KINDS)
def test_any_calls_give_what_the_oracle_and_recomputing_give(start, tiny, recomputer, family, seed):
    tally = walk(start, tiny, family, seed, 300, recomputer(family))
    expected = {*WEIGHTS, "reuse", "edited logits", ("cancel", CANCELLED), ("append", FULL)} - {"cancel"}
    assert {key for key in expected if not tally[key]} == set()
    assert tally["owed"] > 0 or KINDS[family] == {"paged"}


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize("family", ["gemma2", "lfm2"])
def test_a_device_that_keeps_failing_spoils_nothing(start, tiny, family, seed):
    start(family, mock="")  # a sound run passes the self-test first, so that no fault lands in it
    tally = walk(start, tiny, family, seed, 120, mock="fail=run:9,again=13,async=0", gpu_layers="2")
    assert tally["append", IO] > 0 and tally["append"] > 10


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize("family", ["gemma2", "lfm2"])
def test_plain_sequences_outlive_their_devices(start, tiny, family, seed):
    mock = ";".join(f"die={runs + seed},die_above=100K" for runs in (30, 50, 40))
    context = start(family, mock=mock, step_tokens=64, context_length=LENGTH, sequence_count=SEQUENCES)
    Walk(context, tiny(family).model, KINDS[family], seed).run(150)
    assert [name for name, _ in context.info().devices] == ["CPU"]
