/* Cutting a placed graph into parts. A value that crosses a cut becomes an output of the part that makes it and an
 * input of the parts that read it. It travels to a device at most once, and has room in that device's exchange
 * buffer until its last reader there. Between two plugins it goes through the host's staging memory.
 *
 * The small values that enter or leave a part lie side by side, and travel as one bundle. Only the last of them is
 * cut to a run's counts, so the largest that enters goes there. That may be a table of integers of any size. Small
 * outputs that one node makes together, such as the best tokens and their logits, go to the caller as a bundle too.
 *
 * Room is leased in units of parts. Within a run, a part starts only when the parts before it on other devices have
 * ended, but those of one stage are all submitted at once. So room that the host or another device could overwrite
 * is held to the end of its reader's stage. */
#include <tenon/lease.h>

#include "core/shapes.h"
#include "scheduler/internal.h"

#define LARGEST_BUNDLED (64u << 10)

/* What is known of one value of the whole graph. */
typedef struct trail {
    uint32_t port;
    uint32_t maker;     /* the device whose node makes it */
    uint32_t last_read; /* the last node that reads it */
    bool paired;        /* its node has other results */
    bool staged;        /* read on a device that cannot copy from its maker */
    tn__spot staging;
    uint32_t part;     /* the number, from 1, of the last part that took it in */
    tn_value_id local; /* its id there */
} trail;

/* `whole` moves all of it, once it has a value. */
typedef struct bundle {
    tn__spot device, host;
    tn__move whole;
} bundle;

typedef struct splitter {
    tn_plan *plan;
    tn__route *route;
    trail *trails;
    tn__spot *spots;   /* [value][device]; a port until the value is there */
    tn__array *leases; /* of each exchange buffer, then of the staging memory */
    tn__part *part;    /* being made */
    uint32_t index;
    bundle incoming, outgoing, results;
    tn_value_id largest; /* the last of the incoming bundle */
    bool failed;         /* for want of memory */
} splitter;

static bool are_peers(const tn_plan *plan, uint32_t a, uint32_t b) {
    const tn__candidate *plugin = plan->stations[a].link.device->plugin;
    return a == b || (plugin == plan->stations[b].link.device->plugin && plugin->table.copy);
}

static void find_trails(splitter *self) {
    const tn_graph *graph = self->route->graph;
    uint32_t port_count = 0;
    for (tn_value_id id = 0; id < graph->value_count; id++) {
        tn_value_kind kind = tn_graph_value(graph, id)->kind;
        bool is_port = kind == TN_VALUE_INPUT || kind == TN_VALUE_OUTPUT;
        self->trails[id] = (trail){.port = is_port ? port_count++ : TN__NONE, .maker = TN__NONE};
    }
    for (uint32_t n = 0; n < graph->node_count; n++) {
        const tn_node *node = tn_graph_node(graph, n);
        uint32_t device = self->route->placements[n].device;
        for (uint32_t i = 0; i < tn_node_operand_count(node); i++) {
            if (tn_node_operand(graph, node, i) == TN_NO_VALUE)
                continue;
            trail *value = &self->trails[tn_node_operand(graph, node, i)];
            if (i >= node->input_count) {
                value->maker = device;
                value->paired = node->result_count > 1;
            }
            value->last_read = n;
            value->staged |= value->maker != TN__NONE && !are_peers(self->plan, value->maker, device);
        }
    }
}

static tn__array *leases_of(splitter *self, const tn__spot *spot) {
    return &self->leases[spot->kind == TN__IN_STAGING ? self->plan->device_count : spot->index];
}

/* NULL if the spot is not leased. */
static tn_lease *lease_of(splitter *self, const tn__spot *spot) {
    bool leased = spot->kind == TN__IN_STAGING || spot->kind == TN__IN_EXCHANGE;
    return leased && !self->failed ? (tn_lease *)leases_of(self, spot)->items + spot->lease : NULL;
}

static void hold(splitter *self, const tn__spot *spot, uint32_t until) {
    tn_lease *lease = lease_of(self, spot);
    if (lease && lease->last < until)
        lease->last = until;
}

/* An empty lease, on the part's device or on the host. */
static tn__spot open_lease(splitter *self, bool on_host) {
    tn__spot spot = {.kind = on_host ? TN__IN_STAGING : TN__IN_EXCHANGE, .index = self->part->device};
    tn_lease lease = {.first = self->index, .last = on_host ? self->part->stage_end : self->index};
    spot.lease = leases_of(self, &spot)->count;
    self->failed |= !TN__PUSH(leases_of(self, &spot), &lease);
    return spot;
}

