/* Steps whose nodes work row by row. */
#include <math.h>

#include "program.h"

/* All but the addresses. */
static tn__routing describe_routing(const tn_graph *graph, const tn_node *node) {
    return (tn__routing){
        .width = tn__operand(graph, node, 0)->dims[1],
        .count = (size_t)tn_node_integer(graph, node, TN_ATTRIBUTE_COUNT),
        .groups = (size_t)tn_node_integer(graph, node, TN_ATTRIBUTE_GROUPS),
        .kept_groups = (size_t)tn_node_integer(graph, node, TN_ATTRIBUTE_KEPT_GROUPS),
        .by_best_two = tn_node_integer(graph, node, TN_ATTRIBUTE_GROUP_MERIT) == TN_GROUP_MERIT_BEST_TWO,
        .sharing = tn_node_integer(graph, node, TN_ATTRIBUTE_SHARING),
        .scale = (float)tn_node_real(graph, node, TN_ATTRIBUTE_SCALE, 1),
    };
}

static uint64_t work_bytes(const tn_graph *graph, const tn__step *step) {
    uint64_t most = 0;
    for (uint32_t i = 0; i < step->node_count; i++) {
        const tn_node *node = tn_graph_node(graph, step->first_node + i);
        tn_value_id table = tn__table(graph, node);
        bool moves = table != TN_NO_VALUE && tn_graph_value(graph, table)->layout != TN__DENSE;
        uint64_t bytes =
            moves || node->op == TN_OP_ROPE ? sizeof(float) * tn_value_width(tn_result_value(graph, node, 0)) : 0;
        if (node->op == TN_OP_ROUTE) {
            tn__routing routing = describe_routing(graph, node);
            bytes = tn__route_work_bytes(&routing, tn_input_value(graph, node, 1) != NULL);
        }
        most = bytes > most ? bytes : most;
    }
    return most;
}

void tn__norm_row(const tn__task *task, const tn_node *node, const float *x, float *to) {
    size_t width = tn__operand(task->graph, node, 0)->dims[1], group = tn__operand(task->graph, node, 1)->dims[0];
    float epsilon = (float)tn_node_real(task->graph, node, TN_ATTRIBUTE_EPSILON, 0);
    for (size_t i = 0; i < width; i += group)
        tn__normalize(x + i, tn__input(task, node, 1), tn__input(task, node, 2), node->op == TN_OP_LAYER_NORM,
                      epsilon, to + i, group);
}

void tn__activate_row(const tn__task *task, const tn_node *node, const float *x, const float *factor, float *to,
                      size_t count) {
    int64_t activation = tn_node_integer(task->graph, node, TN_ATTRIBUTE_ACTIVATION);
    if (activation == TN_ACTIVATION_CLAMPED_SWISH)
        tn__clamped_swish(x, factor, (float)tn_node_real(task->graph, node, TN_ATTRIBUTE_LIMIT, 0),
                          (float)tn_node_real(task->graph, node, TN_ATTRIBUTE_SCALE, 1), to, count);
    else
        tn__activate(activation, x, factor, to, count);
}

static void route_row(const tn__task *task, const tn_node *node, size_t row, const float *scores, int32_t *best) {
    tn__routing routing = describe_routing(task->graph, node);
    routing.bias = tn__input(task, node, 1);
    routing.factors = tn__input(task, node, 2);
    tn__route(&routing, scores, best, (float *)tn__result(task, node, 1) + row * routing.count, task->work);
}

/* Pieces of one element undo an interleaving, and are not worth a call each. */
static void copy_pieces(const float *from, size_t from_stride, float *to, size_t to_stride, size_t length,
                        size_t count) {
    for (size_t i = 0; i < count; i++, from += from_stride, to += to_stride) {
        if (length == 1)
            *to = *from;
        else
            memcpy(to, from, length * sizeof *to);
    }
}

/* SLICE, or with `other` JOIN. */
static void splice_row(const tn_graph *graph, const tn_node *node, const float *x, const float *other, float *to) {
    size_t width = tn__operand(graph, node, 0)->dims[1],
           size = (size_t)tn_node_integer(graph, node, TN_ATTRIBUTE_HEAD_SIZE);
    size = size ? size : width;
    size_t head_count = width / size, new_size = tn_result_value(graph, node, 0)->dims[1] / head_count;
    copy_pieces(x + tn_node_integer(graph, node, TN_ATTRIBUTE_START), size, to, new_size, other ? size : new_size,
                head_count);
    if (other)
        copy_pieces(other, new_size - size, to + size, new_size, new_size - size, head_count);
}

