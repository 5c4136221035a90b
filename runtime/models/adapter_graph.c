/* An adapter's part of a graph. Its factors are declared as the model's weights are, by a copy of the network that
 * looks for them in the adapter. */
#include <stdlib.h>

#include "formats/loading.h"
#include "models/adapter.h"

tn__storage tn__factor_storage(const tn__factors *factors, const char *name, tn__storage storage) {
    if (factors->side == TN__DOWN && !factors->model->gguf && strcmp(name, "token_embd") == 0)
        return TN__INPUTS_FIRST;
    bool as_weight = factors->side == TN__UP ? storage != TN__INPUTS_FIRST : storage == TN__EACH_EXPERT;
    return as_weight ? storage : TN__PLAIN;
}

/* The rows of one tensor, from the order of a folder's query or key heads to a GGUF's, or back. */
typedef struct reordering {
    tn__tensor from;
    uint64_t head_size;
    bool to_gguf;
} reordering;

static tn_status read_reordered(const tn__file *file, uint64_t offset, uint64_t count, void *to, tn_error *error) {
    const reordering *self = file->generator;
    uint64_t row_bytes = self->from.bytes / self->from.dims[0], half = self->head_size / 2;
    for (uint64_t done = 0, piece; done < count; done += piece) {
        uint64_t row = (offset + done) / row_bytes, within = (offset + done) % row_bytes, i = row % self->head_size;
        row += (self->to_gguf ? i % 2 * half + i / 2 : i % half * 2 + i / half) - i;
        piece = count - done < row_bytes - within ? count - done : row_bytes - within;
        TN_TRY(tn__file_read(self->from.file, self->from.offset + row * row_bytes + within, piece,
                             (uint8_t *)to + done, error));
    }
    return TN_OK;
}

static tn_status reorder(tn_model *ups, tn__tensor *up, uint64_t head_size, tn_error *error) {
    if (up->file->generate == read_reordered || up->dims[0] % head_size)
        return TN_OK;
    tn__file *file = malloc(sizeof *file);
    if (!file)
        return TN_FAIL_MEMORY(error);
    *file = (tn__file){.path = strdup(ups->path),
                       .descriptor = -1,
                       .size = up->bytes,
                       .generate = read_reordered,
                       .generator = malloc(sizeof(reordering))};
    TN_TRY(tn__model_add_file(ups, file, error));
    if (!file->path || !file->generator)
        return TN_FAIL_MEMORY(error);
    *(reordering *)file->generator = (reordering){*up, head_size, !ups->gguf};
    up->file = file;
    up->offset = 0;
    return TN_OK;
}

/* One adapter's pair of factors for one weight. */
typedef struct pair {
    tn__network down, up;
    uint64_t rank;
    double scale;
} pair;

/* False if the adapter leaves the weight alone, or after a failure. */
static bool find_pair(tn__network *network, tn__adapter *adapter, const char *name, pair *found) {
    tn__settings *settings = &network->settings;
    for (int side = 0; side < TN__FACTOR_COUNT; side++) {
        tn__network *view = side == TN__DOWN ? &found->down : &found->up;
        *view = *network;
        view->factors = &adapter->factors[side];
        view->weights = &adapter->factors[side].weights;
        view->settings.model = adapter->factors[side].model;
    }
    tn_model *downs = adapter->factors[TN__DOWN].model, *ups = adapter->factors[TN__UP].model;
    const tn__tensor *down = tn__tensor_of(&found->down, name), *up = tn__tensor_of(&found->up, name);
    if (!down || !up || settings->status != TN_OK)
        return false;
    found->rank = up->dims[up->rank - 1];
    found->scale = adapter->scale * adapter->scales[down - downs->tensors];
    int order = !ups->gguf == !settings->model->gguf ? TN__SAME_ORDER : network->architecture->gguf_order;
    if (order == TN__OTHER_ORDER)
        settings->status = TN_FAIL(settings->error, TN_ERROR_UNSUPPORTED,
                                   "%s: GGUFs and folders of %s order their rows differently; use a GGUF adapter "
                                   "with a GGUF, and a PEFT folder with a folder",
                                   ups->path, settings->model->family);
    if (order == TN__PAIRS_REORDERED && (strcmp(name, "blk.#.attn_q") == 0 || strcmp(name, "blk.#.attn_k") == 0))
        settings->status =
            reorder(ups, &ups->tensors[up - ups->tensors], network->architecture->key_size, settings->error);
    return settings->status == TN_OK;
}

