/* For drivers whose work overlaps unless a barrier parts it: where one is needed. */
#ifndef TENON_GPU_HAZARDS_H
#define TENON_GPU_HAZARDS_H

#include <tenon/gpu/driver.h>

#ifdef __cplusplus
extern "C" {
#endif

typedef struct tn_gpu_touch {
    tn_gpu_place place;
    uint64_t bytes;
    bool writes;
} tn_gpu_touch;

/* What has been touched since the last barrier. It starts as zeros. */
typedef struct tn_gpu_hazards {
    bool unknown; /* anything may have been */
    uint32_t count;
    tn_gpu_touch touches[64];
} tn_gpu_hazards;

/* Whether a barrier must come before work with up to TN_GPU_PLACES touches. It then counts on one being there. */
bool tn_gpu_touches_need_barrier(tn_gpu_hazards *hazards, const tn_gpu_touch *touches, uint32_t count);

/* The same for a dispatch. */
bool tn_gpu_needs_barrier(tn_gpu_hazards *hazards, const tn_gpu_dispatch *dispatch);

#ifdef __cplusplus
}
#endif

#endif
