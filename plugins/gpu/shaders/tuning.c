/* Which weights are packed, which nodes the tuned shaders take, and the launches of attention. */
#include "tuning.h"

/* Shorter rows would gain little, and grow by their padding. */
enum { LEAST_PACKED_DEPTH = 256 };
/* Steps of up to this many tokens have too few queries to fill a device, unless the cache is split. */
enum { MOST_FEW_TOKENS = 64 };

static uint64_t strip_bytes(const tn_value *weight) {
    uint64_t depth = weight->dims[weight->rank - 1];
    if (!tn__has_units(weight->type) || tn_type_describe(weight->type).block_bytes % 16 == 0 ||
        depth < LEAST_PACKED_DEPTH)
        return 0;
    return TN_GPU_STRIP_ROWS * tn_round_up(tn_type_bytes(weight->type, depth), 16);
}

static void repack(const tn_value *weight, uint32_t row_count, tn_gpu_dispatch *dispatch) {
    pack_arguments arguments = {weight->type, row_count, weight->dims[weight->rank - 1]};
    uint64_t items_each = tn_gpu_divide_up(tn_type_bytes(weight->type, arguments.depth), GPU_THREADS);
    dispatch->module = "pack";
    dispatch->kernel = "pack_rows";
    dispatch->group_count = tn_gpu_divide_up(row_count * items_each, 16);
    dispatch->thread_count = GPU_THREADS;
    dispatch->argument_bytes = sizeof arguments;
    memcpy(dispatch->arguments, &arguments, sizeof arguments);
}

/* An F32 or BF16 cache was chosen for its precision or its range, which F16 would lose. */
static bool suits_matrices(uint32_t type, uint32_t size) {
    return type != GPU_F32 && type != GPU_BF16 && size % 16 == 0 && size <= FLASH_MOST_SIZE;
}

/* A single token's queries share a tile. Those of several fill one, in case they are of one sequence. */
static uint32_t claim_few(tn_gpu_lowering *lowering, const tn_node *node, attention_arguments arguments) {
    uint32_t size = arguments.key_size, queries = tn__least(arguments.group, ATTEND_QUERIES);
    if ((size != 64 && size != 128 && size != 256) || arguments.value_size != size ||
        size / 8 > lowering->traits.shading.team)
        return 0;
    if (arguments.tokens.bound > 1 && queries < ATTEND_QUERIES / 2)
        queries *= ATTEND_QUERIES / 2 / queries;
    tn_gpu_launch *launch =
        tn__emit_attention(lowering, node, "attend_few", queries, FEW_IN_FLIGHT * GPU_THREADS * 8 / size);
    launch->dispatch.constants[FIXED_TILE_TOKENS] = queries;
    launch->dispatch.constants[FIXED_KEY_SIZE] = size;
    return 1;
}

static uint32_t claim_attention(tn_gpu_lowering *lowering, uint32_t index) {
    const tn_gpu_shading *shading = &lowering->traits.shading;
    const tn_node *node = tn_graph_node(lowering->graph, index);
    attention_arguments arguments = tn_gpu_describe_attention(lowering, node);
    if (lowering->deterministic || arguments.stored_value_size % 8)
        return 0;
    if (arguments.tokens.bound <= MOST_FEW_TOKENS)
        return claim_few(lowering, node, arguments);
    if (!(shading->features & TN_GPU_MATRICES) || !suits_matrices(arguments.key_type, arguments.key_size) ||
        !suits_matrices(arguments.value_type, arguments.value_size))
        return 0;
    uint64_t tile_count =
        (uint64_t)arguments.tokens.bound * arguments.group / FLASH_QUERIES + arguments.sequences.bound;
    uint32_t thread_count = FLASH_QUERIES / shading->matrix_rows * shading->subgroup;
    tn_gpu_launch *launch =
        tn_gpu_emit(lowering, "attend_matrices", "attend_matrices", tile_count * arguments.head_count, thread_count,
                    &arguments, sizeof arguments);
    tn_gpu_place_attention(lowering, node, launch);
    tn__fix_matrices(shading, &launch->dispatch);
    uint32_t *constants = launch->dispatch.constants;
    constants[FIXED_THREADS] = thread_count;
    constants[FIXED_KEY_SIZE] = arguments.key_size;
    constants[FIXED_VALUE_SIZE] = arguments.value_size;
    constants[FIXED_WIDEST_SIZE] =
        arguments.key_size > arguments.value_size ? arguments.key_size : arguments.value_size;
    return 1;
}

static uint32_t claim(tn_gpu_lowering *lowering, uint32_t index) {
    switch (tn_graph_node(lowering->graph, index)->op) {
    case TN_OP_RMS_NORM:
    case TN_OP_MATMUL:
    case TN_OP_ROUTED_MATMUL:
        return tn__claim_products(lowering, index);
    case TN_OP_ATTENTION:
        return claim_attention(lowering, index);
    default:
        return 0;
    }
}

bool tn_gpu_takes_matrices(uint32_t subgroup, uint32_t rows, uint32_t columns, uint32_t depth) {
    bool is_shaped = (rows == 8 || rows == 16) && (columns == 8 || columns == 16) && (depth == 8 || depth == 16);
    return is_shaped && (subgroup == rows || subgroup == 2 * rows || subgroup == 4 * rows);
}

const tn_gpu_tuning tn_gpu_shader_tuning = {.strip_bytes = strip_bytes, .repack = repack, .claim = claim};
