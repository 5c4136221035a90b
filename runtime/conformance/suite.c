/* Listing the cases of a check, and running them. */
#include <stdlib.h>

#include "conformance/catalog.h"
#include "conformance/rules.h"
#include "conformance/speed.h"

#define TYPE_NUMBER(name, number, block_length, block_bytes) number,
static const tn_type all_types[] = {TN_TYPES(TYPE_NUMBER)};
#define TYPE_COUNT (sizeof all_types / sizeof *all_types)

/* A row at one type, a rule of a device, or a rule of the op of a row. */
typedef struct entry {
    char name[80];
    const tn__row *row;
    tn_type type;
    const tn__rule *rule;
} entry;

struct tn_check {
    tn_check_suite suite;
    tn_host host;
    tn__target device, reference;
    entry *entries;
    uint32_t count;
};

static bool is_first_of_op(const tn__row *row) {
    return row->spec.op && (row == tn__checked_rows || row[-1].spec.op != row->spec.op);
}

/* Whether the row's shapes are whole blocks of the type, and if there is a target, whether it takes the graph. */
static tn_status can_build(const tn__target *target, const tn__row *row, tn_type type, bool *can, tn_error *error) {
    tn__case spec = tn__row_case(row, type);
    tn__trial trial;
    tn_status status = tn__trial_build(&trial, &spec, error);
    if (status == TN_OK && target) {
        tn__rig rig;
        tn__rig_init(&rig, target, &trial, TN__PACKED);
        status = tn__rig_ask_all(&rig, error);
        tn__rig_destroy(&rig);
    }
    tn__trial_destroy(&trial);
    *can = status == TN_OK;
    /* Every shape suits F32, so there an invalid graph is a mistake in the catalog. */
    return status == TN_ERROR_UNSUPPORTED || (status == TN_ERROR_INVALID && type != TN_TYPE_F32) ? TN_OK : status;
}

static bool passes(const char *name, const char *filter) {
    bool any_wanted = false, wanted = false;
    for (size_t length; filter && *filter; filter += length + (filter[length] == ',')) {
        length = strcspn(filter, ",");
        bool excludes = *filter == '!', found = false;
        for (const char *at = name; *at && !found; at++)
            found = strncasecmp(at, filter + excludes, length - excludes) == 0;
        if (excludes && found)
            return false;
        any_wanted |= !excludes;
        wanted |= found;
    }
    return wanted || !any_wanted;
}

static tn_status add(tn_check *check, const entry *item, const char *filter, tn_error *error) {
    enum { CHUNK = 256 };
    if (!passes(item->name, filter))
        return TN_OK;
    if (check->count % CHUNK == 0) {
        entry *grown = realloc(check->entries, (check->count + CHUNK) * sizeof *grown);
        if (!grown)
            return TN_FAIL_MEMORY(error);
        check->entries = grown;
    }
    check->entries[check->count++] = *item;
    return TN_OK;
}

static tn_status list_rules(tn_check *check, const char *filter, tn_error *error) {
    for (const tn__rule *rule = tn__device_rules; rule->label; rule++) {
        entry item = {.rule = rule};
        snprintf(item.name, sizeof item.name, "abi/%s", rule->label);
        TN_TRY(add(check, &item, filter, error));
    }
    for (const tn__rule *rule = tn__graph_rules; rule->label; rule++) {
        for (const tn__row *row = tn__checked_rows; row->label; row++) {
            entry item = {.row = row, .rule = rule};
            snprintf(item.name, sizeof item.name, "abi/%s/%s", rule->label, tn_op_name(row->spec.op));
            if (is_first_of_op(row) && (!rule->ops || rule->ops >> row->spec.op & 1))
                TN_TRY(add(check, &item, filter, error));
        }
    }
    return TN_OK;
}

/* Those that plugins are apt to run through one shared path, so that a chain or a large shape tells little more in
 * each than in some. */
