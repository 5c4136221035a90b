/* Which weights are packed, and launches for repack.cu and unpack.cu. */
#include "tuning.h"

/* Shallow weights would be mostly padding, and an expert must begin a strip. */
uint64_t strip_bytes(const tn_value *weight) {
    uint64_t depth = weight->dims[weight->rank - 1];
    if (depth < QUARTER || depth % 8 || (weight->rank == 3 && weight->dims[1] % STRIP))
        return 0;
    return (uint64_t)tn_gpu_divide_up(depth, SPAN) * units_in_a_span(weight->type) * unit_bytes(weight->type);
}

void repack(const tn_value *weight, uint32_t row_count, tn_gpu_dispatch *dispatch) {
    repack_arguments arguments = {weight->type, row_count, weight->dims[weight->rank - 1]};
    uint64_t unit_count = (uint64_t)tn_gpu_divide_up(row_count, STRIP) * tn_gpu_divide_up(arguments.depth, SPAN) *
                          units_in_a_span(weight->type);
    dispatch->module = dispatch->kernel = "repack";
    dispatch->group_count = tn_gpu_divide_up(unit_count, GPU_THREADS / 32);
    dispatch->thread_count = GPU_THREADS;
    dispatch->argument_bytes = sizeof arguments;
    memcpy(dispatch->arguments, &arguments, sizeof arguments);
}

tn_gpu_ref emit_repack(tn_gpu_lowering *lowering, tn_value_id id) {
    const tn_value *weight = tn_graph_value(lowering->graph, id);
    uint32_t row_count = weight->dims[0] * (weight->rank == 3 ? weight->dims[1] : 1);
    tn_gpu_ref packed = tn_gpu_scratch(lowering, tn_gpu_divide_up(row_count, STRIP) * strip_bytes(weight));
    tn_gpu_launch *launch = tn_gpu_emit(lowering, NULL, NULL, 0, 0, NULL, 0);
    repack(weight, row_count, &launch->dispatch);
    launch->refs[REPACK_FROM] = tn_gpu_value(id);
    launch->refs[REPACK_TO] = packed;
    return packed;
}

uint32_t claim_gather(tn_gpu_lowering *lowering, uint32_t index) {
    const tn_node *node = tn_graph_node(lowering->graph, index);
    const tn_value *table = tn_input_value(lowering->graph, node, 0),
                   *ids = tn_input_value(lowering->graph, node, 1);
    if (table->layout != TN_GPU_PACKED)
        return 0;
    table_arguments arguments = {
        .rows = tn_gpu_count(ids), .table_rows = tn_gpu_count(table), .type = table->type, .width = table->dims[1]};
    uint64_t groups = (uint64_t)arguments.rows.bound * tn_gpu_divide_up(arguments.width, SPAN);
    tn_gpu_launch *launch = EMIT(lowering, "unpack", "gather_packed", groups, GPU_THREADS, 0, arguments);
    launch->refs[TABLE_ITSELF] = tn_gpu_input(lowering, node, 0);
    launch->refs[TABLE_IDS] = tn_gpu_input(lowering, node, 1);
    launch->refs[TABLE_ROWS] = tn_gpu_result(lowering, node, 0);
    return 1;
}
