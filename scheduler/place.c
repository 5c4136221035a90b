/* Giving each node a device, in three passes.
 *
 * 1. Nodes with a state. A state has one copy, so the states that meet in a node form a group, and the group goes
 * to its home or to the next device that takes all its nodes.
 * 2. Nodes whose weight has a home go there, or to the next device that takes them, or are streamed.
 * 3. The others go to the neighbour where the cost model finds them cheapest. */
#include <math.h>

#include "scheduler/internal.h"

typedef struct group {
    uint32_t parent;
    /* At the root: */
    uint32_t home;
    uint64_t refused;
} group;

/* Where a value is, and where it is headed. */
typedef struct flow {
    uint64_t present; /* a bit for each device */
    uint32_t maker;
    uint32_t first_pull, last_pull; /* the devices that its first and last readers lean to */
    uint32_t last_reader;
} flow;

static uint64_t bit(uint32_t device) {
    return device == TN__NONE ? 0 : 1ull << device;
}

static tn_status ask(const tn_plan *plan, uint32_t device, const tn_graph *graph, uint32_t node, tn_error *reason) {
    const tn__link *link = &plan->stations[device].link;
    TN_TRY(tn__call_supports(link, graph, node, reason));
    tn_error objection;
    objection.message[0] = '\0';
    tn_status status =
        plan->options.veto ? plan->options.veto(plan->options.user, link->device, graph, node, &objection) : TN_OK;
    return status == TN_OK ? TN_OK : TN_FAIL(reason, status, "%s: %s", link->device->info.name, objection.message);
}

static tn_status find_refusals(const tn_plan *plan, const tn__route *route, uint32_t index, tn_error *error) {
    tn__placement *placement = &route->placements[index];
    tn_error reasons, reason;
    reasons.message[0] = '\0';
    placement->device = TN__NONE;
    for (uint32_t d = 0; d < plan->device_count; d++) {
        tn_status status = ask(plan, d, route->graph, index, &reason);
        if (status == TN_OK)
            continue;
        if (status != TN_ERROR_UNSUPPORTED)
            return TN_FAIL(error, status, "%s", reason.message);
        placement->refused |= bit(d);
        tn_error_append(&reasons, "; ", reason.message);
    }
    if ((uint32_t)__builtin_popcountll(placement->refused) < plan->device_count)
        return TN_OK;
    const tn_node *node = tn_graph_node(route->graph, index);
    const char *subject = tn__node_subject(route->graph, node);
    return TN_FAIL(error, TN_ERROR_UNSUPPORTED, "no device can run %s%s%s (%s)", tn_op_name(node->op),
                   *subject ? " on " : "", subject, reasons.message);
}

/* Puts the node on `wanted`, or on the next device in order that is not among `refused`. */
static tn_status settle(const tn_plan *plan, const tn__route *route, uint32_t index, uint32_t wanted,
                        uint64_t refused, tn_cause cause, tn_error *error) {
    tn__placement *placement = &route->placements[index];
    uint32_t steps = 0;
    while (steps < plan->device_count && refused & bit((wanted + steps) % plan->device_count))
        steps++;
    if (steps == plan->device_count)
        return TN_FAIL(error, TN_ERROR_UNSUPPORTED, "no one device supports every op on the state %s",
                       tn__node_subject(route->graph, tn_graph_node(route->graph, index)));
    placement->device = (wanted + steps) % plan->device_count;
    placement->cause = steps ? TN_CAUSE_FALLBACK : cause;
    if (steps == 0)
        return TN_OK;
    tn_error reason;
    if (ask(plan, wanted, route->graph, index, &reason) == TN_OK)
        tn_error_set(&reason, "%s: it does not take another op on the same state",
                     plan->stations[wanted].link.device->info.name);
    return (placement->refusal = strdup(reason.message)) ? TN_OK : TN_FAIL_MEMORY(error);
}

