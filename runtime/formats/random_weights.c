/* A tensor is cut into runs of 256 elements. A run starts as random bits that depend only on its place in the file,
 * and its scale fields are then overwritten, so that the weights have a mean of 0 and a deviation of about 0.02.
 * No float is ever zero, subnormal or infinite, since those change the speed of arithmetic. */
#include "formats/random_weights.h"

enum { RUN_LENGTH = 256 };

#define DEVIATION 0.02f
#define GOLDEN_RATIO UINT64_C(0x9e3779b97f4a7c15)

/* The deviation of integers that are spread evenly over `levels` values. */
#define SPREAD(levels) ((levels)*0.288675f)

/* SplitMix64. */
static uint64_t next_random(uint64_t *state) {
    uint64_t bits = *state += GOLDEN_RATIO;
    bits = (bits ^ bits >> 30) * UINT64_C(0xbf58476d1ce4e5b9);
    bits = (bits ^ bits >> 27) * UINT64_C(0x94d049bb133111eb);
    return bits ^ bits >> 31;
}

/* `value` is in the normal range of F16. */
static void store_half(uint8_t *to, float value) {
    uint32_t bits;
    memcpy(&bits, &value, sizeof bits);
    uint16_t half = (uint16_t)((bits >> 16 & 0x8000) | ((((bits & 0x7fffffff) + 0x1000) >> 13) - (112 << 10)));
    memcpy(to, &half, sizeof half);
}

/* Within an eighth of `step`. */
static float vary(float step, uint8_t random) {
    return step * (0.875f + (float)random / 1024);
}

/* Adding random bits to the bits of 1.5 * 2^-9 spreads magnitudes over four octaves, with a deviation of 0.0195. */
static void shape_floats(uint64_t *words, size_t count, uint64_t random_bits, uint64_t smallest) {
    for (size_t i = 0; i < count; i++)
        words[i] = (words[i] & random_bits) + smallest;
}

/* Block: F16 scale, quants. A random sign cancels the mean of -1/2 that the quants have. */
static void shape_symmetric(uint8_t *run, size_t bytes, size_t block_bytes, float levels) {
    float step = DEVIATION / SPREAD(levels);
    for (uint8_t *block = run; block < run + bytes; block += block_bytes)
        store_half(block, vary(step, block[0]) * (float)((block[1] & 2) - 1));
}

/* Quantisers never write -128, and kernels that negate a quant rely on it. */
static void shape_q8_0(uint8_t *run, size_t bytes, size_t block_bytes) {
    for (size_t i = 0; i < bytes; i++)
        run[i] = run[i] == 0x80 ? 0 : run[i];
    for (uint8_t *block = run; block < run + bytes; block += block_bytes)
        store_half(block, vary(DEVIATION / SPREAD(255), block[0]));
}

/* Block: F16 scale, F16 minimum, quants. */
static void shape_affine(uint8_t *run, size_t bytes, size_t block_bytes, float levels) {
    float step = DEVIATION / SPREAD(levels);
    for (uint8_t *block = run; block < run + bytes; block += block_bytes) {
        float scale = vary(step, block[0]);
        store_half(block, scale);
        store_half(block + 2, -scale * (levels - 1) / 2);
    }
}

/* Block: F16 scale, F16 scale of the minimums, eight 6-bit sub-scales s and minimums m in 12 bytes, quants.
 *
 *   byte i      s[i], and above it the top two bits of s[i + 4]       for i from 0 to 3
 *   byte i + 4  the same for m
 *   byte i + 8  the low four bits of s[i + 4], and above them those of m[i + 4]
 *
 * Sub-scales lie between `least` and twice that. Each minimum is next to its sub-scale, which centres the quants.
 */
