/* From a graph to launches, and a place in scratch for what passes between them. */
#include "lower.h"

/* Enough to fill any device, and within every interface's limit. */
enum { MOST_GROUPS = 65535 };
/* What a thread does for an item, unless the lowering knows better. */
enum { USUAL_WORK = 256 };

static bool make_room(tn_gpu_lowering *lowering, void *items, uint32_t count, uint32_t *room, size_t size) {
    if (count < *room)
        return true;
    void *grown = realloc(*(void **)items, (2 * (size_t)count + 16) * size);
    if (!grown) {
        lowering->out_of_memory = true;
        return false;
    }
    *(void **)items = grown;
    *room = 2 * count + 16;
    return true;
}

tn_gpu_launch *tn_gpu_emit(tn_gpu_lowering *lowering, const char *module, const char *kernel, uint64_t item_count,
                           uint32_t thread_count, const void *arguments, uint32_t argument_bytes) {
    bool fits = make_room(lowering, &lowering->launches, lowering->launch_count, &lowering->launch_room,
                          sizeof(tn_gpu_launch));
    tn_gpu_launch *launch = fits ? &lowering->launches[lowering->launch_count++] : &lowering->spare;
    *launch = (tn_gpu_launch){.dispatch = {.module = module,
                                           .kernel = kernel,
                                           .group_count = (uint32_t)tn__least(item_count, MOST_GROUPS),
                                           .thread_count = thread_count,
                                           .argument_bytes = argument_bytes,
                                           .constants[FIXED_TEAM] = lowering->traits.shading.team,
                                           .work = item_count * thread_count * USUAL_WORK}};
    if (argument_bytes)
        memcpy(launch->dispatch.arguments, arguments, argument_bytes);
    return launch;
}

tn_gpu_ref tn_gpu_scratch(tn_gpu_lowering *lowering, uint64_t bytes) {
    if (!make_room(lowering, &lowering->scratch_sizes, lowering->scratch_count, &lowering->scratch_room,
                   sizeof bytes))
        return (tn_gpu_ref){0};
    lowering->scratch_sizes[lowering->scratch_count++] = bytes;
    return (tn_gpu_ref){.id = lowering->graph->value_count + lowering->scratch_count};
}

static uint32_t lower(tn_gpu_lowering *lowering, uint32_t index) {
    static uint32_t (*const by_op[])(tn_gpu_lowering *, uint32_t) = {
        [TN_OP_GATHER_ROWS] = tn__lower_gather,   [TN_OP_SCATTER_ROWS] = tn__lower_store,
        [TN_OP_MATMUL] = tn__lower_products,      [TN_OP_ADD] = tn__lower_elementwise,
        [TN_OP_MUL] = tn__lower_elementwise,      [TN_OP_RMS_NORM] = tn__lower_norm,
        [TN_OP_LAYER_NORM] = tn__lower_norm,      [TN_OP_ACTIVATE] = tn__lower_elementwise,
        [TN_OP_ROPE] = tn__lower_store,           [TN_OP_ATTENTION] = tn__lower_attention,
        [TN_OP_ROUTE] = tn__lower_route,          [TN_OP_ROUTED_MATMUL] = tn__lower_products,
        [TN_OP_CAUSAL_CONV] = tn__lower_conv,     [TN_OP_SELECTIVE_SCAN] = tn__lower_scan,
        [TN_OP_COMBINE] = tn__lower_elementwise,  [TN_OP_SCALE] = tn__lower_elementwise,
        [TN_OP_READ_ROWS] = tn__lower_exact_rows, [TN_OP_WRITE_ROWS] = tn__lower_exact_rows,
        [TN_OP_SLICE] = tn__lower_elementwise,    [TN_OP_JOIN] = tn__lower_elementwise,
        [TN_OP_DELTA_SCAN] = tn__lower_scan,
    };
    uint32_t claimed = lowering->traits.tuning ? lowering->traits.tuning->claim(lowering, index) : 0;
    return claimed ? claimed : by_op[tn_graph_node(lowering->graph, index)->op](lowering, index);
}

