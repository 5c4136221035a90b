"""Tiny models in numpy and F64, with a memory that is as simple as can be.

Keys are kept as they were before RoPE, and nothing ever leaves a window, so to edit the memory is just to change or
drop positions. Tenon turns its keys further and lets pages go, and has no step in common with this.
"""

import copy

import numpy as np

FAMILIES = {"llama", "mistral", "gemma2", "gemma3_text", "mamba", "lfm2"}


def silu(x):
    return x / (1 + np.exp(-x))


def gelu(x):
    return x / 2 * (1 + np.tanh((2 / np.pi) ** 0.5 * (x + 0.044715 * x**3)))


def capped(x, cap):
    return cap * np.tanh(x / cap) if cap else x


def turned(x, positions, base, stretch):
    half = x.shape[-1] // 2
    angles = np.multiply.outer(positions / stretch, base ** (-np.arange(half) / half))[:, None]
    pairs = (x[..., :half] + 1j * x[..., half:]) * np.exp(1j * angles)
    return np.concatenate([pairs.real, pairs.imag], axis=-1)


class Memory:
    """One sequence. Its arrays are replaced and never written to, so a shallow copy is a fork."""

    def __init__(self):
        self.tokens, self.positions = np.zeros(0, int), np.zeros(0, int)
        self.plain_count = 0
        self.rows, self.states = {}, {}  # by name: a row for each token, or what a recurrent layer has

    def __len__(self):
        return len(self.tokens)

    @property
    def next_position(self):
        return int(self.positions[-1]) + 1 if len(self) else 0

    def describe(self):
        first = int(self.positions[0]) if len(self) else -1
        return self.tokens.tolist(), self.plain_count, first, self.next_position - 1

    def fork(self):
        twin = copy.copy(self)
        twin.rows, twin.states = dict(self.rows), dict(self.states)
        return twin

    def extended(self, tokens, positions):
        twin = self.fork()
        twin.tokens, twin.positions = np.append(self.tokens, tokens), np.append(self.positions, positions)
        if self.plain_count == len(self):
            plain = (twin.positions == np.arange(len(twin))) & (twin.tokens >= 0)
            twin.plain_count = int(np.append(plain, False).argmin())
        return twin

    def between(self, first, end):
        return (self.positions >= first) & (self.positions < end)

    def without(self, gone):
        twin = self._changed_at(gone)
        twin.tokens, twin.positions = self.tokens[~gone], self.positions[~gone]
        twin.rows = {name: rows[~gone] for name, rows in self.rows.items()}
        return twin

    def moved(self, positions):
        twin = self._changed_at(positions != self.positions)
        twin.positions = positions
        return twin

    def _changed_at(self, changed):
        twin = self.fork()
        twin.plain_count = min(self.plain_count, int(np.append(changed, True).argmax()))
        return twin


