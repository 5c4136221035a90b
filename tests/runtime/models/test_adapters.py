"""An adapter must give the logits of a model into whose weights numpy has merged it, and those of PEFT."""

import json
import os
import re
import sys
import zlib
from pathlib import Path

import numpy as np
import pytest
from runtime.models.harness import TOLERANCES, distance, logits

from support import run, tenon
from support.model_files import write_gguf, write_safetensors
from support.tiny_models import FAMILIES, Model, llama, random_tokens

TOKENS = random_tokens(24)
RANK, ALPHA = 4, 6
LINEAR = r"(_proj|\.c_attn|\.c_fc|\.w[123]|lm_head|embed_tokens|query_key_value)\.weight$"
# A latent's way up is no single product, and Mamba's kernels in `transformers` take dt_proj's weight directly.
UNADAPTED = r"kv_b_proj|dt_proj"


def factors(model, seed=0, targets=LINEAR):
    """For each adapted weight, its down and up factors."""
    found = {}
    for name, weight in model.tensors.items():
        if re.search(targets, name) and not re.search(UNADAPTED, name):
            outputs, inputs = weight.shape[::-1] if inputs_first(name) else weight.shape
            random = np.random.default_rng([seed, zlib.crc32(name.encode())])
            down = random.normal(0, weight.std(), (RANK, inputs))
            found[name] = np.float32(down), np.float32(random.normal(0, 0.1, (outputs, RANK)))
    return found


def inputs_first(name):
    return ".c_" in name or "embed_tokens" in name


def merged(model, adapter, scale=lambda name: ALPHA / RANK):
    tensors = dict(model.tensors)
    for name, (down, up) in adapter.items():
        change = scale(name) * (up @ down)
        tensors[name] = np.float32(tensors[name] + (change.T if inputs_first(name) else change))
    return Model(model.config, tensors)


def write_peft(folder, adapter, more=None, **config):
    folder.mkdir()
    tensors = dict(more or {})
    for name, pair in adapter.items():
        for side, values in zip("AB", pair, strict=True):
            ending = f"lora_embedding_{side}" if "embed_tokens" in name else f"lora_{side}.weight"
            tensors[f"base_model.model.{name.removesuffix('weight')}{ending}"] = values
    write_safetensors(folder / "adapter_model.safetensors", tensors)
    config = {"peft_type": "LORA", "r": RANK, "lora_alpha": ALPHA, "use_dora": False, "alpha_pattern": {}} | config
    (folder / "adapter_config.json").write_text(json.dumps(config))
    return folder


def write_gguf_adapter(path, model, adapter):
    """For Llama's kin. An up factor's rows are rearranged as its weight's are, and a down factor's never."""
    tensors = {}
    for name, values in Model(model.config, {name: up for name, (_, up) in adapter.items()}).gguf_tensors().items():
        tensors[f"{name}.lora_b"] = values
    as_qwen = model.config | {"model_type": "qwen3_moe"}
    for name, values in Model(as_qwen, {name: down for name, (down, _) in adapter.items()}).gguf_tensors().items():
        tensors[f"{name}.lora_a"] = np.ascontiguousarray(values.T) if name.startswith("token_embd") else values
    keys = {"general.architecture": "llama", "adapter.type": "lora", "adapter.lora.alpha": float(ALPHA)}
    return write_gguf(path, keys, tensors)


def untied(family="llama"):
    return FAMILIES[family](tie_word_embeddings=False)


@pytest.fixture
def adapted(monkeypatch):
    def compute(model, adapter, plugin="cpu-baseline"):
        with monkeypatch.context() as patch:
            patch.setenv("DUMP_ADAPTER", str(adapter))
            return logits(model, TOKENS, plugin)

    return compute


@pytest.mark.parametrize("family", [name for name in FAMILIES if name != "bert"])
def test_a_peft_adapter_gives_what_merging_it_gives(tmp_path, adapted, family):
    model = FAMILIES[family]()
    adapter = factors(model, targets=LINEAR.replace("|embed_tokens", ""))
    base = model.write_folder(tmp_path / "base")
    expected = logits(merged(model, adapter).write_folder(tmp_path / "merged"), TOKENS)
    assert distance(logits(base, TOKENS), expected) > 100 * TOLERANCES["f32"]
    assert distance(adapted(base, write_peft(tmp_path / "adapter", adapter)), expected) < TOLERANCES["f32"]


@pytest.mark.parametrize("family", ["llama", "mixtral"])
def test_either_kind_of_adapter_fits_either_kind_of_model(tmp_path, adapted, family):
    model = untied(family)
    adapter = factors(model)
    expected = logits(merged(model, adapter).write_folder(tmp_path / "merged"), TOKENS)
    adapters = [write_peft(tmp_path / "peft", adapter), write_gguf_adapter(tmp_path / "lora.gguf", model, adapter)]
    for base in model.write_folder(tmp_path / "base"), model.write_gguf(tmp_path / "base.gguf"):
        for path in adapters:
            assert distance(adapted(base, path, "cpu-avx2"), expected) < TOLERANCES["f32"], (base, path)


