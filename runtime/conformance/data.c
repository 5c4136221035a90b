#include "conformance/data.h"

#include <math.h>
#include <tenon/half.h>

/* A block is random bytes, but for its scales. */
static const struct recipe {
    tn_type type;
    uint32_t scale_at;
    float spread;        /* the root mean square of random quants under a scale of 1 */
    float minimum_ratio; /* of the F16 that follows the scale, which centres the quants; 0 if there is none */
    uint32_t multipliers_at, multiplier_bytes;
} recipes[] = {
    {TN_TYPE_Q4_0, 0, 4.6f, 0, 0, 0},     {TN_TYPE_Q4_1, 0, 4.6f, -7.5f, 0, 0},
    {TN_TYPE_Q5_0, 0, 9.2f, 0, 0, 0},     {TN_TYPE_Q5_1, 0, 9.2f, -15.5f, 0, 0},
    {TN_TYPE_Q8_0, 0, 74, 0, 0, 0},       {TN_TYPE_Q4_K, 0, 260, 7.5f, 4, 12},
    {TN_TYPE_Q5_K, 0, 530, 15.5f, 4, 12}, {TN_TYPE_Q6_K, 208, 1370, 0, 192, 16},
    {TN_TYPE_IQ4_NL, 0, 67, 0, 0, 0},     {TN_TYPE_MXFP4, 0, 5.85f, 0, 0, 0},
    {TN_TYPE_Q2_K, 80, 14, 1.5f, 0, 16},  {TN_TYPE_Q3_K, 108, 43, 0, 96, 12},
    {TN_TYPE_IQ4_XS, 0, 1300, 0, 2, 6},   {TN_TYPE_IQ2_XXS, 0, 53, 0, 0, 0},
    {TN_TYPE_IQ2_XS, 0, 56, 0, 0, 0},     {TN_TYPE_IQ2_S, 0, 56, 0, 0, 0},
    {TN_TYPE_IQ3_XXS, 0, 140, 0, 0, 0},   {TN_TYPE_IQ3_S, 0, 140, 0, 0, 0},
    {TN_TYPE_IQ1_S, 0, 7.3f, 0, 0, 0},    {TN_TYPE_IQ1_M, 0, 7.3f, 0, 0, 0},
    {TN_TYPE_TQ1_0, 52, 0.82f, 0, 0, 0},  {TN_TYPE_TQ2_0, 64, 1.2f, 0, 0, 0},
    {TN_TYPE_Q1_0, 0, 1, 0, 0, 0},        {TN_TYPE_Q2_0, 0, 1.2f, 0, 0, 0},
    {TN_TYPE_NVFP4, 0, 2.9f, 0, 0, 0},    {TN_TYPE_NVFP4_SCALED, 0, 2.9f, 0, 0, 0},
    {TN_TYPE_F8_SCALED, 0, 100, 0, 0, 0},
};

#define ANY_OP 0
#define ANY_TYPE UINT32_MAX
#define BLOCKS (UINT32_MAX - 1)

/* The first row that fits counts. The limits for products are about six deviations of the error that comes of
 * rounding their inputs: to F16 or TF32 for tensor cores, to BF16, or to 8 bits in blocks of up to 256. */
