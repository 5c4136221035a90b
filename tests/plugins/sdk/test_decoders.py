import numpy as np
import pytest


@pytest.mark.oracle
def test_mxfp4_means_what_the_gguf_package_says_at_every_exponent(convert):
    import gguf

    blocks = np.random.default_rng(0).integers(0, 256, (1024, 17), dtype=np.uint8)
    blocks[:, 0] = np.arange(len(blocks)) % 256
    expected = gguf.dequantize(blocks, gguf.GGMLQuantizationType.MXFP4)
    np.testing.assert_array_equal(convert("decode", "MXFP4", blocks), expected.ravel())
