/* The filters of lists and dictionaries. */
#include "jinja/call.h"

static const j_value missing = {.kind = J_MISSING};

/* The text up to the next `separator`, which `*at` steps past. */
static j_string next_part(j_run *run, j_string text, size_t *at, const char *separator) {
    size_t start = *at, end = tn__j_find(run, text, start, j_literal(separator));
    end = end == J_NOWHERE ? text.length : end;
    *at = end + 1;
    return j_part(text, start, end);
}

static j_value key_or_index(j_string part) {
    int64_t index = 0;
    for (size_t i = 0; i < part.length; i++) {
        if (part.data[i] < '0' || part.data[i] > '9' || i > 16)
            return j_text(part);
        index = index * 10 + part.data[i] - '0';
    }
    return part.length ? j_integer(index) : j_text(part);
}

/* Follows a path such as "function.name" or "calls.0". With no path it gives the item. */
static j_value follow(j_run *run, j_value item, j_value path, j_value fallback) {
    if (!j_is_given(path))
        return item;
    size_t at = 0;
    do {
        item = tn__j_item(run, item,
                          path.kind == J_STRING ? key_or_index(next_part(run, path.string, &at, ".")) : path);
        item = item.kind == J_UNDEFINED && j_is_given(fallback) ? fallback : item;
    } while (path.kind == J_STRING && at <= path.string.length);
    return item;
}

static j_value fold(j_run *run, j_value key, j_value case_sensitive) {
    return key.kind == J_STRING && !tn__j_truth(case_sensitive)
               ? j_text(tn__j_change_case(run, key.string, J_LOWER))
               : key;
}

static j_list *keys_of(j_run *run, const j_list *items, j_value path, j_value fallback, j_value case_sensitive) {
    j_list *keys = tn__j_new_list(run, J_LIST, items->count).list;
    for (size_t i = 0; i < items->count; i++)
        tn__j_push(run, keys, fold(run, follow(run, items->items[i], path, fallback), case_sensitive));
    return keys;
}

void tn__j_sort(j_run *run, j_list *items, j_list *keys, bool reverse) {
    size_t count = items->count;
    j_pair *from = tn__j_allocate(run, count, 2 * sizeof *from), *to = from + count;
    for (size_t i = 0; i < count; i++)
        from[i] = (j_pair){keys->items[i], items->items[i]};
    for (size_t width = 1; width < count; width *= 2) {
        j_spend(run, count);
        for (size_t start = 0; start < count; start += 2 * width) {
            size_t middle = start + width < count ? start + width : count;
            size_t end = middle + width < count ? middle + width : count;
            for (size_t i = start, left = start, right = middle; i < end; i++) {
                bool overtakes =
                    left == middle ||
                    (right < end && tn__j_order(run, from[right].key, from[left].key) == (reverse ? 1 : -1));
                to[i] = from[overtakes ? right++ : left++];
            }
        }
        j_pair *merged = to;
        to = from;
        from = merged;
    }
    for (size_t i = 0; i < count; i++) {
        keys->items[i] = from[i].key;
        items->items[i] = from[i].value;
    }
}

static j_value to_list(j_run *run, const j_call *call) {
    return tn__j_copy_list(run, J_LIST, tn__j_items(run, call->self));
}

static j_value length(j_run *run, const j_call *call) {
    return j_integer((int64_t)tn__j_length(run, call->self));
}

/* Each key is a list, with an item for each path between commas. */
static j_value sort(j_run *run, const j_call *call) {
    j_value sorted = to_list(run, call), paths = call->at[2];
    j_list *keys = tn__j_new_list(run, J_LIST, sorted.list->count).list;
    for (size_t i = 0; i < sorted.list->count; i++) {
        j_value key = tn__j_new_list(run, J_LIST, 1);
        size_t at = 0;
        do {
            j_value path = paths.kind == J_STRING ? j_text(next_part(run, paths.string, &at, ",")) : paths;
            tn__j_push(run, key.list, fold(run, follow(run, sorted.list->items[i], path, missing), call->at[1]));
        } while (paths.kind == J_STRING && at <= paths.string.length);
        tn__j_push(run, keys, key);
    }
    tn__j_sort(run, sorted.list, keys, tn__j_truth(call->at[0]));
    return sorted;
}

static j_value pairs_of(j_run *run, j_kind kind, j_value dict) {
    if (dict.kind != J_DICT)
        tn__j_refuse(run, "a dictionary is needed", dict);
    return tn__j_pairs(run, kind, dict.dict);
}

static j_value to_pairs(j_run *run, const j_call *call) {
    return call->self.kind == J_UNDEFINED ? tn__j_new_list(run, J_GENERATOR, 0)
                                          : pairs_of(run, J_GENERATOR, call->self);
}

