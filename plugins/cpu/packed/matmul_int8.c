/* Products of quantised panels with int8 tokens.
 *
 * A few tokens are bound by memory, and read the panel directly. For more, a slice of the panel is first spread out
 * to bytes, where it stays in the first-level cache while all tokens pass. */
#include <tenon/lease.h>

#include "packed/tile.h"

enum { PREFETCH_BYTES = TN__STREAM_LEAD * PANEL_ROWS / 16 };

/* One run of each panel, which take turns. */
TEMPLATE void multiply_run(const format *f, int tokens, const tn__product *product, const uint8_t *block,
                           unsigned run, const tn__quants *x, ivec totals[TN__MAX_STREAMS][GROUP][SIDES]) {
    const size_t run_bytes = packed_block_bytes(f) / (size_t)f->runs;
    vec(*results)[SIDES] = (vec(*)[SIDES])product->results;
    ROLLED for (size_t p = 0; p < product->panel_count; p++, block += product->panel_stride) {
        ivec sums[GROUP][SIDES];
        copy_totals(tokens, sums, run > 0 ? totals[p] : NULL);
        UNROLL for (size_t i = 0; i < run_bytes; i += LINE) {
            __builtin_prefetch(block + PREFETCH_BYTES + PANEL_ROWS * f->lead + run * run_bytes + i);
        }
        add_run(f, false, tokens, block, run, x, sums);
        if (run < (unsigned)f->runs - 1)
            copy_totals(tokens, totals[p], sums);
        else
            finish_block(f, false, tokens, block, x, sums, results + p * (size_t)tokens);
    }
}

TEMPLATE void multiply_directly(const format *f, int tokens, const tn__product *given) {
    const tn__product product = *given;
    const uint8_t *block = product.panel;
    const tn__quants *x = product.tokens;
    for (const tn__quants *end = x + product.depth / 32 * (size_t)tokens; x < end; x += f->runs * tokens) {
        ivec totals[TN__MAX_STREAMS][GROUP][SIDES];
        if (tokens <= UNROLLED_TOKENS) {
            UNROLL for (unsigned run = 0; run < (unsigned)f->runs; run++) {
                multiply_run(f, tokens, &product, block, run, x, totals);
            }
        } else {
            ROLLED for (unsigned run = 0; run < (unsigned)f->runs; run++) {
                multiply_run(f, tokens, &product, block, run, x, totals);
            }
        }
        block += packed_block_bytes(f);
    }
}

/* A spread slice, and the next one in the panel. That is fetched while the tokens pass, a few lines for each run:
 * asked for all at once, they would overflow the queue of misses and stall the arithmetic. */
typedef struct slice {
    const uint8_t *spread;
    size_t run_count;
    const uint8_t *next, *end;
    size_t pace; /* in bytes */
} slice;

TEMPLATE void fetch_some(slice *self) {
    if (self->next < self->end)
        ROLLED for (const uint8_t *stop = self->next + self->pace; self->next < stop; self->next += LINE) {
            __builtin_prefetch(self->next);
        }
}

TEMPLATE void pass_group(const format *f, int tokens, slice *self, const tn__quants *x, vec (*results)[SIDES]) {
    const uint8_t *block = self->spread;
    for (const tn__quants *end = x + self->run_count * (size_t)tokens; x < end; x += f->runs * tokens) {
        ivec totals[GROUP][SIDES];
        copy_totals(tokens, totals, NULL);
        ROLLED for (unsigned run = 0; run < (unsigned)f->runs; run++) {
            fetch_some(self);
            add_run(f, true, tokens, block, run, x, totals);
        }
        finish_block(f, true, tokens, block, x, totals, results);
        block += (size_t)f->runs * spread_run_bytes(f);
    }
}

TEMPLATE void pass_tokens(const format *f, slice self, const tn__quants *x, size_t left, vec (*results)[SIDES]) {
    for (size_t size; left > 0; left -= size, x += size * self.run_count, results += size) {
        size = group_size(left);
#define PASS(tokens) pass_group(f, tokens, &self, x, results)
        if (size == GROUP)
            PASS(GROUP);
        WITH_CONSTANT(size, GROUP > 4 ? 4 : GROUP - 1, PASS);
#undef PASS
    }
}

typedef void pass_fn(const slice *self, const tn__quants *x, size_t token_count, vec (*results)[SIDES]);

TEMPLATE void multiply_spread(const format *f, pass_fn *pass, const tn__product *product) {
    const size_t run_count = product->depth / 32, token_count = product->token_count, runs = (size_t)f->runs;
    const size_t group_count = (token_count + GROUP - 1) / GROUP;
    const tn__quants *x = product->tokens;
    uint8_t *spread = product->work;
    slice self = {spread, .pace = tn_round_up(packed_block_bytes(f) / runs / group_count + 1, LINE)};
    const uint8_t *block = product->panel;
    for (size_t done = 0; done < run_count; done += self.run_count, x += token_count * self.run_count) {
        self.run_count = run_count - done < SLICE / 32 ? run_count - done : SLICE / 32;
        for (size_t first = 0; first < self.run_count; first += runs, block += packed_block_bytes(f)) {
            ROLLED for (int side = 0; side < SIDES; side++) {
                UNROLL for (unsigned run = 0; run < (unsigned)f->runs; run++) {
                    spread_run(f, side_of(f, block, side), run, side, spread + first * spread_run_bytes(f));
                }
            }
        }
        self.next = block;
        self.end = block + self.run_count / runs * packed_block_bytes(f);
        pass(&self, x, token_count, (vec(*)[SIDES])product->results);
    }
}

