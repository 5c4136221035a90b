/* Launches for turn.cu, attend_few.cu and attend_many.cu. */
#include "tuning.h"

/* Steps of up to this many tokens are mostly single tokens of many sequences. */
enum { MOST_FEW_TOKENS = 64 };

/* Whether no kernel of the graph writes it. */
static bool is_given(const tn_gpu_lowering *lowering, tn_gpu_ref ref) {
    uint32_t kind = ref.id ? tn_graph_value(lowering->graph, ref.id - 1)->kind : TN_VALUE_INPUT;
    return kind == TN_VALUE_INPUT || kind == TN_VALUE_WEIGHT;
}

uint32_t claim_store(tn_gpu_lowering *lowering, uint32_t index) {
    store_arguments arguments;
    tn_gpu_ref places[TN_GPU_PLACES];
    uint32_t node_count = tn_gpu_match_store(lowering, index, 4 * TURN_THREADS, &arguments, places);
    for (size_t j = 0; j < STORE_JOBS; j++) {
        store_job job = arguments.jobs[j];
        const tn_gpu_ref *refs = places + j * STORE_PLACES;
        if ((job.type != GPU_F32 && job.type != GPU_F16) || (job.width | job.head_size | job.pair_count) % 4 ||
            !is_given(lowering, refs[STORE_POSITIONS]) || !is_given(lowering, refs[STORE_FREQUENCIES]) ||
            !is_given(lowering, refs[STORE_IDS]))
            return 0;
    }
    uint64_t groups = (uint64_t)arguments.rows.bound * arguments.items_each;
    memcpy(EMIT(lowering, "turn", "turn_and_store", groups, TURN_THREADS, 0, arguments)->refs, places,
           sizeof places);
    return node_count;
}

static bool is_cache_type(uint32_t type) {
#define IS_TYPE(number) type == (number) ||
    return CACHE_TYPES(IS_TYPE) false;
}

static bool suits(const tn_gpu_lowering *lowering, const tn_node *node, const attention_arguments *arguments) {
    uint32_t size = arguments->key_size, length = arguments->page_length;
    for (uint32_t table = ATTEND_SEQUENCES; table <= ATTEND_SPANS; table++)
        if (!is_given(lowering, tn_gpu_input(lowering, node, table - 1)))
            return false;
    if (tn_gpu_input(lowering, node, ATTEND_SINKS - 1).id)
        return false;
    return (size == 64 || size == 128 || size == 256) && arguments->value_size == size && length >= FEW_CHUNK &&
           (length & (length - 1)) == 0 && is_cache_type(arguments->key_type) &&
           is_cache_type(arguments->value_type);
}

static uint64_t count_tiles(const attention_arguments *arguments, uint32_t length) {
    return ((uint64_t)arguments->tokens.bound * arguments->group / length + arguments->sequences.bound) *
           arguments->head_count;
}

static tn_gpu_launch *emit_few(tn_gpu_lowering *lowering, attention_arguments arguments) {
    static const char *const kernels[][3] = {
        {"attend_few_64", "attend_few_128", "attend_few_256"},
        {"attend_few_blocks_64", "attend_few_blocks_128", "attend_few_blocks_256"}};
    bool has_blocks = arguments.key_type != GPU_F16 || arguments.value_type != GPU_F16;
    uint32_t filling = GROUPS_TO_A_UNIT * lowering->traits.unit_count;
    arguments.split_count = lowering->deterministic ? 1 : filling;
    uint32_t part_bytes = (arguments.value_size + FEW_PART_TAIL) * sizeof(float);
    uint32_t queries = least((uint64_t)arguments.tokens.bound * arguments.group, FEW_QUERIES);
    /* At most half of the tiles hold no query, so a run that splits has at most twice `split_count` items. */
    uint64_t groups =
        most(least(count_tiles(&arguments, FEW_QUERIES), 16 * (uint64_t)filling), arguments.split_count);
    tn_gpu_launch *launch = EMIT(lowering, "attend_few", kernels[has_blocks][arguments.key_size / 128], groups,
                                 FEW_THREADS, queries * FEW_WARPS * part_bytes, arguments);
    launch->refs[ATTEND_PARTS] =
        tn_gpu_scratch(lowering, 2 * (uint64_t)arguments.split_count * FEW_QUERIES * part_bytes);
    return launch;
}

static tn_gpu_launch *emit_many(tn_gpu_lowering *lowering, attention_arguments arguments) {
    static const char *const kernels[] = {"attend_many_64", "attend_many_128", "attend_many_256"};
    uint32_t size = arguments.key_size, stage_bytes = 2 * many_entries(size) * (size + MANY_PADDING) * 2;
    return EMIT(lowering, "attend_many", kernels[size / 128], count_tiles(&arguments, MANY_QUERIES), MANY_THREADS,
                2 * stage_bytes, arguments);
}

uint32_t claim_attention(tn_gpu_lowering *lowering, uint32_t index) {
    const tn_node *node = tn_graph_node(lowering->graph, index);
    attention_arguments arguments = tn_gpu_describe_attention(lowering, node);
    if (!suits(lowering, node, &arguments))
        return 0;
    bool are_few = arguments.tokens.bound <= MOST_FEW_TOKENS || lowering->deterministic;
    tn_gpu_place_attention(lowering, node,
                           are_few ? emit_few(lowering, arguments) : emit_many(lowering, arguments));
    return 1;
}
