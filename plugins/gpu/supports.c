/* Which nodes the portable kernels take. */
#include <inttypes.h>
#include <tenon/sdk/blocks.h>

#include "session.h"

#define SAME_TYPE(name, number, length, bytes) _Static_assert((int)GPU_##name == (int)TN_TYPE_##name, #name);
GPU_TYPES(SAME_TYPE)
GPU_OTHER_TYPES(SAME_TYPE)
_Static_assert(GPU_CLAMPED_SWISH == TN_ACTIVATION_CLAMPED_SWISH + 1 &&
                   (int)GPU_SHARE_PROPORTIONAL == (int)TN_SHARING_PROPORTIONAL,
               "choices");
_Static_assert(FIXED_THREADS + 1 == TN_GPU_CONSTANTS, "constants");

/* Items are counted in 32 bits, with room for a group's last stride. */
#define MOST_ELEMENTS (UINT32_MAX - (1u << 17))

#define REQUIRE(condition, ...)                                                                                    \
    do {                                                                                                           \
        if (!(condition))                                                                                          \
            return TN_FAIL(reason, TN_ERROR_UNSUPPORTED, __VA_ARGS__);                                             \
    } while (0)

static bool has_type(tn_type type) {
#define IS_TYPE(name, number, length, bytes) type == (number) ||
    return GPU_TYPES(IS_TYPE) GPU_OTHER_TYPES(IS_TYPE) type == TN_TYPE_I32;
}

static tn_status check_operand(const tn_session *session, const tn_graph *graph, const tn_node *node,
                               uint32_t index, tn_error *reason) {
    const tn_value *value = tn_graph_value(graph, tn_node_operand(graph, node, index));
    const char *name = tn_type_describe(value->type).name;
    REQUIRE(has_type(value->type), "it has no kernel for the type %s", name ? name : "of that number");
    REQUIRE(value->kind != TN_VALUE_STATE || tn_encoder(value->type), "it cannot write the type %s", name);
    REQUIRE(value->symbol <= GPU_MOST_SYMBOLS && (value->rank < 4 || !value->symbol),
            "it cannot count by that symbol");
    REQUIRE(
        tn_value_rows(value, NULL) <= INT32_MAX &&
            tn_value_width(value) <= (value->rank == 3 ? UINT32_MAX : INT32_MAX) &&
            (tn_value_is_resident(value) || value->rank > 2 || tn_value_bytes(value, NULL) / 4 <= MOST_ELEMENTS),
        "an operand is too large for 32-bit indices");
    bool splits = node->op == TN_OP_GATHER_ROWS
                      ? index == 0
                      : (node->op == TN_OP_MATMUL || node->op == TN_OP_ROUTED_MATMUL) && index == 1;
    uint64_t length = tn__piece_length(value, session->largest_buffer);
    REQUIRE(length == value->dims[0] || (length && splits),
            "%" PRIu64 " bytes cannot be split to fit its largest buffer", tn_value_bytes(value, NULL));
    return TN_OK;
}

static tn_status check_sizes(const tn_graph *graph, const tn_node *node, tn_error *reason) {
    switch (node->op) {
    case TN_OP_ATTENTION:
        REQUIRE(tn_input_value(graph, node, 1)->dims[3] <= ATTEND_MOST_KEY_SIZE &&
                    tn_input_value(graph, node, 2)->dims[3] <= ATTEND_MOST_VALUE_SIZE,
                "its keys are at most %d long, and its values %d", ATTEND_MOST_KEY_SIZE, ATTEND_MOST_VALUE_SIZE);
        break;
    case TN_OP_ROUTE:
        REQUIRE(tn_input_value(graph, node, 0)->dims[1] <= RANK_SPAN ||
                    tn_result_value(graph, node, 0)->dims[1] <= RANK_SPAN / 2,
                "it ranks at most %d of a long row", RANK_SPAN / 2);
        REQUIRE(tn_node_integer(graph, node, TN_ATTRIBUTE_GROUPS) <=
                    (tn_input_value(graph, node, 0)->dims[1] <= RANK_SPAN ? RANK_MOST_GROUPS : 0),
                "it takes at most %d groups, of %d experts in all", RANK_MOST_GROUPS, RANK_SPAN);
        break;
    case TN_OP_ROUTED_MATMUL:
        REQUIRE(tn_input_value(graph, node, 1)->dims[0] <= SORT_MOST_EXPERTS, "it takes at most %d experts",
                SORT_MOST_EXPERTS);
        break;
    case TN_OP_SELECTIVE_SCAN:
        REQUIRE(tn_result_value(graph, node, 1)->dims[2] <= (uint64_t)SCAN_EACH * GPU_THREADS,
                "a channel's state is at most %d long", SCAN_EACH * GPU_THREADS);
        break;
    case TN_OP_DELTA_SCAN:
        REQUIRE(tn_result_value(graph, node, 1)->dims[1] / tn_input_value(graph, node, 1)->dims[1] <=
                    (uint64_t)SCAN_EACH * GPU_THREADS,
                "its keys are at most %d long", SCAN_EACH * GPU_THREADS);
        break;
    default:
        break;
    }
    return TN_OK;
}

tn_status tn__supports(tn_session *session, const tn_graph *graph, uint32_t index, tn_error *reason) {
    TN_TRY(tn_decline_undefined(graph, index, reason));
    const tn_node *node = tn_graph_node(graph, index);
    for (uint32_t i = 0; i < tn_node_operand_count(node); i++)
        if (tn_node_operand(graph, node, i) != TN_NO_VALUE)
            TN_TRY(check_operand(session, graph, node, i, reason));
    return check_sizes(graph, node, reason);
}
