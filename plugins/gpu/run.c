/* Recording a program on its memory, and replaying it. */
#include "session.h"

struct tn_instance {
    tn_gpu_recording *recording; /* NULL if there is nothing to launch */
    uint32_t symbol_count;
};

static tn_gpu_place resolve(const tn_program *program, const tn_binding *bindings, const tn_buffer *scratch,
                            tn_gpu_ref ref) {
    if (ref.id == 0)
        return (tn_gpu_place){0};
    if (program->leases[ref.id].bytes)
        return (tn_gpu_place){scratch->memory, program->leases[ref.id].offset + ref.offset};
    const tn_binding *binding = &bindings[ref.id - 1];
    if (tn_value_is_resident(tn_graph_value(program->graph, ref.id - 1)))
        return (tn_gpu_place){binding->resident->pieces[ref.piece], ref.offset};
    return (tn_gpu_place){binding->buffer->memory, binding->offset + ref.offset};
}

static tn_status record(tn_session *session, const tn_program *program, const tn_binding *bindings,
                        const tn_buffer *scratch, tn_gpu_recording **recording, tn_error *error) {
    tn_gpu_dispatch *dispatches = calloc(program->launch_count, sizeof *dispatches);
    if (!dispatches)
        return TN_FAIL_MEMORY(error);
    for (uint32_t step = 0; step < program->launch_count; step++) {
        dispatches[step] = program->launches[step].dispatch;
        for (uint32_t i = 0; i < TN_GPU_PLACES; i++)
            dispatches[step].places[i] = resolve(program, bindings, scratch, program->launches[step].refs[i]);
        dispatches[step].places[GPU_CONTROL].memory = session->control;
    }
    tn_status status = TN__DRIVER->record(session->queue, dispatches, program->launch_count, recording, error);
    free(dispatches);
    return tn__note(session, status, error);
}

tn_status tn__bind(tn_session *session, tn_program *program, const tn_binding *bindings, tn_buffer *scratch,
                   tn_instance **instance, tn_error *error) {
    TN_TRY(tn__open_queue(session, error));
    /* A weight that failed on its way is a failure of loading, and not of the first run. */
    TN_TRY(tn__wait(session, session->issued, TN_FOREVER, error));
    tn__release(session, &session->unpacked);
    tn_instance *made = calloc(1, sizeof *made);
    if (!made)
        return TN_FAIL_MEMORY(error);
    made->symbol_count = (uint32_t)tn__least(program->graph->symbol_count, GPU_MOST_SYMBOLS);
    tn_status status =
        program->launch_count ? record(session, program, bindings, scratch, &made->recording, error) : TN_OK;
    if (status == TN_OK)
        *instance = made;
    else
        free(made);
    return status;
}

void tn__destroy_instance(tn_session *session, tn_instance *instance) {
    if (instance->recording)
        TN__DRIVER->erase(session->queue, instance->recording);
    free(instance);
}

tn_status tn__run(tn_session *session, tn_instance *instance, const uint32_t *counts, tn_order *order,
                  tn_error *error) {
    size_t bytes = instance->symbol_count * sizeof *counts;
    TN_TRY(tn__open_queue(session, error));
    if (bytes && memcmp(session->counts, counts, bytes) != 0) {
        TN_TRY(tn__send(session, (tn_gpu_place){session->control, 0}, counts, bytes, error));
        memcpy(session->counts, counts, bytes);
    }
    if (instance->recording)
        TN_TRY(tn__issue(session, TN__DRIVER->replay(session->queue, instance->recording, error), NULL, error));
    order->ticket = session->issued;
    return TN_OK;
}
