/* The gated delta rule. The columns of a head's matrix M[key size][value size] do not depend on one another, so a
 * strip of them goes through a run of tokens while it is in the first cache, and no sum is horizontal. A token
 * takes one pass over the strip, which updates it, and multiplies it by the token's q and by the next token's k. */
#include <math.h>

#include "functions.h"
#include "kernels.h"

/* A strip is this many vectors wide. The factors of RUN tokens are found at once. */
enum { STRIP = 4, RUN = 32 };

/* Some tokens on one head. The lengths of k and q go into the factors. */
typedef struct run {
    const float *k, *q, *v;
    float *results;
    size_t count, key_size, value_size, key_stride, value_stride;
    float decays[RUN], strengths[RUN], k_scales[RUN], q_scales[RUN];
} run;

size_t tn__delta_work_bytes(size_t key_size) {
    return key_size * STRIP * sizeof(vec);
}

static float sum_squares(const float *x, size_t count) {
    vec sum = {0};
    for (size_t i = 0; i < count; i += LANES)
        sum = vec_fma(vec_load_some(x + i, count - i), vec_load_some(x + i, count - i), sum);
    return vec_sum(sum);
}

static void find_factors(const tn__delta *delta, size_t first_token, size_t head, run *tokens) {
    for (size_t t = 0; t < tokens->count; t++) {
        size_t at = t * tokens->key_stride, size = delta->key_size;
        tokens->decays[t] = delta->steps[(first_token + t) * delta->head_count + head];
        tokens->strengths[t] = delta->strengths[(first_token + t) * delta->head_count + head];
        tokens->k_scales[t] = 1 / sqrtf(sum_squares(tokens->k + at, size) + delta->epsilon);
        tokens->q_scales[t] = 1 / sqrtf((sum_squares(tokens->q + at, size) + delta->epsilon) * (float)size);
    }
    for (size_t t = 0; t < tokens->count; t += LANES) {
        vec_store(tokens->decays + t, vec_exp(vec_softplus(vec_load(tokens->decays + t)) * delta->rates[head]));
        vec_store(tokens->strengths + t, vec_sigmoid(vec_load(tokens->strengths + t)));
    }
}

/* The strip comes from `source` and ends in `state`. Between tokens it lies in `kept`, where its rows are adjacent
 * and so do not crowd a few sets of the cache. Only a strip of one vector may have fewer than LANES columns `left`.
 */
TEMPLATE void scan_strip(const run *tokens, size_t column, const float *source, float *state, float *kept,
                         size_t left, const size_t count) {
    const size_t size = tokens->key_size;
    const float *from = source + column, *k = tokens->k, *q = tokens->q;
    size_t from_stride = tokens->value_size;
    vec recalled[STRIP] = {{0}};
    for (size_t d = 0; d < size; d++) {
        UNROLL for (size_t i = 0; i < count; i++) {
            recalled[i] =
                vec_fma(vec_load_some(from + d * from_stride + i * LANES, left), vec_all(k[d]), recalled[i]);
        }
    }
    for (size_t t = 0; t < tokens->count; t++, k += tokens->key_stride, q += tokens->key_stride) {
        bool is_last = t + 1 == tokens->count;
        const float *next_k = is_last ? k : k + tokens->key_stride;
        float *to = is_last ? state + column : kept;
        size_t to_stride = is_last ? tokens->value_size : STRIP * LANES, at = t * tokens->value_stride + column;
        vec decay = vec_all(tokens->decays[t]), updates[STRIP], sums[STRIP] = {{0}};
        UNROLL for (size_t i = 0; i < count; i++) {
            vec missing =
                vec_fma(recalled[i], decay * -tokens->k_scales[t], vec_load_some(tokens->v + at + i * LANES, left));
            updates[i] = missing * (tokens->strengths[t] * tokens->k_scales[t]);
            recalled[i] = vec_all(0);
        }
        for (size_t d = 0; d < size; d++) {
            UNROLL for (size_t i = 0; i < count; i++) {
                vec element = vec_fma(updates[i], vec_all(k[d]),
                                      vec_load_some(from + d * from_stride + i * LANES, left) * decay);
                vec_store_some(to + d * to_stride + i * LANES, element, left);
                sums[i] = vec_fma(element, vec_all(q[d]), sums[i]);
                recalled[i] = vec_fma(element, vec_all(next_k[d]), recalled[i]);
            }
        }
        UNROLL for (size_t i = 0; i < count; i++) {
            vec_store_some(tokens->results + at + i * LANES, sums[i] * tokens->q_scales[t], left);
        }
        from = to, from_stride = to_stride;
    }
}

void tn__delta_sequence(const tn__delta *delta, const tn__slotted *sequence, size_t head, void *work) {
    size_t size = delta->key_size * delta->value_size, length = (size_t)sequence->count;
    size_t group = delta->cycles ? head % delta->group_count : head / (delta->head_count / delta->group_count);
    float *state = delta->state + ((size_t)sequence->destination * delta->head_count + head) * size;
    const float *source = sequence->source < 0
                              ? memset(state, 0, size * sizeof *state)
                              : delta->state + ((size_t)sequence->source * delta->head_count + head) * size;
    if (length == 0)
        memmove(state, source, size * sizeof *state);
    /* Strips would fetch it a piece of each row at a time, which no prefetcher foresees. */
    for (size_t i = 0; i < size; i += 16)
        __builtin_prefetch(source + i, 0, 2);

    run tokens = {.key_size = delta->key_size,
                  .value_size = delta->value_size,
                  .key_stride = delta->group_count * delta->key_size,
                  .value_stride = delta->head_count * delta->value_size};
    for (size_t t = 0; t < length; t += RUN, source = state) {
        size_t token = (size_t)sequence->first + t, column = 0;
        tokens.count = length - t < RUN ? length - t : RUN;
        tokens.k = delta->k + token * tokens.key_stride + group * delta->key_size;
        tokens.q = delta->q + token * tokens.key_stride + group * delta->key_size;
        tokens.v = delta->v + token * tokens.value_stride + head * delta->value_size;
        tokens.results = delta->results + token * tokens.value_stride + head * delta->value_size;
        find_factors(delta, token, head, &tokens);
        for (; column + STRIP * LANES <= delta->value_size; column += STRIP * LANES)
            scan_strip(&tokens, column, source, state, work, LANES, STRIP);
        for (; column < delta->value_size; column += LANES)
            scan_strip(&tokens, column, source, state, work, delta->value_size - column, 1);
    }
}
