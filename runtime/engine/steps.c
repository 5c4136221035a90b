#include <stdlib.h>

#include "engine/context.h"

/* The CPU's attention sums in stretches that begin at multiples of this. Counting a window's entries from one of
 * those keeps the page table short and every bit the same. */
#define WINDOW_ALIGNMENT 256

void tn__steps_release(tn__steps *steps) {
    for (uint32_t i = 0; i < steps->outlet_count; i++)
        free(steps->outlets[i].spare);
    free(steps->outlets);
    free(steps->ports);
    free(steps->integers);
    free(steps->embeddings);
    free(steps->places);
    *steps = (tn__steps){0};
}

static bool find_outlets(const tn_context *context, const tn_graph *graph, tn__steps *steps) {
    if (!(steps->outlets = calloc(graph->value_count, sizeof *steps->outlets)))
        return false;
    for (tn_value_id id = 0; id < graph->value_count; id++) {
        const tn_value *value = tn_graph_value(graph, id);
        const char *name = graph->names + value->name;
        if (value->kind != TN_VALUE_OUTPUT)
            continue;
        if (strcmp(name, "logits") == 0)
            steps->logits = steps->outlet_count;
        tn__outlet *outlet = &steps->outlets[steps->outlet_count++];
        /* NOLINTBEGIN(clang-analyzer-optin.portability.UnixAPI): no value is empty */
        *outlet = (tn__outlet){value, tn__is_watched(context->shape.watched, name) ? name : NULL,
                               malloc(tn_value_bytes(value, NULL))};
        /* NOLINTEND(clang-analyzer-optin.portability.UnixAPI) */
        if (!outlet->spare)
            return false;
    }
    return true;
}

/* All of this is sized for the worst, and touched only as far as it is used. */
tn_status tn__steps_start(tn_context *context, tn_error *error) {
    const tn_graph *graph = context->placer.graphs[context->step_graph_count - 1];
    tn__steps *steps = &context->steps;
    size_t tokens = graph->bounds[TN__TOKENS], lengths[TN__IN_EMBEDDINGS], total = 0;
    tn__steps_release(steps);
    if (!find_outlets(context, graph, steps))
        return TN_FAIL_MEMORY(error);
    for (tn_value_id i = 0; i < TN__IN_EMBEDDINGS; i++)
        total += lengths[i] = tn_value_bytes(tn_graph_value(graph, i), NULL) / sizeof(int32_t);
    size_t port_count = TN__INPUT_COUNT + steps->outlet_count;
    void **ports = steps->ports = calloc(TN__STEPS_AT_ONCE * port_count, sizeof *ports);
    int32_t *integers = steps->integers = malloc(TN__STEPS_AT_ONCE * total * sizeof *integers);
    steps->embeddings = malloc(tn_value_bytes(tn_graph_value(graph, TN__IN_EMBEDDINGS), NULL));
    steps->places = malloc(3 * tokens * sizeof *steps->places);
    if (!ports || !integers || !steps->embeddings || !steps->places)
        return TN_FAIL_MEMORY(error);
    steps->output_places = steps->places + tokens;
    steps->output_rows = steps->places + 2 * tokens;
    for (uint32_t s = 0; s < TN__STEPS_AT_ONCE; s++, ports += port_count) {
        steps->steps[s].data = ports;
        for (uint32_t i = 0; i < TN__IN_EMBEDDINGS; integers += lengths[i++])
            ports[i] = integers;
        ports[TN__IN_EMBEDDINGS] = steps->embeddings;
    }
    return TN_OK;
}

/* Where item `index` of an input begins. */
static int32_t *item(const tn__step *step, uint32_t input, size_t index, size_t columns) {
    return (int32_t *)step->data[input] + index * columns;
}

/* The entry from which the table of a kind's pages begins, for tokens from `position` on. */
static uint32_t first_listed(const tn__memory *memory, const tn__sequence *sequence, tn__kind kind,
                             int32_t position) {
    return kind == TN__FULL ? 0
                            : tn__window_start(memory, sequence, position) / WINDOW_ALIGNMENT * WINDOW_ALIGNMENT;
}

uint32_t tn__step_room(const tn_context *context, const tn__strand *strand, uint32_t most) {
    const tn__memory *memory = &context->memory;
    const tn__sequence *sequence = strand->append.sequence;
    const uint32_t *bounds = tn__largest_step(context), *counts = context->steps.steps[context->steps.count].counts;
    uint32_t first = strand->first + strand->done, outputs = counts[TN__OUTPUTS], pages = counts[TN__PAGES],
             count = 0;
    most = tn__least(most, context->steps.most_tokens - counts[TN__TOKENS]);
    while (count < most &&
           (outputs += context->batch.output_rows[first + count] != TN__NO_OUTPUT) <= bounds[TN__OUTPUTS])
        count++;
    for (tn__kind kind = TN__FULL; kind <= TN__WINDOWED && count; kind++)
        if (memory->has[kind])
            pages += tn__pages_for(sequence->count + count -
                                   first_listed(memory, sequence, kind, context->batch.positions[first]));
    return pages > bounds[TN__PAGES] || (context->architecture.bidirectional && count < strand->count) ? 0 : count;
}

