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

/* NULL after a failure. */
static const tn__tensor *need(tn__network *network, const char *name, const uint64_t *dims, uint32_t rank) {
    tn__settings *settings = &network->settings;
    const tn__tensor *tensor = NULL;
    if (settings->status == TN_OK)
        settings->status = tn__model_need_tensor(settings->model, name, &tensor, settings->error);
    if (settings->status != TN_OK)
        return NULL;
    if (tensor->rank == rank && memcmp(tensor->dims, dims, rank * sizeof *dims) == 0)
        return tensor;
    tn_error found, expected;
    format_shape(tensor->dims, tensor->rank, &found);
    format_shape(dims, rank, &expected);
    tn__refuse(settings, TN_ERROR_FORMAT, "tensor %s has the shape [%s], but %s calls for [%s]", name,
               found.message, settings->model->gguf ? "the metadata" : "config.json", expected.message);
    return NULL;
}

static tn_value_id declare(tn__network *network, tn__weight *weight, const char *name, const char *suffix,
                           tn__rows rows, tn_type type, uint64_t width) {
    tn__settings *settings = &network->settings;
    tn__tensor_name common = tn__name_tensor(settings->model, NULL, name, network->layer, suffix);
    snprintf(weight->name, sizeof weight->name, rows.count == rows.total ? "%s" : "%s@%u", common.text,
             (unsigned)rows.first);
    weight->first_row = rows.first;
    if (settings->status == TN_OK)
        settings->status = tn__weights_add(network->weights, settings->model, weight, settings->error);
    return tn_builder_declare(network->builder, TN_VALUE_WEIGHT, weight->name, type, 0,
                              (uint64_t[]){rows.count, width}, width ? 2 : 1);
}

static void refuse_type(tn__network *network, const tn__tensor *tensor, const char *wanted) {
    tn__refuse(&network->settings, TN_ERROR_UNSUPPORTED, "tensor %s has the type %s, but must be %s", tensor->name,
               tn_type_describe(tensor->type).name, wanted);
}

tn_value_id tn__matrix(tn__network *network, const char *name, tn__rows rows, uint64_t width) {
    tn__tensor_name stored =
        tn__name_tensor(network->settings.model, network->architecture->family, name, network->layer, "weight");
    uint64_t dims[] = {stored.transposed ? width : rows.total, stored.transposed ? rows.total : width};
    tn__weight weight = {.tensor = need(network, stored.text, dims, 2),
                         .form = stored.transposed ? TN__TRANSPOSED : TN__AS_STORED};
    if (!weight.tensor)
        return TN_NO_VALUE;
    if (tn_type_is_integer(weight.tensor->type))
        refuse_type(network, weight.tensor, "of a float or block type");
    return declare(network, &weight, name, "weight", rows, weight.tensor->type, width);
}

tn_value_id tn__vector(tn__network *network, const char *name, const char *suffix, tn__rows rows, bool required) {
    const tn_model *model = network->settings.model;
    tn__tensor_name stored = tn__name_tensor(model, network->architecture->family, name, network->layer, suffix);
    if (!required && !tn__model_find_tensor(model, stored.text))
        return TN_NO_VALUE;
    tn__weight weight = {.tensor = need(network, stored.text, &rows.total, 1)};
    if (!weight.tensor)
        return TN_NO_VALUE;
    if (weight.tensor->type == TN_TYPE_F16 || weight.tensor->type == TN_TYPE_BF16)
        weight.form = TN__WIDENED;
    else if (weight.tensor->type != TN_TYPE_F32)
        refuse_type(network, weight.tensor, "F32, F16 or BF16");
    return declare(network, &weight, name, suffix, rows, TN_TYPE_F32, 0);
}
