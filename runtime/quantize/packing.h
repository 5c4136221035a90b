/* Writing a tile as the blocks of each type. The SDK's layouts/ describes them, beside their decoders. */
#ifndef TENON_QUANTIZE_PACKING_H
#define TENON_QUANTIZE_PACKING_H

#include "quantize/tile.h"

TN_FOLDED void put_f16(uint8_t *to, float value) {
    memcpy(to, &(uint16_t){tn_f32_to_f16(value)}, 2);
}

TN_FOLDED void put_bytes(uint8_t *to, bytes values) {
    memcpy(to, &values, sizeof values);
}

/* Fills sixteen bytes with fields of `width` bits, taken from bit `from` of every `stride`th run of quants. */
TN_FOLDED void put_fields(uint8_t *to, const bytes *quants, int stride, int from, int width) {
    shorts packed = {0};
    for (int i = 0; i < 8 / width; i++)
        packed |= (shorts)((bytes)((shorts)quants[i * stride] >> from) & (uint8_t)((1 << width) - 1)) << i * width;
    put_bytes(to, (bytes)packed);
}

/* The blocks of 32 with 4 or 5 bits. */
TN_FOLDED void pack32(const tile *t, bool shifted, bool has_fifths, uint8_t *to) {
    for (int group = 0; group < 8; group++, to += 16) {
        put_f16(to, t->scales[group]), to += 2;
        if (shifted)
            put_f16(to, t->offsets[group]), to += 2;
        for (int half = 0; has_fifths && half < 2; half++, to += 2)
            memcpy(to, &(uint16_t){top_bits((bytes)((shorts)t->quants[2 * group + half] << 3))}, 2);
        put_fields(to, t->quants + 2 * group, 1, 0, 4);
    }
}

TN_FOLDED void pack_Q4_0(const tile *t, uint8_t *to) {
    pack32(t, false, false, to);
}

TN_FOLDED void pack_Q4_1(const tile *t, uint8_t *to) {
    pack32(t, true, false, to);
}

TN_FOLDED void pack_Q5_0(const tile *t, uint8_t *to) {
    pack32(t, false, true, to);
}

TN_FOLDED void pack_Q5_1(const tile *t, uint8_t *to) {
    pack32(t, true, true, to);
}

TN_FOLDED void pack_IQ4_NL(const tile *t, uint8_t *to) {
    pack32(t, false, false, to);
}

TN_FOLDED void pack_Q8_0(const tile *t, uint8_t *to) {
    for (int group = 0; group < 8; group++, to += 34) {
        put_f16(to, t->scales[group]);
        for (int half = 0; half < 2; half++)
            put_bytes(to + 2 + 16 * half, t->quants[2 * group + half] - 127);
    }
}

TN_FOLDED void put_pairs(uint8_t *to, const tile *t, int from) {
    for (int i = 0; i < 4; i++)
        put_fields(to + 16 * i, t->quants + i / 2 * 8 + i % 2, 2, from, 2);
}

TN_FOLDED void put_bits(uint8_t *to, const tile *t, int from) {
    for (int i = 0; i < 2; i++)
        put_fields(to + 16 * i, t->quants + i, 2, from, 1);
}

TN_FOLDED void pack_Q2_K(const tile *t, uint8_t *to) {
    for (int group = 0; group < 16; group++)
        to[group] = (uint8_t)(t->scale_multipliers[group] + 16 * t->offset_multipliers[group]);
    put_pairs(to + 16, t, 0);
    put_f16(to + 80, t->scale_unit);
    put_f16(to + 82, -t->offset_unit);
}

TN_FOLDED void pack_Q3_K(const tile *t, uint8_t *to) {
    put_bits(to, t, 2);
    put_pairs(to + 32, t, 0);
    memset(to + 96, 0, 12);
    for (int group = 0; group < 16; group++) {
        int six = (int)t->scale_multipliers[group] + 32;
        to[96 + group % 8] |= (uint8_t)((six & 15) << group / 8 * 4);
        to[104 + group % 4] |= (uint8_t)(six >> 4 << group / 4 * 2);
    }
    put_f16(to + 108, t->scale_unit);
}

TN_FOLDED void pack_shifted256(const tile *t, uint8_t *to, uint8_t *nibbles) {
    put_f16(to, t->scale_unit);
    put_f16(to + 2, -t->offset_unit);
    for (int i = 0; i < 4; i++) {
        int late_scale = (int)t->scale_multipliers[i + 4], late_offset = (int)t->offset_multipliers[i + 4];
        to[4 + i] = (uint8_t)((int)t->scale_multipliers[i] | late_scale >> 4 << 6);
        to[8 + i] = (uint8_t)((int)t->offset_multipliers[i] | late_offset >> 4 << 6);
        to[12 + i] = (uint8_t)((late_scale & 15) | late_offset << 4);
    }
    for (int i = 0; i < 8; i++)
        put_fields(nibbles + 16 * i, t->quants + i / 2 * 4 + i % 2, 2, 0, 4);
}

TN_FOLDED void pack_Q4_K(const tile *t, uint8_t *to) {
    pack_shifted256(t, to, to + 16);
}

TN_FOLDED void pack_Q5_K(const tile *t, uint8_t *to) {
    put_bits(to + 16, t, 4);
    pack_shifted256(t, to, to + 48);
}

TN_FOLDED void pack_Q6_K(const tile *t, uint8_t *to) {
    for (int i = 0; i < 8; i++)
        put_fields(to + 16 * i, t->quants + i / 4 * 8 + i % 4, 4, 0, 4);
    put_pairs(to + 128, t, 4);
    for (int group = 0; group < 16; group++)
        to[192 + group] = (uint8_t)(int)t->scale_multipliers[group];
    put_f16(to + 208, t->scale_unit);
}

TN_FOLDED void pack_IQ4_XS(const tile *t, uint8_t *to) {
    put_f16(to, t->scale_unit);
    memset(to + 2, 0, 6);
    for (int group = 0; group < 8; group++) {
        int six = (int)t->scale_multipliers[group] + 32;
        to[2 + group / 4] |= (uint8_t)(six >> 4 << group % 4 * 2);
        to[4 + group / 2] |= (uint8_t)((six & 15) << group % 2 * 4);
        put_fields(to + 8 + 16 * group, t->quants + 2 * group, 1, 0, 4);
    }
}

#endif
