/* Products with one token, with the norm before them and the activation or the residual after. Their speed is that
 * of memory. A group's strips are one run of spans, which its warps share evenly; half of them take each weight if
 * the product is gated. A group starts as soon as one of the kernel before has left, and fills its rings while it
 * waits for the others. */
#include "units.h"

/* The token in shared memory, times the gains. */
struct input {
    uint4 *zeros, *halves; /* the second are [span][quarter][two steps][t] */
    float *totals;         /* of each 16 of the halves */
    float *factors;        /* that bring each span back to its size */
    float *squares;        /* each warp's sum of them, before the gains */
};

/* A warp takes a span, and loads several at once. */
FUNCTION void stage_input(const float *x, const float *gains, uint depth, bool brain, const input &to) {
    enum { AT_ONCE = 4 };
    uint span_count = divide_up(depth, SPAN);
    float squares = 0;
    for (uint first = WARP; first < span_count; first += AT_ONCE * TOKEN_WARPS) {
        float values[AT_ONCE][8] = {};
        UNROLL for (uint i = 0; i < AT_ONCE; i++) {
            uint at = (first + i * TOKEN_WARPS) * SPAN + LANE * 8;
            if (at < depth)
                load_floats(x, 8, at, values[i]);
        }
        UNROLL for (uint i = 0; i < AT_ONCE; i++) {
            uint span = first + i * TOKEN_WARPS, at = span * SPAN + LANE * 8, largest = 0;
            if (span >= span_count)
                break;
            float gain[8], *v = values[i];
            if (gains && at < depth) {
                load_floats(gains, 8, at, gain);
                UNROLL for (uint e = 0; e < 8; e++) {
                    squares = fmaf(v[e], v[e], squares), v[e] *= gain[e];
                }
            }
            UNROLL for (uint e = 0; e < 8; e++) {
                largest = max(largest, magnitude_bits(v[e]));
            }
            float2 factor = find_factors(__reduce_max_sync(~0u, largest));
            uint pairs[4];
            UNROLL for (uint e = 0; e < 4; e++) {
                pairs[e] = make_pair(brain, v[2 * e] * factor.x, v[2 * e + 1] * factor.x);
            }
            float total = 0;
            UNROLL for (uint e = 0; e < 4; e++) {
                total += half_to_float(pairs[e]) + half_to_float(pairs[e] >> 16);
            }
            total += __shfl_xor_sync(~0u, total, 1);
            if (LANE % 2 == 0)
                to.totals[span * 16 + LANE / 2] = total;
            to.halves[span * 32 + LANE % 8 * 4 + LANE / 8] = make_uint4(pairs[0], pairs[1], pairs[2], pairs[3]);
            if (LANE == 0)
                to.factors[span] = factor.y;
        }
    }
    squares = gains ? warp_sum(squares) : 0;
    if (LANE == 0)
        to.squares[WARP] = squares;
    if (THREAD < TOKEN_ZERO_BYTES / 16)
        to.zeros[THREAD] = make_uint4(0, 0, 0, 0);
}

/* The token is in all eight columns, so each of a row's four lanes gets its whole sum. */
template <uint TYPE> FUNCTION float2 multiply_floats(ring &weights, const input &x, uint span) {
    float parts[2][4] = {};
    UNROLL for (uint quarter = 0; quarter < 4; quarter++) {
        uint a[4][4];
        take_quarter<TYPE>(weights, quarter,
                           [&](const uint *unit, uint within) { decode_quarter<TYPE>(unit, within, a); });
        UNROLL for (uint half = 0; half < 2; half++) {
            uint4 b = x.halves[span * 32 + quarter * 8 + half * 4 + LANE % 4];
            multiply<is_brain(TYPE)>(parts[0], a[2 * half], b.x, b.y);
            multiply<is_brain(TYPE)>(parts[1], a[2 * half + 1], b.z, b.w);
        }
    }
    return make_float2((parts[0][0] + parts[1][0]) / 4, (parts[0][2] + parts[1][2]) / 4);
}

/* Quants go to the tensor cores as they are, which makes them subnormal: 2^-24 of their value. Column n holds block
 * n of the token, and zeros elsewhere, so each lane gets the sums of its own blocks and scales only those. */
