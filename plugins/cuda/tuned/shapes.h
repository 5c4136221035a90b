/* What the tuned kernels and their lowering agree on, beyond the portable kernels' arguments.h. */
#ifndef TENON_CUDA_SHAPES_H
#define TENON_CUDA_SHAPES_H

/* A packed strip of 16 rows is a run of spans, each SPAN deep and padded with zeros. A span is four quarters, and
 * comes in units, which units.h draws. X(type, quarters in a unit, bytes in a unit) */
#define PACKED_TYPES(X)                                                                                            \
    X(GPU_Q4_0, 4, 2304)                                                                                           \
    X(GPU_Q4_1, 4, 2560)                                                                                           \
    X(GPU_Q5_0, 4, 2816)                                                                                           \
    X(GPU_Q5_1, 4, 3072)                                                                                           \
    X(GPU_Q4_K, 4, 2368)                                                                                           \
    X(GPU_Q5_K, 4, 2880)                                                                                           \
    X(GPU_Q6_K, 4, 3360)                                                                                           \
    X(GPU_MXFP4, 4, 2176)                                                                                          \
    X(GPU_Q8_0, 2, 2176)                                                                                           \
    X(GPU_F16, 1, 2048)                                                                                            \
    X(GPU_BF16, 1, 2048)

enum { STRIP = 16, SPAN = 256, QUARTER = 64 };

#ifdef __CUDACC__
#define ON_BOTH_SIDES static constexpr __host__ __device__
#else
#define ON_BOTH_SIDES static inline
#endif

/* 0 for a type that is not packed. */
ON_BOTH_SIDES unsigned unit_bytes(unsigned type) {
#define UNIT_BYTES_IF(number, quarters, bytes) type == (number) ? (bytes):
    return PACKED_TYPES(UNIT_BYTES_IF) 0;
}

ON_BOTH_SIDES unsigned units_in_a_span(unsigned type) {
#define UNITS_IF(number, quarters, bytes) type == (number) ? (4 / (quarters)):
    return PACKED_TYPES(UNITS_IF) 0;
}

/* Whether tensor cores take the type, and its inputs, as BF16 and not as F16. */
ON_BOTH_SIDES unsigned is_brain(unsigned type) {
    return type == GPU_BF16 || type == GPU_MXFP4;
}

/* repack.cu: `repack`. A warp makes a unit. */
typedef struct repack_arguments {
    unsigned type, rows, depth;
} repack_arguments;

/* Each warp fetches its weights through a ring in shared memory, of this many units. */
enum { LEAST_SLOTS = 2, MOST_SLOTS = 6 };

enum { PRODUCT_GAINS = PRODUCT_WEIGHT + PRODUCT_MOST * PRODUCT_PLACES /* ? */, PRODUCT_PARTS /* ? */ };
typedef struct tuned_arguments {
    product_arguments product;
    float epsilon;                    /* of the norm, if there are gains */
    unsigned ring_bytes;              /* of each warp */
    unsigned tile_length, tile_count; /* in tokens, and at the bounds */
    unsigned split_count, doubled;    /* the second is 1 if eight stages hold inputs, and not four */
    unsigned streamed; /* the weights are packed by a kernel before, and so cannot be fetched early */
} tuned_arguments;

/* token.cu: `multiply_token`. An item is a group, and takes an even share of one product's strips for one choice.
 * Shared memory is the rings, its `input`, then sums. */
enum { TOKEN_WARPS = 8, TOKEN_THREADS = 32 * TOKEN_WARPS, TOKEN_MOST_STRIPS = 64 };
enum { TOKEN_ZERO_BYTES = 256, TOKEN_SPAN_BYTES = 2 * SPAN + 4 * (SPAN / 16 + 1) };

/* tiles.cu: `prepare_tiles` leaves [tile][quarter][token][64 x 16 bits] and then a factor for each token, which is
 * the PRODUCT_X of `multiply_tiles_N`. Shared memory is a head, the stages, then the rings. */
enum { PREPARE_THREADS = 512, TILE_WARPS = 8, TILE_THREADS = 32 * TILE_WARPS, TILE_ROWS = STRIP * TILE_WARPS };
enum { TILE_HEAD_BYTES = 2048, TILE_STRIDE = TILE_ROWS + 4 /* of the results, which replace stages and rings */ };

/* unpack.cu: `gather_packed` is `gather`, in items of a span. */

/* turn.cu: `turn_and_store` is `store` for F32 and F16, in items of 4 * TURN_THREADS elements. */
enum { TURN_THREADS = 256 };

/* attend_few.cu and attend_many.cu. For the first, `split_count` is the number of items that fills the device, and
 * a split leaves [query][sums, highest score, total, padding]. */
#define CACHE_TYPES(X) X(GPU_F16) X(GPU_Q8_0) X(GPU_Q4_0) X(GPU_Q4_1) X(GPU_Q5_0) X(GPU_Q5_1) X(GPU_IQ4_NL)
enum { FEW_QUERIES = 8, FEW_WARPS = 8, FEW_THREADS = 32 * FEW_WARPS, FEW_CHUNK = 16, FEW_MOST_SPLITS = 32 };
enum { FEW_PART_TAIL = 4 };
enum { MANY_QUERIES = 64, MANY_THREADS = 128, MANY_PADDING = 8 };

/* Entries of the cache in a stage, of which there are two. */
ON_BOTH_SIDES unsigned many_entries(unsigned head_size) {
    return head_size > 128 ? 32 : 64;
}

/* tiles.cu: each warp of `spin_tiles` multiplies so many quarters of a strip by 128 tokens. */
enum { SPIN_QUARTERS = 4096 };

#endif
