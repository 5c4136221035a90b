/* Dealing layers over the ranks of a job. Whoever starts several wants them all to work, and a pipeline is as fast
 * as its slowest stage. So the devices of the best class get layers by their speed, and not the first all it holds.
 */
#include "placement/placer.h"

typedef struct dealer {
    const tn__constraints *constraints;
    uint32_t *layers;
    double speeds[TN_MAX_DEVICES]; /* 0 for a device that takes no more */
    uint32_t first;                /* it has the output layer, which costs a prompt next to nothing */
} dealer;

static bool takes_layers(const tn__constraints *constraints, uint32_t device, bool with_cpu) {
    return constraints->devices[device].is_gpu || (device == constraints->cpu && with_cpu);
}

/* False if the job has nothing to spread over. */
static bool find_peers(dealer *self, bool with_cpu) {
    const tn__constraints *constraints = self->constraints;
    tn_device_class best = TN_CLASS_SOFTWARE;
    for (uint32_t d = 0; d < constraints->device_count; d++)
        if (takes_layers(constraints, d, with_cpu) && constraints->devices[d].info.device_class < best)
            best = constraints->devices[d].info.device_class;
    bool remote = false, rated = true;
    for (uint32_t d = constraints->device_count; d-- > 0;) {
        const tn_device_info *info = &constraints->devices[d].info;
        if (!takes_layers(constraints, d, with_cpu) || info->device_class != best)
            continue;
        remote |= (info->flags & TN_DEVICE_REMOTE) != 0;
        rated &= info->operations_per_second > 0;
        self->speeds[self->first = d] = 1;
    }
    for (uint32_t d = 0; d < constraints->device_count && rated; d++)
        self->speeds[d] *= constraints->devices[d].info.operations_per_second;
    return remote;
}

static double time_with_another(const dealer *self, uint32_t device) {
    return (self->layers[device] + (device != self->first)) / self->speeds[device];
}

/* Each goes where it would be through soonest. False if no device takes any more. */
static bool deal(dealer *self, uint32_t count) {
    for (; count; count--) {
        uint32_t best = TN_NO_DEVICE;
        for (uint32_t d = 0; d < self->constraints->device_count; d++)
            if (self->speeds[d] > 0 &&
                (best == TN_NO_DEVICE || time_with_another(self, d) < time_with_another(self, best)))
                best = d;
        if (best == TN_NO_DEVICE)
            return false;
        self->layers[best]++;
    }
    return true;
}

/* Takes layers from the devices that are overfull, and counts them in `*shed`. Their number is rounded down, as
 * layers differ and the next trial will tell. False if such a device has none to give. */
static bool shed_layers(dealer *self, const tn__placer *placer, uint32_t *shed) {
    for (uint32_t d = 0; d < self->constraints->device_count; d++) {
        uint64_t shortfall = tn__shortfall(placer, d, 0);
        /* The CPU can compute on the file what has to stay there. */
        if (shortfall == 0 || (d == self->constraints->cpu && self->layers[d] == 0))
            continue;
        if (self->layers[d] == 0)
            return false;
        double share = shortfall < placer->needs[d] ? (double)shortfall / (double)placer->needs[d] : 1;
        uint32_t count = (uint32_t)(share * self->layers[d]);
        count += count == 0;
        self->layers[d] -= count;
        self->speeds[d] = 0;
        *shed += count;
    }
    return true;
}

tn_status tn__spread(tn__placer *placer, tn__assignment *assignment, uint32_t count, tn_error *error) {
    dealer self = {.constraints = &placer->constraints, .layers = assignment->layers};
    if (!find_peers(&self, placer->constraints.cpu_is_peer && count > assignment->layer_count))
        return TN_OK;
    while (deal(&self, count)) {
        TN_TRY(tn__try(placer, assignment, error));
        count = 0;
        if (!shed_layers(&self, placer, &count))
            break;
        if (count == 0)
            return TN_OK;
    }
    memset(assignment->layers, 0, sizeof assignment->layers);
    return TN_OK;
}
