/* Products with weights as the file holds them: four rows are decoded to F32, then multiplied with every token.
 * Each lane sums its own share of a row, and the lanes are added at the end. */
#include <tenon/sdk/blocks.h>

#include "kernels.h"
#include "vector.h"

enum { ROWS = 4, TOKENS = 2, SLICE = 16 * LANES };

TEMPLATE void multiply_tile(const float *rows, const float *x, size_t depth, float *results, const size_t tokens) {
    vec sums[TOKENS][ROWS] = {{{0}}};
    size_t k = 0;
    while (k + LANES <= depth) {
        vec parts[TOKENS][ROWS] = {{{0}}};
        for (size_t end = depth - k < SLICE ? depth : k + SLICE; k + LANES <= end; k += LANES)
            UNROLL for (size_t t = 0; t < tokens; t++) {
                UNROLL for (size_t r = 0; r < ROWS; r++) {
                    parts[t][r] = vec_fma(vec_load(rows + r * depth + k), vec_load(x + t * depth + k), parts[t][r]);
                }
            }
        UNROLL for (size_t t = 0; t < tokens; t++) {
            UNROLL for (size_t r = 0; r < ROWS; r++) {
                sums[t][r] += parts[t][r];
            }
        }
    }
    UNROLL for (size_t t = 0; t < tokens; t++) {
        UNROLL for (size_t r = 0; r < ROWS; r++) {
            float sum = vec_sum(sums[t][r]);
            for (size_t i = k; i < depth; i++)
                sum += rows[r * depth + i] * x[t * depth + i];
            results[t * TN__PANEL_ROWS + r] = sum;
        }
    }
}

static void multiply(const tn__product *product) {
    size_t depth = product->depth, row_bytes = tn_type_bytes(product->type, depth);
    tn_decode_fn decode = tn_decoder(product->type);
    const float *x = product->tokens;
    float *rows = product->work;
    /* Whole panels are activated, so the rows that a last one lacks must hold numbers too. */
    if (product->row_count < TN__PANEL_ROWS)
        memset(product->results, 0, product->token_count * TN__PANEL_ROWS * sizeof *product->results);
    for (size_t row = 0; row < product->row_count; row += ROWS) {
        size_t present = product->row_count - row < ROWS ? product->row_count - row : ROWS, t = 0;
        decode(product->panel + row * row_bytes, rows, present * depth);
        memset(rows + present * depth, 0, (ROWS - present) * depth * sizeof *rows);
        for (; t + TOKENS <= product->token_count; t += TOKENS)
            multiply_tile(rows, x + t * depth, depth, product->results + t * TN__PANEL_ROWS + row, TOKENS);
        if (t < product->token_count)
            multiply_tile(rows, x + t * depth, depth, product->results + t * TN__PANEL_ROWS + row, 1);
    }
}

const tn__matmul_kernel tn__plain_matmul = {.work_bytes_per_element = ROWS * sizeof(float), .multiply = multiply};
