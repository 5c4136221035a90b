import numpy as np
import pytest

HALVES = np.arange(1 << 16, dtype=np.uint16)
# Neither type rounds at a bit below the 13th, so the low 12 matter only by being zero or not. This is every value
# of the other 20, with the low ones zero, least and greatest.
FLOATS = (np.arange(1 << 20, dtype=np.uint32)[:, None] << 12 | np.uint32([0, 1, 0xFFF])).ravel().view(np.float32)


def widen(kind, halves):
    if kind == "F16":
        return halves.view(np.float16).astype(np.float32)
    return np.stack([np.zeros_like(halves), halves], axis=1).view(np.float32).ravel()


def nearest(kind, floats):
    if kind == "F16":
        return floats.astype(np.float16).astype(np.float32)
    # Eight significant bits, and no step below that of the subnormals. rint() takes ties to even.
    exact = floats.astype(np.float64)
    step = np.ldexp(1.0, np.maximum(np.frexp(exact)[1] - 8, -133))
    return (np.rint(exact / step) * step).astype(np.float32)


def assert_same_bits(actual, expected):
    numbers = ~np.isnan(expected)
    np.testing.assert_array_equal(~np.isnan(actual), numbers)
    np.testing.assert_array_equal(actual.view(np.uint32)[numbers], expected.view(np.uint32)[numbers])


@pytest.mark.parametrize("kind", ["F16", "BF16"])
def test_every_half_widens_exactly(convert, kind):
    assert_same_bits(convert("decode", kind, HALVES), widen(kind, HALVES))


@pytest.mark.parametrize("kind", ["F16", "BF16"])
def test_floats_at_every_rounding_boundary_narrow_to_the_nearest_even(convert, kind):
    assert_same_bits(widen(kind, convert("encode", kind, FLOATS)), nearest(kind, FLOATS))
