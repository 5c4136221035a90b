/* Matrix products. A weight is cut into panels of rows, and a kernel multiplies one panel with all tokens. */
#ifndef TENON_CPU_MATMUL_H
#define TENON_CPU_MATMUL_H

#include <tenon/types.h>

/* A multiple of 16, which depends on the variant. */
extern const size_t tn__panel_rows;
#define TN__PANEL_ROWS tn__panel_rows

/* With few tokens the speed is that of memory, and a core gets more from it by reading several distant panels in
 * step than by reading one after another. Each is fetched so many bytes ahead, for 16 rows. More streams or a
 * longer lead overflow the queue of misses, which stalls the arithmetic. */
#define TN__MAX_STREAMS 3
#define TN__STREAM_LEAD 384

typedef struct tn__product {
    tn_type type;
    const uint8_t *panel;
    size_t panel_count, panel_stride; /* in bytes */
    size_t row_count;                 /* short only in the last panel; a packed one is filled up with zeros */
    size_t depth;
    const void *tokens; /* from the kernel's `prepare`, or F32 rows if it has none */
    size_t token_count;
    float *results; /* [panel_count][token_count][panel rows], aligned to 64 bytes */
    void *work;     /* aligned to 64 bytes */
} tn__product;

/* Turns token `index` of `token_count` into the form that a kernel reads. */
typedef struct tn__token_form {
    size_t length, bytes; /* of a piece; a token takes a whole number of them */
    void (*prepare)(const float *x, size_t depth, size_t index, size_t token_count, void *tokens);
} tn__token_form;

typedef struct tn__matmul_kernel {
    const tn__token_form *form; /* NULL for F32 rows */
    size_t work_bytes;
    size_t few_tokens; /* up to this many, it takes several panels at once */
    void (*multiply)(const tn__product *product);
    /* From its rows to a panel of as many bytes, and one row back. NULL if the kernel reads rows as they are. */
    void (*pack)(const uint8_t *rows, size_t depth, uint8_t *panel);
    void (*unpack_row)(const uint8_t *panel, size_t depth, size_t row, uint8_t *to);
} tn__matmul_kernel;

/* Serves every type that has a decoder. */
extern const tn__matmul_kernel tn__plain_matmul;

/* NULL if this variant has none for the type. */
const tn__matmul_kernel *tn__packed_matmul(tn_type type);

/* Limits. Each gives the operations or bytes that it got through. */

double tn__stream_bytes(const void *data, size_t bytes);
double tn__spin_floats(size_t rounds);
double tn__spin_int8(size_t rounds);

#endif
