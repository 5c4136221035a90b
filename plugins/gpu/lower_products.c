/* Launches for matvec.cl, matmul.cl and experts.cl. */
#include "lower.h"

/* From this many tokens to a weight, tiles are quicker than reading it again for every few. */
enum { LEAST_TILED = 17, LEAST_TILED_BY_EXPERT = 4 };

tn_gpu_ref tn_gpu_list_choices(tn_gpu_lowering *lowering, const tn_gpu_products *match) {
    if (!match->routed || match->experts != TN_NO_VALUE)
        return tn_gpu_value(match->experts);
    product_arguments product = tn_gpu_describe_products(lowering, match, 2);
    sort_arguments arguments = {product.tokens, product.choice_count, product.expert_count, 0};
    if (lowering->listed.id && memcmp(&lowering->listed_for, &arguments, sizeof arguments) == 0)
        return lowering->listed;
    uint64_t choices = (uint64_t)product.tokens.bound * product.choice_count;
    lowering->listed_for = arguments;
    lowering->listed = tn_gpu_scratch(lowering, 4 * choices);
    TN__EMIT(lowering, "experts", "list_experts", tn_gpu_divide_up(choices, GPU_THREADS), arguments)
        ->refs[SORT_RESULT] = lowering->listed;
    return lowering->listed;
}

tn_gpu_ref tn_gpu_sort_choices(tn_gpu_lowering *lowering, const tn_gpu_products *match, uint32_t tile_length,
                               uint32_t *tile_count) {
    product_arguments product = tn_gpu_describe_products(lowering, match, 2);
    sort_arguments arguments = {product.tokens, product.choice_count, product.expert_count, tile_length};
    uint64_t choices = (uint64_t)product.tokens.bound * product.choice_count;
    *tile_count = (uint32_t)tn__least(choices, choices / tile_length + product.expert_count + 1);
    if (lowering->sorted.id && lowering->sorted_experts == match->experts &&
        memcmp(&lowering->sorted_for, &arguments, sizeof arguments) == 0)
        return lowering->sorted;
    tn_gpu_ref experts = tn_gpu_list_choices(lowering, match);
    lowering->sorted_experts = match->experts;
    lowering->sorted_for = arguments;
    lowering->sorted = tn_gpu_scratch(lowering, 4 * (1 + (uint64_t)*tile_count * (tile_length + 1)));
    tn_gpu_launch *launch =
        tn_gpu_emit(lowering, "experts", "sort_choices", 1, SORT_THREADS, &arguments, sizeof arguments);
    launch->refs[SORT_EXPERTS] = experts;
    launch->refs[SORT_RESULT] = lowering->sorted;
    return lowering->sorted;
}

bool tn__wants_tiles(const tn_gpu_lowering *lowering, const tn_node *product) {
    const tn_graph *graph = lowering->graph;
    uint64_t tokens = tn_input_value(graph, product, 0)->dims[0];
    return !lowering->deterministic && tokens >= LEAST_TILED &&
           (product->op == TN_OP_MATMUL || !tn_input_value(graph, product, 2) ||
            tokens * tn_input_value(graph, product, 2)->dims[1] >=
                LEAST_TILED_BY_EXPERT * tn_input_value(graph, product, 1)->dims[0]);
}

/* A compiler of shaders may reorder sums, so there only one kernel is sure to give the same bits. */
uint32_t tn__few_tokens(const tn_gpu_lowering *lowering, const tn_gpu_products *match) {
    bool is_alone = tn_value_rows(tn_graph_value(lowering->graph, match->x), NULL) == 1;
    return match->routed || (is_alone && !(lowering->deterministic && lowering->traits.shading.features))
               ? 1
               : MATVEC_TOKENS;
}

/* Narrows a launch to a piece of its one weight: some of its experts, or else some of its rows. */
static void narrow(const tn_value *weight, uint32_t piece, uint64_t length, uint32_t rows_each,
                   product_arguments *arguments, tn_gpu_ref *refs) {
    uint64_t first = piece * length, count = tn__least(length, weight->dims[0] - first);
    refs[PRODUCT_WEIGHT].piece = piece;
    if (weight->rank == 3) {
        arguments->first_expert = first;
        arguments->end_expert = first + count;
        return;
    }
    arguments->shapes[0].rows = count;
    arguments->item_count = tn_gpu_divide_up(count, rows_each);
    refs[PRODUCT_RESIDUAL].offset = refs[PRODUCT_BIAS].offset = refs[PRODUCT_RESULT].offset = first * sizeof(float);
}

