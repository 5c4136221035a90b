/* What the two attention kernels share. Their tables are inputs of the graph, so they may be read before the kernel
 * before has ended. The length of a page is a power of two, and at least FEW_CHUNK. */
#ifndef TENON_CUDA_CACHE_H
#define TENON_CUDA_CACHE_H

#include "ptx.h"

#define LOG2_E 1.44269504f

/* Entries from `first` up to `end`. */
struct span {
    uint first, end;
};

FUNCTION bool holds(span seen, uint entry) {
    return entry >= seen.first && entry < seen.end;
}

/* Of the tile's query at `index`, held inside the listed pages; empty past the last query. */
FUNCTION span span_of(PLACES, const attention_arguments &arguments, query_tile tile, uint index) {
    if (index >= tile.count)
        return {~0u, 0};
    const uint *found = PLACE(const uint, ATTEND_SPANS) + (tile.first + index) / arguments.group * 2;
    uint listed = COUNT(arguments.pages);
    return {found[0], min(found[1], (listed - min(tile.first_page, listed)) * arguments.page_length)};
}

/* From the least first to the greatest end among the warp's. */
FUNCTION span join_spans(span a, span b) {
    return {__reduce_min_sync(~0u, min(a.first, b.first)), __reduce_max_sync(~0u, max(a.end, b.end))};
}

/* Among the rows of [pages * page length][cache heads]. */
FUNCTION ulong cache_row(PLACES, const attention_arguments &arguments, query_tile tile, uint head, uint entry) {
    uint length = arguments.page_length;
    uint page = min(PLACE(const uint, ATTEND_PAGES)[tile.first_page + (entry >> (__ffs(length) - 1))],
                    arguments.page_count - 1);
    return (ulong)(page * length + (entry & (length - 1))) * arguments.head_count + head;
}

/* Eight elements as F16. */
FUNCTION uint4 load_halves(const uint type, const uchar *row, uint at) {
    if (type == GPU_F16)
        return ((const uint4 *)row)[at / 8];
    float v[8];
    load_octet(type, row, 8, at, v);
    return make_uint4(make_pair(v[0], v[1]), make_pair(v[2], v[3]), make_pair(v[4], v[5]), make_pair(v[6], v[7]));
}

/* Calls `load` with the type as a constant, so that its loads are issued together. */
template <bool PLAIN, typename Load> FUNCTION void with_type(uint type, Load load) {
    switch (PLAIN ? GPU_F16 : type) {
#define LOAD_CASE(number)                                                                                          \
    case number:                                                                                                   \
        return load(number);
        CACHE_TYPES(LOAD_CASE)
    default:
        __builtin_unreachable();
    }
}

/* As a power of two. */
FUNCTION float score_of(const attention_arguments &arguments, float product) {
    return hold_under(arguments.cap, product * arguments.scale) * LOG2_E;
}

/* What a score counts for beside the highest, which may still be minus infinity. */
FUNCTION float share_of(float score, float highest) {
    return power_of_two(score - (highest == -INFINITY ? 0 : highest));
}

#endif
