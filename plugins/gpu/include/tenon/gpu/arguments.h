/* What the lowering and the kernels agree on: each kernel's places and arguments. A place marked `?` may be null.
 */
#ifndef TENON_GPU_ARGUMENTS_H
#define TENON_GPU_ARGUMENTS_H

/* X(name, number, elements in a block, bytes in a block), as in types.h. Each has a case in blocks.h. */
#define GPU_TYPES(X)                                                                                               \
    X(F32, 0, 1, 4)                                                                                                \
    X(F16, 1, 1, 2)                                                                                                \
    X(Q4_0, 2, 32, 18)                                                                                             \
    X(Q4_1, 3, 32, 20)                                                                                             \
    X(Q5_0, 6, 32, 22)                                                                                             \
    X(Q5_1, 7, 32, 24)                                                                                             \
    X(Q8_0, 8, 32, 34)                                                                                             \
    X(Q4_K, 12, 256, 144)                                                                                          \
    X(Q5_K, 13, 256, 176)                                                                                          \
    X(Q6_K, 14, 256, 210)                                                                                          \
    X(IQ4_NL, 20, 32, 18)                                                                                          \
    X(BF16, 30, 1, 2)                                                                                              \
    X(MXFP4, 39, 32, 17)

/* Those of weights alone, each with a case in weights.h. They share one copy of a kernel's loop. */
#define GPU_OTHER_TYPES(X)                                                                                         \
    X(Q2_K, 10, 256, 84)                                                                                           \
    X(Q3_K, 11, 256, 110)                                                                                          \
    X(IQ4_XS, 23, 256, 136)                                                                                        \
    X(IQ1_S, 19, 256, 50)                                                                                          \
    X(IQ1_M, 29, 256, 56)                                                                                          \
    X(IQ2_XXS, 16, 256, 66)                                                                                        \
    X(IQ2_XS, 17, 256, 74)                                                                                         \
    X(IQ2_S, 22, 256, 82)                                                                                          \
    X(IQ3_XXS, 18, 256, 98)                                                                                        \
    X(IQ3_S, 21, 256, 110)                                                                                         \
    X(TQ1_0, 34, 256, 54)                                                                                          \
    X(TQ2_0, 35, 256, 66)                                                                                          \
    X(Q1_0, 41, 128, 18)                                                                                           \
    X(Q2_0, 42, 64, 18)                                                                                            \
    X(NVFP4, 40, 64, 36)                                                                                           \
    X(NVFP4_SCALED, 257, 64, 40)                                                                                   \
    X(F8_E4M3, 43, 1, 1)                                                                                           \
    X(F8_SCALED, 256, 32, 36)

#define GPU_TYPE_NUMBER(name, number, length, bytes) GPU_##name = (number),
enum { GPU_TYPES(GPU_TYPE_NUMBER) GPU_OTHER_TYPES(GPU_TYPE_NUMBER) };

/* Those of ops.h, plus one. Only `elementwise` has the last. */
enum { GPU_NO_ACTIVATION, GPU_SILU, GPU_GELU_TANH, GPU_GELU_ERF, GPU_RELU_SQUARED, GPU_SIGMOID, GPU_CLAMPED_SWISH };
/* Those of ops.h. */
enum { GPU_SHARE_CHOSEN, GPU_SHARE_ALL, GPU_SHARE_SCORES, GPU_SHARE_PROPORTIONAL };

/* Place 0 of every kernel: the run's symbols. Shaders then find the SDK's codebooks, at these counts of 16 bits,
 * and the kernels of another tuning find counters that are zero between kernels. */
enum { GPU_CONTROL = 0, GPU_MOST_SYMBOLS = 64, GPU_COUNTERS = 1 << 17 };
enum {
    GPU_CODEBOOK_iq1 = 2 * GPU_MOST_SYMBOLS,
    GPU_CODEBOOK_iq2_xxs = GPU_CODEBOOK_iq1 + 2048,
    GPU_CODEBOOK_iq2_xs = GPU_CODEBOOK_iq2_xxs + 256,
    GPU_CODEBOOK_iq2_s = GPU_CODEBOOK_iq2_xs + 512,
    GPU_CODEBOOK_iq3_xxs = GPU_CODEBOOK_iq2_s + 1024,
    GPU_CODEBOOK_iq3_s = GPU_CODEBOOK_iq3_xxs + 256,
    GPU_CODEBOOKS_END = GPU_CODEBOOK_iq3_s + 512
};

