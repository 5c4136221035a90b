/* The quantisers, which quantizers.c defines once for each instruction set. */
#ifndef TENON_QUANTIZE_QUANTIZERS_H
#define TENON_QUANTIZE_QUANTIZERS_H

#include "quantize/quantize.h"

typedef struct tn__quantizer {
    tn_type type;
    float limit; /* the largest magnitude that the type holds */
    /* Returns how many elements it converted: all, unless those that follow include NaN or one past the limit. */
    size_t (*run)(const float *from, uint8_t *to, size_t count, tn__importance importance);
} tn__quantizer;

/* NULL if the type has none. */
const tn__quantizer *tn__portable_quantizer(tn_type type);
const tn__quantizer *tn__avx2_quantizer(tn_type type);

#endif
