/* Launches for token.cu and tiles.cu. */
#include "tuning.h"

/* CUDA keeps this much of a multiprocessor's shared memory for each group. */
enum { RESERVED_BYTES = 1024, TOKEN_RING_BYTES = 10240, LEAST_SPANS_IN_A_SPLIT = 2, MOST_SPLITS = 16 };
enum { LEAST_REPACKED_TOKENS = 32 };

/* The most that leaves room for a second group. */
static uint32_t half_of_shared(const tn_gpu_traits *traits) {
    return (traits->shared_bytes - RESERVED_BYTES) / 2;
}

/* A warp's ring, as long as `room` allows if that holds enough of the largest unit. */
static uint32_t size_ring(const product_arguments *product, uint32_t room) {
    uint32_t bytes = 0;
    for (uint32_t p = 0; p < product->product_count; p++) {
        uint32_t unit = unit_bytes(product->shapes[p].type);
        /* NOLINTNEXTLINE(clang-analyzer-core.DivideZero): a packed type has a size */
        bytes = most(bytes, unit * most(LEAST_SLOTS, least(room / unit, MOST_SLOTS)));
    }
    return bytes;
}

static uint32_t left_of(uint32_t total, uint64_t taken) {
    return taken < total ? total - (uint32_t)taken : 0;
}

static const tn_value *weight_of(const tn_gpu_lowering *lowering, const tn_gpu_products *match, uint32_t p) {
    return tn_input_value(lowering->graph, match->products[p], 1);
}

static tuned_arguments describe(const tn_gpu_lowering *lowering, const tn_gpu_products *match) {
    return (tuned_arguments){
        .product = tn_gpu_describe_products(lowering, match, TILE_ROWS),
        .epsilon = match->norm ? (float)tn_node_real(lowering->graph, match->norm, TN_ATTRIBUTE_EPSILON, 0) : 0};
}

static tn_gpu_ref gains_of(const tn_gpu_lowering *lowering, const tn_gpu_products *match) {
    return match->norm ? tn_gpu_input(lowering, match->norm, 1) : (tn_gpu_ref){0};
}

static uint64_t span_bytes_of(product_shape shape) {
    return (uint64_t)tn_gpu_divide_up(shape.rows, STRIP) * units_in_a_span(shape.type) * unit_bytes(shape.type);
}

/* Shares the groups that fill the device among the products, by their bytes. Returns the most strips in a group. */
static uint32_t share_groups(const tn_gpu_traits *traits, product_arguments *product) {
    uint64_t bytes_left = 0;
    for (uint32_t p = 0; p < product->product_count; p++)
        bytes_left += span_bytes_of(product->shapes[p]);
    uint32_t groups_left = GROUPS_TO_A_UNIT * traits->unit_count / product->choice_count, most_strips = 0;
    product->item_count = 0;
    for (product_shape *shape = product->shapes; shape < product->shapes + product->product_count; shape++) {
        uint32_t strips = tn_gpu_divide_up(shape->rows, STRIP);
        /* NOLINTNEXTLINE(clang-analyzer-core.DivideZero): a weight is not empty */
        uint32_t groups = least((groups_left * span_bytes_of(*shape) + bytes_left / 2) / bytes_left, strips);
        groups = most(groups, tn_gpu_divide_up(strips, TOKEN_MOST_STRIPS));
        groups_left = left_of(groups_left, groups);
        bytes_left -= span_bytes_of(*shape);
        most_strips = most(most_strips, tn_gpu_divide_up(strips, groups));
        shape->first_item = product->item_count;
        product->item_count += groups * product->choice_count;
    }
    return most_strips;
}

