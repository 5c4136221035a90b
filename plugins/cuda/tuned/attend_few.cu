/* Attention for up to FEW_QUERIES queries of one cache head, whose speed is that of memory. Each warp loads chunks
 * of the cache straight into left operands, with the queries in the columns, and keeps a softmax of its own. The
 * warps meet in shared memory, and the splits of a long cache in the group that finishes last.
 *
 * A chunk always goes to the same warp, so with one split a token's result does not depend on its neighbours. */
#include "cache.h"

enum { ROUND = FEW_WARPS * FEW_CHUNK, LEAST_ROUNDS = 2 /* in a split */ };

/* A lane's part: for queries 2t and 2t + 1, elements 64i + 8g to 64i + 8g + 7 of the sums. */
template <uint SIZE> struct softmax { float sums[SIZE / 16][4], highest[2], totals[2]; };

template <uint SIZE, bool PLAIN>
FUNCTION void attend_chunk(PLACES, const attention_arguments &arguments, ulong first_row, uint first, span all,
                           const span (&seen)[2], const uint4 (&queries)[SIZE / 32], softmax<SIZE> &state) {
    uint g = LANE / 4, t = LANE % 4;
    uint4 keys[2][SIZE / 32] = {}, values[4][SIZE / 64] = {};
    with_type<PLAIN>(arguments.key_type, [&](const uint type) {
        UNROLL for (uint n = 0; n < SIZE / 16; n++) {
            uint entry = g + n % 2 * 8;
            const uchar *row = PLACE(const uchar, ATTEND_KEYS) +
                               (first_row + entry * arguments.head_count) * row_bytes(type, SIZE);
            if (holds(all, first + entry))
                keys[n % 2][n / 2] = load_halves(type, row, n / 2 * 32 + 8 * t);
        }
    });
    with_type<PLAIN>(arguments.value_type, [&](const uint type) {
        UNROLL for (uint n = 0; n < SIZE / 16; n++) {
            uint entry = 2 * t + n % 2 + n % 4 / 2 * 8;
            const uchar *row = PLACE(const uchar, ATTEND_VALUES) +
                               (first_row + entry * arguments.head_count) * row_bytes(type, SIZE);
            if (holds(all, first + entry))
                values[n % 4][n / 4] = load_halves(type, row, n / 4 * 64 + 8 * g);
        }
    });

    float scores[4] = {};
    UNROLL for (uint i = 0; i < SIZE / 32; i++) {
        multiply(scores, {keys[0][i].x, keys[1][i].x, keys[0][i].y, keys[1][i].y}, queries[i].x, queries[i].y);
        multiply(scores, {keys[0][i].z, keys[1][i].z, keys[0][i].w, keys[1][i].w}, queries[i].z, queries[i].w);
    }
    UNROLL for (uint q = 0; q < 2; q++) {
        float a = holds(seen[q], first + g) ? score_of(arguments, scores[q]) : -INFINITY;
        float b = holds(seen[q], first + g + 8) ? score_of(arguments, scores[q + 2]) : -INFINITY;
        float highest = fmaxf(state.highest[q], fmaxf(a, b));
        UNROLL for (int distance = 4; distance < 32; distance *= 2) {
            highest = fmaxf(highest, __shfl_xor_sync(~0u, highest, distance));
        }
        float fading = share_of(state.highest[q], highest);
        scores[q] = share_of(a, highest), scores[q + 2] = share_of(b, highest);
        state.highest[q] = highest;
        state.totals[q] = fmaf(state.totals[q], fading, scores[q] + scores[q + 2]);
        UNROLL for (uint n = 0; n < SIZE / 16; n++) {
            state.sums[n][q] *= fading, state.sums[n][q + 2] *= fading;
        }
    }
    uint b0 = transpose(make_pair(scores[0], scores[1])), b1 = transpose(make_pair(scores[2], scores[3]));
    UNROLL for (uint n = 0; n < SIZE / 16; n++) {
        uint v[4];
        UNROLL for (uint e = 0; e < 4; e++) {
            uint4 words = values[e][n / 4];
            v[e] = n % 4 == 0 ? words.x : n % 4 == 1 ? words.y : n % 4 == 2 ? words.z : words.w;
        }
        multiply(state.sums[n],
                 {__byte_perm(v[0], v[1], 0x5410), __byte_perm(v[0], v[1], 0x7632), __byte_perm(v[2], v[3], 0x5410),
                  __byte_perm(v[2], v[3], 0x7632)},
                 b0, b1);
    }
}

