/* Packed weights: how a warp fetches them, and turns them into the left operands of tensor cores.
 *
 * In a span, lane 4g + t owns elements 64t to 64t + 63 of rows g and g + 8, so it needs no scale but its own. A
 * quarter is 16 of those in each row, and four steps of `multiply`: element e of row g + 8r is in step e / 4,
 * register r + 2 * (e % 4 / 2), half e % 2. Inputs are put in the same order. A unit is, as arrays of 32-bit words:
 *
 *   [4][lane][4]  for 16 bits, a step's registers; for Q8_0, two steps, each two words of bytes plus 128;
 *                 otherwise a quarter's nibbles, a word to a step, with register j at bits 4j and 4j + 16
 *   [4][lane]     a quarter's fifth bits: those of its register n at n and n + 16
 *   [8][lane]     for Q6_K, the upper bits of half a quarter: those of its register n at 2n and 2n + 16
 *
 * and then its scales, for the lane's two blocks of 32 and, within a word, row g before row g + 8:
 *
 *   Q4_0, Q5_0  [block][lane] scales           Q4_1, Q5_1  the same, then [block][lane] minimums
 *   Q8_0        [lane] scales                  MXFP4       [lane] exponents, a byte each
 *   Q4_K, Q5_K  [block][lane] bytes that multiply the scales, then the minimums; [g] scales; [g] negated minimums
 *   Q6_K        [block][lane] bytes plus 128 that multiply the scales of two quarters; [g] scales */
#ifndef TENON_CUDA_UNITS_H
#define TENON_CUDA_UNITS_H

#include "ptx.h"

enum { UPPER_BITS_AT = 512 /* in words */ };

ON_BOTH_SIDES uint upper_bit_count(uint type) {
    return type == GPU_Q6_K ? 2 : type == GPU_Q5_0 || type == GPU_Q5_1 || type == GPU_Q5_K;
}

ON_BOTH_SIDES uint scales_at(uint type) {
    return UPPER_BITS_AT + 128 * upper_bit_count(type);
}

/* A whole number below 1024 in the mantissa of this F16 is added to 1024. */
#define PAIR_OF_1024 0x64006400u

FUNCTION uint bytes_as_pair(uint bytes, uint which, uint bias) {
    return pair_subtract(__byte_perm(bytes, PAIR_OF_1024, which ? 0x5352 : 0x5150), PAIR_OF_1024 + bias * 0x10001);
}

FUNCTION uint twice(uint pair, uint which) {
    return __byte_perm(pair, 0, which ? 0x3232 : 0x1010);
}

/* In these types a weight is scale * (quant - middle) + minimum. */
ON_BOTH_SIDES bool has_quants(uint type) {
    return !is_brain(type) && type != GPU_F16;
}

ON_BOTH_SIDES bool has_minimum(uint type) {
    return type == GPU_Q4_1 || type == GPU_Q5_1 || type == GPU_Q4_K || type == GPU_Q5_K;
}

ON_BOTH_SIDES uint middle_of(uint type) {
    return has_minimum(type) ? 0 : type == GPU_Q8_0 ? 128 : 8 << upper_bit_count(type);
}

/* The second row's nibbles stay where they are, and so count 16 times. */
ON_BOTH_SIDES uint place_of(uint type, uint row) {
    return type == GPU_Q8_0 ? 0 : 4 * row;
}

/* Each is a pair, for the two rows. */
struct scaling {
    uint scales, minimums;
};

template <uint TYPE> FUNCTION scaling load_scaling(const uint *unit, uint quarter) {
    const uint *tail = unit + scales_at(TYPE);
    uint word = tail[quarter / 2 * 32 + LANE];
    if (TYPE == GPU_Q4_K || TYPE == GPU_Q5_K)
        return {pair_multiply(bytes_as_pair(word, 0, 0), tail[64 + LANE / 4]),
                pair_multiply(bytes_as_pair(word, 1, 0), tail[72 + LANE / 4])};
    if (TYPE == GPU_Q6_K)
        return {pair_multiply(bytes_as_pair(word, quarter % 2, 128), tail[64 + LANE / 4]), 0};
    return {word, has_minimum(TYPE) ? tail[64 + quarter / 2 * 32 + LANE] : 0};
}

/* The quants as the mantissas of pairs whose other bits are `rest`. */
template <uint TYPE> FUNCTION void load_quants(const uint *unit, uint quarter, uint rest, uint (&a)[4][4]) {
    constexpr uint upper_count = upper_bit_count(TYPE);
    const uint4 *planes = (const uint4 *)unit + (TYPE == GPU_Q8_0 ? 2 * quarter : quarter) * 32 + LANE;
    uint4 first = planes[0], second = TYPE == GPU_Q8_0 ? planes[32] : first;
    uint words[8] = {first.x, first.y, first.z, first.w, second.x, second.y, second.z, second.w};
    UNROLL for (uint n = 0; n < 16; n++) {
        uint place = place_of(TYPE, n % 2);
        uint pair = TYPE == GPU_Q8_0 ? __byte_perm(words[n / 2], rest, n % 2 ? 0x5352 : 0x5150)
                                     : insert_bits(words[n / 4] >> (n & 2) * 4, 0x000f000fu << place, rest);
        if (upper_count) {
            uint upper = unit[UPPER_BITS_AT + (quarter * upper_count + n * upper_count / 16) * 32 + LANE];
            uint from = n * upper_count % 16, to = place + 4;
            pair = insert_bits(from > to ? upper >> (from - to) : upper << (to - from),
                               (2 * upper_count - 1) * 0x10001u << to, pair);
        }
        a[n / 4][n % 4] = pair;
    }
}

