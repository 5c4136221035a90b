/* Taking rows from tables, and putting them into states. */

KERNEL(gather, THREADS, table_arguments) {
    BEGIN;
    uint width = arguments.width, items_each = divide_up(width, 8 * THREADS);
    uint table_rows = COUNT(arguments.table_rows);
    EACH_ITEM(item, (ulong)COUNT(arguments.rows) * items_each) {
        ulong row = item / items_each;
        uint id = PLACE(const uint, TABLE_IDS)[row], at = ((uint)(item % items_each) * THREADS + THREAD) * 8;
        /* The first piece of a table answers for the ids that none has. */
        if (at >= width || (id < table_rows ? id < arguments.first || id >= arguments.end : arguments.first > 0))
            continue;
        float values[8] = {0};
        if (id < table_rows) {
            const GLOBAL uchar *from =
                PLACE(const uchar, TABLE_ITSELF) + (id - arguments.first) * weight_row_bytes(arguments.type, width);
            if (is_other_type(arguments.type))
                load_other_octet(arguments.type, from, width, at, values);
            else
                load_octet(arguments.type, from, width, at, values);
        }
        UNROLL for (uint i = 0; i < 8; i++) {
            if (at + i < width)
                PLACE(float, TABLE_ROWS)[row * width + at + i] = values[i];
        }
    }
}

/* Here and in write_rows, the width counts pairs of bytes. */
KERNEL(read_rows, THREADS, table_arguments) {
    BEGIN;
    uint width = arguments.width, items_each = divide_up(width, THREADS);
    EACH_ITEM(item, (ulong)COUNT(arguments.rows) * items_each) {
        ulong row = item / items_each, id = PLACE(const uint, TABLE_IDS)[row],
              at = item % items_each * THREADS + THREAD;
        if (at < width)
            PLACE(ushort, TABLE_ROWS)
        [row * width + at] = id < arguments.end ? PLACE(const ushort, TABLE_ITSELF)[id * width + at] : 0;
    }
}

KERNEL(write_rows, THREADS, table_arguments) {
    BEGIN;
    uint width = arguments.width, items_each = divide_up(width, THREADS);
    EACH_ITEM(item, (ulong)COUNT(arguments.rows) * items_each) {
        ulong row = item / items_each, id = PLACE(const uint, TABLE_IDS)[row],
              at = item % items_each * THREADS + THREAD;
        if (at < width && id < arguments.end)
            PLACE(ushort, TABLE_ITSELF)[id * width + at] = PLACE(const ushort, TABLE_ROWS)[row * width + at];
    }
}

/* NaN gives 0. */
FUNCTION uint whole_up_to(float value, uint most) {
    return value >= (float)most ? most : value > 0 ? (uint)value : 0;
}

FUNCTION uint quantize(uint type, float x, float low, float factor) {
    if (type == GPU_Q8_0)
        return (whole_up_to(round(x * factor) + 127, 254) - 127) & 255;
    if (type == GPU_Q4_1 || type == GPU_Q5_1)
        return whole_up_to((x - low) * factor + 0.5f, type == GPU_Q4_1 ? 15 : 31);
    if (type != GPU_IQ4_NL)
        return whole_up_to(x * factor + (type == GPU_Q4_0 ? 8.5f : 16.5f), type == GPU_Q4_0 ? 15 : 31);
    uint quant = 0;
    UNROLL for (uint level = 1; level < 16; level++) {
        quant += 2 * (x * factor) > (float)(iq4_level(level - 1) + iq4_level(level));
    }
    return quant;
}

/* Rounds as the SDK's encoders do. Each of a block's 32 threads writes one of its pairs of bytes, if there is one.
 */