/* Writes the warp's parts, one for each query, FEW_WARPS apart. */
template <uint SIZE> FUNCTION void leave_parts(softmax<SIZE> &state, uint count, float *parts) {
    UNROLL for (uint q = 0; q < 2; q++) {
        UNROLL for (int distance = 4; distance < 32; distance *= 2) {
            state.totals[q] += __shfl_xor_sync(~0u, state.totals[q], distance);
        }
        uint query = LANE % 4 * 2 + q;
        float *part = parts + query * FEW_WARPS * (SIZE + FEW_PART_TAIL);
        if (query >= count)
            continue;
        UNROLL for (uint n = 0; n < SIZE / 16; n += 2) {
            *(float4 *)(part + n / 4 * 64 + LANE / 4 * 8 + n % 4 * 2) =
                make_float4(state.sums[n][q], state.sums[n][q + 2], state.sums[n + 1][q], state.sums[n + 1][q + 2]);
        }
        if (LANE < 4)
            *(float2 *)(part + SIZE) = make_float2(state.highest[q], state.totals[q]);
    }
}

/* Four elements of the sums of consecutive parts; `tail` gets their highest score and their total. */
template <uint SIZE, bool IS_GLOBAL>
FUNCTION float4 merge_parts(const float *parts, uint count, uint at, float2 &tail) {
    float4 sums = {};
    tail = make_float2(-INFINITY, 0);
    for (uint first = 0; first < count; first += 8) {
        float4 terms[8];
        float2 tails[8];
        UNROLL for (uint i = 0; i < 8; i++) {
            const float *part = parts + min(first + i, count - 1) * (SIZE + FEW_PART_TAIL);
            terms[i] = IS_GLOBAL ? __ldcg((const float4 *)(part + at)) : *(const float4 *)(part + at);
            tails[i] = IS_GLOBAL ? __ldcg((const float2 *)(part + SIZE)) : *(const float2 *)(part + SIZE);
        }
        float highest = tail.x;
        UNROLL for (uint i = 0; i < 8; i++) {
            highest = fmaxf(highest, tails[i].x);
        }
        float fading = share_of(tail.x, highest);
        sums = make_float4(sums.x * fading, sums.y * fading, sums.z * fading, sums.w * fading);
        tail = make_float2(highest, tail.y * fading);
        UNROLL for (uint i = 0; i < 8; i++) {
            float share = first + i < count ? share_of(tails[i].x, highest) : 0;
            sums = make_float4(fmaf(share, terms[i].x, sums.x), fmaf(share, terms[i].y, sums.y),
                               fmaf(share, terms[i].z, sums.z), fmaf(share, terms[i].w, sums.w));
            tail.y = fmaf(share, tails[i].y, tail.y);
        }
    }
    return sums;
}

template <uint SIZE>
FUNCTION void write_results(PLACES, const attention_arguments &arguments, query_tile tile, uint head, uint index,
                            uint split, uint split_count, uint most_splits) {
    constexpr uint stride = SIZE + FEW_PART_TAIL;
    float *splits = PLACE(float, ATTEND_PARTS) + (ulong)index * FEW_QUERIES * most_splits * stride;
    auto write = [&](uint query, uint at, float4 sums, float total) {
        ulong row = query_row(tile.first + query, arguments.group, head, arguments.head_count);
        float factor = 1 / total;
        *(float4 *)(PLACE(float, ATTEND_RESULT) + row * SIZE + at) =
            make_float4(sums.x * factor, sums.y * factor, sums.z * factor, sums.w * factor);
    };
    float2 tail;
    for (uint i = 4 * THREAD; i < tile.count * SIZE; i += 4 * FEW_THREADS) {
        uint query = i / SIZE, at = i % SIZE;
        float4 sums = merge_parts<SIZE, false>((const float *)shared_memory + query * FEW_WARPS * stride, FEW_WARPS,
                                               at, tail);
        if (split_count == 1) {
            write(query, at, sums, tail.y);
            continue;
        }
        float *part = splits + (query * most_splits + split) * stride;
        *(float4 *)(part + at) = sums;
        if (at == 0)
            *(float2 *)(part + SIZE) = tail;
    }
    if (split_count == 1 || !is_last_to_finish(places, index, split_count))
        return;
    for (uint i = 4 * THREAD; i < tile.count * SIZE; i += 4 * FEW_THREADS) {
        float4 sums =
            merge_parts<SIZE, true>(splits + i / SIZE * most_splits * stride, split_count, i % SIZE, tail);
        write(i / SIZE, i % SIZE, sums, tail.y);
    }
}

