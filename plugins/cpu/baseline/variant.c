/* The variant for any 64-bit little-endian host. It packs nothing, so weights are read from the mapped file. */
#include "variant.h"

#include "kernels/kernels.h"

tn_status tn__check_processor(tn_error *error) {
    (void)error;
    return TN_OK;
}

const tn__matmul_kernel *tn__packed_matmul(tn_type type) {
    (void)type;
    return NULL;
}

double tn__spin_int8(size_t rounds) {
    (void)rounds;
    return 0;
}
