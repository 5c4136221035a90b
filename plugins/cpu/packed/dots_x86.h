/* The part of dots.h for x86-64. */
#ifndef TENON_CPU_DOTS_X86_H
#define TENON_CPU_DOTS_X86_H

#if LANES == 16
#define X86(name) _mm512_##name
typedef __m512i native;
#elif LANES == 8
#define X86(name) _mm256_##name
typedef __m256i native;
#else
#define X86(name) _mm_##name
typedef __m128i native;
#endif

TEMPLATE uvec look_up_bytes(sixteen_bytes table, uvec indices) {
#if LANES == 16
    native tables = _mm512_broadcast_i32x4((__m128i)table);
#elif LANES == 8
    native tables = _mm256_broadcastsi128_si256((__m128i)table);
#else
    native tables = (native)table;
#endif
    return (uvec)X86(shuffle_epi8)(tables, (native)indices);
}

TEMPLATE uvec look_up_words(const uint32_t *table, ivec indices) {
#if LANES == 4
    return (uvec){table[indices[0]], table[indices[1]], table[indices[2]], table[indices[3]]};
#else
    union {
        ivec all;
        __m256i eights[LANES / 8];
    } words = {indices};
    UNROLL for (int i = 0; i < LANES / 8; i++) {
        words.eights[i] = _mm256_i32gather_epi32((const int *)table, words.eights[i], 4);
    }
    return (uvec)words.all;
#endif
}

TEMPLATE uvec shift_down(uvec words, int count) {
#if LANES > 4
    if (!__builtin_constant_p(count))
        return (uvec)X86(srlv_epi32)((native)words, (native)ivec_all(count));
#endif
    return words >> count;
}

TEMPLATE uvec load_bytes(const void *from) {
#if LANES == 16
    return (uvec)_mm512_cvtepu8_epi32(_mm_loadu_si128(from));
#elif LANES == 8
    return (uvec)_mm256_cvtepu8_epi32(_mm_loadl_epi64(from));
#else
    return (uvec)_mm_cvtepu8_epi32(_mm_cvtsi32_si128(load_word(from)));
#endif
}

TEMPLATE ivec ivec_max(ivec a, ivec b) {
    return (ivec)X86(max_epi32)((native)a, (native)b);
}

TEMPLATE sixteen_bytes round_sixteen(const float *x, float factor) {
    native rounded[16 / LANES];
    UNROLL for (int i = 0; i < 16 / LANES; i++) {
        rounded[i] = X86(cvtps_epi32)(vec_load(x + i * LANES) * factor);
    }
#if LANES == 16
    return (sixteen_bytes)_mm512_cvtsepi32_epi8(rounded[0]);
#elif LANES == 8
    native halves = _mm256_packs_epi32(rounded[0], rounded[1]);
    __m128i bytes = _mm_packs_epi16(_mm256_castsi256_si128(halves), _mm256_extracti128_si256(halves, 1));
    return (sixteen_bytes)_mm_shuffle_epi32(bytes, 0xd8);
#else
    return (sixteen_bytes)_mm_packs_epi16(_mm_packs_epi32(rounded[0], rounded[1]),
                                          _mm_packs_epi32(rounded[2], rounded[3]));
#endif
}

#define FASTEST_PRODUCT_SIZE (4 * LANES)

TEMPLATE native multiply_bytes(native sum, native weights, native elements) {
#if PAIR_DOTS
    return X86(add_epi16)(X86(maddubs_epi16)(weights, elements), sum);
#elif LANES == 8
    return _mm256_dpbusd_avx_epi32(sum, weights, elements);
#else
    return _mm512_dpbusd_epi32(sum, weights, elements);
#endif
}

TEMPLATE ivec fastest_product(ivec a, ivec b) {
    return (ivec)(PAIR_DOTS ? multiply_bytes((native){0}, (native)a, (native)b)
                            : multiply_bytes((native)a, (native)b, (native)b));
}

typedef native partial;

TEMPLATE partial partial_start(const int32_t *offset) {
    return (partial)ivec_all(offset ? *offset : 0);
}

TEMPLATE partial partial_add(partial sum, uvec weights, const int8_t *x, int step) {
    sum = multiply_bytes(sum, (native)weights, (native)ivec_all(load_word(x + 4 * step)));
    /* Left alone, the compiler reorders the additions into a tree, and runs out of registers. */
    IN_REGISTER(sum);
    return sum;
}

#if PAIR_DOTS

TEMPLATE ivec partial_widen(partial sum) {
    return (ivec)X86(madd_epi16)(sum, X86(set1_epi16)(1));
}

/* In both halves of the lane. */
TEMPLATE ivec as_multiplier(ivec numbers) {
#define LOW_HALF_TWICE(i, n) (0x01000100 + 0x04040404 * ((i) % 4))
    return (ivec)X86(shuffle_epi8)((native)numbers, (native)(ivec){EACH_LANE(LOW_HALF_TWICE, 0)});
#undef LOW_HALF_TWICE
}

TEMPLATE ivec total_add(ivec total, partial sum, ivec multiplier) {
    return (ivec)X86(add_epi32)((native)total, X86(madd_epi16)(sum, (native)multiplier));
}

TEMPLATE vec total_to_floats(ivec total) {
    return to_floats(total);
}

#else

TEMPLATE ivec partial_widen(partial sum) {
    return (ivec)sum;
}

/* Totals are floats: converting and multiplying takes two operations, where 32-bit integers take three. */
TEMPLATE ivec as_multiplier(ivec numbers) {
    return (ivec)to_floats(numbers);
}

TEMPLATE ivec total_add(ivec total, partial sum, ivec multiplier) {
    return (ivec)vec_fma(to_floats((ivec)sum), (vec)multiplier, (vec)total);
}

TEMPLATE vec total_to_floats(ivec total) {
    return (vec)total;
}

#endif

#endif
