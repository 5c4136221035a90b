/* How weights and caches are stored, and their rows reached. */
#ifndef TENON_CPU_LAYOUT_H
#define TENON_CPU_LAYOUT_H

#include "kernels/kernels.h"
#include "session.h"

/* The three private ones are drawn in kernels.h. */
enum { TN__DENSE = 0, TN__PANELS, TN__KEYS, TN__VALUES };

tn_status tn__lay_out(tn_session *session, const tn_value *value, const tn_use *uses, uint32_t use_count,
                      uint64_t *layout, uint64_t *bytes, tn_error *error);
tn_status tn__pack(tn_session *session, const tn_value *value, const tn_source *source, tn_resident **resident,
                   tn_error *error);

static inline const tn__matmul_kernel *tn__kernel_for(const tn_value *weight) {
    return weight->layout == TN__PANELS ? tn__packed_matmul(weight->type) : &tn__plain_matmul;
}

/* `work` has room for a row as F32. */
void tn__read_row(const tn_value *table, const uint8_t *data, size_t row, float *to, void *work);
void tn__write_row(const tn_value *table, uint8_t *data, size_t row, const float *from, void *work);

#endif
