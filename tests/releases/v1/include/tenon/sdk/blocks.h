/* Rows of each type, to and from F32. */
#ifndef TENON_SDK_BLOCKS_H
#define TENON_SDK_BLOCKS_H

#include <tenon/types.h>

#ifdef __cplusplus
extern "C" {
#endif

/* `count` elements, a whole number of blocks. The typed side needs no alignment. */
typedef void (*tn_decode_fn)(const void *from, float *to, size_t count);
typedef void (*tn_encode_fn)(const float *from, void *to, size_t count);

/* What the nibbles of IQ4_NL stand for, in rising order. */
extern const int8_t tn_iq4_levels[16];

/* NULL if the type has none. All of TN_WEIGHT_TYPES have a decoder, and those that a state may have an encoder. */
tn_decode_fn tn_decoder(tn_type type);
tn_encode_fn tn_encoder(tn_type type);

/* What tn_decoder() gives on a processor with no more than the baseline instructions. The results are the same. */
tn_decode_fn tn_portable_decoder(tn_type type);

#ifdef __cplusplus
}
#endif

#endif
