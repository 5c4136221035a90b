/* Products of F32, F16 and BF16 panels, [depth][row], with F32 tokens, [slice][token][element]. Each slice of the
 * depth is summed from zero and then added, which keeps the rounding error of long rows small. For many tokens a
 * slice is widened once, and stays in the first-level cache while they pass. */
#include "packed/panel.h"

/* A tile is a panel's rows by as many tokens as leave a few registers free. */
enum { TILE = LANES == 16 ? 12 : LANES == 4 && VECTOR_REGISTERS == 16 ? 2 : 6, FEW = TILE < 6 ? TILE : 6 };
/* Up to this many tokens, widening in each tile costs less than storing the widened slice. */
enum { DIRECT_FLOAT_TOKENS = LANES > 4 ? 3 * FEW : FEW };
enum { FLOAT_SLICE = 64, PREFETCH_BYTES = 2048 };

TEMPLATE void clear_sums(size_t count, vec (*sums)[SIDES]) {
    UNROLL for (size_t i = 0; i < count; i++) {
        UNROLL for (size_t side = 0; side < SIDES; side++) {
            sums[i][side] = (vec){0};
        }
    }
}

TEMPLATE void add_sums(size_t count, vec (*sums)[SIDES], vec (*results)[SIDES]) {
    UNROLL for (size_t i = 0; i < count; i++) {
        UNROLL for (size_t side = 0; side < SIDES; side++) {
            results[i][side] += sums[i][side];
        }
    }
}

/* Meanwhile it fetches two bytes from `ahead` for each weight, or four if those are F32 and `streamed`. */
TEMPLATE void multiply_tile(tn_type type, bool streamed, size_t tokens, const uint8_t *weights, size_t length,
                            const float *x, const uint8_t *ahead, vec (*results)[SIDES]) {
    vec sums[TILE][SIDES];
    clear_sums(tokens, sums);
    _Pragma("GCC unroll 2") for (size_t k = 0; k < length; k++) {
        vec column[SIDES];
        __builtin_prefetch(ahead + k * PANEL_ROWS * (streamed ? element_bytes(type) : 2));
        UNROLL for (size_t side = 0; side < SIDES; side++) {
            column[side] = vec_load_as(type, weights, k * PANEL_ROWS + side * LANES);
        }
        UNROLL for (size_t t = 0; t < tokens; t++) {
            vec element = vec_all(x[t * FLOAT_SLICE + k]);
            UNROLL for (size_t side = 0; side < SIDES; side++) {
                sums[t][side] = vec_fma(column[side], element, sums[t][side]);
            }
        }
    }
    add_sums(tokens, sums, results);
}

/* The first tile fetches the next weights, and each of the others the tokens after its own. */
__attribute__((noinline)) static void multiply_widened(const uint8_t *weights, size_t length, const float *x,
                                                       size_t left, const uint8_t *ahead, vec (*results)[SIDES]) {
    for (size_t size; left > 0; left -= size, x += size * FLOAT_SLICE, results += size) {
        size = left >= TILE ? TILE : left < FEW ? left : FEW;
#define WIDENED(tokens) multiply_tile(TN_TYPE_F32, false, tokens, weights, length, x, ahead, results)
        if (size == TILE)
            WIDENED(TILE);
        WITH_CONSTANT(size, TILE > FEW ? FEW : FEW - 1, WIDENED);
#undef WIDENED
        ahead = (const uint8_t *)(x + 2 * size * FLOAT_SLICE);
    }
}

/* One token. The panels take turns, and give the multiplier enough separate sums to keep it busy. */
TEMPLATE void multiply_panels(tn_type type, size_t panel_count, const uint8_t *weights, size_t stride,
                              size_t length, const float *x, vec (*results)[SIDES]) {
    vec sums[TN__MAX_STREAMS][SIDES];
    clear_sums(panel_count, sums);
    ROLLED for (size_t k = 0; k < length; k++, weights += PANEL_ROWS * element_bytes(type)) {
        UNROLL for (size_t p = 0; p < panel_count; p++) {
            __builtin_prefetch(weights + p * stride + TN__STREAM_LEAD * PANEL_ROWS / 16);
            UNROLL for (size_t side = 0; side < SIDES; side++) {
                sums[p][side] =
                    vec_fma(vec_load_as(type, weights + p * stride, side * LANES), vec_all(x[k]), sums[p][side]);
            }
        }
    }
    add_sums(panel_count, sums, results);
}

