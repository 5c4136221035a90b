"""The reference plugin, on the conformance suite's own cases, against numpy written from the text of ops.h."""

import io
import json
import math
import re

import numpy as np
import pytest

from support import PLUGINS, ROOT, program, run, weight_types

NO_VALUE = 2**32 - 1
FLOAT_TYPES = {"F32": 0, "F16": 1, "BF16": 30}
BLOCK_TYPES = list(weight_types.SIZES)
QUANTISED_TYPES = ["Q4_0", "Q4_1", "Q5_0", "Q5_1", "Q8_0"]
TYPED_OPS = ["GATHER_ROWS", "SCATTER_ROWS", "MATMUL", "ATTENTION", "ROUTED_MATMUL", "READ_ROWS", "WRITE_ROWS"]
PLAIN_OPS = ["ADD", "MUL", "RMS_NORM", "LAYER_NORM", "ACTIVATE", "ROPE", "ROUTE", "COMBINE", "SCALE"]
PLAIN_OPS += ["CAUSAL_CONV", "SELECTIVE_SCAN", "SLICE", "JOIN", "DELTA_SCAN"]


def decode(data, kind):
    if not data and kind != "I32":
        return np.zeros(0)
    if kind == "BF16":
        return (np.frombuffer(data, "<u2").astype("<u4") << 16).view("<f4").astype(float)
    if kind in BLOCK_TYPES:
        blocks = np.frombuffer(data, np.uint8).reshape(-1, weight_types.SIZES[kind][1])
        return weight_types.decode(kind, blocks).astype(float).ravel()
    array = np.frombuffer(data, {"F32": "<f4", "F16": "<f2", "I32": "<i4"}[kind])
    return array.astype(int if kind == "I32" else float)


def rounded(x, kind):
    if kind in QUANTISED_TYPES and x.size:
        import gguf

        with np.errstate(invalid="ignore"):  # stale entries are not finite
            blocks = gguf.quantize(x.astype(np.float32), gguf.GGMLQuantizationType[kind])
            return decode(blocks.tobytes(), kind).reshape(x.shape)
    if kind == "BF16":
        fraction, exponent = np.frexp(x)
        return np.ldexp(np.round(fraction * 256) / 256, exponent)
    return x.astype(np.float16 if kind == "F16" else np.float32).astype(float)


def as_rows(table):
    return (
        table.reshape(-1, table.shape[2] * table.shape[3])
        if table.ndim == 4
        else table.reshape(len(table), math.prod(table.shape[1:]))
    )


def softmax(x):
    shares = np.exp(x - x.max(-1, keepdims=True))
    return shares / shares.sum(-1, keepdims=True)


def sigmoid(x):
    return np.exp(-np.logaddexp(0, -x))


def capped(x, cap):
    return cap * np.tanh(x / cap) if cap else x


def pick(rows, ids):
    inside = (ids >= 0) & (ids < len(rows))
    result = np.zeros((*ids.shape, *rows.shape[1:]))
    result[inside] = rows[ids[inside]]
    return result


def write_rows(x, ids, state, _state_type):
    inside = (ids >= 0) & (ids < len(as_rows(state)))
    assert len(set(ids[inside])) == inside.sum()
    as_rows(state)[ids[inside]] = x[inside]
    return ()


def scatter_rows(x, ids, state, state_type):
    return write_rows(rounded(x, state_type), ids, state, state_type)


def rms_norm(x, weight, bias=0, *, epsilon, centred=False):
    groups = x.reshape(-1, len(weight))
    if centred:
        groups = groups - groups.mean(1, keepdims=True)
    return (groups / np.sqrt((groups**2).mean(1, keepdims=True) + epsilon) * weight + bias).reshape(x.shape)


def activate(x, factor=1, *, activation=0, limit=None, scale=1):
    if activation == 5:
        gate = np.minimum(x, limit)
        return gate * sigmoid(scale * gate) * (np.clip(factor, -limit, limit) + 1)
    if activation in (3, 4):
        return (np.maximum(x, 0) ** 2 if activation == 3 else sigmoid(x)) * factor
    if activation == 0:
        return x / (1 + np.exp(-x)) * factor
    if activation == 2:
        return x / 2 * (1 + np.vectorize(math.erf, otypes=[float])(x / np.sqrt(2))) * factor
    return x / 2 * (1 + np.tanh(np.sqrt(2 / np.pi) * (x + 0.044715 * x**3))) * factor