static j_value sort_dict(j_run *run, const j_call *call) {
    j_value pairs = pairs_of(run, J_LIST, call->self);
    j_string by = tn__j_str(run, j_or(call->at[1], j_text(j_literal("key"))));
    if (!j_is(by, "key") && !j_is(by, "value"))
        tn__j_fail(run, "dictsort sorts by key or by value, not by '%.*s'", J_SHOWN(by));
    j_list *keys = keys_of(run, pairs.list, j_integer(j_is(by, "value")), missing, call->at[0]);
    tn__j_sort(run, pairs.list, keys, tn__j_truth(call->at[2]));
    return pairs;
}

static j_value group(j_run *run, const j_call *call) {
    j_list *items = to_list(run, call).list, *members = NULL;
    j_list *keys = keys_of(run, items, call->at[0], call->at[1], call->at[2]);
    j_value groups = tn__j_new_list(run, J_LIST, 0);
    tn__j_sort(run, items, keys, false);
    for (size_t i = 0; i < items->count; i++) {
        if (!i || !tn__j_equal(run, keys->items[i - 1], keys->items[i])) {
            j_value pair = tn__j_new_pair(run, follow(run, items->items[i], call->at[0], call->at[1]),
                                          tn__j_new_list(run, J_LIST, 0));
            pair.list->is_group = true;
            members = pair.list->items[1].list;
            tn__j_push(run, groups.list, pair);
        }
        tn__j_push(run, members, items->items[i]);
    }
    return groups;
}

static j_value unique(j_run *run, const j_call *call) {
    const j_list *items = tn__j_items(run, call->self),
                 *keys = keys_of(run, items, call->at[1], missing, call->at[0]);
    j_value kept = tn__j_new_list(run, J_GENERATOR, 0);
    j_dict seen = {0};
    for (size_t i = 0; i < items->count; i++) {
        tn__j_store(run, &seen, keys->items[i], j_none());
        if (seen.count > kept.list->count)
            tn__j_push(run, kept.list, items->items[i]);
    }
    return kept;
}

static j_value extreme(j_run *run, const j_call *call) {
    const j_list *items = tn__j_items(run, call->self),
                 *keys = keys_of(run, items, call->at[1], missing, call->at[0]);
    size_t best = 0;
    for (size_t i = 1; i < items->count; i++)
        best = tn__j_order(run, keys->items[i], keys->items[best]) == call->variant ? i : best;
    return items->count ? items->items[best] : j_undefined(j_literal(call->variant < 0 ? "min" : "max"));
}

static j_value at_end(j_run *run, const j_call *call) {
    j_value self = call->self;
    if (self.kind == J_GENERATOR && call->variant == 0 && self.list->count) {
        self.list->count--;
        self.list->capacity--;
        return *self.list->items++;
    }
    if (self.kind != J_STRING)
        self = (j_value){.kind = J_LIST, .list = tn__j_items(run, self)};
    return tn__j_item(run, self, j_integer(call->variant));
}

static j_value reverse(j_run *run, const j_call *call) {
    j_value self = call->self.kind == J_STRING ? call->self : to_list(run, call);
    j_value reversed = tn__j_slice(run, self, missing, missing, j_integer(-1));
    reversed.kind = self.kind == J_STRING || call->self.kind == J_GENERATOR ? reversed.kind : J_GENERATOR;
    return reversed;
}

static j_value sum(j_run *run, const j_call *call) {
    const j_list *terms = keys_of(run, tn__j_items(run, call->self), call->at[0], missing, j_boolean(true));
    j_value total = j_or(call->at[1], j_integer(0));
    for (size_t i = 0; i < terms->count; i++)
        total = tn__j_operate(run, J_ADD, total, terms->items[i]);
    return total;
}

static j_value join(j_run *run, const j_call *call) {
    const j_list *parts = keys_of(run, tn__j_items(run, call->self), call->at[1], missing, j_boolean(true));
    j_string separator = tn__j_str(run, j_or(call->at[0], j_text(j_literal(""))));
    j_writer out = {0};
    for (size_t i = 0; i < parts->count; i++) {
        tn__j_write(run, &out, i ? separator : j_literal(""));
        tn__j_write(run, &out, tn__j_str(run, parts->items[i]));
    }
    return j_text(j_written(&out));
}

