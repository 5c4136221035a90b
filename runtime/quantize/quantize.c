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

tn_status tn__quantize(tn_type type, const float *from, void *to, size_t count, tn_error *error) {
    const tn__quantizer *quantizer = find_quantizer(type);
    for (size_t i = quantizer->run(from, to, count); i < count; i++) {
        if (!isfinite(from[i]))
            return TN_FAIL(error, TN_ERROR_FORMAT, "holds NaN or infinity; download or train the model again");
        if (fabsf(from[i]) > quantizer->limit)
            return TN_FAIL(error, TN_ERROR_FORMAT, "holds %g, and %s reaches only %g; use %s", (double)from[i],
                           tn_type_describe(type).name, (double)quantizer->limit,
                           type == TN_TYPE_BF16 ? "F32" : "BF16 or F32");
    }
    return TN_OK;
}
