/* Texts as vectors: a model's final hidden states, pooled over each text's tokens. */
#ifndef TENON_EMBEDDING_H
#define TENON_EMBEDDING_H

#include <tenon/context.h>

#ifdef __cplusplus
extern "C" {
#endif

typedef uint32_t tn_pooling;
enum {
    TN_POOLING_NONE = 0, /* a row for each token */
    TN_POOLING_MEAN = 1,
    TN_POOLING_CLS = 2, /* the first token's */
    TN_POOLING_LAST = 3,
};

/* What the model's files ask for, and TN_POOLING_NONE if they do not say. Any other kind is TN_ERROR_UNSUPPORTED.
 */
TN_EXPORT tn_status tn_model_get_pooling(const tn_model *model, tn_pooling *pooling, tn_error *error);

/* Embeds `count` texts, whose tokens lie end to end, as many at once as the context has sequences and room for.
 * Each row is as wide as the model, and is not normalised. The context needs TN_CONTEXT_GIVES_EMBEDDINGS unless the
 * model is an encoder. All of its sequences are cleared. */
TN_EXPORT tn_status tn_context_embed(tn_context *context, const tn_token *tokens, const uint32_t *lengths,
                                     uint32_t count, tn_pooling pooling, float *rows, tn_error *error);

#ifdef __cplusplus
}
#endif

#endif
