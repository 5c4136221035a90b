/* From rows to panels, and back. */
#include "packed/formats.h"

TEMPLATE size_t word_count(const format *f) {
    return ((size_t)f->block_bytes - bytes_of_halves(f)) / 4;
}

/* Where they are in a block of the file. */
TEMPLATE size_t half_offset(const format *f, size_t half) {
    return 2 * half + (f->halves_last ? 4 * word_count(f) : 0);
}

TEMPLATE size_t word_offset(const format *f, size_t word) {
    return 4 * word + (f->halves_last ? 0 : bytes_of_halves(f));
}

typedef uint32_t four_words __attribute__((vector_size(16)));

TEMPLATE four_words swap_bits(four_words word, uint32_t mask, int distance) {
    four_words differing = (word ^ word >> distance) & mask;
    return word ^ differing ^ differing << distance;
}

/* Moving bit 4s + i to 8i + s rotates the five bits of its position by two, which is four exchanges of those bits.
 */
TEMPLATE four_words rearrange(const format *f, size_t index, four_words word, bool packing) {
    static const uint32_t masks[] = {0x00aa00aa, 0x22222222, 0x0000aaaa, 0x0a0a0a0a};
    static const int distances[] = {7, 1, 15, 3};
    if (f->type == TN_TYPE_Q8_0 && !SIGNED_DOTS)
        return word ^ 0x80808080u;
    if ((f->type != TN_TYPE_Q5_0 && f->type != TN_TYPE_Q5_1) || index != 0)
        return word;
    UNROLL for (int i = 0; i < 4; i++) {
        int exchange = packing ? i : 3 - i;
        word = swap_bits(word, masks[exchange], distances[exchange]);
    }
    return word;
}

TEMPLATE size_t row_bytes_of(const format *f, size_t depth) {
    return (f->runs ? depth / 32 / (size_t)f->runs : depth) * (size_t)f->block_bytes;
}

TEMPLATE void move_halves(const format *f, uint8_t *in_row, uint8_t *in_panel, size_t row, bool packing) {
    UNROLL for (size_t i = 0; i < (size_t)f->half_count; i++) {
        uint8_t *a = in_row + half_offset(f, i), *b = in_panel + (size_t)f->half_bytes * (i * PANEL_ROWS + row);
        memcpy(packing ? b : a, packing ? a : b, (size_t)f->half_bytes);
    }
}

/* Copies one block of one row, in either direction. */
TEMPLATE void move_block(const format *f, uint8_t *in_row, uint8_t *in_panel, size_t row, bool packing) {
    move_halves(f, in_row, in_panel, row, packing);
    uint8_t *words = in_panel + PANEL_ROWS * bytes_of_halves(f);
    for (size_t i = 0, count = word_count(f); i < count; i++) {
        uint8_t *a = in_row + word_offset(f, i), *b = words + 4 * (i * PANEL_ROWS + row);
        uint32_t word;
        memcpy(&word, packing ? a : b, 4);
        word = rearrange(f, i, (four_words){word}, packing)[0];
        memcpy(packing ? b : a, &word, 4);
    }
}

/* From four words of each of four rows to the four rows of each word. */
TEMPLATE void load_columns(const uint8_t *from, size_t row_bytes, four_words columns[4]) {
    four_words rows[4];
    UNROLL for (size_t i = 0; i < 4; i++) {
        memcpy(&rows[i], from + i * row_bytes, sizeof *rows);
    }
    four_words a = __builtin_shufflevector(rows[0], rows[1], 0, 4, 1, 5),
               b = __builtin_shufflevector(rows[2], rows[3], 0, 4, 1, 5);
    four_words c = __builtin_shufflevector(rows[0], rows[1], 2, 6, 3, 7),
               d = __builtin_shufflevector(rows[2], rows[3], 2, 6, 3, 7);
    columns[0] = __builtin_shufflevector(a, b, 0, 1, 4, 5), columns[1] = __builtin_shufflevector(a, b, 2, 3, 6, 7);
    columns[2] = __builtin_shufflevector(c, d, 0, 1, 4, 5), columns[3] = __builtin_shufflevector(c, d, 2, 3, 6, 7);
}

