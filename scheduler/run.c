/* Replaying a plan. Several runs are in flight, each in a lane, and this one thread keeps the devices fed: it
 * submits all that can start on asynchronous devices, and only then does a part of a device that computes on this
 * thread. */
#include <time.h>

#include "scheduler/internal.h"

/* How long to wait on one lane before looking at the others again: this, and a little more each time that
 * nothing has come of it, so that a long wait costs few wakings and ends only a small share of it late. */
#define GLANCE_NS 100000
#define LONGEST_GLANCE_NS 2000000

static uint64_t now_ns(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (uint64_t)now.tv_sec * 1000000000u + (uint64_t)now.tv_nsec;
}

static const tn__route *route_of(const tn_plan *plan, const tn__lane *lane) {
    return &plan->routes[lane->run.graph];
}

/* NULL for a spot on a device. */
static uint8_t *host_address(const tn_plan *plan, const tn__lane *lane, const tn__spot *spot) {
    if (spot->kind == TN__IN_FILE)
        return (uint8_t *)tn__resident_at(plan, spot->index)->source->mapping;
    return spot->kind == TN__AT_PORT      ? lane->run.data[spot->index]
           : spot->kind == TN__IN_STAGING ? lane->staging + spot->offset
                                          : NULL;
}

static void record(const tn_plan *plan, tn__lane *lane, const tn__part *part, const char *action, uint64_t bytes,
                   uint64_t begin) {
    if (!plan->options.trace)
        return;
    const tn__link *link = &plan->stations[part->device].link;
    const tn_graph *graph = route_of(plan, lane)->graph;
    tn_trace_event event = {.size = sizeof event,
                            .graph = lane->run.graph,
                            .device = link->device,
                            .action = action,
                            .first = tn__node_subject(graph, tn_graph_node(graph, part->first_node)),
                            .bytes = bytes,
                            .begin = begin,
                            .end = now_ns()};
    lane->records[lane->record_count++] = (tn__record){event, link->last, part->device};
}

static tn_status submit_move(tn_plan *plan, tn__lane *lane, const tn__part *part, const tn__move *move,
                             tn_error *error) {
    tn__station *station = &plan->stations[part->device];
    uint32_t index = (uint32_t)(lane - plan->lanes);
    uint64_t bytes = move->lead + tn_value_bytes(move->value, lane->run.counts),
             begin = plan->options.trace ? now_ns() : 0;
    uint8_t *from = host_address(plan, lane, &move->from), *to = host_address(plan, lane, &move->to);
    tn_buffer *source = tn__buffer_at(plan, &move->from, index), *target = tn__buffer_at(plan, &move->to, index);
    if (bytes == (move->alike ? move->lead : 0) || (!to && !target))
        return TN_OK;
    if (!from && !source)
        return TN_FAIL(error, TN_ERROR_INVALID, "there is no data for input %u", move->from.index);
    if (from && to) {
        memcpy(to, from, bytes);
        return TN_OK;
    }
    TN_TRY(tn__blame(station, from ? tn__call_upload(&station->link, target, move->to.offset, from, bytes, error)
                              : to ? tn__call_download(&station->link, to, source, move->from.offset, bytes, error)
                                   : tn__call_copy(&station->link, target, move->to.offset, source,
                                                   move->from.offset, bytes, error)));
    record(plan, lane, part, from ? "upload" : to ? "download" : "copy", bytes, begin);
    return TN_OK;
}

static tn_status submit_part(tn_plan *plan, tn__lane *lane, tn_error *error) {
    const tn__part *part = &route_of(plan, lane)->parts[lane->next_part++];
    tn__station *station = &plan->stations[part->device];
    for (uint32_t i = 0; i < part->before.count; i++)
        TN_TRY(submit_move(plan, lane, part, (const tn__move *)part->before.items + i, error));
    uint64_t begin = plan->options.trace ? now_ns() : 0;
    TN_TRY(tn__blame(station,
                     tn__call_run(&station->link, part->instances[lane - plan->lanes], lane->run.counts, error)));
    record(plan, lane, part, "run", 0, begin);
    for (uint32_t i = 0; i < part->after.count; i++)
        TN_TRY(submit_move(plan, lane, part, (const tn__move *)part->after.items + i, error));
    lane->ticket = station->link.last;
    return TN_OK;
}

/* Clears the lane's ticket if its work ends in time. */
static tn_status await(tn_plan *plan, tn__lane *lane, uint64_t timeout_ns, tn_error *error) {
    if (lane->ticket == 0)
        return TN_OK;
    tn__station *station = &plan->stations[route_of(plan, lane)->parts[lane->next_part - 1].device];
    tn_error reason;
    tn_status status = tn__call_wait(&station->link, lane->ticket, timeout_ns, &reason);
    if (status == TN_OK)
        lane->ticket = 0;
    if (status == TN_OK || (status == TN_ERROR_TIMEOUT && timeout_ns != TN_FOREVER))
        return TN_OK;
    return TN_FAIL(error, tn__blame(station, status), "%s", reason.message);
}

/* The runs in flight are those numbered from `oldest` to `next`. */
typedef struct flight {
    tn_plan *plan;
    uint32_t oldest, next;
    uint64_t waited_ns; /* since a part was last submitted */
} flight;

