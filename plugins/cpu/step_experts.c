/* Steps of routed products. The choices are sorted by expert and their tokens prepared in that order, so that each
 * expert is one batch, and its panels are read once. */
#include "panels.h"

/* Every thread makes its own, after the panels' part of its scratch. Choices outside the weights count as those of
 * one more expert. */
typedef struct sorting {
    size_t expert_count;
    const int32_t *experts; /* NULL if each token chooses all */
    uint32_t *starts;       /* of each expert in `choices`, and the end of the last */
    uint32_t *choices;      /* indices of `experts` */
} sorting;

static size_t choices_each(const tn_graph *graph, const tn__step *step) {
    return tn_result_value(graph, step->products[0], 0)->dims[1] /
           tn__matrix_height(tn__operand(graph, step->products[0], 1));
}

/* `counts` is NULL for the most that there can be. */
static size_t count_choices(const tn_graph *graph, const tn__step *step, const uint32_t *counts) {
    return tn_value_rows(tn_graph_value(graph, step->tokens), counts) * choices_each(graph, step);
}

static uint64_t work_bytes(const tn_graph *graph, const tn__step *step) {
    return tn__panels_work_bytes(graph, step) +
           (count_choices(graph, step, NULL) + tn__operand(graph, step->products[0], 1)->dims[0] + 3) *
               sizeof(uint32_t);
}

static uint64_t shared_bytes(const tn_graph *graph, const tn__step *step) {
    return count_choices(graph, step, NULL) * tn__token_bytes(graph, step);
}

static size_t expert_of(const sorting *sorted, size_t choice) {
    size_t expert = sorted->experts ? (uint32_t)sorted->experts[choice] : choice % sorted->expert_count;
    return expert < sorted->expert_count ? expert : sorted->expert_count;
}

static sorting sort_choices(const tn__task *task, size_t choice_count) {
    const tn_node *node = task->step->products[0];
    sorting sorted = {.expert_count = tn__operand(task->graph, node, 1)->dims[0],
                      .experts = tn__input(task, node, 2),
                      .starts = (uint32_t *)(task->work + tn__panels_work_bytes(task->graph, task->step))};
    sorted.choices = sorted.starts + sorted.expert_count + 3;
    /* The counts begin two places late. Summing moves them one place forward, and filling another. */
    memset(sorted.starts, 0, (sorted.expert_count + 3) * sizeof *sorted.starts);
    for (size_t i = 0; i < choice_count; i++)
        sorted.starts[expert_of(&sorted, i) + 2]++;
    for (size_t expert = 0; expert < sorted.expert_count; expert++)
        sorted.starts[expert + 2] += sorted.starts[expert + 1];
    for (size_t i = 0; i < choice_count; i++)
        sorted.choices[sorted.starts[expert_of(&sorted, i) + 1]++] = (uint32_t)i;
    return sorted;
}

static void clear_results(const tn__task *task, size_t choice) {
    const tn__step *step = task->step;
    for (uint32_t i = 0; i < step->product_count; i++) {
        size_t height = tn__matrix_height(tn__operand(task->graph, step->products[i], 1));
        float *results = tn__result(task, step->last ? step->last : step->products[i], 0);
        memset(results + choice * height, 0, height * sizeof *results);
    }
}

static void prepare(const tn__task *task, const sorting *sorted, size_t place) {
    const tn_graph *graph = task->graph;
    const tn__step *step = task->step;
    size_t choice = sorted->choices[place], expert = expert_of(sorted, choice), depth = tn__step_depth(graph, step);
    if (expert == sorted->expert_count) {
        clear_results(task, choice);
        return;
    }
    bool row_each = tn_graph_value(graph, step->tokens)->dims[1] != depth;
    const float *x = task->addresses[step->tokens];
    x += (row_each ? choice : choice / choices_each(graph, step)) * depth;
    const tn__token_form *form = tn__step_form(graph, step);
    size_t start = sorted->starts[expert], bytes = tn__token_bytes(graph, step);
    if (form)
        form->prepare(x, depth, place - start, sorted->starts[expert + 1] - start, task->shared + start * bytes);
    else
        memcpy(task->shared + place * bytes, x, bytes);
}

static size_t items_of(const tn__task *task, const sorting *sorted, size_t expert) {
    size_t token_count = sorted->starts[expert + 1] - sorted->starts[expert];
    return token_count ? tn__count_items(task, token_count) : 0;
}

static void run_team(const tn__task *task, const sorting *sorted) {
    size_t item_count = 0;
    for (size_t expert = 0; expert < sorted->expert_count; expert++)
        item_count += items_of(task, sorted, expert);
    /* A thread's claims only rise. An expert may have many more tokens than the others, so they stay short. */
    size_t expert = 0, start = 0, most = item_count / (8 * task->thread_count) + 1;
    for (uint64_t first, end; tn__pool_take_of(task->pool, task->team, item_count, most, &first, &end);) {
        while (first < end) {
            size_t count = items_of(task, sorted, expert), place = sorted->starts[expert];
            if (first >= start + count) {
                start += count, expert++;
                continue;
            }
            size_t stop = end < start + count ? end : start + count;
            tn__batch batch = {.tokens = task->shared + place * tn__token_bytes(task->graph, task->step),
                               .token_count = sorted->starts[expert + 1] - place,
                               .expert = expert,
                               .rows = sorted->choices + place};
            tn__run_items(task, &batch, first - start, stop - start);
            first = stop;
        }
    }
}

static void run(const tn__task *task) {
    size_t choice_count = count_choices(task->graph, task->step, task->counts);
    sorting sorted = sort_choices(task, choice_count);
    for (uint64_t first, end; tn__pool_take(task->pool, choice_count, UINT64_MAX, &first, &end);)
        for (size_t place = first; place < end; place++)
            prepare(task, &sorted, place);
    tn__pool_barrier(task->pool);
    tn__task turn = *task;
    do
        run_team(&turn, &sorted);
    while (tn__help_next_team(&turn, task));
}

const tn__step_kind tn__experts_step = {work_bytes, shared_bytes, run};
