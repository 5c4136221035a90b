"""A model that cannot run gets one message that names the cause, and exit status 1."""

import json
import struct

import numpy as np
import pytest

from support import refusal, tenon
from support.model_files import write_gguf, write_safetensors
from support.tiny_models import bert, gemma2, gemma3, gpt2, granitehybrid, lfm2, llama, mamba, mamba2, mixtral

LFS_POINTER = b"version https://git-lfs.github.com/spec/v1\noid sha256:" + b"0" * 64 + b"\nsize 270590880\n"
NOT_MODELS = [
    pytest.param(b"", "empty", id="empty"),
    pytest.param(LFS_POINTER, "Git LFS pointer", id="lfs"),
    pytest.param(b"<!DOCTYPE html>\n<html><body>404 Not Found</body></html>\n", "HTML", id="html"),
]


def assert_refused(path, *words):
    message = refusal("run", "-m", path, "-p", "hello", "-n", 1)
    assert str(path.parent) in message
    # The folder is named after the test, so it may hold the very words.
    cause = message.replace(str(path.parent), "")
    assert [word for word in words if word not in cause] == [], message


@pytest.fixture(params=["folder", "gguf"])
def write(request, tmp_path):
    if request.param == "folder":
        return lambda model: model.write_folder(tmp_path / "model")
    return lambda model: model.write_gguf(tmp_path / "model.gguf")


@pytest.mark.parametrize("command", [["run", "-p", "a"], ["tokenize", "-p", "a"], ["inspect"], ["bench"]], ids=str)
@pytest.mark.parametrize(("content", "cause"), NOT_MODELS)
def test_every_command_says_what_a_file_is_instead(tmp_path, command, content, cause):
    path = tmp_path / "model.gguf"
    path.write_bytes(content)
    assert cause in refusal(*command, "-m", path).partition(f"{path}: ")[2]


@pytest.mark.parametrize("file", ["model.safetensors", "config.json", "tokenizer.json"])
@pytest.mark.parametrize(("content", "cause"), NOT_MODELS)
def test_the_bad_file_of_a_folder_is_named(tmp_path, file, content, cause):
    folder = llama().write_folder(tmp_path / "model")
    (folder / file).write_bytes(content)
    assert_refused(folder, file, cause)


def test_a_missing_file_and_an_empty_directory_are_told_apart(tmp_path):
    assert_refused(tmp_path / "model", "no such file")
    (tmp_path / "model").mkdir()
    assert_refused(tmp_path / "model", "config.json")


@pytest.mark.parametrize("share", [0.002, 0.5, 0.999])
def test_a_download_cut_short_is_called_truncated(write, share):
    path = write(llama())
    file = path / "model.safetensors" if path.is_dir() else path
    file.write_bytes(file.read_bytes()[: int(share * file.stat().st_size)])
    assert_refused(path, file.name, "truncated", "download it again")


def test_a_missing_shard_or_part_is_named(tmp_path):
    for path in llama().write_folder(tmp_path / "a", shards=3), llama().write_gguf(tmp_path / "b.gguf", parts=3):
        [second] = (path if path.is_dir() else tmp_path).glob("*-00002-of-*")
        second.unlink()
        assert_refused(path, second.name)


@pytest.mark.parametrize(
    ("family", "name", "in_gguf"),
    [
        (llama, "model.layers.1.mlp.up_proj.weight", "blk.1.ffn_up.weight"),
        (llama, "model.embed_tokens.weight", "token_embd.weight"),
        (llama, "model.norm.weight", "output_norm.weight"),
        (gpt2, "transformer.h.0.attn.c_attn.weight", "blk.0.attn_qkv.weight"),
        (gpt2, "transformer.h.0.attn.c_attn.bias", "blk.0.attn_qkv.bias"),
        (mamba, "backbone.layers.1.mixer.conv1d.weight", "blk.1.ssm_conv1d.weight"),
        (mamba, "backbone.layers.1.mixer.A_log", "blk.1.ssm_a"),
        (granitehybrid, "model.layers.2.block_sparse_moe.input_linear.weight", "blk.2.ffn_gate_exps.weight"),
        (gpt2, "transformer.wpe.weight", "position_embd.weight"),
    ],
)
def test_a_tensor_that_is_missing_or_of_the_wrong_shape_is_named(write, family, name, in_gguf):
    model = family()
    model.tensors[name] = np.ascontiguousarray(model.tensors[name][..., 1:])
    path = write(model)
    assert_refused(path, name if path.is_dir() else in_gguf, "shape")
    del model.tensors[name]
    assert_refused(write(model), name if path.is_dir() else in_gguf, "missing")