/* As many panels as have their sums in half of the registers. */
enum { STREAMS = SIDES * TN__MAX_STREAMS <= VECTOR_REGISTERS / 2 ? TN__MAX_STREAMS : 2 };

TEMPLATE void multiply_token(tn_type type, const tn__product *product, const uint8_t *weights, size_t length,
                             const float *x, vec (*results)[SIDES]) {
    const size_t stride = product->panel_stride;
    for (size_t p = 0, left; p < product->panel_count; p += STREAMS) {
        left = product->panel_count - p;
#define STREAMED(count) multiply_panels(type, count, weights + p * stride, stride, length, x, results + p)
        WITH_CONSTANT(left < STREAMS ? left : STREAMS, STREAMS, STREAMED);
#undef STREAMED
    }
}

/* In tiles of nearly one size, as a small one would wait for its few sums. */
TEMPLATE void multiply_directly(tn_type type, const tn__product *product, const uint8_t *weights, size_t length,
                                const float *x, vec (*results)[SIDES]) {
    size_t left = product->token_count;
    if (left == 1) {
        multiply_token(type, product, weights, length, x, results);
        return;
    }
    for (size_t tiles = (left + FEW - 1) / FEW; tiles > 0; tiles--) {
        const size_t size = (left + tiles - 1) / tiles;
#define DIRECTLY(tokens) multiply_tile(type, true, tokens, weights, length, x, weights + PREFETCH_BYTES, results)
        WITH_CONSTANT(size, FEW, DIRECTLY);
#undef DIRECTLY
        left -= size, x += size * FLOAT_SLICE, results += size;
    }
}

TEMPLATE void multiply(tn_type type, const tn__product *product) {
    const size_t depth = product->depth, token_count = product->token_count;
    const size_t column_bytes = PANEL_ROWS * element_bytes(type);
    vec(*results)[SIDES] = memset(product->results, 0, product->panel_count * token_count * sizeof *results);
    for (size_t slice = 0; slice < depth; slice += FLOAT_SLICE) {
        const size_t length = depth - slice < FLOAT_SLICE ? depth - slice : FLOAT_SLICE;
        const uint8_t *weights = product->panel + slice * column_bytes;
        const float *x = (const float *)product->tokens + slice * token_count;
        if (token_count <= DIRECT_FLOAT_TOKENS) {
            multiply_directly(type, product, weights, length, x, results);
            continue;
        }
        for (size_t i = 0; i < length * PANEL_ROWS; i += LANES)
            vec_store((float *)product->work + i, vec_load_as(type, weights, i));
        multiply_widened(product->work, length, x, token_count, weights + length * column_bytes, results);
    }
}

static void prepare(const float *x, size_t depth, size_t index, size_t token_count, void *tokens) {
    for (size_t slice = 0; slice < depth; slice += FLOAT_SLICE)
        memcpy((float *)tokens + slice * token_count + index * FLOAT_SLICE, x + slice,
               sizeof *x * (depth - slice < FLOAT_SLICE ? depth - slice : FLOAT_SLICE));
}

static const tn__token_form slices = {FLOAT_SLICE, FLOAT_SLICE * sizeof(float), prepare};

#define DEFINE_KERNEL(name)                                                                                        \
    static void multiply_##name(const tn__product *product) {                                                      \
        multiply(TN_TYPE_##name, product);                                                                         \
    }                                                                                                              \
    const tn__matmul_kernel tn__matmul_##name = {.form = &slices,                                                  \
                                                 .work_bytes = sizeof(float) * FLOAT_SLICE * PANEL_ROWS,           \
                                                 .few_tokens = 1,                                                  \
                                                 .multiply = multiply_##name,                                      \
                                                 .pack = tn__pack_##name,                                          \
                                                 .unpack_row = tn__unpack_row_##name};
FLOAT_TYPES(DEFINE_KERNEL)
