/* Choosing experts, and their products. */
#include "operands.h"

/* Puts `item` among the `count` best, of which `held` are there so far. */
static void insert(int32_t item, const float *merits, int32_t *best, int64_t held, int64_t count) {
    int64_t at = held < count ? held : count;
    for (; at > 0 && merits[item] > merits[best[at - 1]]; at--)
        if (at < count)
            best[at] = best[at - 1];
    if (at < count)
        best[at] = item;
}

static float group_merit(const tn__call *call, const float *merits, int64_t size) {
    int32_t best[2] = {0};
    for (int32_t i = 0; i < size; i++)
        insert(i, merits, best, i, 2);
    bool of_two = integer(call, TN_ATTRIBUTE_GROUP_MERIT) == TN_GROUP_MERIT_BEST_TWO;
    return of_two ? merits[best[0]] + merits[best[1]] : merits[best[0]];
}

static void choose(const tn__call *call, const float *scores, int64_t width, int32_t *experts, int64_t count) {
    const float *bias = optional(call, 1);
    int64_t groups = integer(call, TN_ATTRIBUTE_GROUPS), kept_count = integer(call, TN_ATTRIBUTE_KEPT_GROUPS);
    float *merits = call->work, *group_merits = merits + width;
    int32_t *kept = (int32_t *)(group_merits + groups);
    for (int64_t i = 0; i < width; i++)
        merits[i] = bias ? scores[i] + bias[i] : scores[i];
    for (int32_t group = 0; group < groups; group++) {
        group_merits[group] = group_merit(call, merits + group * (width / groups), width / groups);
        insert(group, group_merits, kept, group, kept_count);
    }
    for (int32_t expert = 0, held = 0; expert < width; expert++) {
        bool is_open = groups == 0;
        for (int64_t i = 0; i < kept_count && !is_open; i++)
            is_open = kept[i] == expert / (width / groups);
        if (is_open)
            insert(expert, merits, experts, held++, count);
    }
}

void tn__reference_route(const tn__call *call) {
    operand all_scores = input(call, 0), all_experts = result(call, 0), all_shares = result(call, 1);
    const float *factors = optional(call, 2);
    int64_t count = all_experts.width, sharing = integer(call, TN_ATTRIBUTE_SHARING);
    bool all = sharing == TN_SHARING_ALL, softens = all || sharing == TN_SHARING_CHOSEN;
    for (int64_t n = 0; n < all_scores.rows; n++) {
        const float *scores = all_scores.reals + n * all_scores.width;
        int32_t *experts = all_experts.integers + n * count;
        choose(call, scores, all_scores.width, experts, count);
        double total = softens ? 0 : 1e-20, highest = -INFINITY;
        for (int64_t i = 0; i < (all ? all_scores.width : count); i++)
            highest = fmax(highest, scores[all ? i : experts[i]]);
        for (int64_t i = 0; i < (all ? all_scores.width : count); i++)
            total += softens ? exp(scores[all ? i : experts[i]] - highest) : scores[experts[i]];
        for (int64_t c = 0; c < count; c++) {
            double share = softens ? exp(scores[experts[c]] - highest) : scores[experts[c]];
            share *= real(call, TN_ATTRIBUTE_SCALE, 1) * (factors ? factors[experts[c]] : 1);
            all_shares.reals[n * count + c] = (float)(sharing == TN_SHARING_SCORES ? share : share / total);
        }
    }
}

void tn__reference_combine(const tn__call *call) {
    operand x = input(call, 0), shares = input(call, 1), y = result(call, 0);
    for (int64_t n = 0; n < y.rows; n++) {
        for (int64_t i = 0; i < y.width; i++) {
            double sum = 0;
            for (int64_t c = 0; c < shares.width; c++)
                sum += (double)shares.reals[n * shares.width + c] * x.reals[n * x.width + c * y.width + i];
            y.reals[n * y.width + i] = (float)sum;
        }
    }
}

void tn__reference_routed_matmul(const tn__call *call) {
    operand x = input(call, 0), weights = input(call, 1), y = result(call, 0);
    const int32_t *experts = optional(call, 2);
    const float *bias = optional(call, 3);
    int64_t height = (int64_t)weights.value->dims[1], depth = (int64_t)weights.value->dims[2];
    int64_t choice_count = y.width / height;
    memset(y.reals, 0, (size_t)(y.rows * y.width) * sizeof(float));
    for (int64_t row = 0, decoded = -1; row < weights.rows * height; row++) {
        for (int64_t choice = 0, expert = row / height; choice < y.rows * choice_count; choice++) {
            if ((experts ? experts[choice] : choice % choice_count) != expert)
                continue;
            if (decoded != row)
                decode(&weights, decoded = row, depth, call->work);
            const float *token = x.reals + (x.width == depth ? choice / choice_count : choice) * depth;
            y.reals[choice * height + row % height] =
                (float)(dot(token, call->work, depth) + (bias ? bias[row] : 0));
        }
    }
}
