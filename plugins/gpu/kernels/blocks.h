/* Reading the types, eight elements at a time, and arithmetic that several kernels share. The SDK's layouts/ draws
 * the blocks. A load is never wider than the alignment that the size of a block leaves. */

#define LENGTH_IF(name, number, length, bytes) type == number ? length:
#define BYTES_IF(name, number, length, bytes) type == number ? bytes:

FUNCTION uint block_length(uint type) {
    return GPU_TYPES(LENGTH_IF) 1;
}

FUNCTION uint block_bytes(uint type) {
    return GPU_TYPES(BYTES_IF) 0;
}

FUNCTION ulong row_bytes(uint type, uint width) {
    switch (type) {
#define ROW_BYTES_CASE(name, number, length, bytes)                                                                \
    case number:                                                                                                   \
        return ulong(width / length) * bytes;
        GPU_TYPES(ROW_BYTES_CASE)
    }
    return 0;
}

FUNCTION uint load32(address at, const uint alignment) {
    return alignment >= 4   ? ELEMENT(uint, at, 0)
           : alignment == 2 ? load16(at) | load16(at + 2) << 16
                            : load8(at) | load8(at + 1) << 8 | load8(at + 2) << 16 | load8(at + 3) << 24;
}

FUNCTION int signed_byte(uint bits) {
    return int(bits << 24) >> 24;
}

/* A block is a body, of a multiple of 16 bytes, and a head with the rest, which comes first but in Q6_K. A row
 * whose blocks are APART has all the bodies, then all the heads, then padding to a multiple of 16 bytes. */
typedef struct block_parts {
    address head, body;
} block_parts;

FUNCTION block_parts find_block(const uint type, const bool apart, address row, uint width, uint at) {
    uint head_bytes = block_bytes(type) % 16, body_bytes = block_bytes(type) - head_bytes;
    address block = row + row_bytes(type, at);
    block_parts found = {block + (type == GPU_Q6_K ? body_bytes : 0), block + (type == GPU_Q6_K ? 0 : head_bytes)};
    if (apart) {
        found.body = row + at / block_length(type) * body_bytes;
        found.head = row + (width / block_length(type) * body_bytes + at / block_length(type) * head_bytes);
    }
    return found;
}

/* Eight whole numbers, a byte each. */
typedef struct octet {
    uint low, high;
} octet;

