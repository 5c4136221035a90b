#include "conformance/variant.h"

static const tn_value *operand(const tn_graph *graph, const tn_node *node, uint32_t index) {
    return tn_graph_value(graph, tn_node_operand(graph, node, index));
}

tn__variant tn__variant_of(const tn_graph *graph, const tn_node *node) {
    tn__variant found = {.op = node->op,
                         .extra = tn_node_real(graph, node, TN_ATTRIBUTE_SCALE, 0) != 0,
                         .capped = tn_node_real(graph, node, TN_ATTRIBUTE_CAP, 0) != 0};
    const tn_value *first = operand(graph, node, 0), *last = operand(graph, node, tn_node_operand_count(node) - 1);
    switch (node->op) {
    case TN_OP_GATHER_ROWS:
        found.type = first->type;
        break;
    case TN_OP_SCATTER_ROWS:
    case TN_OP_READ_ROWS:
    case TN_OP_WRITE_ROWS: {
        const tn_value *state = node->op == TN_OP_READ_ROWS ? first : last;
        found.type = state->type;
        found.page_length = state->rank == 4 ? (uint32_t)state->dims[1] : 0;
        found.head_size = state->rank == 4 ? (uint32_t)state->dims[3] : 0;
        break;
    }
    case TN_OP_MATMUL:
    case TN_OP_ROUTED_MATMUL:
        found.type = operand(graph, node, 1)->type;
        found.streamed = operand(graph, node, 1)->kind == TN_VALUE_INPUT;
        found.extra =
            node->op == TN_OP_MATMUL ? node->input_count > 2 : first->dims[1] != operand(graph, node, 1)->dims[2];
        found.biased = node->input_count > 3;
        found.in_order = node->op == TN_OP_ROUTED_MATMUL && tn_node_input(graph, node, 2) == TN_NO_VALUE;
        break;
    case TN_OP_ADD:
    case TN_OP_MUL:
        found.extra = operand(graph, node, 1)->rank == 1;
        break;
    case TN_OP_RMS_NORM:
    case TN_OP_LAYER_NORM:
        found.extra = node->input_count > 2;
        break;
    case TN_OP_ACTIVATE:
        found.choice = (uint32_t)tn_node_integer(graph, node, TN_ATTRIBUTE_ACTIVATION);
        found.extra = node->input_count > 1;
        break;
    case TN_OP_ROPE:
        found.choice = (uint32_t)tn_node_integer(graph, node, TN_ATTRIBUTE_PAIRING);
        found.head_size = (uint32_t)tn_node_integer(graph, node, TN_ATTRIBUTE_HEAD_SIZE);
        found.pair_count = (uint32_t)operand(graph, node, 2)->dims[0];
        break;
    case TN_OP_ATTENTION: {
        const tn_value *keys = operand(graph, node, 1), *values = operand(graph, node, 2);
        found.type = keys->type;
        found.value_type = values->type;
        found.page_length = (uint32_t)keys->dims[1];
        found.head_size = (uint32_t)keys->dims[3];
        found.value_size = (uint32_t)(last->dims[1] / (first->dims[1] / keys->dims[3]));
        found.biased = node->input_count > 6;
        found.latent = keys == values;
        found.group = (uint32_t)(first->dims[1] / tn_value_width(keys));
        break;
    }
    case TN_OP_ROUTE:
        found.choice = (uint32_t)tn_node_integer(graph, node, TN_ATTRIBUTE_SHARING);
        found.wide = first->dims[1] > 1024;
        found.biased = tn_node_input(graph, node, 1) != TN_NO_VALUE;
        found.extra |= node->input_count > 2;
        found.group = tn_node_integer(graph, node, TN_ATTRIBUTE_GROUPS) ? 2 : 0;
        break;
    case TN_OP_CAUSAL_CONV:
        found.extra = node->input_count > 3;
        break;
    case TN_OP_SELECTIVE_SCAN:
        found.head_size = (uint32_t)(first->dims[1] / operand(graph, node, 1)->dims[1]);
        found.state_size = (uint32_t)last->dims[2];
        found.extra = operand(graph, node, 2)->rank == 2;
        break;
    case TN_OP_DELTA_SCAN:
        found.head_size = (uint32_t)last->dims[2];
        found.state_size = (uint32_t)(last->dims[1] / operand(graph, node, 1)->dims[1]);
        found.choice = (uint32_t)tn_node_integer(graph, node, TN_ATTRIBUTE_GROUPING);
        found.group = 2;
        break;
    case TN_OP_SLICE:
    case TN_OP_JOIN:
        found.head_size = 96, found.value_size = 32;
        break;
    default:
        break;
    }
    return found;
}

/* The shapes are round ones, since a device that declines the case goes untested. READ_ROWS and WRITE_ROWS are
 * tried together, and share the blame. */
tn__case tn__case_of(tn__variant of, bool many) {
    tn__case spec = {.op = of.op == TN_OP_WRITE_ROWS ? TN_OP_READ_ROWS : of.op,
                     .type = of.type,
                     .value_type = of.value_type,
                     .choice = of.choice,
                     .extra = of.extra,
                     .biased = of.biased,
                     .latent = of.latent,
                     .group = of.group,
                     .kept_groups = of.op == TN_OP_ROUTE && of.group ? 2 : 0,
                     .start = 16,
                     .head_size = of.head_size,
                     .value_size = of.value_size,
                     .pair_count = of.pair_count,
                     .page_length = of.page_length,
                     .width = many ? 256 : 512,
                     .state_size = of.state_size,
                     .cap = of.capped ? 1.5f : 0,
                     .height = of.op == TN_OP_CAUSAL_CONV ? 4 : 64,
                     .head_count = of.op == TN_OP_DELTA_SCAN ? 4
                                   : of.latent               ? 1
                                                             : 2,
                     .expert_count = of.wide ? 5000 : 8,
                     .chosen_count = of.in_order ? 0
                                     : of.wide   ? 40
                                                 : 2,
                     .sequence_count = many ? 2 : 1,
                     .past = many ? 5 : 40,
                     TN__STEPS(1, 1)};
    bool scans = of.op == TN_OP_SELECTIVE_SCAN || of.op == TN_OP_DELTA_SCAN;
    /* Scores that are shared in proportion must not cancel. */
    if (of.op == TN_OP_ROUTE && of.choice == TN_SHARING_PROPORTIONAL)
        spec.pattern = TN__SHIFTED;
    if (of.op == TN_OP_CAUSAL_CONV || scans)
        spec.past = 0;
    if (of.op == TN_OP_SELECTIVE_SCAN && of.head_size == 1)
        spec.head_count = 64;
    if (many)
        spec.tokens[0] = of.op == TN_OP_ATTENTION || scans || of.wide ? 33 : 70;
    return spec;
}
