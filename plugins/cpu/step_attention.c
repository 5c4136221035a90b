/* Steps of attention. An item of work is some consecutive tokens on one cache head, or where those are too few for
 * the threads, some chunks of one token's entries. */
#include <math.h>

#include "program.h"

/* Queries that share one pass over the cache. */
enum { QUERIES_PER_ITEM = 72, ITEMS_PER_THREAD = 4 };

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

static tn__queries find_queries(const tn__task *task, const tn_node *node, size_t cache_head, size_t token,
                                size_t stop) {
    const int32_t *sequence = sequence_of(tn__input(task, node, 3),
                                          tn_value_rows(tn__operand(task->graph, node, 3), task->counts), token);
    size_t end = (size_t)sequence[0] + (size_t)sequence[1];
    return (tn__queries){cache_head, token, (end < stop ? end : stop) - token, sequence[2]};
}

static void share_tokens(const tn__task *task, const tn_node *node, const tn__attention *attention,
                         size_t token_count) {
    /* NOLINTNEXTLINE(clang-analyzer-core.DivideZero): there is a thread */
    size_t length = token_count * attention->cache_head_count / (ITEMS_PER_THREAD * task->thread_count) + 1;
    length = length < most_tokens(attention->group) ? length : most_tokens(attention->group);
    /* NOLINTNEXTLINE(clang-analyzer-core.DivideZero): it is at least 1 */
    size_t run_count = (token_count + length - 1) / length;
    /* Later tokens see more entries, so they go first, and the short items fill the gaps at the end. */
    for (uint64_t item, end; tn__pool_take(task->pool, run_count * attention->cache_head_count, 1, &item, &end);) {
        /* NOLINTNEXTLINE(clang-analyzer-core.DivideZero): without a run there is no item */
        size_t token = (run_count - 1 - item % run_count) * length;
        size_t stop = token + length < token_count ? token + length : token_count;
        while (token < stop) {
            tn__queries which = find_queries(task, node, item / run_count, token, stop);
            tn__attend(attention, &which, task->work);
            token += which.token_count;
        }
    }
}

static size_t first_chunk(const tn__attention *attention, size_t token) {
    return (size_t)attention->spans[token][0] / tn__attention_chunk();
}

static size_t chunks_of(const tn__attention *attention, size_t token) {
    return ((size_t)attention->spans[token][1] - 1) / tn__attention_chunk() + 1 - first_chunk(attention, token);
}

/* Enough for one token of each of some sequences that fill the cache between them. */
static size_t most_chunks(const tn_graph *graph, const tn_node *node) {
    enum { SEQUENCES = 16 };
    size_t sequences = tn__operand(graph, node, 3)->dims[0];
    return tn_value_rows(tn__operand(graph, node, 1), NULL) / tn__attention_chunk() +
           2 * (sequences < SEQUENCES ? sequences : SEQUENCES);
}

static uint64_t shared_bytes(const tn_graph *graph, const tn__step *step) {
    const tn_node *node = tn_graph_node(graph, step->first_node);
    tn__attention attention = describe(graph, node);
    return most_chunks(graph, node) * attention.cache_head_count * attention.group *
           tn__attention_part_bytes(&attention);
}

/* The step's scratch is [token][cache head][chunk][group] of parts, and an item is one of the first three. */
static void share_chunks(const tn__task *task, const tn_node *node, const tn__attention *attention,
                         size_t token_count, size_t chunk_count) {
    size_t heads = attention->cache_head_count, group = attention->group,
           part_bytes = tn__attention_part_bytes(attention);
    size_t token = 0, start = 0;
    for (uint64_t item, end; tn__pool_take(task->pool, chunk_count * heads, UINT64_MAX, &item, &end);) {
        for (size_t count; item < end; item += count) {
            for (; item >= start + chunks_of(attention, token) * heads; token++)
                start += chunks_of(attention, token) * heads;
            size_t each = chunks_of(attention, token), within = (item - start) % each,
                   first = first_chunk(attention, token) + within;
            count = end - item < each - within ? end - item : each - within;
            tn__queries which = find_queries(task, node, (item - start) / each, token, token + 1);
            tn__attend_parts(attention, &which, first, first + count, task->shared + item * group * part_bytes,
                             task->work);
        }
    }
    tn__pool_barrier(task->pool);
    token = start = 0;
    for (uint64_t row, end; tn__pool_take(task->pool, token_count * heads * group, UINT64_MAX, &row, &end);) {
        for (; row < end; row++) {
            for (; token < row / (heads * group); token++)
                start += chunks_of(attention, token) * heads;
            size_t each = chunks_of(attention, token), item = start + row / group % heads * each;
            tn__merge_parts(attention, row, task->shared + (item * group + row % group) * part_bytes, each,
                            task->work);
        }
    }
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
    size_t token_count = tn_value_rows(tn__operand(graph, node, 0), task->counts), chunk_count = 0;
    size_t item_count = token_count * attention.cache_head_count;
    bool is_even = task->thread_count == 1 || item_count >= ITEMS_PER_THREAD * task->thread_count ||
                   (token_count == 1 && item_count % task->thread_count == 0);
    for (size_t token = 0; token < token_count && !is_even; token++)
        chunk_count += chunks_of(&attention, token);
    if (chunk_count > token_count && chunk_count <= most_chunks(graph, node))
        share_chunks(task, node, &attention, token_count, chunk_count);
    else
        share_tokens(task, node, &attention, token_count);
}

const tn__step_kind tn__attention_step = {work_bytes, shared_bytes, run};
