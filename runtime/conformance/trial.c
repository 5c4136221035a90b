#include "conformance/trial.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>

tn_value_id tn__declare(tn__trial *trial, tn_value_kind kind, tn_type type, uint32_t symbol, const uint64_t *dims,
                        uint32_t rank, tn__content content) {
    char name[24];
    const char *word = kind == TN_VALUE_INPUT ? "input" : kind == TN_VALUE_WEIGHT ? "weight" : "state";
    snprintf(name, sizeof name, "%s.%u", word, trial->declared_count++);
    tn_value_id id = tn_builder_declare(trial->builder, kind, name, type, symbol, dims, rank);
    if (id < TN__MAX_VALUES)
        trial->slots[id].content = content;
    return id;
}

/* A result may be off by what its inputs are, and by what its own op adds. That doubles for an input that was
 * computed, whose largest elements stand out twice as far as in the even data that the limits are set for, and for
 * one with leaps, which any op but a gather averages. */
static void add_up_tolerances(tn__trial *trial, const tn_node *node) {
    const tn_graph *graph = trial->graph;
    tn_value_id first = tn_node_input(graph, node, 0);
    bool computed = tn_graph_value(graph, first)->kind != TN_VALUE_INPUT;
    double inherited = 0, own = 0, leap = 0;
    for (uint32_t i = 0; i < tn_node_operand_count(node); i++) {
        tn_value_id id = tn_node_operand(graph, node, i);
        if (id == TN_NO_VALUE)
            continue;
        inherited += i < node->input_count ? trial->slots[id].tolerance : 0;
        leap = fmax(leap, trial->slots[id].leap);
        own = fmax(own,
                   tn__tolerance(node->op, tn_graph_value(graph, id)->type, trial->slots[first].content.pattern));
    }
    own *= computed || leap > 0 ? 2 : 1;
    for (uint32_t i = 0; i < node->result_count; i++) {
        tn_value_id id = tn_node_result(graph, node, i);
        tn__rounding rounding = {.leap = node->op == TN_OP_GATHER_ROWS ? leap : 0};
        if (node->op == TN_OP_SCATTER_ROWS && computed)
            rounding = tn__rounding_of(tn_graph_value(graph, id)->type);
        trial->slots[id].tolerance = fmax(trial->slots[id].tolerance, inherited + own + rounding.limit);
        trial->slots[id].leap = fmax(trial->slots[id].leap, rounding.leap);
    }
}

tn_status tn__trial_build(tn__trial *trial, const tn__case *spec, tn_error *error) {
    *trial = (tn__trial){.spec = *spec, .random = 1 + spec->op + 100 * spec->type + 10000 * spec->width};
    uint32_t block = tn_type_describe(spec->type).block_length, most = spec->bound ? spec->bound : 1, total = 0;
    uint32_t sequence_count = trial->spec.sequence_count = spec->sequence_count ? spec->sequence_count : 1;
    trial->spec.width = (spec->width + block - 1) / block * block;
    for (uint32_t i = 0; i < spec->step_count; i++) {
        most = spec->tokens[i] > most ? spec->tokens[i] : most;
        total += spec->tokens[i];
    }
    for (uint32_t s = 0; s < sequence_count; s++)
        trial->lengths[s] = spec->past / (s + 1);
    trial->pages_each = spec->page_length ? (spec->past + total) / spec->page_length + 1 : 0;

    uint32_t cache_rows = sequence_count * trial->pages_each * spec->page_length;
    TN_TRY(tn_builder_create((uint32_t[]){most, sequence_count, cache_rows ? cache_rows : 1}, TN__SYMBOL_COUNT,
                             &trial->builder, error));
    (spec->chain ? spec->chain : tn__add_op)(trial);
    TN_TRY(tn_builder_finish(trial->builder, &trial->graph, error));
    if (trial->graph->value_count > TN__MAX_VALUES)
        return TN_FAIL(error, TN_ERROR_INVALID, "a case may have at most %d values", TN__MAX_VALUES);
    for (uint32_t n = 0; n < trial->graph->node_count; n++)
        add_up_tolerances(trial, tn_graph_node(trial->graph, n));
    return TN_OK;
}

void tn__trial_destroy(tn__trial *trial) {
    for (uint32_t id = 0; id < TN__MAX_VALUES; id++) {
        free(trial->slots[id].data);
        free(trial->slots[id].expected);
    }
    free(trial->pages);
    tn_graph_destroy(trial->graph);
}

/* Reals that are not F32 were copied, and are compared byte by byte. */
static double element(tn_type type, const void *data, uint64_t index) {
    if (type == TN_TYPE_F32)
        return ((const float *)data)[index];
    return type == TN_TYPE_I32 ? ((const int32_t *)data)[index] : ((const uint8_t *)data)[index];
}

/* The worst difference is the most telling, and the count tells one bad element from a bad kernel. One element in
 * 64 may leap. */
static bool same_output(const tn__trial *trial, tn_value_id id, uint32_t step, tn_error *difference) {
    const tn_value *value = tn_graph_value(trial->graph, id);
    const tn__slot *slot = &trial->slots[id];
    bool is_real = value->type == TN_TYPE_F32;
    uint64_t width =
        tn_type_bytes(value->type, tn_value_width(value)) / (is_real || value->type == TN_TYPE_I32 ? 4 : 1);
    uint64_t count = tn_value_rows(value, trial->counts) * width, leaps_left = count / 64, wrong_count = 0,
             worst = 0;
    double worst_excess = 0, worst_got = 0, worst_expected = 0, worst_allowed = 0;
    for (uint64_t i = 0; i < count; i++) {
        double got = element(value->type, slot->data, i), expected = element(value->type, slot->expected, i);
        double allowed = is_real ? slot->tolerance * fmax(1, fabs(expected)) : 0;
        double excess = isnan(got - expected) ? INFINITY : fabs(got - expected) - allowed;
        if (excess > 0 && excess <= slot->leap && leaps_left > 0)
            leaps_left--, excess = 0;
        wrong_count += excess > 0;
        if (excess > worst_excess)
            worst = i, worst_excess = excess, worst_got = got, worst_expected = expected, worst_allowed = allowed;
    }
    if (wrong_count)
        tn_error_set(difference,
                     "%s[%" PRIu64 ", %" PRIu64 "] in run %u, of %u token%s: got %.7g, expected %.7g within %.2g; "
                     "%" PRIu64 " of %" PRIu64 " elements are wrong",
                     trial->graph->names + value->name, worst / width, worst % width, step + 1, trial->counts[0],
                     trial->counts[0] == 1 ? "" : "s", worst_got, worst_expected, worst_allowed, wrong_count,
                     count);
    return wrong_count == 0;
}

tn_status tn__trial_compare(tn__trial *trial, tn__runner device, tn__runner reference, bool *same,
                            tn_error *error) {
    void *got[TN__MAX_VALUES], *expected[TN__MAX_VALUES];
    for (uint32_t id = 0; id < TN__MAX_VALUES; id++) {
        got[id] = trial->slots[id].data;
        expected[id] = trial->slots[id].expected ? trial->slots[id].expected : got[id];
    }
    *same = true;
    for (uint32_t step = 0; step < trial->spec.step_count && *same; step++) {
        TN_TRY(tn__trial_step(trial, step, error));
        TN_TRY(reference.run(reference.self, trial->counts, expected, error));
        TN_TRY(device.run(device.self, trial->counts, got, error));
        for (tn_value_id id = 0; id < trial->graph->value_count && *same; id++)
            *same = !trial->slots[id].expected || same_output(trial, id, step, error);
    }
    return TN_OK;
}
