#include <inttypes.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <tenon/sdk/cgroup.h>
#include <tenon/sdk/host.h>
#include <tenon/sdk/match.h>
#include <unistd.h>

#define HUGE_PAGE (2u << 20)

/* Smaller blocks come from malloc(). So do all under AddressSanitizer, which guards only those. */
#ifdef __SANITIZE_ADDRESS__
#define LEAST_MAPPED (1ull << 32)
#else
#define LEAST_MAPPED (32u << 10)
#endif

static void *allocate(uint64_t bytes, bool dense) {
    if (bytes < LEAST_MAPPED) {
        void *block = NULL;
        return posix_memalign(&block, TN_BUFFER_ALIGNMENT, bytes ? bytes : 1) == 0 ? memset(block, 0, bytes) : NULL;
    }
    if (bytes > SIZE_MAX / 2)
        return NULL;
    /* Huge pages need an aligned start: map more, and give back both ends. The tail stays in small pages. */
    bytes = tn_round_up(bytes, (uint64_t)sysconf(_SC_PAGESIZE));
    size_t slack = dense && bytes >= HUGE_PAGE ? HUGE_PAGE : 0;
    uint8_t *start = mmap(NULL, bytes + slack, PROT_READ | PROT_WRITE,
                          MAP_PRIVATE | MAP_ANONYMOUS | (dense ? 0 : MAP_NORESERVE), -1, 0);
    if (start == MAP_FAILED)
        return NULL;
    if (slack) {
        size_t head = -(uintptr_t)start % HUGE_PAGE;
        if (head)
            munmap(start, head);
        start += head;
        munmap(start + bytes, slack - head);
    }
#ifdef MADV_HUGEPAGE
    madvise(start, bytes, dense ? MADV_HUGEPAGE : MADV_NOHUGEPAGE);
#endif
    return start;
}

static void release(void *data, uint64_t bytes) {
    if (bytes < LEAST_MAPPED)
        free(data);
    else
        munmap(data, bytes);
}

static tn_status no_room(uint64_t bytes, tn_error *error) {
    return TN_FAIL(error, TN_ERROR_HOST_MEMORY, "out of memory: the system refused %" PRIu64 " bytes", bytes);
}

#ifdef __APPLE__
#include <mach/mach.h>

/* All but programs' own pages that cannot be purged, the wired ones and the compressed ones. */
static double available_bytes(uint64_t total) {
    vm_statistics64_data_t pages;
    mach_msg_type_number_t count = HOST_VM_INFO64_COUNT;
    mach_port_t host = mach_host_self();
    kern_return_t result = host_statistics64(host, HOST_VM_INFO64, (host_info64_t)&pages, &count);
    mach_port_deallocate(mach_task_self(), host);
    if (result != KERN_SUCCESS)
        return 0;
    double used =
        (double)pages.internal_page_count - pages.purgeable_count + pages.wire_count + pages.compressor_page_count;
    return (double)total - used * (double)vm_kernel_page_size;
}
#else
static double available_bytes(uint64_t total) {
    (void)total;
    return tn_read_figure("/proc", "meminfo", "MemAvailable:") * 1024;
}
#endif

void tn_host_describe_memory(tn_device_info *info) {
    info->memory_total = (uint64_t)sysconf(_SC_PHYS_PAGES) * (uint64_t)sysconf(_SC_PAGESIZE);
    info->flags |= TN_DEVICE_HOST_MEMORY | TN_DEVICE_IN_PLACE;
    info->memory_free = info->largest_buffer = info->memory_total;
    double available = available_bytes(info->memory_total);
    if (available > 0)
        info->memory_free = (uint64_t)available;
    tn_cgroup_limit_memory("", &info->memory_total, &info->memory_free);
}

tn_status tn_host_create_resident(uint64_t bytes, bool dense, tn_resident **resident, tn_error *error) {
    tn_resident *made = malloc(sizeof *made);
    if (!made || !(made->data = allocate(bytes, dense))) {
        free(made);
        return no_room(bytes, error);
    }
    made->owned_bytes = bytes;
    *resident = made;
    return TN_OK;
}

tn_status tn_host_lay_out(tn_session *session, const tn_value *value, const tn_use *uses, uint32_t use_count,
                          uint64_t *layout, uint64_t *bytes, tn_error *error) {
    (void)session, (void)uses, (void)use_count, (void)error;
    *layout = 0;
    *bytes = tn_value_bytes(value, NULL);
    return TN_OK;
}

tn_status tn_host_pack(tn_session *session, const tn_value *value, const tn_source *source, tn_resident **resident,
                       tn_error *error) {
    if (tn_source_maps(source, value->type)) {
        if (!(*resident = malloc(sizeof **resident)))
            return TN_FAIL_MEMORY(error);
        **resident = (tn_resident){.data = (uint8_t *)source->mapping};
        return TN_OK;
    }
    uint64_t bytes = tn_value_bytes(value, NULL);
    TN_TRY(tn_host_create_resident(bytes, source != NULL, resident, error));
    tn_status status = source ? source->read(source->user, 0, bytes, (*resident)->data, error) : TN_OK;
    if (status != TN_OK)
        tn_host_destroy_resident(session, *resident);
    return status;
}

void tn_host_destroy_resident(tn_session *session, tn_resident *resident) {
    (void)session;
    if (resident->owned_bytes)
        release(resident->data, resident->owned_bytes);
    free(resident);
}

