/* Steps whose nodes work row by row. */
#include <math.h>

#include "program.h"

uint64_t tn__rows_work_bytes(const tn_graph *graph, const tn__step *step) {
    uint64_t widest = 0;
    for (uint32_t i = 0; i < step->node_count; i++) {
        uint64_t width = tn_value_width(tn_result_value(graph, tn_graph_node(graph, step->first_node + i), 0));
        widest = width > widest ? width : widest;
    }
    return widest * sizeof(float);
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

/* The row of `table` that a gather or scatter names, or SIZE_MAX if it has none such. */
static size_t named_row(const tn__task *task, const tn_node *node, const tn_value *table, size_t row) {
    int32_t id = ((const int32_t *)task->addresses[tn_node_operand(task->graph, node, 1)])[row];
    return id >= 0 && (uint64_t)id < tn_value_rows(table, task->counts) ? (size_t)id : SIZE_MAX;
}

static void run_row(const tn__task *task, const tn_node *node, size_t row) {
    const tn_graph *graph = task->graph;
    const tn_value *result = tn_result_value(graph, node, 0);
    const void *first = task->addresses[tn_node_operand(graph, node, 0)];
    size_t width = tn_value_width(result);

    if (node->op == TN_OP_SCATTER_ROWS) {
        size_t slot = named_row(task, node, result, row);
        if (slot != SIZE_MAX)
            tn__write_row(result, tn__result(task, node), slot, (const float *)first + row * width, task->work);
        return;
    }
    float *to = (float *)tn__result(task, node) + row * width;
    if (node->op == TN_OP_GATHER_ROWS) {
        size_t id = named_row(task, node, tn__operand(graph, node, 0), row);
        if (id == SIZE_MAX)
            memset(to, 0, width * sizeof *to);
        else
            tn__read_row(tn__operand(graph, node, 0), first, id, to, task->work);
        return;
    }

    const float *x = (const float *)first + row * width, *other = tn__input(task, node, 1);
    if (other && tn__operand(graph, node, 1)->rank == 2)
        other += row * width;
    if (node->op == TN_OP_ADD)
        tn__add(x, other, to, width);
    else if (node->op == TN_OP_MUL)
        tn__multiply(x, other, to, width);
    else if (node->op == TN_OP_ACTIVATE)
        tn__activate(tn_node_integer(graph, node, TN_ATTRIBUTE_ACTIVATION), x, other, to, width);
    else if (node->op == TN_OP_ROPE)
        rope_row(task, node, row, x, to, width);
    else
        tn__norm_row(task, node, x, to);
}

void tn__run_rows(const tn__task *task) {
    const tn__step *step = task->step;
    uint64_t row_count =
        tn_value_rows(tn__walked(task->graph, tn_graph_node(task->graph, step->first_node)), task->counts);
    for (uint64_t first, end; tn__pool_take(task->pool, row_count, UINT64_MAX, &first, &end);)
        for (size_t row = first; row < end; row++)
            for (uint32_t i = 0; i < step->node_count; i++)
                run_row(task, tn_graph_node(task->graph, step->first_node + i), row);
}
