/* The values of a template, and what Python does with them. */
#ifndef TENON_JINJA_VALUE_H
#define TENON_JINJA_VALUE_H

#include "jinja/text.h"

typedef enum j_kind {
    J_MISSING, /* no value at all, as of an argument that was left out */
    J_UNDEFINED,
    J_NONE,
    J_BOOLEAN,
    J_INTEGER,
    J_REAL,
    J_STRING,
    /* These hold a list. */
    J_LIST,
    J_TUPLE,
    J_RANGE,
    J_VIEW,      /* a dictionary's keys, values or items */
    J_GENERATOR, /* is true even when empty, and gives its items only once */
    /* These hold a dictionary. */
    J_DICT,
    J_NAMESPACE,
    J_CYCLER,
    J_LOOP,
    J_MACRO,
    J_FUNCTION,
} j_kind;

typedef struct j_list j_list;
typedef struct j_dict j_dict;
typedef struct j_loop j_loop;
typedef struct j_macro j_macro;
typedef struct j_method j_method;

typedef struct j_value {
    j_kind kind;
    bool safe; /* a string that escapes as HTML whatever is added to it */
    union {
        int64_t integer; /* and a boolean */
        double real;
        j_string string; /* and the name of what is undefined */
        j_list *list;
        j_dict *dict;
        j_loop *loop;
        const j_macro *macro;
        const j_method *method;
    };
} j_value;

struct j_list {
    j_value *items;
    size_t count, capacity;
    const char *view_name;
    bool is_group; /* a pair whose items are also called `grouper` and `list` */
};

typedef struct j_pair {
    j_value key, value;
} j_pair;

/* In the order of insertion. */
struct j_dict {
    j_pair *pairs;
    size_t count, capacity;
};

static inline j_value j_none(void) {
    return (j_value){.kind = J_NONE};
}

static inline j_value j_undefined(j_string name) {
    return (j_value){.kind = J_UNDEFINED, .string = name};
}

static inline j_value j_boolean(bool truth) {
    return (j_value){.kind = J_BOOLEAN, .integer = truth};
}

static inline j_value j_integer(int64_t integer) {
    return (j_value){.kind = J_INTEGER, .integer = integer};
}

static inline j_value j_real(double real) {
    return (j_value){.kind = J_REAL, .real = real};
}

static inline j_value j_text(j_string string) {
    return (j_value){.kind = J_STRING, .string = string};
}

/* A string that is safe if `model` is. */
static inline j_value j_text_like(j_value model, j_string string) {
    return (j_value){.kind = J_STRING, .safe = model.safe, .string = string};
}

static inline bool j_is_whole(j_value value) {
    return value.kind == J_BOOLEAN || value.kind == J_INTEGER;
}

static inline bool j_is_number(j_value value) {
    return j_is_whole(value) || value.kind == J_REAL;
}

static inline double j_as_real(j_value number) {
    return number.kind == J_REAL ? number.real : (double)number.integer;
}

static inline bool j_has_list(j_value value) {
    return value.kind >= J_LIST && value.kind <= J_GENERATOR;
}

static inline bool j_is_indexed(j_value value) {
    return value.kind >= J_LIST && value.kind <= J_RANGE;
}

/* Whether an optional argument is there, and is not None. */
static inline bool j_is_given(j_value value) {
    return value.kind != J_MISSING && value.kind != J_NONE;
}

static inline j_value j_or(j_value value, j_value fallback) {
    return value.kind == J_MISSING ? fallback : value;
}

j_value tn__j_new_list(j_run *run, j_kind kind, size_t capacity);
void tn__j_push(j_run *run, j_list *list, j_value item);
void tn__j_push_all(j_run *run, j_list *list, const j_list *more);
j_value tn__j_copy_list(j_run *run, j_kind kind, const j_list *list);
j_value tn__j_new_pair(j_run *run, j_value first, j_value second);

j_value tn__j_new_dict(j_run *run, j_kind kind);
j_pair *tn__j_lookup(j_run *run, const j_dict *dict, j_value key);
void tn__j_store(j_run *run, j_dict *dict, j_value key, j_value value);

/* Stores the members of a dictionary, or a list of pairs. */
void tn__j_store_all(j_run *run, j_dict *dict, j_value source);

/* Its members as tuples, in a list of that kind. */
j_value tn__j_pairs(j_run *run, j_kind kind, const j_dict *dict);

/* Fails with "`wanted`, not" and the value's type, or with the name of what is undefined. */
_Noreturn void tn__j_refuse(j_run *run, const char *wanted, j_value value);
const char *tn__j_type_name(j_value value);
int64_t tn__j_need_integer(j_run *run, j_value value);
j_string tn__j_need_string(j_run *run, j_value value);

bool tn__j_truth(j_value value);
size_t tn__j_length(j_run *run, j_value value);

/* What a loop over it would see. It may be the value's own list. */
j_list *tn__j_items(j_run *run, j_value value);

bool tn__j_equal(j_run *run, j_value left, j_value right);

/* -1, 0 or 1; J_UNORDERED if one is NaN. */
enum { J_UNORDERED = 2 };
int tn__j_order(j_run *run, j_value left, j_value right);

bool tn__j_contains(j_run *run, j_value whole, j_value part);

/* operators.c */
typedef enum j_operator {
    J_ADD,
    J_SUBTRACT,
    J_MULTIPLY,
    J_DIVIDE,
    J_FLOOR_DIVIDE,
    J_MODULO,
    J_POWER,
    J_JOIN,
    J_EQUAL,
    J_UNEQUAL,
    J_LESS,
    J_AT_MOST,
    J_GREATER,
    J_AT_LEAST,
    J_IN,
    J_NOT_IN,
} j_operator;

j_value tn__j_operate(j_run *run, j_operator operation, j_value left, j_value right);

/* access.c: a.name prefers an attribute and a[key] a member, and each falls back on the other. The methods that
 * change their object exist only where they are `called` at once. */
j_value tn__j_attribute(j_run *run, j_value object, j_string name, bool called);
j_value tn__j_own_attribute(j_run *run, j_value object, j_string name, bool called); /* or J_MISSING */
j_value tn__j_item(j_run *run, j_value object, j_value key);
j_value tn__j_slice(j_run *run, j_value object, j_value start, j_value stop, j_value step);

/* print.c: Python's str(), repr(), and json.dumps(). */
j_string tn__j_str(j_run *run, j_value value);
j_string tn__j_repr(j_run *run, j_value value);

typedef struct j_json_style {
    bool ascii, sorted, indented;
    j_string indent, comma, colon;
} j_json_style;

j_string tn__j_json(j_run *run, j_value value, const j_json_style *style);

/* list_filters.c: a stable sort of `items` in place, by `keys`, which it sorts too and which may be `items`. */
void tn__j_sort(j_run *run, j_list *items, j_list *keys, bool reverse);

/* format.c: the % operator and str.format(). */
j_string tn__j_percent(j_run *run, j_string format, j_value arguments);
j_string tn__j_format(j_run *run, j_string format, const j_list *positional, const j_dict *named);

#endif
