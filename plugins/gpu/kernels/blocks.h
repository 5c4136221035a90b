/* Reading the types, eight elements at a time, and arithmetic that several kernels share. The SDK's layouts/ draws
 * the blocks. A load is never wider than the alignment that the size of a block leaves. */

FUNCTION ulong row_bytes(uint type, uint width) {
    switch (type) {
#define ROW_BYTES_CASE(name, number, length, bytes)                                                                \
    case number:                                                                                                   \
        return (ulong)(width / length) * bytes;
        GPU_TYPES(ROW_BYTES_CASE)
    }
    return 0;
}

FUNCTION uint load16(const GLOBAL uchar *at) {
    return *(const GLOBAL ushort *)at;
}

FUNCTION uint load32(const GLOBAL uchar *at, const uint alignment) {
    return alignment >= 4   ? *(const GLOBAL uint *)at
           : alignment == 2 ? load16(at) | load16(at + 2) << 16
                            : at[0] | at[1] << 8 | at[2] << 16 | (uint)at[3] << 24;
}

/* Eight whole numbers, a byte each. */
typedef struct octet {
    uint low, high;
} octet;

/* The bits `mask << shift` of each of eight bytes. */
FUNCTION octet load_fields(const GLOBAL uchar *at, const uint alignment, uint shift, uint mask) {
    octet fields = {load32(at, alignment) >> shift & mask * 0x01010101u,
                    load32(at + 4, alignment) >> shift & mask * 0x01010101u};
    return fields;
}

FUNCTION octet above_nibbles(octet nibbles, octet upper) {
    octet joined = {nibbles.low | upper.low << 4, nibbles.high | upper.high << 4};
    return joined;
}

/* Each bit of a byte. */
FUNCTION octet spread_bits(uint bits) {
    octet spread = {(bits & 15) * 0x00204081u & 0x01010101u, (bits >> 4) * 0x00204081u & 0x01010101u};
    return spread;
}

/* From element `at` of a block of 32, whose nibbles follow its fifth bits if it has those. */
FUNCTION octet load_nibbles(const GLOBAL uchar *nibbles, const uint alignment, uint at, const bool has_fifths) {
    octet quants = load_fields(nibbles + at % 16, alignment, at / 16 * 4, 15);
    if (!has_fifths)
        return quants;
    return above_nibbles(quants, spread_bits((nibbles - 4)[at / 8]));
}

FUNCTION uint octet_at(octet quants, int i) {
    return (i < 4 ? quants.low : quants.high) >> i % 4 * 8 & 255;
}

/* The 6-bit multipliers of a group of Q4_K or Q5_K: the scale's, and a byte higher the minimum's. */
FUNCTION uint load_sixes(const GLOBAL uchar *block, uint group) {
    uint shift = group % 4 * 8, scales = load32(block + 4, 4) >> shift, minimums = load32(block + 8, 4) >> shift;
    uint nibbles = load32(block + 12, 4) >> shift;
    return group < 4 ? (scales & 63) | (minimums & 63) << 8
                     : (nibbles & 15) | (scales >> 2 & 48) | ((nibbles >> 4 & 15) | (minimums >> 2 & 48)) << 8;
}

/* Elements of a block type, as scale * (quant - middle) + minimum. */
typedef struct quantized {
    octet quants;
    float scale, middle, minimum;
} quantized;

FUNCTION int iq4_level(uint nibble) {
    ulong levels = nibble < 8 ? 0xf6eaddcfbfad9881ul : 0x7159453526190d01ul;
    return (signed char)(levels >> nibble % 8 * 8);
}

/* Twice the value of an E2M1 float. */
FUNCTION int fp4_level(uint nibble) {
    int magnitude = 0xc8643210u >> nibble % 8 * 4 & 15;
    return nibble < 8 ? magnitude : -magnitude;
}