/* Makes room for the value at the end of a lease. */
static tn__spot append(splitter *self, tn__spot spot, const tn_value *value) {
    tn_lease *lease = lease_of(self, &spot);
    if (lease) {
        spot.offset = tn_round_up(lease->bytes, TN_BUFFER_ALIGNMENT);
        lease->bytes = spot.offset + tn_value_bytes(value, NULL);
    }
    return spot;
}

static void add_move(splitter *self, tn__array *moves, tn__spot from, tn__spot to, const tn_value *value) {
    self->failed |= !TN__PUSH(moves, (&(tn__move){from, to, value, 0, false}));
}

/* Gives the value's spot on the device, and in `host` its twin in staging memory. */
static tn__spot add_to_bundle(splitter *self, bundle *all, const tn_value *value, tn__spot *host) {
    tn__spot device = append(self, all->device, value);
    *host = append(self, all->host, value);
    all->whole.value = value;
    all->whole.lead = device.offset;
    return device;
}

static tn__spot *spot_of(const splitter *self, tn_value_id id, uint32_t device) {
    return &self->spots[(size_t)id * self->plan->device_count + device];
}

static bool joins_bundle(const splitter *self, tn_value_id id) {
    const tn_value *value = tn_graph_value(self->route->graph, id);
    uint32_t maker = self->trails[id].maker;
    return id == self->largest || (tn_value_bytes(value, NULL) <= LARGEST_BUNDLED &&
                                   (maker == TN__NONE || !are_peers(self->plan, maker, self->part->device)));
}

static void bring(splitter *self, tn_value_id id) {
    const tn_value *value = tn_graph_value(self->route->graph, id);
    const trail *known = &self->trails[id];
    tn__part *part = self->part;
    tn__spot from = {.kind = TN__AT_PORT, .index = known->port}, there, to;
    if (known->maker != TN__NONE)
        from =
            are_peers(self->plan, known->maker, part->device) ? *spot_of(self, id, known->maker) : known->staging;
    hold(self, &from, part->stage_end);
    if (joins_bundle(self, id))
        there = add_to_bundle(self, &self->incoming, value, &to);
    else
        there = to = append(self, open_lease(self, false), value);
    add_move(self, &part->before, from, to, value);
    *spot_of(self, id, part->device) = there;
}

static tn__spot send(splitter *self, tn_value_id id) {
    const tn_value *value = tn_graph_value(self->route->graph, id);
    trail *known = &self->trails[id];
    const tn_value *earlier = self->results.whole.value;
    tn__spot here, host, port = {.kind = TN__AT_PORT, .index = known->port};
    if (known->port != TN__NONE && known->paired && !known->staged &&
        tn_value_bytes(value, NULL) <= LARGEST_BUNDLED && (!earlier || earlier->symbol == value->symbol)) {
        here = add_to_bundle(self, &self->results, value, &host);
        hold(self, &host, self->route->part_count - 1);
        add_move(self, &self->route->deliveries, host, port, value);
        return here;
    }
    if (known->staged && tn_value_bytes(value, NULL) <= LARGEST_BUNDLED) {
        here = add_to_bundle(self, &self->outgoing, value, &known->staging);
    } else {
        here = append(self, open_lease(self, false), value);
        if (known->staged) {
            known->staging = append(self, open_lease(self, true), value);
            add_move(self, &self->part->after, here, known->staging, value);
        }
    }
    if (known->port != TN__NONE)
        add_move(self, &self->part->after, here, port, value);
    return here;
}

static tn_value_id add_value(splitter *self, const tn_value *value, tn__spot spot) {
    tn_value_id local = tn__draft_add_value(self->part->draft, value, self->route->graph->names + value->name);
    self->failed |= local == TN_NO_VALUE || !TN__PUSH(&self->part->spots, &spot);
    return local;
}

static tn_value_id stream_in(splitter *self, tn_value_id id) {
    const tn_value *weight = tn_graph_value(self->route->graph, id);
    tn__station *station = &self->plan->stations[self->part->device];
    tn__spot spot = {.kind = TN__IN_STREAM, .index = self->part->device};
    add_move(self, &self->part->before, (tn__spot){.kind = TN__IN_FILE, .index = self->route->residents[id]}, spot,
             weight);
    if (tn_value_bytes(weight, NULL) > station->stream_bytes)
        station->stream_bytes = tn_value_bytes(weight, NULL);
    tn_value input = *weight;
    input.kind = TN_VALUE_INPUT;
    return add_value(self, &input, spot);
}

