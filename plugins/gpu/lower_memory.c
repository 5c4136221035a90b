/* Launches for attention.cl and recurrent.cl. */
#include <math.h>

#include "lower.h"

enum { GROUPS_TO_A_UNIT = 3, MOST_SPLITS = 32 };
/* For each token and each element of a state. */
enum { SCAN_WORK = 16 };

attention_arguments tn_gpu_describe_attention(const tn_gpu_lowering *lowering, const tn_node *node) {
    const tn_graph *graph = lowering->graph;
    const tn_value *q = tn_input_value(graph, node, 0), *keys = tn_input_value(graph, node, 1);
    const tn_value *values = tn_input_value(graph, node, 2);
    return (attention_arguments){
        .tokens = tn_gpu_count(q),
        .sequences = tn_gpu_count(tn_input_value(graph, node, 3)),
        .pages = tn_gpu_count(tn_input_value(graph, node, 4)),
        .key_type = keys->type,
        .value_type = values->type,
        .key_size = keys->dims[3],
        .value_size = tn_result_value(graph, node, 0)->dims[1] / (q->dims[1] / keys->dims[3]),
        .stored_value_size = values->dims[3],
        .page_length = keys->dims[1],
        .page_count = keys->dims[0],
        .head_count = keys->dims[2],
        .group = q->dims[1] / tn_value_width(keys),
        .split_count = 1,
        .scale = (float)tn_node_real(graph, node, TN_ATTRIBUTE_SCALE, 1 / sqrt((double)keys->dims[3])),
        .cap = (float)tn_node_real(graph, node, TN_ATTRIBUTE_CAP, 0),
    };
}

/* The kernel's places are the node's operands, in order. */
static void place_operands(const tn_gpu_lowering *lowering, const tn_node *node, uint32_t input_count,
                           tn_gpu_launch *launch) {
    for (uint32_t i = 0; i < input_count; i++)
        launch->refs[1 + i] = tn_gpu_input(lowering, node, i);
    for (uint32_t i = 0; i < node->result_count; i++)
        launch->refs[1 + input_count + i] = tn_gpu_result(lowering, node, i);
}

void tn_gpu_place_attention(const tn_gpu_lowering *lowering, const tn_node *node, tn_gpu_launch *launch) {
    attention_arguments arguments = tn_gpu_describe_attention(lowering, node);
    uint64_t entries = tn__least(arguments.pages.bound, arguments.page_count) * arguments.page_length;
    launch->dispatch.constants[FIXED_TYPE] = arguments.key_type;
    launch->dispatch.constants[FIXED_VALUE_TYPE] = arguments.value_type;
    launch->dispatch.work = entries * arguments.tokens.bound * arguments.head_count * arguments.group *
                            (arguments.key_size + arguments.value_size);
    place_operands(lowering, node, ATTEND_RESULT - 1, launch);
}

tn_gpu_launch *tn__emit_attention(tn_gpu_lowering *lowering, const tn_node *node, const char *kernel,
                                  uint32_t queries_each, uint32_t entries_each) {
    uint32_t first_launch = lowering->launch_count;
    attention_arguments arguments = tn_gpu_describe_attention(lowering, node);
    uint64_t queries = (uint64_t)arguments.tokens.bound * arguments.group,
             row_count = queries * arguments.head_count;
    uint64_t busy = (uint64_t)tn_gpu_divide_up(queries, queries_each) * arguments.head_count;
    uint64_t most_tiles = tn_gpu_divide_up((uint64_t)arguments.pages.bound * arguments.page_length, entries_each);
    uint64_t split_count =
        tn__least(GROUPS_TO_A_UNIT * lowering->traits.unit_count / busy, tn__least(most_tiles, MOST_SPLITS));
    tn_gpu_ref parts = {0};
    if (split_count > 1 && !lowering->deterministic) {
        arguments.split_count = split_count;
        parts = tn_gpu_scratch(lowering, row_count * split_count * (arguments.value_size + 2) * sizeof(float));
    }
    uint64_t item_count =
        (queries / queries_each + arguments.sequences.bound) * arguments.head_count * arguments.split_count;
    tn_gpu_launch *launch = TN__EMIT(lowering, "attention", kernel, item_count, arguments);
    tn_gpu_place_attention(lowering, node, launch);
    launch->refs[ATTEND_PARTS] = parts;
    if (arguments.split_count > 1) {
        launch = TN__EMIT(lowering, "attention", "merge_splits", row_count, arguments);
        launch->refs[ATTEND_PARTS] = parts;
        launch->refs[ATTEND_RESULT] = tn_gpu_result(lowering, node, 0);
    }
    return lowering->out_of_memory ? &lowering->spare : &lowering->launches[first_launch];
}

