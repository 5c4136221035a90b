/* Layers with a state for each sequence. A sequence whose tokens or slots do not exist is passed over. */

FUNCTION bool is_sound(const GLOBAL int *sequence, uint token_count, uint slot_count) {
    return (uint)sequence[0] <= token_count && (uint)sequence[1] <= token_count - sequence[0] &&
           (uint)sequence[2] + 1 <= slot_count && (uint)sequence[3] < slot_count;
}

/* `x` is the channel's first input and `past` its oldest remembered one, or null. */
FUNCTION float conv_input(const GLOBAL float *x, const GLOBAL float *past, int time, int kept, uint width) {
    return time >= 0 ? x[(ulong)time * width] : past ? past[(ulong)(time + kept) * width] : 0;
}

/* A thread is a channel. There is a row of items for each token, and then one for each sequence. That one does the
 * tokens that need the state before it replaces the state. */
KERNEL(convolve, THREADS, conv_arguments) {
    BEGIN;
    uint width = arguments.width, items_each = divide_up(width, THREADS);
    uint token_count = COUNT(arguments.tokens), sequence_count = COUNT(arguments.sequences);
    const GLOBAL int *sequences = PLACE(const int, CONV_SEQUENCES);
    const GLOBAL float *bias = PLACE(const float, CONV_BIAS);
    int kept = (int)arguments.taps - 1;
    EACH_ITEM(item, sequence_count ? (ulong)(token_count + sequence_count) * items_each : 0) {
        uint row = (uint)(item / items_each), channel = (uint)(item % items_each) * THREADS + THREAD;
        bool is_token = row < token_count;
        const GLOBAL int *sequence =
            is_token ? sequence_of(sequences, 4, sequence_count, row) : sequences + 4 * (row - token_count);
        if (channel >= width || !is_sound(sequence, token_count, arguments.slot_count))
            continue;
        ulong first = (ulong)sequence[0] * width + channel;
        const GLOBAL float *x = PLACE(const float, CONV_X) + first, *past = 0;
        GLOBAL float *state = PLACE(float, CONV_STATE) + channel;
        if (sequence[2] >= 0)
            past = state + (ulong)sequence[2] * kept * width;
        int own = (int)row - sequence[0];
        for (int time = is_token ? max(own, kept) : 0; time < (is_token ? own + 1 : min(kept, sequence[1]));
             time++) {
            float sum = bias ? bias[channel] : 0;
            for (int tap = 0; tap <= kept; tap++)
                sum = fma(PLACE(const float, CONV_WEIGHT)[(ulong)channel * arguments.taps + tap],
                          conv_input(x, past, time - kept + tap, kept, width), sum);
            PLACE(float, CONV_RESULT)[first + (ulong)time * width] = activate(arguments.activation, sum);
        }
        for (int i = 0; i < kept && !is_token; i++)
            state[((ulong)sequence[3] * kept + i) * width] =
                conv_input(x, past, sequence[1] - kept + i, kept, width);
    }
}

FUNCTION float softplus(float x) {
    return fmax(x, 0.0f) + log1p(exp(-fabs(x)));
}

#define SCAN_TOKENS 16

/* An item is THREADS / lanes channels of a sequence, whose state stays in registers from its first token to its
 * last. The lanes of a channel add up their shares of the results every SCAN_TOKENS tokens. */
KERNEL(scan, THREADS, scan_arguments) {
    BEGIN;
    SHARED float parts[SCAN_TOKENS * THREADS];
    uint width = arguments.width, size = arguments.state_size, lanes = arguments.lanes, lane = THREAD % lanes;
    uint items_each = divide_up(width, THREADS / lanes), head_count = arguments.head_count;
    EACH_ITEM(item, (ulong)COUNT(arguments.sequences) * items_each) {
        const GLOBAL int *sequence = PLACE(const int, SCAN_SEQUENCES) + item / items_each * 4;
        uint wanted = (uint)(item % items_each) * (THREADS / lanes) + THREAD / lanes,
             channel = min(wanted, width - 1);
        bool sound = is_sound(sequence, COUNT(arguments.tokens), arguments.slot_count),
             active = sound && wanted < width;
        uint head = channel / (width / head_count), group = head / (head_count / arguments.group_count);
        uint end = sound ? sequence[0] + sequence[1] : 0;
        float state[SCAN_EACH], rates[SCAN_EACH];
        UNROLL for (uint i = 0; i < SCAN_EACH; i++) {
            uint z = lane + i * lanes;
            state[i] = active && z < size && sequence[2] >= 0
                           ? PLACE(const float, SCAN_STATE)[((ulong)sequence[2] * width + channel) * size + z]
                           : 0;
            rates[i] = active && z < size
                           ? PLACE(const float, SCAN_RATES)[arguments.rate_each ? (ulong)head * size + z : head]
                           : 0;
        }
        for (uint first = sequence[0]; first < end; first += SCAN_TOKENS) {
            uint count = min(end - first, (uint)SCAN_TOKENS);
            for (uint t = 0; t < count; t++) {
                ulong token = first + t, at = (token * arguments.group_count + group) * size + lane;
                float x = PLACE(const float, SCAN_X)[token * width + channel];
                float raw = PLACE(const float, SCAN_STEPS)[token * head_count + head];
                float step = softplus(raw), decay = exp(step * rates[0]);
                float sum = lane ? 0 : PLACE(const float, SCAN_SKIP)[head] * x;
                UNROLL for (uint i = 0; i < SCAN_EACH; i++) {
                    if (lane + i * lanes >= size)
                        continue;
                    if (i && arguments.rate_each)
                        decay = exp(step * rates[i]);
                    state[i] = fma(state[i], decay, step * x * PLACE(const float, SCAN_B)[at + i * lanes]);
                    sum = fma(state[i], PLACE(const float, SCAN_C)[at + i * lanes], sum);
                }
                parts[t * THREADS + THREAD] = sum;
            }
            BARRIER();
            for (uint t = 0; t < count; t++) {
                bool is_mine = t % lanes == lane && wanted < width;
                float sum = 0;
                for (uint other = 0; other < lanes && is_mine; other++)
                    sum += parts[t * THREADS + THREAD - lane + other];
                if (is_mine)
                    PLACE(float, SCAN_RESULT)[(ulong)(first + t) * width + channel] = sum;
            }
            BARRIER();
        }
        UNROLL for (uint i = 0; i < SCAN_EACH; i++) {
            if (active && lane + i * lanes < size)
                PLACE(float, SCAN_STATE)
            [((ulong)sequence[3] * width + channel) * size + lane + i * lanes] = state[i];
        }
    }
}

