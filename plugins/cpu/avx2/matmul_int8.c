/* Products of quantised panels with int8 tokens. A tile is 16 rows by up to 4 tokens: four elements of a token are
 * broadcast, and multiplied with four weights of each row.
 *
 * Up to 3 or 4 tokens are bound by memory, and read the panel directly. For more, a slice of the panel is first
 * spread out to bytes, where it stays in the first-level cache while all tokens pass. Both ways share one template,
 * in which the integer sums are exact and the float operations come in one order. */
#include <tenon/lease.h>

#include "avx2/fields.h"

enum { PREFETCH_BYTES = 1024, LINE = 64 };

/* The totals of a long block leave too few registers for a whole group. */
#define DIRECT_TOKENS(block_length) ((block_length) == 32 ? GROUP : GROUP - 1)

/* A spread run is its weights [part][step][side], then these; the scale only in the last run of a block. */
typedef struct run_factors {
    vec scale[2];
    __m256i multiplier[2][2];
    vec minimum[2];
} run_factors;

TEMPLATE size_t spread_weight_bytes(tn_type type) {
    return sizeof(__m256i) * 2 * (size_t)(part_count(type) * step_count(type));
}

TEMPLATE size_t spread_run_bytes(tn_type type) {
    return spread_weight_bytes(type) + sizeof(run_factors);
}

TEMPLATE run_factors *factors_of(tn_type type, const uint8_t *block, int run) {
    return (run_factors *)(block + (size_t)run * spread_run_bytes(type) + spread_weight_bytes(type));
}

TEMPLATE __m256i *weights_of(tn_type type, const uint8_t *block, int run, int part, int index) {
    return (__m256i *)(block + (size_t)run * spread_run_bytes(type)) + 2 * (part * step_count(type) + index);
}

TEMPLATE int step_of(tn_type type, int part, int index) {
    return step_count(type) == 4 ? 4 * part + index : index;
}

TEMPLATE size_t packed_block_bytes(tn_type type) {
    return TN__PANEL_ROWS * (size_t)tn_type_describe(type).block_bytes;
}

/* Q6_K's first run already needs the far end of its block. */
TEMPLATE size_t prefetch_distance(tn_type type) {
    return PREFETCH_BYTES + (type == TN_TYPE_Q6_K   ? packed_block_bytes(type) - 512
                             : type == TN_TYPE_Q5_K ? 512
                                                    : 0);
}

TEMPLATE void prefetch_run(tn_type type, const uint8_t *block, int run, size_t distance) {
    size_t bytes = packed_block_bytes(type) / (size_t)run_count(type);
    UNROLL for (size_t i = 0; i < bytes; i += LINE) {
        __builtin_prefetch(block + distance + (size_t)run * bytes + i);
    }
}

TEMPLATE void spread_block(tn_type type, const uint8_t *restrict block, uint8_t *restrict to) {
    UNROLL for (int run = 0; run < run_count(type); run++) {
        run_factors *factors = factors_of(type, to, run);
        UNROLL for (int side = 0; side < 2; side++) {
            UNROLL for (int part = 0; part < part_count(type); part++) {
                UNROLL for (int i = 0; i < step_count(type); i++) {
                    weights_of(type, to, run, part, i)[side] =
                        read_weights(type, block, run, part, step_of(type, part, i), side);
                }
                if (run_count(type) > 1)
                    factors->multiplier[part][side] = read_multiplier(type, block, run, part, side);
            }
            if (has_minimum(type))
                factors->minimum[side] = read_minimum(type, block, run, side);
            if (run == run_count(type) - 1)
                factors->scale[side] = read_scale(type, block, side);
        }
    }
}

TEMPLATE __m256i broadcast_word(const void *from) {
    return (__m256i)_mm256_broadcast_ss(from);
}

/* Left alone, the compiler reorders the additions into a tree, and runs out of registers. */
#define IN_REGISTER(value) __asm__("" : "+x"(value))

