/* Rounding one token's activations to int8, and the peak rate of multiplying those. */
#include "packed/panel.h"

typedef int16_t eight_halves __attribute__((vector_size(16)));
typedef uint16_t eight_unsigned __attribute__((vector_size(16)));

/* Compared as integers, so that a NaN wins and spoils the scale, and through it the result. */
TEMPLATE float largest_magnitude(const float *x, size_t count) {
    ivec largest = {0};
    for (size_t i = 0; i < count; i += LANES)
        largest = ivec_max(largest, (ivec)vec_load(x + i) & 0x7fffffff);
    if (LANES > 8)
        largest = ivec_max(largest, SWAP_LANES(largest, 8));
    if (LANES > 4)
        largest = ivec_max(largest, SWAP_LANES(largest, 4));
    largest = ivec_max(largest, SWAP_LANES(largest, 2));
    return ((vec)ivec_max(largest, SWAP_LANES(largest, 1)))[0];
}

TEMPLATE eight_halves add_neighbours(sixteen_bytes bytes) {
    return ((eight_halves)((eight_unsigned)bytes << 8) >> 8) + ((eight_halves)bytes >> 8);
}

/* Lanes 0 and 1 sum elements 4s, 4s + 1 and elements 4s + 2, 4s + 3 of `first`; lanes 2 and 3 those of `last`. */
TEMPLATE eight_halves sum_pairs(sixteen_bytes first, sixteen_bytes last) {
    eight_halves a = add_neighbours(first), b = add_neighbours(last);
    a = __builtin_shufflevector(a, b, 0, 1, 8, 9, 2, 3, 10, 11) +
        __builtin_shufflevector(a, b, 4, 5, 12, 13, 6, 7, 14, 15);
    return a + __builtin_shufflevector(a, a, 4, 5, 6, 7, 0, 1, 2, 3);
}

TEMPLATE int32_t offset_of(int32_t even, int32_t odd, int32_t centre) {
    if (!PAIR_DOTS)
        return (even + odd) * -centre;
    return (int32_t)((uint16_t)(even * -centre) | (uint32_t)(odd * -centre) << 16);
}

/* What a form keeps in the last two fields of tn__quants. */
typedef enum { CENTRES, HALF_OFFSETS, HALF_SUMS } extras;

/* Where the token's elements go. */
typedef enum { ALONE, FIRST_OF_TWO, SECOND_OF_TWO } company;

TEMPLATE void round_32(const float *x, float scale, float inverse, tn__quants *to, company place, extras kind) {
    sixteen_bytes bytes[] = {round_sixteen(x, inverse), round_sixteen(x + 16, inverse)};
    const int second = place == SECOND_OF_TWO;
    UNROLL for (int i = 0; i < 2; i++) {
        if (place == ALONE) {
            memcpy(to->values + 16 * i, &bytes[i], 16);
            continue;
        }
        memcpy(to[i - second].values + 8 * second, &bytes[i], 8);
        memcpy(to[i - second].values + 8 * second + 16, (const int8_t *)&bytes[i] + 8, 8);
    }
    eight_halves sums = sum_pairs(bytes[0], bytes[1]);
    to->scale = scale;
    to->sum = scale * (float)(sums[0] + sums[1] + sums[2] + sums[3]);
    UNROLL for (int i = 0; i < 2; i++) {
        if (kind == HALF_SUMS)
            to->half_sums[i] = scale * (float)(sums[2 * i] + sums[2 * i + 1]);
        else if (kind == CENTRES)
            to->offsets[i] = offset_of(sums[0] + sums[2], sums[1] + sums[3], i ? WIDE_CENTRE : NARROW_CENTRE);
        else
            to->offsets[i] = offset_of(sums[2 * i], sums[2 * i + 1], LONG_CENTRE);
    }
}

TEMPLATE void prepare(const float *x, size_t depth, size_t index, size_t token_count, tn__quants *tokens,
                      size_t block_length, extras kind) {
    size_t group = index / GROUP * GROUP, size = group_size(token_count - group);
    if (index >= group + size)
        group += size, size = token_count - group;
    company place = ALONE;
    if (MATRIX_DOTS && token_count > DIRECT_TOKENS(kind != CENTRES) && (index | 1) < token_count)
        place = index % 2 ? SECOND_OF_TWO : FIRST_OF_TWO;
    for (size_t slice = 0; slice < depth; slice += SLICE) {
        size_t length = depth - slice < SLICE ? depth - slice : SLICE;
        tn__quants *to = tokens + (slice * token_count + group * length) / 32 + index - group;
        for (size_t block = slice; block < slice + length; block += block_length) {
            float largest = largest_magnitude(x + block, block_length);
            float inverse = largest > 1e-30f ? 127 / largest : 0;
            ROLLED for (size_t i = 0; i < block_length; i += 32, to += size) {
                round_32(x + block + i, largest / 127, inverse, to, place, kind);
            }
        }
    }
}

#define DEFINE_FORM(name, block_length, kind)                                                                      \
    static void prepare_##name(const float *x, size_t depth, size_t index, size_t token_count, void *tokens) {     \
        prepare(x, depth, index, token_count, tokens, block_length, kind);                                         \
    }                                                                                                              \
    const tn__token_form tn__##name = {32, sizeof(tn__quants), prepare_##name};
DEFINE_FORM(blocks_of_32, 32, CENTRES)
DEFINE_FORM(blocks_of_256, 256, CENTRES)
DEFINE_FORM(k_quant_blocks, 256, HALF_OFFSETS)
DEFINE_FORM(q2_k_blocks, 256, HALF_SUMS)

/* Only the multiplier is counted on: a real kernel may have additions to do as well. */
double tn__spin_int8(size_t rounds) {
    enum { CHAINS = 12 };
    ivec products[CHAINS] = {{0}}, ones = ivec_all(0x01010101);
    KEEP(ones);
    for (size_t round = 0; round < rounds; round++) {
        UNROLL for (size_t i = 0; i < CHAINS; i++) {
            products[i] = fastest_product(products[i], ones);
            KEEP(products[i]);
        }
    }
    return 2.0 * FASTEST_PRODUCT_SIZE * CHAINS * (double)rounds;
}
