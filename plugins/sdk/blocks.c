#include "layouts/decoders.h"

const int8_t tn_iq4_levels[16] = {-127, -104, -83, -65, -49, -35, -22, -10, 1, 13, 25, 38, 53, 69, 89, 113};

tn_decode_fn tn_portable_decoder(tn_type type) {
    return find_decoder(type);
}

tn_decode_fn tn_decoder(tn_type type) {
#ifdef __x86_64__
    if (__builtin_cpu_supports("avx2"))
        return tn__avx2_decoder(type);
#endif
    return find_decoder(type);
}
