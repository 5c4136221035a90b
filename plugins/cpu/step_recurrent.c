/* Steps of a convolution or a scan. An item of work is some channels: of all sequences, or in a scan of one. */
#include "program.h"

static size_t pieces_of(size_t count, size_t length) {
    return (count + length - 1) / length;
}

static size_t piece_length(size_t count, size_t first, size_t length) {
    return count - first < length ? count - first : length;
}

static uint64_t conv_work_bytes(const tn_graph *graph, const tn__step *step) {
    return tn__operand(graph, tn_graph_node(graph, step->first_node), 1)->dims[1] * TN__CONV_CHANNELS *
           sizeof(float);
}

static void run_conv(const tn__task *task) {
    const tn_graph *graph = task->graph;
    const tn_node *node = tn_graph_node(graph, task->step->first_node);
    const tn_value *weight = tn__operand(graph, node, 1);
    const tn__convolution conv = {.x = tn__input(task, node, 0),
                                  .weights = tn__input(task, node, 1),
                                  .bias = tn__input(task, node, 3),
                                  .results = tn__result(task, node, 0),
                                  .state = tn__result(task, node, 1),
                                  .width = weight->dims[0],
                                  .tap_count = weight->dims[1]};
    size_t sequence_count = tn_value_rows(tn__operand(graph, node, 2), task->counts);
    size_t item_count = pieces_of(conv.width, TN__CONV_CHANNELS);
    for (uint64_t item, end; tn__pool_take(task->pool, item_count, UINT64_MAX, &item, &end);)
        for (size_t first = item * TN__CONV_CHANNELS; first < end * TN__CONV_CHANNELS; first += TN__CONV_CHANNELS)
            tn__convolve(&conv, tn__input(task, node, 2), sequence_count, first,
                         piece_length(conv.width, first, TN__CONV_CHANNELS), (float *)task->work);
}

static void run_scan(const tn__task *task) {
    const tn_graph *graph = task->graph;
    const tn_node *node = tn_graph_node(graph, task->step->first_node);
    const tn_value *state = tn_result_value(graph, node, 1);
    size_t head_count = tn__operand(graph, node, 1)->dims[1];
    const tn__scan scan = {.x = tn__input(task, node, 0),
                           .steps = tn__input(task, node, 1),
                           .rates = tn__input(task, node, 2),
                           .b = tn__input(task, node, 3),
                           .c = tn__input(task, node, 4),
                           .skip = tn__input(task, node, 5),
                           .results = tn__result(task, node, 0),
                           .state = tn__result(task, node, 1),
                           .head_count = head_count,
                           .head_size = state->dims[1] / head_count,
                           .group_count = tn__operand(graph, node, 3)->dims[1] / state->dims[2],
                           .state_size = state->dims[2],
                           .rate_each = tn__operand(graph, node, 2)->rank == 2};
    const tn__slotted *sequences = task->addresses[tn_node_operand(graph, node, 6)];
    size_t group_width = state->dims[1] / scan.group_count, pieces = pieces_of(group_width, TN__SCAN_CHANNELS);
    size_t items_each = scan.group_count * pieces;
    size_t item_count = tn_value_rows(tn__operand(graph, node, 6), task->counts) * items_each;
    /* Sequences differ in length, so no thread may claim the whole of one. */
    size_t most = pieces_of(items_each, 2 * task->thread_count);
    for (uint64_t item, end; tn__pool_take(task->pool, item_count, most, &item, &end);) {
        for (; item < end; item++) {
            size_t first = item % pieces * TN__SCAN_CHANNELS;
            tn__scan_sequence(&scan, &sequences[item / items_each],
                              item % items_each / pieces * group_width + first,
                              piece_length(group_width, first, TN__SCAN_CHANNELS));
        }
    }
}

static void run_delta(const tn__task *task) {
    const tn_graph *graph = task->graph;
    const tn_node *node = tn_graph_node(graph, task->step->first_node);
    const tn_value *state = tn_result_value(graph, node, 1);
    size_t head_count = tn__operand(graph, node, 1)->dims[1], key_size = state->dims[1] / head_count;
    const tn__delta delta = {.v = tn__input(task, node, 0),
                             .steps = tn__input(task, node, 1),
                             .rates = tn__input(task, node, 2),
                             .k = tn__input(task, node, 3),
                             .q = tn__input(task, node, 4),
                             .strengths = tn__input(task, node, 5),
                             .results = tn__result(task, node, 0),
                             .state = tn__result(task, node, 1),
                             .head_count = head_count,
                             .group_count = tn__operand(graph, node, 3)->dims[1] / key_size,
                             .key_size = key_size,
                             .value_size = state->dims[2],
                             .cycles = tn_node_integer(graph, node, TN_ATTRIBUTE_GROUPING) == TN_GROUPING_CYCLE,
                             .epsilon = (float)tn_node_real(graph, node, TN_ATTRIBUTE_EPSILON, 0)};
    const tn__slotted *sequences = tn__input(task, node, 6);
    size_t item_count = tn_value_rows(tn__operand(graph, node, 6), task->counts) * head_count;
    for (uint64_t item, end; tn__pool_take(task->pool, item_count, 1, &item, &end);)
        tn__delta_sequence(&delta, &sequences[item / head_count], item % head_count, task->work);
}

static uint64_t delta_work_bytes(const tn_graph *graph, const tn__step *step) {
    const tn_node *node = tn_graph_node(graph, step->first_node);
    return tn__delta_work_bytes(tn_result_value(graph, node, 1)->dims[1] / tn__operand(graph, node, 1)->dims[1]);
}

const tn__step_kind tn__delta_step = {.work_bytes = delta_work_bytes, .run = run_delta};
const tn__step_kind tn__conv_step = {.work_bytes = conv_work_bytes, .run = run_conv};
const tn__step_kind tn__scan_step = {.run = run_scan};
