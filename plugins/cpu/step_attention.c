/* Steps of attention. An item of work is some consecutive tokens on one cache head. */
#include <math.h>

#include "program.h"

/* Queries that share one pass over the cache. */
enum { QUERIES_PER_ITEM = 64 };

/* All but the addresses. */
static tn__attention describe(const tn_graph *graph, const tn_node *node) {
    const tn_value *keys = tn__operand(graph, node, 1), *values = tn__operand(graph, node, 2);
    size_t head_count = tn__operand(graph, node, 0)->dims[1] / keys->dims[3];
    return (tn__attention){
        .values_are_keys = keys == values,
        .key_type = keys->type,
        .value_type = values->type,
        .page_length = keys->dims[1],
        .cache_head_count = keys->dims[2],
        .key_size = keys->dims[3],
        .value_size = tn_result_value(graph, node, 0)->dims[1] / head_count,
        .group = tn__operand(graph, node, 0)->dims[1] / tn_value_width(keys),
        .scale = (float)tn_node_real(graph, node, TN_ATTRIBUTE_SCALE, 1 / sqrt((double)keys->dims[3])),
        .cap = (float)tn_node_real(graph, node, TN_ATTRIBUTE_CAP, 0),
    };
}

static size_t most_tokens(size_t group) {
    return group < QUERIES_PER_ITEM ? QUERIES_PER_ITEM / group : 1;
}

static uint64_t work_bytes(const tn_graph *graph, const tn__step *step) {
    tn__attention attention = describe(graph, tn_graph_node(graph, step->first_node));
    return tn__attention_work_bytes(&attention, most_tokens(attention.group));
}

/* The last sequence that begins at or before the token, which passes over empty ones. */
static const int32_t *sequence_of(const int32_t (*sequences)[3], size_t count, size_t token) {
    size_t low = 0;
    while (count - low > 1) {
        size_t middle = (low + count) / 2;
        if ((size_t)sequences[middle][0] <= token)
            low = middle;
        else
            count = middle;
    }
    return sequences[low];
}

static void run(const tn__task *task) {
    const tn_graph *graph = task->graph;
    const tn_node *node = tn_graph_node(graph, task->step->first_node);
    tn__attention attention = describe(graph, node);
    attention.queries = tn__input(task, node, 0);
    attention.keys = tn__input(task, node, 1);
    attention.values = tn__input(task, node, 2);
    attention.pages = tn__input(task, node, 4);
    attention.spans = tn__input(task, node, 5);
    attention.sinks = tn__input(task, node, 6);
    attention.results = tn__result(task, node, 0);
    const int32_t(*sequences)[3] = task->addresses[tn_node_operand(graph, node, 3)];
    size_t sequence_count = tn_value_rows(tn__operand(graph, node, 3), task->counts);
    size_t token_count = tn_value_rows(tn__operand(graph, node, 0), task->counts);

    size_t length = token_count * attention.cache_head_count / (4 * task->thread_count) + 1;
    length = length < most_tokens(attention.group) ? length : most_tokens(attention.group);
    /* NOLINTNEXTLINE(clang-analyzer-core.DivideZero): it is at least 1 */
    size_t run_count = (token_count + length - 1) / length;
    /* Later tokens see more entries, so they go first, and the short items fill the gaps at the end. */
    for (uint64_t item, end; tn__pool_take(task->pool, run_count * attention.cache_head_count, 1, &item, &end);) {
        size_t token = (run_count - 1 - item % run_count) * length;
        size_t stop = token + length < token_count ? token + length : token_count;
        while (token < stop) {
            const int32_t *sequence = sequence_of(sequences, sequence_count, token);
            size_t sequence_end = (size_t)sequence[0] + (size_t)sequence[1];
            size_t count = (sequence_end < stop ? sequence_end : stop) - token;
            tn__attend(&attention, item / run_count, sequence[2], token, count, task->work);
            token += count;
        }
    }
}

const tn__step_kind tn__attention_step = {.work_bytes = work_bytes, .run = run};
