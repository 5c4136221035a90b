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

TEMPLATE uint32_t swap_bits(uint32_t word, uint32_t mask, int distance) {
    uint32_t differing = (word ^ word >> distance) & mask;
    return word ^ differing ^ differing << distance;
}

/* Moving bit 4s + i to 8i + s rotates the five bits of its position by two, which is four exchanges of those bits.
 */
TEMPLATE uint32_t rearrange(const format *f, size_t index, uint32_t word, bool packing) {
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

/* Copies one block of one row, in either direction. */
TEMPLATE void move_block(const format *f, uint8_t *in_row, uint8_t *in_panel, size_t row, bool packing) {
    UNROLL for (size_t i = 0; i < (size_t)f->half_count; i++) {
        uint8_t *a = in_row + half_offset(f, i), *b = in_panel + (size_t)f->half_bytes * (i * PANEL_ROWS + row);
        memcpy(packing ? b : a, packing ? a : b, (size_t)f->half_bytes);
    }
    uint8_t *words = in_panel + PANEL_ROWS * bytes_of_halves(f);
    UNROLL for (size_t i = 0; i < word_count(f); i++) {
        uint8_t *a = in_row + word_offset(f, i), *b = words + 4 * (i * PANEL_ROWS + row);
        uint32_t word;
        memcpy(&word, packing ? a : b, 4);
        word = rearrange(f, i, word, packing);
        memcpy(packing ? b : a, &word, 4);
    }
}

TEMPLATE void move_rows(const format *f, uint8_t *rows, uint8_t *panel, size_t depth, size_t first, size_t count,
                        bool packing) {
    size_t block_bytes = (size_t)f->block_bytes,
           row_bytes = (f->runs ? depth / 32 / (size_t)f->runs : depth) * block_bytes;
    for (size_t offset = 0; offset < row_bytes; offset += block_bytes)
        for (size_t row = 0; row < count; row++)
            move_block(f, rows + row * row_bytes + offset, panel + offset * PANEL_ROWS, first + row, packing);
}

#define DEFINE_PACKER(name)                                                                                        \
    void tn__pack_##name(const uint8_t *rows, size_t depth, uint8_t *panel) {                                      \
        move_rows(&format_##name, (uint8_t *)rows, panel, depth, 0, PANEL_ROWS, true);                             \
    }                                                                                                              \
    void tn__unpack_row_##name(const uint8_t *panel, size_t depth, size_t row, uint8_t *to) {                      \
        move_rows(&format_##name, to, (uint8_t *)panel, depth, row, 1, false);                                     \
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
