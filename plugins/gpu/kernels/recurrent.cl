/* Layers with a state for each sequence. A sequence whose tokens or slots do not exist is passed over. */

/* A row of the table of sequences. The source is -1 for a state of zeros. */
typedef struct sequence_row {
    uint first, count;
    int source;
    uint destination;
} sequence_row;

FUNCTION sequence_row load_sequence(address sequences, uint index) {
    sequence_row found = {ELEMENT(uint, sequences, 4 * index), ELEMENT(uint, sequences, 4 * index + 1),
                          ELEMENT(int, sequences, 4 * index + 2), ELEMENT(uint, sequences, 4 * index + 3)};
    return found;
}

/* The last that begins at or before the token, which passes over empty ones. */
FUNCTION uint sequence_of(address sequences, uint count, uint token) {
    uint low = 0;
    while (count - low > 1) {
        uint middle = (low + count) / 2;
        if (ELEMENT(uint, sequences, 4 * middle) <= token)
            low = middle;
        else
            count = middle;
    }
    return low;
}

FUNCTION bool is_sound(sequence_row sequence, uint token_count, uint slot_count) {
    return sequence.first <= token_count && sequence.count <= token_count - sequence.first &&
           uint(sequence.source) + 1 <= slot_count && sequence.destination < slot_count;
}

/* `x` is the channel's first input and `past` its oldest remembered one, or null. */
FUNCTION float conv_input(address x, address past, int time, int kept, uint width) {
    return time >= 0   ? ELEMENT(float, x, ulong(time) * width)
           : past != 0 ? ELEMENT(float, past, ulong(time + kept) * width)
                       : 0;
}

/* A thread is a channel. There is a row of items for each token, and then one for each sequence. That one does the
 * tokens that need the state before it replaces the state. */
