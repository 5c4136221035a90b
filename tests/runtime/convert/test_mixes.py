"""Which type each tensor gets, and what becomes of its values."""

import json

import numpy as np
import pytest
from runtime.convert.harness import arrays, convert, refused
from runtime.models.harness import distance, logits

from runtime.convert import golden
from support import program, run
from support.model_probe import describe
from support.tiny_models import llama, random_tokens, wide

# The error of the weights as a share of their spread: half as much again as even steps over three deviations give.
BITS = {"Q8_0": 8, "Q6_K": 6, "Q5_1": 5, "Q5_K_S": 5, "Q4_0": 4, "Q4_K_S": 4, "IQ4_XS": 4, "Q3_K_S": 3, "Q2_K": 2}


@pytest.mark.parametrize("name", golden.MODELS)
def test_tensors_have_the_recorded_types_and_order_of_llama_quantize(tmp_path, name):
    model = golden.MODELS[name]()
    expected = dict(zip(golden.TYPES, json.loads(golden.PATH.read_text())[name].split(), strict=True))
    sources = [model.write_gguf(tmp_path / "model.gguf")]
    if name != "70b":
        sources.append(model.write_folder(tmp_path / "folder", "BF16"))
    for source in sources:
        lines = run(program("list-types"), source, *golden.TYPES).stdout.splitlines()
        assert dict(zip(golden.TYPES, [golden.digest(line.split()) for line in lines], strict=True)) == expected


@pytest.fixture(scope="module")
def source(tmp_path_factory):
    return wide("llama", num_hidden_layers=1).write_gguf(tmp_path_factory.mktemp("mixes") / "model.gguf")


@pytest.mark.parametrize("kind", BITS)
def test_weights_come_back_within_the_error_of_their_bits(source, kind):
    original, restored = arrays(source), arrays(convert(convert(source, kind, "--pure")[0])[0])
    assert restored.keys() == original.keys()
    for name, values in original.items():
        error = np.std(restored[name] - values) / np.std(values)
        assert error == 0 if values.ndim == 1 else 0 < error < 1.5 * 6 / 2 ** BITS[kind] / 12**0.5


def test_pure_gives_every_matrix_one_type(source):
    tensors = describe(convert(source, "q4_k", "--pure")[0])["tensors"].values()
    assert {(len(tensor["shape"]), tensor["type"]) for tensor in tensors} == {(1, "F32"), (2, "Q4_K")}


def test_a_quantised_model_stays_near_the_original(source):
    tokens = random_tokens(8)
    assert 0 < distance(logits(convert(source, "Q8_0")[0], tokens), logits(source, tokens)) < 0.06


def test_quantising_twice_and_falling_back_are_warned_of(source, tmp_path):
    once, warnings = convert(source, "Q8_0")
    assert warnings == "" and "lose precision twice" in convert(once, "Q4_0")[1]
    narrow = llama(hidden_size=96, intermediate_size=160).write_gguf(tmp_path / "narrow.gguf")
    assert "not whole blocks" in convert(narrow, "Q4_K_M")[1]


def test_a_tensor_that_has_its_type_is_copied(source):
    once = convert(source, "Q4_K_M")[0]
    again, warnings = convert(once, "Q4_K_M")
    assert again.read_bytes() == once.read_bytes() and warnings == ""


@pytest.mark.parametrize(("value", "kind"), [(np.nan, "Q4_K_M"), (np.inf, "Q8_0"), (1e6, "F16")])
def test_a_weight_that_the_type_cannot_hold_is_refused_by_name(tmp_path, value, kind):
    model = wide("llama", num_hidden_layers=1)
    model.tensors["model.layers.0.mlp.up_proj.weight"][300, 7] = value
    assert "blk.0.ffn_up.weight" in refused(model.write_folder(tmp_path / "model"), kind)
