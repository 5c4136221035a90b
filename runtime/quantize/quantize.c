#include "quantize/quantize.h"

#include <math.h>
#include <tenon/sdk/blocks.h>

#include "quantize/quantizers.h"

bool tn__can_dequantize(tn_type type) {
    return tn_decoder(type) != NULL;
}

void tn__dequantize(tn_type type, const void *from, float *to, size_t count) {
    tn_decoder(type)(from, to, count);
}

static const tn__quantizer *find_quantizer(tn_type type) {
#ifdef __x86_64__
    if (__builtin_cpu_supports("avx2"))
        return tn__avx2_quantizer(type);
#endif
    return tn__portable_quantizer(type);
}

bool tn__can_quantize(tn_type type) {
    return find_quantizer(type) != NULL;
}

/* A small weight of the norm does not lower a column's count, as models use those to tame their largest values. */
tn__importance tn__weigh_columns(float *norm, size_t width) {
    const float most = 200; /* which keeps the search's sums within 32 bits */
    double total = 0;
    for (size_t i = 0; i < width; i++)
        total += fabsf(norm[i]);
    bool any = false;
    for (size_t i = 0; i < width; i++) {
        double ratio = norm[i] * (double)width / total;
        norm[i] = ratio * ratio >= 2 ? (float)floor(fmin(ratio * ratio, most)) : 1;
        any |= norm[i] > 1;
    }
    return (tn__importance){any && width % 32 == 0 ? norm : NULL, width};
}

tn_status tn__quantize(tn_type type, const float *from, void *to, size_t count, tn_error *error) {
    return tn__quantize_rows(type, from, to, count, (tn__importance){0}, error);
}

tn_status tn__quantize_rows(tn_type type, const float *from, void *to, size_t count, tn__importance importance,
                            tn_error *error) {
    const tn__quantizer *quantizer = find_quantizer(type);
    for (size_t i = quantizer->run(from, to, count, importance); i < count; i++) {
        if (!isfinite(from[i]))
            return TN_FAIL(error, TN_ERROR_FORMAT, "holds NaN or infinity; download or train the model again");
        if (fabsf(from[i]) > quantizer->limit)
            return TN_FAIL(error, TN_ERROR_FORMAT, "holds %g, and %s reaches only %g; use %s", (double)from[i],
                           tn_type_describe(type).name, (double)quantizer->limit,
                           type == TN_TYPE_BF16 ? "F32" : "BF16 or F32");
    }
    return TN_OK;
}
