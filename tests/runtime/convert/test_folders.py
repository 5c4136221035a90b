"""From a Hugging Face folder: the tensors, the settings, and what a GGUF cannot express."""

import json

import numpy as np
import pytest
from runtime.convert.harness import arrays, convert, peer_perplexity, refused
from runtime.models.forms import FORMS, in_form, rename
from runtime.models.harness import TOLERANCES, distance, logits
from runtime.models.test_forms import published_gpt_oss

from runtime.models import cases
from support import llama_cpp, run, tenon
from support.model_files import write_gguf, write_safetensors
from support.model_probe import describe
from support.scaled_weights import SCHEMES
from support.tiny_models import FAMILIES, bert, llama, wide

# The cases that no GGUF holds, and the setting that the refusal or the warning must name.
REFUSED = {
    "gpt2-unscaled": "scale_attn_weights",
    "gpt2-scaled-by-layer": "scale_attn_by_inverse_layer_idx",
    "falcon_mamba-epsilon": "mixer_rms_eps",
    "gpt_oss-clamped": "swiglu_limit, swiglu_alpha",
    "deepseek3-halves": "rope_interleave",
}
WITHOUT_WINDOW = {"mistral", "qwen3moe-window", "qwen2-window", "smollm3-window"}

# The cases that Tenon reads from their GGUFs but llama.cpp does not.
ONLY_FOR_TENON = {
    "llama-yarn-tuned": "beta_fast",
    "llama-yarn-untruncated": "truncate",
    "gemma2-scalar": "query_pre_attn_scalar",
    "mamba-biased": "ssm_in.bias",
    "mamba2-biased": "ssm_in.bias",
    "lfm2-biased": "shortconv.conv.bias",
    "qwen3moe-unnormalised": "norm_topk_prob",
    "phi2-normed": "attn_q_norm",
    "phi3-window": "sliding_window",
    "gptneox-serial": "attn_qkv.bias",
    "smollm3-listed": "no_rope_layers",
    "deepseek2-grouped": "topk_method",
    "qwen35-skipping": "linear_value_head_dim",
}
PORTABLE = [case for case in cases.CASES if case not in {*REFUSED, *WITHOUT_WINDOW, *ONLY_FOR_TENON}]

# llama.cpp's converter joins these. Its older releases load only the parts, and its newer ones either.
JOINED = {
    "attn_qkv_gate": ("attn_qkv", "attn_gate"),
    "ssm_beta_alpha": ("ssm_beta", "ssm_alpha"),
    "ffn_gate_up_exps": ("ffn_gate_exps", "ffn_up_exps"),
}


# The plain families are left to a slow run, since the next test already compares their tensors.
@pytest.mark.parametrize(
    "case", [pytest.param(case, marks=[pytest.mark.slow] * (case in FAMILIES)) for case in cases.CASES]
)
def test_the_gguf_gives_the_logits_of_its_folder_or_the_setting_is_named(tmp_path, case):
    folder = cases.make(case).write_folder(tmp_path / "model", "BF16")
    if case in REFUSED:
        assert f"cannot express {REFUSED[case]} in config.json" in refused(folder)
        return
    gguf, warnings = convert(folder)
    if case in WITHOUT_WINDOW:
        assert "cannot express sliding_window" in warnings
        return
    assert ONLY_FOR_TENON[case] in warnings if case in ONLY_FOR_TENON else warnings == ""
    tokens = cases.TOKENS[:48]
    assert distance(logits(gguf, tokens), logits(folder, tokens)) < TOLERANCES["f32"]


