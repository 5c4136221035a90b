/* The search for an assignment. What is given up first is what costs the least speed:
 *
 *   1. context, down to COMFORTABLE_CONTEXT;
 *   2. experts on the GPUs;
 *   3. whole layers on the GPUs;
 *   4. context, down to SHORT_CONTEXT, if that keeps the CPU's weights packed;
 *   5. those packed weights, so that the CPU computes on the mapped file;
 *   6. the rest of the context, down to the least allowed. */
#include "placement/placer.h"

#define COMFORTABLE_CONTEXT 4096
#define SHORT_CONTEXT 1024
#define CONTEXT_STEP 256

typedef struct search {
    tn__placer *placer;
    const tn__constraints *constraints;
    tn__assignment now;
    uint32_t wanted_layers; /* on the GPUs */
    uint32_t device;        /* the one being filled */
    uint32_t remaining;     /* layers for it and those after it */
    uint32_t fitted_layers; /* that fitted on the GPUs, before a pin forced more */
    bool complete;          /* all that is wanted on the GPUs is there, and fits */
    tn_error *error;
} search;

/* Puts `value` into the assignment, and says whether that fits. */
typedef tn_status (*probe_fn)(search *self, uint32_t value, bool *fits);

/* Leaves the largest value that fits in the assignment, or else `least`. */
static tn_status take_largest(search *self, probe_fn probe, uint32_t least, uint32_t most) {
    bool fits = false;
    TN_TRY(probe(self, most, &fits));
    if (fits)
        return TN_OK;
    while (most - least > 1) {
        uint32_t middle = least + (most - least) / 2;
        TN_TRY(probe(self, middle, &fits));
        *(fits ? &least : &most) = middle;
    }
    return probe(self, least, &fits);
}

static uint32_t next_gpu(const search *self, uint32_t from) {
    while (from < self->constraints->device_count && !self->constraints->devices[from].is_gpu)
        from++;
    return from < self->constraints->device_count ? from : TN_NO_DEVICE;
}

static uint32_t overfull_gpu(const search *self) {
    uint32_t device = next_gpu(self, 0);
    while (device != TN_NO_DEVICE && tn__shortfall(self->placer, device, 0) == 0)
        device = next_gpu(self, device + 1);
    return device;
}

static tn_status gpus_fit(search *self, bool *fits) {
    TN_TRY(tn__try(self->placer, &self->now, self->error));
    *fits = overfull_gpu(self) == TN_NO_DEVICE;
    return TN_OK;
}

static bool host_fits(const search *self, uint64_t wanted_too) {
    return self->constraints->cpu == TN_NO_DEVICE ||
           tn__shortfall(self->placer, self->constraints->cpu, wanted_too) == 0;
}

static tn_status probe_shares(search *self, uint32_t total, bool *fits) {
    double whole = 0, sum = 0;
    for (uint32_t d = 0; d < self->constraints->device_count; d++)
        whole += self->constraints->devices[d].share;
    for (uint32_t d = 0, dealt = 0; d < self->constraints->device_count; dealt += self->now.layers[d++]) {
        sum += self->constraints->devices[d].share;
        self->now.layers[d] = (uint32_t)(total * sum / whole + 0.5) - dealt;
    }
    return gpus_fit(self, fits);
}

/* What this device does not take is parked on the next, whose own turn comes later. */
static tn_status probe_layers(search *self, uint32_t count, bool *fits) {
    uint32_t next = next_gpu(self, self->device + 1);
    self->now.layers[self->device] = count;
    if (next != TN_NO_DEVICE)
        self->now.layers[next] = self->remaining - count;
    TN_TRY(tn__try(self->placer, &self->now, self->error));
    *fits = tn__shortfall(self->placer, self->device, 0) == 0;
    return TN_OK;
}

/* A GPU with no layers is overfull if it is next in line for what another declines. That can go to the CPU instead,
 * but what -ot or -ts send to it cannot. */
static bool bar(search *self, uint32_t device) {
    const tn__constraints *constraints = self->constraints;
    for (uint32_t i = 0; i < constraints->override_count; i++)
        if (constraints->overrides[i].device == device)
            return false;
    if (constraints->cpu == TN_NO_DEVICE || self->now.barred[device] ||
        (constraints->has_shares && constraints->devices[device].share > 0))
        return false;
    return self->now.barred[device] = true;
}