def test_peft_settings_decide_each_modules_scale(tmp_path, adapted):
    model = untied()
    adapter = factors(model)
    patterns = {r"layers\.\d+\.self_attn\.v_proj": 1, "proj": 99, "up_proj": 0}
    path = write_peft(tmp_path / "adapter", adapter, use_rslora=True, alpha_pattern=patterns)
    config = path / "adapter_config.json"
    config.write_bytes(b"\xef\xbb\xbf" + config.read_bytes().replace(b", ", b",\r\n"))
    result = merged(
        model, adapter, lambda name: (1 if "v_p" in name else 0 if "up_" in name else ALPHA) / RANK**0.5
    )
    expected = logits(result.write_folder(tmp_path / "merged"), TOKENS)
    assert distance(adapted(model.write_folder(tmp_path / "base"), config), expected) < TOLERANCES["f32"]


def test_adapters_add_up_with_their_scales(tmp_path):
    model = untied()
    first, second = factors(model, 1), factors(model, 2)
    paths = [write_peft(tmp_path / "first", first), write_peft(tmp_path / "a:b", second)]
    result = merged(merged(model, first), second, lambda name: -0.5 * ALPHA / RANK).write_folder(
        tmp_path / "merged"
    )

    def states(*flags):
        call = ["embed", "-p", "some words", "--pooling", "none", "-ctk", "f32", "-ctv", "f32", *flags]
        return np.loadtxt(tenon(*call).stdout.splitlines())

    base = model.write_folder(tmp_path / "base")
    found = states("-m", base, "--lora", paths[0], "--lora-scaled", f"{paths[1]}:-0.5,{paths[0]}:0")
    assert distance(found, states("-m", result)) < TOLERANCES["f32"]


def test_a_state_that_was_saved_with_an_adapter_is_not_used_without_it(tmp_path):
    model = untied()
    adapter = write_peft(tmp_path / "adapter", factors(model))
    call = ["run", "-m", model.write_folder(tmp_path / "base"), "-p", "some words", "-n", 1, "--raw"]
    call += ["--prompt-cache", tmp_path / "state"]
    tenon(*call, "--lora", adapter)
    assert "another model" not in tenon(*call, "--lora", adapter).stderr
    for flags in [], ["--lora-scaled", f"{adapter}:2"]:
        assert "another model" in tenon(*call, "--prompt-cache-ro", *flags, status=(0, 1)).stderr


@pytest.mark.parametrize(
    ("other", "changes", "cause"),
    [
        ({}, {"use_dora": True}, "use_dora"),
        ({}, {"peft_type": "IA3"}, "peft_type"),
        ({}, {"init_lora_weights": "pissa_niter_4"}, "init_lora_weights"),
        ({}, {"lora_alpha": "many"}, "no finite number"),
        ({}, {"alpha_pattern": {"(": 1}}, "alpha_pattern ("),
        ({}, {"more": {"base_model.model.model.norm.weight": np.ones(4, np.float32)}}, "model.norm.weight"),
        ({}, {"more": {"x.lora_A.weight": np.ones((4, 4), np.float32)}}, "B factors"),
        ({"num_hidden_layers": 5}, {}, "made for this model"),
        ({"intermediate_size": 32}, {}, "does not fit"),
    ],
)
def test_an_adapter_that_cannot_be_applied_whole_is_refused(tmp_path, tiny_path, other, changes, cause):
    adapter = write_peft(tmp_path / "adapter", factors(llama(**other)), **changes)
    [message] = tenon("plan", "-m", tiny_path, "--lora", adapter, "-q", status=1).stderr.splitlines()
    assert cause in message and str(adapter) in message


@pytest.fixture
def tiny_path(tmp_path):
    return llama().write_gguf(tmp_path / "base.gguf")


def test_a_model_is_no_adapter_and_a_scale_must_be_a_number(tiny_path):
    assert "no LoRA adapter" in tenon("plan", "-m", tiny_path, "--lora", tiny_path, status=1).stderr
    assert "adapter_config.json" in tenon("plan", "-m", tiny_path, "--lora", tiny_path.parent, status=1).stderr
    for value in "a", "a:", "a:nan", "a:1,":
        assert "--lora" in tenon("plan", "-m", tiny_path, "--lora-scaled", value, status=2).stderr


@pytest.mark.oracle
def test_a_real_model_gives_pefts_logits_from_pefts_folder_and_from_its_gguf(tmp_path, adapted):
    import peft
    import torch
    import transformers

    base = Path(tenon("pull", "HuggingFaceTB/SmolLM2-135M-Instruct").stdout.strip())
    torch.manual_seed(0)
    config = peft.LoraConfig(r=8, lora_alpha=2, target_modules="all-linear", init_lora_weights=False)
    model = peft.get_peft_model(transformers.AutoModelForCausalLM.from_pretrained(base, dtype="float32"), config)
    model.save_pretrained(tmp_path / "peft")
    with torch.no_grad():
        expected = model.eval()(torch.tensor([TOKENS])).logits[0].numpy()
    assert distance(logits(base, TOKENS, "cpu-avx2"), expected) > 100 * TOLERANCES["f32"]
    assert distance(adapted(base, tmp_path / "peft", "cpu-avx2"), expected) < TOLERANCES["f32"]
    if "TENON_LLAMA_CPP" not in os.environ:
        pytest.skip("converting the adapter needs TENON_LLAMA_CPP")
    tree = Path(os.environ["TENON_LLAMA_CPP"], "convert_hf_to_gguf.py").resolve().parent
    flags = ["--base", base, "--outfile", tmp_path / "lora.gguf", "--outtype", "f32"]
    run(sys.executable, tree / "convert_lora_to_gguf.py", tmp_path / "peft", *flags)
    assert distance(adapted(base, tmp_path / "lora.gguf", "cpu-avx2"), expected) < TOLERANCES["f32"]
