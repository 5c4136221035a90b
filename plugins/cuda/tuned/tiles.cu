/* Products with several tokens. A group multiplies TILE_ROWS rows, a strip for each warp, by a tile of tokens, over
 * its split of the depth. If the product is gated, half of the rows come from each weight. The group that finishes
 * last adds up the splits in order, so a token's result depends on their number but not on its neighbours. */
#include "stages.h"

/* Which token, or which choice of a routed product, a tile holds at `index`; past the count if none. */
FUNCTION uint token_at(const uint *routes, uint length, uint tile, uint index) {
    return routes ? routes[2 + (ulong)tile * (length + 1) + index] : tile * length + index;
}

FUNCTION ulong tile_bytes(const tuned_arguments &arguments) {
    return (ulong)divide_up(arguments.product.depth, SPAN) * SPAN * 2 * arguments.tile_length;
}

/* A chunk is a pair from each of the four lanes' shares of the span. */
FUNCTION float load_chunk(const float *x, const float *gains, uint depth, uint span, float2 (&pairs)[4]) {
    float squares = 0;
    UNROLL for (uint t = 0; t < 4; t++) {
        uint at = span * SPAN + 64 * t + 2 * LANE;
        float2 pair = at < depth ? *(const float2 *)(x + at) : make_float2(0, 0);
        float2 gain = at < depth && gains ? *(const float2 *)(gains + at) : make_float2(1, 1);
        squares = fmaf(pair.x, pair.x, fmaf(pair.y, pair.y, squares));
        pairs[t] = make_float2(pair.x * gain.x, pair.y * gain.y);
    }
    return squares;
}

/* A group takes a token. The first few spans of each warp stay in registers between the two passes. */
KERNEL_FOR(2, prepare_tiles, PREPARE_THREADS, tuned_arguments) {
    BEGIN;
    enum { WARPS = PREPARE_THREADS / 32, KEPT = 4 };
    SHARED float all_squares[WARPS];
    SHARED uint all_largest[WARPS];
    const product_arguments &product = arguments.product;
    const uint *routes = PLACE(const uint, PRODUCT_ROUTES);
    uint length = arguments.tile_length, tile = GROUP / length, index = GROUP % length;
    uint depth = product.depth, span_count = divide_up(depth, SPAN), largest = 0;
    uint token = routes && tile >= routes[0] ? ~0u : token_at(routes, length, tile, index);
    if (token >= COUNT(product.tokens) * product.choice_count)
        return;
    const float *x = PLACE(const float, PRODUCT_X) + (ulong)(token / product.choices_to_a_row) * depth;
    const float *gains = PLACE(const float, PRODUCT_GAINS);
    float2 kept[KEPT][4], pairs[4];
    float squares = 0;
    auto measure = [&](uint span, float2(&chunk)[4]) {
        squares += load_chunk(x, gains, depth, span, chunk);
        UNROLL for (uint t = 0; t < 4; t++) {
            largest = max(largest, max(magnitude_bits(chunk[t].x), magnitude_bits(chunk[t].y)));
        }
    };
    UNROLL for (uint i = 0; i < KEPT; i++) {
        measure(WARP + i * WARPS, kept[i]);
    }
    for (uint span = WARP + KEPT * WARPS; span < span_count; span += WARPS)
        measure(span, pairs);
    squares = warp_sum(squares), largest = __reduce_max_sync(~0u, largest);
    if (LANE == 0)
        all_squares[WARP] = squares, all_largest[WARP] = largest;
    BARRIER();

    squares = warp_sum(LANE < WARPS ? all_squares[LANE] : 0);
    float2 factor = find_factors(__reduce_max_sync(~0u, all_largest[LANE % WARPS]));
    uchar *tiles = PLACE(uchar, PRODUCT_RESULT);
    uint4 *to =
        (uint4 *)(tiles + tile * tile_bytes(arguments)) + (LANE / 8 * length + index) * 8 + (LANE ^ index) % 8;
    auto store = [&](uint span, const float2(&chunk)[4]) {
        uint halves[4];
        UNROLL for (uint t = 0; t < 4; t++) {
            halves[t] = make_pair(is_brain(product.shapes[0].type), chunk[t].x * factor.x, chunk[t].y * factor.x);
        }
        to[(ulong)span * length * 32] = make_uint4(halves[0], halves[1], halves[2], halves[3]);
    };
    UNROLL for (uint i = 0; i < KEPT; i++) {
        if (WARP + i * WARPS < span_count)
            store(WARP + i * WARPS, kept[i]);
    }
    for (uint span = WARP + KEPT * WARPS; span < span_count; span += WARPS)
        load_chunk(x, gains, depth, span, pairs), store(span, pairs);
    float *factors = (float *)(tiles + arguments.tile_count * tile_bytes(arguments));
    if (THREAD == 0)
        factors[GROUP] = factor.y * (gains ? rsqrtf(squares / (float)depth + arguments.epsilon) : 1);
}

