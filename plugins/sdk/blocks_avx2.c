/* The decoders again, which the build compiles for AVX2. */
#include "layouts/decoders.h"

tn_decode_fn tn__avx2_decoder(tn_type type) {
    return find_decoder(type);
}
