#include <tenon/half.h>
#include <tenon/sdk/blocks.h>

static inline uint16_t load16(const uint8_t *at) {
    uint16_t bits;
    memcpy(&bits, at, sizeof bits);
    return bits;
}

static inline float load_f16(const uint8_t *at) {
    return tn_f16_to_f32(load16(at));
}

static inline void block_F16(const uint8_t *restrict block, float *restrict to) {
    *to = load_f16(block);
}

static inline void block_BF16(const uint8_t *restrict block, float *restrict to) {
    *to = tn_bf16_to_f32(load16(block));
}

/* The blocks of 32 with 4 or 5 bits. Byte i of `nibbles` holds element i low and element i + 16 high. Bit i of the
 * four bytes `fifths`, where there are any, is worth 16 in element i. */
static inline void unpack32(const uint8_t *restrict nibbles, const uint8_t *restrict fifths, uint8_t *restrict to) {
    for (int i = 0; i < 16; i++) {
        to[i] = nibbles[i] & 15;
        to[i + 16] = nibbles[i] >> 4;
    }
    for (int i = 0; fifths && i < 32; i++)
        to[i] |= (uint8_t)((fifths[i / 8] >> i % 8 & 1) << 4);
}

static inline void centred32(const uint8_t *nibbles, const uint8_t *fifths, float scale, float *restrict to) {
    uint8_t quants[32];
    unpack32(nibbles, fifths, quants);
    for (int i = 0; i < 32; i++)
        to[i] = scale * (float)(quants[i] - (fifths ? 16 : 8));
}

static inline void shifted32(const uint8_t *nibbles, const uint8_t *fifths, float scale, float minimum,
                             float *restrict to) {
    uint8_t quants[32];
    unpack32(nibbles, fifths, quants);
    for (int i = 0; i < 32; i++)
        to[i] = scale * (float)quants[i] + minimum;
}

/* scale:2 nibbles:16 */
static inline void block_Q4_0(const uint8_t *block, float *to) {
    centred32(block + 2, NULL, load_f16(block), to);
}

/* scale:2 minimum:2 nibbles:16 */
static inline void block_Q4_1(const uint8_t *block, float *to) {
    shifted32(block + 4, NULL, load_f16(block), load_f16(block + 2), to);
}

/* scale:2 fifths:4 nibbles:16 */
static inline void block_Q5_0(const uint8_t *block, float *to) {
    centred32(block + 6, block + 2, load_f16(block), to);
}

/* scale:2 minimum:2 fifths:4 nibbles:16 */
static inline void block_Q5_1(const uint8_t *block, float *to) {
    shifted32(block + 8, block + 4, load_f16(block), load_f16(block + 2), to);
}

/* scale:2 signed bytes:32 */
static inline void block_Q8_0(const uint8_t *restrict block, float *restrict to) {
    float scale = load_f16(block);
    for (int i = 0; i < 32; i++)
        to[i] = scale * (float)(int8_t)block[2 + i];
}

const int8_t tn_iq4_levels[16] = {-127, -104, -83, -65, -49, -35, -22, -10, 1, 13, 25, 38, 53, 69, 89, 113};

/* scale:2 nibbles:16, each of which picks a level */
static inline void block_IQ4_NL(const uint8_t *restrict block, float *restrict to) {
    uint8_t quants[32];
    unpack32(block + 2, NULL, quants);
    float scale = load_f16(block);
    for (int i = 0; i < 32; i++)
        to[i] = scale * (float)tn_iq4_levels[quants[i]];
}

static const int8_t fp4_levels[16] = {0, 1, 2, 3, 4, 6, 8, 12, 0, -1, -2, -3, -4, -6, -8, -12};

/* exponent:1 nibbles:16. The levels are doubled, so the scale is half of 2^(exponent - 127). */
static inline void block_MXFP4(const uint8_t *restrict block, float *restrict to) {
    uint8_t quants[32];
    unpack32(block + 1, NULL, quants);
    uint32_t bits = block[0] < 2 ? 0x00200000u << block[0] : (block[0] - 1u) << 23;
    float scale;
    memcpy(&scale, &bits, sizeof scale);
    for (int i = 0; i < 32; i++)
        to[i] = scale * (float)fp4_levels[quants[i]];
}

