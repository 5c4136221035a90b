/* The tests that follow `is`. */
#include "jinja/call.h"

#define KIND(name) (1 << J_##name)
#define SEQUENCES (KIND(UNDEFINED) | KIND(STRING) | KIND(LIST) | KIND(TUPLE) | KIND(RANGE) | KIND(DICT))

static j_value is_of_kind(j_run *run, const j_call *call) {
    (void)run;
    return j_boolean(call->variant >> call->self.kind & 1);
}

static j_value is_boolean(j_run *run, const j_call *call) {
    (void)run;
    return j_boolean(call->self.kind == J_BOOLEAN && call->self.integer == call->variant);
}

static j_value is_escaped(j_run *run, const j_call *call) {
    (void)run;
    return j_boolean(call->self.safe);
}

static j_value compares(j_run *run, const j_call *call) {
    return tn__j_operate(run, (j_operator)call->variant, call->self, call->at[0]);
}

static j_value leaves_remainder(j_run *run, const j_call *call) {
    j_value rest = tn__j_operate(run, J_MODULO, call->self, j_or(call->at[0], j_integer(2)));
    return j_boolean(tn__j_equal(run, rest, j_integer(call->variant)));
}

static j_value is_in_case(j_run *run, const j_call *call) {
    return j_boolean(tn__j_is_in_case(run, tn__j_str(run, call->self), (j_case)call->variant));
}

static j_value is_same(j_run *run, const j_call *call) {
    j_value left = call->self, right = call->at[0];
    if (left.kind != right.kind || left.kind == J_UNDEFINED)
        return j_boolean(false);
    return j_boolean(left.kind <= J_STRING ? tn__j_equal(run, left, right) : left.list == right.list);
}

static j_value names_function(j_run *run, const j_call *call) {
    j_string name = tn__j_str(run, call->self);
    return j_boolean(call->variant ? tn__j_find_function(tn__j_tests, name) : tn__j_find_filter(name));
}

const j_function tn__j_tests[] = {
    {"defined", "", is_of_kind, ~KIND(UNDEFINED)},
    {"undefined", "", is_of_kind, KIND(UNDEFINED)},
    {"none", "", is_of_kind, KIND(NONE)},
    {"boolean", "", is_of_kind, KIND(BOOLEAN)},
    {"integer", "", is_of_kind, KIND(INTEGER)},
    {"float", "", is_of_kind, KIND(REAL)},
    {"number", "", is_of_kind, KIND(BOOLEAN) | KIND(INTEGER) | KIND(REAL)},
    {"string", "", is_of_kind, KIND(STRING)},
    {"mapping", "", is_of_kind, KIND(DICT)},
    {"sequence", "", is_of_kind, SEQUENCES},
    {"iterable", "", is_of_kind, SEQUENCES | KIND(VIEW) | KIND(GENERATOR) | KIND(LOOP)},
    {"callable", "", is_of_kind, KIND(UNDEFINED) | KIND(LOOP) | KIND(MACRO) | KIND(FUNCTION)},
    {"true", "", is_boolean, true},
    {"false", "", is_boolean, false},
    {"escaped", "", is_escaped, 0},
    {"odd", "", leaves_remainder, 1},
    {"even", "", leaves_remainder, 0},
    {"divisibleby", "num", leaves_remainder, 0},
    {"lower", "", is_in_case, J_LOWER},
    {"upper", "", is_in_case, J_UPPER},
    {"sameas", "other", is_same, 0},
    {"filter", "", names_function, false},
    {"test", "", names_function, true},
    {"in", "seq", compares, J_IN},
    {"==", "other", compares, J_EQUAL},
    {"eq", "other", compares, J_EQUAL},
    {"equalto", "other", compares, J_EQUAL},
    {"!=", "other", compares, J_UNEQUAL},
    {"ne", "other", compares, J_UNEQUAL},
    {"<", "other", compares, J_LESS},
    {"lt", "other", compares, J_LESS},
    {"lessthan", "other", compares, J_LESS},
    {"<=", "other", compares, J_AT_MOST},
    {"le", "other", compares, J_AT_MOST},
    {">", "other", compares, J_GREATER},
    {"gt", "other", compares, J_GREATER},
    {"greaterthan", "other", compares, J_GREATER},
    {">=", "other", compares, J_AT_LEAST},
    {"ge", "other", compares, J_AT_LEAST},
    {0},
};
