/* How weights and caches are stored, and their rows reached. */
#ifndef TENON_CPU_LAYOUT_H
#define TENON_CPU_LAYOUT_H

#include <tenon/lease.h>

#include "kernels/kernels.h"
#include "session.h"

/* Panels are drawn in packed/panel.h, and keys and values in kernels/kernels.h. */
enum { TN__DENSE = 0, TN__PANELS, TN__KEYS, TN__VALUES };

tn_status tn__lay_out(tn_session *session, const tn_value *value, const tn_use *uses, uint32_t use_count,
                      uint64_t *layout, uint64_t *bytes, tn_error *error);
tn_status tn__pack(tn_session *session, const tn_value *value, const tn_source *source, tn_resident **resident,
                   tn_error *error);

static inline const tn__matmul_kernel *tn__kernel_for(const tn_value *weight) {
    return weight->layout == TN__PANELS ? tn__packed_matmul(weight->type) : &tn__plain_matmul;
}

/* Of a weight that is one matrix, or one for each expert. */
static inline size_t tn__matrix_height(const tn_value *weight) {
    return weight->dims[weight->rank - 2];
}

static inline size_t tn__matrix_depth(const tn_value *weight) {
    return weight->dims[weight->rank - 1];
}

static inline size_t tn__matrix_bytes(const tn_value *weight, uint64_t layout) {
    size_t rows = tn_round_up(tn__matrix_height(weight), layout == TN__PANELS ? TN__PANEL_ROWS : 1);
    return tn_type_bytes(weight->type, rows * tn__matrix_depth(weight));
}

/* Each team has a run of the panels of every matrix, which its threads write first and so get on their node. */
static inline size_t tn__team_first_panel(const tn__pool *pool, uint32_t team, const tn_value *weight) {
    return tn__team_start(tn__pool_seating(pool), team,
                          (tn__matrix_height(weight) + TN__PANEL_ROWS - 1) / TN__PANEL_ROWS);
}

/* Bit for bit, between a dense row and its place. Only a state can be written. */
void tn__copy_row(const tn_value *table, uint8_t *data, size_t row, uint8_t *dense, bool writing);

/* Unless the table is dense, `work` has room for a row as F32. */
void tn__gather_row(const tn_value *table, uint8_t *data, size_t row, float *to, void *work);
void tn__scatter_row(const tn_value *table, uint8_t *data, size_t row, const float *from, void *work);

#endif