static const struct tolerance {
    tn_op op;
    tn_type type;
    double limit;
    double signs_limit; /* for inputs of one magnitude, which leave only the rounding of weights */
} tolerances[] = {
    {TN_OP_MATMUL, BLOCKS, 3e-2, 4e-3},
    {TN_OP_MATMUL, TN_TYPE_BF16, 1.2e-2, 4e-3},
    {TN_OP_MATMUL, ANY_TYPE, 4e-3, 4e-3},
    {TN_OP_ATTENTION, BLOCKS, 6e-2, 6e-3},
    {TN_OP_ATTENTION, TN_TYPE_BF16, 3e-2, 3e-2},
    {TN_OP_ATTENTION, ANY_TYPE, 6e-3, 6e-3},
    {TN_OP_RMS_NORM, ANY_TYPE, 1e-4, 1e-4},
    {TN_OP_LAYER_NORM, ANY_TYPE, 2e-4, 2e-4},
    {TN_OP_ACTIVATE, ANY_TYPE, 1e-4, 1e-4},
    {TN_OP_ROPE, ANY_TYPE, 2e-4, 2e-4},
    {TN_OP_ROUTE, ANY_TYPE, 1e-5, 1e-5},
    {TN_OP_CAUSAL_CONV, ANY_TYPE, 1e-5, 1e-5},
    {TN_OP_SELECTIVE_SCAN, ANY_TYPE, 1e-4, 1e-4},
    {TN_OP_DELTA_SCAN, ANY_TYPE, 1e-4, 1e-4},
    {TN_OP_COMBINE, ANY_TYPE, 1e-5, 1e-5},
    {TN_OP_SCALE, ANY_TYPE, 1e-5, 1e-5},
    {TN_OP_READ_ROWS, ANY_TYPE, 0, 0},
    {TN_OP_WRITE_ROWS, ANY_TYPE, 0, 0},
    {ANY_OP, ANY_TYPE, 1e-6, 1e-6},
};

/* A leap is the widest step in a block whose elements reach 4, and the limit a last bit of its F16 scales. */
static const tn__rounding roundings[] = {
    {TN_TYPE_F16, 1e-3, 0},     {TN_TYPE_BF16, 8e-3, 0},   {TN_TYPE_Q8_0, 8e-3, 0.04}, {TN_TYPE_Q5_0, 8e-3, 0.25},
    {TN_TYPE_Q5_1, 8e-3, 0.26}, {TN_TYPE_Q4_0, 8e-3, 0.5}, {TN_TYPE_Q4_1, 8e-3, 0.54}, {TN_TYPE_IQ4_NL, 8e-3, 0.76},
};

tn__rounding tn__rounding_of(tn_type type) {
    for (size_t i = 0; i < sizeof roundings / sizeof *roundings; i++)
        if (roundings[i].type == type)
            return roundings[i];
    return (tn__rounding){.type = type};
}

double tn__tolerance(tn_op op, tn_type type, tn__pattern pattern) {
    op = op == TN_OP_ROUTED_MATMUL ? TN_OP_MATMUL : op;
    tn_type family = tn_type_describe(type).block_length > 1 ? BLOCKS : type;
    const struct tolerance *row = tolerances;
    while ((row->op != op && row->op != ANY_OP) ||
           (row->type != type && row->type != family && row->type != ANY_TYPE))
        row++;
    return pattern == TN__SIGNS || pattern == TN__EXTREME ? row->signs_limit : row->limit;
}

/* The high half of a linear congruential generator with Knuth's constants. */
uint32_t tn__random_below(uint64_t *state, uint32_t limit) {
    *state = *state * UINT64_C(6364136223846793005) + UINT64_C(1442695040888963407);
    return (uint32_t)((*state >> 32) * limit >> 32);
}

void tn__shuffle(uint64_t *state, int32_t *to, uint32_t count) {
    for (uint32_t i = 0; i < count; i++) {
        uint32_t other = tn__random_below(state, i + 1);
        to[i] = other == i ? 0 : to[other];
        to[other] = (int32_t)i;
    }
}

static float make_real(uint64_t *state, tn__pattern pattern, uint64_t row) {
    float even = ((float)tn__random_below(state, 1u << 24) / (1u << 23) - 1) * 1.7320508f;
    switch (pattern) {
    case TN__SIGNS:
        return even < 0 ? -1 : 1;
    case TN__SCALED_SIGNS:
        return (even < 0 ? -0.25f : 0.25f) * (float)(2 + row % 11);
    case TN__EXTREME:
        return row % 2 ? -1 : 1;
    case TN__WIDE:
        return even * even * even * 38;
    case TN__TINY:
        return row % 3 == 2 ? 0 : even * 1e-3f;
    case TN__SHIFTED:
        return even + 50;
    case TN__COARSE:
        return roundf(even * 2) / 2;
    case TN__RATES:
        return -0.3f * expf(2 * even);
    case TN__STALE:
        return even < 0 ? NAN : INFINITY;
    default:
        return even;
    }
}

