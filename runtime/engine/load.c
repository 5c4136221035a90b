/* Loading a context, and planning anew when a device turns out wrong, lost, or smaller than it said. */
#include <inttypes.h>

#include "engine/context.h"
#include "models/adapter.h"

/* Running out of memory cuts a device's budget to this share of what it had been asked for by then. After
 * MOST_RETRIES cuts it is given up, as something else is wrong with it. */
#define SHARE_AFTER_RUNNING_OUT 0.85
#define MOST_RETRIES 12

typedef struct outcome {
    uint32_t device; /* that failed, or TN_NO_DEVICE */
    uint64_t asked;  /* of it, until it failed; 0 if that was in the self-test */
    bool new_verdict;
    tn_error cause;
} outcome;

static tn_status test_devices(tn__placer *placer, outcome *out) {
    tn_plan_node node = {.size = sizeof node};
    out->new_verdict = tn__self_test_retry(placer->self_test);
    for (uint32_t g = 0; g < placer->graph_count; g++) {
        for (uint32_t n = 0; tn_plan_get_node(placer->plan, g, n, &node, NULL) == TN_OK; n++) {
            tn_device *device = placer->constraints.devices[node.device].device;
            tn_status status = tn__self_test_node(
                placer->self_test, device, placer->graphs[g], n,
                TN__MAY_RUN | (node.cause == TN_CAUSE_STREAMED ? TN__AS_STREAMED : 0), &out->cause);
            /* A weight that stays at home is no fallback, so nothing else would tell of this. */
            if (status == TN_ERROR_UNSUPPORTED && node.cause == TN_CAUSE_STREAMED && !out->new_verdict)
                tn_registry_log(placer->registry, TN_LOG_WARNING, "some weights are no longer streamed to %s: %s",
                                tn_device_name(device), out->cause.message);
            out->new_verdict |= status == TN_ERROR_UNSUPPORTED;
            if (status != TN_OK && status != TN_ERROR_UNSUPPORTED) {
                out->device = node.device;
                return status;
            }
        }
    }
    return TN_OK;
}

/* Whether a file could not be read, since this was last asked. */
static bool take_read_failure(tn_context *context) {
    bool failed = atomic_exchange(&context->weights.read_failed, false);
    for (uint32_t i = 0; i < context->shape.adapter_count; i++)
        for (int side = 0; side < TN__FACTOR_COUNT; side++)
            failed |= atomic_exchange(&context->shape.adapters[i].factors[side].weights.read_failed, false);
    return failed;
}

static tn_status attempt(tn_context *context, outcome *out) {
    tn__placer *placer = &context->placer;
    TN_TRY(test_devices(placer, out));
    if (out->new_verdict)
        return TN_ERROR_UNSUPPORTED;
    tn_status status = tn_plan_load(placer->plan, context->progress, context->progress_user, &out->cause);
    bool read_failed = take_read_failure(context);
    tn_plan_usage usage = {.size = sizeof usage};
    for (uint32_t d = 0; tn_plan_get_usage(placer->plan, d, &usage, NULL) == TN_OK; d++)
        if (usage.failure != TN_OK && !read_failed)
            *out = (outcome){d, usage.requested_bytes, false, out->cause};
    return status;
}

static void drop(tn__placer *placer, uint32_t device, const tn_error *cause) {
    tn_registry_log(placer->registry, TN_LOG_WARNING, "going on without %s (%s)",
                    tn_device_name(placer->constraints.devices[device].device), cause->message);
    tn__constraints_drop(&placer->constraints, device);
}

/* Changes the constraints so that the next attempt may go better. False if nothing can be done. */
static bool learn(tn__placer *placer, tn_status status, const outcome *out, uint32_t *retries) {
    tn__constraints *constraints = &placer->constraints;
    if (status == TN_ERROR_JOB_LOST)
        return false;
    if (out->device == TN_NO_DEVICE)
        return out->new_verdict;
    bool ran_out = status == TN_ERROR_DEVICE_MEMORY || status == TN_ERROR_HOST_MEMORY;
    if (ran_out && out->asked && retries[out->device]++ < MOST_RETRIES) {
        uint64_t cap = (uint64_t)(SHARE_AFTER_RUNNING_OUT * (double)out->asked);
        tn__candidate_device *device = &constraints->devices[out->device];
        device->given_cap = device->ran_out ? device->given_cap : device->cap;
        device->cap = cap;
        device->ran_out = true;
        tn_registry_log(placer->registry, TN_LOG_WARNING, "%s; planning anew with %s there", out->cause.message,
                        tn_format_size(cap).text);
        return true;
    }
    if (out->device == constraints->cpu || constraints->device_count == 1)
        return false;
    drop(placer, out->device, &out->cause);
    memset(retries, 0, TN_MAX_DEVICES * sizeof *retries);
    return true;
}

