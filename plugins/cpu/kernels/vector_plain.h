/* The part of vector.h that depends on the instruction set, in C for any host. */
#ifndef TENON_CPU_VECTOR_PLAIN_H
#define TENON_CPU_VECTOR_PLAIN_H

TEMPLATE vec vec_all(float value) {
    return (vec){value, value, value, value};
}

/* a * b + c. It rounds twice on a host that cannot fuse them; within a variant it is the same everywhere. */
TEMPLATE vec vec_fma(vec a, vec b, vec c) {
    return a * b + c;
}

/* Both give `b` if either is NaN. */
TEMPLATE vec vec_max(vec a, vec b) {
    return vec_select(a > b, a, b);
}

TEMPLATE vec vec_min(vec a, vec b) {
    return vec_select(a < b, a, b);
}

/* Unsigned 16-bit numbers. */
TEMPLATE uvec vec_load_halves(const void *from) {
    uint16_t __attribute__((vector_size(2 * LANES))) halves;
    memcpy(&halves, from, sizeof halves);
    return __builtin_convertvector(halves, uvec);
}

TEMPLATE vec vec_load_f16(const void *from) {
    return vec_from_f16(vec_load_halves(from));
}

TEMPLATE void vec_store_f16(void *to, vec value) {
    uint16_t halves[] = {tn_f32_to_f16(value[0]), tn_f32_to_f16(value[1]), tn_f32_to_f16(value[2]),
                         tn_f32_to_f16(value[3])};
    memcpy(to, halves, sizeof halves);
}

/* Each lane moves its byte to the top by a product, since not every host can shift lanes by different counts. */
TEMPLATE ivec vec_load_int8(const void *from) {
    uint32_t word;
    memcpy(&word, from, sizeof word);
    return (ivec)((uvec){1u << 24, 1u << 16, 1u << 8, 1} * word) >> 24;
}

/* In a table of 16. */
TEMPLATE ivec vec_look_up(const int8_t *table, ivec indices) {
    return (ivec){table[indices[0]], table[indices[1]], table[indices[2]], table[indices[3]]};
}

/* Of a mask that a comparison made. */
TEMPLATE bool vec_any(ivec mask) {
    return (mask[0] | mask[1] | mask[2] | mask[3]) != 0;
}

#endif
