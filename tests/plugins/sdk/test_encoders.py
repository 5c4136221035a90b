"""Rounding rows to blocks."""

import numpy as np
import pytest

# The widest gap between a type's levels, as a share of the block's largest magnitude.
STEPS = {"Q8_0": 1 / 127, "Q5_0": 1 / 16, "Q5_1": 2 / 31, "Q4_0": 1 / 8, "Q4_1": 2 / 15, "IQ4_NL": 24 / 127}


def blocks():
    """Of many scales; with ties; of one sign; of one value; with an outlier; of zeros."""
    random = np.random.default_rng(1)
    normal = random.normal(size=(2000, 32)) * 10 ** random.uniform(-1, 3, (2000, 1))
    ties = random.integers(-16, 17, (500, 32)) / 2
    kinds = [
        normal,
        ties,
        abs(normal[:50]),
        -abs(normal[:50]),
        ties[:50, :1] * np.ones(32),
        np.eye(32) * 99 + ties[:32],
    ]
    return np.concatenate([*kinds, np.zeros((1, 32))]).astype(np.float32)


@pytest.mark.parametrize("kind", STEPS)
def test_an_element_comes_back_within_a_step(convert, kind):
    x = blocks()
    errors = abs(convert("decode", kind, convert("encode", kind, x)).reshape(x.shape) - x)
    steps = STEPS[kind] * abs(x).max(1, keepdims=True)
    assert (errors <= 1.02 * steps).all()
    assert errors[:2000].sum() < 0.3 * 32 * steps[:2000].sum(), "and on average within about a quarter"


@pytest.mark.parametrize("kind", STEPS)
@pytest.mark.parametrize("value", [np.nan, np.inf, -np.inf, 3e38, 1e-45])
def test_an_absurd_element_spoils_only_its_own_block(convert, kind, value):
    x = blocks()[:3]
    clean = convert("encode", kind, x).reshape(3, -1)
    x[1] = [value, 0] * 16
    np.testing.assert_array_equal(convert("encode", kind, x).reshape(3, -1)[::2], clean[::2])


@pytest.mark.oracle
@pytest.mark.parametrize("kind", ["Q8_0", "Q5_0", "Q5_1", "Q4_0", "Q4_1"])
def test_blocks_have_the_bytes_that_the_gguf_package_gives(convert, kind):
    import gguf

    expected = gguf.quantize(blocks(), gguf.GGMLQuantizationType[kind])
    np.testing.assert_array_equal(
        convert("encode", kind, blocks()).view(np.uint8).reshape(expected.shape), expected
    )


@pytest.mark.oracle
def test_iq4_nl_picks_the_nearest_of_the_gguf_packages_levels(convert):
    import gguf

    x = blocks()[:2000]
    got = gguf.dequantize(convert("encode", "IQ4_NL", x).view(np.uint8), gguf.GGMLQuantizationType.IQ4_NL)
    levels = np.array(gguf.quants.IQ4_NL.kvalues)
    scales = np.take_along_axis(x, abs(x).argmax(1)[:, None], 1) / np.float32(levels[0])
    nearest = levels[abs((x / scales)[..., None] - levels).argmin(-1)]
    np.testing.assert_array_equal(got.reshape(x.shape), nearest * scales.astype(np.float16).astype(np.float32))
