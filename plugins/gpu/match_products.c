/* Finding the products that one launch can do, for the portable kernels and for a driver's own. */
#include "lower.h"

/* The multiply-adds that take as long as reading a weight. */
enum { READING_WORK = 8 };

static const tn_value *weight_of(const tn_graph *graph, const tn_node *product) {
    return tn_input_value(graph, product, 1);
}

static bool is_whole(const tn_gpu_lowering *lowering, const tn_value *weight) {
    return tn__piece_length(weight, lowering->largest_buffer) == weight->dims[0];
}

static const tn_node *plain_norm(const tn_graph *graph, uint32_t index) {
    const tn_node *norm = tn__node_if(graph, index, TN_OP_RMS_NORM);
    return norm && norm->input_count == 2 &&
                   tn_input_value(graph, norm, 1)->dims[0] == tn_input_value(graph, norm, 0)->dims[1]
               ? norm
               : NULL;
}

static bool goes_with(const tn_gpu_lowering *lowering, const tn_node *first, const tn_node *next, uint32_t flags) {
    const tn_graph *graph = lowering->graph;
    const tn_value *a = weight_of(graph, first), *b = weight_of(graph, next);
    if (first->op == TN_OP_ROUTED_MATMUL && (tn_node_input(graph, first, 2) != tn_node_input(graph, next, 2) ||
                                             a->dims[0] != b->dims[0] || a->dims[2] != b->dims[2]))
        return false;
    return tn_node_input(graph, first, 0) == tn_node_input(graph, next, 0) &&
           (a->layout == b->layout || flags & TN_GPU_ANY_LAYOUT) && a->kind == b->kind && is_whole(lowering, a) &&
           is_whole(lowering, b) && (a->type == b->type || !(flags & TN_GPU_ONE_TYPE));
}

static void match_activation(const tn_gpu_lowering *lowering, const tn_node *node, tn_gpu_products *match) {
    const tn_graph *graph = lowering->graph;
    if (!node || node->input_count != match->product_count || tn__activation_of(graph, node) == GPU_CLAMPED_SWISH)
        return;
    const tn_node *first = match->products[0], *second = match->products[match->product_count - 1];
    if (tn_node_input(graph, node, 0) != tn_node_result(graph, first, 0))
        first = second, second = match->products[0];
    tn_value_id activated = tn_node_result(graph, first, 0), factor = tn_node_result(graph, second, 0);
    if (tn_node_input(graph, node, 0) != activated || tn_node_input(graph, node, node->input_count - 1) != factor ||
        lowering->reads[activated] != 1 || lowering->reads[factor] != 1 ||
        weight_of(graph, first)->type != weight_of(graph, second)->type ||
        weight_of(graph, first)->layout != weight_of(graph, second)->layout)
        return;
    match->products[match->product_count - 1] = second;
    match->products[0] = first;
    match->last = node;
    match->activation = tn__activation_of(graph, node);
    match->gated = match->product_count == 2;
}

bool tn_gpu_match_products(const tn_gpu_lowering *lowering, uint32_t index, uint32_t flags,
                           tn_gpu_products *match) {
    const tn_graph *graph = lowering->graph;
    *match = (tn_gpu_products){.norm = flags & TN_GPU_WITH_NORM ? plain_norm(graph, index) : NULL,
                               .x = tn_node_input(graph, tn_graph_node(graph, index), 0),
                               .residual = TN_NO_VALUE};
    uint32_t next = index + (match->norm != NULL);
    const tn_node *first = tn__node_if(graph, next, TN_OP_MATMUL);
    if (!first && !(first = tn__node_if(graph, next, TN_OP_ROUTED_MATMUL)))
        return false;
    do
        match->products[match->product_count++] = tn_graph_node(graph, next++);
    while (match->product_count < PRODUCT_MOST && tn__node_if(graph, next, first->op) &&
           goes_with(lowering, first, tn_graph_node(graph, next), flags));
    match->routed = first->op == TN_OP_ROUTED_MATMUL;
    match->experts = match->routed ? tn_node_input(graph, first, 2) : TN_NO_VALUE;
    if (match->norm) {
        tn_value_id normed = tn_node_result(graph, match->norm, 0);
        if (tn_node_input(graph, first, 0) != normed || lowering->reads[normed] != match->product_count ||
            tn_graph_value(graph, normed)->dims[1] !=
                weight_of(graph, first)->dims[weight_of(graph, first)->rank - 1])
            return false;
    }
    if (flags & TN_GPU_WITH_ACTIVATION)
        match_activation(lowering, tn__node_if(graph, next, TN_OP_ACTIVATE), match);
    if (match->product_count == 1 &&
        (match->residual = tn__residual_of(lowering, next, tn_node_result(graph, first, 0))) != TN_NO_VALUE)
        match->last = tn_graph_node(graph, next);
    match->node_count = next - index + (match->last != NULL);
    return true;
}

product_arguments tn_gpu_describe_products(const tn_gpu_lowering *lowering, const tn_gpu_products *match,
                                           uint32_t rows_each) {
    const tn_graph *graph = lowering->graph;
    const tn_value *x = tn_graph_value(graph, match->x), *first = weight_of(graph, match->products[0]);
    product_arguments arguments = {.tokens = tn_gpu_count(x),
                                   .depth = first->dims[first->rank - 1],
                                   .product_count = match->gated ? 1 : match->product_count,
                                   .activation = match->activation,
                                   .gated = match->gated,
                                   .choice_count = tn_result_value(graph, match->products[0], 0)->dims[1] /
                                                   first->dims[first->rank - 2],
                                   .expert_count = match->routed ? first->dims[0] : 1};
    arguments.choices_to_a_row = x->dims[1] == arguments.depth ? arguments.choice_count : 1;
    arguments.end_expert = arguments.expert_count;
    for (uint32_t p = 0; p < arguments.product_count; p++) {
        const tn_value *weight = weight_of(graph, match->products[p]);
        uint32_t rows = weight->dims[weight->rank - 2];
        arguments.shapes[p] = (product_shape){weight->type, rows, rows, arguments.item_count};
        arguments.item_count += tn_gpu_divide_up(rows, match->gated ? rows_each / 2 : rows_each);
    }
    return arguments;
}

void tn_gpu_place_products(const tn_gpu_lowering *lowering, const tn_gpu_products *match, tn_gpu_launch *launch) {
    const tn_value *weight = weight_of(lowering->graph, match->products[0]);
    launch->dispatch.constants[FIXED_TYPE] = weight->type;
    launch->dispatch.constants[FIXED_APART] = weight->layout == TN_GPU_PACKED;
    launch->dispatch.work = 0;
    launch->refs[PRODUCT_RESIDUAL] = tn_gpu_value(match->residual);
    for (uint32_t p = 0; p < match->product_count; p++) {
        const tn_node *product = match->products[p];
        tn_gpu_ref *refs = launch->refs + p * PRODUCT_PLACES;
        const tn_value *result = tn_result_value(lowering->graph, product, 0);
        launch->dispatch.work +=
            (result->dims[0] + READING_WORK) * result->dims[1] * weight->dims[weight->rank - 1];
        refs[PRODUCT_WEIGHT] = tn_gpu_input(lowering, product, 1);
        refs[PRODUCT_BIAS] = tn_gpu_input(lowering, product, match->routed ? 3 : 2);
        refs[PRODUCT_RESULT] = tn_gpu_result(lowering, match->last ? match->last : product, 0);
    }
}
