/* Reading the types that only weights have, eight elements at a time. The SDK's layouts/ draws the blocks. The type
 * need not be a constant: all the threads of a group take the same case. */

#define IS_TYPE(name, number, length, bytes) type == number ||
FUNCTION bool is_other_type(uint type) {
    return GPU_OTHER_TYPES(IS_TYPE) false;
}
#undef IS_TYPE

/* row_bytes() for any type. */
FUNCTION ulong weight_row_bytes(uint type, uint width) {
    switch (type) { GPU_OTHER_TYPES(ROW_BYTES_CASE) }
    return FIXED(APART, 0) != 0 ? (row_bytes(type, width) + 15) / 16 * 16 : row_bytes(type, width);
}

FUNCTION octet make_octet(uint low, uint high) {
    octet made = {low, high};
    return made;
}

/* The eight 2-bit fields of a word. */
FUNCTION octet spread_pairs(uint word) {
    uint low = word & 255, high = word >> 8;
    low |= low << 12, high |= high << 12;
    return make_octet((low | low << 6) & 0x03030303u, (high | high << 6) & 0x03030303u);
}

/* The four nibbles of a word. */
FUNCTION uint spread_nibbles(uint word) {
    word = (word | word << 8) & 0x00ff00ffu;
    return (word | word << 4) & 0x0f0f0f0fu;
}

/* Of 256 pairs of bits. Each half of the elements has 32 bytes, whose lowest pairs are its first 32. */
FUNCTION octet load_pairs(address pairs, uint at) {
    return load_fields(pairs + at / 128 * 32 + at % 32, 2, at / 32 % 4 * 2, 3);
}

FUNCTION uint nibble_at(address nibbles, uint index) {
    return load8(nibbles + index / 2) >> index % 2 * 4 & 15;
}

/* The F16 scale at `at`, times 2 * multiplier + 1. */
FUNCTION float odd_scale(address at, uint multiplier) {
    return half_to_float(load16(at)) * float(2 * multiplier + 1);
}

/* Seven sign bits stand for eight, of which an even number are set. */
FUNCTION uint complete_signs(uint seven) {
    seven &= 127;
    return seven | (0x6996u >> ((seven ^ seven >> 4) & 15) & 1) << 7;
}

/* Magnitudes with their signs. */
FUNCTION quantized with_signs(octet levels, uint signs, float scale) {
    octet negative = spread_bits(signs);
    quantized found = {{0x80808080u + levels.low - 2 * (levels.low & negative.low * 255),
                        0x80808080u + levels.high - 2 * (levels.high & negative.high * 255)},
                       scale,
                       128,
                       0};
    return found;
}

FUNCTION quantized load_iq2(uint type, address row, uint at) {
    address block = row + at / 256 * (type == GPU_IQ2_XXS ? 66 : type == GPU_IQ2_XS ? 74 : 82);
    uint index = at % 256 / 8, entry, signs, multiplier;
    if (type == GPU_IQ2_XXS) {
        uint word = load32(block + 6 + index / 4 * 8, 2);
        entry = CODEBOOK(iq2_xxs, load8(block + 2 + index / 4 * 8 + index % 4));
        signs = complete_signs(word >> index % 4 * 7), multiplier = word >> 28;
    } else if (type == GPU_IQ2_XS) {
        uint word = load16(block + 2 + 2 * index);
        entry = CODEBOOK(iq2_xs, word & 511);
        signs = complete_signs(word >> 9), multiplier = nibble_at(block + 66, index / 2);
    } else {
        entry =
            CODEBOOK(iq2_s, load8(block + 2 + index) | (load8(block + 66 + index / 4) >> index % 4 * 2 & 3) << 8);
        signs = load8(block + 34 + index), multiplier = nibble_at(block + 74, index / 2);
    }
    octet codes = spread_pairs(entry);
    return with_signs(make_octet(codes.low * 17 + 0x08080808u + (codes.low >> 1 & 0x01010101u),
                                 codes.high * 17 + 0x08080808u + (codes.high >> 1 & 0x01010101u)),
                      signs, odd_scale(block, multiplier) * 0.125f);
}

FUNCTION uint iq3_xxs_levels(uint index) {
    uint codes = spread_nibbles(CODEBOOK(iq3_xxs, index));
    return codes * 8 + 0x04040404u + ((codes + 0x01010101u) >> 2 & 0x02020202u);
}

