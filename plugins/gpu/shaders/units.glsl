/* Reading weights 16 bytes at a time. A unit is the 32 elements whose lowest four bits share 16 bytes, so that
 * neighbouring threads load neighbouring memory. They are two runs of 16, which in the K types lie apart. Fetching is
 * separate from decoding, so that a kernel can have many loads in flight. */

#define IS_UNIT_TYPE(name) type == GPU_##name ||
FUNCTION bool has_units(uint type) {
    return UNIT_TYPES(IS_UNIT_TYPE) false;
}

/* The first element of a run. */
FUNCTION uint run_at(uint type, uint unit, uint run) {
    if (type == GPU_Q6_K)
        return unit / 4 * 128 + unit % 4 * RUN + run * 64;
    return type == GPU_Q4_K || type == GPU_Q5_K ? unit / 2 * 64 + unit % 2 * RUN + run * 32 : unit * 32 + run * RUN;
}

struct fetched_unit {
    uvec4 low, high, head;
};

/* Of a body. One that is in the file's layout is seldom aligned. */
FUNCTION uvec4 load_sixteen(uint type, address at) {
    uint head_bytes = block_bytes(type) % 16, alignment = head_bytes & 0 - head_bytes;
    if (fixed_APART != 0 || head_bytes == 0)
        return ELEMENT(uvec4, at, 0);
    return uvec4(load32(at, alignment), load32(at + 4, alignment), load32(at + 8, alignment),
                 load32(at + 12, alignment));
}

FUNCTION fetched_unit fetch_unit(uint type, address row, uint depth, uint unit) {
    block_parts block = find_block(type, fixed_APART != 0, row, depth, unit * 32);
    fetched_unit found = {uvec4(0), uvec4(0), uvec4(0)};
    if (type == GPU_Q4_K || type == GPU_Q5_K) {
        found.head = load_sixteen(type, block.body);
        found.low = load_sixteen(type, block.body + (type == GPU_Q5_K ? 48 : 16) + unit % 8 * 16);
        if (type == GPU_Q5_K)
            found.high = load_sixteen(type, block.body + 16 + unit % 2 * 16);
    } else if (type == GPU_Q6_K) {
        address scales = block.body + 192 + run_at(type, unit % 8, 0) / RUN;
        found.low = load_sixteen(type, block.body + unit % 8 * 16);
        found.high = load_sixteen(type, block.body + 128 + unit % 8 / 4 * 32 + unit % 2 * 16);
        found.head = uvec4(load16(block.head), load8(scales), load8(scales + 4), 0);
    } else {
        bool has_minimum = type == GPU_Q4_1 || type == GPU_Q5_1;
        found.low = load_sixteen(type, block.body);
        if (type == GPU_Q8_0)
            found.high = load_sixteen(type, block.body + 16);
        found.head.x = type == GPU_MXFP4 ? load8(block.head) : has_minimum ? load32(block.head, 4) : load16(block.head);
        if (type == GPU_Q5_0 || type == GPU_Q5_1)
            found.head.y = has_minimum ? load32(block.head + 4, 4) : load32(block.head + 2, 2);
    }
    return found;
}

/* As `quantized`, for 16 elements. */
struct quantized_run {
    uvec4 quants;
    float scale, middle, minimum;
};

FUNCTION quantized_run decode_run(uint type, fetched_unit from, uint unit, uint run) {
    quantized_run found = {from.low >> 4 * run & 0x0f0f0f0fu, half_to_float(from.head.x), 0, 0};
    if (type == GPU_Q4_K || type == GPU_Q5_K) {
        uint group = unit % 8 / 2 * 2 + run, sixes = unpack_sixes(from.head.y, from.head.z, from.head.w, group);
        found.quants |= (from.high >> group & 0x01010101u) << 4;
        found.scale *= float(sixes & 255);
        found.minimum = -half_to_float(from.head.x >> 16) * float(sixes >> 8);
    } else if (type == GPU_Q6_K) {
        found.quants |= (from.high >> (unit & 2) + 4 * run & 0x03030303u) << 4;
        found.scale *= float(signed_byte(run == 0 ? from.head.y : from.head.z));
        found.middle = 32;
    } else if (type == GPU_Q8_0) {
        found.quants = (run == 0 ? from.low : from.high) ^ 0x80808080u;
        found.middle = 128;
    } else if (type == GPU_IQ4_NL || type == GPU_MXFP4) {
        UNROLL for (uint i = 0; i < 4; i++) {
            found.quants[i] = look_up_four(type, found.quants[i]);
        }
        found.scale = type == GPU_MXFP4 ? widen_e8m0(from.head.x) : found.scale;
        found.middle = 128;
    } else {
        uvec4 fifths = uvec4(from.head.y >> 16 * run) >> uvec4(0, 4, 8, 12) & 15;
        found.quants |= (fifths * 0x00204081u & 0x01010101u) << 4;
        found.middle = type == GPU_Q4_0 ? 8 : type == GPU_Q5_0 ? 16 : 0;
        found.minimum = found.middle == 0 ? half_to_float(from.head.x >> 16) : 0;
    }
    return found;
}

#ifdef DOTS

/* OpSDot on four bytes. It is spelt out since older compilers have no name for it. */
spirv_instruction(extensions = ["SPV_KHR_integer_dot_product"], capabilities = [6018, 6019], id = 4450)
int dot_bytes(int a, int b, spirv_literal int format);

/* Signed bytes, with their scale and what is added to each element. */
FUNCTION uvec4 signed_run(quantized_run run, OUT vec2 terms) {
    terms = vec2(run.scale, run.middle == 128 ? 0 : run.minimum - run.middle * run.scale);
    return run.middle == 128 ? run.quants ^ 0x80808080u : run.quants;
}

/* Adds the product with a run of prepared bytes. */
FUNCTION float add_dot(float sum, uvec4 weights, vec2 terms, uvec4 x, vec2 x_terms) {
    int whole = 0;
    UNROLL for (uint i = 0; i < 4; i++) {
        whole += dot_bytes(int(weights[i]), int(x[i]), 0);
    }
    return fma(terms.x * x_terms.x, float(whole), fma(terms.y, x_terms.y, sum));
}

#endif

#if defined(HALVES) || defined(MATRICES)

/* Eight elements of any type as F16s. */
FUNCTION uvec4 load_halves(uint type, address row, uint width, uint at) {
    if (type == GPU_F16)
        return ELEMENT(uvec4, row, at / 8);
    float values[8];
    load_any_octet(type, row, width, at, values);
    uvec4 halves;
    UNROLL for (uint i = 0; i < 4; i++) {
        halves[i] = packFloat2x16(f16vec2(values[2 * i], values[2 * i + 1]));
    }
    return halves;
}

/* Half of a run as F16s. A byte in the mantissa of 1024 is added to it, which spares the slow conversions. */
FUNCTION uvec4 halves_of(quantized_run run, uint which) {
    uvec4 halves;
    UNROLL for (uint i = 0; i < 4; i++) {
        uint pair = run.quants[2 * which + i / 2] >> i % 2 * 16;
        precise f16vec2 whole =
            unpackFloat2x16(pair & 0xffu | (pair & 0xff00u) << 8 | 0x64006400u) - f16vec2(1024 + run.middle);
        halves[i] = packFloat2x16(fma(whole, f16vec2(run.scale), f16vec2(run.minimum)));
    }
    return halves;
}

#endif
