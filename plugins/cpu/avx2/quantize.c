/* Rounding one token's activations to int8. */
#include "avx2/panel.h"
#include "kernels/vector.h"

/* Compared as integers, so that a NaN wins and spoils the scale, and through it the result. */
TEMPLATE float largest_magnitude(const float *x, size_t count) {
    __m256i largest = _mm256_setzero_si256();
    for (size_t i = 0; i < count; i += LANES)
        largest = _mm256_max_epi32(largest, (__m256i)((ivec)vec_load(x + i) & 0x7fffffff));
    __m128i half = _mm_max_epi32(_mm256_castsi256_si128(largest), _mm256_extracti128_si256(largest, 1));
    half = _mm_max_epi32(half, _mm_shuffle_epi32(half, 0x4e));
    return _mm_cvtss_f32((__m128)_mm_max_epi32(half, _mm_shuffle_epi32(half, 0xb1)));
}

TEMPLATE void round_32(const float *x, float scale, float inverse, tn__quants *to, size_t block_length) {
    __m256i rounded[4];
    UNROLL for (size_t i = 0; i < 4; i++) {
        rounded[i] = _mm256_cvtps_epi32(vec_load(x + i * LANES) * inverse);
    }
    __m256i bytes =
        _mm256_packs_epi16(_mm256_packs_epi32(rounded[0], rounded[1]), _mm256_packs_epi32(rounded[2], rounded[3]));
    bytes = _mm256_permutevar8x32_epi32(bytes, _mm256_setr_epi32(0, 4, 1, 5, 2, 6, 3, 7));
    _mm256_storeu_si256((__m256i *)to->values, bytes);

    __m256i lanes = _mm256_maddubs_epi16(_mm256_set1_epi8(1), bytes);
    lanes = _mm256_add_epi16(lanes, _mm256_shuffle_epi32(lanes, 0x4e));
    lanes = _mm256_add_epi16(lanes, _mm256_shuffle_epi32(lanes, 0xb1));
    __m128i first = _mm256_castsi256_si128(lanes), last = _mm256_extracti128_si256(lanes, 1);
    __m128i all = _mm_add_epi16(first, last);
    __m128i offsets = block_length == 32 ? _mm_mullo_epi16(all, _mm_setr_epi16(-8, -8, -16, -16, 0, 0, 0, 0))
                                         : _mm_mullo_epi16(_mm_unpacklo_epi32(first, last), _mm_set1_epi16(-32));
    _mm_storel_epi64((__m128i *)to->offsets, offsets);
    to->scale = scale;
    to->sum = scale * (float)_mm_cvtsi128_si32(_mm_madd_epi16(all, _mm_set1_epi16(1)));
}

TEMPLATE void prepare(const float *x, size_t depth, size_t index, size_t token_count, tn__quants *tokens,
                      size_t block_length) {
    size_t group = index / GROUP * GROUP, group_size = token_count - group < GROUP ? token_count - group : GROUP;
    for (size_t slice = 0; slice < depth; slice += SLICE) {
        size_t length = depth - slice < SLICE ? depth - slice : SLICE;
        tn__quants *to = tokens + (slice * token_count + group * length) / 32 + index % GROUP;
        for (size_t block = slice; block < slice + length; block += block_length) {
            float largest = largest_magnitude(x + block, block_length);
            float inverse = largest > 1e-30f ? 127 / largest : 0;
            for (size_t i = 0; i < block_length; i += 32, to += group_size)
                round_32(x + block + i, largest / 127, inverse, to, block_length);
        }
    }
}

static void prepare_32(const float *x, size_t depth, size_t index, size_t token_count, void *tokens) {
    prepare(x, depth, index, token_count, tokens, 32);
}

static void prepare_256(const float *x, size_t depth, size_t index, size_t token_count, void *tokens) {
    prepare(x, depth, index, token_count, tokens, 256);
}

const tn__token_form tn__blocks_of_32 = {sizeof(tn__quants), prepare_32};
const tn__token_form tn__blocks_of_256 = {sizeof(tn__quants), prepare_256};