/* `batch` makes lists of that many items, and its variant `slice` makes that many lists. */
static j_value divide(j_run *run, const j_call *call) {
    const j_list *items = tn__j_items(run, call->self);
    int64_t number = tn__j_need_integer(run, call->at[0]), count = (int64_t)items->count, taken = 0;
    if (number <= 0)
        tn__j_fail(run, "a list cannot be divided by %lld", (long long)number);
    j_value parts = tn__j_new_list(run, J_GENERATOR, 0);
    for (int64_t i = 0; call->variant ? i < number : taken < count; i++) {
        int64_t own = call->variant ? count / number + (i < count % number) : number;
        int64_t filled = call->variant ? count / number + 1 : number;
        j_value part = tn__j_new_list(run, J_LIST, 0);
        while ((int64_t)part.list->count < own && taken < count)
            tn__j_push(run, part.list, items->items[taken++]);
        while ((int64_t)part.list->count < filled && j_is_given(call->at[1]))
            tn__j_push(run, part.list, call->at[1]);
        tn__j_push(run, parts.list, part);
    }
    return parts;
}

/* Applies the filter or test that argument `index` names, with the arguments after that. */
static j_value apply_named(j_run *run, const j_call *call, size_t index, bool is_test, j_value item) {
    j_arguments rest = *call->given;
    j_string name = tn__j_need_string(run, rest.positional.items[index]);
    const j_function *function = is_test ? tn__j_find_function(tn__j_tests, name) : tn__j_find_filter(name);
    if (!function)
        tn__j_fail(run, "there is no %s '%.*s'", is_test ? "test" : "filter", J_SHOWN(name));
    rest.positional.items += index + 1;
    rest.positional.count -= index + 1;
    return tn__j_invoke(run, function, item, &rest);
}

/* For these filters, whatever is false has no items. */
static const j_list *items_if_any(j_run *run, j_value value) {
    return tn__j_truth(value) ? tn__j_items(run, value) : tn__j_new_list(run, J_LIST, 0).list;
}

static j_value map(j_run *run, const j_call *call) {
    const j_list *items = items_if_any(run, call->self);
    const j_pair *path = tn__j_lookup(run, &call->given->named, j_text(j_literal("attribute")));
    const j_pair *fallback = tn__j_lookup(run, &call->given->named, j_text(j_literal("default")));
    j_value mapped = tn__j_new_list(run, J_GENERATOR, items->count);
    if (!call->given->positional.count && !path)
        tn__j_fail(run, "map needs a filter or an attribute");
    for (size_t i = 0; i < items->count; i++)
        tn__j_push(run, mapped.list,
                   call->given->positional.count
                       ? apply_named(run, call, 0, false, items->items[i])
                       : follow(run, items->items[i], path->value, fallback ? fallback->value : missing));
    return mapped;
}

enum { BY_ATTRIBUTE = 1, REJECTING = 2 };

static j_value choose(j_run *run, const j_call *call) {
    const j_list *items = items_if_any(run, call->self), *given = &call->given->positional;
    size_t test = call->variant & BY_ATTRIBUTE;
    j_value kept = tn__j_new_list(run, J_GENERATOR, 0);
    if (given->count < test)
        tn__j_fail(run, "selectattr and rejectattr need an attribute");
    j_spend(run, items->count);
    for (size_t i = 0; i < items->count; i++) {
        j_value verdict = follow(run, items->items[i], test ? given->items[0] : missing, missing);
        verdict = given->count > test ? apply_named(run, call, test, true, verdict) : verdict;
        if (tn__j_truth(verdict) == !(call->variant & REJECTING))
            tn__j_push(run, kept.list, items->items[i]);
    }
    return kept;
}

const j_function tn__j_list_filters[] = {
    {"batch", "linecount fill_with?", divide, false},
    {"count", "", length, 0},
    {"dictsort", "case_sensitive? by? reverse?", sort_dict, 0},
    {"first", "", at_end, 0},
    {"groupby", "attribute default? case_sensitive?", group, 0},
    {"items", "", to_pairs, 0},
    {"join", "d? attribute?", join, 0},
    {"last", "", at_end, -1},
    {"length", "", length, 0},
    {"list", "", to_list, 0},
    {"map", NULL, map, 0},
    {"max", "case_sensitive? attribute?", extreme, 1},
    {"min", "case_sensitive? attribute?", extreme, -1},
    {"reject", NULL, choose, REJECTING},
    {"rejectattr", NULL, choose, REJECTING | BY_ATTRIBUTE},
    {"reverse", "", reverse, 0},
    {"select", NULL, choose, 0},
    {"selectattr", NULL, choose, BY_ATTRIBUTE},
    {"slice", "slices fill_with?", divide, true},
    {"sort", "reverse? case_sensitive? attribute?", sort, 0},
    {"sum", "attribute? start?", sum, 0},
    {"unique", "case_sensitive? attribute?", unique, 0},
    {0},
};