uint32_t tn__lower_products(tn_gpu_lowering *lowering, uint32_t index) {
    const tn_node *node = tn_graph_node(lowering->graph, index);
    bool tiled = tn__wants_tiles(lowering, node), routed = node->op == TN_OP_ROUTED_MATMUL;
    tn_gpu_products match;
    uint32_t flags =
        (tiled ? 0 : TN_GPU_WITH_ACTIVATION) | (lowering->traits.shading.features ? TN_GPU_ONE_TYPE : 0);
    tn_gpu_match_products(lowering, index, flags, &match);
    uint32_t rows_each = tiled ? MATMUL_ROWS : MATVEC_ROWS;
    product_arguments arguments = tn_gpu_describe_products(lowering, &match, rows_each);
    uint32_t tile_length = tiled ? MATMUL_TOKENS : tn__few_tokens(lowering, &match);
    uint32_t tile_count = tn_gpu_divide_up((uint64_t)arguments.tokens.bound * arguments.choice_count, tile_length);
    tn_gpu_launch placed = {.dispatch.constants[FIXED_TEAM] = lowering->traits.shading.team,
                            .refs[PRODUCT_X] = tn_gpu_value(match.x)};
    placed.refs[PRODUCT_ROUTES] = tiled && routed ? tn_gpu_sort_choices(lowering, &match, tile_length, &tile_count)
                                                  : tn_gpu_list_choices(lowering, &match);
    tn_gpu_place_products(lowering, &match, &placed);

    const tn_value *weight = tn_input_value(lowering->graph, node, 1);
    uint64_t length = tn__piece_length(weight, lowering->largest_buffer);
    for (uint32_t piece = 0; piece * length < weight->dims[0]; piece++) {
        if (length < weight->dims[0])
            narrow(weight, piece, length, rows_each, &arguments, placed.refs);
        tn_gpu_launch *launch = tn_gpu_emit(lowering, tiled ? "matmul" : "matvec",
                                            tiled              ? "multiply_tiles"
                                            : tile_length == 1 ? "multiply_one"
                                                               : "multiply_few",
                                            (uint64_t)tile_count * arguments.item_count,
                                            tiled ? MATMUL_THREADS : GPU_THREADS, &arguments, sizeof arguments);
        memcpy(launch->refs, placed.refs, sizeof placed.refs);
        memcpy(launch->dispatch.constants, placed.dispatch.constants, sizeof placed.dispatch.constants);
        launch->dispatch.work = placed.dispatch.work;
    }
    return match.node_count;
}

uint32_t tn__lower_route(tn_gpu_lowering *lowering, uint32_t index) {
    const tn_graph *graph = lowering->graph;
    const tn_node *node = tn_graph_node(graph, index);
    const tn_value *scores = tn_input_value(graph, node, 0);
    rank_arguments arguments = {.rows = tn_gpu_count(scores),
                                .width = scores->dims[1],
                                .key_count = scores->dims[1],
                                .kept = tn_result_value(graph, node, 0)->dims[1],
                                .sharing = tn_node_integer(graph, node, TN_ATTRIBUTE_SHARING),
                                .groups = tn_node_integer(graph, node, TN_ATTRIBUTE_GROUPS),
                                .kept_groups = tn_node_integer(graph, node, TN_ATTRIBUTE_KEPT_GROUPS),
                                .by_best_two = tn_node_integer(graph, node, TN_ATTRIBUTE_GROUP_MERIT) ==
                                               TN_GROUP_MERIT_BEST_TWO,
                                .scale = (float)tn_node_real(graph, node, TN_ATTRIBUTE_SCALE, 1)};
    for (tn_gpu_ref keys = {0};;) {
        uint32_t span_count = tn_gpu_divide_up(arguments.key_count, RANK_SPAN);
        tn_gpu_launch *launch = TN__EMIT(lowering, "experts", "rank", scores->dims[0] * span_count, arguments);
        launch->refs[RANK_SCORES] = tn_gpu_input(lowering, node, 0);
        launch->refs[RANK_BIAS] = tn_gpu_input(lowering, node, 1);
        launch->refs[RANK_FACTORS] = tn_gpu_input(lowering, node, 2);
        launch->refs[RANK_KEYS_IN] = keys;
        if (span_count == 1) {
            launch->refs[RANK_EXPERTS] = tn_gpu_result(lowering, node, 0);
            launch->refs[RANK_SHARES] = tn_gpu_result(lowering, node, 1);
            return 1;
        }
        arguments.key_count = span_count * arguments.kept;
        launch->refs[RANK_KEYS_OUT] = keys =
            tn_gpu_scratch(lowering, scores->dims[0] * arguments.key_count * sizeof(uint64_t));
    }
}
