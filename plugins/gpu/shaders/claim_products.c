/* Choosing among the tuned products, by the device's features, the weights' types and the number of tokens. */
#include "tuning.h"

typedef struct method {
    const char *kernel, *few_kernel; /* the second, for several tokens, only if it is not tiled */
    const char *preparation;         /* NULL if it reads floats */
} method;

static const method by_matrices = {"multiply_matrices", NULL, "prepare_halves"};
static const method by_tiles_of_dots = {"multiply_dots", NULL, "prepare_bytes"};
static const method by_tiles_of_halves = {"multiply_halves", NULL, "prepare_halves"};
static const method by_dots = {"multiply_one_dots", "multiply_few_dots", "prepare_bytes"};
static const method by_units = {"multiply_one_units", "multiply_few_units", NULL};

static const tn_value *weight_of(const tn_gpu_lowering *lowering, const tn_gpu_products *match, uint32_t p) {
    return tn_input_value(lowering->graph, match->products[p], 1);
}

/* NULL leaves it to the portable kernels. */
static const method *method_for(const tn_gpu_lowering *lowering, const tn_node *product) {
    const tn_value *weight = tn_input_value(lowering->graph, product, 1);
    uint32_t features = lowering->traits.shading.features;
    bool has_units = tn__has_units(weight->type), has_dots = has_units && features & TN_GPU_DOTS;
    if (tn__piece_length(weight, lowering->largest_buffer) < weight->dims[0])
        return NULL;
    if (!tn__wants_tiles(lowering, product))
        return has_dots ? &by_dots : has_units ? &by_units : NULL;
    if (weight->type == GPU_F32 || weight->dims[weight->rank - 1] % 8)
        return NULL;
    return features & TN_GPU_MATRICES ? &by_matrices
           : has_dots                 ? &by_tiles_of_dots
           : features & TN_GPU_HALVES ? &by_tiles_of_halves
                                      : NULL;
}

/* The method that all the products of a match have in common, or NULL. */
static const method *match_method(const tn_gpu_lowering *lowering, uint32_t index, uint32_t flags,
                                  tn_gpu_products *match) {
    if (!tn_gpu_match_products(lowering, index, flags | TN_GPU_WITH_NORM | TN_GPU_WITH_ACTIVATION, match))
        return NULL;
    const method *chosen = method_for(lowering, match->products[0]);
    for (uint32_t p = 1; p < match->product_count; p++)
        if (method_for(lowering, match->products[p]) != chosen)
            return NULL;
    return chosen && (chosen->preparation || !match->norm) ? chosen : NULL;
}

static tn_gpu_ref prepare(tn_gpu_lowering *lowering, const tn_gpu_products *match, const char *kernel) {
    const tn_value *x = tn_graph_value(lowering->graph, match->x), *weight = weight_of(lowering, match, 0);
    prepare_arguments arguments = {.tokens = tn_gpu_count(x), .depth = weight->dims[weight->rank - 1]};
    arguments.rows_each = x->dims[1] / arguments.depth;
    if (match->norm)
        arguments.epsilon = (float)tn_node_real(lowering->graph, match->norm, TN_ATTRIBUTE_EPSILON, 0);
    uint64_t items_each =
        strcmp(kernel, "prepare_bytes") == 0 ? tn_gpu_divide_up(arguments.depth, (uint64_t)RUN * GPU_THREADS) : 1;
    tn_gpu_ref prepared = tn_gpu_scratch(lowering, tn_value_bytes(x, NULL));
    tn_gpu_launch *launch =
        TN__EMIT(lowering, "prepare", kernel, x->dims[0] * arguments.rows_each * items_each, arguments);
    launch->refs[PREPARE_X] = tn_gpu_value(match->x);
    launch->refs[PREPARE_GAINS] = match->norm ? tn_gpu_input(lowering, match->norm, 1) : (tn_gpu_ref){0};
    launch->refs[PREPARE_RESULT] = prepared;
    return prepared;
}

