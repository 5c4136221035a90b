/* Most of a plugin whose device computes in host memory, on the caller's thread. The functions that take a session
 * ignore it, and go into the plugin's table as they are. */
#ifndef TENON_SDK_HOST_H
#define TENON_SDK_HOST_H

#include <stdbool.h>
#include <tenon/sdk/scratch.h>

#ifdef __cplusplus
extern "C" {
#endif

struct tn_buffer {
    uint8_t *data;
    uint64_t bytes;
};

struct tn_resident {
    uint8_t *data;
    uint64_t owned_bytes; /* 0 if `data` is the source's own mapping */
};

/* Fills in the memory figures and the flags of a device that packs with tn_host_pack(). */
void tn_host_describe_memory(tn_device_info *info);

/* Zeroed memory that becomes resident as it is touched. `dense` says that all of it will be, and asks for huge
 * pages. */
tn_status tn_host_create_resident(uint64_t bytes, bool dense, tn_resident **resident, tn_error *error);

/* Layout 0 for everything. A weight is used in place if it has a mapping that is aligned for its elements. */
tn_status tn_host_lay_out(tn_session *session, const tn_value *value, const tn_use *uses, uint32_t use_count,
                          uint64_t *layout, uint64_t *bytes, tn_error *error);
tn_status tn_host_pack(tn_session *session, const tn_value *value, const tn_source *source, tn_resident **resident,
                       tn_error *error);
void tn_host_destroy_resident(tn_session *session, tn_resident *resident);

tn_status tn_host_create_buffer(tn_session *session, uint64_t bytes, tn_buffer **buffer, tn_error *error);
void tn_host_destroy_buffer(tn_session *session, tn_buffer *buffer);
tn_status tn_host_upload(tn_session *session, tn_buffer *to, uint64_t offset, const void *from, uint64_t bytes,
                         tn_order *order, tn_error *error);
tn_status tn_host_download(tn_session *session, void *to, tn_buffer *from, uint64_t offset, uint64_t bytes,
                           tn_order *order, tn_error *error);

/* Gives the address of each value: from its binding, or for a temporary from its lease, which may be empty. */
void tn_host_resolve(const tn_graph *graph, const tn_binding *bindings, const tn_lease *leases,
                     const tn_buffer *scratch, void **addresses);

/* Checks the sequences, pages and spans of an ATTENTION node, so that it reads nothing outside its cache. */
tn_status tn_host_check_attention(const tn_graph *graph, const tn_node *node, void *const *addresses,
                                  const uint32_t *counts, tn_error *error);

/* Likewise the sequences of a CAUSAL_CONV node or of a scan. */
tn_status tn_host_check_slots(const tn_graph *graph, const tn_node *node, void *const *addresses,
                              const uint32_t *counts, tn_error *error);

#ifdef __cplusplus
}
#endif

#endif
