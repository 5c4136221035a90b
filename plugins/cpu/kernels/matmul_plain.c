/* Products with weights as the file holds them. A slice of the panel is decoded to F32 once, and stays in the
 * first-level cache while all tokens pass. Each lane sums its own share of a row, and the lanes are added at the
 * end of the slice. */
#include <tenon/sdk/blocks.h>

#include "matmul.h"
#include "vector.h"

/* The slice is a whole number of blocks of every type. */
enum { ROWS = 4, TOKENS = VECTOR_REGISTERS == 32 ? 5 : LANES == 8 ? 3 : 2, SLICE = 256, LINE = 64 };

TEMPLATE void add_products(size_t tokens, const float *rows, const float *x, size_t depth, size_t count,
                           vec sums[TOKENS][ROWS]) {
    vec elements[TOKENS];
    UNROLL for (size_t t = 0; t < tokens; t++) {
        elements[t] = vec_load_some(x + t * depth, count);
    }
    UNROLL for (size_t r = 0; r < ROWS; r++) {
        vec weights = vec_load(rows + r * SLICE);
        IN_REGISTER(weights);
        UNROLL for (size_t t = 0; t < tokens; t++) {
            sums[t][r] = vec_fma(weights, elements[t], sums[t][r]);
        }
    }
}

/* The `length` is whole vectors, or else less than one. */
TEMPLATE void multiply_tile(size_t tokens, const float *rows, const float *x, size_t depth, size_t length,
                            float *results) {
    vec sums[TOKENS][ROWS];
    UNROLL for (size_t t = 0; t < tokens; t++) {
        UNROLL for (size_t r = 0; r < ROWS; r++) {
            sums[t][r] = (vec){0};
        }
    }
    if (tokens == 1 && length < LANES)
        add_products(1, rows, x, depth, length, sums);
    ROLLED for (size_t k = 0; k + LANES <= length; k += LANES) {
        add_products(tokens, rows + k, x + k, depth, LANES, sums);
    }
    UNROLL for (size_t t = 0; t < tokens; t++) {
        vec before = vec_load_some(results + t * PANEL_ROWS, ROWS);
        vec_store_some(results + t * PANEL_ROWS, before + vec_sum_four(sums[t]), ROWS);
    }
}

static void multiply_slice(const float *rows, size_t row_count, const float *x, size_t depth, size_t length,
                           size_t left, float *results) {
    for (size_t size; left > 0; left -= size, x += size * depth, results += size * PANEL_ROWS) {
        size = length < LANES ? 1 : left < TOKENS ? left : TOKENS;
        for (size_t row = 0; row < row_count; row += ROWS) {
            /* Slices of tokens are too short for the hardware to see them coming. */
            if (size + row / ROWS < left && row / ROWS < TOKENS)
                for (size_t k = 0; k < length; k += LINE / sizeof *x)
                    __builtin_prefetch(x + (size + row / ROWS) * depth + k, 0, 2);
#define TILE(tokens) multiply_tile(tokens, rows + row * SLICE, x, depth, length, results + row)
            WITH_CONSTANT(size, TOKENS, TILE);
#undef TILE
        }
    }
}

static void multiply(const tn__product *product) {
    const size_t depth = product->depth, row_count = product->row_count, token_count = product->token_count;
    const size_t row_bytes = tn_type_bytes(product->type, depth), slice_bytes = tn_type_bytes(product->type, SLICE);
    const uint8_t *weights = product->panel, *ahead = weights + PANEL_ROWS * row_bytes;
    tn_decode_fn decode = tn_decoder(product->type);
    float *rows = product->work;
    /* Whole panels are activated, so the rows that a last one lacks must hold numbers too. */
    memset(product->results, 0, token_count * PANEL_ROWS * sizeof *product->results);
    memset(rows + row_count * SLICE, 0, -row_count % ROWS * SLICE * sizeof *rows);
    for (size_t slice = 0; slice < depth; slice += SLICE, weights += slice_bytes) {
        const size_t length = depth - slice < SLICE ? depth - slice : SLICE, whole = length / LANES * LANES;
        const float *x = (const float *)product->tokens + slice;
        for (size_t row = 0; row < row_count; row++, ahead += slice_bytes) {
            /* The next panel is fetched front to back, which this one is not read in. */
            for (size_t i = 0; i < slice_bytes; i += LINE)
                __builtin_prefetch(ahead + i, 0, 2);
            if (whole < length)
                vec_store(rows + row * SLICE + whole, (vec){0});
            decode(weights + row * row_bytes, rows + row * SLICE, length);
        }
        if (whole > 0)
            multiply_slice(rows, row_count, x, depth, whole, token_count, product->results);
        if (whole < length)
            multiply_slice(rows + whole, row_count, x + whole, depth, length - whole, token_count,
                           product->results);
    }
}

const tn__matmul_kernel tn__plain_matmul = {.work_bytes = sizeof(float) * SLICE * PANEL_ROWS, .multiply = multiply};

const size_t tn__panel_rows = PANEL_ROWS;
