/* Weights to and from F32. A count of elements is a whole number of the type's blocks, and the typed side needs no
 * alignment. The calls keep no state and allocate nothing, so any number of threads may make them. */
#ifndef TENON_QUANTIZE_QUANTIZE_H
#define TENON_QUANTIZE_QUANTIZE_H

#include <stdbool.h>
#include <tenon/status.h>
#include <tenon/types.h>

/* Every type but the integers. */
bool tn__can_dequantize(tn_type type);
void tn__dequantize(tn_type type, const void *from, float *to, size_t count);

/* F32, F16, BF16, Q8_0, Q4_0, Q4_1, Q5_0, Q5_1, Q2_K to Q6_K, IQ4_NL and IQ4_XS. */
bool tn__can_quantize(tn_type type);

/* A block's bytes depend on its own elements alone: not on the processor, nor on how a tensor is cut into calls.
 * Fails with TN_ERROR_FORMAT for NaN, infinity, or a value that is too large for the type. The message gives the
 * cause and the way out, and the caller puts the tensor's name before it. */
tn_status tn__quantize(tn_type type, const float *from, void *to, size_t count, tn_error *error);

/* How many times the error in each column counts, from tn__weigh_columns(). With no columns, all count once. */
typedef struct tn__importance {
    const float *columns;
    size_t width;
} tn__importance;

/* For a matrix whose input comes from a norm: a column that the norm amplifies passes on more of its error. Turns
 * the norm's `width` weights into the columns of the result, in place. */
tn__importance tn__weigh_columns(float *norm, size_t width);

/* As tn__quantize(), for whole rows. Floats and the types with offsets take no notice of the importance. */
tn_status tn__quantize_rows(tn_type type, const float *from, void *to, size_t count, tn__importance importance,
                            tn_error *error);

#endif
