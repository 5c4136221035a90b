/* The ops that keep a state for each sequence. */
#include <tenon/sdk/host.h>

#include "operands.h"

/* Input `time` of a sequence's channel, where the times before 0 are those that the state remembers. */
static float conv_input(const operand *x, const operand *state, const int32_t *sequence, int64_t time,
                        int64_t channel) {
    if (time >= 0)
        return x->reals[(sequence[0] + time) * x->width + channel];
    return sequence[2] < 0 ? 0 : state->reals[(sequence[2] + 1) * state->width + time * x->width + channel];
}

static void causal_conv(const tn__call *call) {
    const float *bias = optional(call, 3);
    operand x = input(call, 0), weight = input(call, 1), sequences = input(call, 2);
    operand y = result(call, 0), state = result(call, 1);
    int64_t kept = weight.width - 1;
    for (const int32_t *sequence = sequences.integers; sequence < sequences.integers + 4 * sequences.rows;
         sequence += 4) {
        for (int64_t channel = 0; channel < x.width; channel++) {
            for (int64_t time = 0; time < sequence[1]; time++) {
                double sum = bias ? bias[channel] : 0;
                for (int64_t tap = 0; tap <= kept; tap++)
                    sum += (double)weight.reals[channel * weight.width + tap] *
                           conv_input(&x, &state, sequence, time - kept + tap, channel);
                y.reals[(sequence[0] + time) * x.width + channel] = (float)sum;
            }
            for (int64_t i = 0; i < kept; i++)
                state.reals[sequence[3] * state.width + i * x.width + channel] =
                    conv_input(&x, &state, sequence, sequence[1] - kept + i, channel);
        }
    }
}

static double softplus(double x) {
    return fmax(x, 0) + log1p(exp(-fabs(x)));
}

/* Takes one channel of one token through its `size` elements of state. */
static double scan_channel(const tn__call *call, int64_t token, int64_t channel, float *state, int64_t size) {
    operand x = input(call, 0), steps = input(call, 1), rates = input(call, 2), b = input(call, 3);
    operand c = input(call, 4), skip = input(call, 5);
    int64_t head = channel / (x.width / steps.width), group = head / (steps.width / (b.width / size));
    double value = x.reals[token * x.width + channel], raw = steps.reals[token * steps.width + head];
    double step = softplus(raw), sum = skip.reals[head] * value;
    for (int64_t z = 0; z < size; z++) {
        double rate = rates.reals[rates.value->rank == 1 ? head : head * size + z];
        int64_t at = token * b.width + group * size + z;
        state[z] = (float)(state[z] * exp(step * rate) + step * value * b.reals[at]);
        sum += (double)state[z] * c.reals[at];
    }
    return sum;
}

/* Takes one channel of one token through its column of the head's matrix. */
static double delta_channel(const tn__call *call, int64_t token, int64_t channel, float *state, int64_t size) {
    operand v = input(call, 0), steps = input(call, 1), rates = input(call, 2), keys = input(call, 3);
    operand queries = input(call, 4), strengths = input(call, 5);
    int64_t value_size = v.width / steps.width, head = channel / value_size, group_count = keys.width / size;
    int64_t group = integer(call, TN_ATTRIBUTE_GROUPING) == TN_GROUPING_CYCLE ? head % group_count
                                                                              : head / (steps.width / group_count);
    const float *k = keys.reals + token * keys.width + group * size, *q = queries.reals + (k - keys.reals);
    double epsilon = real(call, TN_ATTRIBUTE_EPSILON, 0), recalled = 0, sum = 0;
    double k_length = sqrt(dot(k, k, size) + epsilon), q_length = sqrt(dot(q, q, size) + epsilon);
    double decay = exp(rates.reals[head] * softplus(steps.reals[token * steps.width + head]));
    float *column = state + head * size * value_size + channel % value_size;
    for (int64_t d = 0; d < size; d++)
        recalled += decay * column[d * value_size] * k[d] / k_length;
    double strength = 1 / (1 + exp(-(double)strengths.reals[token * steps.width + head]));
    double update = (v.reals[token * v.width + channel] - recalled) * strength;
    for (int64_t d = 0; d < size; d++) {
        column[d * value_size] = (float)(decay * column[d * value_size] + k[d] / k_length * update);
        sum += (double)column[d * value_size] * q[d];
    }
    return sum / q_length / sqrt((double)size);
}

static void scan(const tn__call *call) {
    operand sequences = input(call, 6), y = result(call, 0), states = result(call, 1);
    int64_t size = states.width / y.width;
    for (const int32_t *sequence = sequences.integers; sequence < sequences.integers + 4 * sequences.rows;
         sequence += 4) {
        float *state = states.reals + sequence[3] * states.width;
        for (int64_t i = 0; i < states.width; i++)
            state[i] = sequence[2] < 0 ? 0 : states.reals[sequence[2] * states.width + i];
        for (int64_t n = sequence[0]; n < sequence[0] + sequence[1]; n++)
            for (int64_t channel = 0; channel < y.width; channel++)
                y.reals[n * y.width + channel] =
                    (float)(call->node->op == TN_OP_DELTA_SCAN
                                ? delta_channel(call, n, channel, state, size)
                                : scan_channel(call, n, channel, state + channel * size, size));
    }
}

tn_status tn__reference_recur(const tn__call *call, tn_error *error) {
    TN_TRY(tn_host_check_slots(call->graph, call->node, call->addresses, call->counts, error));
    (call->node->op == TN_OP_CAUSAL_CONV ? causal_conv : scan)(call);
    return TN_OK;
}
