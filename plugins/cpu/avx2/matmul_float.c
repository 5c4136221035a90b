/* Products of F32, F16 and BF16 panels, [depth][16], with F32 tokens. A tile is 16 rows by up to 6 tokens. Each
 * slice of the depth is summed from zero and then added, which keeps the rounding error of long rows small. For
 * many tokens a 16-bit slice is widened once, and stays in the first-level cache while they pass. */
#include "avx2/panel.h"
#include "kernels/vector.h"

enum { TILE = 6, FLOAT_SLICE = 64, PREFETCH_BYTES = 2048 };

TEMPLATE void multiply_tile(tn_type type, bool streams, size_t tokens, const uint8_t *weights, size_t length,
                            const float *x, size_t depth, vec (*results)[2]) {
    vec sums[TILE][2] = {{{0}}};
    _Pragma("GCC unroll 2") for (size_t k = 0; k < length; k++) {
        if (streams)
            __builtin_prefetch(weights + k * TN__PANEL_ROWS * element_bytes(type) + PREFETCH_BYTES);
        vec low = vec_load_as(type, weights, k * TN__PANEL_ROWS),
            high = vec_load_as(type, weights, k * TN__PANEL_ROWS + LANES);
        UNROLL for (size_t t = 0; t < tokens; t++) {
            vec element = vec_all(x[t * depth + k]);
            sums[t][0] = vec_fma(low, element, sums[t][0]);
            sums[t][1] = vec_fma(high, element, sums[t][1]);
        }
    }
    UNROLL for (size_t t = 0; t < tokens; t++) {
        results[t][0] += sums[t][0];
        results[t][1] += sums[t][1];
    }
}

TEMPLATE void multiply_group(tn_type type, bool streams, size_t tokens, const uint8_t *weights, size_t length,
                             const float *x, size_t depth, vec (*results)[2]) {
    UNROLL for (size_t count = 1; count <= TILE; count++) {
        if (count == (tokens < TILE ? tokens : TILE))
            multiply_tile(type, streams, count, weights, length, x, depth, results);
    }
}

static void multiply_widened(const uint8_t *weights, size_t length, const float *x, size_t depth,
                             size_t token_count, vec (*results)[2]) {
    for (size_t t = 0; t < token_count; t += TILE) {
        /* Slices of rows are too short for the hardware to see them coming. */
        for (size_t next = t + TILE; next < t + 2 * TILE && next < token_count; next++)
            for (size_t k = 0; k < length; k += 16)
                __builtin_prefetch(x + next * depth + k, 0, 2);
        multiply_group(TN_TYPE_F32, false, token_count - t, weights, length, x + t * depth, depth, results + t);
    }
}

/* One token. The panels take turns, and give the multiplier enough separate sums to keep it busy. */
TEMPLATE void multiply_panels(tn_type type, size_t panel_count, const uint8_t *weights, size_t stride,
                              size_t length, const float *x, vec (*results)[2]) {
    vec sums[TN__MAX_STREAMS][2] = {{{0}}};
    for (size_t k = 0; k < length; k++, weights += TN__PANEL_ROWS * element_bytes(type)) {
        UNROLL for (size_t p = 0; p < panel_count; p++) {
            __builtin_prefetch(weights + p * stride + PREFETCH_BYTES / 2);
            sums[p][0] = vec_fma(vec_load_as(type, weights + p * stride, 0), vec_all(x[k]), sums[p][0]);
            sums[p][1] = vec_fma(vec_load_as(type, weights + p * stride, LANES), vec_all(x[k]), sums[p][1]);
        }
    }
    UNROLL for (size_t p = 0; p < panel_count; p++) {
        results[p][0] += sums[p][0];
        results[p][1] += sums[p][1];
    }
}

TEMPLATE void multiply(tn_type type, const tn__product *product) {
    const size_t depth = product->depth, token_count = product->token_count;
    vec(*results)[2] = memset(product->results, 0, product->panel_count * token_count * sizeof *results);
    for (size_t slice = 0; slice < depth; slice += FLOAT_SLICE) {
        size_t length = depth - slice < FLOAT_SLICE ? depth - slice : FLOAT_SLICE;
        const uint8_t *weights = product->panel + slice * TN__PANEL_ROWS * element_bytes(type);
        const float *x = (const float *)product->tokens + slice;
        UNROLL for (size_t count = 2; count <= TN__MAX_STREAMS; count++) {
            if (count == product->panel_count)
                multiply_panels(type, count, weights, product->panel_stride, length, x, results);
        }
        if (product->panel_count > 1)
            continue;
        if (token_count <= TILE) {
            multiply_group(type, true, token_count, weights, length, x, depth, results);
            continue;
        }
        for (size_t i = 0; i < length * TN__PANEL_ROWS; i += LANES)
            vec_store((float *)product->work + i, vec_load_as(type, weights, i));
        multiply_widened(product->work, length, x, depth, token_count, results);
    }
}

#define DEFINE_KERNEL(name)                                                                                        \
    static void multiply_##name(const tn__product *product) {                                                      \
        multiply(TN_TYPE_##name, product);                                                                         \
    }                                                                                                              \
    const tn__matmul_kernel tn__matmul_##name = {.work_bytes = sizeof(float) * FLOAT_SLICE * TN__PANEL_ROWS,       \
                                                 .few_tokens = 1,                                                  \
                                                 .multiply = multiply_##name,                                      \
                                                 .pack = tn__pack_##name,                                          \
                                                 .unpack_row = tn__unpack_row_##name};
FLOAT_TYPES(DEFINE_KERNEL)