/* The bits `mask << shift` of each of eight bytes. */
FUNCTION octet load_fields(address at, const uint alignment, uint shift, uint mask) {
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

/* From element `at` of a block of 32. */
FUNCTION octet load_nibbles(address nibbles, const uint alignment, uint at) {
    return load_fields(nibbles + at % 16, alignment, at / 16 * 4, 15);
}

FUNCTION uint octet_at(octet quants, int i) {
    return (i < 4 ? quants.low : quants.high) >> i % 4 * 8 & 255;
}

/* The 6-bit multipliers of a group of Q4_K or Q5_K: the scale's, and a byte higher the minimum's. */
FUNCTION uint unpack_sixes(uint scales, uint minimums, uint nibbles, uint group) {
    uint shift = group % 4 * 8;
    scales >>= shift, minimums >>= shift, nibbles >>= shift;
    return group < 4 ? (scales & 63) | (minimums & 63) << 8
                     : (nibbles & 15) | (scales >> 2 & 48) | ((nibbles >> 4 & 15) | (minimums >> 2 & 48)) << 8;
}

FUNCTION uint load_sixes(address block, uint group) {
    return unpack_sixes(load32(block + 4, 4), load32(block + 8, 4), load32(block + 12, 4), group);
}

/* Elements of a block type, as scale * (quant - middle) + minimum. */
typedef struct quantized {
    octet quants;
    float scale, middle, minimum;
} quantized;

FUNCTION int iq4_level(uint nibble) {
    uint levels = nibble < 8 ? (nibble < 4 ? 0xbfad9881u : 0xf6eaddcfu) : (nibble < 12 ? 0x26190d01u : 0x71594535u);
    return signed_byte(levels >> nibble % 4 * 8);
}

/* Turns four nibbles into the levels that they pick, plus 128. Those of MXFP4 are twice the E2M1 floats. */
FUNCTION uint look_up_four(const uint type, uint nibbles) {
    uint levels = 0;
    if (type == GPU_IQ4_NL) {
        UNROLL for (uint i = 0; i < 32; i += 8) {
            levels |= uint(128 + iq4_level(nibbles >> i & 15)) << i;
        }
        return levels;
    }
    levels = nibbles & 0x07070707u;
    levels += (nibbles & (nibbles >> 2 & 0x01010101u) * 3) + ((levels + 0x01010101u) >> 2 & 0x02020202u);
    return 0x80808080u + levels - 2 * (levels & (nibbles >> 3 & 0x01010101u) * 255);
}

FUNCTION octet look_up_levels(const uint type, octet nibbles) {
    octet levels = {look_up_four(type, nibbles.low), look_up_four(type, nibbles.high)};
    return levels;
}

/* Half of MXFP4's power of two. */
FUNCTION float widen_e8m0(uint exponent) {
    return as_float(exponent < 2 ? 0x00200000u << exponent : (exponent - 1) << 23);
}

/* `at` is a multiple of 8. */
FUNCTION quantized load_quantized(const uint type, block_parts block, uint at) {
    address head = block.head, body = block.body;
    at %= type == GPU_Q4_K || type == GPU_Q5_K || type == GPU_Q6_K ? 256 : 32;
    quantized found = {{0, 0}, 0, 0, 0};
    switch (type) {
    case GPU_Q4_0:
    case GPU_Q5_0:
        found.quants = load_nibbles(body, 2, at);
        if (type == GPU_Q5_0)
            found.quants = above_nibbles(found.quants, spread_bits(load8(head + 2 + at / 8)));
        found.scale = half_to_float(load16(head));
        found.middle = type == GPU_Q5_0 ? 16 : 8;
        break;
    case GPU_Q4_1:
    case GPU_Q5_1:
        found.quants = load_nibbles(body, 4, at);
        if (type == GPU_Q5_1)
            found.quants = above_nibbles(found.quants, spread_bits(load8(head + 4 + at / 8)));
        found.scale = half_to_float(load32(head, 4));
        found.minimum = half_to_float(load32(head, 4) >> 16);
        break;
    case GPU_Q8_0:
        found.quants.low = load32(body + at, 2) ^ 0x80808080u;
        found.quants.high = load32(body + 4 + at, 2) ^ 0x80808080u;
        found.scale = half_to_float(load16(head));
        found.middle = 128;
        break;
    case GPU_IQ4_NL:
        found.quants = look_up_levels(GPU_IQ4_NL, load_nibbles(body, 2, at));
        found.scale = half_to_float(load16(head));
        found.middle = 128;
        break;
    case GPU_MXFP4:
        found.quants = look_up_levels(GPU_MXFP4, load_nibbles(body, 1, at));
        found.scale = widen_e8m0(load8(head));
        found.middle = 128;
        break;
    case GPU_Q4_K:
    case GPU_Q5_K: {
        uint group = at / 32, sixes = load_sixes(body, group), halves = load32(body, 4);
        found.quants =
            load_fields(body + (type == GPU_Q5_K ? 48 : 16) + group / 2 * 32 + at % 32, 4, group % 2 * 4, 15);
        if (type == GPU_Q5_K)
            found.quants = above_nibbles(found.quants, load_fields(body + 16 + at % 32, 4, group, 1));
        found.scale = half_to_float(halves) * float(sixes & 255);
        found.minimum = -half_to_float(halves >> 16) * float(sixes >> 8);
        break;
    }
    case GPU_Q6_K:
        found.quants = above_nibbles(load_fields(body + at / 128 * 64 + at % 64, 2, at / 64 % 2 * 4, 15),
                                     load_fields(body + 128 + at / 128 * 32 + at % 32, 2, at / 32 % 4 * 2, 3));
        found.scale = half_to_float(load16(head)) * float(signed_byte(load8(body + 192 + at / 16)));
        found.middle = 32;
        break;
    }
    return found;
}

FUNCTION void expand(quantized found, OUT float to[8]) {
    float offset = found.minimum - found.middle * found.scale;
    UNROLL for (int i = 0; i < 8; i++) {
        to[i] = fma(found.scale, float(octet_at(found.quants, i)), offset);
    }
}

FUNCTION float widen(const uint type, uint bits) {
    return type == GPU_F16 ? half_to_float(bits) : as_float(bits << 16);
}

/* Elements `at` to `at + 8` of a row of `width`, with zeros past its end. `at` is a multiple of 8, and inside it.
 */
FUNCTION void load_float_octet(const uint type, address row, uint width, uint at, OUT float to[8]) {
    if (width % 8 != 0) {
        UNROLL for (uint i = 0; i < 8; i++) {
            to[i] = at + i >= width   ? 0
                    : type == GPU_F32 ? ELEMENT(float, row, at + i)
                                      : widen(type, load16(row + 2 * (at + i)));
        }
    } else if (type == GPU_F32) {
        float4 low = ELEMENT(float4, row, at / 4), high = ELEMENT(float4, row, at / 4 + 1);
        to[0] = low.x, to[1] = low.y, to[2] = low.z, to[3] = low.w;
        to[4] = high.x, to[5] = high.y, to[6] = high.z, to[7] = high.w;
    } else {
        uint4 words = ELEMENT(uint4, row, at / 8);
        uint pairs[4] = {words.x, words.y, words.z, words.w};
        UNROLL for (int i = 0; i < 8; i++) {
            to[i] = widen(type, pairs[i / 2] >> i % 2 * 16);
        }
    }
}

/* The same for any of GPU_TYPES. */
FUNCTION void load_octet(const uint type, address row, uint width, uint at, OUT float to[8]) {
    if (type == GPU_F32 || type == GPU_F16 || type == GPU_BF16)
        load_float_octet(type, row, width, at, to);
    else
        expand(load_quantized(type, find_block(type, FIXED(APART, 0) != 0, row, width, at), at), to);
}

FUNCTION void load_floats(pointer row, uint width, uint at, OUT float to[8]) {
    load_float_octet(GPU_F32, AS_ADDRESS(row), width, at, to);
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
FUNCTION float bias_of(pointer biases, uint expert, uint expert_count, uint rows, uint row) {
    return biases != 0 && expert < expert_count ? ELEMENT(float, biases, ulong(expert) * rows + row) : 0;
}

FUNCTION float hold_under(float cap, float x) {
    return cap > 0 ? cap * tanh(x / cap) : x;
}

/* Consecutive queries of one sequence on one cache head, numbered token * group + head in the group. */
typedef struct query_tile {
    uint first, count, first_page;
} query_tile;

/* The tiles of sequence s begin at number (its first query) / length + s, which leaves room for all of them. So
 * there are token_count * group / length + sequence_count, and some hold no query. */
FUNCTION query_tile find_queries(pointer sequences, uint sequence_count, uint token_count, uint group, uint length,
                                 uint tile) {
    uint low = 0;
    for (uint high = sequence_count; high - low > 1;) {
        uint middle = (low + high) / 2;
        if (ELEMENT(uint, sequences, 3 * middle) * group / length + middle <= tile)
            low = middle;
        else
            high = middle;
    }
    uint first = ELEMENT(uint, sequences, 3 * low) * group,
         end = min(ELEMENT(uint, sequences, 3 * low) + ELEMENT(uint, sequences, 3 * low + 1), token_count) * group;
    first += (tile - first / length - low) * length;
    query_tile found = {first, first < end ? min(end - first, length) : 0, ELEMENT(uint, sequences, 3 * low + 2)};
    return found;
}

/* Among the rows of [tokens * query heads][head size]. */
FUNCTION ulong query_row(uint query, uint group, uint head, uint head_count) {
    return (ulong(query / group) * head_count + head) * group + query % group;
}