template <uint TYPE> FUNCTION float2 multiply_quants(ring &weights, const input &x, uint span) {
    constexpr uint each = TYPE == GPU_Q6_K ? 1 : 2; /* quarters to a scale */
    float parts[2][4] = {}, sums[2] = {};
    scaling by[4];
    UNROLL for (uint quarter = 0; quarter < 4; quarter++) {
        uint a[4][4];
        take_quarter<TYPE>(weights, quarter, [&](const uint *unit, uint within) {
            by[quarter] = load_scaling<TYPE>(unit, within);
            load_quants<TYPE>(unit, within, 0, a);
        });
        bool is_mine = LANE / 4 == LANE % 4 * 2 + quarter / 2;
        const uint4 *column =
            is_mine ? x.halves + span * 32 + quarter / 2 * 16 + LANE % 4 : x.zeros + (LANE / 8 + 1) % 4;
        UNROLL for (uint half = 0; half < 2; half++) {
            uint4 b = column[quarter % 2 * 8 + half * 4];
            multiply(parts[each == 1 ? quarter % 2 : 0], a[2 * half], b.x, b.y);
            multiply(parts[each == 1 ? quarter % 2 : 1], a[2 * half + 1], b.z, b.w);
        }
    }
    float4 found = ((const float4 *)x.totals)[span * 4 + LANE % 4];
    float totals[4] = {found.x, found.y, found.z, found.w};
    UNROLL for (uint n = 0; n < 8 / each; n++) {
        uint row = n % 2, quarter = n / 2 * each, at = 2 * row + quarter / 2;
        float product = each == 1 ? parts[quarter % 2][at] : parts[0][at] + parts[1][at];
        float total = each == 1 ? totals[quarter] : totals[quarter] + totals[quarter + 1];
        product *= (float)(1 << (24 - place_of(TYPE, row)));
        if (has_minimum(TYPE))
            sums[row] = fmaf(half_to_float(by[quarter].minimums >> 16 * row), total, sums[row]);
        else
            product = fmaf(total, -(float)middle_of(TYPE), product);
        sums[row] = fmaf(half_to_float(by[quarter].scales >> 16 * row), product, sums[row]);
    }
    return make_float2(sums[0], sums[1]);
}

/* Leaves 16 sums for each strip that the spans from `begin` to `end` touch. */
template <uint TYPE>
FUNCTION void accumulate(ring &weights, uint begin, uint end, uint span_count, const input &x, float *sums) {
    float upper = 0, lower = 0;
    sums += begin / span_count * STRIP + LANE / 4;
    for (uint span = begin % span_count; begin < end;) {
        float2 part;
        if constexpr (has_quants(TYPE))
            part = multiply_quants<TYPE>(weights, x, span);
        else
            part = multiply_floats<TYPE>(weights, x, span);
        upper = fmaf(part.x, x.factors[span], upper), lower = fmaf(part.y, x.factors[span], lower);
        begin++, span++;
        if (span == span_count || begin == end) {
            UNROLL for (int distance = 1; distance < 4; distance *= 2) {
                upper += __shfl_xor_sync(~0u, upper, distance), lower += __shfl_xor_sync(~0u, lower, distance);
            }
            if (LANE % 4 == 0)
                sums[0] = upper, sums[8] = lower;
            sums += STRIP, upper = lower = 0, span = 0;
        }
    }
}

/* The warps on one weight. Member m leaves its sums for strip s in slot s + m, which no other has. */
struct team {
    uint size_exponent, span_count, total;
};

FUNCTION uint first_span_of(const team &self, uint member) {
    return member * self.total >> self.size_exponent;
}

FUNCTION float collect(const team &self, const float *sums, uint row) {
    uint first = row / STRIP * self.span_count;
    float sum = 0;
    UNROLL for (uint member = 0; member < TOKEN_WARPS; member++) {
        if (member >> self.size_exponent == 0 &&
            max(first_span_of(self, member), first) < min(first_span_of(self, member + 1), first + self.span_count))
            sum += sums[member * STRIP + row];
    }
    return sum;
}