static bool is_rare(tn_type type) {
    static const tn_type rare[] = {TN_TYPE_IQ1_S,        TN_TYPE_IQ1_M,   TN_TYPE_IQ2_XXS,  TN_TYPE_IQ2_XS,
                                   TN_TYPE_IQ2_S,        TN_TYPE_IQ3_XXS, TN_TYPE_IQ3_S,    TN_TYPE_TQ1_0,
                                   TN_TYPE_TQ2_0,        TN_TYPE_Q1_0,    TN_TYPE_Q2_0,     TN_TYPE_NVFP4,
                                   TN_TYPE_NVFP4_SCALED, TN_TYPE_F8_E4M3, TN_TYPE_F8_SCALED};
    for (size_t i = 0; i < sizeof rare / sizeof *rare; i++)
        if (rare[i] == type)
            return true;
    return false;
}

static bool is_listed(tn_check_suite suite, const tn__row *row, tn_type type, uint64_t *random) {
    bool drawn = tn__random_below(random, 6) == 0;
    bool is_spared = is_rare(type) && (row->large || row->spec.chain);
    if (suite == TN_CHECK_FULL)
        return drawn || !is_spared;
    return suite != TN_CHECK_QUICK || is_first_of_op(row) || (row->quick && (!row->each || type == TN_TYPE_F16)) ||
           (drawn && !row->large && !is_spared);
}

static tn_status list_row(tn_check *check, const tn__row *row, const char *filter, tn_error *error) {
    bool support = check->suite == TN_CHECK_SUPPORT;
    uint64_t random = (uint64_t)(row - (check->suite == TN_CHECK_SPEED ? tn__timed_rows : tn__checked_rows));
    for (size_t i = 0; i < (row->each ? TYPE_COUNT : 1); i++) {
        entry item = {.row = row, .type = row->each ? all_types[i] : row->spec.type};
        if (!is_listed(check->suite, row, item.type, &random))
            continue;
        snprintf(item.name, sizeof item.name, "%s/%s%s%s", row->spec.op ? tn_op_name(row->spec.op) : "chain",
                 tn_type_describe(item.type).name, support ? "" : "/", support ? "" : row->label);
        bool defined = passes(item.name, filter);
        if (defined)
            TN_TRY(can_build(support ? NULL : &check->reference, row, item.type, &defined, error));
        if (defined)
            TN_TRY(add(check, &item, filter, error));
    }
    return TN_OK;
}

static void log_nothing(void *user, tn_log_level level, const char *line) {
    (void)user, (void)level, (void)line;
}

static const void *no_extension(void *user, const char *name, uint32_t revision) {
    (void)user, (void)name, (void)revision;
    return NULL;
}

static tn_status set_up(tn_check *check, const tn_check_options *options, tn_error *error) {
    check->suite = options->suite;
    check->host = (tn_host){.size = sizeof(tn_host),
                            .abi_version = TN_ABI_VERSION,
                            .user = options->log_user,
                            .log = options->log ? options->log : log_nothing,
                            .extension = no_extension};
    TN_TRY(tn__target_load(&check->reference, options->reference, NULL, &check->host, error));
    TN_TRY(tn__target_open(&check->reference, error));
    TN_TRY(tn__target_load(&check->device, options->plugin, options->device, &check->host, error));
    if (check->suite == TN_CHECK_FULL || check->suite == TN_CHECK_QUICK)
        TN_TRY(list_rules(check, options->filter, error));
    for (const tn__row *row = check->suite == TN_CHECK_SPEED ? tn__timed_rows : tn__checked_rows; row->label; row++)
        if (check->suite != TN_CHECK_SUPPORT || is_first_of_op(row))
            TN_TRY(list_row(check, row, options->filter, error));
    return TN_OK;
}

tn_status tn_check_create(const tn_check_options *options, tn_check **check, tn_error *error) {
    tn_check_options known = {.size = sizeof known};
    *check = NULL;
    TN_TRY(tn__accept_sized(&known, options, "tn_check_options", error));
    if (!known.plugin || !known.reference || known.suite > TN_CHECK_SPEED)
        return TN_FAIL(error, TN_ERROR_INVALID, "a check needs a plugin, the reference and a known suite");
    tn_check *made = calloc(1, sizeof *made);
    if (!made)
        return TN_FAIL_MEMORY(error);
    tn_error cause = {""};
    tn_status status = set_up(made, &known, &cause);
    if (status == TN_OK) {
        *check = made;
        return TN_OK;
    }
    tn_check_destroy(made);
    return TN_FAIL(error, status, "%s", cause.message);
}

void tn_check_destroy(tn_check *check) {
    if (!check)
        return;
    tn__target_destroy(&check->device);
    tn__target_destroy(&check->reference);
    free(check->entries);
    free(check);
}