/* An expert's tile has room for somewhat more than its even share of the choices. Tiles are also shortened while
 * there are too few to give each unit of the device one. */
static uint32_t choose_tile_length(const tn_gpu_traits *traits, const product_arguments *product, bool routed) {
    uint64_t choices = (uint64_t)product->tokens.bound * product->choice_count;
    uint64_t wanted = routed ? 3 * choices / (2 * (uint64_t)product->expert_count) : choices;
    uint32_t length = 128;
    while (length > 32 &&
           (wanted <= length / 2 ||
            (uint64_t)tn_gpu_divide_up(choices, length) * product->item_count < traits->unit_count * 3 / 4))
        length /= 2;
    return length;
}

static void fix_tile(const tn_gpu_traits *traits, uint32_t length, tn_gpu_dispatch *dispatch) {
    const tn_gpu_shading *shading = &traits->shading;
    tn__fix_matrices(shading, dispatch);
    dispatch->constants[FIXED_TILE_TOKENS] = length;
    dispatch->constants[FIXED_SUBGROUPS_ACROSS] =
        tn__least(TILE_THREADS / shading->subgroup / 2, length / shading->matrix_columns);
    /* Padding puts neighbouring rows in different banks. */
    dispatch->constants[FIXED_PADDING] = (TILE_ROWS + length) * (2 * TILE_SLICE + 16) <= traits->shared_bytes;
}

/* The weights are of one type and layout. */
static void emit(tn_gpu_lowering *lowering, const tn_gpu_products *match, const method *chosen, tn_gpu_ref x) {
    bool tiled = !chosen->few_kernel;
    product_arguments arguments = tn_gpu_describe_products(lowering, match, tiled ? TILE_ROWS : MATVEC_ROWS);
    uint32_t length = chosen == &by_matrices ? choose_tile_length(&lowering->traits, &arguments, match->routed)
                      : tiled                ? PLAIN_TILE_TOKENS
                                             : tn__few_tokens(lowering, match);
    uint32_t tile_count = tn_gpu_divide_up((uint64_t)arguments.tokens.bound * arguments.choice_count, length);
    tn_gpu_ref routes = tiled && match->routed ? tn_gpu_sort_choices(lowering, match, length, &tile_count)
                                               : tn_gpu_list_choices(lowering, match);
    tn_gpu_launch *launch =
        tn_gpu_emit(lowering, tiled ? "tile" : "matvec", tiled || length == 1 ? chosen->kernel : chosen->few_kernel,
                    (uint64_t)tile_count * arguments.item_count, tiled ? TILE_THREADS : GPU_THREADS, &arguments,
                    sizeof arguments);
    tn_gpu_place_products(lowering, match, launch);
    launch->refs[PRODUCT_X] = x;
    launch->refs[PRODUCT_ROUTES] = routes;
    if (chosen == &by_matrices)
        fix_tile(&lowering->traits, length, &launch->dispatch);
}

uint32_t tn__claim_products(tn_gpu_lowering *lowering, uint32_t index) {
    tn_gpu_products match;
    const method *chosen = match_method(lowering, index, TN_GPU_ANY_LAYOUT, &match);
    if (!chosen && !(chosen = match_method(lowering, index, TN_GPU_ONE_TYPE, &match)))
        return 0;
    tn_gpu_ref x = chosen->preparation ? prepare(lowering, &match, chosen->preparation) : tn_gpu_value(match.x);
    /* Weights of different kinds share the prepared input, and their launches overlap. */
    tn_gpu_products alike = match;
    for (uint32_t first = 0; first < match.product_count; first += alike.product_count) {
        const tn_value *weight = weight_of(lowering, &match, first);
        alike.product_count = 0;
        for (uint32_t p = first; p < match.product_count && weight_of(lowering, &match, p)->type == weight->type &&
                                 weight_of(lowering, &match, p)->layout == weight->layout;
             p++)
            alike.products[alike.product_count++] = match.products[p];
        emit(lowering, &alike, chosen, x);
    }
    return match.node_count;
}