static tn_status fill_by_shares(search *self) {
    for (uint32_t d = next_gpu(self, 0); d != TN_NO_DEVICE; d = next_gpu(self, d + 1)) {
        bool fits;
        TN_TRY(probe_shares(self, self->wanted_layers, &fits));
        if (tn__shortfall(self->placer, d, 0))
            bar(self, d);
    }
    return take_largest(self, probe_shares, 0, self->wanted_layers);
}

/* Filling a later device can add to an earlier one's work memory, which then passes layers on. */
static tn_status fill_in_order(search *self) {
    self->remaining = self->wanted_layers;
    for (self->device = next_gpu(self, 0); self->device != TN_NO_DEVICE;
         self->device = next_gpu(self, self->device + 1)) {
        TN_TRY(take_largest(self, probe_layers, 0, self->remaining));
        self->remaining -= self->now.layers[self->device];
    }
    for (;;) {
        TN_TRY(tn__try(self->placer, &self->now, self->error));
        uint32_t device = overfull_gpu(self);
        if (device == TN_NO_DEVICE || (self->now.layers[device] == 0 && !bar(self, device)))
            return TN_OK;
        if (self->now.layers[device] == 0)
            continue;
        self->now.layers[device]--;
        uint32_t next = next_gpu(self, device + 1);
        if (next != TN_NO_DEVICE && !self->now.barred[next])
            self->now.layers[next]++;
    }
}

static tn_status fill_layers(search *self) {
    memset(self->now.layers, 0, sizeof self->now.layers);
    memset(self->now.barred, 0, sizeof self->now.barred);
    if (!self->constraints->has_shares)
        TN_TRY(tn__spread(self->placer, &self->now, self->wanted_layers, self->error));
    if (tn__dealt_layers(&self->now) == 0)
        TN_TRY(self->constraints->has_shares ? fill_by_shares(self) : fill_in_order(self));
    self->fitted_layers = tn__dealt_layers(&self->now);
    return TN_OK;
}

static tn_status probe_following(search *self, uint32_t count, bool *fits) {
    self->now.following_experts = count;
    return gpus_fit(self, fits);
}

static tn_status probe_spilled(search *self, uint32_t count, bool *fits) {
    self->now.spilled_experts[self->device] = count;
    return gpus_fit(self, fits);
}

/* A token reads all of a layer's dense weights but few of its experts, so the dense ones go first. */
static tn_status fill_dense_then_experts(search *self) {
    self->now.following_experts = 0;
    TN_TRY(fill_layers(self));
    if (self->fitted_layers < self->wanted_layers)
        return TN_OK;
    TN_TRY(take_largest(self, probe_following, 0, self->now.layer_count));
    uint32_t left = self->now.layer_count - self->now.following_experts;
    for (self->device = next_gpu(self, 0); self->device != TN_NO_DEVICE && !self->constraints->has_shares;
         self->device = next_gpu(self, self->device + 1)) {
        TN_TRY(take_largest(self, probe_spilled, 0, self->now.barred[self->device] ? 0 : left));
        left -= self->now.spilled_experts[self->device];
    }
    return TN_OK;
}

/* Layers that are pinned go to the GPUs though they do not fit, so that the shortfall can be told. */
static tn_status force_layers(search *self) {
    bool fits;
    if (self->constraints->has_shares)
        return probe_shares(self, self->wanted_layers, &fits);
    uint32_t last = next_gpu(self, 0);
    while (next_gpu(self, last + 1) != TN_NO_DEVICE)
        last = next_gpu(self, last + 1);
    self->now.barred[last] = false;
    self->now.layers[last] += self->wanted_layers - self->fitted_layers;
    return TN_OK;
}

static tn_status fill_gpus(search *self, uint32_t context_length, uint32_t plan_flags, bool or_less) {
    uint32_t layer_count = self->placer->subject.layer_count;
    self->now = (tn__assignment){.layer_count = layer_count,
                                 .context_length = context_length,
                                 .step_tokens = self->placer->subject.step_tokens,
                                 .plan_flags = plan_flags,
                                 .following_experts = layer_count};
    TN_TRY(fill_layers(self));
    TN_TRY(gpus_fit(self, &self->complete));
    self->complete &= self->fitted_layers == self->wanted_layers;
    if (self->complete || !or_less)
        return TN_OK;
    if (self->constraints->layers_pinned)
        return self->fitted_layers < self->wanted_layers ? force_layers(self) : TN_OK;
    return self->placer->has_experts && self->constraints->cpu != TN_NO_DEVICE ? fill_dense_then_experts(self)
                                                                               : TN_OK;
}

