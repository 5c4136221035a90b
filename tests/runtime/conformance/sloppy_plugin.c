/* The reference plugin as the device Sloppy, with the one mistake that the variable SLOPPY names. */
#include <signal.h>
#include <stdlib.h>
#include <tenon/sdk/host.h>

const tn_plugin *tn__reference_entry(void);

static const tn_graph *bound_graph;
static const tn_binding *bound;

static bool has(const char *mistake) {
    const char *chosen = getenv("SLOPPY");
    return chosen && strcmp(chosen, mistake) == 0;
}

static tn_status describe(tn_driver *driver, uint32_t device, tn_device_info *info, tn_error *error) {
    tn_device_info full = {.size = sizeof full};
    TN_TRY(tn__reference_entry()->describe(driver, device, &full, error));
    snprintf(full.name, sizeof full.name, "Sloppy");
    if (has("overruns-info"))
        *info = full;
    else
        tn_copy_sized(info, &full);
    return TN_OK;
}

static void stop(tn_driver *driver) {
    (void)driver;
    if (has("crashes-at-stop") && bound)
        raise(SIGABRT);
}

static tn_status supports(tn_session *session, const tn_graph *graph, uint32_t node, tn_error *reason) {
    if (has("prints"))
        puts("a line from the plugin");
    if (has("fixed-stride") && graph->node_stride != sizeof(tn_node))
        return TN_FAIL(reason, TN_ERROR_UNSUPPORTED, "the stride is wrong");
    tn_status status = tn__reference_entry()->supports(session, graph, node, has("no-reason") ? NULL : reason);
    return has("takes-all") ? TN_OK : status;
}

static tn_status compile(tn_session *session, const tn_graph *graph, tn_program **program, uint64_t *scratch_bytes,
                         tn_error *error) {
    static uint64_t count;
    TN_TRY(tn__reference_entry()->compile(session, graph, program, scratch_bytes, error));
    *scratch_bytes += has("varies") ? ++count : 0;
    bound_graph = graph;
    return TN_OK;
}

static tn_status pack(tn_session *session, const tn_value *value, const tn_source *source, tn_resident **resident,
                      tn_error *error) {
    tn_status status = tn_host_pack(session, value, source, resident, error);
    if (status != TN_OK)
        return has("hides-source") ? TN_ERROR_INVALID : status;
    if (!source && has("dirty-state"))
        memset((*resident)->data, 0x3c, tn_value_bytes(value, NULL));
    if (source && !source->mapping && has("one-quant"))
        (*resident)->data[tn_value_bytes(value, NULL) - 1] ^= 1;
    return TN_OK;
}

static tn_status bind(tn_session *session, tn_program *program, const tn_binding *bindings, tn_buffer *scratch,
                      tn_instance **instance, tn_error *error) {
    bound = bindings; /* the suite keeps them, though the ABI does not promise that */
    return tn__reference_entry()->bind(session, program, bindings, scratch, instance, error);
}

static tn_status run(tn_session *session, tn_instance *instance, const uint32_t *counts, tn_order *order,
                     tn_error *error) {
    TN_TRY(tn__reference_entry()->run(session, instance, counts, order, error));
    for (tn_value_id id = 0; id < bound_graph->value_count; id++) {
        const tn_value *value = tn_graph_value(bound_graph, id);
        if (!bound[id].buffer || value->type != TN_TYPE_F32 || tn_value_bytes(value, counts) == 0)
            continue;
        float *reals = (float *)(bound[id].buffer->data + bound[id].offset);
        if (value->kind == TN_VALUE_INPUT && has("writes-input"))
            reals[0] += 1;
        if (value->kind == TN_VALUE_OUTPUT && has("writes-past"))
            reals[tn_value_bytes(value, NULL) / 4] = 0;
        if (value->kind == TN_VALUE_OUTPUT && has("one-element") && counts[0] == 17)
            reals[tn_value_bytes(value, counts) / 4 - 1] += 0.25f;
    }
    order->ticket = has("ticket-without-wait");
    return TN_OK;
}

static const void *extension(const char *name, uint32_t revision) {
    (void)name, (void)revision;
    return has("any-extension") ? &bound : NULL;
}

const tn_plugin *tn_plugin_entry(void) {
    static tn_plugin table;
    table = *tn__reference_entry();
    table.family = "sloppy";
    table.describe = describe;
    table.stop = stop;
    table.supports = supports;
    table.compile = compile;
    table.pack = pack;
    table.bind = bind;
    table.run = run;
    table.extension = extension;
    return &table;
}
