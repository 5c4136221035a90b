/* Declaring a family's tensors. */
#include "models/network.h"

#include <inttypes.h>

static void format_shape(const uint64_t *dims, uint32_t rank, tn_error *text) {
    text->message[0] = '\0';
    for (uint32_t i = 0; i < rank; i++) {
        char number[24];
        snprintf(number, sizeof number, "%" PRIu64, dims[i]);
        tn_error_append(text, ", ", number);
    }
}

static tn__location locate(const tn__network *network, const char *name, uint32_t expert, const char *suffix) {
    return tn__locate(network->settings.model, &network->architecture->family->naming, name, network->layer, expert,
                      suffix);
}

const tn__tensor *tn__tensor_of(const tn__network *network, const char *name) {
    return locate(network, name, 0, "weight").tensor;
}

/* Small tensors are shaped differently from file to file, so `loosely` only their size counts, and the rows of a
 * table. */
static bool has_shape(const tn__tensor *tensor, const uint64_t *dims, uint32_t rank, bool loosely) {
    if (!loosely)
        return tensor->rank == rank && memcmp(tensor->dims, dims, rank * sizeof *dims) == 0;
    uint64_t elements = 1;
    for (uint32_t i = 0; i < tensor->rank; i++)
        elements *= tensor->dims[i];
    return rank == 1 ? elements == dims[0] : tensor->dims[0] == dims[0] && elements == dims[0] * dims[1];
}

/* NULL after a failure. */
static const tn__tensor *need(tn__network *network, const char *name, const uint64_t *dims, uint32_t rank,
                              bool loosely) {
    tn__settings *settings = &network->settings;
    const tn__tensor *tensor = NULL;
    if (settings->status == TN_OK)
        settings->status = tn__model_need_tensor(settings->model, name, &tensor, settings->error);
    if (settings->status != TN_OK)
        return NULL;
    if (has_shape(tensor, dims, rank, loosely))
        return tensor;
    tn_error found, expected;
    format_shape(tensor->dims, tensor->rank, &found);
    format_shape(dims, rank, &expected);
    tn__refuse(settings, TN_ERROR_FORMAT, "tensor %s has the shape [%s], but %s calls for [%s]", name,
               found.message, settings->model->gguf ? "the metadata" : "config.json", expected.message);
    return NULL;
}

static void refuse_type(tn__network *network, const tn__tensor *tensor, const char *wanted) {
    tn__refuse(&network->settings, TN_ERROR_UNSUPPORTED, "tensor %s has the type %s, but must be %s", tensor->name,
               tn_type_describe(tensor->type).name, wanted);
}

/* Begins the weight that is `rows` of what `name` means. They then become rows of the tensor as it is stored. */
static tn__weight begin(const tn__network *network, const char *name, const char *suffix, tn__storage storage,
                        tn__rows *rows, uint64_t width) {
    tn__weight weight = {.row_count = rows->count, .row_length = width ? width : 1};
    tn__location common = tn__locate(network->settings.model, NULL, name, network->layer, 0, suffix);
    snprintf(weight.name, sizeof weight.name, rows->count == rows->total ? "%s" : "%s@%u", common.text,
             (unsigned)rows->first);
    if (storage == TN__FIRST_HALF || storage == TN__SECOND_HALF)
        *rows =
            (tn__rows){rows->first + (storage == TN__SECOND_HALF ? rows->total : 0), rows->count, 2 * rows->total};
    weight.first_row = rows->first;
    return weight;
}

static tn_value_id declare(tn__network *network, const tn__weight *weight, tn_type type, const uint64_t *dims,
                           uint32_t rank) {
    tn__settings *settings = &network->settings;
    if (tn_type_is_integer(type))
        refuse_type(network, weight->tensor, "of a float or block type");
    if (settings->status == TN_OK)
        settings->status = tn__weights_add(network->weights, settings->model, weight, settings->error);
    return tn_builder_declare(network->builder, TN_VALUE_WEIGHT, weight->name, type, 0, dims, rank);
}

