#include "conformance/self_test.h"

#include <stdlib.h>
#include <tenon/plan.h>

#include "conformance/trial.h"
#include "conformance/variant.h"

/* Raise it when the cases or tolerances change: verdicts noted under another revision are then ignored. */
#define REVISION 3

typedef enum outcome { RIGHT, WRONG, UNTESTED } outcome;

typedef struct verdict {
    tn_device *device;
    tn__variant variant;
    bool recalled;
    bool known;    /* if not, the device's notes were searched in vain */
    char *mistake; /* NULL if it is right */
} verdict;

struct tn__self_test {
    tn_device *reference;
    verdict *verdicts;
    size_t count;
};

tn_status tn__self_test_create(const tn_registry *registry, tn__self_test **test, tn_error *error) {
    if (!(*test = calloc(1, sizeof **test)))
        return TN_FAIL_MEMORY(error);
    tn_device *device;
    for (uint32_t i = 0; (device = tn_registry_device(registry, i)); i++)
        if (strcmp(tn_device_plugin(device), "reference") == 0)
            (*test)->reference = device;
    return TN_OK;
}

void tn__self_test_destroy(tn__self_test *test) {
    if (!test)
        return;
    for (size_t i = 0; i < test->count; i++)
        free(test->verdicts[i].mistake);
    free(test->verdicts);
    free(test);
}

typedef struct planned {
    const tn__trial *trial;
    tn_graph graph; /* the trial's, with values of its own */
    tn_value values[TN__MAX_VALUES];
    tn_plan *plan;
} planned;

static const tn_source *find_source(void *user, const char *name) {
    const tn__trial *trial = ((planned *)user)->trial;
    for (tn_value_id id = 0; id < trial->graph->value_count; id++)
        if (strcmp(trial->graph->names + tn_graph_value(trial->graph, id)->name, name) == 0)
            return &trial->slots[id].source;
    return NULL;
}

static tn_status plan_on(planned *side, tn_device *device, bool streamed, tn_error *error) {
    side->graph = *side->trial->graph;
    side->graph.values = memcpy(side->values, side->graph.values, side->graph.value_count * sizeof(tn_value));
    if (streamed)
        side->values[tn_node_input(&side->graph, tn_graph_node(&side->graph, 0), 1)].kind = TN_VALUE_INPUT;
    tn_plan_options options = {.size = sizeof options,
                               .graphs = (const tn_graph *[]){&side->graph},
                               .graph_count = 1,
                               .devices = &device,
                               .device_count = 1,
                               .thread_count = 1,
                               .user = side,
                               .source = find_source};
    return tn_plan_create(&options, &side->plan, error);
}

static tn_status run_planned(void *self, const uint32_t *counts, void *const *data, tn_error *error) {
    const planned *side = self;
    void *ports[TN__MAX_VALUES];
    for (tn_value_id id = 0, count = 0; id < side->trial->graph->value_count; id++) {
        tn_value_kind kind = side->values[id].kind;
        if (kind == TN_VALUE_INPUT || kind == TN_VALUE_OUTPUT)
            ports[count++] = data[id];
    }
    return tn_plan_run(side->plan, &(tn_run){.size = sizeof(tn_run), .counts = counts, .data = ports}, 1, error);
}

static tn_status load_and_compare(tn__trial *trial, planned *sides, outcome *result, tn_error *error) {
    TN_TRY(tn__trial_fill(trial, error));
    for (int i = 0; i < 2; i++)
        TN_TRY(tn_plan_load(sides[i].plan, NULL, NULL, error));
    bool same = false;
    TN_TRY(tn__trial_compare(trial, (tn__runner){&sides[0], run_planned}, (tn__runner){&sides[1], run_planned},
                             &same, error));
    *result = same ? RIGHT : WRONG;
    return TN_OK;
}

static tn_status try_case(const tn__self_test *test, tn_device *device, tn__variant of, bool many, outcome *result,
                          tn_error *error) {
    tn__trial trial;
    tn__case spec = tn__case_of(of, many);
    planned sides[] = {{.trial = &trial}, {.trial = &trial}};
    *result = UNTESTED;
    tn_status status = tn__trial_build(&trial, &spec, error);
    for (int i = 0; i < 2 && status == TN_OK; i++)
        status = plan_on(&sides[i], i ? test->reference : device, of.streamed && i == 0, error);
    if (status == TN_OK)
        status = load_and_compare(&trial, sides, result, error);
    else if (status == TN_ERROR_UNSUPPORTED)
        status = TN_OK;
    tn_plan_destroy(sides[0].plan);
    tn_plan_destroy(sides[1].plan);
    tn__trial_destroy(&trial);
    return status;
}

/* If the result is WRONG, `error` has the difference. */
static tn_status try_variant(const tn__self_test *test, tn_device *device, tn__variant of, outcome *result,
                             tn_error *error) {
    outcome one;
    TN_TRY(try_case(test, device, of, false, &one, error));
    if (one != WRONG)
        TN_TRY(try_case(test, device, of, true, result, error));
    if (one == WRONG || *result == UNTESTED)
        *result = one;
    return TN_OK;
}

/* A scatter is read back by a gather, which can itself be tried alone, on a weight. With no gather to trust, the
 * result is UNTESTED and `*differed` says whether the two together went wrong. */
static tn_status try_scatter_alone(const tn__self_test *test, tn_device *device, tn__variant of, outcome *result,
                                   bool *differed, tn_error *error) {
    TN_TRY(try_variant(test, device, of, result, error));
    *differed = *result == WRONG;
    if (!*differed)
        return TN_OK;
    outcome gather;
    tn_error difference = *error;
    TN_TRY(try_variant(test, device, (tn__variant){.op = TN_OP_GATHER_ROWS, .type = of.type}, &gather, error));
    *result = gather == WRONG ? UNTESTED : WRONG;
    *error = difference;
    return TN_OK;
}