static tn_status load(tn_context *context, tn_error *error) {
    tn__placer *placer = &context->placer;
    uint32_t retries[TN_MAX_DEVICES] = {0};
    while (!context->loaded) {
        if (placer->constraints.device_count == 0)
            return TN_FAIL(error, TN_ERROR_DEVICE_LOST, "no device is left to run on");
        if (!placer->plan)
            TN_TRY(tn__context_fit(context, error));
        outcome out = {.device = TN_NO_DEVICE};
        tn_status status = attempt(context, &out);
        if (status == TN_OK) {
            context->loaded = true;
            tn__report_fallbacks(placer);
            break;
        }
        tn__placer_forget(placer);
        if (!learn(placer, status, &out, retries))
            return TN_FAIL(error, status, "%s", out.cause.message);
    }
    return TN_OK;
}

/* A shortage may pass, so the cuts that did not save this load must not doom the next. */
tn_status tn_context_load(tn_context *context, tn_error *error) {
    tn__constraints *constraints = &context->placer.constraints;
    tn_status status = load(context, error);
    for (uint32_t d = 0; status != TN_OK && d < constraints->device_count; d++) {
        tn__candidate_device *device = &constraints->devices[d];
        device->cap = device->ran_out ? device->given_cap : device->cap;
        device->ran_out = false;
    }
    return status;
}

tn_status tn__load_for(tn_context *context, uint64_t tokens, tn_error *error) {
    tn__subject *subject = &context->placer.subject;
    uint32_t usual = subject->least_context;
    subject->least_context =
        tn__most(usual, tokens < subject->most_context ? (uint32_t)tokens : subject->most_context);
    tn_status status = tn_context_load(context, error);
    subject->least_context = usual;
    return status;
}

/* Drops the devices that the plan's last run found lost, with a warning that gives `cause`. */
static bool drop_lost(tn__placer *placer, const tn_error *cause) {
    uint32_t before = placer->constraints.device_count;
    tn_plan_usage usage = {.size = sizeof usage};
    for (uint32_t d = before; placer->plan && d-- > 0;)
        if (tn_plan_get_usage(placer->plan, d, &usage, NULL) == TN_OK && usage.failure == TN_ERROR_DEVICE_LOST)
            drop(placer, d, cause);
    return placer->constraints.device_count < before;
}

/* The states went with the device, but the tokens are still here. */
bool tn__recover(tn_context *context, uint32_t tokens, tn_status *status, tn_error *cause) {
    if (*status == TN_OK || !drop_lost(&context->placer, cause))
        return false;
    tn__memory *memory = &context->memory;
    uint64_t room = (uint64_t)memory->pools[TN__FULL].held * TN__PAGE_LENGTH, held = 0;
    for (tn__sequence *each = memory->sequences; each < memory->sequences + memory->sequence_count; each++) {
        held += each->count + each->owed_count;
        room += each->owed_count;
        tn__forget(memory, each);
    }
    tn__placer_forget(&context->placer);
    context->loaded = false;
    tn_error loss = *cause, obstacle;
    if (tn__load_for(context, (held < room ? held : room) + tokens, &obstacle) == TN_OK)
        return true;
    for (uint32_t i = 0; i < memory->sequence_count; i++)
        tn__clear(memory, &memory->sequences[i], memory->sequences[i].salt);
    *status = TN_FAIL(cause, TN_ERROR_DEVICE_LOST,
                      "%s; the %" PRIu64 " tokens of the context are lost, as it cannot be rebuilt: %s",
                      loss.message, held, obstacle.message);
    return false;
}
