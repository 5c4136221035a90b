"""The quantisers. Each run also checks that the portable code and the processor's own write the same bytes."""

import numpy as np
import pytest

from support import program, run

IQ4 = np.array([-127, -104, -83, -65, -49, -35, -22, -10, 1, 13, 25, 38, 53, 69, 89, 113])
# Type: (weights in a group, their levels, the largest weight over the largest F16). Levels from 0 have an offset.
TYPES = {
    "Q8_0": (32, np.arange(-127, 128), 127),
    "Q4_0": (32, np.arange(-8, 8), 8),
    "Q5_0": (32, np.arange(-16, 16), 16),
    "Q4_1": (32, np.arange(16), 1),
    "Q5_1": (32, np.arange(32), 1),
    "IQ4_NL": (32, IQ4, 127),
    "IQ4_XS": (32, IQ4, 127 * 32),
    "Q2_K": (16, np.arange(4), 15),
    "Q3_K": (16, np.arange(-4, 4), 4 * 32),
    "Q4_K": (32, np.arange(16), 63),
    "Q5_K": (32, np.arange(32), 63),
    "Q6_K": (16, np.arange(-32, 32), 32 * 128),
}
SMALL_BLOCKS = ["Q8_0", "Q4_0", "Q5_0", "Q4_1", "Q5_1", "IQ4_NL"]
FLOATS = ["F32", "F16", "BF16"]


@pytest.fixture
def quantize(tmp_path):
    """Gives the weights as they come back, or with status=1 the message."""

    def call(kind, weights, piece=4096, status=0, norm=()):
        data = np.float32(norm).tobytes() + np.asarray(weights, np.float32).tobytes()
        result = run(program("quantize-rows"), kind, piece, len(norm), tmp_path / "out", stdin=data, status=status)
        return result.stdout if status else np.fromfile(tmp_path / "out", np.float32).reshape(np.shape(weights))

    return call


def weights(rows=128):
    """With heavy tails, as trained ones have."""
    return (np.random.default_rng(0).standard_t(8, (rows, 256)) * 0.05).astype(np.float32)


def rounded_plainly(kind, x):
    """Each group's extremes go to the ends of the levels, under a scale and an offset that lose nothing."""
    length, levels, _ = TYPES[kind]
    groups = x.reshape(-1, length).astype(float)
    if levels[0] == 0:
        offset = groups.min(1, keepdims=True)
        scale = np.ptp(groups, axis=1, keepdims=True) / levels[-1]
    else:
        offset, scale = 0, np.take_along_axis(groups, abs(groups).argmax(1)[:, None], 1) / levels[0]
    nearest = levels[np.searchsorted((levels[1:] + levels[:-1]) / 2, (groups - offset) / scale)]
    return (nearest * scale + offset).reshape(x.shape)


@pytest.mark.parametrize("kind", TYPES)
def test_the_search_beats_plain_rounding_with_exact_scales(quantize, kind):
    x = weights()
    assert ((quantize(kind, x) - x) ** 2).sum() < 0.92 * ((rounded_plainly(kind, x) - x) ** 2).sum()


@pytest.mark.parametrize("kind", TYPES)
def test_awkward_weights_come_back_within_a_step(quantize, kind):
    _, levels, reach = TYPES[kind]
    x, largest = weights(16), 65504 * reach
    unit = x / abs(x).max(1, keepdims=True)
    rows = [abs(x), -abs(x), x + 5, x - 5, x * (abs(x) > 0.1), np.sign(x), np.round(x * 40) / 2, x[:, :1] + 0 * x]
    rows += [x + 99 * np.eye(16, 256), x * 10.0 ** -(np.arange(256) // 32), unit * largest, np.sign(x) * largest]
    rows += [unit * 10.0**power for power in range(-45, 4, 2)]
    x = np.concatenate(rows).astype(np.float32)
    span = np.maximum(x.max(1), 0) - np.minimum(x.min(1), 0) if levels[0] == 0 else 2 * abs(x).max(1)
    # A multiplier or a scale has a least step too, which for a subnormal F16 is 2^-24.
    step = span * np.diff(levels).max() / np.ptp(levels) + 2.0**-24 * levels[-1]
    assert (abs(quantize(kind, x) - x).max(1) <= 1.2 * step).all()


@pytest.mark.parametrize("kind", [*TYPES, *FLOATS])
def test_zeros_stay_zeros_beside_other_weights(quantize, kind):
    x = weights(4)
    x[0], x[1], x[2, :128] = 0, -0.0, 0
    assert not quantize(kind, x)[x == 0].any()


@pytest.mark.parametrize("kind", TYPES)
def test_how_a_tensor_is_cut_into_calls_changes_nothing(quantize, kind):
    x = weights(15)
    for piece in [32, 96, 480] if kind in SMALL_BLOCKS else [256, 768]:
        np.testing.assert_array_equal(quantize(kind, x, piece), quantize(kind, x))


@pytest.mark.parametrize(
    ("kind", "bits", "least", "end"), [("F16", 11, -24, 65520), ("BF16", 8, -133, 511 * 2.0**119)]
)
def test_floats_narrow_to_the_nearest_even_up_to_the_last_that_is_finite(quantize, kind, bits, least, end):
    x = (np.arange(1 << 20, dtype=np.uint32)[:, None] << 12 | np.uint32([0, 1, 0xFFF])).ravel().view(np.float32)
    x = x[abs(x) < end]
    step = np.ldexp(1.0, np.maximum(np.frexp(x)[1] - bits, least))
    assert np.array_equal(quantize(kind, x, 4099), np.rint(x / step) * step)
    assert f"and {kind} reaches only" in quantize(kind, [0, -end], status=1)


@pytest.mark.parametrize("kind", [*TYPES, *FLOATS])
def test_a_weight_that_is_not_finite_is_an_error(quantize, kind):
    for at, value in [(0, np.nan), (300, np.inf), (767, -np.inf), (511, -np.nan)]:
        x = weights(3).ravel()
        x[at] = value
        assert quantize(kind, x, status=1).startswith("holds NaN or infinity; ")


@pytest.mark.parametrize("kind", TYPES)
def test_a_weight_past_the_types_reach_is_an_error(quantize, kind):
    x, largest = weights(2), 65504 * TYPES[kind][2]
    x[1, 77] = -1.5 * largest
    expected = f"holds {-1.5 * largest:g}, and {kind} reaches only {largest:g}; use BF16 or F32\n"
    assert quantize(kind, x, status=1) == expected


@pytest.mark.parametrize(("kind", "width"), [("Q8_0", 96), ("Q4_0", 160), ("Q6_K", 768), ("IQ4_XS", 512)])
def test_columns_that_a_norm_amplifies_get_less_error(quantize, kind, width):
    x, norm = weights(60).reshape(-1, width), np.ones(width)
    norm[[5, width - 2]] = 15, -1000
    plain, weighed = ((quantize(kind, x, 2 * width, norm=each) - x) ** 2 for each in (np.ones(width), norm))
    assert weighed[:, -2].sum() < 0.25 * plain[:, -2].sum()
    assert weighed.sum() < 1.15 * plain.sum()


@pytest.mark.parametrize("value", [0, 3, np.nan, np.inf])
def test_a_norm_in_which_no_column_stands_out_changes_nothing(quantize, value):
    np.testing.assert_array_equal(quantize("Q6_K", weights(4), norm=[value] * 256), quantize("Q6_K", weights(4)))
