"""Weights of each type: how tokens are batched changes no bit of the logits."""

import functools

import numpy as np
import pytest
from runtime.models.cases import TOKENS, make
from runtime.models.harness import CPU_PLUGINS, TOLERANCES, distance, logits, replay

from support.tiny_models import BLOCKS, FAMILIES, FLOATS
from support.tiny_models import wide as wide_model

SHORT = TOKENS[:37]


@pytest.fixture(scope="module")
def wide(tmp_path_factory):
    """The GGUF of a family in a type."""
    folder = tmp_path_factory.mktemp("wide")
    models = {"llama": wide_model("llama", attention_bias=True, mlp_bias=True), "gpt2": wide_model("gpt2")}
    return functools.cache(lambda family, kind: models[family].write_gguf(folder / f"{family}-{kind}.gguf", kind))


def assert_same_bits(found, expected, note):
    assert np.isfinite(expected).all()
    rows = np.flatnonzero((found.view(np.uint32) != expected.view(np.uint32)).any(axis=1))
    assert rows.tolist() == [], note


@pytest.mark.parametrize("plugin", CPU_PLUGINS)
@pytest.mark.parametrize("kind", [*FLOATS, *BLOCKS])
@pytest.mark.parametrize("family", ["llama", "gpt2"])
def test_a_model_in_a_type_agrees_with_the_reference(wide, family, kind, plugin):
    path = wide(family, kind)
    found = distance(logits(path, SHORT[:20], plugin), logits(path, SHORT[:20], "reference"))
    assert found < TOLERANCES["blocks" if kind in BLOCKS else "f32"]


def heads(count, cached, size):
    return {"num_attention_heads": count, "num_key_value_heads": cached, "head_dim": size}


PUBLISHED_HEADS = {
    "qwen2": heads(7, 1, 128),
    "qwen35": heads(6, 1, 256) | {"linear_key_head_dim": 128, "linear_value_head_dim": 128},
    "gemma4": heads(8, 1, 256) | {"global_head_dim": 512},
    "gpt_oss": heads(8, 1, 64),
    "phi2": {"hidden_size": 160, "num_attention_heads": 2, "num_key_value_heads": 2, "partial_rotary_factor": 0.4},
    "gptneox": {"hidden_size": 192, "num_attention_heads": 2, "rotary_pct": 0.25},
    "deepseek3": {
        "num_attention_heads": 20, "num_key_value_heads": 20, "kv_lora_rank": 512, "qk_nope_head_dim": 192,
        "qk_rope_head_dim": 64, "v_head_dim": 256,
    },
}  # fmt: skip


@pytest.mark.slow
@pytest.mark.parametrize("family", PUBLISHED_HEADS)
def test_heads_of_the_published_sizes_agree_with_the_reference(tmp_path, family):
    folder = FAMILIES[family](**PUBLISHED_HEADS[family]).write_folder(tmp_path)
    calls = [(0, SHORT[:35], 35), (35, SHORT[35:36], 1)]
    expected = replay(folder, calls, "reference")
    for plugin in CPU_PLUGINS:
        assert distance(replay(folder, calls, plugin), expected) < TOLERANCES["f32"], plugin


@pytest.mark.parametrize("plugin", CPU_PLUGINS)
@pytest.mark.parametrize("kind", [*FLOATS, *BLOCKS])
def test_no_bit_depends_on_steps_threads_or_truncation_in_any_type(wide, kind, plugin):
    path = wide("llama", kind)
    expected = logits(path, SHORT, plugin, keys="f16")
    for step, threads in [(1, 1), (2, 2), (3, 1), (5, 3), (16, 1), (17, 2), (512, 7)]:
        found = logits(path, SHORT, plugin, keys="f16", step=step, threads=threads)
        assert_same_bits(found, expected, f"{step} tokens a step on {threads} threads")
    calls = [(0, SHORT[:11] + TOKENS[100:130], 0), (11, SHORT[11:], len(SHORT) - 11)]
    assert_same_bits(replay(path, calls, plugin, keys="f16"), expected[11:], "after truncation")


@pytest.mark.parametrize("plugin", CPU_PLUGINS)
@pytest.mark.parametrize("cache", ["f32", "f16", "bf16"])
@pytest.mark.parametrize("case", ["llama-head-size", "llama-odd-widths", "gpt2"])
def test_no_bit_depends_on_steps_threads_or_truncation_in_a_long_context(tmp_path, case, cache, plugin):
    path = make(case).write_folder(tmp_path)
    expected = logits(path, TOKENS, plugin, keys=cache)
    for step, threads in [(1, 1), (2, 1), (3, 1), (5, 1), (16, 2), (17, 3), (512, 7)]:
        found = logits(path, TOKENS, plugin, keys=cache, step=step, threads=threads)
        assert_same_bits(found, expected, f"{step} tokens a step on {threads} threads")

    # Single tokens on many threads divide the cache among them, and the stale entries past a cut must stay unread.
    calls = [(0, TOKENS[:254] + TOKENS[:100], 0), *[(i, [TOKENS[i]], 1) for i in range(254, 260)]]
    calls += [(260, TOKENS[260:], 60)]
    assert_same_bits(replay(path, calls, plugin, keys=cache, threads=7), expected[254:], "after truncation")