@pytest.mark.parametrize("family", FAMILIES)
def test_tensors_and_settings_are_those_of_llama_cpps_converter(tmp_path, family):
    model = FAMILIES[family]()
    gguf = convert(model.write_folder(tmp_path / "model", "F16", shards=2))[0]
    keys, settings = describe(gguf)["metadata"], model.gguf_metadata()
    shared = [key for key in settings if key in keys and not isinstance(keys[key], dict)]
    assert {key: keys[key] for key in shared} == {key: pytest.approx(settings[key]) for key in shared}
    ours, expected = arrays(gguf), model.gguf_tensors()
    for name in expected:
        for whole, parts in JOINED.items():
            if f".{whole}." in name:
                ours[name] = np.concatenate([ours.pop(name.replace(whole, part)) for part in parts], axis=-2)
    assert {name: ours[name].shape for name in ours} == {name: expected[name].shape for name in expected}
    for name, values in expected.items():
        np.testing.assert_allclose(ours[name], values, rtol=1e-6, err_msg=name)


def test_another_activation_is_refused_by_name(tmp_path):
    assert "cannot express hidden_act" in refused(llama(hidden_act="gelu").write_folder(tmp_path / "model"))


def test_a_tensor_that_is_left_out_is_named(tmp_path):
    model = llama()
    model.tensors["score.weight"] = np.ones((2, 64), np.float32)
    assert "score.weight" in convert(model.write_folder(tmp_path / "model"))[1]


@pytest.mark.parametrize(
    ("form", "has_output"),
    [
        ("llama-tied-in-name-only", True),
        ("llama-tied-with-a-copy", False),
        ("llama-tied-as-output", False),
        ("deepseek3-glm", True),
    ],
)
def test_an_output_layer_is_written_only_if_it_is_not_the_table(tmp_path, form, has_output):
    gguf = convert(in_form(form).write_folder(tmp_path / "model"))[0]
    assert ("output.weight" in describe(gguf)["tensors"]) == has_output
    assert cases.error(gguf, FORMS[form][0]) < TOLERANCES["f32"]


def test_a_network_for_embeddings_needs_no_output_layer(tmp_path):
    def embedding(path, *flags):
        arguments = ["-m", path, "-p", "hello", "--pooling", "last", "-dev", "CPU", "-ctk", "f32", "-ctv", "f32"]
        return json.loads(tenon("embed", *arguments, "--json", *flags).stdout)["data"][0]["embedding"]

    model = FAMILIES["qwen3"](tie_word_embeddings=False)
    expected = pytest.approx(embedding(model.write_folder(tmp_path / "whole")), abs=1e-5)
    del model.tensors["lm_head.weight"]
    assert "lm_head.weight is missing" in refused(model.write_folder(tmp_path / "damaged"))
    rename(model, r"^model\.", "")
    folder = model.write_folder(tmp_path / "bare")
    assert embedding(convert(folder)[0]) == expected
    assert embedding(folder, "--type", "F32") == expected


def test_a_matrix_in_f64_is_refused_from_a_folder_and_copied_from_a_gguf(tmp_path):
    model, name = llama(), "model.layers.0.mlp.up_proj.weight"
    folder, values = model.write_folder(tmp_path / "model"), np.float64(model.tensors[name])
    doubles = "F64", values.shape, values.tobytes()
    write_safetensors(folder / "model.safetensors", model.tensors | {name: doubles})
    assert f"{name} has the type F64" in refused(folder, "Q8_0")
    source = write_gguf(tmp_path / "m.gguf", model.gguf_metadata(), {"blk.0.ffn_up.weight": doubles})
    assert values.tobytes() in convert(source, "Q8_0")[0].read_bytes()


def test_the_pooling_and_the_name_are_kept(tmp_path):
    folder = bert().write_folder(tmp_path / "models--owner--my-model" / "snapshots" / "0123")
    (folder / "1_Pooling").mkdir()
    (folder / "1_Pooling" / "config.json").write_text(json.dumps({"pooling_mode_cls_token": True}))
    keys = describe(convert(folder)[0])["metadata"]
    assert (keys["bert.pooling_type"], keys["general.name"]) == (2, "my-model")


