/* From the file's rows to the units of units.h. No weight changes. */
#include "units.h"

/* Where in its rows a lane's share of a unit lies. A row or an element that is padding reads as zero. */
struct share {
    uint type, depth, first;
    const uchar *rows[2];
};

FUNCTION bool is_real(const share &mine, uint row, uint at) {
    return mine.rows[row] && mine.first + at < mine.depth;
}

FUNCTION const uchar *block_of(const share &mine, uint row, uint at) {
    return mine.rows[row] + row_bytes(mine.type, mine.first + at);
}

FUNCTION void pack_halves(const share &mine, uint *unit) {
    for (uint n = 0; n < 16; n++) {
        uint at = n / 2 * 2;
        unit[n / 4 * 128 + LANE * 4 + n % 4] =
            is_real(mine, n % 2, at) ? *(const uint *)block_of(mine, n % 2, at) : 0;
    }
}

FUNCTION void pack_quarter(const share &mine, uint quarter, uint *unit) {
    uint type = mine.type, upper_count = upper_bit_count(type), words[8] = {0}, upper[2] = {0};
    UNROLL for (uint i = 0; i < 4; i++) {
        uint row = i % 2, at = 16 * quarter + i / 2 * 8;
        octet quants = {0, 0};
        if (is_real(mine, row, at))
            quants = type == GPU_MXFP4
                         ? load_nibbles(block_of(mine, row, at) + 1, 1, at % 32)
                         : load_quantized(type, find_block(type, false, mine.rows[row], 0, mine.first + at),
                                          mine.first + at)
                               .quants;
        UNROLL for (uint e = 0; e < 8; e++) {
            uint quant = octet_at(quants, e), n = i / 2 * 8 + e / 2 * 2 + row, half = e % 2 * 16;
            if (type == GPU_Q8_0) {
                words[n / 2] |= quant << (16 * row + half / 2);
            } else {
                words[n / 4] |= (quant & 15) << (n % 4 * 4 + half);
                upper[0] |= upper_count == 1 ? quant >> 4 << (n + half) : 0;
                upper[n / 8] |= upper_count == 2 ? quant >> 4 << (n % 8 * 2 + half) : 0;
            }
        }
    }
    uint4 *planes = (uint4 *)unit + (type == GPU_Q8_0 ? 2 * quarter : quarter) * 32 + LANE;
    planes[0] = make_uint4(words[0], words[1], words[2], words[3]);
    if (type == GPU_Q8_0)
        planes[32] = make_uint4(words[4], words[5], words[6], words[7]);
    UNROLL for (uint i = 0; i < 2; i++) {
        if (i < upper_count)
            unit[UPPER_BITS_AT + (quarter * upper_count + i) * 32 + LANE] = upper[i];
    }
}

FUNCTION void pack_scales(const share &mine, uint row, uint block, uint *tail) {
    uint type = mine.type, within = (mine.first + 32 * block) % SPAN;
    const uchar *from = is_real(mine, row, 32 * block) ? block_of(mine, row, 32 * block) : nullptr;
    ushort *halves = (ushort *)(tail + block * 32 + LANE) + row, *shared = (ushort *)(tail + 64 + LANE / 4) + row;
    uchar *bytes = (uchar *)(tail + block * 32 + LANE) + row;
    bool writes_shared = block == 0 && LANE % 4 == 0;
    if (type == GPU_Q4_K || type == GPU_Q5_K) {
        uint sixes = from ? load_sixes(from, within / 32) : 0;
        bytes[0] = sixes, bytes[2] = sixes >> 8;
        if (writes_shared)
            shared[0] = from ? load16(from) : 0, shared[16] = from ? load16(from + 2) ^ 0x8000 : 0;
    } else if (type == GPU_Q6_K) {
        bytes[0] = from ? from[192 + within / 16] ^ 128 : 0, bytes[2] = from ? from[193 + within / 16] ^ 128 : 0;
        if (writes_shared)
            shared[0] = from ? load16(from + 208) : 0;
    } else if (type == GPU_MXFP4) {
        ((uchar *)(tail + LANE))[2 * block + row] = from ? *from : 0;
    } else {
        halves[0] = from ? load16(from) : 0;
        if (type == GPU_Q4_1 || type == GPU_Q5_1)
            halves[128] = from ? load16(from + 2) : 0;
    }
}

KERNEL(repack, THREADS, repack_arguments) {
    BEGIN;
    uint type = arguments.type, each = units_in_a_span(type), in_a_strip = divide_up(arguments.depth, SPAN) * each;
    uint index = GROUP * (THREADS / 32) + WARP, within = index % in_a_strip;
    if (index / in_a_strip * STRIP >= arguments.rows)
        return;
    share mine = {type, arguments.depth, within / each * SPAN + LANE % 4 * 64 + within % each * (64 / each)};
    UNROLL for (uint r = 0; r < 2; r++) {
        uint row = index / in_a_strip * STRIP + LANE / 4 + 8 * r;
        mine.rows[r] =
            row < arguments.rows ? PLACE(const uchar, REPACK_FROM) + row * row_bytes(type, mine.depth) : nullptr;
    }
    uint *unit = (uint *)(PLACE(uchar, REPACK_TO) + (ulong)index * unit_bytes(type));
    if (each == 4)
        return pack_halves(mine, unit);
    ROLLED for (uint quarter = 0; quarter < 4 / each; quarter++) {
        pack_quarter(mine, quarter, unit);
    }
    ROLLED for (uint block = 0; block < 2 / each; block++) {
        pack_scales(mine, 0, block, unit + scales_at(type));
        pack_scales(mine, 1, block, unit + scales_at(type));
    }
}