FUNCTION quantized load_iq3(uint type, address row, uint at) {
    address block = row + at / 256 * (type == GPU_IQ3_XXS ? 98 : 110);
    uint index = at % 256 / 8, first = load8(block + 2 + 2 * index), second = load8(block + 3 + 2 * index);
    if (type == GPU_IQ3_XXS) {
        uint word = load32(block + 66 + index / 4 * 4, 2);
        return with_signs(make_octet(iq3_xxs_levels(first), iq3_xxs_levels(second)),
                          complete_signs(word >> index % 4 * 7), odd_scale(block, word >> 28) * 0.25f);
    }
    uint ninths = load8(block + 66 + index / 4) >> index % 4 * 2;
    return with_signs(make_octet(spread_nibbles(CODEBOOK(iq3_s, first | (ninths & 1) << 8)) * 2 + 0x01010101u,
                                 spread_nibbles(CODEBOOK(iq3_s, second | (ninths & 2) << 7)) * 2 + 0x01010101u),
                      load8(block + 74 + index), odd_scale(block, nibble_at(block + 106, index / 4)));
}

FUNCTION quantized load_iq1(uint type, address row, uint at) {
    address block = row + at / 256 * (type == GPU_IQ1_S ? 50 : 56);
    uint index = at % 256 / 8, entry, lowered, multiplier, scale;
    if (type == GPU_IQ1_S) {
        uint word = load16(block + 34 + index / 4 * 2);
        entry = load8(block + 2 + index) | (word >> index % 4 * 3 & 7) << 8;
        lowered = word >> 15, multiplier = word >> 12 & 7, scale = load16(block);
    } else {
        uint nibble = nibble_at(block + 32, index), low = load32(block + 48, 4), high = load32(block + 52, 4);
        entry = load8(block + index) | (nibble & 7) << 8;
        lowered = nibble >> 3, multiplier = load16(block + 48 + index / 8 * 2) >> index / 2 % 4 * 3 & 7;
        scale = (low >> 12 & 15) | (low >> 24 & 0xf0) | (high >> 4 & 0xf00) | (high >> 16 & 0xf000);
    }
    quantized found = {spread_pairs(CODEBOOK(iq1, entry)), half_to_float(scale) * float(2 * multiplier + 1),
                       lowered != 0 ? 1.125f : 0.875f, 0};
    return found;
}

/* Of each of four fractions of 256 in base 3, the digit that `power` brings to the front. */
FUNCTION uint leading_trits(uint fractions, uint power) {
    uint even = (fractions & 0x00ff00ffu) * power & 0x00ff00ffu,
         odd = (fractions >> 8 & 0x00ff00ffu) * power & 0x00ff00ffu;
    return (even * 3 >> 8 & 0x00030003u) | (odd * 3 & 0x03000300u);
}

FUNCTION octet load_trits(address block, uint at) {
    uint first = at < 160 ? at % 32 : at < 240 ? 32 + at % 16 : 48;
    uint digit = at < 160   ? at / 32
                 : at < 240 ? at / 16 - 10
                            : at / 4 - 60,
         power = digit == 4 ? 81 : 0x1b090301u >> 8 * digit & 255;
    return make_octet(leading_trits(load32(block + first, 2), power),
                      leading_trits(load32(block + first + (at < 240 ? 4 : 0), 2), at < 240 ? power : 3 * power));
}

/* Moved into place, an E4M3 float is an F16 of its value over 256. Its NaN comes out as 480. */
FUNCTION float widen_e4m3(uint code) {
    return half_to_float((code & 128) << 8 | (code & 127) << 7) * 256;
}

