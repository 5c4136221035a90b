/* For drivers of shaders: what a shader is given, and how dispatches are cut into ranges of their groups and
 * gathered into submissions, so that none keeps the device from the desktop for long. */
#ifndef TENON_GPU_CUTS_H
#define TENON_GPU_CUTS_H

#include <tenon/gpu/driver.h>

#ifdef __cplusplus
extern "C" {
#endif

/* The shaders' `launch_block`, which all the ranges of a dispatch share. */
typedef struct tn_gpu_block {
    uint64_t places[TN_GPU_PLACES];
    uint32_t arguments[TN_GPU_ARGUMENT_BYTES / 4];
} tn_gpu_block;

/* The shaders' `range_block`. The count is that of the whole dispatch. */
typedef struct tn_gpu_range {
    uint32_t first_group, group_count;
} tn_gpu_range;

tn_gpu_block tn_gpu_block_of(const tn_gpu_dispatch *dispatch, uint64_t (*address_of)(const tn_gpu_memory *memory));

/* The driver sets the limits, none of which is 0, and leaves the rest as zeros. */
typedef struct tn_gpu_cutter {
    uint64_t most_work;    /* multiply-adds in a submission */
    uint32_t most_cuts;    /* in a submission */
    uint32_t most_groups;  /* in a cut */
    uint32_t least_groups; /* below which `most_work` cuts no further, as that would only leave units idle */

    uint64_t work; /* in the submission so far */
    uint32_t cut_count;
} tn_gpu_cutter;

typedef struct tn_gpu_cut {
    tn_gpu_range range;
    uint32_t group_count;
    bool follows_break; /* a submission ends before it */
} tn_gpu_cut;

/* Moves `cut`, which is zeros at first, to the dispatch's next. False after the last. */
bool tn_gpu_next_cut(tn_gpu_cutter *cutter, const tn_gpu_dispatch *dispatch, tn_gpu_cut *cut);

/* The user's `most_work`, from the environment variable, or 0 if that is not set. */
tn_status tn_gpu_read_most_work(const char *variable, uint64_t *most_work, tn_error *error);

#ifdef __cplusplus
}
#endif

#endif
