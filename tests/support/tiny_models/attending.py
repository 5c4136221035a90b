"""The families in which every layer attends."""

from support.tiny_models.model import Model
from support.tiny_models.parts import DECODER, Draft

WINDOW = 40


def decoder(draft, hidden=None):
    for number, layer in enumerate(draft.layers()):
        draft.norm(f"{layer}.input_layernorm")
        draft.norm(f"{layer}.post_attention_layernorm")
        draft.attention(f"{layer}.self_attn")
        if hidden:
            hidden(number, layer)
        else:
            draft.gated(f"{layer}.mlp", draft.config["intermediate_size"])
    return draft.finish()


def llama(seed=0, **changes):
    return decoder(Draft(seed, "LlamaForCausalLM", "llama", DECODER | changes))


def mistral(seed=0, **changes):
    """Its GGUF has no window."""
    return decoder(Draft(seed, "MistralForCausalLM", "mistral", DECODER | {"sliding_window": WINDOW} | changes))


def mixtral(seed=0, **changes):
    settings = DECODER | {"intermediate_size": 48, "num_local_experts": 4, "num_experts_per_tok": 2}
    draft = Draft(seed, "MixtralForCausalLM", "mixtral", settings | changes)

    def hidden(_, layer):
        draft.linear(f"{layer}.block_sparse_moe.gate", draft.config["num_local_experts"], draft.width)
        for expert in range(draft.config["num_local_experts"]):
            stem = f"{layer}.block_sparse_moe.experts.{expert}"
            draft.gated(stem, draft.config["intermediate_size"], ("w1", "w3", "w2"))

    return decoder(draft, hidden)


def qwen3moe(seed=0, **changes):
    settings = {
        "head_dim": 32,
        "num_experts": 6,
        "num_experts_per_tok": 3,
        "moe_intermediate_size": 32,
        "norm_topk_prob": True,
    }
    draft = Draft(seed, "Qwen3MoeForCausalLM", "qwen3_moe", DECODER | settings | changes)
    config = draft.config

    def hidden(number, layer):
        for name in "q_norm", "k_norm":
            draft.norm(f"{layer}.self_attn.{name}", config["head_dim"], mean=1.5)
        if number in config.get("mlp_only_layers", []):
            draft.gated(f"{layer}.mlp", config["intermediate_size"])
            return
        draft.linear(f"{layer}.mlp.gate", config["num_experts"], draft.width)
        for expert in range(config["num_experts"]):
            draft.gated(f"{layer}.mlp.experts.{expert}", config["moe_intermediate_size"])

    return decoder(draft, hidden)


GEMMA = DECODER | {
    "hidden_act": None, "hidden_activation": "gelu_pytorch_tanh", "head_dim": 24, "query_pre_attn_scalar": 24,
    "sliding_window": WINDOW, "tie_word_embeddings": True,
}  # fmt: skip


def _gemma(draft, head_norms):
    """Its norms hold their weights less one."""
    for layer in draft.layers():
        for name in "input", "post_attention", "pre_feedforward", "post_feedforward":
            draft.norm(f"{layer}.{name}_layernorm", mean=0)
        for name in head_norms:
            draft.norm(f"{layer}.self_attn.{name}", draft.config["head_dim"], mean=0.25)
        draft.attention(f"{layer}.self_attn")
        draft.gated(f"{layer}.mlp", draft.config["intermediate_size"])
    return draft.finish(spread=1 / draft.width**0.5, mean=0)


def gemma2(seed=0, **changes):
    settings = {"rope_theta": 10000.0, "attn_logit_softcapping": 5.0, "final_logit_softcapping": 4.0}
    return _gemma(Draft(seed, "Gemma2ForCausalLM", "gemma2", GEMMA | settings | changes), [])


def gemma3(seed=0, **changes):
    """The sixth layer is the first without a window."""
    settings = {
        "num_hidden_layers": 6,
        "rope_local_base_freq": 100.0,
        "rope_scaling": {"rope_type": "linear", "factor": 2.0},
    }
    return _gemma(Draft(seed, "Gemma3ForCausalLM", "gemma3_text", GEMMA | settings | changes), ["q_norm", "k_norm"])


def gpt2(seed=0, prefix="transformer.", **changes):
    """A checkpoint of the bare network, as the original GPT-2's is, has the prefix ""."""
    settings = {
        "n_layer": 2, "n_embd": 64, "n_head": 4, "n_positions": 512, "layer_norm_epsilon": 1e-3,
        "n_ctx": 512, "activation_function": "gelu_new",
    }  # fmt: skip
    draft = Draft(seed, "GPT2LMHeadModel", "gpt2", settings | changes)
    config, width = draft.config, draft.width
    hidden = config.get("n_inner") or 4 * width
    draft.linear("wte", config["vocab_size"], width, 2)
    draft.linear("wpe", config["n_positions"], width, 2)
    for layer in draft.layers("h"):
        draft.norm(f"{layer}.ln_1", biased=True)
        draft.norm(f"{layer}.ln_2", biased=True)
        for name, rows, depth, gain in [
            ("attn.c_attn", 3 * width, width, 1.6), ("attn.c_proj", width, width, 0.6),
            ("mlp.c_fc", hidden, width, 1), ("mlp.c_proj", width, hidden, 1),
        ]:  # fmt: skip
            draft.linear(f"{layer}.{name}", rows, depth, gain, biased=True, transposed=True)
    draft.norm("ln_f", biased=True)
    draft.tensors = {prefix + name: values for name, values in draft.tensors.items()}
    if not config.get("tie_word_embeddings", True):
        draft.linear("lm_head", config["vocab_size"], width, 2)
    return Model(config, draft.tensors)


def bert(seed=0, **changes):
    settings = {
        "num_hidden_layers": 2, "hidden_size": 64, "intermediate_size": 96, "num_attention_heads": 4,
        "max_position_embeddings": 512, "type_vocab_size": 2, "layer_norm_eps": 1e-2, "hidden_act": "gelu",
    }  # fmt: skip
    draft = Draft(seed, "BertModel", "bert", settings | changes)
    config, width, hidden = draft.config, draft.width, draft.config["intermediate_size"]
    for name, rows in (
        ("word", "vocab_size"),
        ("position", "max_position_embeddings"),
        ("token_type", "type_vocab_size"),
    ):
        draft.linear(f"embeddings.{name}_embeddings", config[rows], width, 2)
    draft.norm("embeddings.LayerNorm", biased=True)
    for layer in draft.layers("encoder.layer"):
        for name, rows, depth, gain in [
            ("attention.self.query", width, width, 1.6), ("attention.self.key", width, width, 1.6),
            ("attention.self.value", width, width, 1), ("attention.output.dense", width, width, 1),
            ("intermediate.dense", hidden, width, 1.5), ("output.dense", width, hidden, 1),
        ]:  # fmt: skip
            draft.linear(f"{layer}.{name}", rows, depth, gain, biased=True)
        draft.norm(f"{layer}.attention.output.LayerNorm", biased=True)
        draft.norm(f"{layer}.output.LayerNorm", biased=True)
    draft.linear("pooler.dense", width, width, biased=True)
    return Model(config, draft.tensors)