/* `x` has been through the down factor. `chosen` is TN_NO_VALUE unless `up` holds experts. */
static tn_value_id add_up(tn__network *network, const pair *found, tn_value_id x, tn_value_id up,
                          tn_value_id chosen, tn_value_id y) {
    tn__settings *settings = &network->settings;
    settings->status = found->up.settings.status != TN_OK ? found->up.settings.status : found->down.settings.status;
    if (settings->status == TN_ERROR_FORMAT && settings->error) {
        tn_error cause = *settings->error;
        tn_error_set(settings->error, "the adapter does not fit %s: %s", settings->model->path, cause.message);
    }
    if (found->scale == 0)
        return y;
    tn_attribute scale = TN__REAL(SCALE, found->scale);
    x = tn_builder_add(network->builder, TN_OP_SCALE, &x, 1, TN_NO_VALUE, &scale, 1);
    x = tn_builder_add(network->builder, chosen == TN_NO_VALUE ? TN_OP_MATMUL : TN_OP_ROUTED_MATMUL,
                       TN__IDS(x, up, chosen), TN_NO_VALUE, NULL, 0);
    return tn__sum(network, y, x);
}

tn_value_id tn__adapt(tn__network *network, const char *name, tn_value_id x, uint64_t width, tn__rows rows,
                      tn_value_id y) {
    pair found;
    for (uint32_t i = 0; i < network->step.shape->adapter_count; i++) {
        if (!find_pair(network, &network->step.shape->adapters[i], name, &found))
            continue;
        tn_value_id down = tn__matrix(&found.down, name, tn__all_rows(found.rank), width);
        tn_value_id thin = tn_builder_add(network->builder, TN_OP_MATMUL, TN__IDS(x, down), TN_NO_VALUE, NULL, 0);
        y = add_up(network, &found, thin, tn__matrix(&found.up, name, rows, found.rank), TN_NO_VALUE, y);
    }
    return y;
}

tn_value_id tn__adapt_experts(tn__network *network, const char *name, tn_value_id x, uint64_t width,
                              uint64_t row_count, tn_value_id chosen, tn_value_id y) {
    pair found;
    for (uint32_t i = 0; i < network->step.shape->adapter_count; i++) {
        if (!find_pair(network, &network->step.shape->adapters[i], name, &found))
            continue;
        tn_value_id down = tn__expert_matrices(&found.down, name, found.rank, width);
        tn_value_id thin =
            tn_builder_add(network->builder, TN_OP_ROUTED_MATMUL, TN__IDS(x, down, chosen), TN_NO_VALUE, NULL, 0);
        y = add_up(network, &found, thin, tn__expert_matrices(&found.up, name, row_count, found.rank), chosen, y);
    }
    return y;
}

tn_value_id tn__adapt_embeddings(tn__network *network, tn_value_id ids, tn_value_id y) {
    const tn__architecture *shape = network->architecture;
    const char *name = "token_embd";
    pair found;
    for (uint32_t i = 0; i < network->step.shape->adapter_count; i++) {
        if (!find_pair(network, &network->step.shape->adapters[i], name, &found))
            continue;
        tn_value_id down = tn__matrix(&found.down, name, tn__all_rows(shape->vocabulary_size), found.rank);
        tn_value_id thin =
            tn_builder_add(network->builder, TN_OP_GATHER_ROWS, TN__IDS(down, ids), TN_NO_VALUE, NULL, 0);
        tn_value_id up = tn__matrix(&found.up, name, tn__all_rows(shape->width), found.rank);
        y = add_up(network, &found, thin, up, TN_NO_VALUE, y);
    }
    return y;
}

tn_status tn__adapter_check_used(const tn__adapter *self, const tn_model *model, tn_error *error) {
    const tn__factors *downs = &self->factors[TN__DOWN];
    const char *example = downs->model->tensors->name;
    uint64_t unused = downs->weights.used ? tn__weights_count_unused(&downs->weights, downs->model, &example)
                                          : downs->model->tensor_count;
    if (unused)
        return TN_FAIL(error, TN_ERROR_UNSUPPORTED,
                       "%s: %" PRIu64
                       " of the weights that it adapts, such as %s, are no matrices of %s that can be "
                       "adapted; check that it was made for this model",
                       self->stored->path, unused, example, model->path);
    return TN_OK;
}

const tn_source *tn__adapter_find(const tn__adapter *self, const char *name) {
    const tn_source *down = tn__weights_find(&self->factors[TN__DOWN].weights, name);
    return down ? down : tn__weights_find(&self->factors[TN__UP].weights, name);
}
