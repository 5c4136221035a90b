/* RoPE and stores into the cache, four elements to a thread. Positions and ids are inputs of the graph, so the
 * angles are worked out while the kernel before this one runs. */
#include "ptx.h"

KERNEL(turn_and_store, TURN_THREADS, store_arguments) {
    admit_next_kernel();
    uint row = GROUP / arguments.items_each, within = GROUP % arguments.items_each, index = 0;
    for (; within >= divide_up(arguments.jobs[index].width, 4 * TURN_THREADS); index++)
        within -= divide_up(arguments.jobs[index].width, 4 * TURN_THREADS);
    store_job job = arguments.jobs[index];
    uint first = index * STORE_PLACES, column = 4 * (within * TURN_THREADS + THREAD);
    const uint *ids = PLACE(const uint, first + STORE_IDS);
    bool writes = row < COUNT(arguments.rows) && column < job.width;
    ulong id = writes && ids ? ids[row] : row;
    uint element = job.pair_count ? column % job.head_size : 0;
    bool turns = writes && element < 2 * job.pair_count, is_second = element >= job.pair_count;
    float sines[4], cosines[4];
    if (turns) {
        float position = (float)PLACE(const int, first + STORE_POSITIONS)[row];
        const float *frequencies = PLACE(const float, first + STORE_FREQUENCIES) +
                                   (job.halves ? element - is_second * job.pair_count : element / 2);
        UNROLL for (uint i = 0; i < 4; i++) {
            if (i < 2 || job.halves)
                sincosf(position * frequencies[i], &sines[i], &cosines[i]);
        }
    }
    await_last_kernel();
    if (!writes || (ids && id >= job.state_rows))
        return;

    const float *from = PLACE(const float, first + STORE_X) + (ulong)row * job.width + column;
    float4 x = *(const float4 *)from;
    auto turn = [&](float value, float partner, uint i) {
        return job.scale * fmaf(value, cosines[i], partner * sines[i]);
    };
    if (turns && job.halves) {
        float4 y = *(const float4 *)(is_second ? from - job.pair_count : from + job.pair_count);
        float sign = is_second ? 1 : -1;
        x = make_float4(turn(x.x, sign * y.x, 0), turn(x.y, sign * y.y, 1), turn(x.z, sign * y.z, 2),
                        turn(x.w, sign * y.w, 3));
    } else if (turns) {
        x = make_float4(turn(x.x, -x.y, 0), turn(x.y, x.x, 0), turn(x.z, -x.w, 1), turn(x.w, x.z, 1));
    }
    ulong at = (id * job.width + column) / 4;
    if (job.type == GPU_F32)
        PLACE(float4, first + STORE_TO)[at] = x;
    else
        PLACE(uint2, first + STORE_TO)[at] = make_uint2(make_pair(x.x, x.y), make_pair(x.z, x.w));
}
