"""The tensors of the blocks that families share, named as in a Hugging Face folder."""

from support.tiny_models.conversion import head_size
from support.tiny_models.model import BOS, EOS, VOCABULARY_SIZE, Model
from support.tiny_models.values import random_values

DECODER = {
    "num_hidden_layers": 2, "hidden_size": 64, "intermediate_size": 96, "num_attention_heads": 4,
    "num_key_value_heads": 2, "max_position_embeddings": 512, "rms_norm_eps": 1e-3, "rope_theta": 1000.0,
    "hidden_act": "silu", "tie_word_embeddings": False,
}  # fmt: skip


class Draft:
    def __init__(self, seed, architecture, model_type, settings):
        common = {"architectures": [architecture], "model_type": model_type, "vocab_size": VOCABULARY_SIZE}
        config = common | {"bos_token_id": BOS, "eos_token_id": EOS} | settings
        self.config = {key: value for key, value in config.items() if value is not None}
        self.width = config.get("hidden_size") or config["n_embd"]
        self.seed = seed
        self.tensors = {}

    def layers(self, stem="model.layers"):
        return [
            f"{stem}.{number}" for number in range(self.config.get("n_layer") or self.config["num_hidden_layers"])
        ]

    def values(self, name, shape, spread, mean=0.0):
        label = name.removesuffix(".weight").replace(".bias", " bias")
        self.tensors[name] = random_values(f"{self.seed} {label}", shape, spread, mean)

    def norm(self, name, width=None, biased=False, mean=1):
        self.values(f"{name}.weight", (width or self.width,), 0.25, mean)
        if biased:
            self.values(f"{name}.bias", (width or self.width,), 0.25)

    def linear(self, name, rows, depth, gain=1.0, biased=False, transposed=False):
        self.values(f"{name}.weight", (depth, rows) if transposed else (rows, depth), gain / depth**0.5)
        if biased:
            self.values(f"{name}.bias", (rows,), 0.4)

    def attention(self, stem, output="o_proj", gain=1.6):
        config = self.config
        queries, keys = (config[key] * head_size(config) for key in ("num_attention_heads", "num_key_value_heads"))
        biased = config.get("attention_bias")
        self.linear(f"{stem}.q_proj", queries, self.width, gain, biased)
        self.linear(f"{stem}.k_proj", keys, self.width, gain, biased)
        self.linear(f"{stem}.v_proj", keys, self.width, 1, biased)
        self.linear(f"{stem}.{output}", self.width, queries, 1, biased)

    def gated(self, stem, hidden, names=("gate_proj", "up_proj", "down_proj")):
        for name, shape in zip(
            names, [(hidden, self.width), (hidden, self.width), (self.width, hidden)], strict=True
        ):
            self.linear(f"{stem}.{name}", *shape, biased=self.config.get("mlp_bias"))

    def convolution(self, name, channels, taps, biased):
        self.values(f"{name}.weight", (channels, 1, taps), 1 / taps**0.5)
        if biased:
            self.values(f"{name}.bias", (channels,), 0.4)

    def finish(
        self, table="model.embed_tokens", norm="model.norm", spread=0.25, mean=1, biased=False, output="lm_head"
    ):
        self.values(f"{table}.weight", (self.config["vocab_size"], self.width), spread)
        self.norm(norm, biased=biased, mean=mean)
        if not self.config.get("tie_word_embeddings"):
            self.linear(output, self.config["vocab_size"], self.width, 2)
        return Model(self.config, self.tensors)
