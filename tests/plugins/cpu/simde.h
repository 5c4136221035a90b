/* Included ahead of each kernel, it makes one that is compiled for AVX2 take the path of AVX-512 if EMULATE_AVX512
 * is defined, and else that of AVX-VNNI. SIMDe stands in for the instructions. */
#ifndef TENON_TESTS_SIMDE_H
#define TENON_TESTS_SIMDE_H

#include <immintrin.h>

#define SIMDE_ENABLE_NATIVE_ALIASES
#include <simde/x86/avx512/setzero.h>

#include <simde/x86/avx512/dpbusd.h>

#define TEMPLATES_AS_FUNCTIONS
#define VECTOR_OPERAND "m"

#ifdef EMULATE_AVX512

#include <simde/x86/avx512/broadcast.h>
#include <simde/x86/avx512/cvts.h>
#include <simde/x86/avx512/fmadd.h>
#include <simde/x86/avx512/max.h>
#include <simde/x86/avx512/min.h>
#include <simde/x86/avx512/permutexvar.h>
#include <simde/x86/avx512/shuffle.h>
#include <simde/x86/avx512/srlv.h>
#include <simde/x86/avx512/test.h>

/* The conversions that SIMDe lacks, from those of AVX2 on each half. */
typedef union two_halves {
    __m256i half[2];
    simde__m512i whole;
} two_halves;

#define JOIN_HALVES(low, high) ((two_halves){{(__m256i)(low), (__m256i)(high)}}.whole)
#define HALF_OF(value, which) ((two_halves){.whole = (simde__m512i)(value)}.half[which])
#define WIDEN_HALVES(convert, value)                                                                               \
    JOIN_HALVES(convert(_mm256_castsi256_si128(value)), convert(_mm256_extracti128_si256(value, 1)))
#define WIDEN_BYTES(convert, value) JOIN_HALVES(convert(value), convert(_mm_srli_si128(value, 8)))

#undef _mm512_cvtps_ph
#define _mm512_cvtepu16_epi32(value) WIDEN_HALVES(_mm256_cvtepu16_epi32, value)
#define _mm512_cvtph_ps(value) ((__m512)WIDEN_HALVES(_mm256_cvtph_ps, value))
#define _mm512_cvtepi8_epi32(value) WIDEN_BYTES(_mm256_cvtepi8_epi32, value)
#define _mm512_cvtepu8_epi32(value) WIDEN_BYTES(_mm256_cvtepu8_epi32, value)
#define _mm512_cvtps_epi32(value)                                                                                  \
    JOIN_HALVES(_mm256_cvtps_epi32((__m256)HALF_OF(value, 0)), _mm256_cvtps_epi32((__m256)HALF_OF(value, 1)))
#define _mm512_cvtps_ph(value, mode)                                                                               \
    _mm256_setr_m128i(_mm256_cvtps_ph((__m256)HALF_OF(value, 0), mode),                                            \
                      _mm256_cvtps_ph((__m256)HALF_OF(value, 1), mode))

#define __AVX512F__ 1
#define __AVX512VNNI__ 1

#else

#undef _mm256_dpbusd_avx_epi32
#define _mm256_dpbusd_avx_epi32 simde_mm256_dpbusd_epi32
#define __AVXVNNI__ 1

#endif

#endif