@pytest.mark.parametrize("scheme", SCHEMES)
def test_weights_with_scales_are_decoded(tmp_path, scheme):
    quantization, _, make = SCHEMES[scheme]
    model, name = (
        wide("llama", num_hidden_layers=1, quantization_config=quantization),
        "model.layers.0.mlp.up_proj.weight",
    )
    folder = model.write_folder(tmp_path / "model")
    scaled, values = make(name, model.tensors.pop(name).shape)
    write_safetensors(folder / "model.safetensors", model.tensors | scaled)
    np.testing.assert_allclose(arrays(convert(folder)[0])["blk.0.ffn_up.weight"], values, rtol=1e-6)


def test_experts_in_mxfp4_stay_so_unless_the_type_is_pure(tmp_path):
    expected = published_gpt_oss(tmp_path / "model")
    for flags, kind in [([], "MXFP4"), (["--pure"], "F32")]:
        gguf = convert(tmp_path / "model", "F32", *flags)[0]
        assert describe(gguf)["tensors"]["blk.0.ffn_up_exps.weight"]["type"] == kind
        assert distance(logits(gguf, cases.TOKENS[:48], "reference"), expected) < TOLERANCES["f32"]


def measure(model, text, *flags):
    arguments = ["-m", model, "-f", text, "-c", 16, "--chunks", 1, "-t", 2, "--json", *flags]
    return json.loads(tenon("perplexity", *arguments).stdout)["perplexity"]


@pytest.fixture
def text(tmp_path):
    (tmp_path / "text").write_text(cases.TEXT)
    return tmp_path / "text"


@pytest.mark.parametrize("family", [name for name in FAMILIES if name != "bert"])
def test_every_family_takes_another_type_while_loading(tmp_path, text, family):
    folder = FAMILIES[family]().write_folder(tmp_path / "model", "BF16")
    assert measure(folder, text, "--type", "F32") == pytest.approx(measure(folder, text), rel=2e-2)


@pytest.mark.threads
@pytest.mark.parametrize("form", ["folder", "gguf"])
def test_quantising_while_loading_gives_the_model_that_convert_writes(tmp_path, text, form):
    model = wide("gpt2", n_layer=1)
    source = model.write_folder(tmp_path / "model") if form == "folder" else model.write_gguf(tmp_path / "m.gguf")
    assert measure(source, text, "--type", "Q4_K_M") == measure(convert(source, "Q4_K_M")[0], text)
    assert measure(source, text, "--type", "Q4_K_M") != measure(source, text)


def test_a_model_that_no_gguf_holds_is_still_quantised_while_loading(tmp_path, text):
    folder = cases.make("gpt2-unscaled").write_folder(tmp_path / "model")
    assert measure(folder, text, "--type", "F16") == pytest.approx(measure(folder, text), rel=1e-2)


@pytest.mark.oracle
@pytest.mark.parametrize("case", [case for case in PORTABLE if not case.startswith("bert")])
def test_llama_cpp_gives_the_perplexity_of_the_folder(tmp_path, case):
    model = cases.make(case)
    folder = model.write_folder(tmp_path / "model")
    (tmp_path / "text").write_text(cases.TEXT * 2)
    flags = ["-f", tmp_path / "text", "-c", 256, "--chunks", 1, "-t", 1, "-ctk", "f32", "-ctv", "f32"]
    if model.family == "gpt_oss":  # llama.cpp truncates YaRN's ramp, also in the files of its own converter
        expected = peer_perplexity(model.write_gguf(tmp_path / "theirs.gguf"), *flags)
    else:
        expected = json.loads(tenon("perplexity", "-m", folder, *flags, "--json").stdout)["perplexity"]
    assert peer_perplexity(convert(folder)[0], *flags) == pytest.approx(expected, rel=1e-3)


@pytest.mark.oracle
def test_llama_cpp_runs_an_encoder(tmp_path):
    gguf = convert(bert().write_folder(tmp_path / "model"), "Q8_0")[0]
    flags = ["-p", 8, "-n", 0, "-r", 1, "-t", 1, "--embeddings", 1, "-o", "json"]
    assert json.loads(run(llama_cpp("llama-bench"), "-m", gguf, *flags).stdout)[0]["avg_ts"] > 0
