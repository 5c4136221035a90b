/* What the files of ops share. */
#ifndef TENON_REFERENCE_OPERANDS_H
#define TENON_REFERENCE_OPERANDS_H

#include <math.h>
#include <tenon/sdk/blocks.h>

#include "ops.h"

typedef struct operand {
    const tn_value *value;
    union {
        uint8_t *bytes;
        float *reals;
        int32_t *integers;
    };
    int64_t rows, width;
} operand;

static inline operand input(const tn__call *call, uint32_t index) {
    const tn_value_id id = tn_node_operand(call->graph, call->node, index);
    const tn_value *value = tn_graph_value(call->graph, id);
    return (operand){.value = value,
                     .bytes = call->addresses[id],
                     .rows = (int64_t)tn_value_rows(value, call->counts),
                     .width = (int64_t)tn_value_width(value)};
}

static inline operand result(const tn__call *call, uint32_t index) {
    return input(call, call->node->input_count + index);
}

/* NULL if the node lacks that input. */
static inline const void *optional(const tn__call *call, uint32_t index) {
    tn_value_id id = tn_node_input(call->graph, call->node, index);
    return id == TN_NO_VALUE ? NULL : call->addresses[id];
}

static inline int64_t integer(const tn__call *call, tn_attribute_key key) {
    return tn_node_integer(call->graph, call->node, key);
}

static inline double real(const tn__call *call, tn_attribute_key key, double absent) {
    return tn_node_real(call->graph, call->node, key, absent);
}

/* Decodes run `index` of the runs of `length` elements that the operand consists of. */
static inline void decode(const operand *from, int64_t index, int64_t length, float *to) {
    tn_type type = from->value->type;
    tn_decoder(type)(from->bytes + tn_type_bytes(type, (uint64_t)(index * length)), to, (size_t)length);
}

/* Four sums, since one would wait for itself. */
static inline double dot(const float *a, const float *b, int64_t count) {
    double sums[4] = {0};
    int64_t i = 0;
    for (; i + 4 <= count; i += 4)
        for (int64_t j = 0; j < 4; j++)
            sums[j] += (double)a[i + j] * b[i + j];
    for (; i < count; i++)
        sums[0] += (double)a[i] * b[i];
    return (sums[0] + sums[1]) + (sums[2] + sums[3]);
}

void tn__reference_route(const tn__call *call);
void tn__reference_routed_matmul(const tn__call *call);
void tn__reference_combine(const tn__call *call);

/* CAUSAL_CONV, SELECTIVE_SCAN or DELTA_SCAN. */
tn_status tn__reference_recur(const tn__call *call, tn_error *error);

#endif