FUNCTION void encode_pair(uint type, const LOCAL float *x, uint pair, GLOBAL ushort *block) {
    float extreme = 0, low = x[0], high = x[0];
    for (int i = 0; i < 32; i++) {
        extreme = fabs(x[i]) > fabs(extreme) ? x[i] : extreme;
        low = x[i] < low ? x[i] : low;
        high = x[i] > high ? x[i] : high;
    }
    bool has_minimum = type == GPU_Q4_1 || type == GPU_Q5_1, has_fifths = type == GPU_Q5_0 || type == GPU_Q5_1;
    float scale = has_minimum          ? (high - low) / (has_fifths ? 31.0f : 15.0f)
                  : type == GPU_Q8_0   ? fabs(extreme) / 127
                  : type == GPU_IQ4_NL ? extreme / -127
                                       : extreme / (has_fifths ? -16.0f : -8.0f);
    float factor = scale != 0 ? 1 / scale : 0;
    uint fifths_at = has_minimum ? 2 : 1, quants_at = fifths_at + (has_fifths ? 2 : 0), bits = 0;
    if (pair >= quants_at + (type == GPU_Q8_0 ? 16 : 8))
        return;
    if (pair < fifths_at) {
        bits = float_to_half(pair ? low : scale);
    } else if (pair < quants_at) {
        ROLLED for (uint i = 0; i < 16; i++) {
            bits |= quantize(type, x[(pair - fifths_at) * 16 + i], low, factor) >> 4 << i;
        }
    } else {
        ROLLED for (uint i = 0; i < (type == GPU_Q8_0 ? 2 : 4); i++) {
            uint quant = quantize(type, x[(pair - quants_at) * 2 + i % 2 + i / 2 * 16], low, factor);
            bits |= (type == GPU_Q8_0 ? quant : quant & 15) << (i % 2 * 8 + i / 2 * 4);
        }
    }
    block[pair] = (ushort)bits;
}

FUNCTION ushort float_to_brain(float value) {
    uint bits = as_uint(value);
    return (ushort)(value != value ? bits >> 16 | 0x40 : (bits + 0x7fff + (bits >> 16 & 1)) >> 16);
}

FUNCTION float turned(store_job job, const GLOBAL float *x, uint column, int position,
                      const GLOBAL float *frequencies) {
    uint within = column % job.head_size, distance = job.halves ? job.pair_count : 1;
    if (within >= 2 * job.pair_count)
        return x[column];
    bool is_second = job.halves ? within >= job.pair_count : within % 2 != 0;
    float angle = (float)position * frequencies[job.halves ? within % job.pair_count : within / 2];
    float partner = is_second ? x[column - distance] : -x[column + distance];
    return job.scale * fma(x[column], cos(angle), partner * sin(angle));
}

KERNEL(store, THREADS, store_arguments) {
    BEGIN;
    SHARED float values[THREADS];
    EACH_ITEM(item, (ulong)COUNT(arguments.rows) * arguments.items_each) {
        ulong row = item / arguments.items_each;
        uint index = 0, within = (uint)(item % arguments.items_each);
        for (; within >= divide_up(arguments.jobs[index].width, THREADS); index++)
            within -= divide_up(arguments.jobs[index].width, THREADS);
        store_job job = arguments.jobs[index];
        uint first = index * STORE_PLACES, column = within * THREADS + THREAD;
        const GLOBAL float *x = PLACE(const float, first + STORE_X) + row * job.width;
        const GLOBAL uint *ids = PLACE(const uint, first + STORE_IDS);
        ulong id = ids ? ids[row] : row;
        bool writes = column < job.width && (!ids || id < job.state_rows);
        float value = !writes           ? 0
                      : !job.pair_count ? x[column]
                                        : turned(job, x, column, PLACE(const int, first + STORE_POSITIONS)[row],
                                                 PLACE(const float, first + STORE_FREQUENCIES));
        values[THREAD] = value;
        BARRIER();
        if (writes) {
            GLOBAL uchar *to =
                PLACE(uchar, first + STORE_TO) + id * row_bytes(job.type, job.width) + row_bytes(job.type, column);
            if (job.type == GPU_F32)
                *(GLOBAL float *)to = value;
            else if (job.type == GPU_F16 || job.type == GPU_BF16)
                *(GLOBAL ushort *)to = job.type == GPU_F16 ? float_to_half(value) : float_to_brain(value);
            else
                encode_pair(job.type, values + THREAD / 32 * 32, THREAD % 32, (GLOBAL ushort *)to);
        }
        BARRIER();
    }
}
