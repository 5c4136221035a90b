/* Arrays. One with a prefix ends there, unless a schema says what may follow or more items are needed. */
#include "grammar/schema.h"

enum { MAX_UNIQUE = 12 };

static json_t *prefix_of(const json_t *schema) {
    json_t *items = json_object_get(schema, "items");
    return json_is_array(items) ? items : json_object_get(schema, "prefixItems");
}

static json_t *rest_of(const json_t *schema) {
    json_t *items = json_object_get(schema, "items");
    return json_is_array(items) ? json_object_get(schema, "additionalItems") : items;
}

static uint32_t item_node(tn__schema *self, tn__plain plain, uint32_t index) {
    tn__buffer list = {0};
    for (uint32_t i = 0; i < plain.count; i++) {
        json_t *own = json_array_get(prefix_of(plain.schemas[i]), index);
        tn__require(self, &list, own ? own : rest_of(plain.schemas[i]));
    }
    return tn__solve(self, &list);
}

/* An item with what comes before it. */
static uint32_t separated(tn__schema *self, uint32_t index, uint32_t item) {
    return TN__SEQUENCE(self->rules, index ? tn__mark(self, ",") : TN__EMPTY, self->space, item);
}

static uint32_t closing(tn__schema *self, uint32_t count) {
    return tn__pair(self->rules, count ? self->space : TN__EMPTY, tn__mark(self, "]"));
}

static bool is_one_text(const tn__rules *rules, uint32_t id) {
    for (; tn__node_at(rules, id)->kind == TN__PAIR; id = tn__node_at(rules, id)->b)
        if (!is_one_text(rules, tn__node_at(rules, id)->a))
            return false;
    return tn__node_at(rules, id)->kind == TN__BYTES && tn__node_at(rules, id)->a == tn__node_at(rules, id)->b;
}

/* Lists the texts of a choice between given scalars, each of which has one spelling. `*left` bounds the search. */
static bool list_values(const tn__rules *rules, uint32_t id, uint32_t *values, uint32_t *count, uint32_t *left) {
    const tn__node *node = tn__node_at(rules, id);
    if (!*left)
        return false;
    --*left;
    if (node->kind == TN__EITHER)
        return list_values(rules, node->a, values, count, left) && list_values(rules, node->b, values, count, left);
    values[(*count)++] = id;
    return is_one_text(rules, id);
}

/* What may follow, for each set of values that have been used. TN__NONE if the items are not a few given ones. */
static uint32_t unique_node(tn__schema *self, uint32_t item, uint32_t least, uint32_t most) {
    uint32_t values[4 * MAX_UNIQUE], count = 0, left = TN__COUNT(values);
    if (!list_values(self->rules, item, values, &count, &left) ||
        (count = tn__sort_words(values, count)) > MAX_UNIQUE)
        return TN__NONE;
    uint32_t *after = calloc((size_t)1 << count, sizeof *after);
    for (uint32_t used = 1U << count; after && used-- && self->rules->status == TN_OK;) {
        uint32_t length = (uint32_t)__builtin_popcount(used), next = TN__NEVER;
        for (uint32_t i = 0; i < count && length < most; i++)
            if (!(used >> i & 1))
                next = tn__either(self->rules, next, tn__pair(self->rules, values[i], after[used | 1U << i]));
        after[used] = tn__either(self->rules, length >= least ? closing(self, length) : TN__NEVER,
                                 separated(self, length, next));
    }
    uint32_t node = tn__rules_check(self->rules, after) ? after[0] : TN__NEVER;
    free(after);
    return node;
}

/* A given array is checked as it stands. */
static bool given_has_repeats(tn__schema *self, tn__plain plain, uint32_t length) {
    tn__buffer items = {0};
    for (uint32_t i = 0; i < length; i++)
        TN__APPEND(uint32_t, items, item_node(self, plain, i));
    bool has_repeats = tn__sort_words(TN__ITEMS(uint32_t, items), TN__LENGTH(uint32_t, items)) < length;
    tn__rules_release(self->rules, &items);
    return has_repeats;
}

static bool is_given(tn__plain plain) {
    for (uint32_t i = 0; i < plain.count; i++)
        if (json_object_get(plain.schemas[i], "const") || json_object_get(plain.schemas[i], "enum"))
            return true;
    return false;
}

uint32_t tn__array_node(tn__schema *self, tn__plain plain) {
    uint32_t least = 0, most = 0, length = 0, opening = tn__mark(self, "[");
    const json_t *unique = NULL;
    bool is_open = false;
    tn__count_bounds(plain, "minItems", "maxItems", &least, &most);
    for (uint32_t i = 0; i < plain.count; i++) {
        uint32_t own = (uint32_t)json_array_size(prefix_of(plain.schemas[i]));
        length = own > length ? own : length;
        is_open |= rest_of(plain.schemas[i]) != NULL;
        unique = json_is_true(json_object_get(plain.schemas[i], "uniqueItems")) ? plain.schemas[i] : unique;
    }
    if (length && !is_open && most > length && most > least)
        most = length > least ? length : least;
    if (least > most || (unique && is_given(plain) && given_has_repeats(self, plain, length)))
        return TN__NEVER;
    if (unique && most > 1 && !is_given(plain)) {
        uint32_t node = length ? TN__NONE : unique_node(self, item_node(self, plain, 0), least, most);
        if (node != TN__NONE)
            return tn__pair(self->rules, opening, node);
        tn__report(self, TN_ERROR_UNSUPPORTED, unique, "uniqueItems",
                   "the items must be an \"enum\" of at most 12 scalars");
    }

    /* The first item has no comma, so it never belongs to the repeat. */
    length = length > most ? most : length ? length : most > 0;
    uint32_t rest = most > length ? separated(self, length, item_node(self, plain, length)) : TN__NEVER;
    rest = tn__repeat(self->rules, rest, least > length ? least - length : 0,
                      most == TN__UNBOUNDED ? most : most - length);
    uint32_t node = tn__pair(self->rules, rest, closing(self, length));
    while (length-- && self->rules->status == TN_OK) {
        node = separated(self, length, tn__pair(self->rules, item_node(self, plain, length), node));
        node = tn__either(self->rules, node, length >= least ? closing(self, length) : TN__NEVER);
    }
    return tn__pair(self->rules, opening, node);
}