@pytest.mark.parametrize(
    ("key", "in_gguf", "value"),
    [
        ("num_hidden_layers", "block_count", 4_000_000_000),
        ("num_hidden_layers", "block_count", 0),
        ("hidden_size", "embedding_length", 2**40),
        ("intermediate_size", "feed_forward_length", -96),
        ("num_attention_heads", "attention.head_count", 0),
        ("num_key_value_heads", "attention.head_count_kv", 2.5),
        ("max_position_embeddings", "context_length", "long"),
        ("head_dim", "attention.key_length", 2**20),
        ("rms_norm_eps", "attention.layer_norm_rms_epsilon", -1.0),
    ],
)
def test_an_absurd_setting_is_named(tmp_path, key, in_gguf, value):
    model = llama()
    assert_refused(model.write_gguf(tmp_path / "model.gguf", metadata={f"llama.{in_gguf}": value}), in_gguf)
    model.config[key] = value
    assert_refused(model.write_folder(tmp_path / "model"), key, "config.json")


@pytest.mark.parametrize("family", [gemma3, mamba, lfm2, granitehybrid, bert], ids=lambda family: family.__name__)
def test_the_largest_width_as_any_count_runs_or_is_refused_in_one_line(tmp_path, family):
    model = family()
    folder = model.write_folder(tmp_path)
    for key in [key for key, value in model.config.items() if type(value) is int]:
        (folder / "config.json").write_text(json.dumps(model.config | {key: 2**20}))
        result = tenon("embed", "-q", "-m", folder, "-p", "a", "-dev", "CPU", "-t", 1, status=(0, 1))
        assert result.stderr.count("error: ") == result.returncode, key


@pytest.mark.parametrize("offset", [8, 16], ids=["tensors", "keys"])
def test_an_absurd_count_in_a_gguf_header_is_quoted(tmp_path, offset):
    path = llama().write_gguf(tmp_path / "model.gguf")
    data = bytearray(path.read_bytes())
    struct.pack_into("<Q", data, offset, 2**60)
    path.write_bytes(data)
    assert_refused(path, str(2**60))


@pytest.mark.parametrize(
    ("family", "changes", "words"),
    [
        (llama, {"model_type": "novel"}, ['"novel"', "lfm2, llama"]),
        (llama, {"num_key_value_heads": 3}, ["4 attention heads", "3 key"]),
        (llama, {"num_attention_heads": 6}, ["width of 64", "6 attention heads"]),
        (llama, {"hidden_size": 2**20}, ["width of 1048576", "at most 4096"]),
        (llama, {"hidden_size": None}, ["lacks hidden_size"]),
        (llama, {"hidden_act": "relu"}, ["hidden_act", '"relu"']),
        (llama, {"hidden_act": 1}, ["hidden_act", "must be a string"]),
        (llama, {"head_dim": 15}, ["even head size"]),
        (llama, {"attention_bias": True}, ["q_proj.bias"]),
        (llama, {"tie_word_embeddings": "yes"}, ["true or false"]),
        (llama, {"rope_scaling": {"rope_type": "dynamic"}}, ['"dynamic"', "yarn"]),
        (llama, {"rope_scaling": {"factor": 4.0}}, ["rope_scaling.rope_type"]),
        (llama, {"rope_scaling": "linear"}, ["rope_scaling.rope_type"]),
        (llama, {"rope_scaling": {"rope_type": "linear"}}, ["rope_scaling.factor"]),
        (llama, {"rope_scaling": {"rope_type": "linear", "factor": 1e-300}}, ["factor", "too small"]),
        (llama, {"quantization_config": {"quant_method": "awq"}}, ["quantization_config", "GGUF"]),
        (gpt2, {"activation_function": "relu"}, ["activation_function", '"relu"']),
        (gpt2, {"n_embd": 2**20, "n_head": 4096}, ["n_inner comes to 4194304", "1048576"]),
        (gemma2, {"layer_types": ["full_attention"]}, ["layer_types", "1 layers", "has 2"]),
        (gemma2, {"layer_types": ["full_attention", "chunked"]}, ["layer_types[1]", '"chunked"']),
        (gemma2, {"layer_types": ["full_attention", "mamba"]}, ["layer_types", "gemma2"]),
        (gemma2, {"layer_types": "full_attention"}, ["layer_types", "0 layers"]),
        (gemma2, {"sliding_window": -1}, ["sliding_window"]),
        (gemma2, {"query_pre_attn_scalar": 0}, ["query_pre_attn_scalar"]),
        (gemma3, {"use_bidirectional_attention": True}, ["use_bidirectional_attention"]),
        (gemma3, {"attn_logit_softcapping": 50.0}, ["attn_logit_softcapping"]),
        (
            gemma3,
            {"rope_parameters": {"sliding_attention": {"rope_type": "yarn"}}},
            ["sliding_attention.rope_type"],
        ),
        (mamba, {"expand": 2**15}, ["expand", "1 to 16384"]),
        (mamba, {"conv_kernel": 1}, ["conv_kernel in config.json", "2 to 64"]),
        (mamba, {"hidden_act": "gelu"}, ["hidden_act", '"gelu"']),
        (mamba2, {"time_step_limit": [0.0, 100.0]}, ["time_step_limit"]),
        (mamba2, {"time_step_limit": [0.01, float("inf")]}, ["time_step_limit"]),
        (mamba2, {"n_groups": 3}, ["8 heads", "3 groups"]),
        (lfm2, {"layer_types": ["conv", "sliding_attention", "conv"]}, ["layer_types", "lfm2"]),
        (lfm2, {"block_ffn_dim_multiplier": 1e-9}, ["block_auto_adjust_ff_dim", "width 0"]),
        (granitehybrid, {"position_embedding_type": "alibi"}, ["position_embedding_type", '"alibi"']),
        (mixtral, {"num_experts_per_tok": 5}, ["num_experts_per_tok", "1 to 4"]),
        (mixtral, {"num_local_experts": 10**6}, ["num_local_experts", "4096"]),
        (bert, {"position_embedding_type": "relative_key"}, ["position_embedding_type", '"relative_key"']),
        (bert, {"is_decoder": True}, ["is_decoder"]),
    ],
    ids=lambda value: ",".join(value) if isinstance(value, dict) else "",
)
def test_a_config_that_cannot_be_followed_is_explained(tmp_path, family, changes, words):
    model = family()
    model.config |= changes
    assert_refused(model.write_folder(tmp_path / "model"), *words)


