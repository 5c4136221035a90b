/* What the device can do at best. Each kernel writes only if the impossible happens, so that its work is kept. */

KERNEL(read_memory, THREADS, limits_arguments) {
    BEGIN;
    uint seen = 0;
    EACH_ITEM(item, arguments.amount / (8 * THREADS)) {
        UNROLL for (uint i = 0; i < 8; i++) {
            uint4 words = AT(uint4, LIMITS_MEMORY, (item * 8 + i) * THREADS + THREAD);
            seen |= words.x | words.y | words.z | words.w;
        }
    }
    if (seen != 0)
        AT(uint, LIMITS_MEMORY, 0) = seen;
}

KERNEL(spin, THREADS, limits_arguments) {
    BEGIN;
    float values[SPIN_EACH], factor = 1.0f / float(THREAD + 2), sum = 0;
    UNROLL for (uint i = 0; i < SPIN_EACH; i++) {
        values[i] = float(i);
    }
    for (uint round = 0; round < arguments.amount; round += 8) {
        UNROLL for (uint i = 0; i < 8 * SPIN_EACH; i++) {
            values[i % SPIN_EACH] = fma(values[i % SPIN_EACH], factor, 1.0f);
        }
    }
    UNROLL for (uint i = 0; i < SPIN_EACH; i++) {
        sum += values[i];
    }
    if (sum < 0)
        AT(float, LIMITS_MEMORY, 0) = sum;
}
