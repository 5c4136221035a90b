#include <tenon/gpu/hazards.h>

static bool conflict(const tn_gpu_touch *a, const tn_gpu_touch *b) {
    return (a->writes || b->writes) && a->place.memory == b->place.memory &&
           a->place.offset < b->place.offset + b->bytes && b->place.offset < a->place.offset + a->bytes;
}

bool tn_gpu_touches_need_barrier(tn_gpu_hazards *hazards, const tn_gpu_touch *touches, uint32_t count) {
    bool needed = hazards->unknown || hazards->count + count > sizeof hazards->touches / sizeof *touches;
    for (uint32_t i = 0; i < count && !needed; i++)
        for (uint32_t earlier = 0; earlier < hazards->count; earlier++)
            needed |= conflict(&touches[i], &hazards->touches[earlier]);
    if (needed)
        hazards->unknown = false, hazards->count = 0;
    for (uint32_t i = 0; i < count; i++)
        hazards->touches[hazards->count++] = touches[i];
    return needed;
}

bool tn_gpu_needs_barrier(tn_gpu_hazards *hazards, const tn_gpu_dispatch *dispatch) {
    tn_gpu_touch touches[TN_GPU_PLACES];
    uint32_t count = 0;
    for (uint32_t i = 0; i < TN_GPU_PLACES; i++)
        if (dispatch->extents[i])
            touches[count++] =
                (tn_gpu_touch){dispatch->places[i], dispatch->extents[i], dispatch->written >> i & 1};
    return tn_gpu_touches_need_barrier(hazards, touches, count);
}
