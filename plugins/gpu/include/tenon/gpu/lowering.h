/* Turning a graph into launches of kernels, and how a driver puts kernels of its own over the portable ones. As
 * with the graph builder, the first failure sticks, so whoever emits checks nothing. */
#ifndef TENON_GPU_LOWERING_H
#define TENON_GPU_LOWERING_H

#include <tenon/gpu/driver.h>
#include <tenon/sdk/match.h>

#include <tenon/gpu/arguments.h>

#ifdef __cplusplus
extern "C" {
#endif

/* Memory as it is known before `bind`. Zero is none. */
typedef struct tn_gpu_ref {
    uint32_t id;    /* of a value plus one; past those, of scratch */
    uint32_t piece; /* of a weight that is split */
    uint64_t offset;
} tn_gpu_ref;

/* `bind` fills in the dispatch's places from `refs`, and GPU_CONTROL by itself. */
typedef struct tn_gpu_launch {
    tn_gpu_dispatch dispatch;
    tn_gpu_ref refs[TN_GPU_PLACES];
} tn_gpu_launch;

typedef struct tn_gpu_lowering {
    const tn_graph *graph;
    const uint32_t *reads; /* from tn_count_reads() */
    tn_gpu_traits traits;
    uint64_t largest_buffer;
    bool deterministic;

    /* The rest is the library's own. */
    bool out_of_memory;
    tn_gpu_launch *launches, spare;
    uint64_t *scratch_sizes;
    uint32_t launch_count, launch_room, scratch_count, scratch_room;
    tn_value_id sorted_experts; /* the last that were sorted, and for which tiles */
    sort_arguments sorted_for;
    tn_gpu_ref sorted;
    sort_arguments listed_for; /* the last list of every expert in order */
    tn_gpu_ref listed;
} tn_gpu_lowering;

/* Adds a launch with a group for each of the items that there are at the bounds, up to a limit. The result lasts
 * until the next call. */
tn_gpu_launch *tn_gpu_emit(tn_gpu_lowering *lowering, const char *module, const char *kernel, uint64_t item_count,
                           uint32_t thread_count, const void *arguments, uint32_t argument_bytes);

/* Room that lasts from the first launch that names it to the last. Only the first may write to it. */
tn_gpu_ref tn_gpu_scratch(tn_gpu_lowering *lowering, uint64_t bytes);

static inline tn_gpu_ref tn_gpu_value(tn_value_id id) {
    tn_gpu_ref ref = {id + 1, 0, 0};
    return ref;
}

/* None if the node lacks that input. */
static inline tn_gpu_ref tn_gpu_input(const tn_gpu_lowering *lowering, const tn_node *node, uint32_t index) {
    return tn_gpu_value(tn_node_input(lowering->graph, node, index));
}

static inline tn_gpu_ref tn_gpu_result(const tn_gpu_lowering *lowering, const tn_node *node, uint32_t index) {
    return tn_gpu_value(tn_node_result(lowering->graph, node, index));
}

static inline gpu_count tn_gpu_count(const tn_value *value) {
    gpu_count count = {value->symbol, (uint32_t)tn_value_rows(value, NULL)};
    return count;
}

static inline uint32_t tn_gpu_divide_up(uint64_t value, uint64_t divisor) {
    return (uint32_t)((value + divisor - 1) / divisor);
}

/* Consecutive nodes: an optional RMS_NORM over whole rows with no bias, the products that share its result or their
 * input, and an optional last node that alone reads what they make. */
typedef struct tn_gpu_products {
    uint32_t node_count;
    const tn_node *norm, *last;
    const tn_node *products[PRODUCT_MOST]; /* if they are gated, the activated one comes first */
    uint32_t product_count;
    tn_value_id x; /* the input of the norm, or else of the products */
    bool routed;
    tn_value_id experts;  /* TN_NO_VALUE unless they are chosen */
    tn_value_id residual; /* that the last node adds, or TN_NO_VALUE */
    uint32_t activation;  /* of the last node */
    bool gated;
} tn_gpu_products;

enum { TN_GPU_WITH_NORM = 1, TN_GPU_WITH_ACTIVATION = 2, TN_GPU_ONE_TYPE = 4, TN_GPU_ANY_LAYOUT = 8 };

/* False unless such nodes begin at `index`. Unless any layout will do, the weights of a match are all packed or all
 * dense. A weight that is split stands alone. */
bool tn_gpu_match_products(const tn_gpu_lowering *lowering, uint32_t index, uint32_t flags, tn_gpu_products *match);

/* The arguments of a match whose weights are whole, in items of `rows_each` rows. */
product_arguments tn_gpu_describe_products(const tn_gpu_lowering *lowering, const tn_gpu_products *match,
                                           uint32_t rows_each);

/* The places of a match whose weights are whole, but for PRODUCT_X and PRODUCT_ROUTES; also its constants and work.
 */
void tn_gpu_place_products(const tn_gpu_lowering *lowering, const tn_gpu_products *match, tn_gpu_launch *launch);

/* The expert of each choice of a match; none unless it is routed. It may emit a launch. */
tn_gpu_ref tn_gpu_list_choices(tn_gpu_lowering *lowering, const tn_gpu_products *match);

/* The routes of a match in tiles, as `sort_choices` leaves them, and the most tiles that there can be. */
tn_gpu_ref tn_gpu_sort_choices(tn_gpu_lowering *lowering, const tn_gpu_products *match, uint32_t tile_length,
                               uint32_t *tile_count);

/* How many ROPE and SCATTER_ROWS nodes from `index` on one launch can do, with its arguments, in items of
 * `item_length` elements, and its places. */
uint32_t tn_gpu_match_store(const tn_gpu_lowering *lowering, uint32_t index, uint32_t item_length,
                            store_arguments *arguments, tn_gpu_ref places[TN_GPU_PLACES]);

/* The arguments of an ATTENTION node, with one split, and its constants, its work and its places but for
 * ATTEND_PARTS. */
attention_arguments tn_gpu_describe_attention(const tn_gpu_lowering *lowering, const tn_node *node);
void tn_gpu_place_attention(const tn_gpu_lowering *lowering, const tn_node *node, tn_gpu_launch *launch);

/* The layout of a weight that the tuning has packed. */
#define TN_GPU_PACKED 1
/* Packed weights are made of strips of this many rows, one after another. */
#define TN_GPU_STRIP_ROWS 16

typedef struct tn_gpu_tuning {
    /* The size of a packed strip of a weight that products use, and besides them only GATHER_ROWS; or 0 to leave it
     * dense. */
    uint64_t (*strip_bytes)(const tn_value *weight);
    /* Fills in all but the places of a dispatch that packs so many dense rows. */
    void (*repack)(const tn_value *weight, uint32_t row_count, tn_gpu_dispatch *dispatch);
    /* Emits the launches for as many nodes from `index` on as it likes, and tells how many. It must take every
     * node with a packed weight, unless the portable kernels read that layout. */
    uint32_t (*claim)(tn_gpu_lowering *lowering, uint32_t index);
    /* Fills in a dispatch that does nothing but multiply, and tells how many operations that is. It may be NULL. */
    double (*spin)(const tn_gpu_traits *traits, tn_gpu_dispatch *dispatch);
} tn_gpu_tuning;

/* For drivers that have the kernels of tenon_compile_shaders(), and the cooperative matrices that those can use. */
extern const tn_gpu_tuning tn_gpu_shader_tuning;
bool tn_gpu_takes_matrices(uint32_t subgroup, uint32_t rows, uint32_t columns, uint32_t depth);

#ifdef __cplusplus
}
#endif

#endif
