/* Kernels on one row. */
#include <math.h>

#include "kernels.h"
#include "vector.h"

void tn__add(const float *x, const float *other, float *to, size_t count) {
    for (size_t i = 0; i < count; i += LANES)
        vec_store_some(to + i, vec_load_some(x + i, count - i) + vec_load_some(other + i, count - i), count - i);
}

void tn__multiply(const float *x, const float *other, float *to, size_t count) {
    for (size_t i = 0; i < count; i += LANES)
        vec_store_some(to + i, vec_load_some(x + i, count - i) * vec_load_some(other + i, count - i), count - i);
}

/* The mean of x - centre, or of its square. */
TEMPLATE float moment(const float *x, size_t count, float centre, bool squared) {
    vec sums[4] = {{0}};
    size_t i = 0;
    for (; i + 4 * LANES <= count; i += 4 * LANES) {
        UNROLL for (size_t j = 0; j < 4; j++) {
            vec term = vec_load(x + i + j * LANES) - centre;
            sums[j] = squared ? vec_fma(term, term, sums[j]) : sums[j] + term;
        }
    }
    float sum = vec_sum((sums[0] + sums[1]) + (sums[2] + sums[3]));
    for (; i < count; i++)
        sum += squared ? (x[i] - centre) * (x[i] - centre) : x[i] - centre;
    return sum / (float)count;
}

void tn__normalize(const float *x, const float *weight, const float *bias, bool centred, float epsilon, float *to,
                   size_t count) {
    float mean = centred ? moment(x, count, 0, false) : 0;
    float scale = 1 / sqrtf(moment(x, count, mean, true) + epsilon);
    for (size_t i = 0; i < count; i += LANES) {
        vec y = (vec_load_some(x + i, count - i) - mean) * scale * vec_load_some(weight + i, count - i);
        vec_store_some(to + i, bias ? y + vec_load_some(bias + i, count - i) : y, count - i);
    }
}

/* Both activations are x * sigmoid(g(x)), since (1 + tanh(u)) / 2 = sigmoid(2u). */
void tn__activate(int64_t activation, const float *x, const float *factor, float *to, size_t count) {
    for (size_t i = 0; i < count; i += LANES) {
        vec value = vec_load_some(x + i, count - i), gate = value;
        if (activation == TN_ACTIVATION_GELU_TANH)
            gate = value * vec_fma(value * value, vec_all(0.0713548163f), vec_all(1.59576912f));
        value = value / (vec_exp(-gate) + 1.0f);
        vec_store_some(to + i, factor ? value * vec_load_some(factor + i, count - i) : value, count - i);
    }
}

void tn__narrow(tn_type type, const float *x, void *to, size_t count) {
    uint16_t *halves = to;
    size_t i = 0;
    if (type == TN_TYPE_F32) {
        memcpy(to, x, count * sizeof *x);
    } else if (type == TN_TYPE_BF16) {
        for (; i < count; i++)
            halves[i] = tn_f32_to_bf16(x[i]);
    } else {
        for (; i + LANES <= count; i += LANES)
            vec_store_f16(halves + i, vec_load(x + i));
        for (; i < count; i++)
            halves[i] = tn_f32_to_f16(x[i]);
    }
}

TEMPLATE void rotate_pairs(const float *restrict x, const float *restrict turns, size_t pair_count, size_t stride,
                           size_t partner, float *restrict to) {
    for (size_t i = 0; i < pair_count; i++) {
        float a = x[i * stride], b = x[i * stride + partner], cosine = turns[i], sine = turns[pair_count + i];
        to[i * stride] = a * cosine - b * sine;
        to[i * stride + partner] = a * sine + b * cosine;
    }
}

void tn__rotate(const float *x, const float *turns, size_t pair_count, bool halves, size_t head_size, float *to,
                size_t count) {
    for (size_t head = 0; head < count; head += head_size) {
        if (halves)
            rotate_pairs(x + head, turns, pair_count, 1, pair_count, to + head);
        else
            rotate_pairs(x + head, turns, pair_count, 2, 1, to + head);
        for (size_t i = head + 2 * pair_count; i < head + head_size; i++)
            to[i] = x[i];
    }
}