template <uint TYPE, uint TOKENS>
FUNCTION void accumulate(ring &weights, const stages &inputs, float (&sums)[TOKENS / 8][4]) {
    /* Tensor cores still read one of these while the other is decoded. */
    uint a[2][4][4];
    for (uint span = 0; span < inputs.span_count; span++) {
        UNROLL for (uint quarter = 0; quarter < 4; quarter++) {
            take_quarter<TYPE>(weights, quarter, [&](const uint *unit, uint within) {
                decode_quarter<TYPE>(unit, within, a[quarter % 2]);
            });
            use_quarter<TOKENS, is_brain(TYPE)>(inputs, span, quarter, sums, a[quarter % 2]);
        }
    }
    await_sums<TOKENS>(sums);
}

/* What follows the barriers in shared memory. */
struct tile_head {
    uint tokens[128];
    float factors[128];
};

/* False unless this group is the last of its tile, whose `results` are then the sums of all the splits. */
template <uint TOKENS> FUNCTION bool join_splits(PLACES, uint split_count, uint token_count, float *results) {
    float4 *parts = PLACE(float4, PRODUCT_PARTS) + (ulong)(GROUP - GROUP % split_count) * TOKENS * 32 + LANE;
    for (uint n = WARP; n < token_count; n += TILE_WARPS)
        parts[(GROUP % split_count * TOKENS + n) * 32] = ((const float4 *)(results + n * TILE_STRIDE))[LANE];
    if (!is_last_to_finish(places, GROUP / split_count, split_count))
        return false;
    for (uint first = WARP; first < token_count; first += 4 * TILE_WARPS) {
        float4 sums[4] = {};
        _Pragma("unroll 4") for (uint split = 0; split < split_count; split++) {
            UNROLL for (uint i = 0; i < 4; i++) {
                uint n = first + i * TILE_WARPS;
                float4 part = n < token_count ? __ldcg(parts + (split * TOKENS + n) * 32) : make_float4(0, 0, 0, 0);
                sums[i].x += part.x, sums[i].y += part.y, sums[i].z += part.z, sums[i].w += part.w;
            }
        }
        UNROLL for (uint i = 0; i < 4; i++) {
            ((float4 *)(results + (first + i * TILE_WARPS) * TILE_STRIDE))[LANE] = sums[i];
        }
    }
    __syncwarp();
    return true;
}

/* A warp takes whole tokens, a few at a time so that their residuals are loaded together. */
template <bool ACTIVATES>
FUNCTION void write_results(PLACES, const product_arguments &product, uint p, uint expert, uint first_row,
                            uint token_count, const tile_head &head, const float *results) {
    constexpr uint AT_ONCE = ACTIVATES ? 1 : 4;
    product_shape shape = product.shapes[p];
    const float *residual = PLACE(const float, PRODUCT_RESIDUAL);
    float *to = PLACE(float, PRODUCT_RESULT + p * PRODUCT_PLACES), biases[4];
    uint rows_each = TILE_ROWS >> product.gated, row_count = min(rows_each, shape.rows - first_row);
    UNROLL for (uint i = 0; i < 4; i++) {
        uint side = 32 * i >= rows_each, row = 32 * i - side * rows_each + LANE;
        const float *bias = PLACE(const float, PRODUCT_BIAS + (p + side) * PRODUCT_PLACES);
        biases[i] = row < row_count ? bias_of(bias, expert, product.expert_count, shape.rows, first_row + row) : 0;
    }
    for (uint first = WARP; first < token_count; first += AT_ONCE * TILE_WARPS) {
        float values[AT_ONCE][4];
        ulong at[AT_ONCE];
        UNROLL for (uint k = 0; k < AT_ONCE; k++) {
            uint n = min(first + k * TILE_WARPS, token_count - 1);
            at[k] = (ulong)head.tokens[n] * shape.result_width + first_row + LANE;
            UNROLL for (uint i = 0; i < 4; i++) {
                values[k][i] = first + k * TILE_WARPS < token_count
                                   ? fmaf(results[n * TILE_STRIDE + 32 * i + LANE], head.factors[n], biases[i])
                                   : 0;
                if (!ACTIVATES && residual && first + k * TILE_WARPS < token_count && 32 * i + LANE < row_count)
                    values[k][i] += residual[at[k] + 32 * i];
            }
        }
        UNROLL for (uint n = 0; n < 4 * AT_ONCE; n++) {
            uint k = n / 4, i = n % 4;
            if (first + k * TILE_WARPS < token_count && 32 * i + LANE < row_count)
                to[at[k] + 32 * i] = !ACTIVATES ? values[k][i]
                                                : activate(product.activation, values[k][i]) *
                                                      (product.gated ? values[k][(i + 2) % 4] : 1);
        }
    }
}

