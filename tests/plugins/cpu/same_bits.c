/* usage: cpu-same-bits PLUGIN TYPE_NUMBER [OP/LABEL]...
 * Runs each small case of the conformance suite, or those named, twice: as it is on three threads, and token by
 * token on one. Prints a line for each, which ends in "same" or tells the difference. Then it does so again with a
 * last token of NaN, which no token before it may notice. */
#include <math.h>
#include <stdlib.h>

#include "conformance/catalog.h"
#include "conformance/chains.h"

static uint64_t row_bytes(const tn_value *value) {
    return tn_type_bytes(value->type, tn_value_width(value));
}

/* The token's sequence, cut down to that token. */
static void isolate(const int32_t *sequence, uint64_t width, int32_t token, int32_t *to) {
    while (token >= sequence[0] + sequence[1])
        sequence += width;
    memcpy(to, sequence, width * sizeof *to);
    to[0] = 0, to[1] = 1;
    if (width == 4 && token > sequence[0])
        to[2] = sequence[3];
}

static tn_status run_singly(const tn__trial *trial, tn__rig *rig, tn_error *error) {
    for (uint32_t token = 0; token == 0 || token < trial->counts[0]; token++) {
        uint32_t any = trial->counts[0] > 0, counts[] = {any, any, token ? 0 : trial->counts[TN__PREFILLED - 1]};
        int32_t sequences[TN__MAX_VALUES][4];
        void *data[TN__MAX_VALUES];
        for (tn_value_id id = 0; id < trial->graph->value_count; id++) {
            const tn_value *value = tn_graph_value(trial->graph, id);
            data[id] = value->kind == TN_VALUE_OUTPUT ? trial->slots[id].expected : trial->slots[id].data;
            if (data[id] && value->symbol == TN__TOKENS)
                data[id] = (uint8_t *)data[id] + token * row_bytes(value);
            if (data[id] && value->symbol == TN__SEQUENCES && any) {
                isolate(data[id], value->dims[1], (int32_t)token, sequences[id]);
                data[id] = sequences[id];
            }
        }
        TN_TRY(tn__rig_run(rig, counts, data, error));
    }
    return TN_OK;
}

static tn_status run_step(tn__trial *trial, tn__rig *rigs, bool spoiled, tn_error *error) {
    uint32_t counts[TN__SYMBOL_COUNT] = {trial->counts[0] - spoiled};
    void *data[TN__MAX_VALUES];
    for (tn_value_id id = 0; id < trial->graph->value_count; id++) {
        const tn_value *value = tn_graph_value(trial->graph, id);
        data[id] = trial->slots[id].data;
        if (spoiled && value->kind == TN_VALUE_INPUT && value->type == TN_TYPE_F32 && value->symbol == TN__TOKENS)
            for (uint64_t i = 0; i < value->dims[1]; i++)
                ((float *)data[id])[counts[0] * value->dims[1] + i] = i % 2 ? INFINITY : NAN;
    }
    TN_TRY(tn__rig_run(&rigs[0], trial->counts, data, error));
    TN_TRY(run_singly(trial, &rigs[1], error));
    for (tn_value_id id = 0; id < trial->graph->value_count; id++) {
        const tn_value *value = tn_graph_value(trial->graph, id);
        if (value->kind == TN_VALUE_OUTPUT && (value->symbol || !spoiled) &&
            memcmp(data[id], trial->slots[id].expected, tn_value_bytes(value, counts)) != 0)
            return TN_FAIL(error, TN_ERROR_INVALID, "%s differs at %u tokens", trial->graph->names + value->name,
                           trial->counts[0]);
    }
    return TN_OK;
}

static tn_status run_steps(tn__trial *trial, tn__rig *rigs, bool spoiled, tn_error *error) {
    TN_TRY(tn__rig_ask_all(&rigs[0], error));
    TN_TRY(tn__trial_fill(trial, error));
    for (int i = 0; i < 2; i++) {
        TN_TRY(tn__rig_plan(&rigs[i], error));
        TN_TRY(tn__rig_load(&rigs[i], error));
    }
    for (uint32_t step = 0; step < trial->spec.step_count; step++) {
        TN_TRY(tn__trial_step(trial, step, error));
        TN_TRY(run_step(trial, rigs, spoiled, error));
    }
    return TN_OK;
}

static void try_row(const tn__target *targets, const tn__row *row, tn_type type, bool spoiled) {
    tn__case spec = tn__row_case(row, type);
    if (spoiled)
        spec.step_count = 1, spec.tokens[0] = 2 + spec.tokens[0] % 7;
    tn__trial trial;
    tn_error error;
    if (tn__trial_build(&trial, &spec, &error) == TN_OK) {
        tn__rig rigs[2];
        for (int i = 0; i < 2; i++)
            tn__rig_init(&rigs[i], &targets[i], &trial, row->delivery);
        tn_status status = run_steps(&trial, rigs, spoiled, &error);
        if (status != TN_ERROR_UNSUPPORTED)
            printf("%s/%s%s: %s\n", spec.op ? tn_op_name(spec.op) : "chain", row->label, spoiled ? "/spoiled" : "",
                   status == TN_OK ? "same" : error.message);
        tn__rig_destroy(&rigs[0]);
        tn__rig_destroy(&rigs[1]);
    }
    tn__trial_destroy(&trial);
}

static void log_nothing(void *user, tn_log_level level, const char *line) {
    (void)user, (void)level, (void)line;
}

static tn_status open_target(tn__target *target, const char *path, uint32_t thread_count, tn_error *error) {
    static const tn_host host = {.size = sizeof host, .log = log_nothing};
    TN_TRY(tn__target_load(target, path, NULL, &host, error));
    tn_session_options options = {.size = sizeof options, .thread_count = thread_count};
    TN_TRY(target->table.open(target->driver, 0, &options, &target->session, error));
    target->open = true;
    return TN_OK;
}

static bool is_wanted(const tn__row *row, char **names) {
    char name[80];
    snprintf(name, sizeof name, "%s/%s", row->spec.op ? tn_op_name(row->spec.op) : "chain", row->label);
    bool wanted = !*names;
    for (; *names; names++)
        wanted |= strcmp(*names, name) == 0;
    return wanted;
}

int main(int count, char **arguments) {
    if (count < 3)
        return 2;
    tn_type type = (tn_type)strtoul(arguments[2], NULL, 10);
    tn__target targets[2] = {{0}};
    tn_error error;
    tn_status status = TN_OK;
    for (int i = 0; i < 2 && status == TN_OK; i++)
        status = open_target(&targets[i], arguments[1], i ? 1 : 3, &error);
    for (const tn__row *row = tn__checked_rows; row->label && status == TN_OK; row++) {
        bool mixes_tokens = row->spec.chain == tn__chain_tied || row->spec.chain == tn__chain_copied;
        if (row->large || mixes_tokens || (type && !row->each) || !is_wanted(row, arguments + 3))
            continue;
        for (int spoiled = 0; spoiled < 2; spoiled++)
            try_row(targets, row, type, spoiled);
    }
    if (status != TN_OK)
        fprintf(stderr, "%s\n", error.message);
    tn__target_destroy(&targets[0]);
    tn__target_destroy(&targets[1]);
    return status != TN_OK;
}
