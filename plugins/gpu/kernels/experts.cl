/* Choosing experts, and grouping the choices by expert. */

/* Keys fall as scores do, and as indices rise among equal scores. All are above 0. */
FUNCTION ulong key_of(float score, uint index) {
    uint bits = score == 0 ? 0 : as_uint(score);
    return ulong(bits >> 31 != 0 ? ~bits : bits | 0x80000000u) << 32 | ~index;
}

FUNCTION float merit_of(address scores, address bias, uint index) {
    return bias != 0 ? ELEMENT(float, scores, index) + ELEMENT(float, bias, index) : ELEMENT(float, scores, index);
}

FUNCTION ulong key_of_group(address scores, address bias, uint group, uint size, bool by_best_two) {
    float best = -INFINITY, second = -INFINITY;
    for (uint i = group * size; i < (group + 1) * size; i++) {
        float merit = merit_of(scores, bias, i);
        second = fmax(second, fmin(best, merit));
        best = fmax(best, merit);
    }
    return key_of(by_best_two ? best + second : best, group);
}

KERNEL(rank, THREADS, rank_arguments) {
    BEGIN;
    SHARED ulong keys[RANK_SPAN], group_keys[RANK_MOST_GROUPS];
    SHARED float room[PARTS + 1];
    address bias = ADDRESS(RANK_BIAS);
    uint groups = arguments.groups, group_size = arguments.width / max(groups, 1u);
    uint key_count = arguments.key_count, kept = arguments.kept, span_count = divide_up(key_count, RANK_SPAN),
         size = 1;
    while (size < min(key_count, uint(RANK_SPAN)))
        size *= 2;
    EACH_ITEM(item, COUNT(arguments.rows) * span_count) {
        ulong row = item / span_count;
        address scores = ADDRESS(RANK_SCORES) + row * arguments.width * 4;
        for (uint group = THREAD; group < groups; group += THREADS)
            group_keys[group] = key_of_group(scores, bias, group, group_size, arguments.by_best_two != 0);
        BARRIER();
        for (uint i = THREAD; i < size; i += THREADS) {
            uint at = item % span_count * RANK_SPAN + i, better = 0;
            for (uint group = 0; group < groups && at < key_count; group++)
                better += uint(group_keys[group] > group_keys[at / group_size]);
            bool is_out = at >= key_count || (groups != 0 && better >= arguments.kept_groups);
            keys[i] = is_out              ? 0
                      : HAS(RANK_KEYS_IN) ? AT(ulong, RANK_KEYS_IN, row * key_count + at)
                                          : key_of(merit_of(scores, bias, at), at);
        }
        BARRIER();
        /* A bitonic network, with its two loops as one. */
        for (uint run = 2, distance = 1; run <= size;
             run <<= uint(distance == 1), distance = distance == 1 ? run / 2 : distance / 2) {
            for (uint i = THREAD; i < size / 2; i += THREADS) {
                uint at = 2 * i - (i & (distance - 1));
                ulong a = keys[at], b = keys[at + distance];
                if ((a < b) == ((at & run) == 0))
                    keys[at] = b, keys[at + distance] = a;
            }
            BARRIER();
        }

        bool over_all = arguments.sharing == GPU_SHARE_ALL, softens = arguments.sharing != GPU_SHARE_PROPORTIONAL;
        uint summed = HAS(RANK_KEYS_OUT) || arguments.sharing == GPU_SHARE_SCORES ? 0
                      : over_all                                                  ? arguments.width
                                                                                  : kept;
        float highest = -INFINITY, total = 0;
        for (uint i = THREAD; i < summed; i += THREADS)
            highest = fmax(highest, ELEMENT(float, scores, over_all ? i : ~uint(keys[i])));
        deposit_highest(room, 0, highest);
        BARRIER();
        if (THREAD < max(summed, kept))
            highest = collect_highest(room, 0);
        BARRIER();
        for (uint i = THREAD; i < summed; i += THREADS) {
            float score = ELEMENT(float, scores, over_all ? i : ~uint(keys[i]));
            total += softens ? exp(score - highest) : score;
        }
        total = group_sum(room, total);
        for (uint i = THREAD; i < kept; i += THREADS) {
            uint index = ~uint(keys[i]);
            if (HAS(RANK_KEYS_OUT)) {
                AT(ulong, RANK_KEYS_OUT, ulong(item) * kept + i) = keys[i];
            } else {
                AT(uint, RANK_EXPERTS, row * kept + i) = index;
                float share = summed == 0 ? ELEMENT(float, scores, index)
                              : softens   ? exp(ELEMENT(float, scores, index) - highest) / total
                                          : ELEMENT(float, scores, index) / (total + 1e-20f);
                AT(float, RANK_SHARES, row *kept + i) =
                    share * arguments.scale * (HAS(RANK_FACTORS) ? AT(float, RANK_FACTORS, index) : 1);
            }
        }
        BARRIER();
    }
}

KERNEL(list_experts, THREADS, sort_arguments) {
    BEGIN;
    uint count = COUNT(arguments.tokens) * arguments.choice_count;
    EACH_ITEM(item, divide_up(count, THREADS)) {
        uint choice = item * THREADS + THREAD;
        if (choice < count)
            AT(uint, SORT_RESULT, choice) = choice % arguments.expert_count;
    }
}

/* The order within an expert differs from run to run, which changes no result. */
KERNEL(sort_choices, SORT_THREADS, sort_arguments) {
    BEGIN;
    SHARED uint counts[SORT_MOST_EXPERTS + 1], first_tiles[SORT_MOST_EXPERTS + 1];
    uint count = COUNT(arguments.tokens) * arguments.choice_count, last = arguments.expert_count,
         length = arguments.tile_length;
    for (uint e = THREAD; e <= last; e += SORT_THREADS)
        counts[e] = 0;
    BARRIER();
    for (uint i = THREAD; i < count; i += SORT_THREADS)
        INCREMENT(counts[min(AT(uint, SORT_EXPERTS, i), last)]);
    BARRIER();
    for (uint e = THREAD; e <= last; e += SORT_THREADS) {
        uint first = 0, tile_count = divide_up(counts[e], length);
        for (uint before = 0; before < e; before++)
            first += divide_up(counts[before], length);
        first_tiles[e] = first;
        if (e == last)
            AT(uint, SORT_RESULT, 0) = first + tile_count;
        for (uint tile = first; tile < first + tile_count; tile++)
            AT(uint, SORT_RESULT, 1 + tile * (length + 1)) = e;
        for (uint i = counts[e]; i < tile_count * length; i++)
            AT(uint, SORT_RESULT, 1 + first * (length + 1) + tile_count + i) = ~0u;
    }
    BARRIER();
    for (uint e = THREAD; e <= last; e += SORT_THREADS)
        counts[e] = 0;
    BARRIER();
    for (uint i = THREAD; i < count; i += SORT_THREADS) {
        uint expert = min(AT(uint, SORT_EXPERTS, i), last), at = INCREMENT(counts[expert]);
        AT(uint, SORT_RESULT, 2 + (first_tiles[expert] + at / length) * (length + 1) + at % length) = i;
    }
}
