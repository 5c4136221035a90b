/* Steps of matrix products. The tokens are normalised and prepared once, then the threads share out the panels of
 * all the weights. */
#include "panels.h"

/* Up to this many tokens, each thread prepares a copy of its own, which is quicker than a barrier. */
enum { FEW_TOKENS = 2 };

/* 0 if the kernel reads the step's input as it is. */
static size_t prepared_token_bytes(const tn_graph *graph, const tn__step *step) {
    return tn__step_form(graph, step) || step->norm ? tn__token_bytes(graph, step) : 0;
}

/* After the panels' part of a thread's scratch come a normalised row and its own prepared tokens. */
static size_t own_tokens_offset(const tn_graph *graph, const tn__step *step) {
    return tn__panels_work_bytes(graph, step) + tn_round_up(tn__step_depth(graph, step) * sizeof(float), 64);
}

static uint64_t work_bytes(const tn_graph *graph, const tn__step *step) {
    return own_tokens_offset(graph, step) + FEW_TOKENS * prepared_token_bytes(graph, step);
}

static uint64_t shared_bytes(const tn_graph *graph, const tn__step *step) {
    uint64_t bound = tn_graph_value(graph, step->tokens)->dims[0];
    return bound > FEW_TOKENS ? bound * prepared_token_bytes(graph, step) : 0;
}

static void prepare_range(const tn__task *task, size_t first, size_t end, size_t token_count, void *to) {
    const tn__step *step = task->step;
    const tn__token_form *form = tn__step_form(task->graph, step);
    size_t depth = tn__step_depth(task->graph, step);
    float *row = (float *)(task->work + tn__panels_work_bytes(task->graph, step));
    for (size_t t = first; t < end; t++) {
        const float *x = (const float *)task->addresses[step->tokens] + t * depth;
        if (step->norm)
            tn__norm_row(task, step->norm, x, form ? row : (float *)to + t * depth);
        if (form)
            form->prepare(step->norm ? row : x, depth, t, token_count, to);
    }
}

static const void *prepare(const tn__task *task, size_t token_count) {
    if (prepared_token_bytes(task->graph, task->step) == 0)
        return task->addresses[task->step->tokens];
    if (token_count <= FEW_TOKENS) {
        uint8_t *own = task->work + own_tokens_offset(task->graph, task->step);
        prepare_range(task, 0, token_count, token_count, own);
        return own;
    }
    for (uint64_t first, end; tn__pool_take(task->pool, token_count, UINT64_MAX, &first, &end);)
        prepare_range(task, first, end, token_count, task->shared);
    tn__pool_barrier(task->pool);
    return task->shared;
}

static void run(const tn__task *task) {
    tn__batch batch = {.token_count = tn_value_rows(tn_graph_value(task->graph, task->step->tokens), task->counts)};
    if (batch.token_count == 0)
        return;
    batch.tokens = prepare(task, batch.token_count);
    tn__task turn = *task;
    do {
        size_t item_count = tn__count_items(&turn, batch.token_count);
        for (uint64_t first, end; tn__pool_take_of(turn.pool, turn.team, item_count, UINT64_MAX, &first, &end);)
            tn__run_items(&turn, &batch, first, end);
    } while (tn__help_next_team(&turn, task));
}

const tn__step_kind tn__products_step = {work_bytes, shared_bytes, run};