/* Towards zero. These floats are the top bits of an F16 that is 256 times smaller. */
static uint8_t narrow_e4m3(float value) {
    return (uint8_t)((value < 0) << 7 | tn_f32_to_f16(fminf(fabsf(value), 448) / 256) >> 7);
}

/* False if the type's scale is a plain F16. */
static bool set_odd_scale(uint64_t *state, tn_type type, float scale, uint8_t *block) {
    switch (type) {
    case TN_TYPE_MXFP4:
        block[0] = (uint8_t)(128 + ilogbf(scale) + (int)tn__random_below(state, 2));
        return true;
    case TN_TYPE_NVFP4:
        for (int i = 0; i < 4; i++)
            block[i] = (uint8_t)(narrow_e4m3(scale) + tn__random_below(state, 3));
        return true;
    case TN_TYPE_NVFP4_SCALED:
        memcpy(block, &(float){scale / 100}, sizeof scale);
        for (int i = 0; i < 4; i++)
            block[4 + i] = narrow_e4m3((float)(30 + tn__random_below(state, 140)));
        return true;
    case TN_TYPE_F8_SCALED:
        memcpy(block, &scale, sizeof scale);
        for (int i = 4; i < 36; i++)
            block[i] -= (block[i] & 127) == 127; /* no NaN */
        return true;
    case TN_TYPE_IQ1_M:
        for (int i = 0; i < 4; i++)
            block[49 + 2 * i] = (uint8_t)((block[49 + 2 * i] & 15) | tn_f32_to_f16(scale) >> 4 * i << 4);
        return true;
    default:
        return false;
    }
}

static void make_block(uint64_t *state, const struct recipe *recipe, bool extreme, float magnitude, uint64_t row,
                       uint8_t *block) {
    static const uint8_t ends[] = {0xff, 0x00, 0x7f, 0x80}, multiplier_ends[] = {0xff, 0x7f, 0x80};
    for (uint32_t i = 0; i < tn_type_describe(recipe->type).block_bytes; i++)
        block[i] = extreme ? ends[row % 4] : (uint8_t)tn__random_below(state, 256);
    if (extreme)
        memset(block + recipe->multipliers_at, multiplier_ends[row / 4 % 3], recipe->multiplier_bytes);
    float scale = magnitude / recipe->spread * (0.75f + (float)tn__random_below(state, 512) / 1024);
    if (set_odd_scale(state, recipe->type, scale, block))
        return;
    if (!extreme && recipe->minimum_ratio == 0 && tn__random_below(state, 2))
        scale = -scale;
    uint16_t halves[] = {tn_f32_to_f16(scale), tn_f32_to_f16(scale * recipe->minimum_ratio)};
    memcpy(block + recipe->scale_at, halves, recipe->minimum_ratio == 0 ? 2 : 4);
}

bool tn__fill_rows(uint64_t *state, tn_type type, tn__pattern pattern, float magnitude, uint64_t rows,
                   uint64_t width, void *to) {
    const struct recipe *recipe = NULL;
    for (size_t i = 0; i < sizeof recipes / sizeof *recipes; i++)
        if (recipes[i].type == type)
            recipe = &recipes[i];
    if (!recipe && type != TN_TYPE_F32 && type != TN_TYPE_F16 && type != TN_TYPE_BF16 && type != TN_TYPE_F8_E4M3)
        return false;
    tn_type_info info = tn_type_describe(type);
    uint8_t *at = to;
    for (uint64_t row = 0; row < rows; row++) {
        for (uint64_t i = 0; i < width; i += info.block_length, at += info.block_bytes) {
            if (recipe) {
                make_block(state, recipe, pattern == TN__EXTREME, magnitude, row, at);
                continue;
            }
            float real = make_real(state, pattern, row) * magnitude;
            if (type == TN_TYPE_F32)
                memcpy(at, &real, sizeof real);
            else if (type == TN_TYPE_F8_E4M3)
                *at = narrow_e4m3(real);
            else
                memcpy(at, &(uint16_t){type == TN_TYPE_F16 ? tn_f32_to_f16(real) : tn_f32_to_bf16(real)}, 2);
        }
    }
    return true;
}
