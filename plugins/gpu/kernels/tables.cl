/* Taking rows from tables, and putting them into states. */

KERNEL(gather, THREADS, table_arguments) {
    BEGIN;
    uint width = arguments.width, items_each = divide_up(width, 8 * THREADS);
    uint table_rows = COUNT(arguments.table_rows), type = FIXED(TYPE, arguments.type);
    EACH_ITEM(item, COUNT(arguments.rows) * items_each) {
        ulong row = item / items_each;
        uint id = AT(uint, TABLE_IDS, row), at = (item % items_each * THREADS + THREAD) * 8;
        /* The first piece of a table answers for the ids that none has. */
        if (at >= width || (id < table_rows ? id < arguments.first || id >= arguments.end : arguments.first > 0))
            continue;
        float values[8];
        CLEAR(values, 8);
        if (id < table_rows)
            load_any_octet(type, ADDRESS(TABLE_ITSELF) + (id - arguments.first) * weight_row_bytes(type, width),
                           width, at, values);
        UNROLL for (uint i = 0; i < 8; i++) {
            if (at + i < width)
                AT(float, TABLE_ROWS, row *width + at + i) = values[i];
        }
    }
}

/* Here and in write_rows, the width counts pairs of bytes. */
KERNEL(read_rows, THREADS, table_arguments) {
    BEGIN;
    uint width = arguments.width, items_each = divide_up(width, THREADS);
    EACH_ITEM(item, COUNT(arguments.rows) * items_each) {
        ulong row = item / items_each, id = AT(uint, TABLE_IDS, row), at = item % items_each * THREADS + THREAD;
        if (at < width)
            store16(ADDRESS(TABLE_ROWS) + 2 * (row * width + at),
                    id < arguments.end ? load16(ADDRESS(TABLE_ITSELF) + 2 * (id * width + at)) : 0);
    }
}

KERNEL(write_rows, THREADS, table_arguments) {
    BEGIN;
    uint width = arguments.width, items_each = divide_up(width, THREADS);
    EACH_ITEM(item, COUNT(arguments.rows) * items_each) {
        ulong row = item / items_each, id = AT(uint, TABLE_IDS, row), at = item % items_each * THREADS + THREAD;
        if (at < width && id < arguments.end)
            store16(ADDRESS(TABLE_ITSELF) + 2 * (id * width + at),
                    load16(ADDRESS(TABLE_ROWS) + 2 * (row * width + at)));
    }
}

/* NaN gives 0. */
FUNCTION uint whole_up_to(float value, uint most) {
    return value >= float(most) ? most : value > 0 ? uint(value) : 0;
}

FUNCTION uint quantize(uint type, float x, float low, float factor) {
    bool has_minimum = type == GPU_Q4_1 || type == GPU_Q5_1, has_fifths = type == GPU_Q5_0 || type == GPU_Q5_1;
    PRECISE float scaled = (has_minimum ? x - low : x) * factor;
    PRECISE float raised = scaled + (has_minimum ? 0.5f : has_fifths ? 16.5f : 8.5f);
    if (type == GPU_Q8_0)
        return (whole_up_to(round(scaled) + 127, 254) - 127) & 255;
    if (type != GPU_IQ4_NL)
        return whole_up_to(raised, has_fifths ? 31 : 15);
    uint quant = 0;
    UNROLL for (uint level = 1; level < 16; level++) {
        quant += uint(2 * scaled > float(iq4_level(level - 1) + iq4_level(level)));
    }
    return quant;
}

/* Rounds as the SDK's encoders do. Each of a block's 32 threads writes one of its pairs of bytes, if there is one.
 */
