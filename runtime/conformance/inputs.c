/* The weights of a trial, and the inputs of each step. */
#include <math.h>
#include <stdlib.h>

#include "conformance/trial.h"

static tn_status read_weight(void *user, uint64_t offset, uint64_t count, void *to, tn_error *error) {
    (void)error;
    memcpy(to, (const uint8_t *)user + offset, count);
    return TN_OK;
}

/* Each row begins with the same `count` rungs, in an order of its own. */
static void fill_ladders(tn__trial *trial, float *to, uint64_t rows, uint64_t width, uint32_t count) {
    for (uint64_t row = 0; row < rows; row++, to += width) {
        for (uint32_t i = 0; i < count; i++) {
            uint32_t other = tn__random_below(&trial->random, i + 1);
            to[i] = to[other];
            to[other] = 3.4f * (float)i / (float)count - 1.7f;
        }
    }
}

static tn_status fill_reals(tn__trial *trial, tn_value_id id, const uint32_t *counts, tn_error *error) {
    const tn_value *value = tn_graph_value(trial->graph, id);
    const tn__content *content = &trial->slots[id].content;
    void *data = trial->slots[id].data;
    uint64_t width = value->dims[value->rank - 1];
    uint64_t rows = tn_value_rows(value, counts) * tn_value_width(value) / width;
    for (uint64_t i = 0; i < width && content->role == TN__FREQUENCIES; i++)
        ((float *)data)[i] = powf(10000, -(float)i / (float)width);
    for (uint64_t i = 0; i < rows && content->role == TN__IDENTITY; i++)
        ((float *)data)[i * width + i] = 1;
    if (content->role != TN__REALS && content->role != TN__LADDER)
        return TN_OK;
    if (!tn__fill_rows(&trial->random, value->type, content->pattern, content->magnitude, rows, width, data))
        return TN_FAIL(error, TN_ERROR_INVALID, "there is no recipe for test data of the type %s",
                       tn_type_describe(value->type).name);
    if (content->role == TN__LADDER)
        fill_ladders(trial, data, rows, width, content->limit);
    return TN_OK;
}

tn_status tn__trial_fill(tn__trial *trial, tn_error *error) {
    uint32_t page_count = trial->spec.sequence_count * trial->pages_each;
    if (!(trial->pages = calloc(page_count + 1, sizeof *trial->pages)))
        return TN_FAIL_MEMORY(error);
    tn__shuffle(&trial->random, trial->pages, page_count);
    for (tn_value_id id = 0; id < trial->graph->value_count; id++) {
        const tn_value *value = tn_graph_value(trial->graph, id);
        tn__slot *slot = &trial->slots[id];
        if (value->kind == TN_VALUE_TEMPORARY || value->kind == TN_VALUE_STATE)
            continue;
        uint64_t bytes = tn_value_bytes(value, NULL);
        /* NOLINTNEXTLINE(clang-analyzer-optin.portability.UnixAPI): no value is empty */
        if (!(slot->data = calloc(1, bytes)) ||
            (value->kind == TN_VALUE_OUTPUT && !(slot->expected = malloc(bytes))))
            return TN_FAIL_MEMORY(error);
        if (value->kind != TN_VALUE_WEIGHT)
            continue;
        slot->source = (tn_source){.size = sizeof(tn_source), .user = slot->data, .read = read_weight};
        TN_TRY(fill_reals(trial, id, NULL, error));
    }
    return TN_OK;
}

/* Some ids lie outside the range, but never the first, so that a single token does real work. */
static tn_status fill_ids(tn__trial *trial, const tn__content *content, int32_t *ids, uint32_t count,
                          tn_error *error) {
    int32_t limit = (int32_t)content->limit, *order = calloc(content->limit, sizeof *order);
    if (!order)
        return TN_FAIL_MEMORY(error);
    tn__shuffle(&trial->random, order, content->limit);
    const int32_t outside[] = {limit, -1, INT32_MAX, INT32_MIN};
    for (uint32_t i = 0; i < count; i++) {
        if (content->role == TN__IDS)
            ids[i] = (int32_t)tn__random_below(&trial->random, content->limit);
        else
            ids[i] = i < content->limit ? order[i] : -1;
        if (content->role != TN__PREFILL_IDS && i % 7 == 3)
            ids[i] = outside[i / 7 % 4];
    }
    free(order);
    return TN_OK;
}

