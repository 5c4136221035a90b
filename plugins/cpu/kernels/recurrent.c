/* The causal convolution and the selective scan. Both go token by token, and keep their state as F32. */
#include "functions.h"
#include "kernels.h"

/* The scan takes TILE channels at once, and finds the steps of RUN tokens at once. It fetches its state AHEAD
 * elements early. */
enum { TILE = 4, RUN = 16, AHEAD = 1024, LEAST_TURNED = 4, MOST_TURNED_SIZE = 64 };

/* The channels from `first` on of a sequence's input at `time`. Those before 0 are in the source slot. */
static const float *conv_input(const tn__convolution *conv, const tn__slotted *sequence, ptrdiff_t time,
                               size_t first) {
    static const float zeros[TN__CONV_CHANNELS];
    ptrdiff_t width = (ptrdiff_t)conv->width, kept = (ptrdiff_t)conv->tap_count - 1;
    if (time >= 0)
        return conv->x + (sequence->first + time) * width + first;
    return sequence->source < 0 ? zeros : conv->state + ((sequence->source + 1) * kept + time) * width + first;
}

static void convolve_sequence(const tn__convolution *conv, const tn__slotted *sequence, const float *taps,
                              size_t first, size_t count) {
    ptrdiff_t width = (ptrdiff_t)conv->width, kept = (ptrdiff_t)conv->tap_count - 1;
    for (ptrdiff_t time = 0; time < sequence->count; time++) {
        float *to = conv->results + (sequence->first + time) * width + first;
        const float *so_far = conv->bias ? conv->bias + first : NULL;
        for (ptrdiff_t tap = 0; tap <= kept; tap++, so_far = to) {
            const float *x = conv_input(conv, sequence, time - kept + tap, first);
            for (size_t i = 0; i < count; i += LANES) {
                vec sum = so_far ? vec_load_some(so_far + i, count - i) : vec_all(0);
                vec weights = vec_load_some(taps + tap * TN__CONV_CHANNELS + i, count - i);
                vec_store_some(to + i, vec_fma(vec_load_some(x + i, count - i), weights, sum), count - i);
            }
        }
    }
    /* In rising order, since the destination may be the source. */
    for (ptrdiff_t i = 0; i < kept; i++)
        memmove(conv->state + (sequence->destination * kept + i) * width + first,
                conv_input(conv, sequence, sequence->count - kept + i, first), count * sizeof(float));
}

void tn__convolve(const tn__convolution *conv, const tn__slotted *sequences, size_t sequence_count, size_t first,
                  size_t count, float *work) {
    for (size_t tap = 0; tap < conv->tap_count; tap++)
        for (size_t i = 0; i < count; i++)
            work[tap * TN__CONV_CHANNELS + i] = conv->weights[(first + i) * conv->tap_count + tap];
    for (size_t s = 0; s < sequence_count; s++)
        convolve_sequence(conv, &sequences[s], work, first, count);
}

/* One token on some channels of one group. The arrays begin at the first of those channels, or at its head. */
typedef struct scan_row {
    const float *x, *b, *c, *rates, *skip;
    const float *steps, *decays;
    const uint8_t *heads; /* of each channel */
    const float *before;  /* the state that the token starts from */
    float *state, *results;
    size_t size;
    bool is_first; /* of its sequence, and so the state is still in memory */
} scan_row;

TEMPLATE void scan_tile(const scan_row *row, size_t first, const bool rate_each, const size_t count) {
    const size_t size = row->size;
    float *state = row->state + first * size;
    const float *before = row->before + first * size, *b = row->b, *c = row->c, *rates[TILE];
    vec factors[TILE], inputs[TILE], sums[TILE] = {{0}};
    UNROLL for (size_t i = 0; i < count; i++) {
        size_t head = row->heads[first + i];
        factors[i] = vec_all(rate_each ? row->steps[head] : row->decays[head]);
        inputs[i] = vec_all(row->steps[head] * row->x[first + i]);
        rates[i] = rate_each ? row->rates + head * size : NULL;
    }
    for (size_t z = 0; z < size; z += LANES) {
        const size_t left = count == TILE ? LANES : size - z;
        vec into = vec_load_some(b + z, left), out_of = vec_load_some(c + z, left);
        if (row->is_first && count == TILE) {
            UNROLL for (size_t at = 0; at < TILE * LANES; at += 16) {
                __builtin_prefetch(before + AHEAD + TILE * z + at);
                __builtin_prefetch(state + AHEAD + TILE * z + at, 1);
                if (rate_each)
                    __builtin_prefetch(rates[0] + AHEAD + TILE * z + at);
            }
        }
        vec decays[TILE];
        UNROLL for (size_t i = 0; i < count; i++) {
            decays[i] = rate_each ? factors[i] * vec_load_some(rates[i] + z, left) : factors[i];
        }
        if (rate_each)
            vec_exp_each(decays, count);
        UNROLL for (size_t i = 0; i < count; i++) {
            vec next = vec_fma(vec_load_some(before + i * size + z, left), decays[i], inputs[i] * into);
            vec_store_some(state + i * size + z, next, left);
            sums[i] = vec_fma(next, out_of, sums[i]);
        }
    }
    vec totals = vec_sum_four(sums);
    UNROLL for (size_t i = 0; i < count; i++) {
        row->results[first + i] = totals[i] + row->skip[row->heads[first + i]] * row->x[first + i];
    }
}