tn_value_id tn__matrix(tn__network *network, const char *name, tn__rows rows, uint64_t width) {
    tn__location stored = locate(network, name, 0, "weight");
    tn__weight weight = begin(network, name, "weight", stored.storage, &rows, width);
    bool transposed = stored.storage == TN__INPUTS_FIRST;
    uint64_t dims[] = {transposed ? width : rows.total, transposed ? rows.total : width};
    weight.form = transposed ? TN__TRANSPOSED : TN__AS_STORED;
    weight.tensor = need(network, stored.text, dims, 2, false);
    return weight.tensor ? declare(network, &weight, weight.tensor->type, (uint64_t[]){rows.count, width}, 2)
                         : TN_NO_VALUE;
}

tn_value_id tn__expert_matrices(tn__network *network, const char *name, uint64_t row_count, uint64_t width) {
    const tn__tensor *experts[TN__MAX_EXPERTS];
    tn__location stored = locate(network, name, 0, "weight");
    tn__rows rows = tn__all_rows(row_count);
    tn__weight weight = begin(network, name, "weight", stored.storage, &rows, width);
    uint64_t dims[] = {network->architecture->experts.count, rows.total, width};
    bool apart = stored.storage == TN__EACH_EXPERT;
    weight.form = apart || rows.count != rows.total ? TN__STACKED : TN__AS_STORED;
    weight.tensor = need(network, stored.text, dims + apart, 3 - apart, false);
    weight.experts = experts;
    bool wanted = apart && weight.tensor && !tn__weights_find(network->weights, weight.name);
    for (uint32_t i = 0; wanted && i < dims[0]; i++) {
        const tn__tensor *expert = need(network, locate(network, name, i, "weight").text, dims + 1, 2, false);
        if (expert && expert->type != weight.tensor->type)
            refuse_type(network, expert, "of the first expert's");
        experts[weight.expert_count++] = expert;
    }
    dims[1] = row_count;
    return weight.tensor ? declare(network, &weight, weight.tensor->type, dims, 3) : TN_NO_VALUE;
}

tn_value_id tn__floats(tn__network *network, const char *name, const char *suffix, tn__rows rows, uint64_t width) {
    tn__location stored = locate(network, name, 0, suffix);
    tn__weight weight = begin(network, name, suffix, stored.storage, &rows, width);
    weight.tensor = need(network, stored.text, (uint64_t[]){rows.total, width}, width ? 2 : 1, true);
    if (!weight.tensor)
        return TN_NO_VALUE;
    tn_type type = weight.tensor->type;
    if (type != TN_TYPE_F32 && type != TN_TYPE_F16 && type != TN_TYPE_BF16)
        refuse_type(network, weight.tensor, "F32, F16 or BF16");
    weight.form = stored.storage == TN__LESS_ONE                    ? TN__PLUS_ONE
                  : stored.storage == TN__LOG_OF_NEGATIVE           ? TN__NEGATIVE_EXP
                  : type == TN_TYPE_F32 && weight.tensor->rank == 1 ? TN__AS_STORED
                                                                    : TN__WIDENED;
    return declare(network, &weight, TN_TYPE_F32, (uint64_t[]){rows.count, width}, width ? 2 : 1);
}

tn_value_id tn__vector(tn__network *network, const char *name, const char *suffix, tn__rows rows, bool required) {
    return required || locate(network, name, 0, suffix).tensor ? tn__floats(network, name, suffix, rows, 0)
                                                               : TN_NO_VALUE;
}

tn_value_id tn__ones(tn__network *network, const char *name, uint64_t length) {
    tn__rows rows = tn__all_rows(length);
    tn__weight weight = begin(network, name, "ones", TN__PLAIN, &rows, 0);
    weight.form = TN__ONES;
    return declare(network, &weight, TN_TYPE_F32, &length, 1);
}
