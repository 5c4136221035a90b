#include "conformance/catalog.h"

#include "conformance/graphs.h"

#define TYPES TN__EACH_TYPE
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

#define DELIVERED(label, each, delivery, ...)                                                                      \
    {                                                                                                              \
        label, each, delivery, {                                                                                   \
            __VA_ARGS__                                                                                            \
        }                                                                                                          \
    }
#define ROW(label, each, ...) DELIVERED(label, each, TN__PACKED, __VA_ARGS__)

/* clang-format off */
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
    ROW(label "-gated", 0, .op = TN_OP_ACTIVATE, .choice = (name), .width = 67, .extra = true, ALL_COUNTS), \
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

    ROW("paged", TYPES, .op = TN_OP_SCATTER_ROWS, HEADS(2, 0, 64), .page_length = 32, ALL_COUNTS),
    ROW("paged-one-token", TYPES, .op = TN_OP_SCATTER_ROWS, HEADS(3, 0, 96), .page_length = 16, ONE_TOKEN),
    ROW("one-block", TYPES, .op = TN_OP_SCATTER_ROWS, .width = 1, .height = 1, FEW_COUNTS),
    ROW("odd", TYPES, .op = TN_OP_SCATTER_ROWS, .width = 67, .height = 101, ALL_COUNTS),
    ROW("large", TYPES, .op = TN_OP_SCATTER_ROWS, .width = 531, .height = 19, .pattern = TN__WIDE, FEW_COUNTS),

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

    ELEMENTWISE(TN_OP_ADD),
    ELEMENTWISE(TN_OP_MUL),
    NORM(TN_OP_RMS_NORM),
    NORM(TN_OP_LAYER_NORM),
    ACTIVATION("silu", TN_ACTIVATION_SILU),
    ACTIVATION("gelu", TN_ACTIVATION_GELU_TANH),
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
    ROW("f16-keys", TN__EACH_VALUE_TYPE, .op = TN_OP_ATTENTION, .type = TN_TYPE_F16, HEADS(2, 4, 64), .page_length = 32,
        .past = 40, FEW_COUNTS),

    ROW("round", 0, .op = TN_OP_ROUTE, EXPERTS(64, 8), ALL_COUNTS),
    ROW("one-expert", 0, .op = TN_OP_ROUTE, EXPERTS(1, 1), ONE_TOKEN),
    ROW("all-experts", 0, .op = TN_OP_ROUTE, EXPERTS(7, 7), FEW_COUNTS),
    ROW("ties", 0, .op = TN_OP_ROUTE, EXPERTS(67, 5), .pattern = TN__COARSE, FEW_COUNTS),
    ROW("large-scores", 0, .op = TN_OP_ROUTE, EXPERTS(384, 2), .pattern = TN__WIDE, FEW_COUNTS),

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

    ROW("round", 0, .op = TN_OP_CAUSAL_CONV, .width = 256, .height = 4, ALL_COUNTS),
    ROW("ragged", 0, .op = TN_OP_CAUSAL_CONV, .width = 67, .height = 4, .sequence_count = 5, ALL_COUNTS),
    ROW("one-channel", 0, .op = TN_OP_CAUSAL_CONV, .width = 1, .height = 2, ONE_TOKEN),
    ROW("many-taps", 0, .op = TN_OP_CAUSAL_CONV, .width = 33, .height = 9, .sequence_count = 2, ALL_COUNTS),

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
    TIMED("8-of-128", 0, .op = TN_OP_ROUTE, EXPERTS(128, 8)),
    TIMED("4-of-16x768x2048", TYPES, .op = TN_OP_ROUTED_MATMUL, EXPERTS(16, 4), .width = 2048, .height = 768),
    TIMED("4096x4", 0, .op = TN_OP_CAUSAL_CONV, .width = 4096, .height = 4),
    {0},
};
/* clang-format on */
