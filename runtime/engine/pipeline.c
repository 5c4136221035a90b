/* How a batch is cut, so that the devices that have layers work at once, each on another step. */
#include <math.h>

#include "engine/context.h"

/* With this many steps for each stage after the first, the stages work four fifths of the time. */
enum { STEPS_PER_STAGE = 4 };

/* Operations for each byte read, of a device that gives no figures: as much as the fastest GPUs have. */
#define CAUTIOUS_INTENSITY 300.0

/* The devices that have layers, if any is another rank's; otherwise 1. Those of one machine are seldom alike, and
 * smaller steps would lose them the streaming of weights. */
static uint32_t count_stages(const tn__placer *placer) {
    const tn__constraints *constraints = &placer->constraints;
    uint32_t count = tn__dealt_layers(&placer->assignment) <= placer->assignment.layer_count;
    bool remote = false;
    for (uint32_t d = 0; d < constraints->device_count; d++) {
        count += placer->assignment.layers[d] != 0;
        remote |= placer->assignment.layers[d] && constraints->devices[d].info.flags & TN_DEVICE_REMOTE;
    }
    return remote ? count : 1;
}

uint32_t tn__steps_at_once(const tn_context *context) {
    if (context->batch.watched || context->batch.given.embeddings)
        return 1;
    if (!context->batch.given.progress)
        return TN__STEPS_AT_ONCE;
    uint32_t devices = 0;
    tn_plan_usage usage = {.size = sizeof usage};
    for (uint32_t d = 0; tn_plan_get_usage(context->placer.plan, d, &usage, NULL) == TN_OK; d++)
        devices += usage.node_count != 0;
    return tn__least(TN__STEPS_AT_ONCE,
                     tn__most(devices, 2 * STEPS_PER_STAGE * (count_stages(&context->placer) - 1)));
}

/* The number of tokens whose arithmetic takes as long as reading the weights, which every step does again. */
static double tokens_per_reading(const tn_context *context) {
    const tn__placer *placer = &context->placer;
    double intensity = 0, bytes = 0;
    tn_plan_usage usage = {.size = sizeof usage};
    for (uint32_t d = 0; tn_plan_get_usage(placer->plan, d, &usage, NULL) == TN_OK; d++) {
        const tn_device_info *info = &placer->constraints.devices[d].info;
        bool rated = info->bytes_per_second > 0 && info->operations_per_second > 0;
        if (placer->assignment.layers[d])
            intensity =
                fmax(intensity, rated ? info->operations_per_second / info->bytes_per_second : CAUTIOUS_INTENSITY);
        bytes += (double)usage.weight_bytes;
    }
    return intensity * bytes / (2 * (double)context->products_per_token + 1);
}

/* A stage takes r + n for n tokens, so g steps pass s stages in (g + s - 1)(r + left / g). That is least where g is
 * the root of (s - 1) left / r. An encoder's sequences cannot be cut. */
uint32_t tn__step_tokens(const tn_context *context, uint32_t left) {
    uint32_t most = tn__largest_step(context)[TN__TOKENS], later_stages = count_stages(&context->placer) - 1;
    if (later_stages == 0 || left < 2 || context->architecture.bidirectional || tn__steps_at_once(context) == 1)
        return most;
    double best = round(sqrt((double)later_stages * left / tokens_per_reading(context)));
    uint32_t steps = (uint32_t)fmax(1, fmin(best, tn__least(STEPS_PER_STAGE * later_stages, TN__STEPS_AT_ONCE)));
    return tn__least(most, (left + steps - 1) / steps);
}
