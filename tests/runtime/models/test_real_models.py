"""Real models, against `transformers` and llama.cpp. Run with -rP to see the figures."""

import copy
import json
import re
import shutil
from pathlib import Path

import numpy as np
import pytest
from runtime.models.harness import CPU_PLUGINS, replay

from support import llama_cpp, run, tenon
from support.model_files import write_safetensors
from support.tiny_models import Model

pytestmark = pytest.mark.oracle

SMOLLM2, GPT2 = "HuggingFaceTB/SmolLM2-135M-Instruct", "openai-community/gpt2"
PRE_TOKENIZERS = {"llama": "smollm", "gpt2": "gpt-2"}
PROMPTS = {
    "llama": "<|im_start|>user\nExplain at length how a steam engine works.<|im_end|>\n<|im_start|>assistant\n",
    "gpt2": "The history of the steam engine begins",
}
TEXT = Path("/usr/share/common-licenses/GPL-3")


class RealModel:
    """A model as published, and as an F32 folder and an F32 GGUF."""

    def __init__(self, name, scratch):
        import torch
        from transformers import AutoModelForCausalLM, AutoTokenizer

        self.published = Path(tenon("pull", name).stdout.strip())
        self.network = AutoModelForCausalLM.from_pretrained(self.published, dtype=torch.float32)
        self.network.requires_grad_(False)
        self.tokenizer = AutoTokenizer.from_pretrained(self.published)
        self.model = Model(
            json.loads((self.published / "config.json").read_text()),
            {name: values.numpy() for name, values in self.network.named_parameters()},
        )
        self.folder = shutil.copytree(self.published, scratch / "f32", ignore=shutil.ignore_patterns("model.*"))
        write_safetensors(self.folder / "model.safetensors", self.model.tensors)
        self.gguf = scratch / "f32.gguf"
        self._write_gguf()

    def _write_gguf(self):
        import gguf

        writer = gguf.GGUFWriter(self.gguf, self.model.family)
        for key, value in self.model.gguf_metadata().items():
            if not isinstance(value, str):
                (writer.add_float32 if isinstance(value, float) else writer.add_uint32)(key, value)
        tokens = self.tokenizer.convert_ids_to_tokens(list(range(self.model.config["vocab_size"])))
        special = self.tokenizer.added_tokens_decoder
        writer.add_tokenizer_model("gpt2")
        writer.add_tokenizer_pre(PRE_TOKENIZERS[self.model.family])
        writer.add_token_list(tokens)
        writer.add_token_types([3 if token in special else 1 for token in range(len(tokens))])
        gguf.SpecialVocab(self.published, load_merges=True).add_to_gguf(writer)
        for name, values in self.model.gguf_tensors().items():
            writer.add_tensor(name, values)
        writer.write_header_to_file()
        writer.write_kv_data_to_file()
        writer.write_tensors_to_file()
        writer.close()


@pytest.fixture(scope="module", params=[SMOLLM2, GPT2])
def real(request, tmp_path_factory):
    scratch = tmp_path_factory.mktemp("real")
    yield RealModel(request.param, scratch)
    shutil.rmtree(scratch)


@pytest.fixture
def text():
    if not TEXT.exists():
        pytest.skip(f"there is no {TEXT}")
    return TEXT


@pytest.mark.parametrize("plugin", CPU_PLUGINS)
def test_f32_logits_are_within_a_thousandth_of_transformers(real, text, plugin):
    import torch

    tokens = real.tokenizer(text.read_text()[:4000]).input_ids[:320]
    # The same weights, computed in F64: in F32, transformers' own error on this text passes 1e-3 with GPT-2.
    expected = copy.deepcopy(real.network).double()(torch.tensor([tokens])).logits[0].numpy()
    calls = [(0, tokens[:316], 316)] + [(i, [tokens[i]], 1) for i in range(316, 320)]
    for path in [real.folder, real.gguf, real.published] if plugin == "cpu-avx2" else [real.folder]:
        error = np.abs(replay(path, calls, plugin) - expected).max()
        print(f"{real.model.family} {path.name} on {plugin}: the largest error is {error:.2e}")
        assert error < 1e-3


def test_64_greedy_tokens_are_those_of_transformers(real):
    prompt = PROMPTS[real.model.family]
    inputs = real.tokenizer(prompt, return_tensors="pt")
    tokens = real.network.generate(**inputs, max_new_tokens=64, do_sample=False)[0].tolist()
    start = inputs.input_ids.shape[1]
    assert len(tokens) == start + 64
    calls = [(0, tokens[:start], 1)] + [(i, [tokens[i]], 1) for i in range(start, start + 63)]
    assert replay(real.folder, calls, "cpu-avx2").argmax(axis=1).tolist() == tokens[start:]
    options = ["--raw", "-p", prompt, "-n", 64, "--temp", 0, "-ctk", "f32", "-ctv", "f32", "-dev", "CPU"]
    assert tenon("run", "-m", real.gguf, *options).stdout == real.tokenizer.decode(tokens[start:])


def test_quantised_perplexity_is_within_one_percent_of_llama_cpp(real, text):
    import gguf

    kinds = ["F16", "BF16", "Q8_0", "Q4_0", "Q4_1", "Q5_0", "Q5_1"]
    # SmolLM2's width of 576 holds no whole block of 256.
    kinds += ["Q4_K", "Q5_K", "Q6_K"] if real.model.family == "gpt2" else []
    path, differences = real.gguf.with_name("quantised.gguf"), {}
    options = ["-m", path, "-f", text, "-c", 512, "--chunks", 4, "-t", 1]
    for kind in kinds:
        run(llama_cpp("llama-quantize"), real.gguf, path, kind, 1)
        types = {tensor.name: tensor.tensor_type.name for tensor in gguf.GGUFReader(path).tensors}
        assert types["blk.0.ffn_up.weight"] == kind
        peer = run(llama_cpp("llama-perplexity"), *options, "-b", 512, "--no-warmup")
        expected = float(re.search(r"Final estimate: PPL = ([\d.]+)", peer.stdout + peer.stderr)[1])
        found = json.loads(tenon("perplexity", *options, "-dev", "CPU", "--json").stdout)["perplexity"]
        differences[kind] = found / expected - 1
        print(f"{real.model.family} {kind}: {found:.4f}, llama.cpp {expected:.4f}, {differences[kind]:+.2%}")
    assert {kind: share for kind, share in differences.items() if not abs(share) < 0.01} == {}
