/* Vectors of floats, as wide as the variant has them. Arithmetic is written with C's operators. What takes
 * intrinsics comes from the header of the instruction set, and vector_plain.h says what each of those means. */
#ifndef TENON_CPU_VECTOR_H
#define TENON_CPU_VECTOR_H

#include <stdbool.h>
#include <tenon/half.h>
#include <tenon/types.h>

#if defined(__AVX512F__)
#define LANES 16
#elif defined(__AVX2__)
#define LANES 8
#else
#define LANES 4
#endif

/* Of the weights that a matrix kernel takes at a time: at least two vectors. */
#define PANEL_ROWS (LANES == 16 ? 32 : 16)

#if defined(__AVX512F__) || defined(__aarch64__)
#define VECTOR_REGISTERS 32
#else
#define VECTOR_REGISTERS 16
#endif

/* For templates: functions whose constant arguments must fold away. With a sanitizer's checks in every copy they
 * would take many minutes to compile, so there they stay functions. */
#if defined(__SANITIZE_ADDRESS__) || defined(__SANITIZE_THREAD__) || !defined(__OPTIMIZE__) ||                     \
    defined(TEMPLATES_AS_FUNCTIONS)
#define TEMPLATE static inline
#define UNROLL
#else
#define TEMPLATE static inline __attribute__((always_inline))
#define UNROLL _Pragma("GCC unroll 16")
#endif
#define ROLLED _Pragma("GCC unroll 1")

/* Does call(count) with `count` as a constant, if it is from 1 to `most`, which is at most 6. An unrolled loop
 * would do the same, but only after the compiler has worked through the whole template for a count that it does not
 * know. */
#define WITH_CONSTANT(count, most, call)                                                                           \
    do {                                                                                                           \
        IF_CONSTANT(count, most, call, 1);                                                                         \
        IF_CONSTANT(count, most, call, 2);                                                                         \
        IF_CONSTANT(count, most, call, 3);                                                                         \
        IF_CONSTANT(count, most, call, 4);                                                                         \
        IF_CONSTANT(count, most, call, 5);                                                                         \
        IF_CONSTANT(count, most, call, 6);                                                                         \
    } while (0)
#define IF_CONSTANT(count, most, call, n)                                                                          \
    if ((n) <= (most) && (count) == (n))                                                                           \
    call(n)

#if defined(VECTOR_OPERAND)
/* An emulation's vectors are in no register. */
#elif defined(__x86_64__)
#define VECTOR_OPERAND "v"
#elif defined(__aarch64__)
#define VECTOR_OPERAND "w"
#else
#define VECTOR_OPERAND "m"
#endif

/* Hides a vector's origin from the compiler, which then cannot merge the work that made it with what follows. */
#define IN_REGISTER(value) __asm__("" : "+" VECTOR_OPERAND(value))
/* Nor can it drop that work. */
#define KEEP(value) __asm__ volatile("" : "+" VECTOR_OPERAND(value))

typedef float vec __attribute__((vector_size(4 * LANES)));
typedef int32_t ivec __attribute__((vector_size(4 * LANES)));
typedef uint32_t uvec __attribute__((vector_size(4 * LANES)));

TEMPLATE vec vec_select(ivec mask, vec set, vec clear) {
    return (vec)((mask & (ivec)set) | (~mask & (ivec)clear));
}

/* A subnormal F16 is given the smallest exponent's leading 1, which is then subtracted. No subnormal float is met
 * on the way, as many processors are slow with them. */
TEMPLATE vec vec_from_f16(uvec halves) {
    ivec magnitude = (ivec)(halves & 0x7fff), small = magnitude < 0x0400;
    ivec bits = (magnitude << 13) + (112 << 23) + ((magnitude > 0x7bff) & (112 << 23)) + (small & (1 << 23));
    return (vec)((uvec)((vec)bits - (vec)(small & (113 << 23))) | (halves & 0x8000) << 16);
}

#if defined(__AVX512F__)
#include "vector_avx512.h"
#elif defined(__AVX2__)
#include "vector_avx2.h"
#elif defined(__SSE4_1__)
#include "vector_sse4.h"
#elif defined(__aarch64__)
#include "vector_neon.h"
#else
#include "vector_plain.h"
#endif

