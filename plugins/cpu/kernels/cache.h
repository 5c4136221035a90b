/* Caches of block types, widened for the kernels of attention. kernels.h draws the layouts. */
#ifndef TENON_CPU_CACHE_H
#define TENON_CPU_CACHE_H

#include <stdbool.h>

#include "vector.h"

enum { BLOCK = 2 * LANES };

/* One block of entries with heads of `size`, to the same layout in F32. Meanwhile `next` is fetched. */
typedef void (*tn__widen_fn)(const uint8_t *from, const uint8_t *next, size_t size, float *to);

/* NULL for a float type, which needs none. */
tn__widen_fn tn__widener(tn_type type, bool of_keys);

#endif