/* Only single channels can have a part of a vector at the end of their state. */
TEMPLATE void scan_channels(const scan_row *row, size_t count, const bool rate_each) {
    size_t i = 0;
    for (; i + TILE <= count && row->size % LANES == 0; i += TILE)
        scan_tile(row, i, rate_each, TILE);
    for (; i < count; i++)
        scan_tile(row, i, rate_each, 1);
}

/* Both results are [token][head]. */
static void find_steps(const tn__scan *scan, size_t first_token, size_t token_count, size_t first_head,
                       size_t head_count, float *steps, float *decays) {
    size_t count = 0;
    for (size_t t = first_token; t < first_token + token_count; t++) {
        for (size_t head = first_head; head < first_head + head_count; head++, count++) {
            steps[count] = scan->steps[t * scan->head_count + head];
            decays[count] = scan->rates[head];
        }
    }
    for (size_t i = 0; i < count; i += LANES) {
        vec step = vec_softplus(vec_load_some(steps + i, count - i));
        vec_store(steps + i, step);
        if (!scan->rate_each)
            vec_store(decays + i, vec_exp(step * vec_load_some(decays + i, count - i)));
    }
}

/* Of LANES rows of LANES. Each round exchanges the squares of `distance` that lie off the diagonal. */
static void transpose(const float *from, size_t from_stride, float *to, size_t to_stride) {
    vec rows[LANES];
    UNROLL for (size_t i = 0; i < LANES; i++) {
        rows[i] = vec_load(from + i * from_stride);
    }
#define UPPER(i, distance) ((i) & (distance) ? LANES + (i) - (distance) : (i))
#define LOWER(i, distance) ((i) & (distance) ? LANES + (i) : (i) + (distance))
#define EXCHANGE(distance)                                                                                         \
    UNROLL for (size_t i = 0; i < LANES && (distance) < LANES; i++) {                                              \
        vec upper = rows[i], lower = rows[(i | (distance)) % LANES];                                               \
        if (!(i & (distance))) {                                                                                   \
            rows[i] = SHUFFLE(upper, lower, UPPER, (distance) % LANES);                                            \
            rows[(i | (distance)) % LANES] = SHUFFLE(upper, lower, LOWER, (distance) % LANES);                     \
        }                                                                                                          \
    }
    EXCHANGE(1);
    EXCHANGE(2);
    EXCHANGE(4);
    EXCHANGE(8);
    UNROLL for (size_t i = 0; i < LANES; i++) {
        vec_store(to + i * to_stride, rows[i]);
    }
}

/* The first Mamba's shape: a channel is a head, with a short state and a rate for each element. Here a lane is a
 * channel, so the states and rates of LANES channels are turned to [element][lane], and no sum is horizontal. That
 * pays from LEAST_TURNED tokens on. The sums run in the order of scan_tile(). */
