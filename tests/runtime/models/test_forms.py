"""Whatever form a checkpoint has, and whoever wrote it, it gives the logits of its case."""

import sys
from pathlib import Path

import numpy as np
import pytest
from runtime.models.cases import CASES, FOLDER_ONLY, TOKENS, error, golden, make, recorded_part
from runtime.models.forms import FORMS, in_form
from runtime.models.golden import loaded_by_transformers, logits_by_transformers
from runtime.models.harness import TOLERANCES, distance, logits

from support import llama_cpp, run, tenon
from support.model_files import write_gguf, write_safetensors
from support.tiny_models import FAMILIES, random_bytes, wide

# The converter does not read GPT-2's n_inner.
CONVERTIBLE = [case for case in CASES if case not in FOLDER_ONLY and case != "gpt2-untied"]


@pytest.mark.parametrize("form", FORMS)
def test_a_form_gives_the_golden_logits_and_no_warning(tmp_path, form):
    folder = in_form(form).write_folder(tmp_path)
    assert error(folder, FORMS[form][0]) < TOLERANCES["f32"]
    assert tenon("plan", "-q", "-m", folder, "-dev", "CPU").stderr == ""


@pytest.mark.parametrize("plugin", ["cpu-avx2", "reference"])
def test_a_gguf_may_hold_the_experts_gate_and_up_as_one(tmp_path, plugin):
    model = make("qwen3moe")
    tensors = model.gguf_tensors()
    for stem in "blk.0.ffn", "blk.1.ffn":
        halves = [tensors.pop(f"{stem}_{half}_exps.weight") for half in ("gate", "up")]
        tensors[f"{stem}_gate_up_exps.weight"] = np.concatenate(halves, axis=1)
    assert (
        error(write_gguf(tmp_path / "m.gguf", model.gguf_metadata(), tensors), "qwen3moe", plugin)
        < TOLERANCES["f32"]
    )


@pytest.mark.parametrize("case", ["llama-biased", "gemma3", "bert", "phi2"])
def test_a_gguf_may_hold_queries_keys_and_values_as_one(tmp_path, case):
    model = make(case)
    tensors = model.gguf_tensors()
    for name in [name for name in tensors if ".attn_q." in name]:
        parts = [tensors.pop(name.replace("_q.", f"_{part}.")) for part in "qkv"]
        tensors[name.replace("_q.", "_qkv.")] = np.concatenate(parts)
    assert error(write_gguf(tmp_path / "m.gguf", model.gguf_metadata(), tensors), case) < TOLERANCES["f32"]


def test_a_skipped_tower_gets_a_notice(tmp_path):
    notice = "only its text model runs"
    assert notice in tenon("plan", "-m", in_form("gemma4-multimodal").write_folder(tmp_path), "-dev", "CPU").stderr
    assert notice not in tenon("plan", "-m", make("gemma4").write_folder(tmp_path), "-dev", "CPU").stderr


def older_deepseek(model):
    """Its metadata and tensors, as they were before the latent's two matrices were stored apart."""
    metadata, tensors = model.gguf_metadata(), model.gguf_tensors()
    for part in "key", "value":
        metadata[f"deepseek2.attention.{part}_length"] = metadata.pop(f"deepseek2.attention.{part}_length_mla")
    metadata["deepseek2.attention.head_count_kv"] = model.config["num_attention_heads"]
    for layer in range(model.config["num_hidden_layers"]):
        del tensors[f"blk.{layer}.attn_k_b.weight"], tensors[f"blk.{layer}.attn_v_b.weight"]
        tensors[f"blk.{layer}.attn_kv_b.weight"] = model.tensors[f"model.layers.{layer}.self_attn.kv_b_proj.weight"]
    return metadata, tensors


@pytest.mark.parametrize("case", ["deepseek2", "deepseek3"])
def test_an_older_gguf_of_deepseek_holds_one_matrix_for_the_latent(tmp_path, case):
    assert error(write_gguf(tmp_path / "m.gguf", *older_deepseek(make(case))), case) < TOLERANCES["f32"]


def test_the_latents_one_matrix_may_be_of_blocks(tmp_path):
    metadata, tensors = older_deepseek(make("deepseek2"))
    blocks = dict(tensors)
    for name in [name for name in tensors if "kv_b" in name]:
        quants = np.round(tensors[name] * 256).astype(np.int8)
        scales = np.full((len(quants), 1), 1 / 256, np.float16)
        blocks[name] = "Q8_0", quants.shape, np.hstack([scales.view(np.int8), quants]).tobytes()
        tensors[name] = np.float32(quants / 256)
    found, expected = (
        logits(write_gguf(tmp_path / "m.gguf", metadata, each), TOKENS[:40], "reference")
        for each in (blocks, tensors)
    )
    assert distance(found, expected) < TOLERANCES["f32"]


