/* The reference plugin: slow, plain, and what every other plugin is compared with. */
#include <stdlib.h>
#include <tenon/sdk/host.h>

#include "ops.h"

struct tn_program {
    const tn_graph *graph;
    tn_lease leases[]; /* one for each value, then the ops' work area */
};

struct tn_instance {
    const tn_graph *graph;
    void *work;
    void *addresses[];
};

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
                           .name = "Reference",
                           .description = "Scalar code that defines the ops",
                           .thread_count = 1};
    tn_host_describe_memory(&full);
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

static tn_status supports(tn_session *session, const tn_graph *graph, uint32_t index, tn_error *reason) {
    (void)session;
    return tn_decline_undefined(graph, index, reason);
}

static tn_status compile(tn_session *session, const tn_graph *graph, tn_program **program, uint64_t *scratch_bytes,
                         tn_error *error) {
    (void)session;
    tn_program *made = calloc(1, sizeof *made + (graph->value_count + 1) * sizeof *made->leases);
    if (!made)
        return TN_FAIL_MEMORY(error);
    made->graph = graph;
    tn_lease *work = &made->leases[graph->value_count];
    for (uint32_t n = 0; n < graph->node_count; n++) {
        uint64_t bytes = tn__work_bytes(graph, tn_graph_node(graph, n));
        tn_lease_touch(work, bytes > work->bytes ? bytes : work->bytes, n);
        tn_lease_operands(made->leases, graph, tn_graph_node(graph, n), n);
    }
    tn_status status = tn_lease_place(made->leases, graph->value_count + 1, scratch_bytes, error);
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

static tn_status bind(tn_session *session, tn_program *program, const tn_binding *bindings, tn_buffer *scratch,
                      tn_instance **instance, tn_error *error) {
    (void)session;
    const tn_graph *graph = program->graph;
    tn_instance *made = calloc(1, sizeof *made + graph->value_count * sizeof *made->addresses);
    if (!made)
        return TN_FAIL_MEMORY(error);
    made->graph = graph;
    made->work = scratch->data + program->leases[graph->value_count].offset;
    tn_host_resolve(graph, bindings, program->leases, scratch, made->addresses);
    *instance = made;
    return TN_OK;
}

static void destroy_instance(tn_session *session, tn_instance *instance) {
    (void)session;
    free(instance);
}

static tn_status run(tn_session *session, tn_instance *instance, const uint32_t *counts, tn_order *order,
                     tn_error *error) {
    (void)session;
    const tn_graph *graph = instance->graph;
    for (uint32_t n = 0; n < graph->node_count; n++)
        TN_TRY(tn__evaluate(
            &(tn__call){graph, tn_graph_node(graph, n), instance->addresses, counts, instance->work}, error));
    order->ticket = 0;
    return TN_OK;
}

const tn_plugin *tn_plugin_entry(void) {
    static const tn_plugin table = {
        .size = sizeof table,
        .abi_version = TN_ABI_VERSION,
        .family = "reference",
        .version = TN_VERSION,
        .start = start,
        .stop = stop,
        .describe = describe,
        .open = open_session,
        .close = close_session,
        .supports = supports,
        .lay_out = tn_host_lay_out,
        .compile = compile,
        .destroy_program = destroy_program,
        .pack = tn_host_pack,
        .destroy_resident = tn_host_destroy_resident,
        .create_buffer = tn_host_create_buffer,
        .destroy_buffer = tn_host_destroy_buffer,
        .bind = bind,
        .destroy_instance = destroy_instance,
        .run = run,
        .upload = tn_host_upload,
        .download = tn_host_download,
    };
    return &table;
}