tn_status tn_host_create_buffer(tn_session *session, uint64_t bytes, tn_buffer **buffer, tn_error *error) {
    (void)session;
    tn_buffer *made = malloc(sizeof *made);
    if (!made || !(made->data = allocate(bytes, true))) {
        free(made);
        return no_room(bytes, error);
    }
    made->bytes = bytes;
    *buffer = made;
    return TN_OK;
}

void tn_host_destroy_buffer(tn_session *session, tn_buffer *buffer) {
    (void)session;
    release(buffer->data, buffer->bytes);
    free(buffer);
}

static tn_status check_range(const tn_buffer *buffer, uint64_t offset, uint64_t bytes, tn_error *error) {
    if (offset > buffer->bytes || bytes > buffer->bytes - offset)
        return TN_FAIL(error, TN_ERROR_INVALID, "%" PRIu64 " bytes at %" PRIu64 " do not fit a buffer of %" PRIu64,
                       bytes, offset, buffer->bytes);
    return TN_OK;
}

tn_status tn_host_upload(tn_session *session, tn_buffer *to, uint64_t offset, const void *from, uint64_t bytes,
                         tn_order *order, tn_error *error) {
    (void)session;
    TN_TRY(check_range(to, offset, bytes, error));
    memcpy(to->data + offset, from, bytes);
    order->ticket = 0;
    return TN_OK;
}

tn_status tn_host_download(tn_session *session, void *to, tn_buffer *from, uint64_t offset, uint64_t bytes,
                           tn_order *order, tn_error *error) {
    (void)session;
    TN_TRY(check_range(from, offset, bytes, error));
    memcpy(to, from->data + offset, bytes);
    order->ticket = 0;
    return TN_OK;
}

void tn_host_resolve(const tn_graph *graph, const tn_binding *bindings, const tn_lease *leases,
                     const tn_buffer *scratch, void **addresses) {
    for (tn_value_id id = 0; id < graph->value_count; id++) {
        const tn_value *value = tn_graph_value(graph, id);
        if (tn_value_is_resident(value))
            addresses[id] = bindings[id].resident->data;
        else if (value->kind != TN_VALUE_TEMPORARY)
            addresses[id] = bindings[id].buffer->data + bindings[id].offset;
        else
            addresses[id] = leases[id].bytes ? scratch->data + leases[id].offset : NULL;
    }
}

tn_status tn_host_check_attention(const tn_graph *graph, const tn_node *node, void *const *addresses,
                                  const uint32_t *counts, tn_error *error) {
    const tn_value *keys = tn_input_value(graph, node, 1);
    const int32_t(*sequences)[3] = addresses[tn_node_input(graph, node, 3)];
    const int32_t *pages = addresses[tn_node_input(graph, node, 4)];
    const int32_t(*spans)[2] = addresses[tn_node_input(graph, node, 5)];
    int64_t token_count = (int64_t)tn_value_rows(tn_input_value(graph, node, 0), counts), token = 0;
    int64_t page_count = (int64_t)tn_value_rows(tn_input_value(graph, node, 4), counts);
    int64_t page_length = (int64_t)keys->dims[1];

    for (uint64_t s = 0; s < tn_value_rows(tn_input_value(graph, node, 3), counts); s++) {
        if (sequences[s][0] != token || sequences[s][1] < 0 || sequences[s][1] > token_count - token)
            return TN_FAIL(error, TN_ERROR_INVALID,
                           "ATTENTION: sequence %" PRIu64 " does not follow the one before", s);
        int64_t first = INT32_MAX, end = 0;
        for (int64_t last = token + sequences[s][1]; token < last; token++) {
            if (spans[token][0] < 0 || spans[token][0] >= spans[token][1])
                return TN_FAIL(error, TN_ERROR_INVALID, "ATTENTION: the span of token %" PRId64 " is empty", token);
            first = spans[token][0] < first ? spans[token][0] : first;
            end = spans[token][1] > end ? spans[token][1] : end;
        }
        for (int64_t page = first / page_length; page * page_length < end; page++) {
            int64_t at = sequences[s][2] + page;
            if (at < 0 || at >= page_count || pages[at] < 0 || (uint64_t)pages[at] >= keys->dims[0])
                return TN_FAIL(error, TN_ERROR_INVALID,
                               "ATTENTION: page %" PRId64 " of sequence %" PRIu64 " is not in the cache", page, s);
        }
    }
    if (token != token_count)
        return TN_FAIL(error, TN_ERROR_INVALID, "ATTENTION: the sequences leave out some tokens");
    return TN_OK;
}

tn_status tn_host_check_slots(const tn_graph *graph, const tn_node *node, void *const *addresses,
                              const uint32_t *counts, tn_error *error) {
    tn_value_id id = tn_node_input(graph, node, node->op == TN_OP_CAUSAL_CONV ? 2 : 6);
    const int32_t(*sequences)[4] = addresses[id];
    int64_t slot_count = (int64_t)tn_result_value(graph, node, 1)->dims[0], next = 0;
    bool fits = true;
    for (uint64_t s = 0; fits && s < tn_value_rows(tn_graph_value(graph, id), counts); next += sequences[s++][1])
        fits = sequences[s][0] == next && sequences[s][1] >= 0 && sequences[s][2] >= -1 &&
               sequences[s][2] < slot_count && sequences[s][3] >= 0 && sequences[s][3] < slot_count;
    if (!fits || next != (int64_t)tn_value_rows(tn_input_value(graph, node, 0), counts))
        return TN_FAIL(error, TN_ERROR_INVALID,
                       "%s: the sequences do not tile the tokens, or name slots that do not exist",
                       tn_op_name(node->op));
    return TN_OK;
}