template <uint TOKENS> FUNCTION void multiply_tiles(PLACES, const tuned_arguments &arguments) {
    admit_next_kernel();
    const product_arguments &product = arguments.product;
    const uint *routes = PLACE(const uint, PRODUCT_ROUTES);
    uint split_count = arguments.split_count, split = GROUP % split_count;
    uint tile = GROUP / split_count % arguments.tile_count, item = GROUP / split_count / arguments.tile_count;
    uint count = uniform(COUNT(product.tokens)) * product.choice_count;
    if (routes || arguments.streamed || tile * TOKENS >= count) {
        await_last_kernel();
        if (routes ? tile >= uniform(routes[0]) : tile * TOKENS >= count)
            return;
    }
    uint p = product_of(product, item), expert = uniform(routes ? routes[1 + (ulong)tile * (TOKENS + 1)] : 0);
    product_shape shape = product.shapes[p];
    uint warp = uniform(WARP), warps_each = TILE_WARPS >> product.gated, side = warp >= warps_each;
    uint first_strip = (item - shape.first_item) * warps_each, strip_count = divide_up(shape.rows, STRIP);
    uint strip = min(first_strip + warp - side * warps_each, strip_count - 1),
         all_spans = divide_up(product.depth, SPAN);
    uint first_span = split * all_spans / split_count;
    uint span_count = expert < product.expert_count ? (split + 1) * all_spans / split_count - first_span : 0;
    ring weights = open_ring(shape.type, PLACE(const uchar, PRODUCT_WEIGHT + (p + side) * PRODUCT_PLACES),
                             ((ulong)expert * strip_count + strip) * all_spans + first_span, span_count,
                             TILE_HEAD_BYTES + (TOKENS * 512 << arguments.doubled) + warp * arguments.ring_bytes,
                             arguments.ring_bytes);
    create_stages(warp);
    BARRIER();
    await_last_kernel();

    const uchar *tiles = PLACE(const uchar, PRODUCT_X);
    stages inputs =
        open_stages<TOKENS>(tiles + tile * tile_bytes(arguments) + (ulong)first_span * SPAN * 2 * TOKENS,
                            span_count, arguments.doubled, warp);
    tile_head &head = *(tile_head *)(shared_memory + BARRIER_BYTES);
    uint token = THREAD < TOKENS ? token_at(routes, TOKENS, tile, THREAD) : ~0u;
    const float *factors = (const float *)(tiles + arguments.tile_count * tile_bytes(arguments));
    if (token < count)
        head.tokens[THREAD] = token, head.factors[THREAD] = factors[tile * TOKENS + THREAD];
    float sums[TOKENS / 8][4] = {};
    switch (shape.type) {
#define ACCUMULATE_CASE(number, quarters, bytes)                                                                   \
    case number:                                                                                                   \
        accumulate<number, TOKENS>(weights, inputs, sums);                                                         \
        break;
        PACKED_TYPES(ACCUMULATE_CASE)
    }
    await_copies<0>();
    uint token_count = __syncthreads_count(token < count);

    float *results = (float *)(shared_memory + TILE_HEAD_BYTES);
    UNROLL for (uint n = 0; n < TOKENS / 2; n++) {
        results[(n / 4 * 8 + LANE % 4 * 2 + n % 2) * TILE_STRIDE + WARP * STRIP + LANE / 4 + n % 4 / 2 * 8] =
            sums[n / 4][n % 4];
    }
    BARRIER();
    if (split_count > 1 && !join_splits<TOKENS>(places, split_count, token_count, results))
        return;
    if (product.activation)
        write_results<true>(places, product, p, expert, first_strip * STRIP, token_count, head, results);
    else
        write_results<false>(places, product, p, expert, first_strip * STRIP, token_count, head, results);
}

#define TILES_KERNEL(tokens)                                                                                       \
    KERNEL_FOR(2, multiply_tiles_##tokens, TILE_THREADS, tuned_arguments) {                                        \
        multiply_tiles<tokens>(places, arguments);                                                                 \
    }
TILES_KERNEL(32)
TILES_KERNEL(64)
TILES_KERNEL(128)

/* It multiplies zeros, which draw the least power, so this is the rate at the highest clock. */
KERNEL_FOR(1, spin_tiles, TILE_THREADS, limits_arguments) {
    BEGIN;
    for (uint at = THREAD; at < 128 * 8; at += TILE_THREADS)
        ((uint4 *)shared_memory)[at] = make_uint4(0, 0, 0, 0);
    BARRIER();
    float sums[16][4] = {}, total = 0;
    uint a[2][4][4];
    ROLLED for (uint i = 0; i < arguments.amount; i += 2) {
        UNROLL for (uint half = 0; half < 2; half++) {
            decode_quarter<GPU_F16>((const uint *)shared_memory, 0, a[half]);
            multiply_quarter<128, false>(sums, a[half], shared_address(shared_memory));
        }
    }
    await_sums<128>(sums);
    UNROLL for (uint n = 0; n < 64; n++) {
        total += sums[n / 4][n % 4];
    }
    if (total == 1)
        *PLACE(float, LIMITS_MEMORY) = total;
}