class Oracle:
    def __init__(self, model):
        self.config, self.family = model.config, model.family
        assert self.family in FAMILIES
        self.tensors = {name: np.float64(values) for name, values in model.tensors.items()}
        self.gemma = self.family.startswith("gemma")
        self.period = self.config.get("sliding_window_pattern", 2 if self.family == "gemma2" else 6)
        self.stem, table = ("backbone", "embeddings") if self.family == "mamba" else ("model", "embed_tokens")
        self.table = self.tensors[f"{self.stem}.{table}.weight"]
        self.seen = {}  # some tensors of the last call, by Tenon's names

    def embed(self, tokens):
        return self.table[tokens] * (self.table.shape[1] ** 0.5 if self.gemma else 1)

    def decode(self, memory, tokens, positions=None, embeddings=None):
        """The memory with the tokens, and the logits of each. An embedding has the token -1."""
        positions = memory.next_position + np.arange(len(tokens)) if positions is None else positions
        memory = memory.extended(tokens, positions)
        x = self.embed(tokens) if embeddings is None else embeddings
        layer = {"mamba": self._mamba_layer, "lfm2": self._lfm2_layer}.get(self.family, self._layer)
        for number in range(self.config["num_hidden_layers"]):
            x = self.seen[f"blk.{number}.out"] = layer(memory, f"{self.stem}.layers.{number}", number, x)
        last = {"mamba": "norm_f", "lfm2": "embedding_norm"}.get(self.family, "norm")
        x = self.seen["output_norm.out"] = self._norm(f"{self.stem}.{last}", x)
        logits = x @ self.tensors.get("lm_head.weight", self.table).T
        return memory, capped(logits, self.config.get("final_logit_softcapping"))

    def _linear(self, name, x):
        return x @ self.tensors[f"{name}.weight"].T + self.tensors.get(f"{name}.bias", 0)

    def _norm(self, name, x):
        [epsilon] = (value for key, value in self.config.items() if "norm_eps" in key)
        scale = np.sqrt(np.mean(x * x, axis=-1, keepdims=True) + epsilon)
        return x / scale * (self.tensors[f"{name}.weight"] + self.gemma)

    def _gated(self, stem, names, x):
        gate, up, down = (f"{stem}.{name}" for name in names)
        return self._linear(down, (gelu if self.gemma else silu)(self._linear(gate, x)) * self._linear(up, x))

    def _attend(self, memory, stem, number, x, norms=None):
        config = self.config
        size = config.get("head_dim") or config["hidden_size"] // config["num_attention_heads"]
        q, k, v = (self._linear(f"{stem}.{name}_proj", x).reshape(len(x), -1, size) for name in "qkv")
        if norms:
            q, k = self._norm(f"{stem}.q_{norms}", q), self._norm(f"{stem}.k_{norms}", k)
        k, v = (np.concatenate([memory.rows.get(stem + n, new[:0]), new]) for n, new in (("k", k), ("v", v)))
        memory.rows[stem + "k"], memory.rows[stem + "v"] = k, v

        windowed = "sliding_window" in config and (not self.gemma or (number + 1) % self.period > 0)
        rope = config["rope_theta"], config.get("rope_scaling", {}).get("factor", 1)
        if windowed and "rope_local_base_freq" in config:
            rope = config["rope_local_base_freq"], 1
        places, own = np.arange(len(memory)), memory.positions[-len(x) :]
        visible = places <= places[-len(x) :, None]
        if windowed:
            visible &= memory.positions > own[:, None] - config["sliding_window"]
        group = q.shape[1] // k.shape[1]
        q, k = turned(q, own, *rope), turned(k, memory.positions, *rope).repeat(group, axis=1)
        scores = q.transpose(1, 0, 2) @ k.transpose(1, 2, 0) / config.get("query_pre_attn_scalar", size) ** 0.5
        scores = np.where(visible, capped(scores, config.get("attn_logit_softcapping")), -np.inf)
        shares = np.exp(scores - scores.max(axis=-1, keepdims=True))
        mixed = shares / shares.sum(axis=-1, keepdims=True) @ v.repeat(group, axis=1).transpose(1, 0, 2)
        self.seen[f"blk.{number}.attention"] = mixed = mixed.transpose(1, 0, 2).reshape(len(x), -1)
        return mixed

    def _layer(self, memory, stem, number, x):
        y = self._norm(f"{stem}.input_layernorm", x)
        y = self._attend(memory, f"{stem}.self_attn", number, y, "norm" if self.family == "gemma3_text" else None)
        y = self._linear(f"{stem}.self_attn.o_proj", y)
        x = x + (self._norm(f"{stem}.post_attention_layernorm", y) if self.gemma else y)
        y = self._norm(f"{stem}.{'pre_feedforward' if self.gemma else 'post_attention'}_layernorm", x)
        y = self._gated(f"{stem}.mlp", ("gate_proj", "up_proj", "down_proj"), y)
        return x + (self._norm(f"{stem}.post_feedforward_layernorm", y) if self.gemma else y)

    def _convolve(self, memory, name, x):
        taps = self.tensors[f"{name}.weight"][:, 0].T
        padded = np.concatenate([memory.states.get(name, np.zeros_like(taps[1:])), x])
        memory.states[name] = padded[len(x) :]
        return sum(tap * padded[i : i + len(x)] for i, tap in enumerate(taps)) + self.tensors.get(f"{name}.bias", 0)

    def _lfm2_layer(self, memory, stem, number, x):
        y = self._norm(f"{stem}.operator_norm", x)
        if self.config["layer_types"][number] == "conv":
            b, c, y = np.split(self._linear(f"{stem}.conv.in_proj", y), 3, axis=1)
            y = self._linear(f"{stem}.conv.out_proj", c * self._convolve(memory, f"{stem}.conv.conv", b * y))
        else:
            y = self._attend(memory, f"{stem}.self_attn", number, y, "layernorm")
            y = self._linear(f"{stem}.self_attn.out_proj", y)
        x = x + y
        return x + self._gated(f"{stem}.feed_forward", ("w1", "w3", "w2"), self._norm(f"{stem}.ffn_norm", x))

    def _mamba_layer(self, memory, stem, _, x):
        y, gate = np.split(self._linear(f"{stem}.mixer.in_proj", self._norm(f"{stem}.norm", x)), 2, axis=1)
        y = silu(self._convolve(memory, f"{stem}.mixer.conv1d", y))
        size = self.config["state_size"]
        steps, b, c = np.split(self._linear(f"{stem}.mixer.x_proj", y), [-2 * size, -size], axis=1)
        steps = np.logaddexp(0, self._linear(f"{stem}.mixer.dt_proj", steps))
        rates = -np.exp(self.tensors[f"{stem}.mixer.A_log"])
        state, scanned = memory.states.get(stem, 0), y * self.tensors[f"{stem}.mixer.D"]
        for i, step in enumerate(steps):
            state = state * np.exp(step[:, None] * rates) + np.outer(step * y[i], b[i])
            scanned[i] += state @ c[i]
        memory.states[stem] = state
        return x + self._linear(f"{stem}.mixer.out_proj", scanned * silu(gate))
