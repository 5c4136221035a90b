/* Which nodes the tuned kernels may take. */
#include "tuning.h"

_Static_assert(STRIP == TN_GPU_STRIP_ROWS && PRODUCT_PARTS < TN_GPU_PLACES, "the lowering's strips and places");

static uint32_t claim(tn_gpu_lowering *lowering, uint32_t index) {
    switch (tn_graph_node(lowering->graph, index)->op) {
    case TN_OP_GATHER_ROWS:
        return claim_gather(lowering, index);
    case TN_OP_RMS_NORM:
    case TN_OP_MATMUL:
    case TN_OP_ROUTED_MATMUL:
        return claim_products(lowering, index);
    case TN_OP_ROPE:
    case TN_OP_SCATTER_ROWS:
        return claim_store(lowering, index);
    case TN_OP_ATTENTION:
        return claim_attention(lowering, index);
    default:
        return 0;
    }
}

static double spin(const tn_gpu_traits *traits, tn_gpu_dispatch *dispatch) {
    dispatch->module = "tiles";
    dispatch->kernel = "spin_tiles";
    dispatch->group_count = 2 * traits->unit_count;
    dispatch->thread_count = TILE_THREADS;
    dispatch->shared_bytes = 128 * QUARTER * 2;
    dispatch->arguments[0] = SPIN_QUARTERS;
    return 2.0 * SPIN_QUARTERS * QUARTER * TILE_ROWS * 128 * dispatch->group_count;
}

const tn_gpu_tuning tn__cuda_tuning = {.strip_bytes = strip_bytes, .repack = repack, .claim = claim, .spin = spin};