uint32_t tn__lower_attention(tn_gpu_lowering *lowering, uint32_t index) {
    tn__emit_attention(lowering, tn_graph_node(lowering->graph, index), "attend", ATTEND_QUERIES, GPU_THREADS);
    return 1;
}

uint32_t tn__lower_conv(tn_gpu_lowering *lowering, uint32_t index) {
    const tn_graph *graph = lowering->graph;
    const tn_node *node = tn_graph_node(graph, index), *next = tn__node_if(graph, index + 1, TN_OP_ACTIVATE);
    const tn_value *state = tn_result_value(graph, node, 1);
    tn_value_id made = tn_node_result(graph, node, 0);
    bool activates =
        next && next->input_count == 1 && tn_node_input(graph, next, 0) == made && lowering->reads[made] == 1;
    conv_arguments arguments = {.tokens = tn_gpu_count(tn_input_value(graph, node, 0)),
                                .sequences = tn_gpu_count(tn_input_value(graph, node, 2)),
                                .width = state->dims[2],
                                .taps = state->dims[1] + 1,
                                .slot_count = state->dims[0],
                                .activation = activates ? tn__activation_of(graph, next) : GPU_NO_ACTIVATION};
    uint64_t item_count = ((uint64_t)arguments.tokens.bound + arguments.sequences.bound) *
                          tn_gpu_divide_up(arguments.width, GPU_THREADS);
    tn_gpu_launch *launch = TN__EMIT(lowering, "recurrent", "convolve", item_count, arguments);
    place_operands(lowering, node, CONV_RESULT - 1, launch);
    if (activates)
        launch->refs[CONV_RESULT] = tn_gpu_result(lowering, next, 0);
    return 1 + activates;
}

uint32_t tn__lower_scan(tn_gpu_lowering *lowering, uint32_t index) {
    const tn_graph *graph = lowering->graph;
    const tn_node *node = tn_graph_node(graph, index);
    const tn_value *state = tn_result_value(graph, node, 1);
    uint64_t width = tn_input_value(graph, node, 0)->dims[1], head_count = tn_input_value(graph, node, 1)->dims[1];
    uint64_t state_size = tn_value_width(state) / width;
    scan_arguments arguments = {.tokens = tn_gpu_count(tn_input_value(graph, node, 0)),
                                .sequences = tn_gpu_count(tn_input_value(graph, node, 6)),
                                .width = width,
                                .head_count = head_count,
                                .group_count = tn_input_value(graph, node, 3)->dims[1] / state_size,
                                .state_size = state_size,
                                .slot_count = state->dims[0],
                                .lanes = 1,
                                .rate_each = tn_input_value(graph, node, 2)->rank == 2};
    while (arguments.lanes * SCAN_EACH < arguments.state_size)
        arguments.lanes *= 2;
    uint64_t item_count =
        (uint64_t)arguments.sequences.bound * tn_gpu_divide_up(arguments.width, GPU_THREADS / arguments.lanes);
    delta_arguments delta = {arguments, tn_node_integer(graph, node, TN_ATTRIBUTE_GROUPING) == TN_GROUPING_CYCLE,
                             (float)tn_node_real(graph, node, TN_ATTRIBUTE_EPSILON, 0)};
    tn_gpu_launch *launch = node->op == TN_OP_DELTA_SCAN
                                ? TN__EMIT(lowering, "recurrent", "scan_deltas", item_count, delta)
                                : TN__EMIT(lowering, "recurrent", "scan", item_count, arguments);
    place_operands(lowering, node, SCAN_RESULT - 1, launch);
    launch->dispatch.work = arguments.tokens.bound * width * state_size * SCAN_WORK;
    return 1;
}
