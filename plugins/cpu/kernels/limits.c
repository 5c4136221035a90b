/* Loops that do nothing but load, or nothing but multiply, for measuring what the hardware can do. */
#include "matmul.h"
#include "vector.h"

/* Several streams at once keep more of memory's banks busy than one does. */
double tn__stream_bytes(const void *data, size_t bytes) {
    enum { STREAMS = TN__MAX_STREAMS, LINE = 64 };
    size_t length = bytes / STREAMS / LINE * LINE;
    ivec seen = {0};
    for (size_t i = 0; i < length; i += LINE) {
        UNROLL for (size_t s = 0; s < STREAMS; s++) {
            const uint8_t *line = (const uint8_t *)data + s * length + i;
            __builtin_prefetch(line + TN__STREAM_LEAD);
            seen |= (ivec)vec_load(line);
        }
    }
    KEEP(seen);
    return (double)(length * STREAMS);
}

double tn__spin_floats(size_t rounds) {
    enum { CHAINS = 12 };
    vec sums[CHAINS] = {{0}}, half = vec_all(0.5f);
    KEEP(half);
    for (size_t round = 0; round < rounds; round++) {
        UNROLL for (size_t i = 0; i < CHAINS; i++) {
            sums[i] = vec_fma(sums[i], half, half);
            KEEP(sums[i]);
        }
    }
    return 2.0 * LANES * CHAINS * (double)rounds;
}
