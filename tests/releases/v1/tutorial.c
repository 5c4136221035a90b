/* A whole plugin: one device that multiplies and adds F32 values in host memory, and leaves the other ops to the
 * CPU. docs/writing-a-plugin.md walks through it. */
#include <stdlib.h>
#include <tenon/sdk/host.h>
#include <tenon/sdk/match.h>

/* Devices. Nothing here has state, so the driver and the session are NULL. */

static tn_status start(const tn_host *host, tn_driver **driver, uint32_t *device_count, tn_error *error) {
    (void)host, (void)error;
    *driver = NULL;
    *device_count = 1;
    return TN_OK;
}

static void stop(tn_driver *driver) {
    (void)driver;
}

static tn_status describe(tn_driver *driver, uint32_t device, tn_device_info *info, tn_error *error) {
    (void)driver, (void)device, (void)error;
    tn_device_info full = {.size = sizeof full,
                           .device_class = TN_CLASS_SOFTWARE,
                           .name = "Tutorial0",
                           .description = "MATMUL and ADD in plain loops",
                           .thread_count = 1};
    tn_host_describe_memory(&full);
    /* The host's struct may be older or newer than ours. */
    tn_copy_sized(info, &full);
    return TN_OK;
}

static tn_status open_session(tn_driver *driver, uint32_t device, const tn_session_options *options,
                              tn_session **session, tn_error *error) {
    (void)driver, (void)device, (void)options, (void)error;
    *session = NULL;
    return TN_OK;
}

static void close_session(tn_session *session) {
    (void)session;
}

/* Planning. */

struct tn_program {
    const tn_graph *graph;
    tn_lease leases[]; /* one for each value: where in the scratch buffer a temporary lies */
};

static tn_status supports(tn_session *session, const tn_graph *graph, uint32_t index, tn_error *reason) {
    (void)session;
    static const tn_known_op known[] = {{.op = TN_OP_MATMUL, .most_inputs = 3},
                                        {.op = TN_OP_ADD, .most_inputs = 2}};
    TN_TRY(tn_decline_unknown(graph, index, known, sizeof known / sizeof *known, reason));

    const tn_node *node = tn_graph_node(graph, index);
    for (uint32_t i = 0; i < tn_node_operand_count(node); i++) {
        tn_value_id id = tn_node_operand(graph, node, i);
        if (id != TN_NO_VALUE && tn_graph_value(graph, id)->type != TN_TYPE_F32)
            return TN_FAIL(reason, TN_ERROR_UNSUPPORTED, "it computes only on F32");
    }
    return TN_OK;
}

static tn_status compile(tn_session *session, const tn_graph *graph, tn_program **program, uint64_t *scratch_bytes,
                         tn_error *error) {
    (void)session;
    tn_program *made = calloc(1, sizeof *made + graph->value_count * sizeof *made->leases);
    if (!made)
        return TN_FAIL_MEMORY(error);
    made->graph = graph;
    for (uint32_t n = 0; n < graph->node_count; n++)
        tn_lease_operands(made->leases, graph, tn_graph_node(graph, n), n);
    tn_status status = tn_lease_place(made->leases, graph->value_count, scratch_bytes, error);
    if (status == TN_OK)
        *program = made;
    else
        free(made);
    return status;
}

static void destroy_program(tn_session *session, tn_program *program) {
    (void)session;
    free(program);
}

/* Binding. */

struct tn_instance {
    const tn_graph *graph;
    void *addresses[]; /* one for each value */
};

static tn_status bind(tn_session *session, tn_program *program, const tn_binding *bindings, tn_buffer *scratch,
                      tn_instance **instance, tn_error *error) {
    (void)session;
    const tn_graph *graph = program->graph;
    tn_instance *made = calloc(1, sizeof *made + graph->value_count * sizeof *made->addresses);
    if (!made)
        return TN_FAIL_MEMORY(error);
    made->graph = graph;
    tn_host_resolve(graph, bindings, program->leases, scratch, made->addresses);
    *instance = made;
    return TN_OK;
}