/* Failing a gather, attention can read a paged cache back. */
static tn_status judge_scatter(const tn__self_test *test, tn_device *device, tn__variant of, outcome *result,
                               tn_error *error) {
    bool differed;
    TN_TRY(try_scatter_alone(test, device, of, result, &differed, error));
    if (*result != UNTESTED)
        return TN_OK;
    tn_error difference = *error;
    tn__variant reader = of;
    reader.op = TN_OP_ATTENTION, reader.value_type = of.type, reader.value_size = of.head_size, reader.group = 1;
    if (of.page_length)
        TN_TRY(try_variant(test, device, reader, result, error));
    if (*result == UNTESTED && differed)
        *result = WRONG, *error = difference;
    return TN_OK;
}

/* Attention reads what scatters wrote. If one of those is shown to be wrong, attention is not blamed: the scatter's
 * own verdict keeps the cache off the device, and attention goes with its cache. */
static tn_status judge_attention(const tn__self_test *test, tn_device *device, tn__variant of, outcome *result,
                                 tn_error *error) {
    TN_TRY(try_variant(test, device, of, result, error));
    tn_error difference = *error;
    for (int values = 0; values < (of.latent ? 1 : 2) && *result == WRONG; values++) {
        tn__variant writer = {.op = TN_OP_SCATTER_ROWS,
                              .type = values ? of.value_type : of.type,
                              .head_size = values ? of.value_size : of.head_size,
                              .page_length = of.page_length};
        outcome scatter;
        bool differed;
        TN_TRY(try_scatter_alone(test, device, writer, &scatter, &differed, error));
        *result = scatter == WRONG ? UNTESTED : WRONG;
    }
    *error = difference;
    return TN_OK;
}

static tn_error key_of(tn__variant of) {
    tn_error key;
    tn_error_set(&key, "self-test-%d-%u-%u-%u-%u-%u-%u-%u-%u-%u-%u-%u-%u-%u-%u-%u-%u-%u", REVISION, of.op, of.type,
                 of.value_type, of.choice, of.extra, of.group, of.head_size, of.value_size, of.pair_count,
                 of.page_length, of.state_size, of.capped, of.wide, of.streamed, of.biased, of.latent, of.in_order);
    return key;
}

/* A note is "right", or else the mistake. */
static tn_status settle(verdict *entry, const char *note, tn_error *error) {
    if (strcmp(note, "right") != 0 && !(entry->mistake = strdup(note)))
        return TN_FAIL_MEMORY(error);
    entry->known = true;
    return TN_OK;
}

static tn_status judge(const tn__self_test *test, tn_device *device, verdict *entry, tn_error *error) {
    tn__variant of = entry->variant;
    outcome result = UNTESTED;
    tn_error detail = {""}, note = {"right"};
    tn_status status = of.op == TN_OP_SCATTER_ROWS ? judge_scatter(test, device, of, &result, &detail)
                       : of.op == TN_OP_ATTENTION  ? judge_attention(test, device, of, &result, &detail)
                                                   : try_variant(test, device, of, &result, &detail);
    if (status != TN_OK)
        return TN_FAIL(error, status, "the self-test of %s: %s", tn_op_name(of.op), detail.message);
    if (result == WRONG)
        tn_error_set(&note, "it computes %s on %s%s wrongly in the self-test (%s)", tn_op_name(of.op),
                     of.streamed ? "streamed " : "", tn_type_describe(of.type).name, detail.message);
    if (result != UNTESTED)
        tn_device_remember(device, key_of(of).message, note.message);
    return settle(entry, note.message, error);
}

static tn_status find_verdict(tn__self_test *test, tn_device *device, tn__variant of, verdict **entry,
                              tn_error *error) {
    for (size_t i = 0; i < test->count; i++) {
        *entry = &test->verdicts[i];
        if ((*entry)->device == device && memcmp(&(*entry)->variant, &of, sizeof of) == 0)
            return TN_OK;
    }
    verdict *grown = realloc(test->verdicts, (test->count + 1) * sizeof *grown);
    if (!grown)
        return TN_FAIL_MEMORY(error);
    test->verdicts = grown;
    *entry = &grown[test->count++];
    **entry = (verdict){.device = device, .variant = of};
    tn_error note;
    (*entry)->recalled = tn_device_recall(device, key_of(of).message, &note);
    return (*entry)->recalled ? settle(*entry, note.message, error) : TN_OK;
}

tn_status tn__self_test_node(tn__self_test *test, tn_device *device, const tn_graph *graph, uint32_t node,
                             unsigned flags, tn_error *reason) {
    if (!test->reference || device == test->reference)
        return TN_OK;
    verdict *entry;
    tn__variant of = tn__variant_of(graph, tn_graph_node(graph, node));
    of.streamed |= (flags & TN__AS_STREAMED) != 0;
    TN_TRY(find_verdict(test, device, of, &entry, reason));
    if (!entry->known && flags & TN__MAY_RUN)
        TN_TRY(judge(test, device, entry, reason));
    return entry->mistake ? TN_FAIL(reason, TN_ERROR_UNSUPPORTED, "%s", entry->mistake) : TN_OK;
}

bool tn__self_test_retry(tn__self_test *test) {
    bool mended = false;
    for (size_t i = 0; i < test->count; i++) {
        verdict *entry = &test->verdicts[i], again = {.device = entry->device, .variant = entry->variant};
        if (!entry->recalled || !entry->mistake || judge(test, entry->device, &again, NULL) != TN_OK)
            continue;
        free(entry->mistake);
        *entry = again;
        mended |= !entry->mistake;
    }
    return mended;
}
