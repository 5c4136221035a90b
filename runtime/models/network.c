/* Declaring a family's tensors. */
#include "models/network.h"

#include <inttypes.h>

#include "models/adapter.h"
#include "quantize/quantize.h"

static void format_shape(const uint64_t *dims, uint32_t rank, tn_error *text) {
    text->message[0] = '\0';
    for (uint32_t i = 0; i < rank; i++) {
        char number[24];
        snprintf(number, sizeof number, "%" PRIu64, dims[i]);
        tn_error_append(text, ", ", number);
    }
}

static tn__location locate(const tn__network *network, const char *name, uint32_t expert, const char *suffix) {
    tn__location place = tn__locate(network->settings.model, &network->architecture->family->naming, name,
                                    network->layer, expert, suffix);
    if (network->factors)
        place.storage = tn__factor_storage(network->factors, name, place.storage);
    return place;
}

const tn__tensor *tn__tensor_of(const tn__network *network, const char *name) {
    return locate(network, name, 0, "weight").tensor;
}

void tn__pass_over(tn__network *network, const char *name) {
    tn__weights_pass_over(network->weights, network->settings.model, tn__tensor_of(network, name));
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

/* Begins the weight that is `rows` of what `name` means. Their total becomes that of the stored tensor. */
static tn__weight begin(const tn__network *network, const char *name, const char *suffix, tn__storage storage,
                        tn__rows *rows, uint64_t width) {
    tn__weight weight = {.row_count = rows->count, .row_length = width ? width : 1};
    tn__location common = tn__locate(network->settings.model, NULL, name, network->layer, 0, suffix);
    snprintf(weight.name, sizeof weight.name, rows->count == rows->total ? "%s%.16s" : "%s%.16s@%u", common.text,
             network->factors ? network->factors->suffix : "", (unsigned)rows->first);
    weight.first_row = rows->first;
    switch (storage) {
    case TN__FIRST_HALF:
    case TN__SECOND_HALF:
        weight.first_row += storage == TN__SECOND_HALF ? rows->total : 0;
        rows->total *= 2;
        break;
    case TN__EVEN_ROWS:
    case TN__ODD_ROWS:
    case TN__EVEN_COLUMNS:
    case TN__ODD_COLUMNS:
        weight.first_row = 2 * rows->first + (storage == TN__ODD_ROWS || storage == TN__ODD_COLUMNS);
        weight.run = 1;
        weight.stride = 2;
        rows->total *= 2;
        break;
    case TN__HEAD_BY_HEAD:
        weight.run = network->architecture->key_size;
        weight.stride = 3 * weight.run;
        weight.first_row = rows->first / network->architecture->head_count;
        break;
    default:
        break;
    }
    return weight;
}

static tn_value_id declare(tn__network *network, const tn__weight *weight, tn_type type, const uint64_t *dims,
                           uint32_t rank) {
    tn__settings *settings = &network->settings;
    if (!tn__can_dequantize(type))
        refuse_type(network, weight->tensor, "F32, F16, BF16 or of a block type");
    if (weight->form == TN__TRANSPOSED && type != TN_TYPE_F32 && type != TN_TYPE_BF16)
        type = TN_TYPE_F16;
    if (settings->status == TN_OK)
        settings->status = tn__weights_add(network->weights, settings->model, weight, settings->error);
    return tn_builder_declare(network->builder, TN_VALUE_WEIGHT, weight->name, type, 0, dims, rank);
}

tn_value_id tn__matrix(tn__network *network, const char *name, tn__rows rows, uint64_t width) {
    tn__location stored = locate(network, name, 0, "weight");
    /* Of two tied tensors, some programs save only the output layer. */
    if (!stored.tensor && network->architecture->tied_output && strcmp(name, "token_embd") == 0 &&
        tn__tensor_of(network, "output"))
        stored = locate(network, "output", 0, "weight");
    tn__weight weight = begin(network, name, "weight", stored.storage, &rows, width);
    bool transposed = stored.storage == TN__INPUTS_FIRST;
    uint64_t dims[] = {transposed ? width : rows.total, transposed ? rows.total : width};
    weight.form = transposed ? TN__TRANSPOSED : weight.run ? TN__STACKED : TN__AS_STORED;
    /* A GGUF holds a matrix of one row as a vector. */
    bool flat = rows.total == 1 && stored.tensor && stored.tensor->rank == 1;
    weight.tensor = need(network, stored.text, flat ? &width : dims, 2 - flat, false);
    return weight.tensor ? declare(network, &weight, weight.tensor->type, (uint64_t[]){rows.count, width}, 2)
                         : TN_NO_VALUE;
}

tn_value_id tn__expert_matrices(tn__network *network, const char *name, uint64_t row_count, uint64_t width) {
    const tn__tensor *experts[TN__MAX_EXPERTS];
    tn__location stored = locate(network, name, 0, "weight");
    tn__rows rows = tn__all_rows(row_count);
    tn__weight weight = begin(network, name, "weight", stored.storage, &rows, width);
    uint64_t count = network->architecture->experts.count;
    bool apart = stored.storage == TN__EACH_EXPERT;
    bool transposed = stored.storage == TN__INPUTS_FIRST || stored.storage == TN__EVEN_COLUMNS ||
                      stored.storage == TN__ODD_COLUMNS;
    uint64_t dims[] = {count, transposed ? width : rows.total, transposed ? rows.total : width};
    weight.form = transposed ? TN__TRANSPOSED : apart || rows.count != rows.total ? TN__STACKED : TN__AS_STORED;
    weight.matrix_stride = apart ? 0 : dims[1];
    weight.tensor = need(network, stored.text, dims + apart, 3 - apart, false);
    weight.experts = experts;
    bool wanted = apart && weight.tensor && !tn__weights_find(network->weights, weight.name);
    for (uint32_t i = 0; wanted && i < dims[0]; i++) {
        const tn__tensor *expert = need(network, locate(network, name, i, "weight").text, dims + 1, 2, false);
        if (expert && expert->type != weight.tensor->type)
            refuse_type(network, expert, "of the first expert's");
        experts[weight.expert_count++] = expert;
    }
    return weight.tensor ? declare(network, &weight, weight.tensor->type, (uint64_t[]){count, row_count, width}, 3)
                         : TN_NO_VALUE;
}

tn_value_id tn__head_matrices(tn__network *network, const char *name, uint64_t row_count, uint64_t width) {
    const tn__architecture *shape = network->architecture;
    tn__location stored = locate(network, name, 0, "weight");
    tn__rows rows = tn__all_rows(row_count);
    tn__weight weight = begin(network, name, "weight", TN__PLAIN, &rows, width);
    uint64_t dims[] = {shape->head_count, row_count, width},
             key_rows = shape->key_size - 2 * shape->rope.pair_count;
    if (stored.storage == TN__PLAIN) {
        weight.tensor = need(network, stored.text, dims, 3, false);
    } else {
        weight.form = stored.storage == TN__LATENT_KEYS ? TN__TRANSPOSED : TN__STACKED;
        weight.first_row = stored.storage == TN__LATENT_KEYS ? 0 : key_rows;
        weight.matrix_stride = key_rows + shape->value_size;
        weight.tensor =
            need(network, stored.text, (uint64_t[]){dims[0] * weight.matrix_stride, shape->latent.rank}, 2, false);
    }
    return weight.tensor ? declare(network, &weight, weight.tensor->type, dims, 3) : TN_NO_VALUE;
}

/* `weight` has its form, unless it only wants F32. */
static tn_value_id declare_floats(tn__network *network, tn__weight *weight, const uint64_t *dims, uint32_t rank) {
    if (!weight->tensor)
        return TN_NO_VALUE;
    tn_type type = weight->tensor->type;
    if (type != TN_TYPE_F32 && type != TN_TYPE_F16 && type != TN_TYPE_BF16)
        refuse_type(network, weight->tensor, "F32, F16 or BF16");
    if (weight->form == TN__AS_STORED && (type != TN_TYPE_F32 || weight->tensor->rank != 1 || weight->run))
        weight->form = TN__WIDENED;
    return declare(network, weight, TN_TYPE_F32, dims, rank);
}

tn_value_id tn__floats(tn__network *network, const char *name, const char *suffix, tn__rows rows, uint64_t width) {
    tn__location stored = locate(network, name, 0, suffix);
    tn__weight weight = begin(network, name, suffix, stored.storage, &rows, width);
    weight.tensor = need(network, stored.text, (uint64_t[]){rows.total, width}, width ? 2 : 1, true);
    weight.form = stored.storage == TN__LESS_ONE && strcmp(suffix, "bias") != 0 ? TN__PLUS_ONE
                  : stored.storage == TN__LOG_OF_NEGATIVE                       ? TN__NEGATIVE_EXP
                                                                                : TN__AS_STORED;
    return declare_floats(network, &weight, (uint64_t[]){rows.count, width}, width ? 2 : 1);
}

tn_value_id tn__expert_biases(tn__network *network, const char *name, uint64_t row_count) {
    uint64_t count = network->architecture->experts.count;
    tn__location stored = locate(network, name, 0, "bias");
    tn__rows rows = tn__all_rows(count * row_count);
    tn__weight weight = begin(network, name, "bias", stored.storage, &rows, 0);
    weight.tensor = need(network, stored.text, (uint64_t[]){count, rows.total / count}, 2, true);
    return declare_floats(network, &weight, (uint64_t[]){count, row_count}, 2);
}

tn_value_id tn__repeated(tn__network *network, const char *name, uint64_t length) {
    tn__rows rows = tn__all_rows(length);
    if (network->settings.model->plain_tensors)
        return tn__floats(network, name, "weight", rows, 0);
    tn__weight weight = begin(network, name, "weight", TN__PLAIN, &rows, 0);
    weight.form = TN__REPEATED;
    weight.tensor = need(network, locate(network, name, 0, "weight").text, &(uint64_t){1}, 1, true);
    return declare_floats(network, &weight, &length, 1);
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