static void shape_affine_k(uint8_t *block, float levels, uint8_t least) {
    float scale = vary(DEVIATION / SPREAD(levels) / (1.5f * (float)least), block[0]);
    store_half(block, scale);
    store_half(block + 2, scale * (levels - 1) / 2);
    uint8_t *packed = block + 4;
    for (int i = 0; i < 4; i++) {
        unsigned first = least | (packed[i] & (least - 1)), second = least | (packed[i + 4] & (least - 1));
        packed[i] = (uint8_t)(first | second >> 4 << 6);
        packed[i + 4] = packed[i] ^ 1;
        packed[i + 8] = (uint8_t)((second & 15) | ((second ^ 1) & 15) << 4);
    }
}

/* Block: 192 bytes of quants, 16 signed sub-scales, F16 scale. Sub-scales of about 12 keep the scale normal. */
static void shape_q6_k(uint8_t *block) {
    uint8_t *sub_scales = block + 192, *scale = sub_scales + 16;
    for (int i = 0; i < 16; i++)
        sub_scales[i] = sub_scales[i] & 0x80 ? (sub_scales[i] & 7) | 0xf0 : (sub_scales[i] & 7) + 9;
    store_half(scale, vary(DEVIATION / SPREAD(64) / 12.7f, scale[0]));
}

/* Block: 16 bytes with a sub-scale and above it a minimum, 64 bytes of quants, F16 scale, F16 scale of the
 * minimums. Sub-scales are from 8 to 15, and each minimum equals its sub-scale. */
static void shape_q2_k(uint8_t *block) {
    for (int i = 0; i < 16; i++)
        block[i] = (uint8_t)(((block[i] & 7) | 8) * 0x11);
    float scale = vary(DEVIATION / 1.118f / 11.7f, block[80]);
    store_half(block + 80, scale);
    store_half(block + 82, scale * 1.5f);
}

/* Block: quants from -4 to 3, sub-scales from -32 to 31, and at byte 108 the F16 scale. */
static void shape_q3_k(uint8_t *block) {
    store_half(block + 108, vary(DEVIATION / 2.345f / 18.5f, block[108]));
}

/* The 16 levels of the IQ4 types are as wide as this many even ones. */
#define IQ4_LEVELS 233.6f

/* Block: F16 scale, the top two bits of eight sub-scales, their low four bits, quants. 32 stands for 0, and
 * sub-scales of 4 and -4 keep the scale normal. */
static void shape_iq4_xs(uint8_t *block) {
    unsigned signs = block[2];
    store_half(block, vary(DEVIATION / SPREAD(IQ4_LEVELS) / 4, block[0]));
    memset(block + 2, 0, 6);
    for (int i = 0; i < 8; i++) {
        unsigned sub_scale = signs >> i & 1 ? 32 - 4 : 32 + 4;
        block[2 + i / 4] |= (uint8_t)(sub_scale >> 4 << 2 * (i % 4));
        block[4 + i / 2] |= (uint8_t)((sub_scale & 15) << 4 * (i % 2));
    }
}

/* Block: an exponent, nibbles whose levels have a deviation of 5.85. Three scales in four are 2^-8, the rest half.
 */
static void shape_mxfp4(uint8_t *run, size_t bytes, size_t block_bytes) {
    for (uint8_t *block = run; block < run + bytes; block += block_bytes)
        block[0] = block[0] % 4 ? 120 : 119;
}

