#include "models/names.h"

static const tn__alias common_in_folder[] = {
    {"token_embd", "embed_tokens", TN__PLAIN},
    {"blk.#.attn_norm", "layers.#.input_layernorm", TN__PLAIN},
    {"blk.#.attn_q", "layers.#.self_attn.q_proj", TN__PLAIN},
    {"blk.#.attn_k", "layers.#.self_attn.k_proj", TN__PLAIN},
    {"blk.#.attn_v", "layers.#.self_attn.v_proj", TN__PLAIN},
    {"blk.#.attn_q_norm", "layers.#.self_attn.q_norm", TN__PLAIN},
    {"blk.#.attn_k_norm", "layers.#.self_attn.k_norm", TN__PLAIN},
    {"blk.#.attn_output", "layers.#.self_attn.o_proj", TN__PLAIN},
    {"blk.#.ssm_in", "layers.#.mixer.in_proj|layers.#.mamba.in_proj", TN__PLAIN},
    {"blk.#.ssm_conv1d", "layers.#.mixer.conv1d|layers.#.mamba.conv1d", TN__PLAIN},
    {"blk.#.ssm_dt", "layers.#.mixer.dt_bias$|layers.#.mamba.dt_bias$", TN__PLAIN},
    {"blk.#.ssm_a$", "layers.#.mixer.A_log$|layers.#.mamba.A_log$", TN__LOG_OF_NEGATIVE},
    {"blk.#.ssm_d$", "layers.#.mixer.D$|layers.#.mamba.D$", TN__PLAIN},
    {"blk.#.ssm_norm", "layers.#.mixer.norm|layers.#.mamba.norm", TN__PLAIN},
    {"blk.#.ssm_out", "layers.#.mixer.out_proj|layers.#.mamba.out_proj", TN__PLAIN},
    {"blk.#.ffn_norm", "layers.#.post_attention_layernorm", TN__PLAIN},
    {"blk.#.ffn_gate", "layers.#.mlp.gate_proj", TN__PLAIN},
    {"blk.#.ffn_up", "layers.#.mlp.up_proj", TN__PLAIN},
    {"blk.#.ffn_down", "layers.#.mlp.down_proj", TN__PLAIN},
    {"blk.#.ffn_gate_inp", "layers.#.mlp.gate", TN__PLAIN},
    {"blk.#.ffn_gate_exps", "layers.#.mlp.experts.*.gate_proj", TN__EACH_EXPERT},
    {"blk.#.ffn_gate_exps", "layers.#.mlp.experts.gate_up_proj$", TN__FIRST_HALF},
    {"blk.#.ffn_up_exps", "layers.#.mlp.experts.*.up_proj", TN__EACH_EXPERT},
    {"blk.#.ffn_up_exps", "layers.#.mlp.experts.gate_up_proj$", TN__SECOND_HALF},
    {"blk.#.ffn_down_exps", "layers.#.mlp.experts.*.down_proj", TN__EACH_EXPERT},
    {"blk.#.ffn_down_exps", "layers.#.mlp.experts.down_proj$", TN__PLAIN},
    {"blk.#.ffn_gate_shexp", "layers.#.mlp.shared_expert.gate_proj|layers.#.mlp.shared_experts.gate_proj",
     TN__PLAIN},
    {"blk.#.ffn_up_shexp", "layers.#.mlp.shared_expert.up_proj|layers.#.mlp.shared_experts.up_proj", TN__PLAIN},
    {"blk.#.ffn_down_shexp", "layers.#.mlp.shared_expert.down_proj|layers.#.mlp.shared_experts.down_proj",
     TN__PLAIN},
    {"output_norm", "norm", TN__PLAIN},
    {"output", "lm_head|language_model.lm_head", TN__PLAIN},
    {0},
};

static const tn__alias common_in_gguf[] = {
    {"blk.#.ffn_gate_exps", "blk.#.ffn_gate_up_exps", TN__FIRST_HALF},
    {"blk.#.ffn_up_exps", "blk.#.ffn_gate_up_exps", TN__SECOND_HALF},
    /* As the first GGUFs of Mixtral have them. */
    {"blk.#.ffn_gate_exps", "blk.#.ffn_gate.*", TN__EACH_EXPERT},
    {"blk.#.ffn_up_exps", "blk.#.ffn_up.*", TN__EACH_EXPERT},
    {"blk.#.ffn_down_exps", "blk.#.ffn_down.*", TN__EACH_EXPERT},
    {0},
};

typedef struct search {
    const tn_model *model;
    uint32_t layer, expert;
    const char *suffix;
    tn__location best;
} search;

bool tn__next_spelling(const char **spellings, char spelling[TN__SPELLING_BYTES]) {
    if (!*spellings)
        return false;
    size_t length = strcspn(*spellings, "|");
    snprintf(spelling, TN__SPELLING_BYTES, "%.*s", (int)length, *spellings);
    *spellings = (*spellings)[length] ? *spellings + length + 1 : NULL;
    return true;
}

/* Keeps the first name that the file has, or else the first of all. */
static void try_name(search *self, const char *prefix, const char *pattern, const char *suffix,
                     tn__storage storage) {
    if (self->best.tensor)
        return;
    tn__location place = {.storage = storage};
    char *at = stpcpy(place.text, prefix);
    for (; *pattern && *pattern != '$'; pattern++) {
        if (*pattern == '#' || *pattern == '*')
            at += snprintf(at, sizeof "4294967295", "%u", *pattern == '#' ? self->layer : self->expert);
        else
            *at++ = *pattern;
    }
    if (!*pattern)
        snprintf(at, sizeof place.text - (size_t)(at - place.text), ".%s", suffix);
    place.tensor = tn__model_find_tensor(self->model, place.text);
    if (place.tensor || !*self->best.text)
        self->best = place;
}

/* A checkpoint of the bare network has no prefix, and an early BERT's norms have a gamma and a beta. */
static void try_aliases(search *self, const tn__alias *alias, const char *name, const char *prefixes) {
    for (; alias && alias->name; alias++) {
        const char *patterns = strcmp(alias->name, name) == 0 ? alias->stored : NULL;
        for (char pattern[TN__SPELLING_BYTES], prefix[TN__SPELLING_BYTES]; tn__next_spelling(&patterns, pattern);) {
            for (const char *rest = prefixes; tn__next_spelling(&rest, prefix);) {
                try_name(self, prefix, pattern, self->suffix, alias->storage);
                try_name(self, prefix, pattern, *self->suffix == 'w' ? "gamma" : "beta", alias->storage);
            }
            try_name(self, "", pattern, self->suffix, alias->storage);
        }
    }
}

tn__location tn__locate(const tn_model *model, const tn__naming *naming, const char *name, uint32_t layer,
                        uint32_t expert, const char *suffix) {
    search self = {.model = model, .layer = layer, .expert = expert, .suffix = suffix};
    if (model->plain_tensors)
        naming = NULL;
    if (!naming || model->gguf)
        try_name(&self, "", name, suffix, TN__PLAIN);
    if (naming) {
        const char *prefixes = model->gguf || strcmp(name, "output") == 0 ? NULL : naming->prefixes;
        try_aliases(&self, model->gguf ? naming->in_gguf : naming->in_folder, name, prefixes);
        try_aliases(&self, model->gguf ? common_in_gguf : common_in_folder, name, prefixes);
    }
    return self.best;
}