static void scan_turned(const tn__scan *scan, const tn__slotted *sequence, size_t first, const float *source,
                        float *state) {
    const size_t size = scan->state_size, width = scan->head_count, stride = scan->group_count * size;
    float states[MOST_TURNED_SIZE * LANES], rates[MOST_TURNED_SIZE * LANES];
    for (size_t at = 0; at < LANES * size; at += 16) {
        __builtin_prefetch(source + AHEAD + at);
        __builtin_prefetch(scan->rates + first * size + AHEAD + at);
    }
    for (size_t z = 0; z < size; z += LANES) {
        transpose(source + z, size, states + z * LANES, LANES);
        transpose(scan->rates + first * size + z, size, rates + z * LANES, LANES);
    }
    const vec skip = vec_load(scan->skip + first);
    for (size_t begin = (size_t)sequence->first, end = begin + (size_t)sequence->count; begin < end; begin += RUN) {
        size_t length = end - begin < RUN ? end - begin : RUN;
        vec steps[RUN], x[RUN];
        for (size_t t = 0; t < length; t++) {
            x[t] = vec_load(scan->x + (begin + t) * width + first);
            steps[t] = vec_softplus(vec_load(scan->steps + (begin + t) * width + first));
        }
        for (size_t t = 0, at = begin * stride + first / (width / scan->group_count) * size; t < length;
             t++, at += stride) {
            vec input = steps[t] * x[t], sums[LANES] = {{0}};
            for (size_t z = 0; z < size; z += TILE) {
                vec decays[TILE];
                UNROLL for (size_t i = 0; i < TILE; i++) {
                    decays[i] = steps[t] * vec_load(rates + (z + i) * LANES);
                }
                vec_exp_each(decays, TILE);
                UNROLL for (size_t i = 0; i < TILE; i++) {
                    vec next = vec_fma(vec_load(states + (z + i) * LANES), decays[i], input * scan->b[at + z + i]);
                    vec_store(states + (z + i) * LANES, next);
                    sums[z % LANES + i] = vec_fma(next, vec_all(scan->c[at + z + i]), sums[z % LANES + i]);
                }
            }
            for (size_t left = LANES / 2; left; left /= 2)
                for (size_t i = 0; i < left; i++)
                    sums[i] = sums[2 * i] + sums[2 * i + 1];
            vec_store(scan->results + (begin + t) * width + first, sums[0] + skip * x[t]);
        }
    }
    for (size_t z = 0; z < size; z += LANES)
        transpose(states + z * LANES, LANES, state + z, size);
}

void tn__scan_sequence(const tn__scan *scan, const tn__slotted *sequence, size_t first, size_t count) {
    size_t size = scan->state_size, width = scan->head_count * scan->head_size,
           first_head = first / scan->head_size;
    size_t group = first / (width / scan->group_count);
    float steps[RUN * TN__SCAN_CHANNELS], decays[RUN * TN__SCAN_CHANNELS];
    uint8_t heads[TN__SCAN_CHANNELS];
    for (size_t i = 0, head = 0; i < count; i++) {
        head += first + i == (first_head + head + 1) * scan->head_size;
        heads[i] = (uint8_t)head;
    }
    scan_row row = {.rates = scan->rates + first_head * (scan->rate_each ? size : 1),
                    .skip = scan->skip + first_head,
                    .heads = heads,
                    .state = scan->state + ((size_t)sequence->destination * width + first) * size,
                    .size = size};
    const float *source = sequence->source < 0 ? memset(row.state, 0, count * size * sizeof(float))
                                               : scan->state + ((size_t)sequence->source * width + first) * size;
    if (scan->rate_each && scan->head_size == 1 && sequence->count >= LEAST_TURNED && size <= MOST_TURNED_SIZE &&
        size % LANES == 0 && count % LANES == 0) {
        for (size_t i = 0; i < count; i += LANES)
            scan_turned(scan, sequence, first + i, source + i * size, row.state + i * size);
        return;
    }
    if (sequence->count == 0)
        memmove(row.state, source, count * size * sizeof(float));

    size_t head_count = (first + count - 1) / scan->head_size + 1 - first_head, length = (size_t)sequence->count;
    for (size_t t = 0, token = (size_t)sequence->first; t < length; t++, token++) {
        if (t % RUN == 0)
            find_steps(scan, token, length - t < RUN ? length - t : RUN, first_head, head_count, steps, decays);
        row.is_first = t == 0;
        row.before = t == 0 ? source : row.state;
        row.steps = steps + t % RUN * head_count;
        row.decays = decays + t % RUN * head_count;
        row.x = scan->x + token * width + first;
        row.results = scan->results + token * width + first;
        row.b = scan->b + (token * scan->group_count + group) * size;
        row.c = scan->c + (token * scan->group_count + group) * size;
        if (scan->rate_each)
            scan_channels(&row, count, true);
        else
            scan_channels(&row, count, false);
    }
}
