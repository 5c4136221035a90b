#include "layout.h"

#include <sys/mman.h>
#include <tenon/sdk/blocks.h>
#include <unistd.h>

#include "program.h"

/* What one thread reads from a source at a time: few calls, and still within its cache. */
#define READ_BYTES (256u << 10)

static uint64_t stored_head_size(const tn_value *cache, uint64_t layout) {
    return layout == TN__VALUES ? tn_round_up(cache->dims[3], tn__cache_block()) : cache->dims[3];
}

static uint64_t matrix_count(const tn_value *weight) {
    return weight->rank == 3 ? weight->dims[0] : 1;
}

static uint64_t stored_bytes(const tn_value *value, uint64_t layout) {
    if (layout == TN__DENSE)
        return tn_value_bytes(value, NULL);
    if (layout == TN__PANELS)
        return matrix_count(value) * tn__matrix_bytes(value, layout);
    return tn_type_bytes(value->type,
                         tn_value_rows(value, NULL) * value->dims[2] * stored_head_size(value, layout));
}

/* As a bit. The ops that reach rows by id serve every layout but the panels of experts, and so wish for none. */
static unsigned wish(const tn_value *value, const tn_use *use) {
    const tn_node *node = tn_graph_node(use->graph, use->node);
    tn_op op = node->op;
    if (tn__table(use->graph, node) == tn_node_operand(use->graph, node, use->operand) && value->rank != 3)
        return 0;
    if ((op == TN_OP_MATMUL || op == TN_OP_ROUTED_MATMUL) && use->operand == 1 && tn__packed_matmul(value->type))
        return 1u << TN__PANELS;
    if (op == TN_OP_ATTENTION && (use->operand == 1 || use->operand == 2))
        return 1u << (tn__operand(use->graph, node, use->operand) == tn__operand(use->graph, node, 1) ? TN__KEYS
                                                                                                      : TN__VALUES);
    return 1u << TN__DENSE;
}

tn_status tn__lay_out(tn_session *session, const tn_value *value, const tn_use *uses, uint32_t use_count,
                      uint64_t *layout, uint64_t *bytes, tn_error *error) {
    (void)session;
    unsigned wishes = 0;
    for (uint32_t i = 0; i < use_count; i++)
        wishes |= wish(value, &uses[i]);
    if (wishes == (1u << TN__KEYS | 1u << TN__VALUES))
        return TN_FAIL(error, TN_ERROR_UNSUPPORTED, "a state cannot be one node's keys and another's values alone");
    /* Of panels and dense rows, the rows serve both. */
    *layout = wishes ? (uint64_t)__builtin_ctz(wishes) : TN__DENSE;
    *bytes = stored_bytes(value, *layout);
    return TN_OK;
}

typedef struct packing {
    tn__pool *pool;
    const tn_value *value;
    const tn_source *source;
    uint8_t *panels, *staging;
    size_t panel_bytes, panels_per_read;
    atomic_int status;
    tn_error *error; /* written by the first thread to fail */
} packing;

static uint64_t least(uint64_t a, uint64_t b) {
    return a < b ? a : b;
}

/* One call is cheaper than a fault for each small page. Where it fails, the faults do the same. */
static void populate(uint8_t *start, size_t bytes) {
#ifdef MADV_POPULATE_WRITE
    size_t within_page = (uintptr_t)start % (uintptr_t)sysconf(_SC_PAGESIZE);
    madvise(start - within_page, within_page + bytes, MADV_POPULATE_WRITE);
#else
    (void)start, (void)bytes;
#endif
}

/* The source is read, not mapped: its pages would count against the process beside their packed copy. */
static void pack_panels(void *argument, uint32_t thread) {
    packing *job = argument;
    const tn__matmul_kernel *kernel = tn__kernel_for(job->value);
    uint8_t *rows = job->staging + thread * job->panels_per_read * job->panel_bytes;
    uint64_t matrix_bytes = tn__matrix_bytes(job->value, TN__DENSE);
    uint64_t panels_each = tn__matrix_bytes(job->value, TN__PANELS) / job->panel_bytes;
    uint32_t team = tn__team_of(tn__pool_seating(job->pool), thread);
    uint64_t start = tn__team_first_panel(job->pool, team, job->value);
    uint64_t own = tn__team_first_panel(job->pool, team + 1, job->value) - start;
    uint64_t total = matrix_count(job->value) * own;
    for (uint64_t first, end; own && tn__pool_take_of(job->pool, team, total, UINT64_MAX, &first, &end);) {
        for (uint64_t count; first < end && atomic_load(&job->status) == TN_OK; first += count) {
            count = least(least(end - first, job->panels_per_read), own - first % own);
            uint64_t within = (start + first % own) * job->panel_bytes, wanted = count * job->panel_bytes;
            uint64_t offset = first / own * matrix_bytes + within, present = least(wanted, matrix_bytes - within);
            uint8_t *to = job->panels + first / own * panels_each * job->panel_bytes + within;
            tn_error error = {""};
            int expected = TN_OK, status = job->source->read(job->source->user, offset, present, rows, &error);
            if (status != TN_OK) {
                if (atomic_compare_exchange_strong(&job->status, &expected, status))
                    tn_error_set(job->error, "%s", error.message);
                return;
            }
            memset(rows + present, 0, wanted - present);
            populate(to, wanted);
            for (size_t at = 0; at < wanted; at += job->panel_bytes)
                kernel->pack(rows + at, tn__matrix_depth(job->value), to + at);
        }
    }
}