/* Gives the value's id in the part, adding it if need be. */
static tn_value_id take_in(splitter *self, tn_value_id id, bool made_here) {
    tn__part *part = self->part;
    trail *known = &self->trails[id];
    if (known->part == self->index + 1)
        return known->local;
    tn_value value = *tn_graph_value(self->route->graph, id);
    tn__spot *spot = spot_of(self, id, part->device);
    uint32_t resident = self->route->residents[id];
    if (resident != TN__NONE) {
        *spot =
            (tn__spot){.kind = TN__IN_COPY, .index = tn__resident_at(self->plan, resident)->copies[part->device]};
        value.layout = tn__copy_at(self->plan, spot->index)->layout;
    } else if (!made_here || known->port != TN__NONE || known->last_read >= part->end_node) {
        value.kind = made_here ? TN_VALUE_OUTPUT : TN_VALUE_INPUT;
        if (made_here)
            *spot = send(self, id);
        hold(self, spot, self->index);
    }
    if (value.kind == TN_VALUE_STATE) {
        self->route->state_parts[resident] = self->index + 1;
        self->failed |= !TN__PUSH(&part->states, &resident);
    }
    known->part = self->index + 1;
    return known->local = add_value(self, &value, *spot);
}

/* Whether it is an operand that has yet to come to the part's device. */
static bool is_missing(const splitter *self, tn_value_id id) {
    return id != TN_NO_VALUE && self->route->residents[id] == TN__NONE &&
           self->trails[id].maker != self->part->device &&
           spot_of(self, id, self->part->device)->kind != TN__IN_EXCHANGE;
}

/* Brings all that the part lacks, keeping back the largest of the bundle until the end. */
static void bring_inputs(splitter *self) {
    const tn_graph *graph = self->route->graph;
    uint64_t most = 0;
    self->largest = TN_NO_VALUE;
    for (uint32_t n = self->part->first_node; n < self->part->end_node; n++) {
        const tn_node *node = tn_graph_node(graph, n);
        for (uint32_t i = 0; i < node->input_count; i++) {
            tn_value_id id = tn_node_input(graph, node, i), now = id;
            if (!is_missing(self, id) || id == self->largest)
                continue;
            const tn_value *value = tn_graph_value(graph, id);
            bool is_table = value->kind == TN_VALUE_INPUT && tn_type_is_integer(value->type);
            if (tn_value_bytes(value, NULL) > most && (is_table || joins_bundle(self, id))) {
                most = tn_value_bytes(value, NULL);
                now = self->largest;
                self->largest = id;
            }
            if (now != TN_NO_VALUE)
                bring(self, now);
        }
    }
    if (self->largest != TN_NO_VALUE)
        bring(self, self->largest);
}

static void close_bundle(splitter *self, tn__array *moves, const bundle *all, bool leaves) {
    tn__move whole = all->whole;
    whole.from = leaves ? all->device : all->host;
    whole.to = leaves ? all->host : all->device;
    self->failed |= whole.value && !TN__PUSH(moves, &whole);
}

static void fill_part(splitter *self) {
    const tn_graph *graph = self->route->graph;
    tn__part *part = self->part;
    self->incoming = (bundle){.device = open_lease(self, false), .host = open_lease(self, true)};
    self->outgoing = (bundle){.device = open_lease(self, false), .host = open_lease(self, true)};
    self->results =
        (bundle){.device = open_lease(self, false), .host = open_lease(self, true), .whole.alike = true};
    bring_inputs(self);
    for (uint32_t n = part->first_node; n < part->end_node && !self->failed; n++) {
        const tn_node *node = tn_graph_node(graph, n);
        tn_value_id operands[TN__MAX_OPERANDS];
        for (uint32_t i = 0; i < tn_node_operand_count(node); i++) {
            tn_value_id id = tn_node_operand(graph, node, i);
            operands[i] = id == TN_NO_VALUE                    ? id
                          : tn__is_streamed(self->route, n, i) ? stream_in(self, id)
                                                               : take_in(self, id, i >= node->input_count);
        }
        self->failed |= !tn__draft_add_node(
            part->draft, *node, operands, node->attribute_count ? graph->attributes + node->first_attribute : NULL);
    }
    close_bundle(self, &part->before, &self->incoming, false);
    close_bundle(self, &part->after, &self->outgoing, true);
    close_bundle(self, &part->after, &self->results, true);
}