TEMPLATE void sum_part(tn_type type, bool spread, int tokens, const uint8_t *block, int run, int part,
                       const tn__quants *x, __m256i sums[GROUP][2]) {
    const int offset = offset_index(type, part);
    UNROLL for (int i = 0; i < step_count(type); i++) {
        const int step = step_of(type, part, i);
        __m256i weights[2];
        UNROLL for (int side = 0; side < 2; side++) {
            weights[side] = spread ? weights_of(type, block, run, part, i)[side]
                                   : read_weights(type, block, run, part, step, side);
        }
        UNROLL for (int t = 0; t < tokens; t++) {
            __m256i four = broadcast_word(x[t].values + 4 * step);
            UNROLL for (int side = 0; side < 2; side++) {
                __m256i products = _mm256_maddubs_epi16(weights[side], four);
                if (i > 0)
                    products = _mm256_add_epi16(products, sums[t][side]);
                else if (offset >= 0)
                    products = _mm256_add_epi16(products, broadcast_word(&x[t].offsets[offset]));
                IN_REGISTER(products);
                sums[t][side] = products;
            }
        }
    }
    UNROLL for (int side = 0; side < 2; side++) {
        __m256i multiplier = spread && run_count(type) > 1 ? factors_of(type, block, run)->multiplier[part][side]
                                                           : read_multiplier(type, block, run, part, side);
        UNROLL for (int t = 0; t < tokens; t++) {
            sums[t][side] = _mm256_madd_epi16(sums[t][side], multiplier);
        }
    }
}

/* memcpy() and initialisers would store half a vector at a time, which stalls the loads after them. */
TEMPLATE void copy_sums(int tokens, __m256i to[GROUP][2], __m256i from[GROUP][2]) {
    UNROLL for (int i = 0; i < 2 * tokens; i++) {
        to[i / 2][i % 2] = from ? from[i / 2][i % 2] : _mm256_setzero_si256();
    }
}

TEMPLATE void add_run(tn_type type, bool spread, int tokens, const uint8_t *block, int run, const tn__quants *x,
                      __m256i totals[GROUP][2]) {
    UNROLL for (int part = 0; part < part_count(type); part++) {
        __m256i sums[GROUP][2];
        sum_part(type, spread, tokens, block, run, part, x + run * tokens, sums);
        UNROLL for (int t = 0; t < tokens; t++) {
            UNROLL for (int side = 0; side < 2; side++) {
                totals[t][side] = _mm256_add_epi32(totals[t][side], sums[t][side]);
            }
        }
        /* Keeps the loads of one part from being shared with the next, which would hold them on the stack. */
        __asm__ volatile("" ::: "memory");
    }
}

/* Scales a block's sums, and adds them to the results. */
TEMPLATE void finish_block(tn_type type, bool spread, int tokens, const uint8_t *block, const tn__quants *x,
                           __m256i totals[GROUP][2], vec (*results)[2]) {
    vec sums[GROUP][2];
    UNROLL for (int side = 0; side < 2; side++) {
        vec scale =
            spread ? factors_of(type, block, run_count(type) - 1)->scale[side] : read_scale(type, block, side);
        UNROLL for (int t = 0; t < tokens; t++) {
            sums[t][side] = vec_fma(_mm256_cvtepi32_ps(totals[t][side]), scale * x[t].scale, results[t][side]);
        }
    }
    const int minimum_count = has_minimum(type) ? run_count(type) : 0;
    UNROLL for (int run = 0; run < minimum_count; run++) {
        UNROLL for (int side = 0; side < 2; side++) {
            vec minimum =
                spread ? factors_of(type, block, run)->minimum[side] : read_minimum(type, block, run, side);
            UNROLL for (int t = 0; t < tokens; t++) {
                sums[t][side] = vec_fma(minimum, vec_all(x[run * tokens + t].sum), sums[t][side]);
            }
        }
    }
    UNROLL for (int t = 0; t < tokens; t++) {
        UNROLL for (int side = 0; side < 2; side++) {
            results[t][side] = sums[t][side];
        }
    }
}

/* The slice that comes next is fetched while the tokens pass, a few lines for each run: asked for all at once, they
 * would overflow the queue of misses and stall the arithmetic. */
typedef struct fetching {
    const uint8_t *next, *end;
    size_t pace; /* in bytes */
} fetching;

TEMPLATE void fetch_some(fetching *ahead) {
    if (ahead->next < ahead->end)
        ROLLED for (const uint8_t *stop = ahead->next + ahead->pace; ahead->next < stop; ahead->next += LINE) {
            __builtin_prefetch(ahead->next);
        }
}

TEMPLATE void multiply_spread(tn_type type, int tokens, const uint8_t *block, size_t length, const tn__quants *x,
                              vec (*results)[2], fetching *ahead) {
    const int runs = run_count(type);
    for (const tn__quants *end = x + length / 32 * (size_t)tokens; x < end; x += runs * tokens) {
        __m256i totals[GROUP][2];
        copy_sums(tokens, totals, NULL);
        ROLLED for (int run = 0; run < runs; run++) {
            fetch_some(ahead);
            add_run(type, true, tokens, block, run, x, totals);
        }
        finish_block(type, true, tokens, block, x, totals, results);
        block += (size_t)runs * spread_run_bytes(type);
    }
}