@pytest.mark.parametrize(
    ("metadata", "words"),
    [
        ({"general.architecture": "novel"}, ['"novel"', "lfm2, llama"]),
        ({"general.architecture": None}, ["general.architecture"]),
        ({"llama.block_count": None}, ["lacks llama.block_count"]),
        ({"llama.expert_count": 8}, ["lacks llama.expert_used_count"]),
        ({"tokenizer.ggml.model": "novel"}, ["novel"]),
    ],
    ids=str,
)
def test_metadata_that_cannot_be_followed_is_explained(tmp_path, metadata, words):
    assert_refused(llama().write_gguf(tmp_path / "model.gguf", metadata=metadata), *words)


@pytest.mark.parametrize(("kind", "size", "words"), [(200, 4096, ["200"]), ("F64", 96 * 64 * 8, ["F64"])])
def test_an_unknown_or_unsupported_type_is_named_with_its_tensor(tmp_path, kind, size, words):
    model = llama()
    tensors = model.gguf_tensors() | {"blk.1.ffn_up.weight": (kind, (96, 64), bytes(size))}
    path = write_gguf(tmp_path / "model.gguf", model.gguf_metadata(), tensors)
    assert_refused(path, "blk.1.ffn_up.weight", *words)


def test_an_expert_that_is_missing_or_unlike_the_first_is_named(tmp_path):
    model, name = mixtral(), "model.layers.1.block_sparse_moe.experts.2.w3.weight"
    folder = model.write_folder(tmp_path / "model")
    values = model.tensors.pop(name)
    for changed, cause in (
        ({}, "missing"),
        ({name: values[1:]}, "shape"),
        ({name: values.astype(np.float16)}, "F16"),
    ):
        write_safetensors(folder / "model.safetensors", model.tensors | changed)
        assert_refused(folder, name, cause)


def test_a_vocabulary_alone_is_no_model(write):
    model = llama()
    model.tensors.clear()
    assert_refused(write(model), "no weights")


@pytest.mark.parametrize("command", [["run", "-n", 1], ["perplexity", "-c", 8]], ids=str)
def test_weights_that_are_not_numbers_give_no_result(tmp_path, command):
    model = llama()
    model.tensors["model.norm.weight"][5] = np.nan
    message = refusal(*command, "-m", model.write_folder(tmp_path), "-f", "-", stdin=b"one two three")
    assert "weights may be damaged" in message


@pytest.mark.parametrize("command", [["run", "-n", 1], ["embed"]], ids=str)
def test_tensors_that_the_family_has_no_place_for_get_a_warning(tmp_path, command):
    model = llama(num_hidden_layers=3)
    model.config["num_hidden_layers"] = 2
    warning = tenon(*command, "-q", "-m", model.write_folder(tmp_path), "-p", "a").stderr
    assert "9 of its tensors, such as model.layers.2." in warning
