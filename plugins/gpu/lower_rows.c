/* Launches for rows.cl and tables.cl. */
#include "lower.h"

/* Takes in the ADD that follows, if it can. */
static uint32_t place_rows(const tn_gpu_lowering *lowering, uint32_t index, tn_gpu_launch *launch) {
    const tn_node *node = tn_graph_node(lowering->graph, index);
    tn_value_id residual = tn__residual_of(lowering, index + 1, tn_node_result(lowering->graph, node, 0));
    uint32_t node_count = residual == TN_NO_VALUE ? 1 : 2;
    launch->refs[ROWS_X] = tn_gpu_input(lowering, node, 0);
    launch->refs[ROWS_OTHER] = tn_gpu_input(lowering, node, 1);
    launch->refs[ROWS_BIAS] = tn_gpu_input(lowering, node, 2);
    launch->refs[ROWS_RESIDUAL] = tn_gpu_value(residual);
    launch->refs[ROWS_RESULT] = tn_gpu_result(lowering, tn_graph_node(lowering->graph, index + node_count - 1), 0);
    return node_count;
}

uint32_t tn__lower_elementwise(tn_gpu_lowering *lowering, uint32_t index) {
    const tn_graph *graph = lowering->graph;
    const tn_node *node = tn_graph_node(graph, index);
    const tn_value *result = tn_result_value(graph, node, 0), *other = tn_input_value(graph, node, 1);
    elementwise_arguments arguments = {
        .rows = tn_gpu_count(result),
        .action = node->op == TN_OP_ADD       ? ROWS_ADD
                  : node->op == TN_OP_SCALE   ? ROWS_SCALE
                  : node->op == TN_OP_COMBINE ? ROWS_COMBINE
                                              : ROWS_MUL,
        .width = result->dims[1],
        .other_width = other ? other->dims[1] : 0,
        .activation = node->op == TN_OP_ACTIVATE ? tn__activation_of(graph, node) : GPU_NO_ACTIVATION,
        .scale = (float)tn_node_real(graph, node, TN_ATTRIBUTE_SCALE, 1),
        .cap = (float)tn_node_real(graph, node, TN_ATTRIBUTE_CAP, 0),
        .limit = (float)tn_node_real(graph, node, TN_ATTRIBUTE_LIMIT, 0),
        .start = tn_node_integer(graph, node, TN_ATTRIBUTE_START),
    };
    if (node->op == TN_OP_SLICE || node->op == TN_OP_JOIN) {
        uint32_t width = tn_input_value(graph, node, 0)->dims[1],
                 size = tn_node_integer(graph, node, TN_ATTRIBUTE_HEAD_SIZE);
        arguments.action = ROWS_SPLICE;
        arguments.head_size = size ? size : width;
        arguments.new_head_size = arguments.width / (width / arguments.head_size);
    }
    uint64_t item_count = result->dims[0] * tn_gpu_divide_up(arguments.width, 4 * GPU_THREADS);
    return place_rows(lowering, index, TN__EMIT(lowering, "rows", "elementwise", item_count, arguments));
}

uint32_t tn__lower_norm(tn_gpu_lowering *lowering, uint32_t index) {
    const tn_graph *graph = lowering->graph;
    const tn_node *node = tn_graph_node(graph, index);
    const tn_value *x = tn_input_value(graph, node, 0), *weight = tn_input_value(graph, node, 1);
    norm_arguments arguments = {.rows = tn_gpu_count(x),
                                .group_count = x->dims[1] / weight->dims[0],
                                .group_size = weight->dims[0],
                                .centred = node->op == TN_OP_LAYER_NORM,
                                .epsilon = (float)tn_node_real(graph, node, TN_ATTRIBUTE_EPSILON, 0)};
    return place_rows(lowering, index,
                      TN__EMIT(lowering, "rows", "norm_groups", x->dims[0] * arguments.group_count, arguments));
}

uint32_t tn__lower_gather(tn_gpu_lowering *lowering, uint32_t index) {
    const tn_node *node = tn_graph_node(lowering->graph, index);
    const tn_value *table = tn_input_value(lowering->graph, node, 0),
                   *ids = tn_input_value(lowering->graph, node, 1);
    table_arguments arguments = {.rows = tn_gpu_count(ids),
                                 .table_rows = tn_gpu_count(table),
                                 .type = table->type,
                                 .width = tn_value_width(table)};
    uint64_t length = tn__piece_length(table, lowering->largest_buffer) * (table->rank == 4 ? table->dims[1] : 1);
    for (uint32_t piece = 0; arguments.end < arguments.table_rows.bound; piece++) {
        arguments.first = arguments.end;
        arguments.end += length;
        tn_gpu_launch *launch =
            TN__EMIT(lowering, "tables", "gather",
                     ids->dims[0] * tn_gpu_divide_up(arguments.width, 8 * GPU_THREADS), arguments);
        launch->refs[TABLE_ITSELF] = tn_gpu_input(lowering, node, 0);
        launch->refs[TABLE_ITSELF].piece = piece;
        launch->dispatch.constants[FIXED_TYPE] = table->type;
        launch->dispatch.constants[FIXED_APART] = table->layout == TN_GPU_PACKED;
        launch->refs[TABLE_IDS] = tn_gpu_input(lowering, node, 1);
        launch->refs[TABLE_ROWS] = tn_gpu_result(lowering, node, 0);
    }
    return 1;
}

