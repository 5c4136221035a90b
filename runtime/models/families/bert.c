/* BERT: an encoder whose tokens all see one another, with learned positions and a layer norm after each sum. */
#include "models/network.h"

static const tn__alias aliases[] = {
    {"token_embd", "embeddings.word_embeddings", TN__PLAIN},
    {"token_types", "embeddings.token_type_embeddings", TN__PLAIN},
    {"position_embd", "embeddings.position_embeddings", TN__PLAIN},
    {"token_embd_norm", "embeddings.LayerNorm", TN__PLAIN},
    {"blk.#.attn_q", "encoder.layer.#.attention.self.query", TN__PLAIN},
    {"blk.#.attn_k", "encoder.layer.#.attention.self.key", TN__PLAIN},
    {"blk.#.attn_v", "encoder.layer.#.attention.self.value", TN__PLAIN},
    {"blk.#.attn_output", "encoder.layer.#.attention.output.dense", TN__PLAIN},
    {"blk.#.attn_output_norm", "encoder.layer.#.attention.output.LayerNorm", TN__PLAIN},
    {"blk.#.ffn_up", "encoder.layer.#.intermediate.dense", TN__PLAIN},
    {"blk.#.ffn_down", "encoder.layer.#.output.dense", TN__PLAIN},
    {"blk.#.layer_output_norm", "encoder.layer.#.output.LayerNorm", TN__PLAIN},
    {0},
};

static void read_settings(tn__settings *settings, tn__architecture *self) {
    static const char *const positions[] = {"absolute", NULL};
    tn__read_heads(settings, self);
    tn__choice(settings, NULL, "position_embedding_type", positions, 0);
    tn__insist(settings, "attention.causal", "is_decoder", false);
    self->hidden_width =
        tn__count(settings, "feed_forward_length", "intermediate_size", TN__REQUIRED, TN__MAX_WIDTH);
    self->activation = tn__read_activation(settings, "hidden_act", TN_ACTIVATION_GELU_ERF);
    self->epsilon = tn__real(settings, "attention.layer_norm_epsilon", "layer_norm_eps", 1e-12);
    self->attention_bias = self->hidden_bias = true;
    self->learned_positions = self->bidirectional = self->gives_embeddings = true;
}

static tn_value_id layer(tn__network *network, tn_value_id x) {
    const tn__architecture *self = network->architecture;
    x = tn__rejoin(network, "blk.#.attn_output", x, tn__attend(network, x),
                   (uint64_t)self->head_count * self->value_size, true);
    x = tn__norm(network, TN_OP_LAYER_NORM, "blk.#.attn_output_norm", x);
    return tn__norm(network, TN_OP_LAYER_NORM, "blk.#.layer_output_norm",
                    tn__sum(network, x, tn__plain_hidden(network, x)));
}

static tn_value_id build(tn__network *network) {
    const tn__architecture *self = network->architecture;
    /* Every token is of the first type. DistilBERT has no types, and a GGUF calls it bert too. */
    const tn__tensor *types = tn__tensor_of(network, "token_types");
    tn__rows first_type = {0, self->width,
                           self->width * (types && types->rank > 1 && types->dims[0] ? types->dims[0] : 1)};
    tn_value_id x = tn__embed(network);
    if (types || !network->settings.model->gguf)
        x = tn__sum(network, x, tn__vector(network, "token_types", "weight", first_type, true));
    x = tn__sum(network, x, tn__lookup(network, "position_embd", self->trained_context, tn__positions(network)));
    return tn__layers(network, tn__norm(network, TN_OP_LAYER_NORM, "token_embd_norm", x), layer);
}

const tn__family tn__bert = {"bert", "bert", {"bert.", aliases, NULL}, NULL, read_settings, build};