/* One sequence's share of a step. */
typedef struct share {
    uint32_t sequence, first, count;
    uint32_t source_slot, destination_slot;
} share;

static void fill_share(const tn__trial *trial, tn__role role, uint32_t index, share part, int32_t *to) {
    const tn__case *spec = &trial->spec;
    uint32_t first_page = part.sequence * trial->pages_each;
    if (role == TN__PAGED_SEQUENCES)
        memcpy(to + 3 * index, (uint32_t[]){part.first, part.count, first_page}, 3 * sizeof *to);
    if (role == TN__SLOTTED_SEQUENCES)
        memcpy(to + 4 * index, (uint32_t[]){part.first, part.count, part.source_slot, part.destination_slot},
               4 * sizeof *to);
    for (uint32_t i = 0; i < part.count; i++) {
        uint32_t token = part.first + i, position = trial->lengths[part.sequence] + i;
        if (role == TN__POSITIONS)
            to[token] = (int32_t)position;
        if (role == TN__SLOTS)
            to[token] = trial->pages[first_page + position / spec->page_length] * (int32_t)spec->page_length +
                        (int32_t)(position % spec->page_length);
        if (role == TN__SPANS) {
            uint32_t first = spec->window && position >= spec->window ? position + 1 - spec->window : 0;
            uint32_t oldest = spec->stale ? spec->past / (part.sequence + 1) : 0;
            to[2 * token] = (int32_t)(first > oldest ? first : oldest);
            to[2 * token + 1] = (int32_t)position + 1;
        }
    }
}

/* Shares the tokens unevenly among the sequences, which take turns at coming first. Sequence s owns the slots 2s
 * and 2s + 1. It starts from nothing or from a slot never written, and then stays or moves at random. */
static void fill_batch(tn__trial *trial, uint32_t step) {
    uint32_t token_count = trial->counts[0], share_count = trial->counts[1];
    for (uint32_t i = 0, first = 0; i < share_count; i++) {
        uint32_t spare = token_count - first - (share_count - i), s = (step + i) % trial->spec.sequence_count;
        share part = {.sequence = s, .first = first};
        part.count = 1 + (i + 1 == share_count ? spare : tn__random_below(&trial->random, spare + 1));
        part.source_slot = trial->lengths[s] == 0 && s % 2 == 0 ? UINT32_MAX : 2 * s + trial->last_slots[s];
        trial->last_slots[s] = tn__random_below(&trial->random, 2);
        part.destination_slot = 2 * s + trial->last_slots[s];
        for (tn_value_id id = 0; id < trial->graph->value_count; id++)
            fill_share(trial, trial->slots[id].content.role, i, part, trial->slots[id].data);
        trial->lengths[s] += part.count;
        first += part.count;
    }
}

tn_status tn__trial_step(tn__trial *trial, uint32_t step, tn_error *error) {
    uint32_t token_count = trial->spec.tokens[step], sequence_count = trial->spec.sequence_count;
    trial->counts[TN__TOKENS - 1] = token_count;
    trial->counts[TN__SEQUENCES - 1] = token_count < sequence_count ? token_count : sequence_count;
    trial->counts[TN__PREFILLED - 1] = step == 0 ? trial->graph->bounds[TN__PREFILLED - 1] : 0;
    fill_batch(trial, step);
    for (tn_value_id id = 0; id < trial->graph->value_count; id++) {
        const tn_value *value = tn_graph_value(trial->graph, id);
        const tn__slot *slot = &trial->slots[id];
        tn__role role = slot->content.role;
        uint32_t count = (uint32_t)(tn_value_rows(value, trial->counts) * tn_value_width(value));
        if (value->kind == TN_VALUE_INPUT && (role == TN__REALS || role == TN__LADDER))
            TN_TRY(fill_reals(trial, id, trial->counts, error));
        if (role == TN__IDS || role == TN__DISTINCT_IDS || role == TN__PREFILL_IDS)
            TN_TRY(fill_ids(trial, &slot->content, slot->data, count, error));
        if (role == TN__PAGES)
            memcpy(slot->data, trial->pages, count * sizeof *trial->pages);
    }
    return TN_OK;
}
