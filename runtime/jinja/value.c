#include "jinja/value.h"

#include <math.h>

j_value tn__j_new_list(j_run *run, j_kind kind, size_t capacity) {
    j_list *list = tn__j_allocate(run, 1, sizeof *list);
    list->items = tn__j_allocate(run, capacity, sizeof *list->items);
    list->capacity = capacity;
    return (j_value){.kind = kind, .list = list};
}

void tn__j_push(j_run *run, j_list *list, j_value item) {
    j_spend(run, 1);
    list->items = tn__j_grow(run, list->items, list->count, &list->capacity, sizeof item);
    list->items[list->count++] = item;
}

void tn__j_push_all(j_run *run, j_list *list, const j_list *more) {
    for (size_t i = 0, count = more->count; i < count; i++)
        tn__j_push(run, list, more->items[i]);
}

j_value tn__j_copy_list(j_run *run, j_kind kind, const j_list *list) {
    j_value copy = tn__j_new_list(run, kind, list->count);
    tn__j_push_all(run, copy.list, list);
    return copy;
}

j_value tn__j_new_pair(j_run *run, j_value first, j_value second) {
    return tn__j_copy_list(run, J_TUPLE, &(j_list){.items = (j_value[]){first, second}, .count = 2});
}

j_value tn__j_new_dict(j_run *run, j_kind kind) {
    return (j_value){.kind = kind, .dict = tn__j_allocate(run, 1, sizeof(j_dict))};
}

j_pair *tn__j_lookup(j_run *run, const j_dict *dict, j_value key) {
    if (key.kind == J_LIST || key.kind == J_DICT)
        tn__j_refuse(run, "a key must be a string, a number or a tuple", key);
    j_spend(run, dict->count / 8);
    for (size_t i = 0; i < dict->count; i++) {
        const j_value *held = &dict->pairs[i].key;
        bool differs = key.kind == J_STRING && held->kind == J_STRING && held->string.length != key.string.length;
        if (!differs && tn__j_equal(run, *held, key))
            return &dict->pairs[i];
    }
    return NULL;
}

void tn__j_store(j_run *run, j_dict *dict, j_value key, j_value value) {
    j_pair *pair = tn__j_lookup(run, dict, key);
    if (!pair) {
        dict->pairs = tn__j_grow(run, dict->pairs, dict->count, &dict->capacity, sizeof *pair);
        pair = &dict->pairs[dict->count++];
        pair->key = key;
    }
    pair->value = value;
}

void tn__j_store_all(j_run *run, j_dict *dict, j_value source) {
    const j_list *pairs =
        source.kind == J_DICT ? tn__j_pairs(run, J_LIST, source.dict).list : tn__j_items(run, source);
    for (size_t i = 0; i < pairs->count; i++) {
        const j_list *pair = tn__j_items(run, pairs->items[i]);
        if (pair->count != 2)
            tn__j_fail(run, "a dictionary is made of pairs, not of %zu items", pair->count);
        tn__j_store(run, dict, pair->items[0], pair->items[1]);
    }
}

j_value tn__j_pairs(j_run *run, j_kind kind, const j_dict *dict) {
    j_value pairs = tn__j_new_list(run, kind, dict->count);
    for (size_t i = 0; i < dict->count; i++)
        tn__j_push(run, pairs.list, tn__j_new_pair(run, dict->pairs[i].key, dict->pairs[i].value));
    return pairs;
}

const char *tn__j_type_name(j_value value) {
    static const char *const names[] = {"nothing",      "an undefined value",
                                        "none",         "a boolean",
                                        "an integer",   "a float",
                                        "a string",     "a list",
                                        "a tuple",      "a range",
                                        "a view",       "a generator",
                                        "a dictionary", "a namespace",
                                        "a cycler",     "a loop",
                                        "a macro",      "a function"};
    return names[value.kind];
}

void tn__j_refuse(j_run *run, const char *wanted, j_value value) {
    if (value.kind == J_UNDEFINED)
        tn__j_fail(run, "'%.*s' is undefined", J_SHOWN(value.string));
    tn__j_fail(run, "%s, not %s", wanted, tn__j_type_name(value));
}

int64_t tn__j_need_integer(j_run *run, j_value value) {
    if (!j_is_whole(value))
        tn__j_refuse(run, "an integer is needed", value);
    return value.integer;
}

j_string tn__j_need_string(j_run *run, j_value value) {
    if (value.kind != J_STRING)
        tn__j_refuse(run, "a string is needed", value);
    return value.string;
}

bool tn__j_truth(j_value value) {
    if (j_is_number(value))
        return j_as_real(value) != 0;
    if (value.kind == J_STRING)
        return value.string.length;
    if (j_has_list(value))
        return value.kind == J_GENERATOR || value.list->count;
    return value.kind == J_DICT ? value.dict->count : value.kind > J_NONE;
}