/* The IQ3 types count, since they take their tokens in the same form. */
#define IS_K_QUANT(type)                                                                                           \
    (((type) >= TN_TYPE_Q2_K && (type) <= TN_TYPE_Q6_K) || (type) == TN_TYPE_IQ3_XXS || (type) == TN_TYPE_IQ3_S)

typedef void multiply_fn(const tn__product *product);

/* Each count has a function of its own, since the compiler's time grows faster than a function does. */
#define DEFINE_DIRECT(name, tokens)                                                                                \
    static void direct_##name##_##tokens(const tn__product *product) {                                             \
        if ((tokens) <= DIRECT_TOKENS(IS_K_QUANT(TN_TYPE_##name)))                                                 \
            multiply_directly(&format_##name, tokens, product);                                                    \
    }

TEMPLATE void multiply(const format *f, multiply_fn *const *direct, pass_fn *pass, const tn__product *product) {
    memset(product->results, 0, product->panel_count * product->token_count * PANEL_ROWS * sizeof(float));
    if (product->token_count > DIRECT_TOKENS(IS_K_QUANT(f->type)))
        multiply_spread(f, pass, product);
    else
        direct[product->token_count - 1](product);
}

#define DEFINE_PASS(name)                                                                                          \
    __attribute__((unused, noinline)) static void pass_##name(const slice *self, const tn__quants *x,              \
                                                              size_t token_count, vec(*results)[SIDES]) {          \
        pass_tokens(&format_##name, *self, x, token_count, results);                                               \
    }
SHORT_TYPES(DEFINE_PASS)
LONG_TYPES(DEFINE_PASS)

#define SPREAD_BYTES (SLICE / 32 * ((PAIR_DOTS ? 64 : 32) * (size_t)PANEL_ROWS + sizeof(run_factors)))

#define DEFINE_KERNEL(name, token_form, pass)                                                                      \
    DEFINE_DIRECT(name, 1)                                                                                         \
    DEFINE_DIRECT(name, 2)                                                                                         \
    DEFINE_DIRECT(name, 3)                                                                                         \
    DEFINE_DIRECT(name, 4)                                                                                         \
    static void multiply_##name(const tn__product *product) {                                                      \
        static multiply_fn *const direct[] = {direct_##name##_1, direct_##name##_2, direct_##name##_3,             \
                                              direct_##name##_4};                                                  \
        multiply(&format_##name, direct, pass, product);                                                           \
    }                                                                                                              \
    const tn__matmul_kernel tn__matmul_##name = {.form = &(token_form),                                            \
                                                 .work_bytes = SPREAD_BYTES,                                       \
                                                 .few_tokens = DIRECT_TOKENS(IS_K_QUANT(TN_TYPE_##name)),          \
                                                 .multiply = multiply_##name,                                      \
                                                 .pack = tn__pack_##name,                                          \
                                                 .unpack_row = tn__unpack_row_##name};

/* Once they are spread, many types look alike, and share their code. */
DEFINE_KERNEL(Q4_0, tn__blocks_of_32, BY_DOTS(pass_Q4_0, pass_Q4_0, pass_Q8_0))
DEFINE_KERNEL(Q4_1, tn__blocks_of_32, pass_Q4_1)
DEFINE_KERNEL(Q5_0, tn__blocks_of_32, BY_DOTS(pass_Q5_0, pass_Q8_0, pass_Q8_0))
DEFINE_KERNEL(Q5_1, tn__blocks_of_32, BY_DOTS(pass_Q5_1, pass_Q4_1, pass_Q4_1))
DEFINE_KERNEL(Q8_0, tn__blocks_of_32, pass_Q8_0)
DEFINE_KERNEL(IQ4_NL, tn__blocks_of_32, pass_Q8_0)
DEFINE_KERNEL(MXFP4, tn__blocks_of_32, BY_DOTS(pass_Q5_0, pass_Q8_0, pass_Q8_0))
DEFINE_KERNEL(Q2_K, tn__q2_k_blocks, pass_Q2_K)
DEFINE_KERNEL(Q3_K, tn__k_quant_blocks, pass_Q6_K)
DEFINE_KERNEL(Q4_K, tn__k_quant_blocks, pass_Q4_K)
DEFINE_KERNEL(Q5_K, tn__k_quant_blocks, BY_DOTS(pass_Q5_K, pass_Q4_K, pass_Q4_K))
DEFINE_KERNEL(Q6_K, tn__k_quant_blocks, pass_Q6_K)
DEFINE_KERNEL(IQ4_XS, tn__blocks_of_256, pass_IQ4_XS)
DEFINE_KERNEL(IQ3_XXS, tn__k_quant_blocks, pass_Q6_K)
DEFINE_KERNEL(IQ3_S, tn__k_quant_blocks, pass_Q6_K)
