/* Cutting a placed graph into parts. A value that crosses a cut becomes an output of the part that makes it and an
 * input of the parts that read it. It has one place in the exchange buffer of each device that sees it, and so
 * travels to a device at most once. */
#include "core/shapes.h"
#include "scheduler/internal.h"

#define NOWHERE UINT64_MAX

/* What is known of one value of the whole graph. */
typedef struct trail {
    uint32_t port;
    uint32_t maker;     /* the device whose node makes it */
    uint32_t last_read; /* the last node that reads it */
    bool travels;       /* read on another device than its maker */
    uint64_t staging;
    uint32_t part;     /* the number, from 1, of the last part that took it in */
    tn_value_id local; /* its id there */
} trail;

typedef struct splitter {
    tn_plan *plan;
    tn__route *route;
    trail *trails;
    uint64_t *offsets; /* [value][device]: in the exchange buffer, or NOWHERE */
    uint64_t exchange_used[TN_MAX_DEVICES];
    uint64_t staging_used;
} splitter;

static uint64_t take(uint64_t *used, uint64_t *most, const tn_value *value) {
    uint64_t offset = *used;
    *used += (tn_value_bytes(value, NULL) + TN_BUFFER_ALIGNMENT - 1) / TN_BUFFER_ALIGNMENT * TN_BUFFER_ALIGNMENT;
    if (*used > *most)
        *most = *used;
    return offset;
}

static void trace(splitter *self) {
    const tn_graph *graph = self->route->graph;
    uint32_t port_count = 0;
    for (tn_value_id id = 0; id < graph->value_count; id++) {
        tn_value_kind kind = tn_graph_value(graph, id)->kind;
        bool is_port = kind == TN_VALUE_INPUT || kind == TN_VALUE_OUTPUT;
        self->trails[id] = (trail){.port = is_port ? port_count++ : TN__NONE, .maker = TN__NONE};
    }
    for (uint32_t n = 0; n < graph->node_count; n++) {
        const tn_node *node = tn_graph_node(graph, n);
        for (uint32_t i = 0; i < tn_node_operand_count(node); i++) {
            tn_value_id id = tn_node_operand(graph, node, i);
            if (id == TN_NO_VALUE)
                continue;
            trail *value = &self->trails[id];
            if (i >= node->input_count)
                value->maker = self->route->devices[n];
            value->last_read = n;
            value->travels |= value->maker != TN__NONE && value->maker != self->route->devices[n];
        }
    }
}

/* Gives a value its place in the device's exchange buffer, and the transfer that fills or drains it. */
static bool exchange(splitter *self, tn__part *part, tn_value_id id, bool made_here, uint64_t *origin) {
    const tn_value *value = tn_graph_value(self->route->graph, id);
    trail *known = &self->trails[id];
    uint64_t *offset = &self->offsets[(size_t)id * self->plan->device_count + part->device];
    bool already_there = *offset != NOWHERE;
    if (!already_there)
        *offset =
            take(&self->exchange_used[part->device], &self->plan->stations[part->device].exchange_bytes, value);
    *origin = *offset;
    if (already_there)
        return true;

    if (made_here && known->travels)
        known->staging = take(&self->staging_used, &self->plan->staging_bytes, value);
    tn__transfer direct = {.value = value, .offset = *offset, .port = known->port, .maker = TN__NONE};
    tn__transfer staged = {.value = value,
                           .offset = *offset,
                           .port = TN__NONE,
                           .maker = known->maker,
                           .staged = true,
                           .staging = known->staging};
    if (!made_here)
        return TN__PUSH(&part->uploads, known->travels ? &staged : &direct);
    return (!known->travels || TN__PUSH(&part->downloads, &staged)) &&
           (known->port == TN__NONE || TN__PUSH(&part->downloads, &direct));
}

/* Gives the value's id in the part that ends before node `end`, adding it if need be. */
static tn_value_id take_in(splitter *self, tn__part *part, uint32_t end, tn_value_id id, bool made_here) {
    const tn_graph *graph = self->route->graph;
    trail *known = &self->trails[id];
    if (known->part == self->route->parts.count)
        return known->local;

    tn_value value = *tn_graph_value(graph, id);
    uint64_t origin = self->route->residents[id];
    if (tn_value_is_resident(&value)) {
        value.layout = self->plan->residents[origin].copies[part->device].layout;
    } else if (!made_here || known->port != TN__NONE || known->last_read >= end) {
        value.kind = made_here ? TN_VALUE_OUTPUT : TN_VALUE_INPUT;
        if (!exchange(self, part, id, made_here, &origin))
            return TN_NO_VALUE;
    }
    if (!TN__PUSH(&part->origins, &origin))
        return TN_NO_VALUE;
    known->part = self->route->parts.count;
    known->local = tn__draft_add_value(part->draft, &value, graph->names + value.name);
    return known->local;
}

static tn_status add_part(splitter *self, uint32_t first, uint32_t end, tn_error *error) {
    const tn_graph *graph = self->route->graph;
    if (!TN__PUSH(&self->route->parts, &(tn__part){.device = self->route->devices[first]}))
        return TN_FAIL_MEMORY(error);
    tn__part *part = tn__route_part(self->route, self->route->parts.count - 1);
    if (!(part->draft = tn__draft_create(graph->bounds, graph->symbol_count)))
        return TN_FAIL_MEMORY(error);

    for (uint32_t n = first; n < end; n++) {
        const tn_node *node = tn_graph_node(graph, n);
        tn_value_id operands[TN__MAX_OPERANDS];
        for (uint32_t i = 0; i < tn_node_operand_count(node); i++) {
            tn_value_id id = tn_node_operand(graph, node, i);
            operands[i] = id == TN_NO_VALUE ? id : take_in(self, part, end, id, i >= node->input_count);
            if (id != TN_NO_VALUE && operands[i] == TN_NO_VALUE)
                return TN_FAIL_MEMORY(error);
        }
        if (!tn__draft_add_node(part->draft, *node, operands,
                                node->attribute_count ? graph->attributes + node->first_attribute : NULL))
            return TN_FAIL_MEMORY(error);
    }

    tn__station *station = &self->plan->stations[part->device];
    uint64_t scratch_bytes = 0;
    TN_TRY(tn__call_compile(&station->link, &part->draft->graph, &part->program, &scratch_bytes, error));
    if (scratch_bytes > station->scratch_bytes)
        station->scratch_bytes = scratch_bytes;
    return TN_OK;
}

tn_status tn__split(tn_plan *plan, tn__route *route, tn_error *error) {
    const tn_graph *graph = route->graph;
    size_t offset_count = (size_t)graph->value_count * plan->device_count;
    splitter self = {.plan = plan,
                     .route = route,
                     .trails = tn__zeroed(graph->value_count, sizeof *self.trails),
                     .offsets = tn__zeroed(offset_count, sizeof *self.offsets)};
    tn_status status = self.trails && self.offsets ? TN_OK : TN_FAIL_MEMORY(error);
    if (status == TN_OK) {
        memset(self.offsets, 0xff, offset_count * sizeof *self.offsets);
        trace(&self);
    }
    for (uint32_t first = 0, end = 0; first < graph->node_count && status == TN_OK; first = end) {
        while (end < graph->node_count && route->devices[end] == route->devices[first])
            end++;
        status = add_part(&self, first, end, error);
    }
    free(self.trails);
    free(self.offsets);
    return status;
}