size_t tn__j_length(j_run *run, j_value value) {
    if (value.kind == J_STRING)
        return tn__j_count_characters(run, value.string);
    if (value.kind == J_DICT)
        return value.dict->count;
    if (j_has_list(value) && value.kind != J_GENERATOR)
        return value.list->count;
    if (value.kind != J_UNDEFINED)
        tn__j_refuse(run, "only a string, a list or a dictionary has a length", value);
    return 0;
}

j_list *tn__j_items(j_run *run, j_value value) {
    if (j_has_list(value) && value.kind != J_GENERATOR)
        return value.list;
    j_list *items = tn__j_new_list(run, J_LIST, value.kind == J_STRING ? tn__j_length(run, value) : 0).list;
    if (value.kind == J_GENERATOR) {
        j_list all = *value.list;
        *value.list = *items;
        *items = all;
    } else if (value.kind == J_DICT) {
        for (size_t i = 0; i < value.dict->count; i++)
            tn__j_push(run, items, value.dict->pairs[i].key);
    } else if (value.kind == J_STRING) {
        for (size_t at = 0, next = 0; at < value.string.length; at = next) {
            tn__j_next(value.string, &next);
            tn__j_push(run, items, j_text(j_part(value.string, at, next)));
        }
    } else if (value.kind != J_UNDEFINED) {
        tn__j_refuse(run, "only a string, a list or a dictionary has items", value);
    }
    return items;
}

/* How many items at the start are equal. */
static size_t count_equal(j_run *run, const j_list *left, const j_list *right) {
    size_t count = 0;
    j_descend(run);
    for (; count < left->count && count < right->count; count++)
        if (!tn__j_equal(run, left->items[count], right->items[count]))
            break;
    run->depth--;
    return count;
}

static bool dicts_are_equal(j_run *run, const j_dict *left, const j_dict *right) {
    bool equal = left->count == right->count;
    j_descend(run);
    for (size_t i = 0; equal && i < left->count; i++) {
        const j_pair *other = tn__j_lookup(run, right, left->pairs[i].key);
        equal = other && tn__j_equal(run, left->pairs[i].value, other->value);
    }
    run->depth--;
    return equal;
}

bool tn__j_equal(j_run *run, j_value left, j_value right) {
    j_spend(run, 1);
    if (j_is_number(left) && j_is_number(right))
        return tn__j_order(run, left, right) == 0;
    if (left.kind != right.kind)
        return false;
    if (left.kind == J_STRING)
        return left.string.length == right.string.length && tn__j_order(run, left, right) == 0;
    if (left.kind <= J_NONE || left.list == right.list)
        return true;
    if (j_has_list(left) && left.kind != J_GENERATOR)
        return left.list->count == right.list->count && count_equal(run, left.list, right.list) == left.list->count;
    return left.kind == J_DICT && dicts_are_equal(run, left.dict, right.dict);
}

#define SIGN_OF_DIFFERENCE(left, right) (((left) > (right)) - ((left) < (right)))

int tn__j_order(j_run *run, j_value left, j_value right) {
    if (j_is_whole(left) && j_is_whole(right))
        return SIGN_OF_DIFFERENCE(left.integer, right.integer);
    if (j_is_number(left) && j_is_number(right)) {
        double first = j_as_real(left), second = j_as_real(right);
        return isunordered(first, second) ? J_UNORDERED : SIGN_OF_DIFFERENCE(first, second);
    }
    if (left.kind == J_STRING && right.kind == J_STRING) {
        size_t shared = left.string.length < right.string.length ? left.string.length : right.string.length;
        j_spend(run, shared / 64);
        int order = memcmp(left.string.data, right.string.data, shared);
        return order ? SIGN_OF_DIFFERENCE(order, 0) : SIGN_OF_DIFFERENCE(left.string.length, right.string.length);
    }
    if (left.kind == J_UNDEFINED || right.kind == J_UNDEFINED)
        tn__j_refuse(run, "", left.kind == J_UNDEFINED ? left : right);
    if (left.kind != right.kind || (left.kind != J_LIST && left.kind != J_TUPLE))
        tn__j_fail(run, "%s and %s have no order", tn__j_type_name(left), tn__j_type_name(right));
    size_t same = count_equal(run, left.list, right.list);
    if (same == left.list->count || same == right.list->count)
        return SIGN_OF_DIFFERENCE(left.list->count, right.list->count);
    j_descend(run);
    int order = tn__j_order(run, left.list->items[same], right.list->items[same]);
    run->depth--;
    return order;
}

bool tn__j_contains(j_run *run, j_value whole, j_value part) {
    if (whole.kind == J_STRING)
        return tn__j_find(run, whole.string, 0, tn__j_need_string(run, part)) != J_NOWHERE;
    if (whole.kind == J_DICT)
        return tn__j_lookup(run, whole.dict, part);
    const j_list *items = j_has_list(whole) ? whole.list : tn__j_items(run, whole);
    for (size_t i = 0; i < items->count; i++)
        if (tn__j_equal(run, items->items[i], part))
            return true;
    return false;
}