KERNEL_FOR(4, multiply_token, TOKEN_THREADS, tuned_arguments) {
    const product_arguments &product = arguments.product;
    uint p = product_of(product, GROUP), depth = product.depth, span_count = divide_up(depth, SPAN);
    product_shape shape = product.shapes[p];
    uint end_item = p + 1 < product.product_count ? product.shapes[p + 1].first_item : product.item_count;
    uint choice = (GROUP - shape.first_item) % product.choice_count,
         part = (GROUP - shape.first_item) / product.choice_count;
    uint part_count = (end_item - shape.first_item) / product.choice_count,
         all_strips = divide_up(shape.rows, STRIP);
    uint first_strip = (ulong)part * all_strips / part_count;
    uint strip_count = (uint)((ulong)(part + 1) * all_strips / part_count) - first_strip;
    const uint *routes = PLACE(const uint, PRODUCT_ROUTES);
    const float *gains = PLACE(const float, PRODUCT_GAINS), *residual = PLACE(const float, PRODUCT_RESIDUAL);
    bool has_work = uniform(COUNT(product.tokens));
    if (routes || !has_work)
        await_last_kernel();
    if (!has_work)
        return;

    uint expert = uniform(routes ? routes[choice] : 0), warp = uniform(WARP);
    team warps = {(uint)__ffs(TOKEN_WARPS) - 1 - product.gated, span_count,
                  expert < product.expert_count ? strip_count * span_count : 0};
    uint side = warp >> warps.size_exponent, member = warp - (side << warps.size_exponent);
    uint begin = first_span_of(warps, member), end = first_span_of(warps, member + 1);
    for (uint at = THREAD * 32; gains && at < depth; at += TOKEN_THREADS * 32)
        prefetch(gains + at);
    ring weights = open_ring(shape.type, PLACE(const uchar, PRODUCT_WEIGHT + (p + side) * PRODUCT_PLACES),
                             ((ulong)expert * all_strips + first_strip) * span_count + begin, end - begin,
                             warp * arguments.ring_bytes, arguments.ring_bytes);
    input x = {(uint4 *)(shared_memory + TOKEN_WARPS * arguments.ring_bytes)};
    x.halves = x.zeros + TOKEN_ZERO_BYTES / 16, x.totals = (float *)(x.halves + span_count * 32);
    x.factors = x.totals + span_count * 16, x.squares = x.factors + span_count;
    float *sums = x.squares + TOKEN_WARPS;
    uint side_length = (strip_count + TOKEN_WARPS) * STRIP, first_row = first_strip * STRIP;
    uint row_count = min(strip_count * STRIP, shape.rows - first_row);
    await_last_kernel();
    admit_next_kernel();

    float added = residual && THREAD < row_count ? residual[choice * shape.result_width + first_row + THREAD] : 0;
    stage_input(PLACE(const float, PRODUCT_X) + choice / product.choices_to_a_row * depth, gains, depth,
                is_brain(shape.type), x);
    BARRIER();
    switch (shape.type) {
#define ACCUMULATE_CASE(number, quarters, bytes)                                                                   \
    case number:                                                                                                   \
        accumulate<number>(weights, begin, end, span_count, x, sums + side * side_length + member * STRIP);        \
        break;
        PACKED_TYPES(ACCUMULATE_CASE)
    }
    float squares = 0;
    UNROLL for (uint i = 0; i < TOKEN_WARPS; i++) {
        squares += x.squares[i];
    }
    float factor = gains ? rsqrtf(squares / (float)depth + arguments.epsilon) : 1;
    BARRIER();

    const float *bias = PLACE(const float, PRODUCT_BIAS + p * PRODUCT_PLACES);
    const float *second_bias = PLACE(const float, PRODUCT_BIAS + PRODUCT_PLACES);
    for (uint i = THREAD; i < row_count; i += TOKEN_THREADS) {
        uint row = first_row + i, at = choice * shape.result_width + row;
        float value =
            activate(product.activation, fmaf(collect(warps, sums, i), factor,
                                              bias_of(bias, expert, product.expert_count, shape.rows, row)));
        if (product.gated)
            value *= fmaf(collect(warps, sums + side_length, i), factor,
                          bias_of(second_bias, expert, product.expert_count, shape.rows, row));
        PLACE(float, PRODUCT_RESULT + p * PRODUCT_PLACES)
        [at] = value + (residual && i != THREAD ? residual[at] : added);
    }
}