static void rope_row(const tn__task *task, const tn_node *node, size_t row, const float *x, float *to,
                     size_t width) {
    const tn_graph *graph = task->graph;
    const int32_t *positions = task->addresses[tn_node_operand(graph, node, 1)];
    const float *frequencies = task->addresses[tn_node_operand(graph, node, 2)];
    size_t pair_count = tn__operand(graph, node, 2)->dims[0];
    float scale = (float)tn_node_real(graph, node, TN_ATTRIBUTE_SCALE, 1), *turns = (float *)task->work;
    for (size_t i = 0; i < pair_count; i++) {
        float angle = (float)positions[row] * frequencies[i];
        turns[i] = cosf(angle) * scale;
        turns[pair_count + i] = sinf(angle) * scale;
    }
    tn__rotate(x, turns, pair_count, tn_node_integer(graph, node, TN_ATTRIBUTE_PAIRING) == TN_PAIRING_HALVES,
               (size_t)tn_node_integer(graph, node, TN_ATTRIBUTE_HEAD_SIZE), to, width);
}

/* The four ops that reach a table's row by its id. */
static void move_row(const tn__task *task, const tn_node *node, size_t row) {
    const tn_graph *graph = task->graph;
    const tn_value *table = tn_graph_value(graph, tn__table(graph, node));
    bool reads = node->op == TN_OP_GATHER_ROWS || node->op == TN_OP_READ_ROWS;
    tn_value_id rows = tn_node_operand(graph, node, reads ? 2 : 0);
    size_t bytes = tn_type_bytes(tn_graph_value(graph, rows)->type, tn_value_width(table));
    void *data = task->addresses[tn__table(graph, node)], *own = (uint8_t *)task->addresses[rows] + row * bytes;
    int32_t id = ((const int32_t *)task->addresses[tn_node_operand(graph, node, 1)])[row];
    if (id < 0 || (uint64_t)id >= tn_value_rows(table, task->counts))
        memset(own, 0, reads ? bytes : 0);
    else if (node->op == TN_OP_GATHER_ROWS)
        tn__gather_row(table, data, (size_t)id, own, task->work);
    else if (node->op == TN_OP_SCATTER_ROWS)
        tn__scatter_row(table, data, (size_t)id, own, task->work);
    else
        tn__copy_row(table, data, (size_t)id, own, !reads);
}

static void compute_row(const tn__task *task, const tn_node *node, size_t row) {
    const tn_graph *graph = task->graph;
    size_t width = tn_result_value(graph, node, 0)->dims[1], input_width = tn__operand(graph, node, 0)->dims[1];
    const float *x = (const float *)task->addresses[tn_node_operand(graph, node, 0)] + row * input_width;
    const float *other = tn__input(task, node, 1);
    if (other && tn__operand(graph, node, 1)->rank == 2)
        other += row * tn__operand(graph, node, 1)->dims[1];
    void *to = (float *)tn__result(task, node, 0) + row * width;
    switch (node->op) {
    case TN_OP_ADD:
        tn__add(x, other, to, width);
        break;
    case TN_OP_MUL:
        tn__multiply(x, other, to, width);
        break;
    case TN_OP_ACTIVATE:
        tn__activate_row(task, node, x, other, to, width);
        break;
    case TN_OP_ROPE:
        rope_row(task, node, row, x, to, width);
        break;
    case TN_OP_SCALE:
        tn__scale(x, (float)tn_node_real(graph, node, TN_ATTRIBUTE_SCALE, 1),
                  (float)tn_node_real(graph, node, TN_ATTRIBUTE_CAP, 0), to, width);
        break;
    case TN_OP_COMBINE:
        tn__combine(x, other, input_width / width, to, width);
        break;
    case TN_OP_ROUTE:
        route_row(task, node, row, x, to);
        break;
    case TN_OP_SLICE:
    case TN_OP_JOIN:
        splice_row(graph, node, x, other, to);
        break;
    default:
        tn__norm_row(task, node, x, to);
    }
}

static void run(const tn__task *task) {
    const tn_graph *graph = task->graph;
    const tn__step *step = task->step;
    uint64_t row_count = tn_value_rows(tn__walked(graph, tn_graph_node(graph, step->first_node)), task->counts);
    for (uint64_t first, end; tn__pool_take(task->pool, row_count, UINT64_MAX, &first, &end);) {
        for (size_t row = first; row < end; row++) {
            for (uint32_t i = 0; i < step->node_count; i++) {
                const tn_node *node = tn_graph_node(graph, step->first_node + i);
                (tn__table(graph, node) == TN_NO_VALUE ? compute_row : move_row)(task, node, row);
            }
        }
    }
}

const tn__step_kind tn__rows_step = {.work_bytes = work_bytes, .run = run};
