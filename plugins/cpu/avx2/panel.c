/* From rows to panels, and back. */
#include "avx2/panel.h"

#include "kernels/vector.h"

TEMPLATE size_t word_count(tn_type type) {
    return (tn_type_describe(type).block_bytes - bytes_of_halves(type)) / 4;
}

/* Where they are in a block of the file. Only Q6_K has its scale last. */
TEMPLATE size_t half_offset(tn_type type, size_t half) {
    return 2 * half + (type == TN_TYPE_Q6_K ? 4 * word_count(type) : 0);
}

TEMPLATE size_t word_offset(tn_type type, size_t word) {
    return 4 * word + (type == TN_TYPE_Q6_K ? 0 : bytes_of_halves(type));
}

TEMPLATE uint32_t swap_bits(uint32_t word, uint32_t mask, int distance) {
    uint32_t differing = (word ^ word >> distance) & mask;
    return word ^ differing ^ differing << distance;
}

/* Moving bit 4s + i to 8i + s rotates the five bits of its position by two, which is four exchanges of those bits.
 */
TEMPLATE uint32_t rearrange(tn_type type, size_t index, uint32_t word, bool packing) {
    static const uint32_t masks[] = {0x00aa00aa, 0x22222222, 0x0000aaaa, 0x0a0a0a0a};
    static const int distances[] = {7, 1, 15, 3};
    if (type == TN_TYPE_Q8_0)
        return word ^ 0x80808080u;
    if ((type != TN_TYPE_Q5_0 && type != TN_TYPE_Q5_1) || index != 0)
        return word;
    UNROLL for (int i = 0; i < 4; i++) {
        int exchange = packing ? i : 3 - i;
        word = swap_bits(word, masks[exchange], distances[exchange]);
    }
    return word;
}

/* Copies one block of one row, in either direction. */
TEMPLATE void move_block(tn_type type, uint8_t *in_row, uint8_t *in_panel, size_t row, bool packing) {
    UNROLL for (size_t i = 0; i < half_count(type); i++) {
        uint8_t *a = in_row + half_offset(type, i), *b = in_panel + half_bytes(type) * (i * TN__PANEL_ROWS + row);
        memcpy(packing ? b : a, packing ? a : b, half_bytes(type));
    }
    uint8_t *words = in_panel + TN__PANEL_ROWS * bytes_of_halves(type);
    UNROLL for (size_t i = 0; i < word_count(type); i++) {
        uint8_t *a = in_row + word_offset(type, i), *b = words + 4 * (i * TN__PANEL_ROWS + row);
        uint32_t word;
        memcpy(&word, packing ? a : b, 4);
        word = rearrange(type, i, word, packing);
        memcpy(packing ? b : a, &word, 4);
    }
}

TEMPLATE void move_rows(tn_type type, uint8_t *rows, uint8_t *panel, size_t depth, size_t first, size_t count,
                        bool packing) {
    size_t block_bytes = tn_type_describe(type).block_bytes, row_bytes = tn_type_bytes(type, depth);
    for (size_t offset = 0; offset < row_bytes; offset += block_bytes)
        for (size_t row = 0; row < count; row++)
            move_block(type, rows + row * row_bytes + offset, panel + offset * TN__PANEL_ROWS, first + row,
                       packing);
}

#define DEFINE_PACKER(name)                                                                                        \
    void tn__pack_##name(const uint8_t *rows, size_t depth, uint8_t *panel) {                                      \
        move_rows(TN_TYPE_##name, (uint8_t *)rows, panel, depth, 0, TN__PANEL_ROWS, true);                         \
    }                                                                                                              \
    void tn__unpack_row_##name(const uint8_t *panel, size_t depth, size_t row, uint8_t *to) {                      \
        move_rows(TN_TYPE_##name, to, (uint8_t *)panel, depth, row, 1, false);                                     \
    }
FLOAT_TYPES(DEFINE_PACKER)
INT8_TYPES(DEFINE_PACKER)