FUNCTION float sum_lanes(const LOCAL float *parts, uint columns) {
    float sum = 0;
    for (uint at = THREAD % columns; at < THREADS; at += columns)
        sum += parts[at];
    return sum;
}

/* An item is THREADS / lanes columns of a sequence's matrices, which stay in registers likewise. Neighbouring
 * threads have neighbouring columns, and a lane has SCAN_EACH consecutive rows. For each token the lanes of a
 * column meet twice: to add up k M and the squares of k and q, and then q M. */
KERNEL(scan_deltas, THREADS, delta_arguments) {
    BEGIN;
    SHARED float parts[4 * THREADS];
    scan_arguments shape = arguments.scan;
    uint width = shape.width, size = shape.state_size, value_size = width / shape.head_count;
    uint columns = THREADS / shape.lanes, items_each = divide_up(width, columns),
         first_row = THREAD / columns * SCAN_EACH;
    EACH_ITEM(item, (ulong)COUNT(shape.sequences) * items_each) {
        const GLOBAL int *sequence = PLACE(const int, SCAN_SEQUENCES) + item / items_each * 4;
        uint wanted = (uint)(item % items_each) * columns + THREAD % columns, channel = min(wanted, width - 1);
        bool sound = is_sound(sequence, COUNT(shape.tokens), shape.slot_count), active = sound && wanted < width;
        uint head = channel / value_size, end = sound ? sequence[0] + sequence[1] : 0;
        uint group = arguments.cycles ? head % shape.group_count : head / (shape.head_count / shape.group_count);
        GLOBAL float *column =
            PLACE(float, SCAN_STATE) + ((ulong)head * size + first_row) * value_size + channel % value_size;
        float state[SCAN_EACH];
        UNROLL for (uint i = 0; i < SCAN_EACH; i++) {
            state[i] = active && first_row + i < size && sequence[2] >= 0
                           ? column[(ulong)sequence[2] * width * size + i * value_size]
                           : 0;
        }
        for (uint token = sequence[0]; token < end; token++) {
            ulong at = ((ulong)token * shape.group_count + group) * size + first_row;
            float k[SCAN_EACH], q[SCAN_EACH], sums[3] = {0};
            UNROLL for (uint i = 0; i < SCAN_EACH; i++) {
                k[i] = first_row + i < size ? PLACE(const float, DELTA_K)[at + i] : 0;
                q[i] = first_row + i < size ? PLACE(const float, DELTA_Q)[at + i] : 0;
                sums[0] = fma(k[i], state[i], sums[0]), sums[1] = fma(k[i], k[i], sums[1]),
                sums[2] = fma(q[i], q[i], sums[2]);
            }
            UNROLL for (uint i = 0; i < 3; i++) {
                parts[i * THREADS + THREAD] = sums[i];
            }
            BARRIER();
            float k_scale = 1 / sqrt(sum_lanes(parts + THREADS, columns) + arguments.epsilon);
            float q_scale = 1 / sqrt((sum_lanes(parts + 2 * THREADS, columns) + arguments.epsilon) * (float)size);
            at = (ulong)token * shape.head_count + head;
            float decay = exp(PLACE(const float, SCAN_RATES)[head] * softplus(PLACE(const float, SCAN_STEPS)[at]));
            float missing = PLACE(const float, SCAN_X)[(ulong)token * width + channel] -
                            decay * k_scale * sum_lanes(parts, columns);
            float update = missing * k_scale / (1 + exp(-PLACE(const float, DELTA_STRENGTHS)[at])), sum = 0;
            UNROLL for (uint i = 0; i < SCAN_EACH; i++) {
                state[i] = fma(k[i], update, state[i] * decay);
                sum = fma(q[i], state[i], sum);
            }
            parts[3 * THREADS + THREAD] = sum;
            BARRIER();
            if (active && first_row == 0)
                PLACE(float, SCAN_RESULT)
                [(ulong)token * width + channel] = sum_lanes(parts + 3 * THREADS, columns) * q_scale;
        }
        UNROLL for (uint i = 0; i < SCAN_EACH; i++) {
            if (active && first_row + i < size)
                column[(ulong)sequence[3] * width * size + i * value_size] = state[i];
        }
    }
}
