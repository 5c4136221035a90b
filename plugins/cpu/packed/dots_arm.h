/* The part of dots.h for AArch64. */
#ifndef TENON_CPU_DOTS_ARM_H
#define TENON_CPU_DOTS_ARM_H

TEMPLATE uvec look_up_bytes(sixteen_bytes table, uvec indices) {
    return (uvec)vqtbl1q_s8((int8x16_t)table, (uint8x16_t)indices);
}

TEMPLATE uvec look_up_words(const uint32_t *table, ivec indices) {
    return (uvec){table[indices[0]], table[indices[1]], table[indices[2]], table[indices[3]]};
}

TEMPLATE uvec shift_down(uvec words, int count) {
    return words >> count;
}

TEMPLATE uvec load_bytes(const void *from) {
    return (uvec)vmovl_u16(vget_low_u16(vmovl_u8((uint8x8_t)vdup_n_s32(load_word(from)))));
}

TEMPLATE ivec ivec_max(ivec a, ivec b) {
    return vmaxq_s32(a, b);
}

TEMPLATE sixteen_bytes round_sixteen(const float *x, float factor) {
    int16x8_t rounded[4];
    UNROLL for (int i = 0; i < 4; i++) {
        rounded[i] = (int16x8_t)vcvtnq_s32_f32(vec_load(x + 4 * i) * factor);
    }
    return (sixteen_bytes)vuzp1q_s8((int8x16_t)vuzp1q_s16(rounded[0], rounded[1]),
                                    (int8x16_t)vuzp1q_s16(rounded[2], rounded[3]));
}

#define FASTEST_PRODUCT_SIZE (MATRIX_DOTS ? 32 : SIGNED_DOTS ? 16 : 8)

TEMPLATE ivec fastest_product(ivec a, ivec b) {
#if MATRIX_DOTS
    return vmmlaq_s32(a, (int8x16_t)b, (int8x16_t)b);
#elif SIGNED_DOTS
    return vdotq_s32(a, (int8x16_t)b, (int8x16_t)b);
#else
    return (ivec)vmlal_high_s8((int16x8_t)a, (int8x16_t)b, (int8x16_t)b);
#endif
}

#if PAIR_DOTS

/* Each of a row's four elements has a 16-bit sum of its own, until they are added in pairs. */
typedef struct partial {
    int16x8_t first_rows, last_rows;
    const int32_t *offset;
} partial;

TEMPLATE partial partial_start(const int32_t *offset) {
    return (partial){vdupq_n_s16(0), vdupq_n_s16(0), offset};
}

TEMPLATE partial partial_add(partial sum, uvec weights, const int8_t *x, int step) {
    int8x16_t four = (int8x16_t)ivec_all(load_word(x + 4 * step));
    sum.first_rows = vmlal_s8(sum.first_rows, vget_low_s8((int8x16_t)weights), vget_low_s8(four));
    sum.last_rows = vmlal_high_s8(sum.last_rows, (int8x16_t)weights, four);
    return sum;
}

TEMPLATE ivec partial_widen(partial sum) {
    uint16x8_t pairs = (uint16x8_t)vpaddq_s16(sum.first_rows, sum.last_rows);
    return vpaddlq_s16((int16x8_t)(pairs + (uint16x8_t)ivec_all(sum.offset ? *sum.offset : 0)));
}

#else

typedef ivec partial;

TEMPLATE partial partial_start(const int32_t *offset) {
    return ivec_all(offset ? *offset : 0);
}

/* One load of the token serves four steps. */
TEMPLATE partial partial_add(partial sum, uvec weights, const int8_t *x, int step) {
    int8x16_t sixteen = vld1q_s8(x + step / 4 * 16);
    switch (step % 4) {
    case 0:
        return vdotq_laneq_s32(sum, (int8x16_t)weights, sixteen, 0);
    case 1:
        return vdotq_laneq_s32(sum, (int8x16_t)weights, sixteen, 1);
    case 2:
        return vdotq_laneq_s32(sum, (int8x16_t)weights, sixteen, 2);
    default:
        return vdotq_laneq_s32(sum, (int8x16_t)weights, sixteen, 3);
    }
}

TEMPLATE ivec partial_widen(partial sum) {
    return sum;
}

#endif

TEMPLATE ivec as_multiplier(ivec numbers) {
    return numbers;
}

TEMPLATE ivec total_add(ivec total, partial sum, ivec multiplier) {
    return vmlaq_s32(total, partial_widen(sum), multiplier);
}

TEMPLATE vec total_to_floats(ivec total) {
    return to_floats(total);
}

#endif