static tn_status fill_panels(tn_session *session, const tn_value *value, const tn_source *source, uint8_t *panels,
                             tn_error *error) {
    packing job = {.pool = session->pool, .value = value, .source = source, .panels = panels, .error = error};
    job.panel_bytes = tn_type_bytes(value->type, TN__PANEL_ROWS * tn__matrix_depth(value));
    /* NOLINTNEXTLINE(clang-analyzer-core.DivideZero): a supported type has a size */
    job.panels_per_read = READ_BYTES / job.panel_bytes + 1;
    if (!(job.staging = malloc(session->thread_count * job.panels_per_read * job.panel_bytes)))
        return TN_FAIL_MEMORY(error);
    tn__pool_run(session->pool, pack_panels, &job);
    free(job.staging);
    return job.status;
}

tn_status tn__pack(tn_session *session, const tn_value *value, const tn_source *source, tn_resident **resident,
                   tn_error *error) {
    if (value->layout == TN__DENSE)
        return tn_host_pack(session, value, source, resident, error);
    TN_TRY(tn__session_start_pool(session, error));
    /* A huge page lies on one node, so it must be small beside a team's part of a matrix. */
    uint64_t bytes = stored_bytes(value, value->layout), team_count = tn__pool_seating(session->pool)->team_count;
    bool huge_pages = source && (team_count == 1 || bytes / matrix_count(value) / team_count >= 16u << 20);
    TN_TRY(tn_host_create_resident(bytes, huge_pages, resident, error));
    tn_status status = source ? fill_panels(session, value, source, (*resident)->data, error) : TN_OK;
    if (status != TN_OK)
        tn_host_destroy_resident(session, *resident);
    return status;
}

/* Keys are interleaved in units of `size` bytes. */
static inline __attribute__((always_inline)) void copy_key(uint8_t *at, uint8_t *dense, size_t bytes, size_t size,
                                                           bool writing) {
    for (size_t i = 0, stride = tn__cache_block() * size; i < bytes; i += size, at += stride)
        memcpy(writing ? at : dense + i, writing ? dense + i : at, size);
}

static void copy_cache_row(const tn_value *cache, uint8_t *data, size_t row, uint8_t *dense, bool writing) {
    size_t page_length = cache->dims[1], head_count = cache->dims[2], within = row % tn__cache_block();
    size_t bytes = tn_type_bytes(cache->type, cache->dims[3]);
    size_t stored = tn_type_bytes(cache->type, stored_head_size(cache, cache->layout));
    uint8_t *at = data + (row / page_length * head_count * page_length + row % page_length) * stored;
    for (size_t head = 0; head < head_count; head++, dense += bytes, at += page_length * stored) {
        if (cache->layout == TN__VALUES)
            memcpy(writing ? at : dense, writing ? dense : at, bytes);
        else if (cache->type == TN_TYPE_F32)
            copy_key(at - within * (stored - 4), dense, bytes, 4, writing);
        else if (cache->type == TN_TYPE_F16 || cache->type == TN_TYPE_BF16)
            copy_key(at - within * (stored - 2), dense, bytes, 2, writing);
        else
            copy_key(at - within * (stored - 1), dense, bytes, 1, writing);
    }
}

void tn__copy_row(const tn_value *table, uint8_t *data, size_t row, uint8_t *dense, bool writing) {
    size_t width = tn_value_width(table), bytes = tn_type_bytes(table->type, width), within = row % TN__PANEL_ROWS;
    if (table->layout == TN__PANELS)
        tn__kernel_for(table)->unpack_row(data + (row - within) * bytes, width, within, dense);
    else if (table->layout == TN__DENSE)
        memcpy(writing ? data + row * bytes : dense, writing ? dense : data + row * bytes, bytes);
    else
        copy_cache_row(table, data, row, dense, writing);
}

void tn__gather_row(const tn_value *table, uint8_t *data, size_t row, float *to, void *work) {
    size_t width = tn_value_width(table);
    if (table->layout != TN__DENSE)
        tn__copy_row(table, data, row, work, false);
    tn_decoder(table->type)(table->layout == TN__DENSE ? data + tn_type_bytes(table->type, row * width) : work, to,
                            width);
}

void tn__scatter_row(const tn_value *table, uint8_t *data, size_t row, const float *from, void *work) {
    size_t width = tn_value_width(table);
    tn__narrow(table->type, from,
               table->layout == TN__DENSE ? data + tn_type_bytes(table->type, row * width) : work, width);
    if (table->layout != TN__DENSE)
        tn__copy_row(table, data, row, work, true);
}
