/* The lowering for the tuned kernels. Each function emits launches for the node at `index` and those that it fuses,
 * and tells how many nodes that was; 0 leaves the node to the portable kernels. */
#ifndef TENON_CUDA_TUNING_H
#define TENON_CUDA_TUNING_H

#include <tenon/gpu/lowering.h>

#include "shapes.h"

uint32_t claim_gather(tn_gpu_lowering *lowering, uint32_t index);
uint32_t claim_products(tn_gpu_lowering *lowering, uint32_t index);
uint32_t claim_store(tn_gpu_lowering *lowering, uint32_t index);
uint32_t claim_attention(tn_gpu_lowering *lowering, uint32_t index);

/* As in tn_gpu_tuning. */
uint64_t strip_bytes(const tn_value *weight);
void repack(const tn_value *weight, uint32_t row_count, tn_gpu_dispatch *dispatch);

/* Packs a weight that is streamed into scratch, in every run. */
tn_gpu_ref emit_repack(tn_gpu_lowering *lowering, tn_value_id id);

/* What shared memory and registers leave room for on a multiprocessor. */
enum { GROUPS_TO_A_UNIT = 2 };

static inline uint32_t least(uint64_t a, uint64_t b) {
    return (uint32_t)(a < b ? a : b);
}

static inline uint32_t most(uint32_t a, uint32_t b) {
    return a > b ? a : b;
}

/* Tuned kernels have exactly so many groups, which CUDA allows up to 2^31. */
#define EMIT(lowering, module, kernel, groups, threads, shared, arguments)                                         \
    sized(tn_gpu_emit(lowering, module, kernel, 1, threads, &(arguments), sizeof(arguments)), groups, shared)

static inline tn_gpu_launch *sized(tn_gpu_launch *launch, uint64_t group_count, uint32_t shared_bytes) {
    launch->dispatch.group_count = least(group_count, UINT32_MAX);
    launch->dispatch.shared_bytes = shared_bytes;
    return launch;
}

#endif
