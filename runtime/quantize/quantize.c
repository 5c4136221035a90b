#include "quantize/quantize.h"

#include <math.h>
#include <tenon/sdk/blocks.h>

bool tn__can_dequantize(tn_type type) {
    return tn_decoder(type) != NULL;
}

void tn__dequantize(tn_type type, const void *from, float *to, size_t count) {
    tn_decoder(type)(from, to, count);
}

bool tn__can_quantize(tn_type type) {
    return tn_encoder(type) != NULL;
}

tn_status tn__quantize(tn_type type, const float *from, void *to, size_t count, tn_error *error) {
    for (size_t i = 0; i < count; i++)
        if (!isfinite(from[i]))
            return TN_FAIL(error, TN_ERROR_FORMAT, "holds NaN or infinity; download or train the model again");
    tn_encoder(type)(from, to, count);
    return TN_OK;
}