FUNCTION void encode_pair(const LOCAL float *stored, uint type, address block) {
    uint first = THREAD / 32 * 32, pair = THREAD % 32;
    float extreme = 0, low = stored[first], high = low;
    for (uint i = 0; i < 32; i++) {
        float x = stored[first + i];
        extreme = fabs(x) > fabs(extreme) ? x : extreme;
        low = x < low ? x : low;
        high = x > high ? x : high;
    }
    bool has_minimum = type == GPU_Q4_1 || type == GPU_Q5_1, has_fifths = type == GPU_Q5_0 || type == GPU_Q5_1;
    float steps = has_minimum          ? (has_fifths ? 31.0f : 15.0f)
                  : type == GPU_Q8_0   ? 127.0f
                  : type == GPU_IQ4_NL ? -127.0f
                                       : (has_fifths ? -16.0f : -8.0f);
    float scale = quotient(has_minimum ? high - low : type == GPU_Q8_0 ? fabs(extreme) : extreme, steps);
    float factor = scale != 0 ? quotient(1, scale) : 0;
    uint fifths_at = has_minimum ? 2 : 1, quants_at = fifths_at + (has_fifths ? 2 : 0), bits = 0;
    if (pair >= quants_at + (type == GPU_Q8_0 ? 16 : 8))
        return;
    if (pair < fifths_at) {
        bits = float_to_half(pair != 0 ? low : scale);
    } else if (pair < quants_at) {
        ROLLED for (uint i = 0; i < 16; i++) {
            bits |= quantize(type, stored[first + (pair - fifths_at) * 16 + i], low, factor) >> 4 << i;
        }
    } else {
        ROLLED for (uint i = 0; i < (type == GPU_Q8_0 ? 2 : 4); i++) {
            uint quant = quantize(type, stored[first + (pair - quants_at) * 2 + i % 2 + i / 2 * 16], low, factor);
            bits |= (type == GPU_Q8_0 ? quant : quant & 15) << (i % 2 * 8 + i / 2 * 4);
        }
    }
    store16(block + 2 * pair, bits);
}

FUNCTION uint float_to_brain(float value) {
    uint bits = as_uint(value);
    return (bits & 0x7fffffffu) > 0x7f800000u ? bits >> 16 | 0x40 : (bits + 0x7fff + (bits >> 16 & 1)) >> 16;
}

FUNCTION float turned(store_job job, address x, uint column, int position, address frequencies) {
    bool by_halves = job.halves != 0;
    uint within = column % job.head_size, distance = by_halves ? job.pair_count : 1;
    if (within >= 2 * job.pair_count)
        return ELEMENT(float, x, column);
    bool is_second = by_halves ? within >= job.pair_count : within % 2 != 0;
    float angle = float(position) * ELEMENT(float, frequencies, by_halves ? within % job.pair_count : within / 2);
    float partner = is_second ? ELEMENT(float, x, column - distance) : -ELEMENT(float, x, column + distance);
    return job.scale * fma(ELEMENT(float, x, column), cos(angle), partner * sin(angle));
}

KERNEL(store, THREADS, store_arguments) {
    BEGIN;
    SHARED float stored[THREADS];
    EACH_ITEM(item, COUNT(arguments.rows) * arguments.items_each) {
        ulong row = item / arguments.items_each;
        uint index = 0, within = item % arguments.items_each;
        for (; within >= divide_up(arguments.jobs[index].width, THREADS); index++)
            within -= divide_up(arguments.jobs[index].width, THREADS);
        store_job job = arguments.jobs[index];
        uint first = index * STORE_PLACES, column = within * THREADS + THREAD;
        address x = ADDRESS(first + STORE_X) + row * job.width * 4;
        ulong id = WORD_OR(first + STORE_IDS, row, uint(row));
        bool writes = column < job.width && (!HAS(first + STORE_IDS) || id < job.state_rows);
        float value = !writes               ? 0
                      : job.pair_count == 0 ? ELEMENT(float, x, column)
                                            : turned(job, x, column, AT(int, first + STORE_POSITIONS, row),
                                                     ADDRESS(first + STORE_FREQUENCIES));
        stored[THREAD] = value;
        BARRIER();
        if (writes) {
            address to =
                ADDRESS(first + STORE_TO) + id * row_bytes(job.type, job.width) + row_bytes(job.type, column);
            if (job.type == GPU_F32)
                ELEMENT(float, to, 0) = value;
            else if (job.type == GPU_F16 || job.type == GPU_BF16)
                store16(to, job.type == GPU_F16 ? float_to_half(value) : float_to_brain(value));
            else if (FIXED(ENCODES, 1) != 0)
                encode_pair(stored, job.type, to);
        }
        BARRIER();
    }
}