/* Dense layers and layers of experts that are on the GPUs, or dealt to them. */
static uint32_t units_placed(const search *self) {
    uint32_t units = self->fitted_layers + (self->placer->has_experts ? self->now.following_experts : 0);
    for (uint32_t d = 0; d < self->constraints->device_count; d++)
        units += self->now.spilled_experts[d];
    return units;
}

/* Streaming speeds up prompts, but takes room on a GPU from the layers that speed up replies, and on the host it
 * reads the file's pages beside their packed copy. It may cost a tenth of what is on the GPUs, or one layer. */
static tn_status weigh_streaming(search *self, bool or_less) {
    search streaming = *self;
    bool fits;
    TN_TRY(gpus_fit(&streaming, &fits));
    fits &= host_fits(self, self->placer->streamed_bytes) || !host_fits(self, 0);
    TN_TRY(fill_gpus(self, self->now.context_length, 0, or_less));
    uint32_t without = units_placed(self), allowance = without / 10 + (without < 10);
    if (fits && (streaming.complete || (!self->complete && units_placed(&streaming) + allowance >= without)))
        *self = streaming;
    return TN_OK;
}

/* Without `or_less`, nothing is given up, and only `complete` is of interest. */
static tn_status solve(search *self, uint32_t context_length, bool or_less) {
    /* Streaming would compute a product on one device in large steps, and on another in small ones. */
    bool streams = !(self->constraints->flags & (TN_CONTEXT_NO_STREAMING | TN_CONTEXT_DETERMINISTIC)) &&
                   next_gpu(self, 0) != TN_NO_DEVICE;
    TN_TRY(fill_gpus(self, context_length, streams ? TN_PLAN_STREAM : 0, or_less));
    if (streams && (!self->complete || !host_fits(self, self->placer->streamed_bytes)))
        TN_TRY(weigh_streaming(self, or_less));
    TN_TRY(tn__try(self->placer, &self->now, self->error));
    if (or_less && !host_fits(self, 0))
        self->now.plan_flags |= TN_PLAN_IN_PLACE;
    return tn__try(self->placer, &self->now, self->error);
}

static uint32_t length_of(const search *self, uint32_t steps) {
    const tn__subject *subject = &self->placer->subject;
    uint32_t length = steps * CONTEXT_STEP;
    return length > subject->most_context    ? subject->most_context
           : length < subject->least_context ? subject->least_context
                                             : length;
}

/* Mapped weights need no memory of their own, but are quick only while there is room for their pages. */
static bool is_comfortable(const search *self) {
    return overfull_gpu(self) == TN_NO_DEVICE &&
           host_fits(self, self->placer->mapped_bytes + self->placer->streamed_bytes);
}

static tn_status probe_whole(search *self, uint32_t steps, bool *fits) {
    TN_TRY(solve(self, length_of(self, steps), false));
    *fits = self->complete && is_comfortable(self);
    return TN_OK;
}

static tn_status probe_longer(search *self, uint32_t steps, bool *fits) {
    self->now.context_length = length_of(self, steps);
    TN_TRY(tn__try(self->placer, &self->now, self->error));
    *fits = is_comfortable(self);
    return TN_OK;
}

static tn_status probe_at_all(search *self, uint32_t steps, bool *fits) {
    TN_TRY(solve(self, length_of(self, steps), true));
    *fits = overfull_gpu(self) == TN_NO_DEVICE && host_fits(self, 0);
    return TN_OK;
}

static tn_status probe_packed(search *self, uint32_t steps, bool *fits) {
    TN_TRY(probe_at_all(self, steps, fits));
    *fits &= !(self->now.plan_flags & TN_PLAN_IN_PLACE);
    return TN_OK;
}

static tn_status choose(search *self) {
    uint32_t most = (self->placer->subject.most_context + CONTEXT_STEP - 1) / CONTEXT_STEP;
    uint32_t comfortable = COMFORTABLE_CONTEXT / CONTEXT_STEP < most ? COMFORTABLE_CONTEXT / CONTEXT_STEP : most;
    bool fits, fixed = length_of(self, 0) == length_of(self, most);
    TN_TRY(probe_whole(self, most, &fits));
    if (fits)
        return TN_OK;
    if (fixed)
        return probe_at_all(self, most, &fits);
    TN_TRY(probe_whole(self, comfortable, &fits));
    if (fits)
        return take_largest(self, probe_whole, comfortable, most);
    uint32_t shortest = SHORT_CONTEXT / CONTEXT_STEP < most ? SHORT_CONTEXT / CONTEXT_STEP : most;
    bool packed;
    TN_TRY(probe_packed(self, shortest, &packed));
    TN_TRY((packed ? probe_packed : probe_at_all)(self, comfortable, &fits));
    if (packed && !fits)
        return take_largest(self, probe_packed, shortest, comfortable);
    return fits ? take_largest(self, probe_longer, comfortable, most)
                : take_largest(self, probe_at_all, 0, comfortable);
}