static void destroy_instance(tn_session *session, tn_instance *instance) {
    (void)session;
    free(instance);
}

/* Running. */

/* NULL if the node lacks that input. */
static const float *optional_input(const tn_instance *instance, const tn_node *node, uint32_t index) {
    tn_value_id id = tn_node_input(instance->graph, node, index);
    return id == TN_NO_VALUE ? NULL : instance->addresses[id];
}

/* x[rows, depth], weight[width, depth], bias[width]? -> result[rows, width] */
static void matmul(const tn_instance *instance, const tn_node *node, float *result, uint64_t rows, uint64_t width) {
    const tn_graph *graph = instance->graph;
    const float *x = instance->addresses[tn_node_input(graph, node, 0)];
    const float *weight = instance->addresses[tn_node_input(graph, node, 1)];
    const float *bias = optional_input(instance, node, 2);
    uint64_t depth = tn_value_width(tn_graph_value(graph, tn_node_input(graph, node, 0)));
    for (uint64_t row = 0; row < rows; row++)
        for (uint64_t column = 0; column < width; column++) {
            float sum = 0;
            for (uint64_t k = 0; k < depth; k++)
                sum += x[row * depth + k] * weight[column * depth + k];
            result[row * width + column] = bias ? sum + bias[column] : sum;
        }
}

/* a[rows, width], b[rows, width] or b[width] -> result[rows, width] */
static void add(const tn_instance *instance, const tn_node *node, float *result, uint64_t rows, uint64_t width) {
    const tn_graph *graph = instance->graph;
    const float *a = instance->addresses[tn_node_input(graph, node, 0)];
    const float *b = instance->addresses[tn_node_input(graph, node, 1)];
    uint64_t b_stride = tn_graph_value(graph, tn_node_input(graph, node, 1))->rank == 1 ? 0 : width;
    for (uint64_t row = 0; row < rows; row++)
        for (uint64_t column = 0; column < width; column++)
            result[row * width + column] = a[row * width + column] + b[row * b_stride + column];
}

static tn_status run(tn_session *session, tn_instance *instance, const uint32_t *counts, tn_order *order,
                     tn_error *error) {
    (void)session, (void)error;
    const tn_graph *graph = instance->graph;
    for (uint32_t n = 0; n < graph->node_count; n++) {
        const tn_node *node = tn_graph_node(graph, n);
        const tn_value *shape = tn_result_value(graph, node, 0);
        float *result = instance->addresses[tn_node_result(graph, node, 0)];
        /* The graph holds only bounds. This run's number of tokens is in `counts`. */
        uint64_t rows = tn_value_rows(shape, counts), width = tn_value_width(shape);
        if (node->op == TN_OP_MATMUL)
            matmul(instance, node, result, rows, width);
        else
            add(instance, node, result, rows, width);
    }
    /* Ticket 0 says that the work has already succeeded. */
    order->ticket = 0;
    return TN_OK;
}

const tn_plugin *tn_plugin_entry(void) {
    static const tn_plugin table = {
        .size = sizeof table,
        .abi_version = TN_ABI_VERSION,
        .family = "tutorial",
        .version = "1.0",
        .start = start,
        .stop = stop,
        .describe = describe,
        .open = open_session,
        .close = close_session,
        .supports = supports,
        .compile = compile,
        .destroy_program = destroy_program,
        .bind = bind,
        .destroy_instance = destroy_instance,
        .run = run,
        /* The SDK has the rest for any device that computes in host memory. */
        .lay_out = tn_host_lay_out,
        .pack = tn_host_pack,
        .destroy_resident = tn_host_destroy_resident,
        .create_buffer = tn_host_create_buffer,
        .destroy_buffer = tn_host_destroy_buffer,
        .upload = tn_host_upload,
        .download = tn_host_download,
    };
    return &table;
}
