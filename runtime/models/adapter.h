/* LoRA adapters. Beside a weight W, an adapter has two thin factors, and a product becomes W x + scale * up (down
 * x). W itself stays as it is. */
#ifndef TENON_MODELS_ADAPTER_H
#define TENON_MODELS_ADAPTER_H

#include "models/network.h"

#define TN__MAX_ADAPTERS 64
#define TN__MAX_ADAPTER_RANK 4096

enum { TN__DOWN, TN__UP, TN__FACTOR_COUNT };

/* All the down or up factors, as a model whose tensors have the names of the weights that they belong to. */
typedef struct tn__factors {
    tn_model *model;
    tn__weights weights;
    int side;
    char suffix[24]; /* of their names in a graph */
} tn__factors;

typedef struct tn__adapter {
    tn_model *stored;
    tn__factors factors[TN__FACTOR_COUNT];
    double *scales; /* for each down factor, from the adapter's own settings */
    float scale;    /* the user's */
} tn__adapter;

/* Reads the headers of a GGUF or a PEFT folder. `self` starts zeroed, and is closed after a failure too. */
tn_status tn__adapter_open(tn__adapter *self, const char *path, float scale, uint32_t number, tn_error *error);
void tn__adapter_close(tn__adapter *self);

/* Once a graph has been built: refuses an adapter with a factor that found no weight. */
tn_status tn__adapter_check_used(const tn__adapter *self, const tn_model *model, tn_error *error);

/* NULL if the weight is not the adapter's. */
const tn_source *tn__adapter_find(const tn__adapter *self, const char *name);

/* How a factor is stored whose weight is stored as `storage`. */
tn__storage tn__factor_storage(const tn__factors *factors, const char *name, tn__storage storage);

/* Each adds to `y` what the graph's adapters make of `x`: for a matrix, for experts, and for a table of embeddings.
 */
tn_value_id tn__adapt(tn__network *network, const char *name, tn_value_id x, uint64_t width, tn__rows rows,
                      tn_value_id y);
tn_value_id tn__adapt_experts(tn__network *network, const char *name, tn_value_id x, uint64_t width,
                              uint64_t row_count, tn_value_id chosen, tn_value_id y);
tn_value_id tn__adapt_embeddings(tn__network *network, tn_value_id ids, tn_value_id y);

#endif