KERNEL(convolve, THREADS, conv_arguments) {
    BEGIN;
    uint width = arguments.width, items_each = divide_up(width, THREADS);
    uint token_count = COUNT(arguments.tokens), sequence_count = COUNT(arguments.sequences);
    address sequences = ADDRESS(CONV_SEQUENCES);
    int kept = int(arguments.taps) - 1;
    EACH_ITEM(item, sequence_count != 0 ? (token_count + sequence_count) * items_each : 0) {
        uint row = item / items_each, channel = item % items_each * THREADS + THREAD;
        bool is_token = row < token_count;
        sequence_row sequence =
            load_sequence(sequences, is_token ? sequence_of(sequences, sequence_count, row) : row - token_count);
        if (channel >= width || !is_sound(sequence, token_count, arguments.slot_count))
            continue;
        ulong first = ulong(sequence.first) * width + channel;
        address x = ADDRESS(CONV_X) + first * 4, state = ADDRESS(CONV_STATE) + ulong(channel) * 4, past = 0;
        if (sequence.source >= 0)
            past = state + ulong(sequence.source) * kept * width * 4;
        int own = int(row - sequence.first);
        for (int time = is_token ? max(own, kept) : 0; time < (is_token ? own + 1 : min(kept, int(sequence.count)));
             time++) {
            float sum = HAS(CONV_BIAS) ? AT(float, CONV_BIAS, channel) : 0;
            for (int tap = 0; tap <= kept; tap++)
                sum = fma(AT(float, CONV_WEIGHT, ulong(channel) * arguments.taps + tap),
                          conv_input(x, past, time - kept + tap, kept, width), sum);
            AT(float, CONV_RESULT, first + ulong(time) * width) = activate(arguments.activation, sum);
        }
        for (int i = 0; i < kept && !is_token; i++)
            ELEMENT(float, state, (ulong(sequence.destination) * kept + i) * width) =
                conv_input(x, past, int(sequence.count) - kept + i, kept, width);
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
    EACH_ITEM(item, COUNT(arguments.sequences) * items_each) {
        sequence_row sequence = load_sequence(ADDRESS(SCAN_SEQUENCES), item / items_each);
        uint wanted = item % items_each * (THREADS / lanes) + THREAD / lanes, channel = min(wanted, width - 1);
        bool sound = is_sound(sequence, COUNT(arguments.tokens), arguments.slot_count),
             is_live = sound && wanted < width;
        uint head = channel / (width / head_count), group = head / (head_count / arguments.group_count);
        uint end = sound ? sequence.first + sequence.count : 0;
        float state[SCAN_EACH], rates[SCAN_EACH];
        UNROLL for (uint i = 0; i < SCAN_EACH; i++) {
            uint z = lane + i * lanes;
            state[i] = is_live && z < size && sequence.source >= 0
                           ? AT(float, SCAN_STATE, (ulong(sequence.source) * width + channel) * size + z)
                           : 0;
            rates[i] = is_live && z < size
                           ? AT(float, SCAN_RATES, arguments.rate_each != 0 ? ulong(head) * size + z : head)
                           : 0;
        }
        for (uint first = sequence.first; first < end; first += SCAN_TOKENS) {
            uint count = min(end - first, uint(SCAN_TOKENS));
            for (uint t = 0; t < count; t++) {
                ulong token = first + t, at = (token * arguments.group_count + group) * size + lane;
                float x = AT(float, SCAN_X, token *width + channel);
                float raw = AT(float, SCAN_STEPS, token *head_count + head);
                float step = softplus(raw), decay = exp(step * rates[0]);
                float sum = lane != 0 ? 0 : AT(float, SCAN_SKIP, head) * x;
                UNROLL for (uint i = 0; i < SCAN_EACH; i++) {
                    if (lane + i * lanes >= size)
                        continue;
                    if (i > 0 && arguments.rate_each != 0)
                        decay = exp(step * rates[i]);
                    state[i] = fma(state[i], decay, step * x * AT(float, SCAN_B, at + i * lanes));
                    sum = fma(state[i], AT(float, SCAN_C, at + i * lanes), sum);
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
                    AT(float, SCAN_RESULT, ulong(first + t) * width + channel) = sum;
            }
            BARRIER();
        }
        UNROLL for (uint i = 0; i < SCAN_EACH; i++) {
            if (is_live && lane + i * lanes < size)
                AT(float, SCAN_STATE, (ulong(sequence.destination) * width + channel) * size + lane + i * lanes) =
                    state[i];
        }
    }
}

FUNCTION float sum_lanes(const LOCAL float *parts, uint which, uint columns) {
    float sum = 0;
    for (uint at = THREAD % columns; at < THREADS; at += columns)
        sum += parts[which * THREADS + at];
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
    EACH_ITEM(item, COUNT(shape.sequences) * items_each) {
        sequence_row sequence = load_sequence(ADDRESS(SCAN_SEQUENCES), item / items_each);
        uint wanted = item % items_each * columns + THREAD % columns, channel = min(wanted, width - 1);
        bool sound = is_sound(sequence, COUNT(shape.tokens), shape.slot_count), is_live = sound && wanted < width;
        uint head = channel / value_size, end = sound ? sequence.first + sequence.count : 0;
        uint group =
            arguments.cycles != 0 ? head % shape.group_count : head / (shape.head_count / shape.group_count);
        ulong column = (ulong(head) * size + first_row) * value_size + channel % value_size;
        float state[SCAN_EACH];
        UNROLL for (uint i = 0; i < SCAN_EACH; i++) {
            state[i] = is_live && first_row + i < size && sequence.source >= 0
                           ? AT(float, SCAN_STATE, column + ulong(sequence.source) * width * size + i * value_size)
                           : 0;
        }
        for (uint token = sequence.first; token < end; token++) {
            ulong at = (ulong(token) * shape.group_count + group) * size + first_row;
            float k[SCAN_EACH], q[SCAN_EACH], sums[3] = {0, 0, 0};
            UNROLL for (uint i = 0; i < SCAN_EACH; i++) {
                k[i] = first_row + i < size ? AT(float, DELTA_K, at + i) : 0;
                q[i] = first_row + i < size ? AT(float, DELTA_Q, at + i) : 0;
                sums[0] = fma(k[i], state[i], sums[0]), sums[1] = fma(k[i], k[i], sums[1]),
                sums[2] = fma(q[i], q[i], sums[2]);
            }
            UNROLL for (uint i = 0; i < 3; i++) {
                parts[i * THREADS + THREAD] = sums[i];
            }
            BARRIER();
            float k_scale = 1 / sqrt(sum_lanes(parts, 1, columns) + arguments.epsilon);
            float q_scale = 1 / sqrt((sum_lanes(parts, 2, columns) + arguments.epsilon) * float(size));
            at = ulong(token) * shape.head_count + head;
            float decay = exp(AT(float, SCAN_RATES, head) * softplus(AT(float, SCAN_STEPS, at)));
            float missing =
                AT(float, SCAN_X, ulong(token) * width + channel) - decay * k_scale * sum_lanes(parts, 0, columns);
            float update = missing * k_scale / (1 + exp(-AT(float, DELTA_STRENGTHS, at))), sum = 0;
            UNROLL for (uint i = 0; i < SCAN_EACH; i++) {
                state[i] = fma(k[i], update, state[i] * decay);
                sum = fma(q[i], state[i], sum);
            }
            parts[3 * THREADS + THREAD] = sum;
            BARRIER();
            if (is_live && first_row == 0)
                AT(float, SCAN_RESULT, ulong(token) * width + channel) = sum_lanes(parts, 3, columns) * q_scale;
        }
        UNROLL for (uint i = 0; i < SCAN_EACH; i++) {
            if (is_live && first_row + i < size)
                AT(float, SCAN_STATE, column + ulong(sequence.destination) * width * size + i * value_size) =
                    state[i];
        }
    }
}