/* What is fixed when a shader's pipeline is made, as indices of a dispatch's constants. */
enum {
    FIXED_TEAM,
    FIXED_TYPE, /* of the weights, the table or the keys */
    FIXED_VALUE_TYPE,
    FIXED_APART,   /* the weights are packed, as blocks.h tells */
    FIXED_ENCODES, /* a state is of a block type */
    /* For tuned shaders. */
    FIXED_SUBGROUP,
    FIXED_MATRIX_ROWS,
    FIXED_MATRIX_COLUMNS,
    FIXED_MATRIX_DEPTH,
    FIXED_ROLLS,       /* loops over matrices are not unrolled */
    FIXED_TILE_TOKENS, /* or queries */
    FIXED_SUBGROUPS_ACROSS,
    FIXED_PADDING,
    FIXED_KEY_SIZE,
    FIXED_VALUE_SIZE,
    FIXED_WIDEST_SIZE,
    FIXED_THREADS
};

enum { GPU_THREADS = 128 };

/* The rows of a value: a symbol's index plus one, or 0 if there are always `bound`. */
typedef struct gpu_count {
    unsigned symbol, bound;
} gpu_count;

/* rows.cl: `elementwise` and `norm_groups`. An item is GPU_THREADS * 4 elements of a row, or one group of a norm.
 */
enum { ROWS_X = 1, ROWS_OTHER /* ? */, ROWS_BIAS /* ? */, ROWS_RESIDUAL /* ? */, ROWS_RESULT };
enum { ROWS_ADD, ROWS_MUL /* after the activation */, ROWS_SCALE, ROWS_COMBINE, ROWS_SPLICE /* SLICE or JOIN */ };
typedef struct elementwise_arguments {
    gpu_count rows;
    unsigned action, width;
    unsigned other_width; /* 0 if one row serves all */
    unsigned activation;
    float scale, cap, limit;
    unsigned head_size, new_head_size, start; /* of a splice */
} elementwise_arguments;

typedef struct norm_arguments {
    gpu_count rows;
    unsigned group_count, group_size, centred;
    float epsilon;
} norm_arguments;

/* tables.cl: `gather`, `read_rows` and `write_rows`. An item is GPU_THREADS octets, or pairs of bytes, of a row. */
enum { TABLE_ITSELF = 1, TABLE_IDS, TABLE_ROWS };
typedef struct table_arguments {
    gpu_count rows, table_rows;
    unsigned type, width;
    unsigned first, end; /* the rows that this piece of the table holds */
} table_arguments;

/* tables.cl: `store` does several jobs, each a ROPE, a SCATTER_ROWS or both. An item is GPU_THREADS elements. */
enum { STORE_X = 1, STORE_POSITIONS /* ? */, STORE_FREQUENCIES /* ? */, STORE_IDS /* ? */, STORE_TO };
enum { STORE_PLACES = 5, STORE_JOBS = 3 };
typedef struct store_job {
    unsigned width, type, state_rows;
    unsigned head_size, pair_count, halves;
    float scale;
} store_job;

typedef struct store_arguments {
    gpu_count rows;
    unsigned items_each; /* in a row of all the jobs */
    store_job jobs[STORE_JOBS];
} store_arguments;

/* matvec.cl and matmul.cl: products of one input. With `gated` there are two, and the second is the factor of the
 * first one's activation. A routed product has a row of results for each choice of each token. */
enum {
    PRODUCT_X = 1,
    PRODUCT_RESIDUAL /* ? */,
    PRODUCT_ROUTES /* ? */,
    PRODUCT_WEIGHT,
    PRODUCT_BIAS /* ? */,
    PRODUCT_RESULT
};
enum { PRODUCT_PLACES = 3, PRODUCT_MOST = 3 };
enum { MATVEC_ROWS = 4, MATVEC_TOKENS = 4, MATMUL_THREADS = 256, MATMUL_ROWS = 128, MATMUL_TOKENS = 64 };
typedef struct product_shape {
    unsigned type, rows, result_width;
    unsigned first_item; /* counted over the products, for one tile of tokens */
} product_shape;