/* The sequence's last `count` entries are the step's next tokens. */
static void describe_attention(const tn__memory *memory, const tn__sequence *sequence, tn__kind kind,
                               uint32_t count, tn__step *step) {
    uint32_t token = step->counts[TN__TOKENS], first = sequence->count - count;
    const int32_t *positions = item(step, TN__IN_POSITIONS, token, 1), *table = sequence->tables[kind];
    uint32_t base = first_listed(memory, sequence, kind, positions[0]), end = tn__pages_for(sequence->count);
    memcpy(item(step, TN__IN_SEQUENCES + kind, step->counts[TN__SEQUENCES], 3),
           (uint32_t[]){token, count, step->counts[TN__PAGES]}, 3 * sizeof(int32_t));
    int32_t *listed = item(step, TN__IN_PAGES, step->counts[TN__PAGES], 1);
    uint32_t page_count = end - base / TN__PAGE_LENGTH;
    step->counts[TN__PAGES] += page_count;
    memcpy(listed, table + base / TN__PAGE_LENGTH, page_count * sizeof *listed);
    /* No span reaches a page that has been let go, but the number in its place must be valid. */
    for (uint32_t i = 0; kind == TN__WINDOWED && i < page_count; i++)
        listed[i] = listed[i] == TN__NO_UNIT ? 0 : listed[i];
    for (uint32_t i = 0; i < count; i++) {
        int32_t *span = item(step, TN__IN_SPANS + kind, token + i, 2);
        span[0] = kind == TN__FULL ? 0 : (int32_t)(tn__window_start(memory, sequence, positions[i]) - base);
        span[1] = (int32_t)((memory->architecture->bidirectional ? sequence->count : first + i + 1) - base);
        *item(step, TN__IN_ROWS + kind, token + i, 1) = tn__row_at(sequence, kind, first + i);
    }
}

static void describe_token(tn_context *context, uint32_t sorted, uint32_t token, tn__step *step) {
    const tn__sorted_batch *batch = &context->batch;
    tn__steps *steps = &context->steps;
    size_t width = context->architecture.width, place = steps->places[token] = batch->places[sorted];
    *item(step, TN__IN_TOKENS, token, 1) = batch->tokens[sorted];
    *item(step, TN__IN_POSITIONS, token, 1) = batch->positions[sorted];
    *item(step, TN__IN_EMBEDDING_IDS, token, 1) = batch->given.embeddings ? (int32_t)token : -1;
    float scale = tn__query_scale(&context->architecture, batch->positions[sorted]);
    memcpy(item(step, TN__IN_QUERY_SCALES, token, 1), &scale, sizeof scale);
    if (batch->given.embeddings)
        memcpy(steps->embeddings + token * width, batch->given.embeddings + place * width, width * sizeof(float));
    if (batch->output_rows[sorted] == TN__NO_OUTPUT)
        return;
    steps->output_rows[step->counts[TN__OUTPUTS]] = batch->output_rows[sorted];
    *item(step, TN__IN_OUTPUTS, step->counts[TN__OUTPUTS]++, 1) = (int32_t)token;
}

tn_status tn__step_add(tn_context *context, tn__strand *strand, uint32_t count, tn_error *error) {
    const tn__sorted_batch *batch = &context->batch;
    tn__step *step = &context->steps.steps[context->steps.count];
    const tn__sequence *sequence = strand->append.sequence;
    uint32_t first = strand->first + strand->done, token = step->counts[TN__TOKENS];
    int32_t source = sequence->slot;
    TN_TRY(tn__extend(&context->memory, &strand->append, batch->given.tokens ? batch->tokens + first : NULL,
                      batch->positions + first, count, error));
    for (uint32_t i = 0; i < count; i++)
        describe_token(context, first + i, token + i, step);
    for (tn__kind kind = TN__FULL; kind <= TN__WINDOWED; kind++)
        if (context->memory.has[kind])
            describe_attention(&context->memory, sequence, kind, count, step);
    memcpy(item(step, TN__IN_SLOTS, step->counts[TN__SEQUENCES]++, 4),
           (int32_t[]){(int32_t)token, (int32_t)count, source, sequence->slot}, 4 * sizeof(int32_t));
    step->counts[TN__TOKENS] += count;
    strand->done += count;
    return TN_OK;
}