template <uint TYPE> FUNCTION void decode_quants(const uint *unit, uint quarter, uint (&a)[4][4]) {
    constexpr uint middle = middle_of(TYPE), sixteenth = 0x2c002c00u, minus_64 = 0xd400d400u;
    scaling by = load_scaling<TYPE>(unit, quarter);
    load_quants<TYPE>(unit, quarter, PAIR_OF_1024, a);
    UNROLL for (uint n = 0; n < 16; n++) {
        uint row = n % 2, &pair = a[n / 4][n % 4];
        pair = place_of(TYPE, row) ? pair_fma(pair, sixteenth, minus_64 + 16 * middle * 0x10001u)
                                   : pair_subtract(pair, PAIR_OF_1024 + middle * 0x10001u);
        pair = has_minimum(TYPE) ? pair_fma(pair, twice(by.scales, row), twice(by.minimums, row))
                                 : pair_multiply(pair, twice(by.scales, row));
    }
}

/* An E2M1 float's bits, as the lowest of a BF16's exponent and the highest of its mantissa, are 2^-126 of it. The
 * extreme scales, 2^-127 and NaN, become 0 and infinity. */
FUNCTION void decode_fp4(const uint *unit, uint quarter, uint (&a)[4][4]) {
    uint scales = __byte_perm(unit[scales_at(GPU_MXFP4) + LANE], 0, quarter / 2 ? 0x4342 : 0x4140) << 7;
    uint4 plane = ((const uint4 *)unit)[quarter * 32 + LANE];
    uint words[4] = {plane.x, plane.y, plane.z, plane.w};
    UNROLL for (uint n = 0; n < 16; n++) {
        uint word = words[n / 4], at = n % 4 * 4;
        uint magnitudes = (at < 6 ? word << (6 - at) : word >> (at - 6)) & 0x01c001c0u;
        uint pair = brain_pair_multiply(insert_bits(word << (12 - at), 0x80008000u, magnitudes), 0x7e807e80u);
        a[n / 4][n % 4] = brain_pair_multiply(pair, twice(scales, n % 2));
    }
}

/* `quarter` counts within the unit. */
template <uint TYPE> FUNCTION void decode_quarter(const uint *unit, uint quarter, uint (&a)[4][4]) {
    if constexpr (TYPE == GPU_F16 || TYPE == GPU_BF16) {
        UNROLL for (uint step = 0; step < 4; step++) {
            uint4 plane = ((const uint4 *)unit)[step * 32 + LANE];
            a[step][0] = plane.x, a[step][1] = plane.y, a[step][2] = plane.z, a[step][3] = plane.w;
        }
    } else if constexpr (TYPE == GPU_MXFP4) {
        decode_fp4(unit, quarter, a);
    } else {
        decode_quants<TYPE>(unit, quarter, a);
    }
}

/* A warp's run of consecutive units, on its way through shared memory. Offsets are from `shared_memory`. */
struct ring {
    const uchar *next; /* this lane's part of the next unit to fetch */
    uint left, slot_count, first, end, current;
};

FUNCTION void refill(ring &self, uint bytes) {
    if (self.left) {
        uint to = shared_address(shared_memory) + self.current + 16 * LANE;
        UNROLL for (uint at = 0; at < 4096; at += 512) {
            if (at + 512 <= bytes || (at < bytes && at + 16 * LANE < bytes))
                copy_16(to + at, self.next + at);
        }
        self.next += bytes, self.left--;
    }
    commit_copies();
    self.current = self.current + bytes == self.end ? self.first : self.current + bytes;
}

/* Weights never change, so a ring may be opened while the kernel before this one still runs. */
FUNCTION ring open_ring(uint type, const uchar *strips, ulong first_span, uint span_count, uint offset, uint room) {
    uint bytes = unit_bytes(type), slot_count = min(room / bytes, (uint)MOST_SLOTS);
    ring self = {strips + first_span * units_in_a_span(type) * bytes + 16 * LANE,
                 span_count * units_in_a_span(type),
                 slot_count,
                 offset,
                 offset + slot_count * bytes,
                 offset};
    ROLLED for (uint slot = 0; slot < slot_count; slot++) {
        refill(self, bytes);
    }
    return self;
}

FUNCTION void await_unit(const ring &self) {
    await_copies<MOST_SLOTS - 1>();
    if (self.slot_count < 6)
        await_copies<4>();
    if (self.slot_count < 5)
        await_copies<3>();
    if (self.slot_count < 4)
        await_copies<2>();
    if (self.slot_count < 3)
        await_copies<1>();
    __syncwarp();
}

/* Calls `read` with the unit that holds the next quarter, and its number there. `quarter` counts within the span.
 */
template <uint TYPE, typename Read> FUNCTION void take_quarter(ring &self, uint quarter, Read read) {
    constexpr uint count = 4 / units_in_a_span(TYPE);
    if (quarter % count == 0)
        await_unit(self);
    read((const uint *)(shared_memory + self.current), quarter % count);
    if (quarter % count == count - 1) {
        __syncwarp();
        refill(self, unit_bytes(TYPE));
    }
}

/* A power of two that brings inputs up to this magnitude just inside F16's range, and its inverse. */
FUNCTION float2 find_factors(uint magnitude_bits) {
    uint exponent = min(max(magnitude_bits >> 23, 20u), 254u);
    return make_float2(as_float((268 - exponent) << 23), as_float((exponent - 14) << 23));
}

FUNCTION uint magnitude_bits(float value) {
    return as_uint(value) & 0x7fffffffu;
}

FUNCTION uint product_of(const product_arguments &product, uint item) {
    uint p = 0;
    while (p + 1 < product.product_count && item >= product.shapes[p + 1].first_item)
        p++;
    return p;
}

#endif