/* The home of the largest operand of that kind which has one, or TN__NONE. */
static uint32_t home_of(const tn_plan *plan, const tn_graph *graph, const tn_node *node, tn_value_kind kind) {
    uint32_t home = TN__NONE;
    uint64_t largest = 0;
    for (uint32_t i = 0; i < tn_node_operand_count(node); i++) {
        tn_value_id id = tn_node_operand(graph, node, i);
        const tn_value *value = id == TN_NO_VALUE ? NULL : tn_graph_value(graph, id);
        if (!value || value->kind != kind || tn_value_bytes(value, NULL) <= largest)
            continue;
        uint32_t device =
            plan->options.home ? plan->options.home(plan->options.user, graph->names + value->name, node->op) : 0;
        if (device < plan->device_count) {
            home = device;
            largest = tn_value_bytes(value, NULL);
        }
    }
    return home;
}

static uint32_t root(group *groups, uint32_t index) {
    while (groups[index].parent != index)
        index = groups[index].parent = groups[groups[index].parent].parent;
    return index;
}

/* Joins the states of a node, and gives their group, or NULL. */
static group *join_states(const tn__route *route, const tn_node *node, group *groups) {
    group *joined = NULL;
    for (uint32_t i = 0; i < tn_node_operand_count(node); i++) {
        tn_value_id id = tn_node_operand(route->graph, node, i);
        if (id == TN_NO_VALUE || tn_graph_value(route->graph, id)->kind != TN_VALUE_STATE)
            continue;
        group *other = &groups[root(groups, route->residents[id])];
        if (!joined)
            joined = other;
        joined->refused |= other->refused;
        joined->home = joined->home == TN__NONE ? other->home : joined->home;
        other->parent = (uint32_t)(joined - groups);
    }
    return joined;
}

static tn_status gather_groups(const tn_plan *plan, const tn__route *route, group *groups, tn_error *error) {
    for (uint32_t n = 0; n < route->graph->node_count; n++) {
        const tn_node *node = tn_graph_node(route->graph, n);
        TN_TRY(find_refusals(plan, route, n, error));
        group *joined = join_states(route, node, groups);
        if (!joined)
            continue;
        joined->refused |= route->placements[n].refused;
        if (joined->home == TN__NONE)
            joined->home = home_of(plan, route->graph, node, TN_VALUE_STATE);
    }
    return TN_OK;
}

/* Moves a product from the CPU to a device that is faster even though its weight, its input and its result all have
 * to travel. `offered` is a copy of the graph whose values may be written to. */
static tn_status consider_streaming(const tn_plan *plan, const tn__route *route, const tn_graph *offered,
                                    uint32_t index, tn_error *error) {
    const tn_graph *graph = route->graph;
    const tn_node *node = tn_graph_node(graph, index);
    tn__placement *placement = &route->placements[index];
    const tn__station *home = &plan->stations[placement->device];
    if ((node->op != TN_OP_MATMUL && node->op != TN_OP_ROUTED_MATMUL) || placement->cause != TN_CAUSE_HOME ||
        home->link.device->info.device_class != TN_CLASS_CPU ||
        !(home->link.device->info.flags & TN_DEVICE_HOST_MEMORY))
        return TN_OK;
    tn_value_id x = tn_node_input(graph, node, 0), weight = tn_node_input(graph, node, 1);
    const tn_source *source = tn__resident_at(plan, route->residents[weight])->source;
    if (!source || !source->mapping || x == weight)
        return TN_OK;

    double best = tn__compute_seconds(home, graph, node);
    for (uint32_t d = 0; d < plan->device_count; d++) {
        const tn__station *there = &plan->stations[d];
        double seconds = tn__compute_seconds(there, graph, node) +
                         tn__transfer_seconds(there, tn_graph_value(graph, x)) +
                         tn__transfer_seconds(there, tn_graph_value(graph, weight)) +
                         tn__transfer_seconds(there, tn_graph_value(graph, tn_node_result(graph, node, 0)));
        if (seconds >= best || placement->refused & bit(d) ||
            !tn__fits_a_buffer(there, tn_value_bytes(tn_graph_value(graph, weight), NULL)))
            continue;
        tn_error reason;
        ((tn_value *)offered->values)[weight].kind = TN_VALUE_INPUT;
        tn_status status = ask(plan, d, offered, index, &reason);
        ((tn_value *)offered->values)[weight].kind = TN_VALUE_WEIGHT;
        if (status != TN_OK && status != TN_ERROR_UNSUPPORTED)
            return TN_FAIL(error, status, "%s", reason.message);
        if (status == TN_OK) {
            best = seconds;
            placement->device = d;
            placement->cause = TN_CAUSE_STREAMED;
        }
    }
    return TN_OK;
}