static void make_run(const tn__random_tensor *tensor, tn_type_info type, uint64_t offset, size_t bytes,
                     uint64_t *words) {
    size_t word_count = (bytes + 7) / 8;
    uint64_t state = offset * GOLDEN_RATIO; /* runs take disjoint stretches of one sequence */
    for (size_t i = 0; i < word_count; i++)
        words[i] = next_random(&state);

    uint8_t *run = (uint8_t *)words;
    const uint64_t twice = UINT64_C(0x100000001), four_times = UINT64_C(0x1000100010001);
    switch (tensor->type) {
    case TN_TYPE_F32:
        if (tensor->kind != TN__NEAR_ZERO) /* from 0.97 to 1.06, with either sign */
            shape_floats(words, word_count, 0x000fffff * twice,
                         (tensor->kind == TN__NEAR_ONE ? 0x3f780000 : 0xbf780000) * twice);
        else
            shape_floats(words, word_count, 0x81ffffff * twice, 0x3b400000 * twice);
        break;
    case TN_TYPE_F16:
        shape_floats(words, word_count, 0x8fff * four_times, 0x1a00 * four_times);
        break;
    case TN_TYPE_BF16:
        shape_floats(words, word_count, 0x81ff * four_times, 0x3b40 * four_times);
        break;
    case TN_TYPE_Q8_0:
        shape_q8_0(run, bytes, type.block_bytes);
        break;
    case TN_TYPE_Q4_0:
    case TN_TYPE_Q5_0:
        shape_symmetric(run, bytes, type.block_bytes, tensor->type == TN_TYPE_Q4_0 ? 16 : 32);
        break;
    case TN_TYPE_Q4_1:
    case TN_TYPE_Q5_1:
        shape_affine(run, bytes, type.block_bytes, tensor->type == TN_TYPE_Q4_1 ? 16 : 32);
        break;
    case TN_TYPE_IQ4_NL:
        shape_symmetric(run, bytes, type.block_bytes, IQ4_LEVELS);
        break;
    case TN_TYPE_IQ4_XS:
        shape_iq4_xs(run);
        break;
    case TN_TYPE_Q2_K:
        shape_q2_k(run);
        break;
    case TN_TYPE_Q3_K:
        shape_q3_k(run);
        break;
    case TN_TYPE_Q4_K:
        shape_affine_k(run, 16, 32);
        break;
    case TN_TYPE_Q5_K:
        shape_affine_k(run, 32, 16);
        break;
    case TN_TYPE_Q6_K:
        shape_q6_k(run);
        break;
    case TN_TYPE_MXFP4:
        shape_mxfp4(run, bytes, type.block_bytes);
        break;
    default:
        break;
    }
}

/* Makes the tensor's bytes from `begin` to `end`. */
static void generate_within(const tn__random_tensor *tensor, uint64_t begin, uint64_t end, uint8_t *to) {
    uint64_t words[RUN_LENGTH * sizeof(float) / sizeof(uint64_t)] = {0};
    tn_type_info type = tn_type_describe(tensor->type);
    size_t run_bytes = tn_type_bytes(tensor->type, RUN_LENGTH);
    /* NOLINTNEXTLINE(clang-analyzer-core.DivideZero): a layout holds only known types */
    for (size_t skipped = begin % run_bytes; begin < end; skipped = 0) {
        size_t count = run_bytes - skipped < end - begin ? run_bytes - skipped : end - begin;
        make_run(tensor, type, tensor->offset + begin - skipped, run_bytes, words);
        memcpy(to, (uint8_t *)words + skipped, count);
        to += count;
        begin += count;
    }
}

tn_status tn__random_generate(const tn__file *file, uint64_t offset, uint64_t count, void *to, tn_error *error) {
    (void)error;
    const tn__random_layout *layout = file->generator;
    uint64_t start = offset - file->mapped_bytes, end = start + count, done = start;
    for (uint32_t i = 0; i < layout->count && layout->tensors[i].offset < end; i++) {
        const tn__random_tensor *tensor = &layout->tensors[i];
        uint64_t from = tensor->offset > done ? tensor->offset : done;
        uint64_t until = tensor->offset + tensor->bytes < end ? tensor->offset + tensor->bytes : end;
        if (from >= until)
            continue;
        memset((uint8_t *)to + (done - start), 0, from - done);
        generate_within(tensor, from - tensor->offset, until - tensor->offset, (uint8_t *)to + (from - start));
        done = until;
    }
    memset((uint8_t *)to + (done - start), 0, end - done);
    return TN_OK;
}