def test_the_latents_one_matrix_may_be_fp8_in_a_folder(tmp_path):
    model, packed = make("deepseek3"), {}
    for name in [name for name in model.tensors if "kv_b" in name]:
        shape = model.tensors[name].shape
        codes = random_bytes(name, shape[0] * shape[1]).reshape(shape) & 0x8F | 0x30
        scales = np.float32([[0.25], [0.125]])
        values = np.where(codes & 0x80, -1, 1) * (1 + (codes & 7) / 8) * 2.0 ** ((codes >> 3 & 15) - 7.0)
        model.tensors[name] = np.float32(values * scales.repeat(128, 0)[: shape[0]])
        packed |= {name: ("F8_E4M3", shape, codes.tobytes()), f"{name}_scale_inv": scales}
    expected = logits(model.write_folder(tmp_path), TOKENS[:40])
    model.config["quantization_config"] = {"quant_method": "fp8", "weight_block_size": [128, 128]}
    write_safetensors(model.write_folder(tmp_path) / "model.safetensors", model.tensors | packed)
    assert distance(logits(tmp_path, TOKENS[:40], "reference"), expected) < TOLERANCES["f32"]


def test_a_gguf_of_qwen35_may_hold_its_gate_and_its_steps_apart_and_only_the_interval_of_its_layers(tmp_path):
    model = make("qwen35")
    metadata, tensors = model.gguf_metadata() | {"qwen35.full_attention_interval": 2}, model.gguf_tensors()
    del metadata["qwen35.attention.recurrent_layers"]
    for layer in "blk.0", "blk.2":
        for whole, first, second, cut in (
            ("attn_qkv_gate", "attn_qkv", "attn_gate", 160),
            ("ssm_beta_alpha", "ssm_beta", "ssm_alpha", 6),
        ):
            tensors[f"{layer}.{first}.weight"], tensors[f"{layer}.{second}.weight"] = np.split(
                tensors.pop(f"{layer}.{whole}.weight"), [cut]
            )
    assert error(write_gguf(tmp_path / "m.gguf", metadata, tensors), "qwen35") < TOLERANCES["f32"]


def test_a_quantised_gguf_holds_the_gate_of_a_shared_expert_as_a_vector(tmp_path):
    model = make("qwen35moe")
    tensors = {name: values.squeeze() for name, values in model.gguf_tensors().items()}
    assert error(write_gguf(tmp_path / "m.gguf", model.gguf_metadata(), tensors), "qwen35moe") < TOLERANCES["f32"]


