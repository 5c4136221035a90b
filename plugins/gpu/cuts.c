#include <tenon/gpu/cuts.h>

#include <errno.h>

#include "session.h"

enum { LEAST_WORK = 1000 };

tn_gpu_block tn_gpu_block_of(const tn_gpu_dispatch *dispatch, uint64_t (*address_of)(const tn_gpu_memory *memory)) {
    tn_gpu_block block = {0};
    for (uint32_t i = 0; i < TN_GPU_PLACES; i++)
        if (dispatch->places[i].memory)
            block.places[i] = address_of(dispatch->places[i].memory) + dispatch->places[i].offset;
    memcpy(block.arguments, dispatch->arguments, dispatch->argument_bytes);
    return block;
}

/* The groups that are left are shared evenly among as few cuts as the limits allow. */
bool tn_gpu_next_cut(tn_gpu_cutter *cutter, const tn_gpu_dispatch *dispatch, tn_gpu_cut *cut) {
    uint32_t first = cut->range.first_group + cut->group_count;
    if (first >= dispatch->group_count)
        return false;
    uint64_t left = dispatch->group_count - first, work_each = dispatch->work / dispatch->group_count + 1;
    uint64_t fitting = cutter->most_work / work_each;
    uint64_t for_work = tn__least(tn_gpu_divide_up(left, fitting ? fitting : 1), left / cutter->least_groups);
    uint64_t for_grid = tn_gpu_divide_up(left, cutter->most_groups);
    uint32_t count = tn_gpu_divide_up(left, for_work > for_grid ? for_work : for_grid);
    bool is_full = cutter->work + count * work_each > cutter->most_work || cutter->cut_count == cutter->most_cuts;
    *cut = (tn_gpu_cut){{first, dispatch->group_count}, count, cutter->cut_count && is_full};
    if (cut->follows_break)
        cutter->work = cutter->cut_count = 0;
    cutter->work += count * work_each;
    cutter->cut_count++;
    return true;
}

tn_status tn_gpu_read_most_work(const char *variable, uint64_t *most_work, tn_error *error) {
    char *given = secure_getenv(variable), *end;
    *most_work = 0;
    if (!given || !*given)
        return TN_OK;
    errno = 0;
    long long number = strtoll(given, &end, 10);
    if (*end || errno || number < LEAST_WORK)
        return TN_FAIL(error, TN_ERROR_INVALID, "%s=%s is not a number of multiply-adds from %d up", variable,
                       given, LEAST_WORK);
    *most_work = (uint64_t)number;
    return TN_OK;
}
