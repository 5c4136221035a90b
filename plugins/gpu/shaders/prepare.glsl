/* Norming and rounding the input of products once, for all the groups that read it. */

/* Elements `at` to `at + 4`, times their gains. */
FUNCTION vec4 load_gained(address x, uint at) {
    return ELEMENT(vec4, x, at / 4) * (HAS(PREPARE_GAINS) ? AT(vec4, PREPARE_GAINS, at / 4) : vec4(1));
}

FUNCTION float largest_of(vec4 values) {
    return max(max(abs(values.x), abs(values.y)), max(abs(values.z), abs(values.w)));
}

/* What the norm multiplies a row by, besides the gains. */
FUNCTION float norm_factor(LOCAL float *room, address x, uint depth) {
    if (!HAS(PREPARE_GAINS))
        return 1;
    float squares = 0;
    for (uint at = THREAD; at < depth / 4; at += THREADS)
        squares += dot(ELEMENT(vec4, x, at), ELEMENT(vec4, x, at));
    return 1 / sqrt(group_sum(room, squares) / float(depth) + arguments.epsilon);
}

FUNCTION void round_run(address x, address to, uint depth, uint run, float factor) {
    float largest = 0, sum = 0;
    vec4 values[4];
    UNROLL for (uint i = 0; i < 4; i++) {
        values[i] = load_gained(x, run * RUN + 4 * i);
        largest = max(largest, largest_of(values[i]));
    }
    uvec4 words;
    UNROLL for (uint i = 0; i < 4; i++) {
        vec4 whole = roundEven(values[i] * (largest > 1e-35 ? 127 / largest : 0));
        uvec4 bytes = uvec4(ivec4(whole) & 255);
        words[i] = bytes.x | bytes.y << 8 | bytes.z << 16 | bytes.w << 24;
        sum += whole.x + whole.y + whole.z + whole.w;
    }
    ELEMENT(uvec4, to, run) = words;
    ELEMENT(vec2, to + depth, run) = vec2(1, sum) * (largest * factor / 127);
}

/* Threads that left a round with `continue` would not be sure to meet the others again for the next one's sum. */
KERNEL(prepare_bytes, THREADS, prepare_arguments) {
    SHARED float room[PARTS + 1];
    uint depth = arguments.depth, items_each = divide_up(depth, RUN * THREADS);
    EACH_ITEM(item, COUNT(arguments.tokens) * arguments.rows_each * items_each) {
        ulong start = ulong(item / items_each) * depth * 4;
        address x = ADDRESS(PREPARE_X) + start;
        float factor = norm_factor(room, x, depth);
        uint run = item % items_each * THREADS + THREAD;
        if (run < depth / RUN)
            round_run(x, ADDRESS(PREPARE_RESULT) + start, depth, run, factor);
    }
}

/* A power of two brings the largest element to between 4 and 8. That leaves room for short sums in F16. */
KERNEL(prepare_halves, THREADS, prepare_arguments) {
    SHARED float room[PARTS + 1];
    uint depth = arguments.depth;
    EACH_ITEM(item, COUNT(arguments.tokens) * arguments.rows_each) {
        ulong start = ulong(item) * depth * 4;
        address x = ADDRESS(PREPARE_X) + start, to = ADDRESS(PREPARE_RESULT) + start;
        float factor = norm_factor(room, x, depth), largest = 0;
        for (uint at = THREAD * 4; at < depth; at += THREADS * 4)
            largest = max(largest, largest_of(load_gained(x, at)));
        deposit_highest(room, 0, largest);
        BARRIER();
        uint exponent = clamp(as_uint(collect_highest(room, 0)) >> 23, 3u, 254u);
        BARRIER();
        float scale = as_float(256 - exponent << 23);
        for (uint at = THREAD * 8; at < depth; at += THREADS * 8) {
            vec4 low = load_gained(x, at) * scale, high = load_gained(x, at + 4) * scale;
            ELEMENT(uvec4, to, at / 8) = uvec4(float_to_half(low.x) | float_to_half(low.y) << 16,
                                               float_to_half(low.z) | float_to_half(low.w) << 16,
                                               float_to_half(high.x) | float_to_half(high.y) << 16,
                                               float_to_half(high.z) | float_to_half(high.w) << 16);
        }
        if (THREAD == 0)
            ELEMENT(float, to + 2 * depth, 0) = factor * as_float(exponent - 2 << 23);
    }
}
