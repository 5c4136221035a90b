/* Every call into a started plugin passes through here. A failure always comes back with a message that names the
 * device, and a function that the plugin lacks gets its default. Destroying NULL does nothing. */
#ifndef TENON_CORE_CALLS_H
#define TENON_CORE_CALLS_H

#include "core/plugins.h"

/* An open device. Its work is kept in order: each piece waits for `last`, and becomes it. */
typedef struct tn__link {
    tn_device *device;
    tn_session *session;
    bool open;
    tn_ticket last;
} tn__link;

/* A plugin that answers to any name is mistaken, so none of its answers can be trusted. This takes `extension` out
 * of its table, for the host and for the plugins that are lent the table. Call it once the plugin is loaded. */
void tn__vet_extensions(tn__candidate *plugin);
/* Revision 1, or NULL. The plugin need not have started. */
const void *tn__call_extension(const tn__candidate *plugin, const char *name);

tn_status tn__call_start(tn__candidate *plugin, const tn_host *host, tn_error *reason);
void tn__call_stop(const tn__candidate *plugin);
tn_status tn__call_serve(const tn__candidate *plugin, tn_error *error);
tn_status tn__call_describe(const tn__candidate *plugin, uint32_t index, tn_device_info *info, tn_error *error);

tn_status tn__call_open(tn__link *link, tn_device *device, uint32_t thread_count, uint32_t flags, tn_error *error);
void tn__call_close(tn__link *link);

tn_status tn__call_supports(const tn__link *link, const tn_graph *graph, uint32_t node, tn_error *reason);
tn_status tn__call_lay_out(const tn__link *link, const tn_value *value, const tn_use *uses, uint32_t use_count,
                           uint64_t *layout, uint64_t *bytes, tn_error *error);
tn_status tn__call_compile(const tn__link *link, const tn_graph *graph, tn_program **program,
                           uint64_t *scratch_bytes, tn_error *error);
tn_status tn__call_pack(const tn__link *link, const tn_value *value, const tn_source *source,
                        tn_resident **resident, tn_error *error);
tn_status tn__call_create_buffer(const tn__link *link, uint64_t bytes, tn_buffer **buffer, tn_error *error);
tn_status tn__call_bind(const tn__link *link, tn_program *program, const tn_binding *bindings, tn_buffer *scratch,
                        tn_instance **instance, tn_error *error);
void tn__call_destroy_program(const tn__link *link, tn_program *program);
void tn__call_destroy_resident(const tn__link *link, tn_resident *resident);
void tn__call_destroy_buffer(const tn__link *link, tn_buffer *buffer);
void tn__call_destroy_instance(const tn__link *link, tn_instance *instance);

tn_status tn__call_run(tn__link *link, tn_instance *instance, const uint32_t *counts, tn_error *error);
tn_status tn__call_upload(tn__link *link, tn_buffer *to, uint64_t offset, const void *from, uint64_t bytes,
                          tn_error *error);
tn_status tn__call_download(tn__link *link, void *to, tn_buffer *from, uint64_t offset, uint64_t bytes,
                            tn_error *error);

tn_status tn__call_copy(tn__link *link, tn_buffer *to, uint64_t to_offset, tn_buffer *from, uint64_t from_offset,
                        uint64_t bytes, tn_error *error);
tn_status tn__call_wait(const tn__link *link, tn_ticket ticket, uint64_t timeout_ns, tn_error *error);

/* False, with the times left as they were, if the plugin does not know them. */
bool tn__call_time(const tn__link *link, tn_ticket ticket, uint64_t *begin, uint64_t *end);

tn_status tn__call_measure(const tn__link *link, tn_limits *limits, tn_error *error);

#endif