uint32_t tn__lower_exact_rows(tn_gpu_lowering *lowering, uint32_t index) {
    const tn_graph *graph = lowering->graph;
    const tn_node *node = tn_graph_node(graph, index);
    bool reads = node->op == TN_OP_READ_ROWS;
    const tn_value *state = reads ? tn_input_value(graph, node, 0) : tn_result_value(graph, node, 0);
    table_arguments arguments = {.rows = tn_gpu_count(tn_input_value(graph, node, 1)),
                                 .width = tn_type_bytes(state->type, tn_value_width(state)) / 2,
                                 .end = tn_value_rows(state, NULL)};
    uint64_t item_count = (uint64_t)arguments.rows.bound * tn_gpu_divide_up(arguments.width, GPU_THREADS);
    tn_gpu_launch *launch = TN__EMIT(lowering, "tables", reads ? "read_rows" : "write_rows", item_count, arguments);
    launch->refs[reads ? TABLE_ITSELF : TABLE_ROWS] = tn_gpu_input(lowering, node, 0);
    launch->refs[TABLE_IDS] = tn_gpu_input(lowering, node, 1);
    launch->refs[reads ? TABLE_ROWS : TABLE_ITSELF] = tn_gpu_result(lowering, node, 0);
    return 1;
}

/* The job that the node goes on with, `job_count` for a new one, or STORE_JOBS if it must wait for those so far. */
static uint32_t find_job(const tn_gpu_lowering *lowering, const tn_node *node, const tn_gpu_ref *refs,
                         uint32_t job_count) {
    tn_value_id x = tn_node_input(lowering->graph, node, 0);
    uint32_t found = job_count;
    for (uint32_t job = 0; job < job_count; job++, refs += STORE_PLACES) {
        if (refs[STORE_TO].id == tn_gpu_result(lowering, node, 0).id)
            return STORE_JOBS;
        if (refs[STORE_TO].id == tn_gpu_value(x).id)
            found =
                node->op == TN_OP_SCATTER_ROWS && !refs[STORE_IDS].id && lowering->reads[x] == 1 ? job : STORE_JOBS;
    }
    return found;
}

uint32_t tn_gpu_match_store(const tn_gpu_lowering *lowering, uint32_t index, uint32_t item_length,
                            store_arguments *arguments, tn_gpu_ref places[TN_GPU_PLACES]) {
    const tn_graph *graph = lowering->graph;
    *arguments = (store_arguments){.rows = tn_gpu_count(tn_input_value(graph, tn_graph_node(graph, index), 0))};
    memset(places, 0, TN_GPU_PLACES * sizeof *places);
    uint32_t job_count = 0, next = index;
    for (; tn__node_if(graph, next, TN_OP_ROPE) || tn__node_if(graph, next, TN_OP_SCATTER_ROWS); next++) {
        const tn_node *node = tn_graph_node(graph, next);
        const tn_value *x = tn_input_value(graph, node, 0), *result = tn_result_value(graph, node, 0);
        uint32_t found = find_job(lowering, node, places, job_count);
        if (found == STORE_JOBS || x->symbol != arguments->rows.symbol || x->dims[0] != arguments->rows.bound)
            break;
        store_job *job = &arguments->jobs[found];
        tn_gpu_ref *refs = places + found * STORE_PLACES;
        if (found == job_count) {
            job_count++;
            job->width = x->dims[1];
            refs[STORE_X] = tn_gpu_input(lowering, node, 0);
            arguments->items_each += tn_gpu_divide_up(job->width, item_length);
        }
        job->type = result->type;
        job->state_rows = tn_value_rows(result, NULL);
        refs[STORE_TO] = tn_gpu_result(lowering, node, 0);
        refs[node->op == TN_OP_ROPE ? STORE_POSITIONS : STORE_IDS] = tn_gpu_input(lowering, node, 1);
        if (node->op == TN_OP_ROPE) {
            refs[STORE_FREQUENCIES] = tn_gpu_input(lowering, node, 2);
            job->head_size = tn_node_integer(graph, node, TN_ATTRIBUTE_HEAD_SIZE);
            job->pair_count = tn_input_value(graph, node, 2)->dims[0];
            job->halves = tn_node_integer(graph, node, TN_ATTRIBUTE_PAIRING) == TN_PAIRING_HALVES;
            job->scale = (float)tn_node_real(graph, node, TN_ATTRIBUTE_SCALE, 1);
        }
    }
    return next - index;
}

/* One launch turns the queries, turns and stores the keys, and stores the values. */
uint32_t tn__lower_store(tn_gpu_lowering *lowering, uint32_t index) {
    store_arguments arguments;
    tn_gpu_ref places[TN_GPU_PLACES];
    uint32_t node_count = tn_gpu_match_store(lowering, index, GPU_THREADS, &arguments, places);
    uint64_t item_count = (uint64_t)arguments.rows.bound * arguments.items_each;
    tn_gpu_launch *launch = TN__EMIT(lowering, "tables", "store", item_count, arguments);
    memcpy(launch->refs, places, sizeof places);
    for (uint32_t j = 0; j < STORE_JOBS; j++)
        launch->dispatch.constants[FIXED_ENCODES] |= tn_type_bytes(arguments.jobs[j].type, 32) < 64;
    return node_count;
}
