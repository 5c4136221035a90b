/* Flash attention for MANY_QUERIES queries of one cache head, 16 to a warp. The cache passes through two stages in
 * shared memory as F16, each [keys, values][entry][head size + MANY_PADDING]. */
#include "cache.h"

template <uint SIZE> constexpr uint ROW_BYTES = 2 * (SIZE + MANY_PADDING);
template <uint SIZE> constexpr uint HALF_STAGE = many_entries(SIZE) * ROW_BYTES<SIZE>;

/* Entries that no query sees become zeros, since the cache may hold anything there. */
template <uint SIZE>
FUNCTION void fetch_stage(PLACES, const attention_arguments &arguments, query_tile tile, uint head, span all,
                          uint first, uint stage) {
    constexpr uint AT_ONCE = MANY_THREADS * 8 / SIZE, PASSES = many_entries(SIZE) / AT_ONCE;
    uint at = THREAD * 8 % SIZE, mine = THREAD * 8 / SIZE;
    ulong rows[PASSES];
    UNROLL for (uint i = 0; i < PASSES; i++) {
        uint entry = first + mine + i * AT_ONCE;
        rows[i] = holds(all, entry) ? cache_row(places, arguments, tile, head, entry) : 0;
    }
    ROLLED for (uint side = 0; side < 2; side++) {
        const uchar *cache = side ? PLACE(const uchar, ATTEND_VALUES) : PLACE(const uchar, ATTEND_KEYS);
        uchar *to = shared_memory + (2 * stage + side) * HALF_STAGE<SIZE> + mine * ROW_BYTES<SIZE> + 2 * at;
        with_type<false>(side ? arguments.value_type : arguments.key_type, [&](const uint type) {
            UNROLL for (uint i = 0; i < PASSES; i++) {
                const uchar *row = cache + rows[i] * row_bytes(type, SIZE);
                uint4 *halves = (uint4 *)(to + i * AT_ONCE * ROW_BYTES<SIZE>);
                bool is_seen = holds(all, first + mine + i * AT_ONCE);
                if (type == GPU_F16)
                    copy_16_or_zeros(shared_address(halves), row + 2 * at, is_seen);
                else
                    *halves = is_seen ? load_halves(type, row, at) : make_uint4(0, 0, 0, 0);
            }
        });
    }
    commit_copies();
}

/* A lane's part, for queries g and g + 8 of its warp. */
template <uint SIZE> struct softmax { float sums[SIZE / 8][4], highest[2], totals[2]; };

template <uint SIZE>
FUNCTION void attend_stage(const attention_arguments &arguments, uint first, uint stage, const span (&seen)[2],
                           const uint (&queries)[SIZE / 16][4], softmax<SIZE> &state) {
    constexpr uint ENTRIES = many_entries(SIZE);
    uint keys = shared_address(shared_memory) + 2 * stage * HALF_STAGE<SIZE>, values = keys + HALF_STAGE<SIZE>;
    keys += LANE % 8 * ROW_BYTES<SIZE> + LANE / 8 * 16, values += LANE % 16 * ROW_BYTES<SIZE> + LANE / 16 * 16;
    float scores[ENTRIES / 8][4] = {};
    UNROLL for (uint i = 0; i < SIZE / 32; i++) {
        UNROLL for (uint n = 0; n < ENTRIES / 8; n++) {
            uint4 b = load_matrices(keys + 8 * n * ROW_BYTES<SIZE> + 64 * i);
            multiply(scores[n], queries[2 * i], b.x, b.y);
            multiply(scores[n], queries[2 * i + 1], b.z, b.w);
        }
    }
    bool sees_all = __all_sync(~0u, max(seen[0].first, seen[1].first) <= first &&
                                        min(seen[0].end, seen[1].end) >= first + ENTRIES);
    if (arguments.cap > 0) {
        UNROLL for (uint n = 0; n < ENTRIES / 2; n++) {
            scores[n / 4][n % 4] = score_of(arguments, scores[n / 4][n % 4]);
        }
    } else {
        UNROLL for (uint n = 0; n < ENTRIES / 2; n++) {
            scores[n / 4][n % 4] *= arguments.scale * LOG2_E;
        }
    }
    if (!sees_all) {
        UNROLL for (uint n = 0; n < ENTRIES / 2; n++) {
            if (!holds(seen[n % 4 / 2], first + n / 4 * 8 + LANE % 4 * 2 + n % 2))
                scores[n / 4][n % 4] = -INFINITY;
        }
    }
    UNROLL for (uint q = 0; q < 2; q++) {
        float highest = state.highest[q];
        UNROLL for (uint n = 0; n < ENTRIES / 8; n++) {
            highest = fmaxf(highest, fmaxf(scores[n][2 * q], scores[n][2 * q + 1]));
        }
        highest = fmaxf(highest, __shfl_xor_sync(~0u, highest, 1));
        highest = fmaxf(highest, __shfl_xor_sync(~0u, highest, 2));
        float fading = share_of(state.highest[q], highest);
        state.highest[q] = highest, state.totals[q] *= fading;
        UNROLL for (uint n = 0; n < ENTRIES / 4; n++) {
            state.totals[q] += scores[n / 2][2 * q + n % 2] = share_of(scores[n / 2][2 * q + n % 2], highest);
        }
        UNROLL for (uint n = 0; n < SIZE / 8; n++) {
            state.sums[n][2 * q] *= fading, state.sums[n][2 * q + 1] *= fading;
        }
    }
    UNROLL for (uint k = 0; k < ENTRIES / 16; k++) {
        uint shares[4];
        UNROLL for (uint j = 0; j < 4; j++) {
            shares[j] = make_pair(scores[2 * k + j / 2][j % 2 * 2], scores[2 * k + j / 2][j % 2 * 2 + 1]);
        }
        UNROLL for (uint n = 0; n < SIZE / 16; n++) {
            uint4 b = load_matrices<true>(values + 16 * k * ROW_BYTES<SIZE> + 32 * n);
            multiply(state.sums[2 * n], shares, b.x, b.y);
            multiply(state.sums[2 * n + 1], shares, b.z, b.w);
        }
    }
}

