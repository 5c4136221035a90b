/* What every kernel uses to find its memory and its work, and to reduce over its group. */

#define AT(type, place, index) ELEMENT(type, ADDRESS(place), index)
#define HAS(place) (ADDRESS(place) != 0)

#define CLEAR(array, length)                                                                                       \
    UNROLL for (uint cleared = 0; cleared < (length); cleared++) {                                                 \
        (array)[cleared] = 0;                                                                                      \
    }

/* A word of a place that may be null. Lavapipe runs both sides of a short branch, and does not mask a load that is
 * the same for all threads, so this loads something in any case. */
FUNCTION uint load_word_or(address words, ulong index, uint otherwise, address spare) {
    uint word = ELEMENT(uint, words != 0 ? words + 4 * index : spare, 0);
    return words != 0 ? word : otherwise;
}
#define WORD_OR(place, index, otherwise) load_word_or(ADDRESS(place), index, otherwise, ADDRESS(GPU_CONTROL))

/* What a gpu_count is in this run. */
#define COUNT(count)                                                                                               \
    ((count).symbol != 0 ? AT(uint, GPU_CONTROL, ((count).symbol - 1) % GPU_MOST_SYMBOLS) : (count).bound)

#define EACH_ITEM(item, total) for (uint item = GROUP; item < (total); item += GROUP_COUNT)

FUNCTION uint divide_up(uint value, uint divisor) {
    return (value + divisor - 1) / divisor;
}

/* Reducing over a group of THREADS: each thread deposits a value in a slot, and after a barrier any may collect it.
 * The order is fixed, and `room` holds PARTS floats for each slot. */
#define THREADS 128 /* GPU_THREADS */

FUNCTION void deposit_sum(LOCAL float *room, uint slot, float value) {
    UNROLL for (uint distance = TEAM / 2; distance > 0; distance /= 2) {
        value += FROM_TEAMMATE(value, distance);
    }
    if (THREAD % TEAM == 0)
        room[slot * PARTS + THREAD / TEAM] = value;
}

FUNCTION void deposit_highest(LOCAL float *room, uint slot, float value) {
    UNROLL for (uint distance = TEAM / 2; distance > 0; distance /= 2) {
        value = fmax(value, FROM_TEAMMATE(value, distance));
    }
    if (THREAD % TEAM == 0)
        room[slot * PARTS + THREAD / TEAM] = value;
}

FUNCTION float collect_sum(const LOCAL float *room, uint slot) {
    float sum = 0;
    for (uint i = 0; i < THREADS / TEAM; i++)
        sum += room[slot * PARTS + i];
    return sum;
}

FUNCTION float collect_highest(const LOCAL float *room, uint slot) {
    float highest = -INFINITY;
    for (uint i = 0; i < THREADS / TEAM; i++)
        highest = fmax(highest, room[slot * PARTS + i]);
    return highest;
}

/* All threads call it, and all get the sum. `room` holds PARTS + 1 floats. */
FUNCTION float group_sum(LOCAL float *room, float value) {
    deposit_sum(room, 0, value);
    BARRIER();
    if (THREAD == 0)
        room[PARTS] = collect_sum(room, 0);
    BARRIER();
    return room[PARTS];
}