/* Brings a chunk into L2, which is harmless even while the kernel before this one writes to it. */
template <uint SIZE> FUNCTION void prefetch_chunk(PLACES, const attention_arguments &arguments, ulong first_row) {
    uint bytes = row_bytes(LANE < 16 ? arguments.key_type : arguments.value_type, SIZE);
    const uchar *cache = LANE < 16 ? PLACE(const uchar, ATTEND_KEYS) : PLACE(const uchar, ATTEND_VALUES);
    for (uint at = 0; at < bytes; at += 128)
        prefetch(cache + (first_row + LANE % 16 * arguments.head_count) * bytes + at);
}

template <uint SIZE, bool PLAIN> FUNCTION void attend(PLACES, const attention_arguments &arguments) {
    uint group = arguments.group, head_count = arguments.head_count;
    uint token_count = COUNT(arguments.tokens), sequence_count = COUNT(arguments.sequences);
    uint tile_count = token_count ? token_count * group / FEW_QUERIES + sequence_count : 0;
    uint busy = max(divide_up(token_count * group, FEW_QUERIES), max(sequence_count, 1u)) * head_count;
    uint most_splits = min(max(arguments.split_count / busy, 1u), (uint)FEW_MOST_SPLITS);
    for (uint item = GROUP; item < tile_count * head_count * most_splits; item += GROUP_COUNT) {
        uint head = item % head_count, split = item / head_count % most_splits,
             number = item / head_count / most_splits;
        query_tile tile = find_queries(PLACE(const uint, ATTEND_SEQUENCES), sequence_count, token_count, group,
                                       FEW_QUERIES, number);
        span seen[2] = {span_of(places, arguments, tile, LANE % 4 * 2),
                        span_of(places, arguments, tile, LANE % 4 * 2 + 1)};
        span all = join_spans(seen[0], seen[1]);
        uint round_count = all.first < all.end ? divide_up(all.end, ROUND) - all.first / ROUND : 1;
        uint split_count = min(divide_up(round_count, LEAST_ROUNDS), most_splits), stride = split_count * ROUND;
        if (tile.count == 0 || split >= split_count)
            continue;
        uint first = (all.first / ROUND + split) * ROUND + WARP * FEW_CHUNK;
        first += first + FEW_CHUNK <= all.first ? stride : 0;
        auto find_row = [&](uint entry) {
            ulong row = entry < all.end ? cache_row(places, arguments, tile, head, entry) : 0;
            if (entry < all.end)
                prefetch_chunk<SIZE>(places, arguments, row);
            return row;
        };
        ulong row = find_row(first), next_row = find_row(first + stride);
        await_last_kernel();
        admit_next_kernel();

        uint4 queries[SIZE / 32] = {};
        const float *q =
            PLACE(const float, ATTEND_Q) + query_row(tile.first + LANE / 4, group, head, head_count) * SIZE;
        UNROLL for (uint i = 0; i < SIZE / 32; i++) {
            if (LANE / 4 < tile.count)
                queries[i] = load_halves(GPU_F32, (const uchar *)q, 32 * i + LANE % 4 * 8);
        }
        softmax<SIZE> state = {{}, {-INFINITY, -INFINITY}, {}};
        for (; first < all.end; first += stride) {
            attend_chunk<SIZE, PLAIN>(places, arguments, row, first, all, seen, queries, state);
            row = next_row, next_row = find_row(first + 2 * stride);
        }
        leave_parts(state, tile.count, (float *)shared_memory + WARP * (SIZE + FEW_PART_TAIL));
        BARRIER();
        write_results<SIZE>(places, arguments, tile, head, number * head_count + head, split, split_count,
                            most_splits);
        BARRIER();
    }
    /* Idle groups leave at once, but one must wait, or the next kernel would not. */
    if (GROUP == 0)
        await_last_kernel();
}

#define FEW_KERNELS(size, groups)                                                                                  \
    KERNEL_FOR(groups, attend_few_##size, FEW_THREADS, attention_arguments) {                                      \
        attend<size, true>(places, arguments);                                                                     \
    }                                                                                                              \
    KERNEL_FOR(1, attend_few_blocks_##size, FEW_THREADS, attention_arguments) {                                    \
        attend<size, false>(places, arguments);                                                                    \
    }
FEW_KERNELS(64, 2)
FEW_KERNELS(128, 2)
FEW_KERNELS(256, 1)