/* Work memory grows with the size of a step, and no choice of layers shrinks it. */
static tn_status choose_with_steps(search *self) {
    tn__subject *subject = &self->placer->subject;
    uint32_t asked = subject->step_tokens;
    const char *culprit = NULL;
    for (bool again = true; again;) {
        TN_TRY(choose(self));
        again = false;
        tn_plan_usage usage = {.size = sizeof usage};
        for (uint32_t d = 0; !again && tn_plan_get_usage(self->placer->plan, d, &usage, NULL) == TN_OK; d++)
            again = usage.oversized && subject->step_tokens > 1;
        if (again) {
            subject->step_tokens /= 2;
            culprit = tn_device_name(usage.device);
        }
    }
    if (culprit)
        tn_registry_log(self->placer->registry, TN_LOG_WARNING,
                        "-ub is lowered from %u to %u, to fit the largest buffer of %s", asked,
                        subject->step_tokens, culprit);
    return TN_OK;
}

static uint32_t count_parts(const tn__placer *placer) {
    tn_plan_node last = {.size = sizeof last};
    tn_plan_get_node(placer->plan, 0, placer->graphs[0]->node_count - 1, &last, NULL);
    return last.part + 1;
}

/* A GPU that has all else and room to spare gets the tables of embeddings too. A step then wakes no thread of the
 * CPU, and uploads ids in place of rows. */
static tn_status offer_tables(search *self) {
    uint32_t first = next_gpu(self, 0);
    if (first == TN_NO_DEVICE || self->now.layers[first] <= self->now.layer_count || count_parts(self->placer) == 1)
        return TN_OK;
    bool fits;
    self->now.tables_follow = true;
    TN_TRY(gpus_fit(self, &fits));
    self->now.tables_follow = fits && host_fits(self, 0) && count_parts(self->placer) == 1;
    return tn__try(self->placer, &self->now, self->error);
}

static tn_status check_overrides(const tn__placer *placer, tn_error *error) {
    const tn_graph *graph = placer->graphs[0];
    for (uint32_t i = 0; i < placer->constraints.override_count; i++) {
        tn_value_id id = 0;
        while (id < graph->value_count &&
               (tn_graph_value(graph, id)->kind != TN_VALUE_WEIGHT ||
                !tn__override_matches(&placer->constraints, i, graph->names + tn_graph_value(graph, id)->name)))
            id++;
        if (id == graph->value_count)
            return TN_FAIL(error, TN_ERROR_NOT_FOUND,
                           "-ot: \"%s\" matches no weight; they have GGUF's names, such as "
                           "blk.0.ffn_up.weight, and a tied output is token_embd.weight",
                           placer->constraints.overrides[i].text);
    }
    return TN_OK;
}

tn_status tn__fit(tn__placer *placer, tn_error *error) {
    const tn__constraints *constraints = &placer->constraints;
    search self = {.placer = placer, .constraints = constraints, .error = error};
    uint32_t all = placer->subject.layer_count + 1;
    if (next_gpu(&self, 0) != TN_NO_DEVICE || constraints->has_shares)
        self.wanted_layers =
            constraints->gpu_layers < all && constraints->cpu != TN_NO_DEVICE ? constraints->gpu_layers : all;

    tn__placer_forget(placer);
    TN_TRY(tn__read_budgets(placer, error));
    TN_TRY(choose_with_steps(&self));
    TN_TRY(offer_tables(&self));
    TN_TRY(check_overrides(placer, error));
    for (uint32_t d = 0; d < constraints->device_count; d++)
        if (tn__shortfall(placer, d, 0))
            return tn__refuse_shortfall(placer, d, self.fitted_layers, error);
    if (constraints->flags & TN_CONTEXT_REQUIRE_GPU)
        TN_TRY(tn__require_gpu(placer, self.wanted_layers, error));
    tn__report_fit(placer);
    return TN_OK;
}