FUNCTION quantized load_other_quantized(uint type, address row, uint at) {
    uint within = at % 256, group = within / 16;
    quantized found = {{0, 0}, 0, 1, 0};
    address block;
    switch (type) {
    case GPU_Q2_K:
        block = row + at / 256 * 84;
        found.quants = load_pairs(block + 16, within);
        found.scale = half_to_float(load16(block + 80)) * float(load8(block + group) & 15);
        found.minimum = -half_to_float(load16(block + 82)) * float(load8(block + group) >> 4);
        found.middle = 0;
        break;
    case GPU_Q3_K: {
        block = row + at / 256 * 110;
        octet pairs = load_pairs(block + 32, within), thirds = load_fields(block + at % 32, 2, within / 32, 1);
        uint low = load8(block + 96 + group % 8) >> group / 8 * 4 & 15,
             high = load8(block + 104 + group % 4) >> group / 4 * 2 & 3;
        found.quants = make_octet(pairs.low | thirds.low << 2, pairs.high | thirds.high << 2);
        found.scale = half_to_float(load16(block + 108)) * (float(low + 16 * high) - 32);
        found.middle = 4;
        break;
    }
    case GPU_IQ4_XS: {
        block = row + at / 256 * 136;
        uint low = load32(block + 4, 4) >> group / 2 * 4 & 15, high = load16(block + 2) >> group / 2 * 2 & 3;
        found.quants = look_up_levels(GPU_IQ4_NL, load_nibbles(block + 8 + group / 2 * 16, 4, at % 32));
        found.scale = half_to_float(load16(block)) * (float(low + 16 * high) - 32);
        found.middle = 128;
        break;
    }
    case GPU_IQ1_S:
    case GPU_IQ1_M:
        return load_iq1(type, row, at);
    case GPU_IQ2_XXS:
    case GPU_IQ2_XS:
    case GPU_IQ2_S:
        return load_iq2(type, row, at);
    case GPU_IQ3_XXS:
    case GPU_IQ3_S:
        return load_iq3(type, row, at);
    case GPU_TQ1_0:
        block = row + at / 256 * 54;
        found.quants = load_trits(block, within);
        found.scale = half_to_float(load16(block + 52));
        break;
    case GPU_TQ2_0:
        block = row + at / 256 * 66;
        found.quants = load_pairs(block, within);
        found.scale = half_to_float(load16(block + 64));
        break;
    case GPU_Q1_0:
        block = row + at / 128 * 18;
        found.quants = spread_bits(load8(block + 2 + at % 128 / 8));
        found.scale = 2 * half_to_float(load16(block));
        found.middle = 0.5f;
        break;
    case GPU_Q2_0:
        block = row + at / 64 * 18;
        found.quants = spread_pairs(load16(block + 2 + at % 64 / 4));
        found.scale = half_to_float(load16(block));
        break;
    case GPU_NVFP4:
    case GPU_NVFP4_SCALED: {
        block = type == GPU_NVFP4 ? row + at / 64 * 36 : row + ulong(at / 64) * 40 + 4;
        uint code = load8(block + group % 4);
        found.quants = look_up_levels(GPU_MXFP4, load_fields(block + 4 + group % 4 * 8, 4, at % 16 / 2, 15));
        found.scale = (code == 127 ? 0 : widen_e4m3(code & 127) * 0.5f) *
                      (type == GPU_NVFP4 ? 1 : as_float(load32(block - 4, 4)));
        found.middle = 128;
        break;
    }
    }
    return found;
}

/* load_octet() for one of GPU_OTHER_TYPES. */
FUNCTION void load_other_octet(uint type, address row, uint width, uint at, OUT float to[8]) {
    if (type == GPU_F8_E4M3 || type == GPU_F8_SCALED) {
        address block = row + ulong(at / 32) * 36;
        float scale = type == GPU_F8_SCALED ? as_float(load32(block, 4)) : 1;
        octet bytes = {0, 0};
        if (type == GPU_F8_SCALED)
            bytes = load_fields(block + 4 + at % 32, 4, 0, 255);
        ROLLED for (uint i = 0; i < (type == GPU_F8_SCALED ? 0 : 4); i++) {
            bytes.low |= at + i < width ? load8(row + at + i) << 8 * i : 0;
            bytes.high |= at + i + 4 < width ? load8(row + at + i + 4) << 8 * i : 0;
        }
        UNROLL for (int i = 0; i < 8; i++) {
            to[i] = (octet_at(bytes, i) & 127) == 127 ? NAN : scale * widen_e4m3(octet_at(bytes, i));
        }
    } else {
        expand(load_other_quantized(type, row, at), to);
    }
}

/* load_octet() for any type. */
FUNCTION void load_any_octet(uint type, address row, uint width, uint at, OUT float to[8]) {
    if (is_other_type(type))
        load_other_octet(type, row, width, at, to);
    else
        load_octet(type, row, width, at, to);
}