/* A part ends where the device changes, and before a second streamed weight. */
static tn_status cut(tn__route *route, tn_error *error) {
    uint32_t count = 0;
    bool streams = false;
    for (uint32_t n = 0; n < route->graph->node_count; n++) {
        tn__placement *placement = &route->placements[n];
        bool streamed = placement->cause == TN_CAUSE_STREAMED;
        bool begins = n == 0 || placement->device != placement[-1].device || (streams && streamed);
        streams = streamed || (streams && !begins);
        count += begins;
        placement->part = count - 1;
    }
    if (!(route->parts = tn__zeroed(count, sizeof *route->parts)))
        return TN_FAIL_MEMORY(error);
    route->part_count = count;
    for (uint32_t n = route->graph->node_count; n-- > 0;) {
        uint32_t index = route->placements[n].part;
        tn__part *part = &route->parts[index];
        part->device = route->placements[n].device;
        part->first_node = n;
        part->end_node = part->end_node ? part->end_node : n + 1;
        part->stage_end = index + 1 < count && part[1].device == part->device ? part[1].stage_end : index;
    }
    return TN_OK;
}

static void resolve(splitter *self, tn__spot *spot) {
    const tn_lease *lease = lease_of(self, spot);
    spot->offset += lease ? lease->offset : 0;
}

static void resolve_moves(splitter *self, const tn__array *moves, uint64_t *streamed_bytes) {
    for (uint32_t i = 0; i < moves->count; i++) {
        tn__move *move = (tn__move *)moves->items + i;
        resolve(self, &move->from);
        resolve(self, &move->to);
        if (move->to.kind == TN__IN_STREAM)
            streamed_bytes[move->to.index] += tn_value_bytes(move->value, NULL);
    }
}

static void raise_to(uint64_t *most, uint64_t value) {
    *most = value > *most ? value : *most;
}

static tn_status assign_room(splitter *self, tn_error *error) {
    tn_plan *plan = self->plan;
    uint64_t bytes = 0, streamed_bytes[TN_MAX_DEVICES] = {0};
    for (uint32_t d = 0; d <= plan->device_count; d++) {
        const tn__array *leases = &self->leases[d];
        TN_TRY(tn_lease_place(leases->items, leases->count, &bytes, error));
        raise_to(d < plan->device_count ? &plan->stations[d].exchange_bytes : &plan->staging_bytes, bytes);
    }
    for (uint32_t p = 0; p < self->route->part_count; p++) {
        const tn__part *part = &self->route->parts[p];
        for (uint32_t i = 0; i < part->spots.count; i++)
            resolve(self, (tn__spot *)part->spots.items + i);
        resolve_moves(self, &part->before, streamed_bytes);
        resolve_moves(self, &part->after, streamed_bytes);
        raise_to(&plan->stations[part->device].usage.streamed_bytes, streamed_bytes[part->device]);
    }
    resolve_moves(self, &self->route->deliveries, streamed_bytes);
    return TN_OK;
}

static tn_status make_parts(splitter *self, tn_error *error) {
    tn__route *route = self->route;
    find_trails(self);
    TN_TRY(cut(route, error));
    for (; self->index < route->part_count; self->index++) {
        tn__part *part = self->part = &route->parts[self->index];
        tn__station *station = &self->plan->stations[part->device];
        if ((part->draft = tn__draft_create(route->graph->bounds, route->graph->symbol_count)))
            fill_part(self);
        if (!part->draft || self->failed)
            return TN_FAIL_MEMORY(error);
        uint64_t scratch_bytes = 0;
        TN_TRY(tn__call_compile(&station->link, &part->draft->graph, &part->program, &scratch_bytes, error));
        raise_to(&station->scratch_bytes, scratch_bytes);
    }
    return assign_room(self, error);
}

tn_status tn__split(tn_plan *plan, tn__route *route, tn_error *error) {
    size_t value_count = route->graph->value_count;
    splitter self = {.plan = plan,
                     .route = route,
                     .leases = tn__zeroed(plan->device_count + 1, sizeof *self.leases),
                     .trails = tn__zeroed(value_count, sizeof *self.trails),
                     .spots = tn__zeroed(value_count * plan->device_count, sizeof *self.spots)};
    route->state_parts = tn__zeroed(plan->residents.count, sizeof *route->state_parts);
    tn_status status = self.leases && self.trails && self.spots && route->state_parts ? make_parts(&self, error)
                                                                                      : TN_FAIL_MEMORY(error);
    for (size_t i = 0; self.leases && i <= plan->device_count; i++)
        free(self.leases[i].items);
    free(self.leases);
    free(self.trails);
    free(self.spots);
    return status;
}