/* The panels take turns, a run at a time. */
TEMPLATE void multiply_directly(tn_type type, int tokens, const tn__product *product) {
    const int runs = run_count(type);
    const size_t panel_count = product->panel_count, stride = product->panel_stride;
    const uint8_t *blocks = product->panel;
    const tn__quants *x = product->tokens;
    vec(*results)[2] = (vec(*)[2])product->results;
    for (const tn__quants *end = x + product->depth / 32 * (size_t)tokens; x < end; x += runs * tokens) {
        __m256i totals[TN__MAX_STREAMS][GROUP][2];
        UNROLL for (int run = 0; run < runs; run++) {
            ROLLED for (size_t p = 0; p < panel_count; p++) {
                const uint8_t *block = blocks + p * stride;
                __m256i sums[GROUP][2];
                copy_sums(tokens, sums, run > 0 ? totals[p] : NULL);
                prefetch_run(type, block, run, prefetch_distance(type));
                add_run(type, false, tokens, block, run, x, sums);
                if (run < runs - 1)
                    copy_sums(tokens, totals[p], sums);
                else
                    finish_block(type, false, tokens, block, x, sums, results + p * (size_t)tokens);
            }
        }
        blocks += packed_block_bytes(type);
    }
}

TEMPLATE void multiply(tn_type type, const tn__product *product) {
    const size_t depth = product->depth, token_count = product->token_count, runs = (size_t)run_count(type);
    const uint8_t *block = product->panel;
    const tn__quants *x = product->tokens;
    uint8_t *spread = product->work;
    vec(*results)[2] = memset(product->results, 0, product->panel_count * token_count * sizeof *results);
    const int direct = DIRECT_TOKENS(32 * runs);
    UNROLL for (int tokens = 1; tokens <= direct; tokens++) {
        if (token_count == (size_t)tokens)
            multiply_directly(type, tokens, product);
    }
    if (token_count <= (size_t)direct)
        return;
    const size_t pace =
        tn_round_up(packed_block_bytes(type) / runs / ((token_count + GROUP - 1) / GROUP) + 1, LINE);
    for (size_t slice = 0; slice < depth; slice += SLICE) {
        size_t length = depth - slice < SLICE ? depth - slice : SLICE, t = 0;
        for (size_t run = 0; run < length / 32; run += runs, block += packed_block_bytes(type))
            spread_block(type, block, spread + run * spread_run_bytes(type));
        fetching ahead = {block, block + TN__PANEL_ROWS * tn_type_bytes(type, length), pace};
        for (; t + GROUP <= token_count; t += GROUP)
            multiply_spread(type, GROUP, spread, length, x + t * (length / 32), results + t, &ahead);
        UNROLL for (int tokens = 1; tokens < GROUP; tokens++) {
            if (token_count - t == (size_t)tokens)
                multiply_spread(type, tokens, spread, length, x + t * (length / 32), results + t, &ahead);
        }
        x += token_count * (length / 32);
    }
}

#define SPREAD_BYTES (SLICE / 32 * (32 * sizeof(__m256i) + sizeof(run_factors)))

#define DEFINE_KERNEL(name, block_length)                                                                          \
    static void multiply_##name(const tn__product *product) {                                                      \
        multiply(TN_TYPE_##name, product);                                                                         \
    }                                                                                                              \
    const tn__matmul_kernel tn__matmul_##name = {.form = &tn__blocks_of_##block_length,                            \
                                                 .work_bytes = SPREAD_BYTES,                                       \
                                                 .few_tokens = DIRECT_TOKENS(block_length),                        \
                                                 .multiply = multiply_##name,                                      \
                                                 .pack = tn__pack_##name,                                          \
                                                 .unpack_row = tn__unpack_row_##name};
DEFINE_KERNEL(Q4_0, 32)
DEFINE_KERNEL(Q4_1, 32)
DEFINE_KERNEL(Q5_0, 32)
DEFINE_KERNEL(Q5_1, 32)
DEFINE_KERNEL(Q8_0, 32)
DEFINE_KERNEL(IQ4_NL, 32)
DEFINE_KERNEL(MXFP4, 32)
DEFINE_KERNEL(Q4_K, 256)
DEFINE_KERNEL(Q5_K, 256)
DEFINE_KERNEL(Q6_K, 256)