/* The last tiles see the most, so they go first. */
template <uint SIZE> FUNCTION void attend(PLACES, const attention_arguments &arguments) {
    constexpr uint ENTRIES = many_entries(SIZE);
    BEGIN;
    uint group = arguments.group, head_count = arguments.head_count, head = GROUP % head_count;
    uint token_count = COUNT(arguments.tokens), sequence_count = COUNT(arguments.sequences);
    uint tile_count = token_count ? token_count * group / MANY_QUERIES + sequence_count : 0;
    if (GROUP / head_count >= tile_count)
        return;
    query_tile tile = find_queries(PLACE(const uint, ATTEND_SEQUENCES), sequence_count, token_count, group,
                                   MANY_QUERIES, tile_count - 1 - GROUP / head_count);
    if (tile.count == 0)
        return;
    uint query = WARP * 16 + LANE / 4;
    span seen[2] = {span_of(places, arguments, tile, query), span_of(places, arguments, tile, query + 8)};
    span all = join_spans(span_of(places, arguments, tile, LANE), span_of(places, arguments, tile, LANE + 32));
    span mine = join_spans(seen[0], seen[1]);
    uint first = all.first / ENTRIES * ENTRIES;
    fetch_stage<SIZE>(places, arguments, tile, head, all, first, 0);

    uint queries[SIZE / 16][4];
    ulong rows[2];
    UNROLL for (uint q = 0; q < 2; q++) {
        rows[q] = query_row(tile.first + min(query + 8 * q, tile.count - 1), group, head, head_count) * SIZE +
                  LANE % 4 * 2;
        UNROLL for (uint n = 0; n < SIZE / 8; n++) {
            float2 pair = *(const float2 *)(PLACE(const float, ATTEND_Q) + rows[q] + 8 * n);
            queries[n / 2][n % 2 * 2 + q] = make_pair(pair.x, pair.y);
        }
    }
    softmax<SIZE> state = {{}, {-INFINITY, -INFINITY}, {}};
    for (uint stage = 0; first < all.end; first += ENTRIES, stage ^= 1) {
        await_copies<0>();
        BARRIER();
        if (first + ENTRIES < all.end)
            fetch_stage<SIZE>(places, arguments, tile, head, all, first + ENTRIES, stage ^ 1);
        if (first < mine.end && first + ENTRIES > mine.first)
            attend_stage<SIZE>(arguments, first, stage, seen, queries, state);
    }
    UNROLL for (uint q = 0; q < 2; q++) {
        float total = state.totals[q] + __shfl_xor_sync(~0u, state.totals[q], 1);
        float factor = 1 / (total + __shfl_xor_sync(~0u, total, 2));
        UNROLL for (uint n = 0; n < SIZE / 8; n++) {
            if (query + 8 * q < tile.count)
                *(float2 *)(PLACE(float, ATTEND_RESULT) + rows[q] + 8 * n) =
                    make_float2(state.sums[n][2 * q] * factor, state.sums[n][2 * q + 1] * factor);
        }
    }
}

#define MANY_KERNEL(size)                                                                                          \
    KERNEL_FOR(2, attend_many_##size, MANY_THREADS, attention_arguments) {                                         \
        attend<size>(places, arguments);                                                                           \
    }
MANY_KERNEL(64)
MANY_KERNEL(128)
MANY_KERNEL(256)
