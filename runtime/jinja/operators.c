/* The operators that take two values. */
#include <math.h>

#include "jinja/value.h"

static int64_t whole_power(int64_t base, int64_t exponent, bool *overflows) {
    int64_t result = 1;
    for (; exponent; exponent >>= 1) {
        if (exponent & 1)
            *overflows |= __builtin_mul_overflow(result, base, &result);
        if (exponent > 1)
            *overflows |= __builtin_mul_overflow(base, base, &base);
    }
    return result;
}

/* Division rounds down, and a remainder has the sign of the divisor. */
static j_value with_integers(j_run *run, j_operator operation, int64_t left, int64_t right) {
    int64_t result = 0;
    bool overflows = false;
    if (operation == J_ADD) {
        overflows = __builtin_add_overflow(left, right, &result);
    } else if (operation == J_SUBTRACT) {
        overflows = __builtin_sub_overflow(left, right, &result);
    } else if (operation == J_MULTIPLY) {
        overflows = __builtin_mul_overflow(left, right, &result);
    } else if (operation == J_POWER) {
        result = whole_power(left, right, &overflows);
    } else if (right == 0) {
        tn__j_fail(run, "division by zero");
    } else if (right == -1) {
        overflows = operation == J_FLOOR_DIVIDE && __builtin_sub_overflow(0, left, &result);
    } else {
        int64_t rest = left % right;
        bool behind = rest && (rest < 0) != (right < 0);
        result = operation == J_MODULO ? rest + (behind ? right : 0) : left / right - behind;
    }
    if (overflows)
        tn__j_fail(run, "an integer is past the limit of 64 bits");
    return j_integer(result);
}

static j_value with_reals(j_run *run, j_operator operation, double left, double right) {
    if (operation <= J_MULTIPLY)
        return j_real(operation == J_ADD ? left + right : operation == J_SUBTRACT ? left - right : left * right);
    if (operation == J_POWER ? left == 0 && right < 0 : right == 0)
        tn__j_fail(run, "division by zero");
    if (operation == J_DIVIDE)
        return j_real(left / right);
    if (operation == J_POWER) {
        double power = pow(left, right);
        if (!isfinite(power) && isfinite(left) && isfinite(right))
            tn__j_fail(run, "%g to the power of %g is not a float", left, right);
        return j_real(power);
    }
    double rest = fmod(left, right);
    bool behind = rest != 0 && (rest < 0) != (right < 0);
    if (operation == J_MODULO)
        return j_real(behind ? rest + right : copysign(rest, right));
    return j_real(copysign(round((left - rest) / right) - behind, left / right));
}

static bool is_sequence(j_value value) {
    return value.kind == J_STRING || value.kind == J_LIST || value.kind == J_TUPLE;
}

static j_value repeat(j_run *run, j_value sequence, int64_t count) {
    if (sequence.kind == J_STRING) {
        j_writer out = {0};
        tn__j_write_repeated(run, &out, sequence.string, count);
        return j_text_like(sequence, j_written(&out));
    }
    j_value result = tn__j_new_list(run, sequence.kind, 0);
    for (int64_t i = 0; i < count && sequence.list->count; i++)
        tn__j_push_all(run, result.list, sequence.list);
    return result;
}

static j_value append(j_run *run, j_value left, j_value right) {
    if (left.kind == J_STRING) {
        j_string first = right.safe && !left.safe ? tn__j_escape_html(run, left.string) : left.string;
        j_string second = left.safe && !right.safe ? tn__j_escape_html(run, right.string) : right.string;
        return j_text_like(left.safe ? left : right, tn__j_concatenate(run, first, second));
    }
    j_value sum = tn__j_new_list(run, left.kind, left.list->count + right.list->count);
    tn__j_push_all(run, sum.list, left.list);
    tn__j_push_all(run, sum.list, right.list);
    return sum;
}

static bool compare(j_run *run, j_operator operation, j_value left, j_value right) {
    if (operation == J_EQUAL || operation == J_UNEQUAL)
        return tn__j_equal(run, left, right) == (operation == J_EQUAL);
    if (operation == J_IN || operation == J_NOT_IN)
        return tn__j_contains(run, right, left) == (operation == J_IN);
    int order = tn__j_order(run, left, right);
    if (order == 0)
        return operation == J_AT_MOST || operation == J_AT_LEAST;
    return order == (operation == J_LESS || operation == J_AT_MOST ? -1 : 1);
}

j_value tn__j_operate(j_run *run, j_operator operation, j_value left, j_value right) {
    static const char *const signs[] = {"+", "-", "*", "/", "//", "%", "**"};
    if (operation >= J_EQUAL)
        return j_boolean(compare(run, operation, left, right));
    if (operation == J_JOIN)
        return j_text(tn__j_concatenate(run, tn__j_str(run, left), tn__j_str(run, right)));
    if (j_is_whole(left) && j_is_whole(right) && operation != J_DIVIDE &&
        (operation != J_POWER || right.integer >= 0))
        return with_integers(run, operation, left.integer, right.integer);
    if (j_is_number(left) && j_is_number(right))
        return with_reals(run, operation, j_as_real(left), j_as_real(right));
    if (operation == J_ADD && is_sequence(left) && left.kind == right.kind)
        return append(run, left, right);
    if (operation == J_MULTIPLY && is_sequence(left) && j_is_whole(right))
        return repeat(run, left, right.integer);
    if (operation == J_MULTIPLY && is_sequence(right) && j_is_whole(left))
        return repeat(run, right, left.integer);
    if (operation == J_MODULO && left.kind == J_STRING)
        return j_text(tn__j_percent(run, left.string, right));
    if (left.kind == J_UNDEFINED || right.kind == J_UNDEFINED)
        tn__j_refuse(run, "", left.kind == J_UNDEFINED ? left : right);
    tn__j_fail(run, "%s does not work on %s and %s", signs[operation], tn__j_type_name(left),
               tn__j_type_name(right));
}
