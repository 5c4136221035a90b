/* Steps of attention. An item of work is some consecutive tokens on one cache head. */
#include <math.h>

#include "program.h"

/* Queries that share one pass over the cache. */
enum { QUERIES_PER_ITEM = 64 };

static size_t group_of(const tn_graph *graph, const tn_node *node) {
    return tn__operand(graph, node, 0)->dims[1] / tn_value_width(tn__operand(graph, node, 1));
}

static size_t most_tokens(size_t group) {
    return group < QUERIES_PER_ITEM ? QUERIES_PER_ITEM / group : 1;
}

uint64_t tn__attention_step_work_bytes(const tn_graph *graph, const tn__step *step) {
    const tn_node *node = tn_graph_node(graph, step->first_node);
    size_t group = group_of(graph, node);
    return tn__attention_work_bytes(most_tokens(group) * group, tn__operand(graph, node, 1)->dims[3],
                                    tn__operand(graph, node, 2)->dims[3]);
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

void tn__run_attention(const tn__task *task) {
    const tn_graph *graph = task->graph;
    const tn_node *node = tn_graph_node(graph, task->step->first_node);
    const tn_value *keys = tn__operand(graph, node, 1), *values = tn__operand(graph, node, 2);
    const tn__attention attention = {
        .key_type = keys->type,
        .value_type = values->type,
        .keys = tn__input(task, node, 1),
        .values = tn__input(task, node, 2),
        .page_length = keys->dims[1],
        .cache_head_count = keys->dims[2],
        .key_size = keys->dims[3],
        .value_size = values->dims[3],
        .group = group_of(graph, node),
        .scale = (float)tn_node_real(graph, node, TN_ATTRIBUTE_SCALE, 1 / sqrt((double)keys->dims[3])),
        .queries = tn__input(task, node, 0),
        .pages = tn__input(task, node, 4),
        .spans = tn__input(task, node, 5),
        .results = tn__result(task, node),
    };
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