def rope(x, positions, frequencies, *, head_size, pairing=0, scale=1):
    heads = x.reshape(len(x), x.shape[1] // head_size, head_size).copy()
    pairs = np.arange(len(frequencies))
    first, second = (pairs, pairs + len(pairs)) if pairing else (2 * pairs, 2 * pairs + 1)
    angles = positions.astype(np.float32)[:, None, None] * frequencies.astype(np.float32)
    turned = (heads[..., first] + 1j * heads[..., second]) * np.exp(1j * angles.astype(float)) * scale
    heads[..., first], heads[..., second] = turned.real, turned.imag
    return heads.reshape(x.shape)


def attention(q, keys, values, sequences, pages, spans, sinks=None, *, scale=None, cap=0, head_size=None):
    values = values[..., :head_size]
    _, length, cache_heads, size = keys.shape
    result = np.full((len(q), q.shape[1] // size * values.shape[3]), np.nan)
    for first, count, first_page in sequences:
        for token in range(first, first + count):
            entries = np.arange(*spans[token])
            places = pages[first_page + entries // length], entries % length
            scores = np.einsum("ghd,egd->ghe", q[token].reshape(cache_heads, -1, size), keys[places])
            scores = capped(scores * (scale or size**-0.5), cap)
            if sinks is not None:
                scores = np.concatenate([scores, sinks.reshape(cache_heads, -1, 1)], -1)
            result[token] = np.einsum("ghe,egd->ghd", softmax(scores)[..., : len(entries)], values[places]).ravel()
    return result


def route(scores, bias=None, factors=None, *, count, sharing=0, scale=1, groups=1, kept_groups=1, group_merit=0):
    merits = rounded(scores + (0 if bias is None else bias), "F32")
    grouped = merits.reshape(len(merits), groups, merits.shape[1] // groups)
    group_merits = rounded(np.sort(grouped)[..., -1 - group_merit :].sum(-1), "F32")
    np.put_along_axis(grouped, np.argsort(-group_merits, kind="stable")[:, kept_groups:, None], -np.inf, 1)
    experts = np.argsort(-merits, axis=1, kind="stable")[:, :count]
    chosen = np.take_along_axis(softmax(scores) if sharing == 1 else scores, experts, 1)
    shares = softmax(chosen) if sharing == 0 else chosen / chosen.sum(1, keepdims=True) if sharing == 3 else chosen
    return experts, shares * scale * (1 if factors is None else factors[experts])


def combine(x, shares):
    return np.einsum("ncw,nc->nw", x.reshape(*shares.shape, x.shape[1] // shares.shape[1]), shares)


def routed_matmul(x, weights, experts=None, bias=None):
    count, height, depth = weights.shape
    experts = np.tile(np.arange(count), (len(x), 1)) if experts is None else experts
    rows = x.reshape(len(x), x.shape[1] // depth, depth, 1)
    products = (pick(weights, experts) @ rows)[..., 0] + (0 if bias is None else pick(bias, experts))
    return products.reshape(len(x), experts.shape[1] * height)


def causal_conv(x, weight, sequences, *rest):
    *bias, state, _ = rest
    result, before = np.full_like(x, np.nan), state.copy()
    for first, count, source, destination in sequences:
        inputs = np.concatenate([before[source] * (source >= 0), x[first : first + count]])
        for time in range(count):
            result[first + time] = (inputs[time : time + weight.shape[1]] * weight.T).sum(0) + sum(bias)
        state[destination] = inputs[count:]
    return result


def selective_scan(x, steps, rates, b, c, skip, sequences, states, _state_type):
    heads, size = steps.shape[1], states.shape[2]
    result, before = np.full_like(x, np.nan), states.copy()
    for first, count, source, destination in sequences:
        state = before[source].reshape(heads, -1, size) * (source >= 0)
        for token in range(first, first + count):
            step, value = np.logaddexp(0, steps[token])[:, None, None], x[token].reshape(heads, -1)
            into, out_of = (
                np.repeat(row.reshape(-1, size), heads * size // len(row), 0) for row in (b[token], c[token])
            )
            state = state * np.exp(step * rates.reshape(heads, 1, -1)) + step * np.einsum("hp,hz->hpz", value, into)
            state = rounded(state, "F32")
            result[token] = (np.einsum("hpz,hz->hp", state, out_of) + skip[:, None] * value).ravel()
        states[destination] = state.reshape(-1, size)
    return result


def delta_scan(v, steps, rates, k, q, strengths, sequences, states, _state_type, *, epsilon, grouping=0):
    heads, size = steps.shape[1], states.shape[1] // steps.shape[1]
    result, before = np.full_like(v, np.nan), states.copy()

    def spread(row):
        groups = row.reshape(-1, size)
        groups = groups / np.sqrt((groups**2).sum(1, keepdims=True) + epsilon)
        return np.tile(groups, (heads // len(groups), 1)) if grouping else groups.repeat(heads // len(groups), 0)

    for first, count, source, destination in sequences:
        state = before[source].reshape(heads, size, -1) * (source >= 0)
        for token in range(first, first + count):
            state = state * np.exp(rates * np.logaddexp(0, steps[token]))[:, None, None]
            missing = v[token].reshape(heads, -1) - np.einsum("hd,hde->he", spread(k[token]), state)
            state = rounded(
                state + np.einsum("hd,he,h->hde", spread(k[token]), missing, sigmoid(strengths[token])), "F32"
            )
            result[token] = np.einsum("hd,hde->he", spread(q[token]), state).ravel() / np.sqrt(size)
        states[destination] = state.reshape(heads * size, -1)
    return result


def slice_heads(x, *, count, start=0, head_size=None):
    return np.hstack(
        [head[:, start : start + count] for head in np.hsplit(x, x.shape[1] // (head_size or x.shape[1]))]
    )


def join_heads(a, b, *, head_size=None):
    heads = a.shape[1] // (head_size or a.shape[1])
    return np.hstack([head for pair in zip(np.hsplit(a, heads), np.hsplit(b, heads), strict=True) for head in pair])


OPS = {
    "SLICE": slice_heads,
    "JOIN": join_heads,
    "DELTA_SCAN": delta_scan,
    "GATHER_ROWS": lambda table, ids: pick(as_rows(table), ids),
    "SCATTER_ROWS": scatter_rows,
    "MATMUL": lambda x, weight, bias=0: x @ weight.T + bias,
    "ADD": np.add,
    "MUL": np.multiply,
    "RMS_NORM": rms_norm,
    "LAYER_NORM": lambda *inputs, epsilon: rms_norm(*inputs, epsilon=epsilon, centred=True),
    "ACTIVATE": activate,
    "ROPE": rope,
    "ATTENTION": attention,
    "ROUTE": route,
    "ROUTED_MATMUL": routed_matmul,
    "CAUSAL_CONV": causal_conv,
    "SELECTIVE_SCAN": selective_scan,
    "COMBINE": combine,
    "SCALE": lambda x, scale=1, cap=0: capped(x * scale, cap),
    "READ_ROWS": lambda table, ids: pick(as_rows(table), ids),
    "WRITE_ROWS": write_rows,
}


def read_values(stream, graph, kind):
    found = {}
    for index, value in enumerate(graph["values"]):
        if value["kind"] == kind:
            data = stream.read(int.from_bytes(stream.read(8), "little"))
            found[index] = decode(data, value["type"]).reshape(-1, *value["dims"][1:])
    return found


def evaluate(graph, arrays):
    for node in graph["nodes"]:
        inputs = [None if index == NO_VALUE else arrays[index] for index in node["operands"][: node["input_count"]]]
        results = node["operands"][node["input_count"] :]
        if graph["values"][results[-1]]["kind"] == "state":
            inputs += [arrays[results[-1]], graph["values"][results[-1]]["type"]]
        made = OPS[node["op"]](*inputs, **{key.lower(): value for key, value in node["attributes"].items()})
        for position, array in enumerate(made if isinstance(made, tuple) else [made]):
            arrays[results[position]] = rounded(array, "F32") if array.dtype == float else array


def compare_with_numpy(folder, op, type_number):
    path = folder / "values"
    lines = run(program("reference_dump"), PLUGINS / "libtenon-reference.so", op, type_number, path).stdout
    stream = io.BytesIO(path.read_bytes())
    assert lines
    for graph in map(json.loads, lines.splitlines()):
        arrays = {i: np.zeros(value["dims"]) for i, value in enumerate(graph["values"]) if value["kind"] == "state"}
        arrays |= read_values(stream, graph, "weight")
        for step in range(graph["steps"]):
            arrays |= read_values(stream, graph, "input")
            evaluate(graph, arrays)
            for index, got in read_values(stream, graph, "output").items():
                place = f"{graph['label']}, step {step}"
                np.testing.assert_allclose(got, arrays[index], rtol=2e-6, atol=2e-6, equal_nan=False, err_msg=place)
    assert stream.read() == b""


@pytest.mark.parametrize("op", [*PLAIN_OPS, "chain"])
def test_ops_on_f32_do_what_the_header_says(tmp_path, op):
    compare_with_numpy(tmp_path, op, FLOAT_TYPES["F32"])


@pytest.mark.parametrize("kind", FLOAT_TYPES)
@pytest.mark.parametrize("op", TYPED_OPS)
def test_ops_on_each_float_type_do_what_the_header_says(tmp_path, op, kind):
    compare_with_numpy(tmp_path, op, FLOAT_TYPES[kind])


@pytest.mark.oracle
@pytest.mark.parametrize("kind", BLOCK_TYPES)
@pytest.mark.parametrize("op", ["GATHER_ROWS", "MATMUL", "ROUTED_MATMUL"])
def test_blocks_mean_what_they_do_when_decoded_elsewhere(tmp_path, op, kind):
    [number] = re.findall(rf"X\({kind}, (\d+)", (ROOT / "abi/include/tenon/types.h").read_text())
    compare_with_numpy(tmp_path, op, number)


@pytest.mark.oracle
@pytest.mark.parametrize("kind", QUANTISED_TYPES)
@pytest.mark.parametrize("op", ["SCATTER_ROWS", "ATTENTION", "READ_ROWS", "WRITE_ROWS"])
def test_caches_of_blocks_hold_what_the_gguf_package_would_store(tmp_path, op, kind):
    import gguf

    compare_with_numpy(tmp_path, op, int(gguf.GGMLQuantizationType[kind]))
