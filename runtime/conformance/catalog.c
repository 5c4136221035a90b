#include "conformance/catalog.h"

#include "conformance/chains.h"

#define TYPES TN__EACH_TYPE
#define VALUE_TYPES TN__EACH_VALUE_TYPE
#define CACHES (TN__EACH_TYPE | TN__EACH_VALUE_TYPE)

/* Counts on both sides of every likely tile, in an order that shrinks as well as grows. */
#define ALL_COUNTS TN__STEPS(5, 0, 70, 1, 2, 17, 3, 4, 7, 1)
#define FEW_COUNTS TN__STEPS(17, 1, 3)
/* A graph bounded by 1 token, or by a few, may get kernels of its own. */
#define ONE_TOKEN TN__STEPS(1, 1, 0, 1)
#define SMALL_BATCH TN__STEPS(4, 2, 8, 3)

#define HEADS(cache_heads, queries_each, size)                                                                     \
    .head_count = (cache_heads), .group = (queries_each), .head_size = (size), .value_size = (size)
#define EXPERTS(count, chosen) .expert_count = (count), .chosen_count = (chosen)
#define LAYER .value_type = TN_TYPE_F16, .width = 256, HEADS(2, 2, 64), .page_length = 32
#define SCAN(heads, size, state) .head_count = (heads), .head_size = (size), .state_size = (state)
#define MAMBA .width = 256, .height = 4, SCAN(256, 1, 16)
#define MAMBA2 .width = 256, .height = 4, SCAN(4, 64, 32), .group = 2
#define MAINTAINED HEADS(2, 2, 64), .page_length = 32, .past = 20, .sequence_count = 2
#define F16_CACHES .type = TN_TYPE_F16, .value_type = TN_TYPE_F16, .page_length = 32

/* clang-format off */
#define DELIVERED(label, each, delivery, ...) {label, each, delivery, false, false, {__VA_ARGS__}}
#define ROW(label, each, ...) DELIVERED(label, each, TN__PACKED, __VA_ARGS__)
#define LARGE(label, each, ...) {label, each, TN__PACKED, true, false, {__VA_ARGS__}}
#define QUICK(label, each, ...) {label, each, TN__PACKED, false, true, {__VA_ARGS__}}

/* The bounds that the engine builds graphs for, by which a plugin may pick its kernels. */
#define EACH_BOUND(KIND, label, each, ...) \
    KIND(label "-up-to-1", each, __VA_ARGS__, TN__STEPS(1, 1)), \
    KIND(label "-up-to-16", each, __VA_ARGS__, TN__STEPS(16, 1, 5)), \
    KIND(label "-up-to-64", each, __VA_ARGS__, .bound = 64, TN__STEPS(35, 2)), \
    KIND(label "-up-to-512", each, __VA_ARGS__, .bound = 512, TN__STEPS(131, 1))

/* Cases with the depths of real models, for kernels that are tuned to a range of tokens. */
#define BIG(label, each, ...) LARGE("big-" label, each, __VA_ARGS__)
#define EVERY_BOUND(label, each, ...) \
    BIG(label "-up-to-1", each, __VA_ARGS__, TN__STEPS(1, 1)), \
    BIG(label "-up-to-8", each, __VA_ARGS__, TN__STEPS(8, 2, 3)), \
    BIG(label "-up-to-16", each, __VA_ARGS__, TN__STEPS(9, 16, 4)), \
    BIG(label "-up-to-32", each, __VA_ARGS__, TN__STEPS(17, 32)), \
    BIG(label "-up-to-64", each, __VA_ARGS__, TN__STEPS(41, 64, 7)), \
    BIG(label "-up-to-128", each, __VA_ARGS__, .bound = 128, TN__STEPS(97)), \
    BIG(label "-up-to-512", each, __VA_ARGS__, .bound = 512, TN__STEPS(275, 20))

#define PRODUCT(depth, rows) .op = TN_OP_MATMUL, .width = (depth), .height = (rows), .pattern = TN__SIGNS
#define ROUTED(depth, rows) .op = TN_OP_ROUTED_MATMUL, .width = (depth), .height = (rows), .pattern = TN__SIGNS
#define ATTENDING(...) .op = TN_OP_ATTENTION, HEADS(__VA_ARGS__), .page_length = 32
#define LATENT(heads, size, rank) \
    .op = TN_OP_ATTENTION, .latent = true, .head_count = 1, .group = (heads), .head_size = (size), .value_size = (rank), \
    .page_length = 32
#define SPLICE(name, heads, size, other) .op = (name), .head_count = (heads), .head_size = (size), .value_size = (other)
#define IN_F16 .type = TN_TYPE_F16, .value_type = TN_TYPE_F16