/* The caller's memory for an outlet, or NULL. */
static uint8_t *destination(const tn_context *context, uint32_t outlet) {
    const tn_batch *given = &context->batch.given;
    uint32_t from_end = context->steps.outlet_count - outlet;
    if (outlet == context->steps.logits)
        return (uint8_t *)given->logits;
    if (from_end > 2 || !context->shape.best_count)
        return NULL;
    return from_end == 2 ? (uint8_t *)given->best_tokens : (uint8_t *)given->best_logits;
}

static size_t row_bytes(const tn__outlet *outlet) {
    return tn_type_bytes(outlet->value->type, tn_value_width(outlet->value));
}

/* Outputs that are neighbours for the caller are computed in the caller's order. Gives the first one's row. */
static uint32_t order_outputs(tn__steps *steps, const tn__step *step) {
    uint32_t count = step->counts[TN__OUTPUTS], lowest = count ? UINT32_MAX : 0, highest = 0;
    int32_t *outputs = item(step, TN__IN_OUTPUTS, 0, 1), *ranked = item(step, TN__IN_RANKED, 0, 1);
    for (uint32_t i = 0; i < count; i++) {
        lowest = tn__least(lowest, steps->output_rows[i]);
        highest = tn__most(highest, steps->output_rows[i]);
    }
    steps->scattered = count && highest - lowest >= count;
    memcpy(ranked, outputs, count * sizeof *ranked);
    for (uint32_t i = 0; i < count; i++) {
        uint32_t at = steps->scattered ? i : steps->output_rows[i] - lowest;
        outputs[at] = ranked[i];
        steps->output_places[at] = steps->places[ranked[i]];
        ranked[i] = (int32_t)i;
    }
    return lowest;
}

bool tn__step_close(tn_context *context) {
    tn__steps *steps = &context->steps;
    tn__step *step = &steps->steps[steps->count];
    if (step->counts[TN__TOKENS] == 0)
        return false;
    uint32_t row = order_outputs(steps, step);
    step->counts[TN__RANKED] = context->batch.given.best_tokens ? step->counts[TN__OUTPUTS] : 0;
    step->counts[TN__EMBEDDED] = context->batch.given.embeddings ? step->counts[TN__TOKENS] : 0;
    for (uint32_t i = 0; i < steps->outlet_count; i++) {
        const tn__outlet *outlet = &steps->outlets[i];
        uint8_t *to = destination(context, i);
        step->data[TN__INPUT_COUNT + i] = to && !steps->scattered ? to + row * row_bytes(outlet)
                                          : to || (outlet->watched && context->batch.watched) ? outlet->spare
                                                                                              : NULL;
    }
    steps->count++;
    return true;
}

static void deliver(const tn_context *context, const tn__step *step) {
    const tn__steps *steps = &context->steps;
    for (uint32_t i = 0; i < steps->outlet_count; i++) {
        const tn__outlet *outlet = &steps->outlets[i];
        const uint8_t *from = step->data[TN__INPUT_COUNT + i];
        uint8_t *to = steps->scattered ? destination(context, i) : NULL;
        uint32_t count = (uint32_t)tn_value_rows(outlet->value, step->counts);
        for (size_t row = 0, bytes = row_bytes(outlet); to && row < count; row++)
            memcpy(to + steps->output_rows[row] * bytes, from + row * bytes, bytes);
        if (outlet->watched && context->batch.watched && count)
            context->watch(
                context->watch_user,
                &(tn_watched){sizeof(tn_watched), count, outlet->watched, tn_value_width(outlet->value),
                              (const float *)from,
                              outlet->value->symbol == TN__TOKENS + 1 ? steps->places : steps->output_places});
    }
}

tn_status tn__steps_run(tn_context *context, tn_error *error) {
    tn__steps *steps = &context->steps;
    tn_run runs[TN__STEPS_AT_ONCE];
    for (uint32_t s = 0; s < steps->count; s++) {
        runs[s] = (tn_run){sizeof(tn_run), 0, steps->steps[s].counts, steps->steps[s].data};
        while (context->placer.graphs[runs[s].graph]->bounds[TN__TOKENS] < runs[s].counts[TN__TOKENS])
            runs[s].graph++;
        context->computed_tokens += runs[s].counts[TN__TOKENS];
    }
    tn_status status = tn_plan_run(context->placer.plan, runs, steps->count, error);
    if (status == TN_OK)
        deliver(context, &steps->steps[steps->count - 1]);
    while (steps->count)
        memset(steps->steps[--steps->count].counts, 0, sizeof steps->steps->counts);
    return status;
}
