/* Rounding rows to the types that a state may have. A block's scale comes from its extremes, with no search, so
 * that a device can do the same as it stores a token. layouts/ describes the blocks. */
#include <math.h>
#include <stdbool.h>
#include <tenon/half.h>
#include <tenon/sdk/blocks.h>

static inline uint8_t *store_f16(uint8_t *to, float value) {
    memcpy(to, &(uint16_t){tn_f32_to_f16(value)}, 2);
    return to + 2;
}

/* With its sign; the first among equals. */
static inline float extreme(const float *x) {
    float found = 0;
    for (int i = 0; i < 32; i++)
        found = fabsf(x[i]) > fabsf(found) ? x[i] : found;
    return found;
}

static inline float inverse(float scale) {
    return scale != 0 ? 1 / scale : 0;
}

/* NaN gives 0. */
static inline uint8_t whole_up_to(float value, int most) {
    return (uint8_t)(value >= (float)most ? most : value > 0 ? (int)value : 0);
}

static inline void pack32(const uint8_t *quants, bool has_fifths, uint8_t *to) {
    if (has_fifths) {
        uint32_t fifths = 0;
        for (int i = 0; i < 32; i++)
            fifths |= (uint32_t)(quants[i] >> 4) << i;
        memcpy(to, &fifths, sizeof fifths);
        to += sizeof fifths;
    }
    for (int i = 0; i < 16; i++)
        to[i] = (uint8_t)((quants[i] & 15) | quants[i + 16] << 4);
}

static inline void centred32(const float *x, int middle, uint8_t *block) {
    float scale = extreme(x) / (float)-middle, factor = inverse(scale);
    uint8_t quants[32];
    for (int i = 0; i < 32; i++)
        quants[i] = whole_up_to(x[i] * factor + ((float)middle + 0.5f), 2 * middle - 1);
    pack32(quants, middle == 16, store_f16(block, scale));
}

static inline void shifted32(const float *x, int most, uint8_t *block) {
    float low = x[0], high = x[0];
    for (int i = 1; i < 32; i++) {
        low = x[i] < low ? x[i] : low;
        high = x[i] > high ? x[i] : high;
    }
    float scale = (high - low) / (float)most, factor = inverse(scale);
    uint8_t quants[32];
    for (int i = 0; i < 32; i++)
        quants[i] = whole_up_to((x[i] - low) * factor + 0.5f, most);
    pack32(quants, most == 31, store_f16(store_f16(block, scale), low));
}

static inline void block_Q4_0(const float *x, uint8_t *block) {
    centred32(x, 8, block);
}

static inline void block_Q5_0(const float *x, uint8_t *block) {
    centred32(x, 16, block);
}

static inline void block_Q4_1(const float *x, uint8_t *block) {
    shifted32(x, 15, block);
}

static inline void block_Q5_1(const float *x, uint8_t *block) {
    shifted32(x, 31, block);
}

static inline void block_Q8_0(const float *x, uint8_t *block) {
    float scale = fabsf(extreme(x)) / 127, factor = inverse(scale);
    uint8_t *quants = store_f16(block, scale);
    for (int i = 0; i < 32; i++)
        quants[i] = (uint8_t)(whole_up_to(roundf(x[i] * factor) + 127, 254) - 127);
}

static inline void block_IQ4_NL(const float *x, uint8_t *block) {
    float scale = extreme(x) / (float)tn_iq4_levels[0], factor = inverse(scale);
    uint8_t quants[32] = {0};
    for (int level = 1; level < 16; level++)
        for (int i = 0; i < 32; i++)
            quants[i] += 2 * (x[i] * factor) > (float)(tn_iq4_levels[level - 1] + tn_iq4_levels[level]);
    pack32(quants, false, store_f16(block, scale));
}

static inline void block_F32(const float *x, uint8_t *block) {
    memcpy(block, x, sizeof *x);
}

static inline void block_F16(const float *x, uint8_t *block) {
    store_f16(block, *x);
}

static inline void block_BF16(const float *x, uint8_t *block) {
    memcpy(block, &(uint16_t){tn_f32_to_bf16(*x)}, 2);
}

#define ENCODED_TYPES(X) X(F32) X(F16) X(BF16) X(Q4_0) X(Q4_1) X(Q5_0) X(Q5_1) X(Q8_0) X(IQ4_NL)

#define DEFINE_ENCODER(name)                                                                                       \
    static void encode_##name(const float *from, void *to, size_t count) {                                         \
        tn_type_info info = tn_type_describe(TN_TYPE_##name);                                                      \
        for (size_t i = 0; i < count / info.block_length; i++)                                                     \
            block_##name(from + i * info.block_length, (uint8_t *)to + i * info.block_bytes);                      \
    }
ENCODED_TYPES(DEFINE_ENCODER)

tn_encode_fn tn_encoder(tn_type type) {
    switch (type) {
#define ENCODER_CASE(name)                                                                                         \
    case TN_TYPE_##name:                                                                                           \
        return encode_##name;
        ENCODED_TYPES(ENCODER_CASE)
    default:
        return NULL;
    }
}
