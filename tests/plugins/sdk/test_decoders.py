"""Random bytes, decoded as each type. There are enough of them to use every entry of every codebook."""

import hashlib

import numpy as np
import pytest

from support.weight_types import KNOWN_TO_GGUF, SIZES, UNKNOWN_TO_GGUF, any_blocks, decode

BLOCKS = 2048
DECODERS = ["decode", "decode-portably"]

# Of what the `gguf` package gives. The last test checks them, and shows the right ones if it fails.
DIGESTS = {
    "Q4_0": "45920de0395e4e5110a2cf01", "Q4_1": "efcb0f8e27c84d1179306f21",
    "Q5_0": "cbb251e514b44184857f3606", "Q5_1": "8cbaf65c1edb96a70ef75542",
    "Q8_0": "f6f61a763287ce563f0b5ba8", "Q2_K": "67cbe5513ee258e7f08bf317",
    "Q3_K": "9af7516e3bfcf89fc40b105d", "Q4_K": "0d65a5d318655d688c474563",
    "Q5_K": "ef1675892a5200fb67e01dec", "Q6_K": "0aa9e767be7674f2db541e9d",
    "IQ4_NL": "71876b028c2f7efd47df44aa", "IQ4_XS": "1b8fc8e9217d085d0b846ba7",
    "IQ3_XXS": "d4685cce6dca9c241108de9c", "IQ3_S": "e6ced079ce3f81ae2b75219f",
    "IQ2_XXS": "6f388fb3de095d0989e90ac8", "IQ2_XS": "a46710a71a48f7ea91452df8",
    "IQ2_S": "ba13004805a827d5922bdd06", "IQ1_S": "c843bc9598a073e602e70cc9",
    "IQ1_M": "2a692d781f481608e0f3b2c3", "TQ1_0": "6afb41d2b69ccadbeaaef8bf",
    "TQ2_0": "1997c33900921b4e69c45a12", "MXFP4": "7991c6210afd4c3d7e5cc321",
    "NVFP4": "0c5f19f71636d65bbfbe176e",
}  # fmt: skip


def digest(values):
    """All NaNs are one, and so are the two zeros."""
    plain = np.where(np.isnan(values), np.float32("nan"), values + np.float32(0))
    return hashlib.sha256(plain.tobytes()).hexdigest()[:24]


@pytest.mark.parametrize("decoder", DECODERS)
@pytest.mark.parametrize("kind", KNOWN_TO_GGUF)
def test_a_type_decodes_to_the_bits_that_the_gguf_package_gives(convert, kind, decoder):
    assert digest(convert(decoder, kind, any_blocks(kind, BLOCKS))) == DIGESTS[kind]


@pytest.mark.parametrize("decoder", DECODERS)
@pytest.mark.parametrize("kind", UNKNOWN_TO_GGUF)
def test_a_type_that_the_package_lacks_decodes_as_its_format_says(convert, kind, decoder):
    blocks = any_blocks(kind, BLOCKS)
    np.testing.assert_array_equal(convert(decoder, kind, blocks), decode(kind, blocks).ravel())


@pytest.mark.oracle
def test_the_digests_and_sizes_are_those_of_the_gguf_package():
    import gguf

    with np.errstate(all="ignore"):
        assert {kind: digest(decode(kind, any_blocks(kind, BLOCKS))) for kind in KNOWN_TO_GGUF} == DIGESTS
    assert all(gguf.GGML_QUANT_SIZES[gguf.GGMLQuantizationType[kind]] == SIZES[kind] for kind in KNOWN_TO_GGUF)