const char *tn_check_name(const tn_check *check, uint32_t index) {
    return index < check->count ? check->entries[index].name : NULL;
}

static tn_status compare(const tn_check *check, tn__trial *trial, tn__rig *rig, tn_error *error) {
    tn__rig model;
    tn__rig_init(&model, &check->reference, trial, TN__PACKED);
    bool same = false;
    tn_status status = tn__rig_plan(&model, error);
    if (status == TN_OK)
        status = tn__rig_load(&model, error);
    if (status == TN_OK)
        status = tn__trial_compare(trial, (tn__runner){rig, tn__rig_run}, (tn__runner){&model, tn__rig_run}, &same,
                                   error);
    tn__rig_destroy(&model);
    return status == TN_OK && !same ? TN_ERROR_INVALID : status;
}

static tn_status run_rig(const tn_check *check, const entry *item, tn__trial *trial, tn__rig *rig,
                         tn_check_result *result, tn_error *error) {
    tn_status status = check->suite == TN_CHECK_SUPPORT ? tn__rig_ask(rig, tn__rig_subject(rig), error)
                                                        : tn__rig_ask_all(rig, error);
    result->declined = status == TN_ERROR_UNSUPPORTED;
    if (result->declined)
        result->reason = *error;
    if (status != TN_OK || check->suite == TN_CHECK_SUPPORT)
        return result->declined ? TN_OK : status;
    if (item->rule)
        return item->rule->of_op(rig, error);
    TN_TRY(tn__trial_fill(trial, error));
    TN_TRY(tn__rig_plan(rig, error));
    TN_TRY(tn__rig_load(rig, error));
    return check->suite == TN_CHECK_SPEED ? tn__measure_speed(trial, rig, result, error)
                                          : compare(check, trial, rig, error);
}

static tn_status run_row(const tn_check *check, const entry *item, tn_type type, tn__delivery delivery,
                         tn_check_result *result, tn_error *error) {
    tn__case spec = tn__row_case(item->row, type);
    tn__trial trial;
    tn_status status = tn__trial_build(&trial, &spec, error);
    if (status == TN_OK) {
        tn__rig rig;
        tn__rig_init(&rig, &check->device, &trial, delivery);
        status = run_rig(check, item, &trial, &rig, result, error);
        tn__rig_destroy(&rig);
    }
    tn__trial_destroy(&trial);
    return status;
}

/* At every type that the device takes, since each may have code of its own. */
static tn_status run_rule_of_op(const tn_check *check, const entry *item, tn_check_result *result,
                                tn_error *error) {
    bool any = false;
    for (size_t i = 0; i < (item->row->each ? TYPE_COUNT : 1); i++) {
        bool taken;
        TN_TRY(can_build(&check->device, item->row, all_types[i], &taken, error));
        if (i == 0)
            result->reason = *error;
        if (!taken)
            continue;
        any = true;
        tn_status status = run_row(check, item, all_types[i], TN__GROWN, result, error);
        if (status == TN_OK && result->declined)
            status = TN_FAIL(error, TN_ERROR_INVALID, "it declines longer structs whose new fields are zero: %s",
                             result->reason.message);
        if (status != TN_OK) {
            tn_error_prefix(error, tn_type_describe(all_types[i]).name);
            return status;
        }
    }
    result->declined = !any;
    return TN_OK;
}

tn_status tn_check_run(tn_check *check, uint32_t index, tn_check_result *result, tn_error *error) {
    if (index >= check->count)
        return TN_FAIL(error, TN_ERROR_NOT_FOUND, "the check has no case %u", index);
    const entry *item = &check->entries[index];
    tn_check_result full = {.size = sizeof full};
    tn_error cause = {""};
    tn_status status = tn__target_open(&check->device, &cause);
    if (status == TN_OK)
        status = !item->rule ? run_row(check, item, item->type, item->row->delivery, &full, &cause)
                 : item->row ? run_rule_of_op(check, item, &full, &cause)
                             : item->rule->of_device(&check->device, &cause);
    tn__target_close(&check->device);
    if (status != TN_OK)
        return TN_FAIL(error, status, "%s", cause.message);
    tn_copy_sized(result, &full);
    return TN_OK;
}