static tn_status place_anchored(const tn_plan *plan, const tn__route *route, const tn_graph *offered, group *groups,
                                tn_error *error) {
    for (uint32_t n = 0; n < route->graph->node_count; n++) {
        const tn_node *node = tn_graph_node(route->graph, n);
        const group *joined = join_states(route, node, groups);
        if (joined) {
            TN_TRY(settle(plan, route, n, joined->home == TN__NONE ? 0 : joined->home, joined->refused,
                          TN_CAUSE_HOME, error));
            continue;
        }
        uint32_t home = home_of(plan, route->graph, node, TN_VALUE_WEIGHT);
        if (home == TN__NONE)
            continue;
        TN_TRY(settle(plan, route, n, home, route->placements[n].refused, TN_CAUSE_HOME, error));
        if (plan->options.flags & TN_PLAN_STREAM)
            TN_TRY(consider_streaming(plan, route, offered, n, error));
    }
    return TN_OK;
}

/* A node leans to its device, or if it has none yet to where its result is first needed. */
static void find_pulls(const tn__route *route, flow *flows) {
    const tn_graph *graph = route->graph;
    for (tn_value_id id = 0; id < graph->value_count; id++)
        flows[id] = (flow){0, TN__NONE, TN__NONE, TN__NONE, TN__NONE};
    for (uint32_t n = graph->node_count; n-- > 0;) {
        const tn_node *node = tn_graph_node(graph, n);
        uint32_t lean = route->placements[n].device;
        if (lean == TN__NONE)
            lean = flows[tn_node_result(graph, node, 0)].first_pull;
        for (uint32_t i = 0; i < node->input_count; i++) {
            if (tn_node_operand(graph, node, i) == TN_NO_VALUE)
                continue;
            flow *input = &flows[tn_node_operand(graph, node, i)];
            input->first_pull = lean;
            if (input->last_reader == TN__NONE) {
                input->last_reader = n;
                input->last_pull = lean;
            }
        }
    }
}

static double crossing_seconds(const tn_plan *plan, uint32_t from, uint32_t to, const tn_value *value) {
    return tn__transfer_seconds(&plan->stations[from], value) + tn__transfer_seconds(&plan->stations[to], value);
}

/* An input that a later node will bring to the device anyway costs nothing more. */
static double seconds_on(const tn_plan *plan, const tn_graph *graph, uint32_t index, const flow *flows,
                         uint32_t device) {
    const tn_node *node = tn_graph_node(graph, index);
    double seconds = tn__compute_seconds(&plan->stations[device], graph, node);
    for (uint32_t i = 0; i < tn_node_operand_count(node); i++) {
        tn_value_id id = tn_node_operand(graph, node, i);
        if (id == TN_NO_VALUE)
            continue;
        const flow *value = &flows[id];
        if (i >= node->input_count && value->first_pull != TN__NONE && value->first_pull != device)
            seconds += crossing_seconds(plan, device, value->first_pull, tn_graph_value(graph, id));
        if (i < node->input_count && value->maker != TN__NONE && !(value->present & bit(device)) &&
            (value->last_reader == index || value->last_pull != device))
            seconds += crossing_seconds(plan, value->maker, device, tn_graph_value(graph, id));
    }
    return seconds;
}

