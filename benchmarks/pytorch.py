#!/usr/bin/env python3
"""Times a Llama shape in plain PyTorch, in BF16 on an NVIDIA GPU, as a baseline for `tenon bench`. Each step is one
CUDA graph. It also measures the card's limits: a device copy, and a large matrix product on random data."""

import argparse
from collections.abc import Callable
from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn.functional import linear, rms_norm, scaled_dot_product_attention, silu

HEAD_SIZE = 128


@dataclass(frozen=True)
class Shape:
    hidden: int
    cache_heads: int
    vocabulary: int
    layers: int = 32
    width: int = 4096


SHAPES = {"7b": Shape(11008, 32, 32000), "8b": Shape(14336, 8, 128256)}


def random(*dims: int) -> Tensor:
    return torch.randn(dims, dtype=torch.bfloat16, device="cuda") * dims[-1] ** -0.5


def seconds_of(work: Callable[[], object], rounds: int = 20) -> float:
    work()
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        work()
    graph.replay()
    begin, end = (torch.cuda.Event(enable_timing=True) for _ in range(2))
    begin.record()
    for _ in range(rounds):
        graph.replay()
    end.record()
    end.synchronize()
    return float(begin.elapsed_time(end)) / 1000 / rounds


class Model:
    """Queries, keys and values are one product, and so are the gate and its factor."""

    def __init__(self, shape: Shape) -> None:
        self.shape, width = shape, shape.width
        rows = [(width + 2 * shape.cache_heads * HEAD_SIZE, width), (width, width), (2 * shape.hidden, width)]
        self.layers = [[random(*dims) for dims in [*rows, (width, shape.hidden)]] for _ in range(shape.layers)]
        self.embeddings, self.output = random(shape.vocabulary, width), random(shape.vocabulary, width)
        self.gains = torch.ones(width, dtype=torch.bfloat16, device="cuda")

    def norm(self, x: Tensor) -> Tensor:
        return rms_norm(x, [self.shape.width], self.gains, 1e-5)

    def step(self, tokens: Tensor, caches: Tensor, cosines: Tensor, sines: Tensor) -> Tensor:
        """The tokens go at the end of the caches, which are [layer, 2, sequence, head, entry, element]."""
        x, (sequences, count), heads = self.embeddings[tokens], tokens.shape, self.shape.cache_heads
        for (attention, joining, gated, down), (keys, values) in zip(self.layers, caches, strict=True):
            made = linear(self.norm(x), attention).view(sequences, count, -1, HEAD_SIZE).transpose(1, 2)
            turned = made[:, :-heads] * cosines + made[:, :-heads].roll(HEAD_SIZE // 2, -1) * sines
            keys[:, :, -count:], values[:, :, -count:] = turned[:, -heads:], made[:, -heads:]
            mixed = scaled_dot_product_attention(
                turned[:, :-heads], keys, values, is_causal=count > 1, enable_gqa=True
            )
            x = x + linear(mixed.transpose(1, 2).flatten(2), joining)
            gate, factor = linear(self.norm(x), gated).chunk(2, -1)
            x = x + linear(silu(gate) * factor, down)
        return linear(self.norm(x[:, -1]), self.output)

    def rate(self, sequences: int, count: int, depth: int) -> float:
        tokens = torch.randint(self.shape.vocabulary, (sequences, count), device="cuda")
        caches = random(self.shape.layers, 2, sequences, self.shape.cache_heads, depth + count, HEAD_SIZE)
        angles = random(count, HEAD_SIZE)
        cosines, sines = angles.cos(), angles.sin()
        return sequences * count / seconds_of(lambda: self.step(tokens, caches, cosines, sines))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("shapes", nargs="+", choices=list(SHAPES))
    shapes = parser.parse_args().shapes
    if not torch.cuda.is_available():
        parser.exit(1, "error: PyTorch finds no NVIDIA GPU\n")
    source, target, matrix = random(1 << 30), random(1 << 30), random(8192, 8192)
    print(f"{torch.cuda.get_device_name()}, PyTorch {torch.__version__}")
    # In a graph, a plain copy goes to the copy engines, which are slower than a kernel.
    copying = seconds_of(lambda: torch.neg(source, out=target))
    print(f"a device copy, read and written: {2 * source.nbytes / copying / 1e9:.0f} GB/s")
    print(f"a product of 8192 cubed: {2 * 8192**3 / seconds_of(lambda: linear(matrix, matrix)) / 1e12:.0f} TFLOP/s")
    # A reply is timed at the depth of its middle token.
    tests = {"pp512": (1, 512, 0), "tg128": (1, 1, 64), "tg128 @ d8192": (1, 1, 8256), "32 sequences": (32, 1, 64)}
    for name in shapes:
        model = Model(SHAPES[name])
        for test, sizes in tests.items():
            print(f"{name} {test}: {model.rate(*sizes):.1f} tokens/s")


if __name__ == "__main__":
    main()
