/* From rows to panels, and back. */
#include <pthread.h>
#include <tenon/sdk/codebooks.h>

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

/* In the file, Q6_K has 32 words of low nibbles, 16 of high pairs of bits, and 4 of multipliers. */
enum { HIGH_WORDS = 32, MULTIPLIER_WORDS = 48, SIX_BIT_WORDS = 52 };

typedef struct six_bits {
    size_t low_word, high_word;
    int low_shift, high_shift;
} six_bits;

/* Where the file has one of the block's 64 steps. */
TEMPLATE six_bits find_step(size_t index) {
    size_t run = index / 8, step = index % 8;
    return (six_bits){run / 4 * 16 + run % 2 * 8 + step, HIGH_WORDS + run / 4 * 8 + step, (int)(run / 2 % 2 * 4),
                      (int)(run % 4 * 2)};
}

/* The same word of several rows. */
typedef uint32_t row_words __attribute__((vector_size(LANES > 4 ? 32 : 16)));
enum { ROWS_AT_ONCE = sizeof(row_words) / 4 };

TEMPLATE void pack_six_bits(const uint8_t *rows, size_t row_bytes, uint8_t *to) {
    row_words words[SIX_BIT_WORDS];
    ROLLED for (size_t word = 0; word < SIX_BIT_WORDS; word += 4) {
        four_words columns[2][4];
        UNROLL for (size_t row = 0; row < ROWS_AT_ONCE; row += 4) {
            load_columns(rows + row * row_bytes + 4 * word, row_bytes, columns[row / 4]);
        }
        UNROLL for (size_t i = 0; i < 4; i++) {
#if LANES > 4
            words[word + i] = __builtin_shufflevector(columns[0][i], columns[1][i], 0, 1, 2, 3, 4, 5, 6, 7);
#else
            words[word + i] = columns[0][i];
#endif
        }
    }
    UNROLL for (size_t i = 0; i < 4; i++, to += 4 * PANEL_ROWS) {
        memcpy(to, &words[MULTIPLIER_WORDS + i], sizeof *words);
    }
    UNROLL for (size_t group = 0; group < 16; group++) {
        row_words steps[4];
        UNROLL for (size_t i = 0; i < 4; i++) {
            const six_bits at = find_step(4 * group + i);
            steps[i] = (words[at.low_word] >> at.low_shift & 0x0f0f0f0fu) |
                       (words[at.high_word] >> at.high_shift << 4 & 0x30303030u);
        }
        const row_words tops = steps[3] ^ FOURTH_STEP(steps[0], steps[1], steps[2]);
        UNROLL for (int i = 0; i < 3; i++, to += 4 * PANEL_ROWS) {
            steps[i] |= tops << (6 - 2 * i) & ~SIX_BITS;
            memcpy(to, &steps[i], sizeof *steps);
        }
    }
}

/* From the words of one row in a packed block to those of the file. */
static void unpack_six_bits(uint8_t *block) {
    uint32_t packed[SIX_BIT_WORDS], words[SIX_BIT_WORDS] = {0};
    memcpy(packed, block, sizeof packed);
    memcpy(words + MULTIPLIER_WORDS, packed, 4 * sizeof *words);
    for (size_t i = 0; i < 64; i++) {
        const uint32_t *three = packed + 4 + i / 4 * 3;
        const uint32_t step = i % 4 < 3 ? three[i % 4] : FOURTH_STEP(three[0], three[1], three[2]);
        const six_bits at = find_step(i);
        words[at.low_word] |= (step & 0x0f0f0f0fu) << at.low_shift;
        words[at.high_word] |= (step >> 4 & 0x03030303u) << at.high_shift;
    }
    memcpy(block, words, sizeof words);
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
        if (f->type == TN_TYPE_Q6_K) {
            ROLLED for (size_t row = 0; row < PANEL_ROWS; row += ROWS_AT_ONCE) {
                pack_six_bits(rows + row * row_bytes + at, row_bytes, panel + 2 * PANEL_ROWS + 4 * row);
            }
            continue;
        }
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
    for (size_t at = 0; at < row_bytes_of(f, depth); at += (size_t)f->block_bytes) {
        move_block(f, to + at, (uint8_t *)panel + at * PANEL_ROWS, row, false);
        if (f->type == TN_TYPE_Q6_K)
            unpack_six_bits(to + at);
    }
}

#define DEFINE_PACKER(name)                                                                                        \
    void tn__pack_##name(const uint8_t *rows, size_t depth, uint8_t *panel) {                                      \
        pack(&format_##name, rows, depth, panel);                                                                  \
    }                                                                                                              \
    void tn__unpack_row_##name(const uint8_t *panel, size_t depth, size_t row, uint8_t *to) {                      \
        unpack_row(&format_##name, panel, depth, row, to);                                                         \
    }
PACKED_TYPES(DEFINE_PACKER)

uint32_t tn__iq3_xxs_codes[256], tn__iq3_s_codes[512];

static void widen_codes(const unsigned short *codebook, size_t count, uint32_t *to) {
    for (size_t i = 0; i < count; i++) {
        const uint32_t pairs = (codebook[i] | (uint32_t)codebook[i] << 8) & 0x00ff00ffu;
        to[i] = (pairs | pairs << 4) & 0x0f0f0f0fu;
    }
}

static void widen_codebooks(void) {
    widen_codes(tn_iq3_xxs_codebook, 256, tn__iq3_xxs_codes);
    widen_codes(tn_iq3_s_codebook, 512, tn__iq3_s_codes);
}

const tn__matmul_kernel *tn__packed_matmul(tn_type type) {
    static pthread_once_t widened = PTHREAD_ONCE_INIT;
    pthread_once(&widened, widen_codebooks);
    switch (type) {
#define KERNEL_CASE(name)                                                                                          \
    case TN_TYPE_##name:                                                                                           \
        return &tn__matmul_##name;
        PACKED_TYPES(KERNEL_CASE)
    default:
        return NULL;
    }
}
