"""Real models, against `transformers` and llama.cpp. Run with -rP to see the figures."""

import copy
import json
import re
import shutil
import sys
from pathlib import Path

import numpy as np
import pytest
from runtime.models.harness import CPU_PLUGINS, replay

from support import llama_cpp, run, tenon
from support.model_files import write_safetensors
from support.tiny_models import Model

pytestmark = pytest.mark.oracle

SMOLLM2, GPT2 = "HuggingFaceTB/SmolLM2-135M-Instruct", "openai-community/gpt2"
PYTHIA = "EleutherAI/pythia-70m"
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
    single = real.network(torch.tensor([tokens])).logits[0].numpy()
    print(f"{real.model.family}: transformers in F32 is {np.abs(single - expected).max():.2e} from itself in F64")
    calls = [(0, tokens[:316], 316)] + [(i, [tokens[i]], 1) for i in range(316, 320)]
    for path in [real.folder, real.gguf, real.published] if plugin == "cpu-avx2" else [real.folder]:
        found = replay(path, calls, plugin)
        error, apart = np.abs(found - expected).max(), np.abs(found - single).max()
        print(f"{real.model.family} {path.name} on {plugin}: {error:.2e} from F64, {apart:.2e} from F32")
        assert error < 1e-3


def test_64_greedy_tokens_are_those_of_transformers(real):
    import torch

    prompt = PROMPTS[real.model.family]
    inputs = real.tokenizer(prompt, return_tensors="pt")
    tokens = real.network.generate(**inputs, max_new_tokens=64, do_sample=False)[0].tolist()
    start = inputs.input_ids.shape[1]
    assert len(tokens) == start + 64
    calls = [(0, tokens[:start], 1)] + [(i, [tokens[i]], 1) for i in range(start, start + 63)]
    found = replay(real.folder, calls, "cpu-avx2")
    assert found.argmax(axis=1).tolist() == tokens[start:]
    error = np.abs(found - real.network(torch.tensor([tokens])).logits[0, start - 1 : -1].numpy()).max()
    print(f"{real.model.family}: the logits of the reply are {error:.2e} from those of transformers in F32")
    assert error < 1e-3
    options = ["--raw", "-p", prompt, "-n", 64, "--temp", 0, "-ctk", "f32", "-ctv", "f32", "-dev", "CPU"]
    assert tenon("run", "-m", real.gguf, *options).stdout == real.tokenizer.decode(tokens[start:])


def perplexity_difference(real, kind, text, chunks):
    import gguf

    path = real.gguf.with_name("quantised.gguf")
    run(llama_cpp("llama-quantize"), real.gguf, path, kind)
    types = {tensor.name: tensor.tensor_type.name for tensor in gguf.GGUFReader(path).tensors}
    assert types["blk.0.ffn_up.weight"] == kind
    # With more threads than a busy machine has free, llama.cpp spends most of its time spinning.
    options = ["-m", path, "-f", text, "-c", 512, "--chunks", chunks, "-t", 1]
    for _ in range(3):  # on a busy machine it may exit before its log is written
        peer = run(llama_cpp("llama-perplexity"), *options, "-b", 512, "--no-warmup")
        if estimate := re.search(r"Final estimate: PPL = ([\d.]+)", peer.stdout + peer.stderr):
            break
    expected = float(estimate[1])
    found = json.loads(tenon("perplexity", *options, "-dev", "CPU", "--json").stdout)
    assert found["chunks"] == chunks
    difference = found["perplexity"] / expected - 1
    print(f"{real.model.family} {kind}: {found['perplexity']:.4f}, llama.cpp {expected:.4f}, {difference:+.2%}")
    return difference


def test_quantised_perplexity_is_within_one_percent_of_llama_cpp(real, text, tmp_path):
    kinds = ["F16", "BF16", "Q8_0", "Q4_0", "Q4_1", "Q5_0", "Q5_1"]
    differences = {kind: perplexity_difference(real, kind, text, 4) for kind in kinds}
    # SmolLM2's width of 576 holds no whole block of 256. GPT-2 has activations so large that rounding them in such
    # blocks is noise of over 1% in a thousand tokens, in either program, so these types need a longer text.
    if real.model.family == "gpt2":
        licences = sorted(path for path in text.parent.iterdir() if not path.is_symlink())
        longer = tmp_path / "licences.txt"
        longer.write_bytes(b"".join(path.read_bytes() for path in licences))
        differences |= {
            kind: perplexity_difference(real, kind, longer, 64) for kind in ["Q3_K", "Q4_K", "Q5_K", "Q6_K"]
        }
    assert {kind: share for kind, share in differences.items() if not abs(share) < 0.01} == {}


def test_pythia_gives_the_logits_and_the_greedy_text_of_transformers_from_its_folder_and_llama_cpps_gguf(tmp_path):
    import torch
    from transformers import AutoModelForCausalLM, AutoTokenizer

    folder = shutil.copytree(tenon("pull", PYTHIA).stdout.strip(), tmp_path / "pythia")
    run(sys.executable, Path(__file__).with_name("convert.py"), llama_cpp("convert_hf_to_gguf.py"), folder)
    network = AutoModelForCausalLM.from_pretrained(folder, dtype=torch.float64).requires_grad_(False)
    tokenizer, prompt = AutoTokenizer.from_pretrained(folder), PROMPTS["gpt2"]
    inputs = tokenizer(prompt, return_tensors="pt")
    tokens = network.generate(**inputs, max_new_tokens=64, do_sample=False)[0].tolist()
    options = ["--raw", "-p", prompt, "-n", 64, "--temp", 0, "-ctk", "f32", "-ctv", "f32", "-dev", "CPU", "-q"]
    result = tenon("run", "-m", folder, *options)
    assert (result.stdout, result.stderr) == (tokenizer.decode(tokens[inputs.input_ids.shape[1] :]), "")
    expected = network(torch.tensor([tokens])).logits[0].numpy()
    single = network.float()(torch.tensor([tokens])).logits[0].numpy()
    found = [replay(path, [(0, tokens, len(tokens))], "cpu-avx2") for path in (folder, tmp_path / "pythia.gguf")]
    errors = [np.abs(rows - expected).max() for rows in [single, *found]]
    print("pythia: from F64, transformers in F32 is {:.2e}, the folder {:.2e}, the GGUF {:.2e}".format(*errors))
    # Its logits are about 1,000, and its scores so large that F32 is coarse in any program.
    assert max(errors[1:]) < 2 * errors[0]