#define GROUP(size, group) \
    EACH_BOUND(BIG, "heads-of-" #size "-by-" #group, 0, ATTENDING(2, group, size), IN_F16, .past = 70, \
               .sequence_count = 3), \
    BIG("heads-of-" #size "-by-" #group "-at-8192", 0, ATTENDING(2, group, size), IN_F16, .past = 8191, TN__STEPS(1, 1))

#define HEAD_SIZE(size) \
    GROUP(size, 1), GROUP(size, 4), GROUP(size, 7), GROUP(size, 8), \
    EACH_BOUND(BIG, "heads-of-" #size, CACHES, ATTENDING(2, 2, size), .pattern = TN__SIGNS, .past = 70, \
               .sequence_count = 2), \
    EACH_BOUND(BIG, "heads-of-" #size "-window", 0, ATTENDING(1, 4, size), IN_F16, .past = 1100, .window = 150, \
               .cap = 3, .sequence_count = 3), \
    EACH_BOUND(BIG, "heads-of-" #size "-stale", 0, ATTENDING(1, 4, size), IN_F16, .past = 300, .stale = true, \
               .sequence_count = 3)

#define WRITING(name) \
    ROW("paged", TYPES, .op = (name), HEADS(2, 0, 64), .page_length = 32, ALL_COUNTS), \
    ROW("paged-one-token", TYPES, .op = (name), HEADS(3, 0, 96), .page_length = 16, ONE_TOKEN), \
    ROW("one-block", TYPES, .op = (name), .width = 1, .height = 1, FEW_COUNTS), \
    ROW("odd", TYPES, .op = (name), .width = 67, .height = 101, ALL_COUNTS), \
    ROW("large", TYPES, .op = (name), .width = 531, .height = 19, .pattern = TN__WIDE, FEW_COUNTS), \
    ROW("slots", 0, .op = (name), .width = 20000, .state_size = 16, .height = 5, TN__STEPS(1, 4))

#define ELEMENTWISE(name) \
    ROW("round", 0, .op = (name), .width = 256, ALL_COUNTS), \
    ROW("one-element", 0, .op = (name), .width = 1, FEW_COUNTS), \
    ROW("odd", 0, .op = (name), .width = 1031, FEW_COUNTS), \
    ROW("one-token", 0, .op = (name), .width = 67, ONE_TOKEN), \
    ROW("by-one-row", 0, .op = (name), .width = 67, .extra = true, ALL_COUNTS), \
    ROW("by-one-element", 0, .op = (name), .width = 1, .extra = true, FEW_COUNTS)

#define NORM(name) \
    ROW("round", 0, .op = (name), .width = 256, ALL_COUNTS), \
    ROW("bias", 0, .op = (name), .width = 67, .extra = true, ALL_COUNTS), \
    ROW("one-element", 0, .op = (name), .width = 1, .extra = true, FEW_COUNTS), \
    ROW("long", 0, .op = (name), .width = 4099, FEW_COUNTS), \
    ROW("one-token", 0, .op = (name), .width = 1024, ONE_TOKEN), \
    ROW("groups", 0, .op = (name), .width = 384, .group = 64, FEW_COUNTS), \
    ROW("odd-groups", 0, .op = (name), .width = 35, .group = 7, .extra = true, FEW_COUNTS), \
    ROW("near-zero", 0, .op = (name), .width = 96, .pattern = TN__TINY, FEW_COUNTS), \
    ROW("large-mean", 0, .op = (name), .width = 768, .pattern = TN__SHIFTED, FEW_COUNTS), \
    DELIVERED("misaligned", 0, TN__MISALIGNED, .op = (name), .width = 67, .extra = true, FEW_COUNTS)

#define ACTIVATION(label, name) \
    ROW(label, 0, .op = TN_OP_ACTIVATE, .choice = (name), .width = 256, ALL_COUNTS), \
    QUICK(label "-gated", 0, .op = TN_OP_ACTIVATE, .choice = (name), .width = 67, .extra = true, ALL_COUNTS), \
    ROW(label "-one-element", 0, .op = TN_OP_ACTIVATE, .choice = (name), .width = 1, ONE_TOKEN), \
    ROW(label "-large", 0, .op = TN_OP_ACTIVATE, .choice = (name), .width = 1031, .pattern = TN__WIDE, FEW_COUNTS)

#define PAIRING(label, name) \
    ROW(label, 0, .op = TN_OP_ROPE, .choice = (name), HEADS(4, 0, 64), .pair_count = 32, ALL_COUNTS), \
    ROW(label "-partial", 0, .op = TN_OP_ROPE, .choice = (name), HEADS(3, 0, 80), .pair_count = 10, .extra = true, \
        .past = 100, .sequence_count = 3, FEW_COUNTS), \
    ROW(label "-odd", 0, .op = TN_OP_ROPE, .choice = (name), HEADS(5, 0, 7), .pair_count = 3, FEW_COUNTS), \
    ROW(label "-one-pair", 0, .op = TN_OP_ROPE, .choice = (name), HEADS(1, 0, 2), .pair_count = 1, .past = 9, ONE_TOKEN), \
    ROW(label "-long-heads", 0, .op = TN_OP_ROPE, .choice = (name), HEADS(2, 0, 576), .pair_count = 288, FEW_COUNTS), \
    ROW(label "-far", 0, .op = TN_OP_ROPE, .choice = (name), HEADS(2, 0, 128), .pair_count = 64, .past = 1000000, \
        .sequence_count = 4, FEW_COUNTS)

const tn__row tn__checked_rows[] = {
    ROW("round", TYPES, .op = TN_OP_GATHER_ROWS, .width = 512, .height = 64, ALL_COUNTS),
    ROW("one-block", TYPES, .op = TN_OP_GATHER_ROWS, .width = 1, .height = 1, FEW_COUNTS),
    ROW("odd", TYPES, .op = TN_OP_GATHER_ROWS, .width = 531, .height = 37, ONE_TOKEN),
    ROW("extreme", TYPES, .op = TN_OP_GATHER_ROWS, .width = 256, .height = 12, .pattern = TN__EXTREME, TN__STEPS(70)),
    DELIVERED("in-place", TYPES, TN__IN_PLACE, .op = TN_OP_GATHER_ROWS, .width = 67, .height = 37, FEW_COUNTS),

    WRITING(TN_OP_SCATTER_ROWS),

    ROW("round", TYPES, .op = TN_OP_MATMUL, .width = 512, .height = 64, ALL_COUNTS),
    ROW("one-token", TYPES, .op = TN_OP_MATMUL, .width = 1024, .height = 131, .pattern = TN__SIGNS, ONE_TOKEN),
    ROW("small-batch", TYPES, .op = TN_OP_MATMUL, .width = 768, .height = 50, .pattern = TN__SIGNS, SMALL_BATCH),
    ROW("one-block", TYPES, .op = TN_OP_MATMUL, .width = 1, .height = 1, ALL_COUNTS),
    ROW("odd", TYPES, .op = TN_OP_MATMUL, .width = 67, .height = 37, .pattern = TN__SIGNS, ALL_COUNTS),
    ROW("bias", TYPES, .op = TN_OP_MATMUL, .width = 96, .height = 17, .extra = true, ALL_COUNTS),
    ROW("short-last-slice", TYPES, .op = TN_OP_MATMUL, .width = 531, .height = 47, .pattern = TN__SIGNS, ALL_COUNTS),
    ROW("deep", TYPES, .op = TN_OP_MATMUL, .width = 4128, .height = 19, .extra = true, FEW_COUNTS),
    ROW("tall", TYPES, .op = TN_OP_MATMUL, .width = 32, .height = 1029, .pattern = TN__SIGNS, FEW_COUNTS),
    ROW("many-tokens", TYPES, .op = TN_OP_MATMUL, .width = 256, .height = 40, .pattern = TN__SIGNS, TN__STEPS(300, 129)),
    ROW("extreme", TYPES, .op = TN_OP_MATMUL, .width = 1024, .height = 24, .pattern = TN__EXTREME, TN__STEPS(17, 1, 2, 70)),
    ROW("near-zero", TYPES, .op = TN_OP_MATMUL, .width = 256, .height = 16, .pattern = TN__TINY, FEW_COUNTS),
    DELIVERED("streamed", TYPES, TN__STREAMED, .op = TN_OP_MATMUL, .width = 531, .height = 47, .pattern = TN__SIGNS,
              .extra = true, ALL_COUNTS),
    DELIVERED("in-place", TYPES, TN__IN_PLACE, .op = TN_OP_MATMUL, .width = 531, .height = 47, .pattern = TN__SIGNS,
              ALL_COUNTS),
    DELIVERED("misaligned", TYPES, TN__MISALIGNED, .op = TN_OP_MATMUL, .width = 96, .height = 19, FEW_COUNTS),
    EACH_BOUND(ROW, "tiles", TYPES, .op = TN_OP_MATMUL, .width = 256, .height = 48, .extra = true),
    EACH_BOUND(LARGE, "many-tiles", TYPES, .op = TN_OP_MATMUL, .width = 2304, .height = 272, .pattern = TN__SIGNS),
    LARGE("full", TYPES, .op = TN_OP_MATMUL, .width = 256, .height = 128, .pattern = TN__SIGNS, TN__STEPS(512)),
    EVERY_BOUND("576x203", TYPES, PRODUCT(576, 203), .extra = true),
    EVERY_BOUND("768x384", TYPES, .op = TN_OP_MATMUL, .width = 768, .height = 384),
    EVERY_BOUND("4096x128", TYPES, PRODUCT(4096, 128)),
    EVERY_BOUND("11008x48", TYPES, PRODUCT(11008, 48)),
    EACH_BOUND(BIG, "4096x4096", 0, PRODUCT(4096, 4096), .type = TN_TYPE_Q4_0),
    EACH_BOUND(BIG, "256x32003", 0, PRODUCT(256, 32003), .type = TN_TYPE_Q6_K),

    ELEMENTWISE(TN_OP_ADD),
    ELEMENTWISE(TN_OP_MUL),
    NORM(TN_OP_RMS_NORM),
    NORM(TN_OP_LAYER_NORM),
    ACTIVATION("silu", TN_ACTIVATION_SILU),
    ACTIVATION("gelu", TN_ACTIVATION_GELU_TANH),
    ACTIVATION("gelu-erf", TN_ACTIVATION_GELU_ERF),
    ACTIVATION("relu-squared", TN_ACTIVATION_RELU_SQUARED),
    ACTIVATION("sigmoid", TN_ACTIVATION_SIGMOID),
    ACTIVATION("clamped-swish", TN_ACTIVATION_CLAMPED_SWISH),
    PAIRING("adjacent", TN_PAIRING_ADJACENT),
    PAIRING("halves", TN_PAIRING_HALVES),

    ROW("round", CACHES, .op = TN_OP_ATTENTION, HEADS(2, 4, 64), .page_length = 32, ALL_COUNTS),
    ROW("ragged", CACHES, .op = TN_OP_ATTENTION, HEADS(2, 3, 64), .page_length = 32, .past = 45, .sequence_count = 5,
        ALL_COUNTS),
    ROW("group-of-1", CACHES, .op = TN_OP_ATTENTION, HEADS(3, 1, 96), .page_length = 16, .past = 30, .extra = true,
        FEW_COUNTS),
    ROW("group-of-8", CACHES, .op = TN_OP_ATTENTION, HEADS(1, 8, 128), .page_length = 64, .past = 60, SMALL_BATCH),
    ROW("past-256", CACHES, .op = TN_OP_ATTENTION, HEADS(2, 4, 32), .page_length = 32, .past = 250, FEW_COUNTS),
    ROW("past-512", CACHES, .op = TN_OP_ATTENTION, HEADS(1, 4, 64), .page_length = 32, .past = 530, .sequence_count = 2,
        TN__STEPS(3, 70, 1)),
    ROW("one-token", CACHES, .op = TN_OP_ATTENTION, HEADS(2, 4, 128), .page_length = 32, .past = 1023, ONE_TOKEN),
    ROW("window", CACHES, .op = TN_OP_ATTENTION, HEADS(2, 3, 64), .page_length = 32, .past = 280, .window = 41,
        .sequence_count = 3, ALL_COUNTS),
    ROW("long-window", CACHES, .op = TN_OP_ATTENTION, HEADS(1, 4, 32), .page_length = 32, .past = 700, .window = 300,
        FEW_COUNTS),
    ROW("window-of-1", CACHES, .op = TN_OP_ATTENTION, HEADS(2, 1, 32), .page_length = 32, .past = 25, .window = 1,
        FEW_COUNTS),
    ROW("large-scores", CACHES, .op = TN_OP_ATTENTION, HEADS(1, 4, 64), .page_length = 32, .past = 270,
        .pattern = TN__EXTREME, FEW_COUNTS),
    ROW("longer-keys", CACHES, .op = TN_OP_ATTENTION, .head_count = 2, .group = 3, .head_size = 192, .value_size = 128,
        .page_length = 32, .past = 20, FEW_COUNTS),
    ROW("long-heads", CACHES, .op = TN_OP_ATTENTION, HEADS(1, 2, 256), .page_length = 32, .past = 20, FEW_COUNTS),
    ROW("odd-heads", CACHES, .op = TN_OP_ATTENTION, .head_count = 3, .group = 3, .head_size = 7, .value_size = 21,
        .page_length = 32, .past = 20, .sequence_count = 2, FEW_COUNTS),
    ROW("odd-pages", CACHES, .op = TN_OP_ATTENTION, HEADS(2, 2, 32), .page_length = 5, .past = 20, FEW_COUNTS),
    ROW("f16-values", TYPES, .op = TN_OP_ATTENTION, .value_type = TN_TYPE_F16, HEADS(2, 4, 64), .page_length = 32,
        .past = 40, FEW_COUNTS),
    ROW("f16-keys", VALUE_TYPES, .op = TN_OP_ATTENTION, .type = TN_TYPE_F16, HEADS(2, 4, 64), .page_length = 32,
        .past = 40, FEW_COUNTS),
    ROW("capped", CACHES, .op = TN_OP_ATTENTION, HEADS(2, 2, 64), .page_length = 32, .past = 250, .cap = 1.5f,
        .extra = true, FEW_COUNTS),
    ROW("capped-large-scores", 0, .op = TN_OP_ATTENTION, F16_CACHES, HEADS(1, 4, 64), .past = 40, .cap = 1.5f,
        .pattern = TN__EXTREME, ONE_TOKEN),
    ROW("stale", CACHES, .op = TN_OP_ATTENTION, HEADS(2, 3, 64), .page_length = 32, .past = 250, .stale = true,
        .sequence_count = 2, TN__STEPS(3, 70, 1)),
    ROW("stale-one-token", CACHES, .op = TN_OP_ATTENTION, HEADS(1, 4, 128), .page_length = 32, .past = 39,
        .stale = true, ONE_TOKEN),
    QUICK("sinks", CACHES, ATTENDING(2, 4, 64), .biased = true, .past = 20, .sequence_count = 2, FEW_COUNTS),
    ROW("sinks-one-token", 0, ATTENDING(2, 3, 64), IN_F16, .biased = true, .past = 700, .cap = 3, ONE_TOKEN),
    ROW("sinks-large-scores", 0, ATTENDING(1, 4, 64), IN_F16, .biased = true, .pattern = TN__EXTREME, FEW_COUNTS),
    QUICK("latent", TYPES, LATENT(5, 96, 64), .past = 250, .sequence_count = 2, FEW_COUNTS),
    ROW("latent-stale", TYPES, LATENT(3, 64, 31), .past = 251, .stale = true, FEW_COUNTS),
    ROW("latent-whole", 0, ATTENDING(2, 2, 64), .latent = true, .type = TN_TYPE_F16, .past = 40, FEW_COUNTS),
    ROW("latent-one-token", 0, LATENT(8, 96, 64), .type = TN_TYPE_F16, .past = 600, ONE_TOKEN),
    ROW("latent-of-576", 0, LATENT(128, 576, 512), .type = TN_TYPE_F16, .past = 20, TN__STEPS(3, 1)),
    QUICK("heads-of-512", 0, ATTENDING(1, 8, 512), IN_F16, .past = 40, FEW_COUNTS),
    EACH_BOUND(LARGE, "sinks", 0, ATTENDING(2, 8, 64), IN_F16, .biased = true, .past = 300, .window = 128),
    EACH_BOUND(LARGE, "latent-of-576", 0, LATENT(16, 576, 512), .type = TN_TYPE_F16, .past = 300, .sequence_count = 2),
    EACH_BOUND(LARGE, "heads-of-512", 0, ATTENDING(1, 4, 512), IN_F16, .past = 300),
    EACH_BOUND(ROW, "heads-of-64", 0, .op = TN_OP_ATTENTION, F16_CACHES, HEADS(2, 4, 64), .past = 100),
    EACH_BOUND(ROW, "heads-of-128", 0, .op = TN_OP_ATTENTION, F16_CACHES, HEADS(1, 7, 128), .past = 100,
               .sequence_count = 3),
    EACH_BOUND(ROW, "heads-of-256", 0, .op = TN_OP_ATTENTION, F16_CACHES, HEADS(1, 2, 256), .past = 100, .window = 75,
               .cap = 5),
    EACH_BOUND(LARGE, "past-2048", 0, .op = TN_OP_ATTENTION, F16_CACHES, HEADS(1, 4, 128), .past = 2100),
    ROW("16-sequences", 0, .op = TN_OP_ATTENTION, F16_CACHES, HEADS(2, 4, 128), .past = 300, .sequence_count = 16,
        TN__STEPS(16, 9)),
    ROW("32-sequences", CACHES, .op = TN_OP_ATTENTION, HEADS(1, 4, 64), .page_length = 32, .past = 90,
        .sequence_count = 32, .bound = 64, TN__STEPS(32, 40)),
    LARGE("32-sequences-past-2048", 0, .op = TN_OP_ATTENTION, F16_CACHES, HEADS(1, 4, 64), .past = 2100,
          .sequence_count = 32, .bound = 512, TN__STEPS(32, 90)),
    HEAD_SIZE(64),
    HEAD_SIZE(128),
    HEAD_SIZE(256),
    BIG("at-8192", CACHES, ATTENDING(1, 4, 128), .pattern = TN__SIGNS, .past = 8191, TN__STEPS(1, 1)),
    BIG("window-at-8192", 0, ATTENDING(2, 2, 256), IN_F16, .past = 8191, .window = 4096, .cap = 5, TN__STEPS(1, 1)),
    BIG("32-heads", 0, ATTENDING(32, 1, 128), IN_F16, .past = 600, TN__STEPS(1, 1)),
    BIG("16-sequences-at-8192", 0, ATTENDING(1, 4, 128), IN_F16, .past = 8191, .sequence_count = 16, TN__STEPS(16, 7)),
    BIG("64-sequences", 0, ATTENDING(8, 4, 128), IN_F16, .past = 150, .sequence_count = 64, TN__STEPS(64, 37)),
    BIG("full", 0, ATTENDING(1, 4, 128), IN_F16, TN__STEPS(512)),
    BIG("full-and-ragged", 0, ATTENDING(1, 4, 128), IN_F16, .past = 200, .sequence_count = 9, TN__STEPS(512)),

    ROW("round", 0, .op = TN_OP_ROUTE, EXPERTS(64, 8), ALL_COUNTS),
    ROW("one-expert", 0, .op = TN_OP_ROUTE, EXPERTS(1, 1), ONE_TOKEN),
    ROW("all-experts", 0, .op = TN_OP_ROUTE, EXPERTS(7, 7), FEW_COUNTS),
    ROW("ties", 0, .op = TN_OP_ROUTE, EXPERTS(67, 5), .pattern = TN__COARSE, FEW_COUNTS),
    ROW("large-scores", 0, .op = TN_OP_ROUTE, EXPERTS(384, 2), .pattern = TN__WIDE, FEW_COUNTS),
    ROW("share-of-all", 0, .op = TN_OP_ROUTE, EXPERTS(67, 9), .choice = TN_SHARING_ALL, FEW_COUNTS),
    ROW("share-of-all-large", 0, .op = TN_OP_ROUTE, EXPERTS(128, 8), .choice = TN_SHARING_ALL, .pattern = TN__WIDE,
        ONE_TOKEN),
    ROW("scores", 0, .op = TN_OP_ROUTE, EXPERTS(1031, 40), .choice = TN_SHARING_SCORES, FEW_COUNTS),
    ROW("scores-with-ties", 0, .op = TN_OP_ROUTE, EXPERTS(5003, 256), .choice = TN_SHARING_SCORES,
        .pattern = TN__COARSE, TN__STEPS(3, 1)),
    ROW("factors", 0, .op = TN_OP_ROUTE, EXPERTS(128, 8), .extra = true, FEW_COUNTS),
    ROW("bias", 0, .op = TN_OP_ROUTE, EXPERTS(67, 6), .biased = true, FEW_COUNTS),
    ROW("bias-share-of-all", 0, .op = TN_OP_ROUTE, EXPERTS(67, 2), .biased = true, .choice = TN_SHARING_ALL, ONE_TOKEN),
    ROW("groups", 0, .op = TN_OP_ROUTE, EXPERTS(160, 6), .group = 20, .kept_groups = 3, .choice = TN_SHARING_ALL,
        .extra = true, FEW_COUNTS),
    QUICK("groups-by-two", 0, .op = TN_OP_ROUTE, EXPERTS(256, 8), .group = 32, .kept_groups = 4, .biased = true,
        .choice = TN_SHARING_PROPORTIONAL, .pattern = TN__SHIFTED, .extra = true, FEW_COUNTS),
    ROW("groups-with-ties", 0, .op = TN_OP_ROUTE, EXPERTS(35, 10), .group = 5, .kept_groups = 2, .biased = true,
        .choice = TN_SHARING_SCORES, .pattern = TN__COARSE, FEW_COUNTS),
    LARGE("best-logit", 0, .op = TN_OP_ROUTE, EXPERTS(128256, 1), .choice = TN_SHARING_SCORES, TN__STEPS(1, 1)),
    LARGE("best-logits", 0, .op = TN_OP_ROUTE, EXPERTS(151939, 256), .choice = TN_SHARING_SCORES, TN__STEPS(3, 1)),

    ROW("round", TYPES, .op = TN_OP_ROUTED_MATMUL, EXPERTS(8, 2), .width = 256, .height = 32, ALL_COUNTS),
    ROW("row-each", TYPES, .op = TN_OP_ROUTED_MATMUL, EXPERTS(5, 3), .width = 531, .height = 19, .extra = true,
        .pattern = TN__SIGNS, FEW_COUNTS),
    ROW("one-block", TYPES, .op = TN_OP_ROUTED_MATMUL, EXPERTS(1, 1), .width = 1, .height = 1, FEW_COUNTS),
    ROW("one-token", TYPES, .op = TN_OP_ROUTED_MATMUL, EXPERTS(9, 4), .width = 67, .height = 37, .pattern = TN__SIGNS,
        ONE_TOKEN),
    ROW("extreme", TYPES, .op = TN_OP_ROUTED_MATMUL, EXPERTS(2, 2), .width = 512, .height = 12, .pattern = TN__EXTREME,
        FEW_COUNTS),
    DELIVERED("streamed", TYPES, TN__STREAMED, .op = TN_OP_ROUTED_MATMUL, EXPERTS(4, 2), .width = 96, .height = 19,
              FEW_COUNTS),
    DELIVERED("in-place", TYPES, TN__IN_PLACE, .op = TN_OP_ROUTED_MATMUL, EXPERTS(4, 2), .width = 96, .height = 19,
              FEW_COUNTS),
    QUICK("bias", TYPES, ROUTED(96, 19), EXPERTS(5, 2), .biased = true, TN__STEPS(40, 1, 3)),
    QUICK("per-head", TYPES, ROUTED(128, 37), EXPERTS(3, 0), .extra = true, TN__STEPS(40, 0, 1, 3)),
    ROW("all-in-order", 0, ROUTED(67, 16), EXPERTS(4, 0), .biased = true, ONE_TOKEN),
    EACH_BOUND(LARGE, "bias", TYPES, ROUTED(256, 128), EXPERTS(8, 2), .biased = true),
    EACH_BOUND(LARGE, "per-head", TYPES, ROUTED(512, 16), EXPERTS(16, 0), .extra = true),
    EACH_BOUND(ROW, "few-experts", TYPES, .op = TN_OP_ROUTED_MATMUL, EXPERTS(4, 2), .width = 256, .height = 16),
    EACH_BOUND(LARGE, "many-experts", TYPES, .op = TN_OP_ROUTED_MATMUL, EXPERTS(128, 8), .width = 256, .height = 16,
               .extra = true, .pattern = TN__SIGNS),
    EACH_BOUND(LARGE, "many-tiles", TYPES, .op = TN_OP_ROUTED_MATMUL, EXPERTS(3, 2), .width = 1280, .height = 144,
               .pattern = TN__SIGNS),
    EVERY_BOUND("8-experts", TYPES, ROUTED(2048, 128), EXPERTS(8, 2)),
    EVERY_BOUND("32-experts", TYPES, ROUTED(576, 40), EXPERTS(32, 4), .extra = true),

    ROW("round", 0, .op = TN_OP_CAUSAL_CONV, .width = 256, .height = 4, ALL_COUNTS),
    ROW("ragged", 0, .op = TN_OP_CAUSAL_CONV, .width = 67, .height = 4, .sequence_count = 5, ALL_COUNTS),
    ROW("one-channel", 0, .op = TN_OP_CAUSAL_CONV, .width = 1, .height = 2, ONE_TOKEN),
    ROW("many-taps", 0, .op = TN_OP_CAUSAL_CONV, .width = 33, .height = 9, .sequence_count = 2, ALL_COUNTS),
    ROW("bias", 0, .op = TN_OP_CAUSAL_CONV, .width = 1031, .height = 3, .extra = true, .sequence_count = 32,
        TN__STEPS(32, 70, 32)),

    ROW("round", 0, .op = TN_OP_SELECTIVE_SCAN, SCAN(4, 64, 128), ALL_COUNTS),
    ROW("rate-each", 0, .op = TN_OP_SELECTIVE_SCAN, SCAN(256, 1, 16), .extra = true, .sequence_count = 3, ALL_COUNTS),
    ROW("rate-each-groups", 0, .op = TN_OP_SELECTIVE_SCAN, SCAN(96, 1, 32), .group = 48, .extra = true, FEW_COUNTS),
    ROW("groups", 0, .op = TN_OP_SELECTIVE_SCAN, SCAN(6, 20, 64), .group = 2, .sequence_count = 5, ALL_COUNTS),
    ROW("odd", 0, .op = TN_OP_SELECTIVE_SCAN, SCAN(15, 7, 11), .group = 5, .sequence_count = 2, ALL_COUNTS),
    ROW("odd-rate-each", 0, .op = TN_OP_SELECTIVE_SCAN, SCAN(15, 3, 37), .group = 1, .extra = true, FEW_COUNTS),
    ROW("one-element", 0, .op = TN_OP_SELECTIVE_SCAN, SCAN(1, 1, 1), ONE_TOKEN),
    ROW("one-token", 0, .op = TN_OP_SELECTIVE_SCAN, SCAN(2, 80, 256), ONE_TOKEN),
    ROW("large-steps", 0, .op = TN_OP_SELECTIVE_SCAN, SCAN(67, 1, 16), .extra = true, .pattern = TN__WIDE, FEW_COUNTS),
    ROW("32-sequences", 0, .op = TN_OP_SELECTIVE_SCAN, SCAN(2, 32, 32), .sequence_count = 32, TN__STEPS(32, 300, 32)),

    ROW("round", 0, .op = TN_OP_COMBINE, .chosen_count = 8, .width = 256, ALL_COUNTS),
    ROW("odd", 0, .op = TN_OP_COMBINE, .chosen_count = 3, .width = 1031, FEW_COUNTS),
    ROW("one-element", 0, .op = TN_OP_COMBINE, .chosen_count = 1, .width = 1, ONE_TOKEN),

    ROW("round", 0, .op = TN_OP_SCALE, .width = 256, .extra = true, ALL_COUNTS),
    ROW("unchanged", 0, .op = TN_OP_SCALE, .width = 1, ONE_TOKEN),
    ROW("capped", 0, .op = TN_OP_SCALE, .width = 67, .cap = 1.5f, .extra = true, FEW_COUNTS),
    ROW("capped-large", 0, .op = TN_OP_SCALE, .width = 1031, .cap = 2, .pattern = TN__WIDE, FEW_COUNTS),
    ROW("far-below-the-cap", 0, .op = TN_OP_SCALE, .width = 1031, .cap = 30, FEW_COUNTS),

    WRITING(TN_OP_READ_ROWS),
    WRITING(TN_OP_WRITE_ROWS),

    ROW("round", 0, SPLICE(TN_OP_SLICE, 4, 192, 64), .start = 128, ALL_COUNTS),
    ROW("whole-row", 0, SPLICE(TN_OP_SLICE, 1, 1031, 517), FEW_COUNTS),
    ROW("every-other", 0, SPLICE(TN_OP_SLICE, 67, 2, 1), .start = 1, ONE_TOKEN),

    ROW("round", 0, SPLICE(TN_OP_JOIN, 4, 128, 64), ALL_COUNTS),
    ROW("whole-rows", 0, SPLICE(TN_OP_JOIN, 1, 67, 1031), FEW_COUNTS),
    ROW("every-other", 0, SPLICE(TN_OP_JOIN, 67, 1, 1), ONE_TOKEN),

    ROW("round", 0, .op = TN_OP_DELTA_SCAN, SCAN(2, 128, 128), TN__STEPS(5, 0, 37, 1, 2)),
    ROW("groups", 0, .op = TN_OP_DELTA_SCAN, SCAN(6, 32, 16), .group = 2, .sequence_count = 5, ALL_COUNTS),
    QUICK("groups-in-a-cycle", 0, .op = TN_OP_DELTA_SCAN, SCAN(6, 75, 11), .group = 3, .choice = TN_GROUPING_CYCLE,
        .sequence_count = 2, ALL_COUNTS),
    ROW("one-element", 0, .op = TN_OP_DELTA_SCAN, SCAN(1, 1, 1), ONE_TOKEN),
    ROW("long-keys", 0, .op = TN_OP_DELTA_SCAN, SCAN(2, 20, 300), ONE_TOKEN),
    ROW("near-zero", 0, .op = TN_OP_DELTA_SCAN, SCAN(2, 16, 4), .pattern = TN__TINY, FEW_COUNTS),
    ROW("large-steps", 0, .op = TN_OP_DELTA_SCAN, SCAN(5, 16, 16), .pattern = TN__WIDE, FEW_COUNTS),
    ROW("32-sequences", 0, .op = TN_OP_DELTA_SCAN, SCAN(2, 32, 32), .sequence_count = 32, TN__STEPS(32, 300, 32)),

    ROW("attention", TYPES, .chain = tn__chain_attention, LAYER, .pair_count = 32, .sequence_count = 3, ALL_COUNTS),
    ROW("attention-one-token", TYPES, .chain = tn__chain_attention, LAYER, .pair_count = 16,
        .choice = TN_PAIRING_HALVES, .past = 30, ONE_TOKEN),
    ROW("attention-biased", TYPES, .chain = tn__chain_attention, LAYER, .extra = true, FEW_COUNTS),
    ROW("attention-exposed", TYPES, .chain = tn__chain_attention, LAYER, .pair_count = 32, .exposed = true,
        FEW_COUNTS),
    ROW("gated", TYPES, .chain = tn__chain_hidden, .width = 256, .height = 512, TN__STEPS(5, 0, 70, 1, 2)),
    ROW("gated-one-token", TYPES, .chain = tn__chain_hidden, .width = 256, .height = 768, ONE_TOKEN),
    ROW("gated-exposed", TYPES, .chain = tn__chain_hidden, .width = 256, .height = 256, .exposed = true, FEW_COUNTS),
    ROW("gated-odd", TYPES, .chain = tn__chain_hidden, .width = 67, .height = 37, ALL_COUNTS),
    ROW("plain-hidden", TYPES, .chain = tn__chain_hidden, .width = 256, .height = 256, .extra = true,
        .choice = TN_ACTIVATION_GELU_TANH, FEW_COUNTS),
    ROW("tied", TYPES, .chain = tn__chain_tied, .width = 256, .height = 101, .sequence_count = 5, ALL_COUNTS),
    ROW("tied-exposed", TYPES, .chain = tn__chain_tied, .width = 67, .height = 37, .sequence_count = 2,
        .exposed = true, TN__STEPS(17, 7)),
    ROW("shared", TYPES, .chain = tn__chain_shared, .width = 96, FEW_COUNTS),
    ROW("experts", TYPES, .chain = tn__chain_experts, EXPERTS(4, 2), .width = 256, .height = 256, FEW_COUNTS),
    ROW("experts-exposed", TYPES, .chain = tn__chain_experts, EXPERTS(5, 3), .width = 67, .height = 37, .exposed = true,
        FEW_COUNTS),
    ROW("experts-biased", TYPES, .chain = tn__chain_experts, EXPERTS(4, 2), .width = 256, .height = 256, .biased = true,
        .choice = TN_ACTIVATION_CLAMPED_SWISH, FEW_COUNTS),
    ROW("gated-clamped", TYPES, .chain = tn__chain_gate, .width = 256, .height = 40,
        .choice = TN_ACTIVATION_CLAMPED_SWISH, FEW_COUNTS),
    ROW("squared-hidden", 0, .chain = tn__chain_hidden, .type = TN_TYPE_F16, .width = 256, .height = 256, .extra = true,
        .choice = TN_ACTIVATION_RELU_SQUARED, TN__STEPS(1, 1)),
    ROW("attention-sinks", 0, .chain = tn__chain_attention, LAYER, .pair_count = 32, .biased = true, ONE_TOKEN),
    ROW("latent", 0, .chain = tn__chain_latent, .type = TN_TYPE_F16, .value_type = TN_TYPE_F16, .width = 64, .height = 24,
        .latent = true, .head_count = 1, .group = 3, .expert_count = 3, .head_size = 128, .value_size = 96,
        .pair_count = 16, .page_length = 32, .sequence_count = 2, FEW_COUNTS),
    ROW("attention-cached", VALUE_TYPES, .chain = tn__chain_attention, .type = TN_TYPE_F16, .width = 256,
        HEADS(2, 2, 64), .page_length = 32, .pair_count = 32, .sequence_count = 2, FEW_COUNTS),
    ROW("attention-cached-one-token", VALUE_TYPES, .chain = tn__chain_attention, .type = TN_TYPE_F16, .width = 256,
        HEADS(1, 2, 128), .page_length = 32, .pair_count = 64, .choice = TN_PAIRING_HALVES, .past = 30, ONE_TOKEN),
    ROW("gemma-attention", TYPES, .chain = tn__chain_attention, LAYER, .pair_count = 32, .choice = TN_PAIRING_HALVES,
        .cap = 2, .window = 9, FEW_COUNTS),
    ROW("gemma-hidden", TYPES, .chain = tn__chain_hidden, .width = 256, .height = 256, .cap = 2,
        .choice = TN_ACTIVATION_GELU_TANH, FEW_COUNTS),
    ROW("gemma-tied", TYPES, .chain = tn__chain_tied, .width = 256, .height = 112, .cap = 2, FEW_COUNTS),
    ROW("bert-hidden", TYPES, .chain = tn__chain_hidden, .width = 256, .height = 256, .extra = true,
        .choice = TN_ACTIVATION_GELU_ERF, TN__STEPS(1, 1)),
    ROW("mamba", TYPES, .chain = tn__chain_mamba, MAMBA, .sequence_count = 3, FEW_COUNTS),
    ROW("mamba-exposed", 0, .chain = tn__chain_mamba, MAMBA, .exposed = true, FEW_COUNTS),
    ROW("mamba2", TYPES, .chain = tn__chain_mamba2, MAMBA2, .sequence_count = 3, FEW_COUNTS),
    ROW("mamba2-exposed", 0, .chain = tn__chain_mamba2, MAMBA2, .exposed = true, FEW_COUNTS),
    ROW("copied", VALUE_TYPES, .chain = tn__chain_copied, MAINTAINED, ALL_COUNTS),
    ROW("copied-exposed", VALUE_TYPES, .chain = tn__chain_copied, MAINTAINED, .exposed = true, FEW_COUNTS),
    ROW("copied-odd", VALUE_TYPES, .chain = tn__chain_copied, .head_count = 3, .group = 1, .head_size = 7,
        .value_size = 21, .page_length = 32, .exposed = true, FEW_COUNTS),
    ROW("shifted", VALUE_TYPES, .chain = tn__chain_shifted, MAINTAINED, .pair_count = 32, FEW_COUNTS),
    EACH_BOUND(LARGE, "attention", TYPES, .chain = tn__chain_attention, .value_type = TN_TYPE_F16, .width = 256,
               HEADS(1, 2, 128), .page_length = 32, .pair_count = 64, .choice = TN_PAIRING_HALVES, .sequence_count = 4),
    EACH_BOUND(LARGE, "gated", TYPES, .chain = tn__chain_hidden, .width = 256, .height = 512),
    EACH_BOUND(LARGE, "few-experts", TYPES, .chain = tn__chain_experts, EXPERTS(4, 2), .width = 256, .height = 256),
    EACH_BOUND(LARGE, "many-experts", 0, .chain = tn__chain_experts, .type = TN_TYPE_Q4_K, EXPERTS(64, 8),
               .width = 256, .height = 256),
    EACH_BOUND(LARGE, "wide-attention", 0, .chain = tn__chain_attention, .type = TN_TYPE_Q4_K,
               .value_type = TN_TYPE_F16, .width = 2048, HEADS(2, 4, 64), .page_length = 32, .pair_count = 32),
    EACH_BOUND(LARGE, "wide-gated", 0, .chain = tn__chain_hidden, .type = TN_TYPE_Q4_K, .width = 512, .height = 2304),
    EACH_BOUND(LARGE, "gemma-attention", 0, .chain = tn__chain_attention, F16_CACHES, .width = 256, HEADS(1, 2, 256),
               .pair_count = 128, .choice = TN_PAIRING_HALVES, .cap = 2, .window = 40),
    EACH_BOUND(LARGE, "mamba", 0, .chain = tn__chain_mamba, .type = TN_TYPE_F16, MAMBA),
    EACH_BOUND(LARGE, "mamba2", 0, .chain = tn__chain_mamba2, .type = TN_TYPE_F16, MAMBA2),
    ROW("projections", TYPES, .chain = tn__chain_projections, .width = 256, HEADS(1, 3, 24), .mixed = true, FEW_COUNTS),
    ROW("gate", TYPES, .chain = tn__chain_gate, .width = 256, .height = 40, .mixed = true, FEW_COUNTS),
    EVERY_BOUND("projections", TYPES, .chain = tn__chain_projections, .width = 576, HEADS(1, 3, 64), .extra = true),
    EVERY_BOUND("mixed-projections", TYPES, .chain = tn__chain_projections, .width = 1024, HEADS(1, 2, 128),
                .mixed = true),
    EVERY_BOUND("gate", TYPES, .chain = tn__chain_gate, .width = 1024, .height = 256),
    EACH_BOUND(BIG, "deep-gate", TYPES, .chain = tn__chain_gate, .width = 4096, .height = 72,
               .choice = TN_ACTIVATION_GELU_TANH),
    EVERY_BOUND("residual", TYPES, .chain = tn__chain_residual, .width = 2816, .height = 144, .pattern = TN__SIGNS,
                .extra = true),
    EVERY_BOUND("mixed-attention", 0, .chain = tn__chain_attention, .type = TN_TYPE_Q4_K, .value_type = TN_TYPE_F16,
                .width = 1024, HEADS(2, 2, 128), .page_length = 32, .pair_count = 64, .sequence_count = 4, .mixed = true),
    DELIVERED("experts-in-place", TYPES, TN__IN_PLACE, .chain = tn__chain_experts, EXPERTS(4, 2), .width = 256,
              .height = 256, TN__STEPS(5, 1)),
    DELIVERED("gated-streamed", TYPES, TN__STREAMED, .chain = tn__chain_hidden, .width = 256, .height = 256,
              FEW_COUNTS),
    DELIVERED("gated-in-place", TYPES, TN__IN_PLACE, .chain = tn__chain_hidden, .width = 256, .height = 256,
              FEW_COUNTS),
    DELIVERED("tied-in-place", TYPES, TN__IN_PLACE, .chain = tn__chain_tied, .width = 256, .height = 101,
              .sequence_count = 5, FEW_COUNTS),
    DELIVERED("attention-grown", 0, TN__GROWN, .chain = tn__chain_attention, LAYER, .pair_count = 32, FEW_COUNTS),
    {0},
};

#define TIMED(label, each, ...) \
    ROW(label "-1-token", each, __VA_ARGS__, TN__STEPS(1, 1)), \
    ROW(label "-16-tokens", each, __VA_ARGS__, TN__STEPS(0, 16)), \
    ROW(label "-128-tokens", each, __VA_ARGS__, TN__STEPS(0, 128))

const tn__row tn__timed_rows[] = {
    TIMED("4096", TYPES, .op = TN_OP_GATHER_ROWS, .width = 4096, .height = 512),
    TIMED("4096x4096", TYPES, .op = TN_OP_MATMUL, .width = 4096, .height = 4096),
    TIMED("4096", 0, .op = TN_OP_ADD, .width = 4096),
    TIMED("4096", 0, .op = TN_OP_MUL, .width = 4096),
    TIMED("4096", 0, .op = TN_OP_RMS_NORM, .width = 4096),
    TIMED("4096", 0, .op = TN_OP_LAYER_NORM, .width = 4096, .extra = true),
    TIMED("gated-14336", 0, .op = TN_OP_ACTIVATE, .width = 14336, .extra = true),
    TIMED("32x128", 0, .op = TN_OP_ROPE, HEADS(32, 0, 128), .pair_count = 64, .past = 2048),
    TIMED("32x128-at-2048", CACHES, .op = TN_OP_ATTENTION, HEADS(8, 4, 128), .page_length = 32, .past = 2048),
    TIMED("32x64-at-4096", CACHES, ATTENDING(8, 4, 64), .past = 4096),
    TIMED("latent-16x576-at-2048", 0, LATENT(16, 576, 512), .type = TN_TYPE_F16, .past = 2048),
    TIMED("8-of-128", 0, .op = TN_OP_ROUTE, EXPERTS(128, 8)),
    TIMED("256-of-128256", 0, .op = TN_OP_ROUTE, EXPERTS(128256, 256), .choice = TN_SHARING_SCORES),
    TIMED("4-of-16x768x2048", TYPES, .op = TN_OP_ROUTED_MATMUL, EXPERTS(16, 4), .width = 2048, .height = 768),
    TIMED("4096x4", 0, .op = TN_OP_CAUSAL_CONV, .width = 4096, .height = 4),
    TIMED("4096x16", 0, .op = TN_OP_SELECTIVE_SCAN, SCAN(4096, 1, 16), .extra = true),
    TIMED("64x64x128", 0, .op = TN_OP_SELECTIVE_SCAN, SCAN(64, 64, 128)),
    TIMED("32x128x128", 0, .op = TN_OP_DELTA_SCAN, SCAN(32, 128, 128), .group = 2),
    TIMED("8x4096", 0, .op = TN_OP_COMBINE, .chosen_count = 8, .width = 4096),
    TIMED("capped-4096", 0, .op = TN_OP_SCALE, .width = 4096, .cap = 30),
    {0},
};
/* clang-format on */