/* Turns nibbles into the levels that they pick, plus 128. */
FUNCTION octet look_up_levels(const uint type, octet nibbles) {
    octet levels = {0, 0};
    UNROLL for (int i = 0; i < 4; i++) {
        uint low = octet_at(nibbles, i), high = octet_at(nibbles, i + 4);
        levels.low |= (uint)(128 + (type == GPU_IQ4_NL ? iq4_level(low) : fp4_level(low))) << i * 8;
        levels.high |= (uint)(128 + (type == GPU_IQ4_NL ? iq4_level(high) : fp4_level(high))) << i * 8;
    }
    return levels;
}

/* `at` is a multiple of 8. */
FUNCTION quantized load_quantized(const uint type, const GLOBAL uchar *row, uint at) {
    bool is_long = type == GPU_Q4_K || type == GPU_Q5_K || type == GPU_Q6_K;
    const GLOBAL uchar *block = row + row_bytes(type, at);
    at %= is_long ? 256 : 32;
    quantized found = {{0, 0}, 0, 0, 0};
    switch (type) {
    case GPU_Q4_0:
    case GPU_Q5_0:
        found.quants = load_nibbles(block + (type == GPU_Q5_0 ? 6 : 2), 2, at, type == GPU_Q5_0);
        found.scale = half_to_float(load16(block));
        found.middle = type == GPU_Q5_0 ? 16 : 8;
        break;
    case GPU_Q4_1:
    case GPU_Q5_1:
        found.quants = load_nibbles(block + (type == GPU_Q5_1 ? 8 : 4), 4, at, type == GPU_Q5_1);
        found.scale = half_to_float(load32(block, 4));
        found.minimum = half_to_float(load32(block, 4) >> 16);
        break;
    case GPU_Q8_0:
        found.quants.low = load32(block + 2 + at, 2) ^ 0x80808080u;
        found.quants.high = load32(block + 6 + at, 2) ^ 0x80808080u;
        found.scale = half_to_float(load16(block));
        found.middle = 128;
        break;
    case GPU_IQ4_NL:
        found.quants = look_up_levels(GPU_IQ4_NL, load_nibbles(block + 2, 2, at, false));
        found.scale = half_to_float(load16(block));
        found.middle = 128;
        break;
    case GPU_MXFP4:
        found.quants = look_up_levels(GPU_MXFP4, load_nibbles(block + 1, 1, at, false));
        found.scale = as_float(block[0] < 2 ? 0x00200000u << block[0] : (uint)(block[0] - 1) << 23);
        found.middle = 128;
        break;
    case GPU_Q4_K:
    case GPU_Q5_K: {
        uint group = at / 32, sixes = load_sixes(block, group), halves = load32(block, 4);
        found.quants =
            load_fields(block + (type == GPU_Q5_K ? 48 : 16) + group / 2 * 32 + at % 32, 4, group % 2 * 4, 15);
        if (type == GPU_Q5_K)
            found.quants = above_nibbles(found.quants, load_fields(block + 16 + at % 32, 4, group, 1));
        found.scale = half_to_float(halves) * (float)(sixes & 255);
        found.minimum = -half_to_float(halves >> 16) * (float)(sixes >> 8);
        break;
    }
    case GPU_Q6_K:
        found.quants = above_nibbles(load_fields(block + at / 128 * 64 + at % 64, 2, at / 64 % 2 * 4, 15),
                                     load_fields(block + 128 + at / 128 * 32 + at % 32, 2, at / 32 % 4 * 2, 3));
        found.scale = half_to_float(load16(block + 208)) * (float)(signed char)block[192 + at / 16];
        found.middle = 32;
        break;
    }
    return found;
}

FUNCTION void expand(quantized found, float *to) {
    float offset = found.minimum - found.middle * found.scale;
    UNROLL for (int i = 0; i < 8; i++) {
        to[i] = fma(found.scale, (float)octet_at(found.quants, i), offset);
    }
}

FUNCTION float widen(const uint type, uint bits) {
    return type == GPU_F16 ? half_to_float(bits) : as_float(bits << 16);
}

/* Elements `at` to `at + 8` of a row of `width`, with zeros past its end. `at` is a multiple of 8, and inside it.
 */