/* Words `first` to `first` + 3 of a block. */
TEMPLATE void pack_words(const format *f, const uint8_t *rows, size_t row_bytes, size_t first, uint8_t *block) {
    uint8_t *to = block + PANEL_ROWS * (bytes_of_halves(f) + 4 * first);
    ROLLED for (size_t row = 0; row < PANEL_ROWS; row += 4) {
        four_words columns[4];
        load_columns(rows + row * row_bytes + word_offset(f, first), row_bytes, columns);
        UNROLL for (size_t i = 0; i < 4; i++) {
            columns[i] = rearrange(f, first + i, columns[i], true);
            memcpy(to + 4 * (i * PANEL_ROWS + row), &columns[i], sizeof *columns);
        }
    }
}

/* Eight elements of F16 or BF16. */
TEMPLATE void pack_halves(const uint8_t *rows, size_t row_bytes, uint8_t *to) {
    typedef uint16_t eight_halves __attribute__((vector_size(16)));
    ROLLED for (size_t row = 0; row < PANEL_ROWS; row += 8) {
        four_words first[4], last[4];
        load_columns(rows + row * row_bytes, row_bytes, first);
        load_columns(rows + (row + 4) * row_bytes, row_bytes, last);
        UNROLL for (size_t i = 0; i < 4; i++) {
            eight_halves a = (eight_halves)first[i], b = (eight_halves)last[i];
            eight_halves even = __builtin_shufflevector(a, b, 0, 2, 4, 6, 8, 10, 12, 14);
            eight_halves odd = __builtin_shufflevector(a, b, 1, 3, 5, 7, 9, 11, 13, 15);
            memcpy(to + 2 * (2 * i * PANEL_ROWS + row), &even, sizeof even);
            memcpy(to + 2 * ((2 * i + 1) * PANEL_ROWS + row), &odd, sizeof odd);
        }
    }
}

TEMPLATE void pack_floats(const format *f, const uint8_t *rows, size_t row_bytes, uint8_t *panel) {
    size_t at = 0;
    for (; at + sizeof(four_words) <= row_bytes; at += sizeof(four_words)) {
        if (f->half_count)
            pack_halves(rows + at, row_bytes, panel + at * PANEL_ROWS);
        else
            pack_words(f, rows + at, row_bytes, 0, panel + at * PANEL_ROWS);
    }
    for (; at < row_bytes; at += (size_t)f->block_bytes)
        for (size_t row = 0; row < PANEL_ROWS; row++)
            move_block(f, (uint8_t *)rows + row * row_bytes + at, panel + at * PANEL_ROWS, row, true);
}

/* A block's last four words may overlap those before them. */
TEMPLATE void pack_blocks(const format *f, const uint8_t *rows, size_t row_bytes, uint8_t *panel) {
    for (size_t at = 0; at < row_bytes; at += (size_t)f->block_bytes, panel += packed_block_bytes(f)) {
        for (size_t row = 0; row < PANEL_ROWS; row++)
            move_halves(f, (uint8_t *)rows + row * row_bytes + at, panel, row, true);
        for (size_t word = 0; word + 4 < word_count(f); word += 4)
            pack_words(f, rows + at, row_bytes, word, panel);
        pack_words(f, rows + at, row_bytes, word_count(f) - 4, panel);
    }
}

TEMPLATE void pack(const format *f, const uint8_t *rows, size_t depth, uint8_t *panel) {
    if (f->runs)
        pack_blocks(f, rows, row_bytes_of(f, depth), panel);
    else
        pack_floats(f, rows, row_bytes_of(f, depth), panel);
}

TEMPLATE void unpack_row(const format *f, const uint8_t *panel, size_t depth, size_t row, uint8_t *to) {
    for (size_t at = 0; at < row_bytes_of(f, depth); at += (size_t)f->block_bytes)
        move_block(f, to + at, (uint8_t *)panel + at * PANEL_ROWS, row, false);
}

#define DEFINE_PACKER(name)                                                                                        \
    void tn__pack_##name(const uint8_t *rows, size_t depth, uint8_t *panel) {                                      \
        pack(&format_##name, rows, depth, panel);                                                                  \
    }                                                                                                              \
    void tn__unpack_row_##name(const uint8_t *panel, size_t depth, size_t row, uint8_t *to) {                      \
        unpack_row(&format_##name, panel, depth, row, to);                                                         \
    }
PACKED_TYPES(DEFINE_PACKER)

const tn__matmul_kernel *tn__packed_matmul(tn_type type) {
    switch (type) {
#define KERNEL_CASE(name)                                                                                          \
    case TN_TYPE_##name:                                                                                           \
        return &tn__matmul_##name;
        PACKED_TYPES(KERNEL_CASE)
    default:
        return NULL;
    }
}