TEMPLATE vec vec_load_bf16(const void *from) {
    return (vec)(vec_load_halves(from) << 16);
}

TEMPLATE vec vec_load(const void *from) {
    vec value;
    memcpy(&value, from, sizeof value);
    return value;
}

TEMPLATE void vec_store(void *to, vec value) {
    memcpy(to, &value, sizeof value);
}

/* The first `count` lanes, if there are fewer than LANES; the others read as zero. */
TEMPLATE vec vec_load_some(const float *from, size_t count) {
    if (count >= LANES)
        return vec_load(from);
    vec value = {0};
    memcpy(&value, from, count * sizeof(float));
    return value;
}

TEMPLATE void vec_store_some(float *to, vec value, size_t count) {
    if (count >= LANES)
        vec_store(to, value);
    else
        memcpy(to, &value, count * sizeof(float));
}

TEMPLATE size_t element_bytes(tn_type type) {
    return type == TN_TYPE_F32 ? 4 : 2;
}

/* From element `index` of an array of F32, F16 or BF16. */
TEMPLATE vec vec_load_as(tn_type type, const void *array, size_t index) {
    const uint8_t *from = (const uint8_t *)array + index * element_bytes(type);
    return type == TN_TYPE_F32 ? vec_load(from) : type == TN_TYPE_F16 ? vec_load_f16(from) : vec_load_bf16(from);
}

/* Lane i of the result is lane index(i, n) of `a` followed by `b`. */
#define SHUFFLE(a, b, index, n) __builtin_shufflevector(a, b, EACH_LANE(index, n))
#define FOUR_LANES(index, n, i) index(i, n), index((i) + 1, n), index((i) + 2, n), index((i) + 3, n)
#define EIGHT_LANES(index, n, i) FOUR_LANES(index, n, i), FOUR_LANES(index, n, (i) + 4)
#if LANES == 16
#define EACH_LANE(index, n) EIGHT_LANES(index, n, 0), EIGHT_LANES(index, n, 8)
#elif LANES == 8
#define EACH_LANE(index, n) EIGHT_LANES(index, n, 0)
#else
#define EACH_LANE(index, n) FOUR_LANES(index, n, 0)
#endif

/* Exchanges the lanes that are `distance` apart, a power of two. */
#define PARTNER(i, distance) (((i) ^ (distance)) % LANES)
#define SWAP_LANES(value, distance) SHUFFLE(value, value, PARTNER, distance)

/* Adds up the groups of four lanes. */
TEMPLATE vec vec_fold(vec value) {
    if (LANES > 4)
        value += SWAP_LANES(value, 4);
    if (LANES > 8)
        value += SWAP_LANES(value, 8);
    return value;
}

TEMPLATE float vec_sum(vec value) {
    value += SWAP_LANES(value, 1);
    return vec_fold(value + SWAP_LANES(value, 2))[0];
}

/* In each group of four lanes: the sums of neighbours in `a`, then in `b`. */
TEMPLATE vec vec_add_pairs(vec a, vec b) {
#define OF_PAIR(i, which) ((i) / 4 * 4 + (i) % 2 * 2 + (i) % 4 / 2 * LANES + (which))
    return SHUFFLE(a, b, OF_PAIR, 0) + SHUFFLE(a, b, OF_PAIR, 1);
#undef OF_PAIR
}

/* The sums of four vectors, in the first four lanes, with the bits that vec_sum() gives. */
TEMPLATE vec vec_sum_four(const vec *values) {
    return vec_fold(vec_add_pairs(vec_add_pairs(values[0], values[1]), vec_add_pairs(values[2], values[3])));
}

TEMPLATE float vec_highest(vec value) {
    if (LANES > 8)
        value = vec_max(SWAP_LANES(value, 8), value);
    if (LANES > 4)
        value = vec_max(SWAP_LANES(value, 4), value);
    value = vec_max(SWAP_LANES(value, 2), value);
    return vec_max(SWAP_LANES(value, 1), value)[0];
}

#endif