/* Eight groups of 32, each with a 6-bit multiplier for the scale and one for the minimum. Those of groups 0 to 3
 * are the low 6 bits of bytes 0-3 and 4-7 of `sixes`; those of groups 4 to 7 are the nibbles of bytes 8-11 below
 * the top 2 bits of those same bytes. Groups 2j and 2j + 1 share 32 bytes of nibbles, and bit g of fifths[i]
 * belongs to element i of group g. */
static inline void shifted256(const uint8_t *restrict block, const uint8_t *restrict fifths,
                              const uint8_t *restrict nibbles, float *restrict to) {
    const uint8_t *sixes = block + 4;
    for (int group = 0; group < 8; group++) {
        const uint8_t *at = sixes + group % 4;
        int scale_six = group < 4 ? at[0] & 63 : (at[8] & 15) | at[0] >> 6 << 4;
        int minimum_six = group < 4 ? at[4] & 63 : at[8] >> 4 | at[4] >> 6 << 4;
        float scale = load_f16(block) * (float)scale_six, minimum = load_f16(block + 2) * (float)minimum_six;
        for (int i = 0; i < 32; i++) {
            int quant = nibbles[group / 2 * 32 + i] >> group % 2 * 4 & 15;
            if (fifths)
                quant |= (fifths[i] >> group & 1) << 4;
            to[group * 32 + i] = scale * (float)quant - minimum;
        }
    }
}

/* scale:2 minimum:2 sixes:12 nibbles:128 */
static inline void block_Q4_K(const uint8_t *block, float *to) {
    shifted256(block, NULL, block + 16, to);
}

/* scale:2 minimum:2 sixes:12 fifths:32 nibbles:128 */
static inline void block_Q5_K(const uint8_t *block, float *to) {
    shifted256(block, block + 16, block + 48, to);
}

/* nibbles:128 pairs:64 signed multipliers:16 scale:2. Each half of the block is four runs of 32, with 64 bytes of
 * nibbles (runs 0 and 1 low, 2 and 3 high) and 32 bytes that hold the top two bits of all four. */
static inline void block_Q6_K(const uint8_t *restrict block, float *restrict to) {
    for (int group = 0; group < 16; group++) {
        int half = group / 8, run = group / 2 % 4, first = group % 2 * 16;
        const uint8_t *nibbles = block + half * 64 + run % 2 * 32 + first, *pairs = block + 128 + half * 32 + first;
        float scale = load_f16(block + 208) * (float)(int8_t)block[192 + group];
        for (int i = 0; i < 16; i++)
            to[group * 16 + i] =
                scale * (float)(((nibbles[i] >> run / 2 * 4 & 15) | (pairs[i] >> run * 2 & 3) << 4) - 32);
    }
}

#define DECODED_TYPES(X)                                                                                           \
    X(F16) X(BF16) X(Q4_0) X(Q4_1) X(Q5_0) X(Q5_1) X(Q8_0) X(Q4_K) X(Q5_K) X(Q6_K) X(IQ4_NL) X(MXFP4)

#define DEFINE_DECODER(name)                                                                                       \
    static void decode_##name(const void *from, float *to, size_t count) {                                         \
        tn_type_info info = tn_type_describe(TN_TYPE_##name);                                                      \
        for (size_t i = 0; i < count / info.block_length; i++)                                                     \
            block_##name((const uint8_t *)from + i * info.block_bytes, to + i * info.block_length);                \
    }
DECODED_TYPES(DEFINE_DECODER)

static void decode_F32(const void *from, float *to, size_t count) {
    memcpy(to, from, count * sizeof *to);
}

tn_decode_fn tn_decoder(tn_type type) {
    switch (type) {
#define DECODER_CASE(name)                                                                                         \
    case TN_TYPE_##name:                                                                                           \
        return decode_##name;
        DECODER_CASE(F32)
        DECODED_TYPES(DECODER_CASE)
    default:
        return NULL;
    }
}