typedef struct product_arguments {
    gpu_count tokens;
    unsigned depth, product_count, item_count;
    unsigned activation, gated;
    unsigned choice_count;             /* 1 if it is not routed */
    unsigned choices_to_a_row;         /* of x */
    unsigned first_expert, end_expert; /* that this piece of the weights holds */
    unsigned expert_count;
    product_shape shapes[PRODUCT_MOST];
} product_arguments;

/* experts.cl: `list_experts` makes the choices of tokens that take every expert in order, with the arguments and
 * the result's place of `sort_choices`. That is one group, which cuts each expert's choices into tiles. Its result,
 * which is the PRODUCT_ROUTES of a tiled product, is: the count of tiles; then for each, its expert and
 * `tile_length` choices, with -1 past the last. Choices of experts that do not exist go under `expert_count`. */
enum { SORT_EXPERTS = 1, SORT_RESULT, SORT_THREADS = 256, SORT_MOST_EXPERTS = 2047 };
typedef struct sort_arguments {
    gpu_count tokens;
    unsigned choice_count, expert_count, tile_length;
} sort_arguments;

/* experts.cl: `rank` sorts up to RANK_SPAN keys of a row, and keeps the best. A longer row takes several launches,
 * of which all but the last leave keys. A row with groups is one span. */
enum {
    RANK_SCORES = 1,
    RANK_BIAS /* ? */,
    RANK_FACTORS /* ? */,
    RANK_KEYS_IN /* ? */,
    RANK_KEYS_OUT /* ? */,
    RANK_EXPERTS,
    RANK_SHARES
};
enum { RANK_SPAN = 2048, RANK_MOST_GROUPS = 256 };
typedef struct rank_arguments {
    gpu_count rows;
    unsigned width, key_count, kept, sharing;
    unsigned groups, kept_groups, by_best_two;
    float scale;
} rank_arguments;

/* attention.cl: an item of `attend` is up to ATTEND_QUERIES queries of one cache head, on every `split_count`th
 * tile of the entries. With several splits it leaves [query][split][sums, highest score, total] for `merge_splits`.
 */
enum {
    ATTEND_Q = 1,
    ATTEND_KEYS,
    ATTEND_VALUES,
    ATTEND_SEQUENCES,
    ATTEND_PAGES,
    ATTEND_SPANS,
    ATTEND_SINKS /* ? */,
    ATTEND_RESULT,
    ATTEND_PARTS
};
enum { ATTEND_QUERIES = 8, ATTEND_MOST_KEY_SIZE = 576, ATTEND_MOST_VALUE_SIZE = 1024 };
typedef struct attention_arguments {
    gpu_count tokens, sequences, pages;
    unsigned key_type, value_type, key_size, value_size;
    unsigned stored_value_size; /* of which a value is the start */
    unsigned page_length, page_count, head_count, group, split_count;
    float scale, cap;
} attention_arguments;

/* recurrent.cl */
enum { CONV_X = 1, CONV_WEIGHT, CONV_SEQUENCES, CONV_BIAS /* ? */, CONV_RESULT, CONV_STATE };
typedef struct conv_arguments {
    gpu_count tokens, sequences;
    unsigned width, taps, slot_count, activation;
} conv_arguments;

/* A thread keeps SCAN_EACH elements of a channel's state, and `lanes` threads share a channel. */
enum { SCAN_X = 1, SCAN_STEPS, SCAN_RATES, SCAN_B, SCAN_C, SCAN_SKIP, SCAN_SEQUENCES, SCAN_RESULT, SCAN_STATE };
enum { SCAN_EACH = 16 };
typedef struct scan_arguments {
    gpu_count tokens, sequences;
    unsigned width, head_count, group_count, state_size, slot_count, lanes, rate_each;
} scan_arguments;

/* Likewise for a column of a head's matrix, with the places of `scan`. `state_size` is the size of a key. */
enum { DELTA_K = SCAN_B, DELTA_Q = SCAN_C, DELTA_STRENGTHS = SCAN_SKIP };
typedef struct delta_arguments {
    scan_arguments scan;
    unsigned cycles;
    float epsilon;
} delta_arguments;

/* Of a tuning's kernel that packs weights. */
enum { REPACK_FROM = 1, REPACK_TO };

/* limits.cl: `read_memory` reads `amount` runs of 16 bytes, and each thread of `spin` does `amount` * SPIN_EACH
 * fma. */
enum { LIMITS_MEMORY = 1, SPIN_EACH = 16 };
typedef struct limits_arguments {
    unsigned amount;
} limits_arguments;

#endif
