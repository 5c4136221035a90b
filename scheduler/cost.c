/* The cost model. A node takes as long as the slower of reading its operands and doing its arithmetic, and a
 * transfer takes a fixed time plus its bytes. The figures only have to rank choices that differ severalfold. */
#include "scheduler/internal.h"

#define TRANSFER_LATENCY 10e-6

typedef struct rates {
    double bytes, operations, transfer;
} rates;

static rates rates_of(const tn__station *station) {
    static const rates typical[] = {[TN_CLASS_DISCRETE] = {400e9, 20e12, 12e9},
                                    [TN_CLASS_INTEGRATED] = {60e9, 2e12, 20e9},
                                    [TN_CLASS_CPU] = {40e9, 1e12, 20e9},
                                    [TN_CLASS_SOFTWARE] = {2e9, 2e9, 20e9}};
    const tn_device_info *info = &station->link.device->info;
    const rates *usual = &typical[info->device_class];
    return (rates){info->bytes_per_second > 0 ? info->bytes_per_second : usual->bytes,
                   info->operations_per_second > 0 ? info->operations_per_second : usual->operations,
                   info->transfer_bytes_per_second > 0 ? info->transfer_bytes_per_second : usual->transfer};
}

static double share_used(const tn_value *value) {
    return value->symbol ? ((double)value->dims[0] + 1) / 2 / (double)value->dims[0] : 1;
}

static double typical_bytes(const tn_value *value) {
    return share_used(value) * (double)tn_value_bytes(value, NULL);
}

double tn__transfer_seconds(const tn__station *station, const tn_value *value) {
    return TRANSFER_LATENCY + typical_bytes(value) / rates_of(station).transfer;
}

double tn__compute_seconds(const tn__station *station, const tn_graph *graph, const tn_node *node) {
    double bytes = 0, operations = 0;
    for (uint32_t i = 0; i < tn_node_operand_count(node); i++) {
        tn_value_id id = tn_node_operand(graph, node, i);
        if (id != TN_NO_VALUE && !tn_value_is_resident(tn_graph_value(graph, id)))
            bytes += typical_bytes(tn_graph_value(graph, id));
    }
    if (node->op == TN_OP_MATMUL || node->op == TN_OP_ROUTED_MATMUL) {
        const tn_value *weight = tn_graph_value(graph, tn_node_input(graph, node, 1));
        double results = typical_bytes(tn_graph_value(graph, tn_node_result(graph, node, 0))) / sizeof(float);
        operations = 2 * results * (double)weight->dims[weight->rank - 1];
        /* A few tokens reach only some of the experts. */
        double reached = operations / 2 / ((double)weight->dims[0] * (double)tn_value_width(weight));
        bytes += (reached < 1 ? reached : 1) * typical_bytes(weight);
    }
    rates speed = rates_of(station);
    return bytes / speed.bytes > operations / speed.operations ? bytes / speed.bytes
                                                               : operations / speed.operations;
}
