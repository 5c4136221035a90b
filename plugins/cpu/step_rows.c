/* Steps whose nodes work row by row. */
#include <math.h>

#include "program.h"

static uint64_t work_bytes(const tn_graph *graph, const tn__step *step) {
    uint64_t most = 0;
    for (uint32_t i = 0; i < step->node_count; i++) {
        const tn_node *node = tn_graph_node(graph, step->first_node + i);
        tn_value_id table = tn__table(graph, node);
        bool moves = table != TN_NO_VALUE && tn_graph_value(graph, table)->layout != TN__DENSE;
        uint64_t each = node->op == TN_OP_ROUTE           ? sizeof(uint64_t)
                        : moves || node->op == TN_OP_ROPE ? sizeof(float)
                                                          : 0;
        uint64_t bytes = each * tn_value_width(tn_result_value(graph, node, 0));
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
        tn__activate(tn_node_integer(graph, node, TN_ATTRIBUTE_ACTIVATION), x, other, to, width);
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
        tn__route(x, input_width, tn_node_integer(graph, node, TN_ATTRIBUTE_SHARING), to,
                  (float *)tn__result(task, node, 1) + row * width, width, task->work);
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