def published_gpt_oss(folder):
    """Writes a folder whose experts are MXFP4, and gives its logits from their values as floats."""
    model, packed = make("gpt_oss"), {}
    values = np.float32([0, 0.5, 1, 1.5, 2, 3, 4, 6, -0.0, -0.5, -1, -1.5, -2, -3, -4, -6])
    for name in [name for name in model.tensors if name.endswith("_proj") and "experts" in name]:
        count, depth, rows = model.tensors[name].shape
        blocks = random_bytes(name, count * rows * depth // 2).reshape(count, rows, -1, 16)
        scales = (123 if "gate" in name else 118) + blocks[..., 0] % 3
        pairs = values[np.stack([blocks & 15, blocks >> 4], -1)] * 2.0 ** (scales[..., None, None] - 127.0)
        model.tensors[name] = np.float32(pairs).reshape(count, rows, depth).swapaxes(1, 2).copy()
        packed |= {f"{name}_blocks": blocks, f"{name}_scales": scales}
    expected = logits(model.write_folder(folder), TOKENS[:48])
    model.config["quantization_config"] = {"quant_method": "mxfp4"}
    kept = {name: each for name, each in model.tensors.items() if f"{name}_blocks" not in packed}
    write_safetensors(model.write_folder(folder) / "model.safetensors", kept | packed)
    return expected


def test_the_experts_of_gpt_oss_may_be_mxfp4(tmp_path):
    expected = published_gpt_oss(tmp_path)
    assert distance(logits(tmp_path, TOKENS[:48], "reference"), expected) < TOLERANCES["f32"]
    assert tenon("plan", "-q", "-m", tmp_path, "-dev", "CPU").stderr == ""


def test_an_early_gguf_of_mixtral_holds_a_tensor_for_each_expert(tmp_path):
    model = make("mixtral")
    tensors = model.gguf_tensors()
    for name in [name for name in tensors if "_exps" in name]:
        tensors |= {name.replace("_exps", f".{i}"): expert for i, expert in enumerate(tensors.pop(name))}
    assert error(write_gguf(tmp_path / "m.gguf", model.gguf_metadata(), tensors), "mixtral") < TOLERANCES["f32"]


def test_a_gguf_of_bert_needs_no_token_types(tmp_path):
    model = make("bert")
    tensors = model.gguf_tensors()
    tensors["position_embd.weight"] = tensors["position_embd.weight"] + tensors.pop("token_types.weight")[0]
    assert error(write_gguf(tmp_path / "m.gguf", model.gguf_metadata(), tensors), "bert") < TOLERANCES["f32"]


@pytest.mark.parametrize(
    ("case", "metadata"),
    [
        ("gemma3-pattern", {"gemma3.attention.sliding_window_pattern": 2}),
        ("gemma3-pattern", {"gemma3.attention.sliding_window_pattern": [True, False, True]}),
        ("gemma2-scalar", {"gemma2.attention.scale": 40**-0.5}),
        ("granitehybrid-rope", {"granitehybrid.rope.scaling.finetuned": True}),
        ("qwen3moe-unnormalised", {"qwen3moe.expert_weights_norm": False}),
        ("gptneox-base", {"gptneox.rope.freq_base": 100.0}),
        ("gpt_oss", {"gpt-oss.rope.scaling.yarn_truncate": None}),
    ],
    ids=str,
)
def test_a_gguf_key_that_the_converter_leaves_out_is_honoured(tmp_path, case, metadata):
    assert error(make(case).write_gguf(tmp_path / "model.gguf", metadata=metadata), case) < TOLERANCES["f32"]


@pytest.mark.parametrize(
    "keys",
    [{"attn": 1 / (1 + 0.1 * float(np.log(4)))}, {"attn": 1.0, "ext": 1.0}],
    ids=["deepseek-r1-qwen3", "rnj-1"],
)
def test_the_attn_factor_of_published_models_is_as_idle_in_a_gguf_as_in_a_folder(tmp_path, keys):
    metadata = {f"llama.rope.scaling.yarn_{name}_factor": value for name, value in keys.items()}
    path = make("llama-yarn").write_gguf(tmp_path / "model.gguf", metadata=metadata)
    assert error(path, "llama-yarn") < TOLERANCES["f32"]


@pytest.mark.parametrize(("family", "layers"), [("gemma2", 46), ("gemma3", 62)])
def test_a_gguf_with_the_layers_of_gemma_27b_has_its_attention_scale(tmp_path, family, layers):
    model = FAMILIES[family](num_hidden_layers=layers, query_pre_attn_scalar=64 // 4)
    found, expected = (
        logits(path, TOKENS[:4]) for path in (model.write_gguf(tmp_path / "m.gguf"), model.write_folder(tmp_path))
    )
    assert distance(found, expected) < TOLERANCES["f32"]


@pytest.mark.oracle
@pytest.mark.parametrize(
    "form", [form for form in FORMS if not form.endswith(("skipping", "kimi")) and "multimodal" not in form]
)
def test_transformers_reads_a_form_alike(form):
    assert (
        distance(recorded_part(logits_by_transformers(in_form(form))), golden(FORMS[form][0])) < TOLERANCES["f32"]
    )


@pytest.mark.oracle
@pytest.mark.parametrize("original", [True, False])
@pytest.mark.parametrize("case", [*FAMILIES, "mistral", "granitehybrid-dense"])
def test_what_transformers_saves_gives_the_golden_logits(tmp_path, case, original):
    loaded_by_transformers(make(case)).float().save_pretrained(tmp_path, save_original_format=original)
    assert error(tmp_path, case) < TOLERANCES["f32"]


@pytest.mark.oracle
@pytest.mark.parametrize("original", [True, False])
@pytest.mark.parametrize(
    ("case", "stem", "vision"),
    [
        ("qwen35", "Qwen3_5", {"depth": 1, "num_heads": 2, "num_position_embeddings": 4, "out_hidden_size": 64}),
        (
            "gemma4",
            "Gemma4",
            {"num_hidden_layers": 1, "num_attention_heads": 2, "num_key_value_heads": 2, "head_dim": 8},
        ),
        ("mistral3", "Mistral3", {"model_type": "pixtral", "num_hidden_layers": 1, "num_attention_heads": 2}),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_multimodal_model_from_transformers_gives_the_golden_logits(tmp_path, case, stem, vision, original):
    import transformers

    text = loaded_by_transformers(make(case)).float()
    config = getattr(transformers, f"{stem}Config")(
        text_config=text.config,
        vision_config={"hidden_size": 16, "intermediate_size": 16} | vision,
        tie_word_embeddings=text.config.tie_word_embeddings,
    )
    whole = getattr(transformers, f"{stem}ForConditionalGeneration")(config)
    whole.model.language_model.load_state_dict(text.model.state_dict())
    whole.lm_head.load_state_dict(text.lm_head.state_dict())
    whole.float().save_pretrained(tmp_path, save_original_format=original)
    assert error(tmp_path, case) < TOLERANCES["f32"]
    assert tenon("plan", "-q", "-m", tmp_path, "-dev", "CPU").stderr == ""
    assert "only its text model runs" in tenon("plan", "-m", tmp_path, "-dev", "CPU").stderr


@pytest.mark.oracle
@pytest.mark.parametrize("original", [True, False])
def test_a_multimodal_gemma3_from_transformers_gives_the_golden_logits(tmp_path, original):
    from transformers import Gemma3Config, Gemma3ForConditionalGeneration

    text = loaded_by_transformers(make("gemma3")).float()
    vision = {
        "hidden_size": 16,
        "intermediate_size": 16,
        "num_hidden_layers": 1,
        "num_attention_heads": 2,
        "image_size": 32,
    }
    whole = Gemma3ForConditionalGeneration(
        Gemma3Config(text_config=text.config, vision_config=vision, mm_tokens_per_image=4)
    )
    whole.model.language_model.load_state_dict(text.model.state_dict())
    whole.float().save_pretrained(tmp_path, save_original_format=original)
    assert error(tmp_path, "gemma3") < TOLERANCES["f32"]
    assert tenon("plan", "-q", "-m", tmp_path, "-dev", "CPU").stderr == ""


def convert(folder, cases, *flags):
    """Fills a folder with a GGUF of each case, from llama.cpp's converter."""
    sources = [make(case).write_folder(folder / case) for case in cases]
    run(
        sys.executable, Path(__file__).with_name("convert.py"), llama_cpp("convert_hf_to_gguf.py"), *flags, *sources
    )
    return folder


@pytest.fixture(scope="module")
def converted(tmp_path_factory):
    return convert(tmp_path_factory.mktemp("converted"), CONVERTIBLE)


@pytest.mark.oracle
@pytest.mark.parametrize("case", CONVERTIBLE)
def test_what_llama_cpp_converts_gives_the_golden_logits_and_is_what_the_tests_write(converted, case):
    import gguf

    path, model = converted / f"{case}.gguf", make(case)
    assert error(path, case) < TOLERANCES["f32"]
    assert tenon("plan", "-q", "-m", path, "-dev", "CPU").stderr == ""
    reader = gguf.GGUFReader(path)
    ours = model.gguf_metadata()
    assert {key: reader.fields[key].contents() for key in ours} == {key: pytest.approx(ours[key]) for key in ours}
    tensors = model.gguf_tensors()
    assert {tensor.name for tensor in reader.tensors} == set(tensors)
    for tensor in reader.tensors:
        np.testing.assert_allclose(tensor.data, tensors[tensor.name], rtol=1e-5, strict=True, err_msg=tensor.name)


@pytest.mark.oracle
def test_what_llama_cpp_converts_of_mxfp4_experts_gives_their_logits(tmp_path):
    expected = published_gpt_oss(tmp_path / "model")
    run(
        sys.executable,
        Path(__file__).with_name("convert.py"),
        llama_cpp("convert_hf_to_gguf.py"),
        tmp_path / "model",
    )
    assert "MXFP4" in tenon("inspect", "-m", tmp_path / "model.gguf").stdout
    assert distance(logits(tmp_path / "model.gguf", TOKENS[:48], "reference"), expected) < TOLERANCES["f32"]


@pytest.mark.oracle
def test_what_llama_cpp_converts_with_attention_fused_gives_the_golden_logits(tmp_path):
    cases = ["llama-biased", *FAMILIES]
    convert(tmp_path, cases, "--fuse-qkv")
    assert "blk.0.attn_qkv.bias" in tenon("inspect", "-m", tmp_path / "llama-biased.gguf").stdout
    assert [case for case in cases if not error(tmp_path / f"{case}.gguf", case) < TOLERANCES["f32"]] == []


@pytest.mark.oracle
@pytest.mark.parametrize("kind", ["Q4_K_M", "Q8_0"])
@pytest.mark.parametrize("family", FAMILIES)
def test_what_llama_cpp_quantises_gives_the_logits_of_its_decoded_weights(tmp_path, family, kind):
    import gguf

    model, path = wide(family), tmp_path / "blocks.gguf"
    run(llama_cpp("llama-quantize"), model.write_gguf(tmp_path / "floats.gguf"), path, kind)
    stored = gguf.GGUFReader(path).tensors
    assert kind[:4] in {tensor.tensor_type.name for tensor in stored}
    tensors = {tensor.name: gguf.dequantize(tensor.data, tensor.tensor_type) for tensor in stored}
    decoded = write_gguf(tmp_path / "decoded.gguf", model.gguf_metadata(), tensors)
    assert distance(logits(path, TOKENS[:64]), logits(decoded, TOKENS[:64])) < TOLERANCES["f32"]
