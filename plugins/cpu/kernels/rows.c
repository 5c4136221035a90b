/* Kernels on one row. */
#include <math.h>
#include <tenon/sdk/blocks.h>

#include "functions.h"
#include "kernels.h"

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

/* For GELU_TANH, (1 + tanh(u)) / 2 = sigmoid(2u). */
TEMPLATE vec activated(int64_t activation, vec x) {
    if (activation == TN_ACTIVATION_GELU_ERF)
        return x * vec_normal_below(x);
    if (activation == TN_ACTIVATION_RELU_SQUARED)
        return vec_max(vec_all(0), x) * vec_max(vec_all(0), x);
    if (activation == TN_ACTIVATION_SIGMOID)
        return vec_sigmoid(x);
    vec gate = activation == TN_ACTIVATION_GELU_TANH ? x * POLYNOMIAL(x * x, 0.0713548163f, 1.59576912f) : x;
    return x / (vec_exp(-gate) + 1.0f);
}

void tn__activate(int64_t activation, const float *x, const float *factor, float *to, size_t count) {
    for (size_t i = 0; i < count; i += LANES) {
        vec value = activated(activation, vec_load_some(x + i, count - i));
        vec_store_some(to + i, factor ? value * vec_load_some(factor + i, count - i) : value, count - i);
    }
}

void tn__clamped_swish(const float *x, const float *factor, float limit, float scale, float *to, size_t count) {
    for (size_t i = 0; i < count; i += LANES) {
        vec gate = vec_min(vec_all(limit), vec_load_some(x + i, count - i));
        vec held = vec_max(vec_all(-limit), vec_min(vec_all(limit), vec_load_some(factor + i, count - i)));
        vec_store_some(to + i, gate / (vec_exp(gate * -scale) + 1.0f) * (held + 1.0f), count - i);
    }
}

void tn__scale(const float *x, float scale, float cap, float *to, size_t count) {
    float factor = cap > 0 ? scale / cap : scale;
    for (size_t i = 0; i < count; i += LANES) {
        vec value = vec_load_some(x + i, count - i) * factor;
        vec_store_some(to + i, cap > 0 ? vec_tanh(value) * cap : value, count - i);
    }
}

void tn__combine(const float *rows, const float *shares, size_t row_count, float *to, size_t count) {
    for (size_t i = 0; i < count; i += LANES) {
        vec sum = {0};
        for (size_t row = 0; row < row_count; row++)
            sum = vec_fma(vec_load_some(rows + row * count + i, count - i), vec_all(shares[row]), sum);
        vec_store_some(to + i, sum, count - i);
    }
}

void tn__narrow(tn_type type, const float *x, void *to, size_t count) {
    size_t done = 0;
    for (; type == TN_TYPE_F16 && done + LANES <= count; done += LANES)
        vec_store_f16((uint16_t *)to + done, vec_load(x + done));
    tn_encoder(type)(x + done, (uint16_t *)to + done, count - done);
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