static bool is_result(const tn_graph *graph, uint32_t first_node, uint32_t end_node, tn_value_id id) {
    for (uint32_t index = first_node; index < end_node; index++)
        for (uint32_t i = 0; i < tn_graph_node(graph, index)->result_count; i++)
            if (tn_node_result(graph, tn_graph_node(graph, index), i) == id)
                return true;
    return false;
}

/* The launches of some nodes write nothing but those nodes' results, and scratch that is new. */
static void mark_results(tn_gpu_lowering *lowering, uint32_t first_launch, uint32_t first_node, uint32_t end_node) {
    for (uint32_t step = first_launch; step < lowering->launch_count; step++) {
        tn_gpu_launch *launch = &lowering->launches[step];
        for (uint32_t i = 0; i < TN_GPU_PLACES; i++)
            if (launch->refs[i].id && is_result(lowering->graph, first_node, end_node, launch->refs[i].id - 1))
                launch->dispatch.written |= 1u << i;
    }
}

/* A value that fusion has kept out of every launch takes no room. */
static tn_status plan_scratch(const tn_gpu_lowering *lowering, tn_program *program, uint64_t *scratch_bytes,
                              tn_error *error) {
    const tn_graph *graph = lowering->graph;
    size_t count = 1 + (size_t)graph->value_count + lowering->scratch_count;
    if (lowering->out_of_memory || !(program->leases = calloc(count, sizeof *program->leases)))
        return TN_FAIL_MEMORY(error);
    for (uint32_t step = 0; step < program->launch_count; step++) {
        for (uint32_t i = 0; i < TN_GPU_PLACES; i++) {
            tn_gpu_dispatch *dispatch = &program->launches[step].dispatch;
            tn_gpu_ref ref = program->launches[step].refs[i];
            const tn_value *value =
                ref.id && ref.id <= graph->value_count ? tn_graph_value(graph, ref.id - 1) : NULL;
            if (!ref.id || (value && value->kind == TN_VALUE_WEIGHT))
                continue;
            uint64_t bytes =
                value ? tn_value_bytes(value, NULL) : lowering->scratch_sizes[ref.id - graph->value_count - 1];
            dispatch->extents[i] = bytes - ref.offset;
            if (!value && !program->leases[ref.id].bytes)
                dispatch->written |= 1u << i;
            if (!value || value->kind == TN_VALUE_TEMPORARY)
                tn_lease_touch(&program->leases[ref.id], bytes, step);
        }
    }
    return tn_lease_place(program->leases, count, scratch_bytes, error);
}

tn_status tn__compile(tn_session *session, const tn_graph *graph, tn_program **program, uint64_t *scratch_bytes,
                      tn_error *error) {
    tn_program *made = calloc(1, sizeof *made);
    if (!made)
        return TN_FAIL_MEMORY(error);
    uint32_t *reads = tn_count_reads(graph);
    tn_gpu_lowering lowering = {.graph = graph,
                                .reads = reads,
                                .traits = session->traits,
                                .largest_buffer = session->largest_buffer,
                                .deterministic = session->deterministic,
                                .out_of_memory = !reads};
    for (uint32_t index = 0, end; index < graph->node_count && !lowering.out_of_memory; index = end) {
        uint32_t first_launch = lowering.launch_count;
        end = index + lower(&lowering, index);
        mark_results(&lowering, first_launch, index, end);
    }
    *made = (tn_program){graph, lowering.launches, lowering.launch_count, NULL};
    tn_status status = plan_scratch(&lowering, made, scratch_bytes, error);
    free(lowering.scratch_sizes);
    free(reads);
    if (status == TN_OK)
        *program = made;
    else
        tn__destroy_program(session, made);
    return status;
}

void tn__destroy_program(tn_session *session, tn_program *program) {
    (void)session;
    free(program->launches);
    free(program->leases);
    free(program);
}