static tn__lane *lane_of(const flight *self, uint32_t run) {
    /* NOLINTNEXTLINE(clang-analyzer-core.DivideZero): a plan has a lane */
    return &self->plan->lanes[run % self->plan->lane_count];
}

/* The run's next part, if its inputs are ready and the older runs have submitted all their work on its states. */
static const tn__part *ready_part(const flight *self, uint32_t run) {
    const tn__lane *lane = lane_of(self, run);
    const tn__route *route = route_of(self->plan, lane);
    if (lane->next_part == route->part_count)
        return NULL;
    const tn__part *part = &route->parts[lane->next_part];
    if (lane->ticket && part[-1].device != part->device)
        return NULL;
    for (uint32_t earlier = self->oldest; earlier < run; earlier++) {
        const tn__lane *other = lane_of(self, earlier);
        for (uint32_t i = 0; i < part->states.count; i++)
            if (other->next_part <
                route_of(self->plan, other)->state_parts[((const uint32_t *)part->states.items)[i]])
                return NULL;
    }
    return part;
}

static tn_status submit_next(flight *self, uint32_t run, tn_error *error) {
    self->waited_ns = 0;
    return submit_part(self->plan, lane_of(self, run), error);
}

static bool is_asynchronous(const tn_plan *plan, const tn__part *part) {
    return plan->stations[part->device].link.device->plugin->table.wait != NULL;
}

static void report(const tn_plan *plan, tn__lane *lane) {
    for (tn__record *next = lane->records; next < lane->records + lane->record_count; next++) {
        if (next->ticket &&
            !tn__call_time(&plan->stations[next->device].link, next->ticket, &next->event.begin, &next->event.end))
            next->event.end = now_ns();
        plan->options.trace(plan->options.user, &next->event);
    }
}

/* Does something, or waits until something may be done. */
static tn_status advance(flight *self, tn_error *error) {
    tn_plan *plan = self->plan;
    const tn__part *part;
    for (uint32_t run = self->oldest; run < self->next; run++) {
        TN_TRY(await(plan, lane_of(self, run), 0, error));
        while ((part = ready_part(self, run)) && is_asynchronous(plan, part))
            TN_TRY(submit_next(self, run, error));
    }
    tn__lane *first = lane_of(self, self->oldest);
    if (first->ticket == 0 && first->next_part == route_of(plan, first)->part_count) {
        const tn__array *deliveries = &route_of(plan, first)->deliveries;
        for (uint32_t i = 0; i < deliveries->count; i++)
            TN_TRY(submit_move(plan, first, route_of(plan, first)->parts, (const tn__move *)deliveries->items + i,
                               error));
        report(plan, first);
        self->oldest++;
        return TN_OK;
    }
    /* The youngest goes first, since what it makes lets another device start. */
    for (uint32_t run = self->next; run-- > self->oldest;)
        if (ready_part(self, run))
            return submit_next(self, run, error);
    uint64_t glance = GLANCE_NS + self->waited_ns / 64;
    self->waited_ns += glance = glance < LONGEST_GLANCE_NS ? glance : LONGEST_GLANCE_NS;
    return await(plan, first, self->next - self->oldest > 1 ? glance : TN_FOREVER, error);
}

static tn_run run_at(const tn_run *runs, uint32_t index) {
    tn_run run = {.size = sizeof run};
    tn_copy_sized(&run, (const char *)runs + (size_t)index * runs->size);
    return run;
}

static tn_status check_run(const tn_plan *plan, const void *given, tn_error *error) {
    tn_run run = {.size = sizeof run};
    TN_TRY(tn__accept_sized(&run, given, "tn_run", error));
    const tn_graph *graph = tn_plan_graph(plan, run.graph);
    if (!graph)
        return TN_FAIL(error, TN_ERROR_INVALID, "the plan has no graph %u", run.graph);
    for (uint32_t i = 0; i < graph->symbol_count; i++)
        if (run.counts[i] > graph->bounds[i])
            return TN_FAIL(error, TN_ERROR_INVALID, "symbol %u is %u, past its bound of %u", i, run.counts[i],
                           graph->bounds[i]);
    return TN_OK;
}

tn_status tn_plan_run(tn_plan *plan, const tn_run *runs, uint32_t run_count, tn_error *error) {
    if (!plan->loaded)
        return TN_FAIL(error, TN_ERROR_INVALID, "the plan is not loaded; tn_plan_load() must succeed first");
    for (uint32_t d = 0; d < plan->device_count; d++)
        plan->stations[d].usage.failure = TN_OK;
    for (uint32_t i = 0; i < run_count; i++)
        TN_TRY(check_run(plan, (const char *)runs + (size_t)i * runs->size, error));

    flight self = {.plan = plan};
    tn_status status = TN_OK;
    while (self.oldest < run_count && status == TN_OK) {
        for (; self.next < run_count && self.next - self.oldest < plan->lane_count; self.next++) {
            tn__lane *lane = lane_of(&self, self.next);
            *lane = (tn__lane){.staging = lane->staging, .records = lane->records, .run = run_at(runs, self.next)};
        }
        status = advance(&self, error);
    }
    /* After a failure, work in flight may still hold the caller's memory. */
    for (uint32_t d = 0; d < plan->device_count; d++) {
        tn__station *station = &plan->stations[d];
        if (status != TN_OK)
            tn__blame(station, tn__call_wait(&station->link, station->link.last, TN_FOREVER, NULL));
        station->link.last = 0;
    }
    return status;
}