/* False if the token does not fit in shared memory. */
static bool emit_token(tn_gpu_lowering *lowering, const tn_gpu_products *match) {
    tuned_arguments arguments = describe(lowering, match);
    product_arguments *product = &arguments.product;
    uint64_t spans = tn_gpu_divide_up(product->depth, SPAN), strips = share_groups(&lowering->traits, product);
    uint64_t bytes = TOKEN_ZERO_BYTES + spans * TOKEN_SPAN_BYTES +
                     4 * (TOKEN_WARPS + (strips + TOKEN_WARPS) * STRIP * (1 + match->gated));
    uint32_t room = left_of(half_of_shared(&lowering->traits), bytes) / TOKEN_WARPS;
    arguments.ring_bytes = size_ring(product, least(room, TOKEN_RING_BYTES));
    bytes += (uint64_t)TOKEN_WARPS * arguments.ring_bytes;
    if (bytes > lowering->traits.shared_bytes)
        return false;
    tn_gpu_ref routes = tn_gpu_list_choices(lowering, match);
    tn_gpu_launch *launch =
        EMIT(lowering, "token", "multiply_token", product->item_count, TOKEN_THREADS, bytes, arguments);
    tn_gpu_place_products(lowering, match, launch);
    launch->refs[PRODUCT_X] = tn_gpu_value(match->x);
    launch->refs[PRODUCT_ROUTES] = routes;
    launch->refs[PRODUCT_GAINS] = gains_of(lowering, match);
    return true;
}

/* Sizes the stages and the rings to `room`, if they can be so small, and returns what they take. */
static uint32_t lay_out_tile(tuned_arguments *arguments, uint32_t room) {
    uint32_t stage_bytes = arguments->tile_length * QUARTER * 2;
    arguments->doubled = 8 * stage_bytes <= room * 3 / 5;
    uint32_t bytes = 4 * stage_bytes << arguments->doubled;
    arguments->ring_bytes = size_ring(&arguments->product, left_of(room, TILE_HEAD_BYTES + bytes) / TILE_WARPS);
    return TILE_HEAD_BYTES +
           most(bytes + TILE_WARPS * arguments->ring_bytes, arguments->tile_length * TILE_STRIDE * 4);
}

/* An expert's tile has room for somewhat more than its even share of the choices. */
static uint32_t choose_tile_length(const tn_gpu_traits *traits, tuned_arguments *arguments, bool routed) {
    const product_arguments *product = &arguments->product;
    uint64_t wanted =
        routed ? 3 * (uint64_t)product->tokens.bound * product->choice_count / (2 * product->expert_count)
               : product->tokens.bound;
    for (arguments->tile_length = 128; arguments->tile_length > 32; arguments->tile_length /= 2)
        if (wanted > arguments->tile_length / 2 && lay_out_tile(arguments, 0) <= traits->shared_bytes)
            break;
    return arguments->tile_length;
}

/* Enough to fill the device. In a deterministic session the number of tokens has no say. */
static uint32_t choose_split_count(const tn_gpu_lowering *lowering, const tuned_arguments *arguments, bool routed) {
    const product_arguments *product = &arguments->product;
    uint64_t groups = (uint64_t)product->item_count * (lowering->deterministic ? 1 : arguments->tile_count);
    uint32_t wanted = lowering->traits.unit_count *
                      (arguments->tile_length < 128 && !lowering->deterministic ? GROUPS_TO_A_UNIT : 1);
    if (routed)
        return 1;
    return most(1, least(least(wanted / groups, MOST_SPLITS),
                         tn_gpu_divide_up(product->depth, SPAN) / LEAST_SPANS_IN_A_SPLIT));
}