static uint32_t cheapest(const tn_plan *plan, const tn_graph *graph, uint32_t index, const flow *flows,
                         uint64_t candidates) {
    uint32_t best = candidates ? (uint32_t)__builtin_ctzll(candidates) : 0;
    double least = INFINITY;
    for (uint32_t d = 0; d < plan->device_count && candidates & (candidates - 1); d++) {
        double seconds = candidates & bit(d) ? seconds_on(plan, graph, index, flows, d) : INFINITY;
        if (seconds < least) {
            least = seconds;
            best = d;
        }
    }
    return best;
}

/* Only neighbours are candidates: a third device would add two cuts for one small node. */
static tn_status place_cheapest(const tn_plan *plan, const tn__route *route, uint32_t index, const flow *flows,
                                tn_error *error) {
    const tn_graph *graph = route->graph;
    const tn_node *node = tn_graph_node(graph, index);
    uint64_t refused = route->placements[index].refused;
    uint64_t neighbours = bit(flows[tn_node_result(graph, node, 0)].first_pull);
    neighbours |= index ? bit(route->placements[index - 1].device) : 0;
    for (uint32_t i = 0; i < node->input_count; i++)
        if (tn_node_operand(graph, node, i) != TN_NO_VALUE)
            neighbours |= bit(flows[tn_node_operand(graph, node, i)].maker);
    uint32_t best = cheapest(plan, graph, index, flows, neighbours);
    if (refused & bit(best) && neighbours & ~refused)
        refused = ~bit(cheapest(plan, graph, index, flows, neighbours & ~refused));
    return settle(plan, route, index, best, refused, TN_CAUSE_CHEAPEST, error);
}

static tn_status place_free(tn_plan *plan, const tn__route *route, flow *flows, tn_error *error) {
    const tn_graph *graph = route->graph;
    find_pulls(route, flows);
    for (uint32_t n = 0; n < graph->node_count; n++) {
        const tn_node *node = tn_graph_node(graph, n);
        if (route->placements[n].device == TN__NONE)
            TN_TRY(place_cheapest(plan, route, n, flows, error));
        uint32_t device = route->placements[n].device;
        plan->stations[device].usage.node_count++;
        for (uint32_t i = 0; i < tn_node_operand_count(node); i++) {
            tn_value_id id = tn_node_operand(graph, node, i);
            if (id == TN_NO_VALUE)
                continue;
            flows[id].present |= bit(device);
            if (i >= node->input_count)
                flows[id].maker = device;
        }
    }
    return TN_OK;
}

static tn_status place_route(tn_plan *plan, const tn__route *route, group *groups, tn_error *error) {
    tn_graph offered = *route->graph;
    tn_value *values = tn__zeroed(offered.value_count, sizeof *values);
    flow *flows = tn__zeroed(offered.value_count, sizeof *flows);
    tn_status status = values && flows ? TN_OK : TN_FAIL_MEMORY(error);
    if (status == TN_OK && offered.value_count)
        offered.values = memcpy(values, offered.values, offered.value_count * sizeof *values);
    if (status == TN_OK)
        status = place_anchored(plan, route, &offered, groups, error);
    if (status == TN_OK)
        status = place_free(plan, route, flows, error);
    free(values);
    free(flows);
    return status;
}

tn_status tn__place(tn_plan *plan, tn_error *error) {
    group *groups = tn__zeroed(plan->residents.count, sizeof *groups);
    if (!groups)
        return TN_FAIL_MEMORY(error);
    for (uint32_t i = 0; i < plan->residents.count; i++)
        groups[i] = (group){.parent = i, .home = TN__NONE};
    tn_status status = TN_OK;
    for (uint32_t g = 0; g < plan->graph_count && status == TN_OK; g++)
        status = gather_groups(plan, &plan->routes[g], groups, error);
    for (uint32_t g = 0; g < plan->graph_count && status == TN_OK; g++)
        status = place_route(plan, &plan->routes[g], groups, error);
    free(groups);
    return status;
}
