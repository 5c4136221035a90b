/* Sums of products of bytes. A 32-bit lane holds four weights of one row, and meets four elements of a token: a
 * "step". Instruction sets do that in one of three ways:
 *
 *   PAIR_DOTS       SSE4, AVX2, NEON   in two 16-bit sums, which must be widened before they overflow
 *   UNSIGNED_DOTS   VNNI               in 32 bits, with unsigned weights
 *   SIGNED_DOTS     Arm's sdot         in 32 bits, with signed weights
 *
 * The header of the instruction set gives:
 *
 *   partial                              the sums of some steps, for a vector of rows
 *   partial_start(offset)                from a token's offset (see panel.h), or from zero if that is NULL
 *   partial_add(sum, weights, x, step)   with elements 4 * step to 4 * step + 3 of the 32 at `x`
 *   partial_widen(sum)                   one number for each row
 *   as_multiplier(numbers)               16-bit numbers, in the form that total_add() takes
 *   total_add(total, sum, multiplier)    total + sum * multiplier; a total is opaque, and starts as zero bits
 *   total_to_floats(total)
 *   look_up_bytes(table, indices)        in a table of 16
 *   look_up_words(table, indices)        one for each lane
 *   shift_down(words, count)             quick also if the count is no constant
 *   load_bytes(from)                     unsigned, one to a lane
 *   ivec_max(a, b)
 *   round_sixteen(x, factor)             16 floats times the factor, to the nearest bytes
 *   fastest_product(a, b)                one instruction of FASTEST_PRODUCT_SIZE products, to measure the peak
 */
#ifndef TENON_CPU_DOTS_H
#define TENON_CPU_DOTS_H

#include "kernels/vector.h"

#if defined(__AVX512VNNI__) || defined(__AVXVNNI__)
#define BY_DOTS(pair, unsigned_dots, signed_dots) unsigned_dots
#elif defined(__ARM_FEATURE_DOTPROD)
#define BY_DOTS(pair, unsigned_dots, signed_dots) signed_dots
#else
#define BY_DOTS(pair, unsigned_dots, signed_dots) pair
#endif
#define PAIR_DOTS BY_DOTS(1, 0, 0)
#define UNSIGNED_DOTS BY_DOTS(0, 1, 0)
#define SIGNED_DOTS BY_DOTS(0, 0, 1)

/* Arm's smmla multiplies eight elements of two tokens with those of two rows. */
#if defined(__ARM_FEATURE_MATMUL_INT8) && SIGNED_DOTS
#define MATRIX_DOTS 1
#else
#define MATRIX_DOTS 0
#endif

typedef int8_t bvec __attribute__((vector_size(4 * LANES)));
typedef int8_t sixteen_bytes __attribute__((vector_size(16)));

TEMPLATE int32_t load_word(const void *from) {
    int32_t word;
    memcpy(&word, from, sizeof word);
    return word;
}

TEMPLATE ivec ivec_all(int32_t value) {
    return (ivec){0} + value;
}

TEMPLATE vec to_floats(ivec numbers) {
    return __builtin_convertvector(numbers, vec);
}

#ifdef __aarch64__
#include "packed/dots_arm.h"
#else
#include "packed/dots_x86.h"
#endif

#endif
