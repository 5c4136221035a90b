/* Each op's shapes, against those that ops.h states. */
#include <math.h>
#include <setjmp.h>
#include <stdlib.h>
#include <tenon/builder.h>

#include <cmocka.h>

#define COUNT_OF(array) (sizeof(array) / sizeof *(array))

/* Operands are separated by spaces, as in "w:Q4_0[8,32]". Before the colon, w is a weight, s a state that is read
 * and > one that is written; with none it is an input. "-" is one left out, and "=" the last again. N and S are
 * symbols, both bound by 8.
 */
typedef struct example {
    tn_op op;
    const char *operands;
    const char *expected; /* the results, or words of the message */
    tn_attribute attributes[4];
} example;

#define INTEGER(name, number)                                                                                      \
    { .key = TN_ATTRIBUTE_##name, .value.integer = (number) }
#define REAL(name, number)                                                                                         \
    { .key = TN_ATTRIBUTE_##name, .value.real = (number) }
#define NONE                                                                                                       \
    {                                                                                                              \
        { 0 }                                                                                                      \
    }

#define CACHES "s:F16[4,8,2,16] s:F32[4,8,2,24] "
#define LOOKUP "I32[S,3] I32[9] I32[N,2]"
#define B_AND_C "F32[N,10] F32[N,10] "
#define SCANNED "w:F32[4] I32[S,4] >:F32[2,12,5]"
#define LATENT "s:F16[4,8,1,16] = "
#define DELTA(keys, state) "F32[N,12] F32[N,4] w:F32[4] " keys " " keys " F32[N,4] I32[S,4] >:" state
#define CLAMPED INTEGER(ACTIVATION, TN_ACTIVATION_CLAMPED_SWISH)
#define GROUPED(count, groups, kept) INTEGER(COUNT, count), INTEGER(GROUPS, groups), INTEGER(KEPT_GROUPS, kept)

static const example accepted[] = {
    {TN_OP_GATHER_ROWS, "w:Q4_0[100,64] I32[N]", "F32[N,64]", NONE},
    {TN_OP_GATHER_ROWS, "F32[N,6] I32[S]", "F32[S,6]", NONE},
    {TN_OP_GATHER_ROWS, "s:F16[4,8,2,16] I32[5]", "F32[5,32]", NONE},
    {TN_OP_SCATTER_ROWS, "F32[N,32] I32[N] >:F16[4,8,2,16]", "F16[4,8,2,16]", NONE},
    {TN_OP_MATMUL, "F32[N,64] w:Q8_0[10,64]", "F32[N,10]", NONE},
    {TN_OP_MATMUL, "F32[3,5] w:BF16[10,5] w:F32[10]", "F32[3,10]", NONE},
    {TN_OP_MATMUL, "F32[3,5] w:BF16[10,5] -", "F32[3,10]", NONE},
    {TN_OP_ADD, "F32[N,6] F32[N,6]", "F32[N,6]", NONE},
    {TN_OP_MUL, "F32[N,6] w:F32[6]", "F32[N,6]", NONE},
    {TN_OP_RMS_NORM, "F32[N,6] w:F32[3]", "F32[N,6]", {REAL(EPSILON, 1e-5)}},
    {TN_OP_LAYER_NORM, "F32[N,6] w:F32[6] w:F32[6]", "F32[N,6]", NONE},
    {TN_OP_ACTIVATE, "F32[N,6] F32[N,6]", "F32[N,6]", {INTEGER(ACTIVATION, TN_ACTIVATION_GELU_TANH)}},
    {TN_OP_ROPE, "F32[N,32] I32[N] w:F32[3]", "F32[N,32]", {INTEGER(HEAD_SIZE, 8), REAL(SCALE, 2)}},
    {TN_OP_ATTENTION, "F32[N,64] " CACHES LOOKUP, "F32[N,96]", NONE},
    {TN_OP_ROUTE, "F32[N,6]", "I32[N,6] F32[N,6]", {INTEGER(COUNT, 6)}},
    {TN_OP_ROUTE, "F32[N,6]", "I32[N,2] F32[N,2]", {INTEGER(COUNT, 2)}},
    {TN_OP_ROUTED_MATMUL, "F32[N,32] w:Q4_0[6,10,32] I32[N,2]", "F32[N,20]", NONE},
    {TN_OP_ROUTED_MATMUL, "F32[N,64] w:Q4_0[6,10,32] I32[N,2]", "F32[N,20]", NONE},
    {TN_OP_CAUSAL_CONV, "F32[N,6] w:F32[6,4] I32[S,4] >:F32[2,3,6]", "F32[N,6] F32[2,3,6]", NONE},
    {TN_OP_CAUSAL_CONV, "F32[N,6] w:F32[6,4] I32[S,4] w:F32[6] >:F32[2,3,6]", "F32[N,6] F32[2,3,6]", NONE},
    {TN_OP_SELECTIVE_SCAN, "F32[N,12] F32[N,4] w:F32[4] " B_AND_C SCANNED, "F32[N,12] F32[2,12,5]", NONE},
    {TN_OP_SELECTIVE_SCAN, "F32[N,12] F32[N,4] w:F32[4,5] " B_AND_C SCANNED, "F32[N,12] F32[2,12,5]", NONE},
    {TN_OP_COMBINE, "F32[N,12] F32[N,3]", "F32[N,4]", NONE},
    {TN_OP_SCALE, "F32[N,6]", "F32[N,6]", {REAL(SCALE, -2), REAL(CAP, 30)}},
    {TN_OP_ACTIVATE, "F32[N,6] F32[N,6]", "F32[N,6]", {CLAMPED, REAL(LIMIT, 7), REAL(SCALE, 1.7)}},
    {TN_OP_ATTENTION, "F32[N,64] " CACHES LOOKUP " w:F32[4]", "F32[N,96]", NONE},
    {TN_OP_ATTENTION, "F32[N,48] " LATENT LOOKUP, "F32[N,30]", {INTEGER(HEAD_SIZE, 10)}},
    {TN_OP_ROUTE, "F32[N,6] w:F32[6] w:F32[6]", "I32[N,4] F32[N,4]", {GROUPED(4, 3, 2)}},
    {TN_OP_ROUTED_MATMUL, "F32[N,192] w:Q4_0[6,10,32] - w:F32[6,10]", "F32[N,60]", NONE},
    {TN_OP_SLICE, "F32[N,12]", "F32[N,6]", {INTEGER(HEAD_SIZE, 4), INTEGER(START, 2), INTEGER(COUNT, 2)}},
    {TN_OP_SLICE, "F32[N,12]", "F32[N,7]", {INTEGER(START, 5), INTEGER(COUNT, 7)}},
    {TN_OP_JOIN, "F32[N,12] F32[N,6]", "F32[N,18]", {INTEGER(HEAD_SIZE, 4)}},
    {TN_OP_DELTA_SCAN, DELTA("F32[N,10]", "F32[2,20,3]"), "F32[N,12] F32[2,20,3]", NONE},
    {TN_OP_READ_ROWS, "s:Q4_0[4,8,2,32] I32[N]", "Q4_0[N,64]", NONE},
    {TN_OP_READ_ROWS, "s:F32[2,3,6] I32[S]", "F32[S,18]", NONE},
    {TN_OP_WRITE_ROWS, "Q4_0[N,64] I32[N] >:Q4_0[4,8,2,32]", "Q4_0[4,8,2,32]", NONE},
    {TN_OP_ATTENTION, "F32[N,64] " CACHES LOOKUP, "F32[N,96]", {REAL(CAP, 50)}},
    {TN_OP_ROUTE, "F32[N,6]", "I32[N,2] F32[N,2]", {INTEGER(COUNT, 2), INTEGER(SHARING, TN_SHARING_SCORES)}},
};

static const example refused[] = {
    {TN_OP_ACTIVATE, "F32[N,6]", "needs a factor", {CLAMPED, REAL(LIMIT, 7)}},
    {TN_OP_ACTIVATE, "F32[N,6] F32[N,6]", "LIMIT above 0", {CLAMPED}},
    {TN_OP_ACTIVATE, "F32[N,6]", "takes no LIMIT", {REAL(LIMIT, 7)}},
    {TN_OP_ATTENTION, "F32[N,64] " CACHES LOOKUP " w:F32[2]", "the sinks", NONE},
    {TN_OP_ATTENTION, "F32[N,64] " CACHES LOOKUP, "keys that are the values", {INTEGER(HEAD_SIZE, 8)}},
    {TN_OP_ATTENTION, "F32[N,48] " LATENT LOOKUP, "at most their size", {INTEGER(HEAD_SIZE, 17)}},
    {TN_OP_ROUTE, "F32[N,6] w:F32[5]", "the bias", {INTEGER(COUNT, 2)}},
    {TN_OP_ROUTE, "F32[N,6] - w:F32[5]", "the factors", {INTEGER(COUNT, 2)}},
    {TN_OP_ROUTE, "F32[N,6]", "GROUPS must divide", {GROUPED(2, 4, 2)}},
    {TN_OP_ROUTE, "F32[N,6]", "GROUPS must divide", {GROUPED(2, 0, 2)}},
    {TN_OP_ROUTE, "F32[N,6]", "at least COUNT", {GROUPED(5, 3, 2)}},
    {TN_OP_ROUTE, "F32[N,6]", "two experts", {GROUPED(2, 6, 2), INTEGER(GROUP_MERIT, TN_GROUP_MERIT_BEST_TWO)}},
    {TN_OP_ROUTED_MATMUL, "F32[N,64] w:Q4_0[6,10,32]", "[N, C * K]", NONE},
    {TN_OP_ROUTED_MATMUL, "F32[N,32] w:Q4_0[6,10,32] I32[N,2] w:F32[10]", "F32[E, M]", NONE},
    {TN_OP_SLICE, "F32[N,12]", "within a head", {INTEGER(HEAD_SIZE, 4), INTEGER(START, 3), INTEGER(COUNT, 2)}},
    {TN_OP_SLICE, "F32[N,12]", "within a head", {INTEGER(START, -1), INTEGER(COUNT, 2)}},
    {TN_OP_SLICE, "F32[N,12]", "must divide", {INTEGER(HEAD_SIZE, -4), INTEGER(COUNT, 2)}},
    {TN_OP_JOIN, "F32[N,12] F32[N,4]", "H * B", {INTEGER(HEAD_SIZE, 4)}},
    {TN_OP_JOIN, "F32[N,12] F32[S,4]", "H * B", NONE},
    {TN_OP_DELTA_SCAN, DELTA("F32[N,10]", "F32[2,20,4]"), "the state", NONE},
    {TN_OP_DELTA_SCAN, DELTA("F32[N,15]", "F32[2,20,3]"), "G divide H", NONE},
    {TN_OP_DELTA_SCAN, DELTA("F32[N,10]", "F32[2,20,3]"), "GROUPING", {INTEGER(GROUPING, 2)}},
    {TN_OP_GATHER_ROWS, "w:I32[100,64] I32[N]", "rows of reals", NONE},
    {TN_OP_GATHER_ROWS, "w:F32[100] I32[N]", "rows of reals", NONE},
    {TN_OP_GATHER_ROWS, "w:F32[100,64] I64[N]", "I32[N]", NONE},
    {TN_OP_SCATTER_ROWS, "F32[N,32] I32[S] >:F16[8,32]", "one I32 id for each row", NONE},
    {TN_OP_SCATTER_ROWS, "F32[N,32] I32[N] >:F16[8,16]", "as wide as", NONE},
    {TN_OP_SCATTER_ROWS, "F32[N,32] I32[N] >:I32[8,32]", "rows of reals", NONE},
    {TN_OP_SCATTER_ROWS, "F32[N,32] I32[N]", "needs a state", NONE},
    {TN_OP_MATMUL, "F32[N,64] w:F32[10,32]", "equally wide", NONE},
    {TN_OP_MATMUL, "F32[N,64] F32[10,64]", "must be a weight", NONE},
    {TN_OP_MATMUL, "F32[N,64] w:I8[10,64]", "must be a weight", NONE},
    {TN_OP_MATMUL, "F16[N,64] w:F32[10,64]", "first input must be F32", NONE},
    {TN_OP_MATMUL, "F32[N,64] w:F32[10,64] w:F32[64]", "bias", NONE},
    {TN_OP_MATMUL, "F32[N,64]", "missing", NONE},
    {TN_OP_MATMUL, "- w:F32[10,64]", "missing", NONE},
    {TN_OP_MATMUL, "F32[2147483647,1] w:F32[2147483647,1]", "2^48", NONE},
    {TN_OP_ADD, "F32[N,6] F32[S,6]", "shape of the first", NONE},
    {TN_OP_ADD, "F32[N,6] F32[8,6]", "shape of the first", NONE},
    {TN_OP_ADD, "F32[N,8] F32[N]", "shape of the first", NONE},
    {TN_OP_MUL, "F32[N,6] w:F32[3]", "shape of the first", NONE},
    {TN_OP_ADD, "F32[N,6] F32[N,6] F32[N,6]", "too many inputs", NONE},
    {TN_OP_ADD, "F32[N,6] F32[N,6] >:F32[8,6]", "writes no state", NONE},
    {TN_OP_ADD, "F32[N,6] F32[N,6]", "EPSILON is repeated or does not apply", {REAL(EPSILON, 1)}},
    {TN_OP_RMS_NORM, "F32[N,6] w:F32[6]", "EPSILON is repeated", {REAL(EPSILON, 1), REAL(EPSILON, 2)}},
    {TN_OP_RMS_NORM, "F32[N,6] w:F32[6]", "an unknown attribute", {{.key = TN_VENDOR_FIRST, .value.integer = 1}}},
    {TN_OP_RMS_NORM, "F32[N,6] w:F32[4]", "G divide a row", NONE},
    {TN_OP_RMS_NORM, "F32[N,6] w:F32[6]", "not negative", {REAL(EPSILON, -1)}},
    {TN_OP_LAYER_NORM, "F32[N,6] w:F32[6]", "finite", {REAL(EPSILON, NAN)}},
    {TN_OP_LAYER_NORM, "F32[N,6] w:F32[3] w:F32[6]", "bias", NONE},
    {TN_OP_ACTIVATE, "F32[N,6] F32[6]", "factor", NONE},
    {TN_OP_ACTIVATE, "F32[N,6]", "ACTIVATION is unknown", {INTEGER(ACTIVATION, 99)}},
    {TN_OP_ACTIVATE, "F32[N,6]", "ACTIVATION is unknown", {INTEGER(ACTIVATION, -1)}},
    {TN_OP_ROPE, "F32[N,32] I32[N] w:F32[4]", "HEAD_SIZE must divide", NONE},
    {TN_OP_ROPE, "F32[N,32] I32[N] w:F32[4]", "HEAD_SIZE must divide", {INTEGER(HEAD_SIZE, 12)}},
    {TN_OP_ROPE, "F32[N,32] I32[S] w:F32[4]", "position for each row", {INTEGER(HEAD_SIZE, 8)}},
    {TN_OP_ROPE, "F32[N,32] I32[N] w:F32[5]", "at most half", {INTEGER(HEAD_SIZE, 8)}},
    {TN_OP_ROPE, "F32[N,32] I32[N] w:F32[4]", "PAIRING is unknown", {INTEGER(HEAD_SIZE, 8), INTEGER(PAIRING, 99)}},
    {TN_OP_ATTENTION, "F32[N,64] " CACHES LOOKUP, "SCALE must be finite", {REAL(SCALE, INFINITY)}},
    {TN_OP_ATTENTION, "F32[N,48] " CACHES LOOKUP, "multiple of the cache's heads", NONE},
    {TN_OP_ATTENTION, "F32[N,64] w:F16[4,8,2,16] s:F16[4,8,2,16] " LOOKUP, "must be states", NONE},
    {TN_OP_ATTENTION, "F32[N,64] s:F16[4,8,2,16] s:F16[32,2,16] " LOOKUP, "must be states", NONE},
    {TN_OP_ATTENTION, "F32[N,64] s:F16[4,8,2,16] s:F16[4,8,1,16] " LOOKUP, "head size only", NONE},
    {TN_OP_ATTENTION, "F32[N,64] " CACHES "I32[S,4] I32[9] I32[N,2]", "sequences", NONE},
    {TN_OP_ATTENTION, "F32[N,64] " CACHES "I32[S,3] I32[9,1] I32[N,2]", "pages", NONE},
    {TN_OP_ATTENTION, "F32[N,64] " CACHES "I32[S,3] I32[9] I32[S,2]", "spans", NONE},
    {TN_OP_ROUTE, "F32[N,6]", "COUNT", NONE},
    {TN_OP_ROUTE, "F32[N,6]", "COUNT", {INTEGER(COUNT, 7)}},
    {TN_OP_ROUTED_MATMUL, "F32[N,32] w:F32[10,32] I32[N,2]", "[E, M, K]", NONE},
    {TN_OP_ROUTED_MATMUL, "F32[N,32] w:F32[6,10,32] I32[S,2]", "experts", NONE},
    {TN_OP_ROUTED_MATMUL, "F32[N,96] w:F32[6,10,32] I32[N,2]", "[N, C * K]", NONE},
    {TN_OP_CAUSAL_CONV, "F32[N,6] w:F32[5,4] I32[S,4] >:F32[2,3,6]", "F32[W, T]", NONE},
    {TN_OP_CAUSAL_CONV, "F32[N,6] w:F32[6,4] I32[S,3] >:F32[2,3,6]", "sequences", NONE},
    {TN_OP_CAUSAL_CONV, "F32[N,6] w:F32[6,4] I32[S,4] >:F32[2,4,6]", "T - 1", NONE},
    {TN_OP_CAUSAL_CONV, "F32[N,6] w:F32[6,4] I32[S,4] >:F16[2,3,6]", "T - 1", NONE},
    {TN_OP_CAUSAL_CONV, "F32[N,6] w:F32[6,4] I32[S,4] w:F32[4] >:F32[2,3,6]", "bias", NONE},
    {TN_OP_SELECTIVE_SCAN, "F32[N,8] F32[N,4] w:F32[4] " B_AND_C SCANNED, "F32[slots, H * P, Z]", NONE},
    {TN_OP_SELECTIVE_SCAN, "F32[N,12] F32[N,8] w:F32[4] " B_AND_C SCANNED, "H divide a row", NONE},
    {TN_OP_SELECTIVE_SCAN, "F32[N,12] F32[S,4] w:F32[4] " B_AND_C SCANNED, "the steps", NONE},
    {TN_OP_SELECTIVE_SCAN, "F32[N,12] F32[N,4] w:F32[4,4] " B_AND_C SCANNED, "the rates", NONE},
    {TN_OP_SELECTIVE_SCAN, "F32[N,12] F32[N,4] w:F32[12] " B_AND_C SCANNED, "the rates", NONE},
    {TN_OP_SELECTIVE_SCAN, "F32[N,12] F32[N,4] w:F32[4] F32[N,15] F32[N,15] " SCANNED, "G divide H", NONE},
    {TN_OP_SELECTIVE_SCAN, "F32[N,12] F32[N,4] w:F32[4] F32[N,4] F32[N,4] " SCANNED, "b and c", NONE},
    {TN_OP_SELECTIVE_SCAN, "F32[N,12] F32[N,4] w:F32[4] F32[N,10] F32[N,5] " SCANNED, "b and c", NONE},
    {TN_OP_SELECTIVE_SCAN, "F32[N,12] F32[N,2] w:F32[2] " B_AND_C SCANNED, "the skip", NONE},
    {TN_OP_SELECTIVE_SCAN, "F32[N,12] F32[N,4] w:F32[4] " B_AND_C "w:F32[4] I32[S,3] >:F32[2,12,5]", "sequences",
     NONE},
    {TN_OP_COMBINE, "F32[N,12] F32[N,5]", "C divide a row", NONE},
    {TN_OP_COMBINE, "F32[N,12] F32[S,3]", "the shares", NONE},
    {TN_OP_SCALE, "F32[N,6]", "CAP must be", {REAL(CAP, -1)}},
    {TN_OP_SCALE, "F32[N,6]", "CAP must be", {REAL(CAP, NAN)}},
    {TN_OP_ROUTE, "F32[N,6]", "SHARING is unknown", {INTEGER(COUNT, 2), INTEGER(SHARING, 4)}},
    {TN_OP_READ_ROWS, "w:F16[8,32] I32[N]", "must be a state", NONE},
    {TN_OP_READ_ROWS, "s:F16[8,32] I32[N,2]", "I32[N]", NONE},
    {TN_OP_WRITE_ROWS, "F32[N,32] I32[N] >:F16[8,32]", "of the state's type", NONE},
    {TN_OP_WRITE_ROWS, "F16[N,16] I32[N] >:F16[8,32]", "as wide as", NONE},
    {TN_OP_WRITE_ROWS, "F16[N,32] I32[S] >:F16[8,32]", "one I32 id for each row", NONE},
};

static tn_type type_named(const char *name) {
    tn_type type = 0;
    while (type < 256 && (!tn_type_describe(type).name || strcmp(tn_type_describe(type).name, name) != 0))
        type++;
    return type;
}

static tn_value_id declare(tn_builder *builder, char *text) {
    if (*text == '-')
        return TN_NO_VALUE;
    tn_value_kind kind = text[1] != ':' ? TN_VALUE_INPUT : *text == 'w' ? TN_VALUE_WEIGHT : TN_VALUE_STATE;
    text += kind == TN_VALUE_INPUT ? 0 : 2;
    tn_type type = type_named(strsep(&text, "["));
    uint32_t symbol = *text == 'N' ? 1 : *text == 'S' ? 2 : 0, rank = 0;
    uint64_t dims[TN_MAX_RANK];
    while (text)
        dims[rank++] = strtoull(strsep(&text, ","), NULL, 10);
    return tn_builder_declare(builder, kind, "v", type, symbol, dims, rank);
}

static tn_status build(const example *given, tn_graph **graph, tn_error *error) {
    tn_builder *builder;
    TN_TRY(tn_builder_create((uint32_t[]){8, 8}, 2, &builder, error));
    char text[128];
    snprintf(text, sizeof text, "%s", given->operands);
    tn_value_id inputs[8], state = TN_NO_VALUE, last = TN_NO_VALUE;
    uint32_t count = 0;
    for (char *rest = text; rest;) {
        char *operand = strsep(&rest, " ");
        last = *operand == '=' ? last : declare(builder, operand);
        *(*operand == '>' ? &state : &inputs[count++]) = last;
    }
    tn_builder_add(builder, given->op, inputs, count, state, given->attributes, COUNT_OF(given->attributes));
    return tn_builder_finish(builder, graph, error);
}

static void describe(const tn_value *value, tn_error *list) {
    tn_error dims = {""}, item;
    for (uint32_t i = 0; i < value->rank; i++) {
        tn_error_set(&item, "%llu", (unsigned long long)value->dims[i]);
        tn_error_append(&dims, ",", i || !value->symbol ? item.message : value->symbol == 1 ? "N" : "S");
    }
    tn_error_set(&item, "%s[%s]", tn_type_describe(value->type).name, dims.message);
    tn_error_append(list, " ", item.message);
}

static void each_op_gives_the_results_that_it_states(void **state) {
    (void)state;
    for (const example *given = accepted; given < accepted + COUNT_OF(accepted); given++) {
        tn_graph *graph;
        tn_error error, results = {""};
        if (build(given, &graph, &error) != TN_OK) {
            fail_msg("%s", error.message);
            return;
        }
        const tn_node *node = tn_graph_node(graph, 0);
        for (uint32_t i = 0; i < node->result_count; i++)
            describe(tn_graph_value(graph, tn_node_result(graph, node, i)), &results);
        assert_string_equal(results.message, given->expected);
        tn_graph_destroy(graph);
    }
}

static void each_broken_rule_is_refused_with_the_op_and_the_rule(void **state) {
    (void)state;
    for (const example *given = refused; given < refused + COUNT_OF(refused); given++) {
        tn_graph *graph = NULL;
        tn_error error = {"it is accepted"};
        const char *op = tn_op_name(given->op);
        tn_status status = build(given, &graph, &error);
        const char *rule = strstr(error.message, "): ");
        if (status != TN_ERROR_INVALID || graph || strncmp(error.message, op, strlen(op)) != 0 || !rule ||
            !strstr(rule, given->expected))
            fail_msg("%s %s: %s", op, given->operands, error.message);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(each_op_gives_the_results_that_it_states),
        cmocka_unit_test(each_broken_rule_is_refused_with_the_op_and_the_rule),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