FUNCTION void load_octet(const uint type, const GLOBAL uchar *row, uint width, uint at, float *to) {
    if (type != GPU_F32 && type != GPU_F16 && type != GPU_BF16) {
        expand(load_quantized(type, row, at), to);
    } else if (width % 8) {
        UNROLL for (uint i = 0; i < 8; i++) {
            to[i] = at + i >= width   ? 0
                    : type == GPU_F32 ? ((const GLOBAL float *)row)[at + i]
                                      : widen(type, ((const GLOBAL ushort *)row)[at + i]);
        }
    } else if (type == GPU_F32) {
        float4 low = ((const GLOBAL float4 *)row)[at / 4], high = ((const GLOBAL float4 *)row)[at / 4 + 1];
        to[0] = low.x, to[1] = low.y, to[2] = low.z, to[3] = low.w;
        to[4] = high.x, to[5] = high.y, to[6] = high.z, to[7] = high.w;
    } else {
        uint4 packed = ((const GLOBAL uint4 *)row)[at / 8];
        uint pairs[4] = {packed.x, packed.y, packed.z, packed.w};
        UNROLL for (int i = 0; i < 8; i++) {
            to[i] = widen(type, pairs[i / 2] >> i % 2 * 16);
        }
    }
}

FUNCTION void load_floats(const GLOBAL float *row, uint width, uint at, float *to) {
    load_octet(GPU_F32, (const GLOBAL uchar *)row, width, at, to);
}

FUNCTION float activate(uint activation, float x) {
    if (activation == GPU_NO_ACTIVATION)
        return x;
    if (activation == GPU_RELU_SQUARED)
        return x < 0 ? 0 : x * x;
    if (activation == GPU_SIGMOID)
        return 1 / (1 + exp(-x));
    if (activation == GPU_GELU_ERF)
        return 0.5f * x * (1 + erf(x * 0.70710678f));
    /* 1 + tanh(y) is 2 / (1 + exp(-2y)). */
    return x / (1 + exp(activation == GPU_SILU ? -x : -1.59576912f * x * fma(0.044715f * x, x, 1.0f)));
}

/* Of one product's biases, where each expert has `rows`. One that does not exist has none. */
FUNCTION float bias_of(const GLOBAL float *biases, uint expert, uint expert_count, uint rows, uint row) {
    return biases && expert < expert_count ? biases[(ulong)expert * rows + row] : 0;
}

FUNCTION float hold_under(float cap, float x) {
    return cap > 0 ? cap * tanh(x / cap) : x;
}

/* The last row of a table of sequences that begins at or before the token, which passes over empty ones. */
FUNCTION const GLOBAL int *sequence_of(const GLOBAL int *sequences, uint columns, uint count, uint token) {
    uint low = 0;
    while (count - low > 1) {
        uint middle = (low + count) / 2;
        if ((uint)sequences[middle * columns] <= token)
            low = middle;
        else
            count = middle;
    }
    return sequences + low * columns;
}

/* Consecutive queries of one sequence on one cache head, numbered token * group + head in the group. */
typedef struct query_tile {
    uint first, count, first_page;
} query_tile;

/* The tiles of sequence s begin at number (its first query) / length + s, which leaves room for all of them. So
 * there are token_count * group / length + sequence_count, and some hold no query. */
FUNCTION query_tile find_queries(const GLOBAL uint *sequences, uint sequence_count, uint token_count, uint group,
                                 uint length, uint tile) {
    uint low = 0;
    for (uint high = sequence_count; high - low > 1;) {
        uint middle = (low + high) / 2;
        if (sequences[3 * middle] * group / length + middle <= tile)
            low = middle;
        else
            high = middle;
    }
    uint first = sequences[3 * low] * group,
         end = min(sequences[3 * low] + sequences[3 * low + 1], token_count) * group;
    first += (tile - first / length - low) * length;
    query_tile found = {first, first < end ? min(end - first, length) : 0, sequences[3 * low + 2]};
    return found;
}

/* Among the rows of [tokens * query heads][head size]. */
FUNCTION ulong query_row(uint query, uint group, uint head, uint head_count) {
    return ((ulong)(query / group) * head_count + head) * group + query % group;
}