static void emit_tiles(tn_gpu_lowering *lowering, const tn_gpu_products *match) {
    tuned_arguments arguments = describe(lowering, match);
    const product_arguments *product = &arguments.product;
    bool routed = match->routed;
    uint32_t length = choose_tile_length(&lowering->traits, &arguments, routed);
    arguments.tile_count = tn_gpu_divide_up(product->tokens.bound, length);
    tn_gpu_ref routes =
        routed ? tn_gpu_sort_choices(lowering, match, length, &arguments.tile_count) : (tn_gpu_ref){0};
    arguments.split_count = choose_split_count(lowering, &arguments, routed);
    uint64_t tiles = (uint64_t)product->item_count * arguments.tile_count,
             tokens = (uint64_t)arguments.tile_count * length;
    if (tiles > GPU_COUNTERS)
        arguments.split_count = 1;
    uint64_t groups = tiles * arguments.split_count;
    /* If there is a multiprocessor for each long tile, taking all its shared memory keeps two off the same one. */
    bool is_alone = length == 128 && groups <= lowering->traits.unit_count;
    uint32_t shared_bytes =
        lay_out_tile(&arguments, is_alone ? lowering->traits.shared_bytes : half_of_shared(&lowering->traits));
    if (shared_bytes > half_of_shared(&lowering->traits) && length == 128)
        shared_bytes = lay_out_tile(&arguments, lowering->traits.shared_bytes);

    tn_gpu_ref repacked[PRODUCT_MOST];
    arguments.streamed = weight_of(lowering, match, 0)->layout != TN_GPU_PACKED;
    for (uint32_t p = 0; p < match->product_count && arguments.streamed; p++)
        repacked[p] = emit_repack(lowering, tn_node_input(lowering->graph, match->products[p], 1));
    tn_gpu_ref inputs = tn_gpu_scratch(
        lowering, tokens * ((uint64_t)tn_gpu_divide_up(product->depth, SPAN) * SPAN * 2 + sizeof(float)));
    tn_gpu_launch *launch = EMIT(lowering, "tiles", "prepare_tiles", tokens, PREPARE_THREADS, 0, arguments);
    launch->refs[PRODUCT_X] = tn_gpu_value(match->x);
    launch->refs[PRODUCT_ROUTES] = routes;
    launch->refs[PRODUCT_GAINS] = gains_of(lowering, match);
    launch->refs[PRODUCT_RESULT] = inputs;

    const char *kernel = length == 32   ? "multiply_tiles_32"
                         : length == 64 ? "multiply_tiles_64"
                                        : "multiply_tiles_128";
    launch = EMIT(lowering, "tiles", kernel, groups, TILE_THREADS, shared_bytes, arguments);
    tn_gpu_place_products(lowering, match, launch);
    for (uint32_t p = 0; p < match->product_count && arguments.streamed; p++)
        launch->refs[PRODUCT_WEIGHT + p * PRODUCT_PLACES] = repacked[p];
    launch->refs[PRODUCT_X] = inputs;
    launch->refs[PRODUCT_ROUTES] = routes;
    if (arguments.split_count > 1)
        launch->refs[PRODUCT_PARTS] = tn_gpu_scratch(lowering, groups * length * TILE_ROWS * sizeof(float));
}

static bool share_their_input(const tn_gpu_lowering *lowering, const tn_gpu_products *match) {
    for (uint32_t p = 1; p < match->product_count; p++)
        if (is_brain(weight_of(lowering, match, p)->type) != is_brain(weight_of(lowering, match, 0)->type))
            return false;
    return true;
}

/* Packing a streamed weight pays only with many tokens. A deterministic session packs it for any number, as it must
 * give what the same weight would if it were resident. */
static bool can_take(const tn_gpu_lowering *lowering, const tn_gpu_products *match, uint64_t token_count) {
    for (uint32_t p = 0; p < match->product_count; p++) {
        const tn_value *weight = weight_of(lowering, match, p);
        if (weight->layout != TN_GPU_PACKED &&
            (weight->kind != TN_VALUE_INPUT || weight->symbol || !strip_bytes(weight) ||
             (token_count < LEAST_REPACKED_TOKENS && !lowering->deterministic)))
            return false;
    }
    return true;
}

uint32_t claim_products(tn_gpu_lowering *lowering, uint32_t index) {
    const uint32_t flags = TN_GPU_WITH_NORM | TN_GPU_WITH_ACTIVATION;
    tn_gpu_products match;
    if (!tn_gpu_match_products(lowering, index, flags, &match))
        return 0;
    uint64_t token_count = tn_value_rows(tn_graph_value(lowering->graph, match.x), NULL);
    if (!can_take(lowering, &match, token_count))
        return 0;
    if (!share_their_input(lowering, &match) &&
        !tn_gpu_match_products(lowering, index, flags | TN_GPU_ONE_TYPE, &match))
        return 0;
    if (token_count > 1 || lowering->deterministic || !emit_token(lowering, &match))
        emit_tiles(lowering, &match);
    return match.node_count;
}
