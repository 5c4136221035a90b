/* Rows of a packed table, with no rounding, for models whose output shares the embeddings' weights. */
#include "units.h"

/* Of row g + 8 * `row`, in F32 so that nothing is rounded. */
template <uint TYPE> FUNCTION float2 exact_scaling(const uint *unit, uint quarter, uint row) {
    const uint *tail = unit + scales_at(TYPE);
    if (TYPE != GPU_Q4_K && TYPE != GPU_Q5_K && TYPE != GPU_Q6_K) {
        scaling by = load_scaling<TYPE>(unit, quarter);
        return make_float2(half_to_float(by.scales >> 16 * row), half_to_float(by.minimums >> 16 * row));
    }
    uint bytes = tail[quarter / 2 * 32 + LANE] >> 8 * row;
    float scale = half_to_float(tail[64 + LANE / 4] >> 16 * row);
    if (TYPE == GPU_Q6_K)
        return make_float2(scale * ((float)(bytes >> quarter % 2 * 16 & 255) - 128), 0);
    return make_float2(scale * (float)(bytes & 255),
                       half_to_float(tail[72 + LANE / 4] >> 16 * row) * (float)(bytes >> 16 & 255));
}

template <uint TYPE> FUNCTION void unpack_quarter(const uint *unit, uint quarter, uint row, float (&values)[16]) {
    uint a[4][4];
    float2 by = {};
    if constexpr (has_quants(TYPE))
        load_quants<TYPE>(unit, quarter, 0, a), by = exact_scaling<TYPE>(unit, quarter, row);
    else
        decode_quarter<TYPE>(unit, quarter, a);
    UNROLL for (uint e = 0; e < 16; e++) {
        uint bits = (row ? a[e / 4][(e & 2) + 1] : a[e / 4][e & 2]) >> e % 2 * 16 & 0xffff;
        values[e] = has_quants(TYPE) ? fmaf(by.x, (float)(bits >> place_of(TYPE, row)) - middle_of(TYPE), by.y)
                                     : widen(is_brain(TYPE) ? GPU_BF16 : GPU_F16, bits);
    }
}

/* A group takes a span of a row, and a warp a quarter, of which only four lanes own any. */
KERNEL(gather_packed, THREADS, table_arguments) {
    BEGIN;
    uint type = arguments.type, span_count = divide_up(arguments.width, SPAN), each = 4 / units_in_a_span(type);
    uint index = GROUP / span_count, span = GROUP % span_count;
    if (index >= COUNT(arguments.rows))
        return;
    uint id = PLACE(const uint, TABLE_IDS)[index], first = span * SPAN + LANE % 4 * 64 + WARP * 16;
    if (LANE / 4 != id % 8)
        return;
    ulong number = (((ulong)id / STRIP * span_count + span) * 4 + WARP) / each;
    const uint *unit = (const uint *)(PLACE(const uchar, TABLE_ITSELF) + number * unit_bytes(type));
    float values[16] = {};
    switch (id < arguments.table_rows.bound ? type : ~0u) {
#define UNPACK_CASE(number, quarters, bytes)                                                                       \
    case number:                                                                                                   \
        unpack_quarter<number>(unit, WARP % each, id % STRIP / 8, values);                                         \
        break;
        PACKED_TYPES(UNPACK_CASE)
    }
    UNROLL for (uint e = 0; e < 16; e++) {
        if (first + e < arguments.width)
            PLACE(float, TABLE_ROWS)[(ulong)index * arguments.width + first + e] = values[e];
    }
}
