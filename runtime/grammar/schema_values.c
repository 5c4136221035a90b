/* A value that plain keywords describe: one of those that they list, or else any of the types that they allow. */
#include <math.h>

#include "grammar/schema.h"

void tn__count_bounds(tn__plain plain, const char *low, const char *high, uint32_t *least, uint32_t *most) {
    *least = 0;
    *most = TN__UNBOUNDED;
    for (uint32_t i = 0; i < plain.count; i++) {
        const json_t *from = json_object_get(plain.schemas[i], low), *to = json_object_get(plain.schemas[i], high);
        *least = (uint32_t)fmin(fmax(*least, json_number_value(from)), TN__MAX_REPEAT);
        if (to && json_number_value(to) < TN__MAX_REPEAT)
            *most = (uint32_t)fmin(*most, json_number_value(to));
    }
}

static uint32_t kind_of(const json_t *value) {
    if (json_is_number(value))
        return json_number_value(value) == floor(json_number_value(value)) ? TN__IS_INTEGER : TN__IS_FRACTION;
    if (json_is_array(value) || json_is_object(value))
        return json_is_array(value) ? TN__IS_ARRAY : TN__IS_OBJECT;
    return json_is_string(value) ? TN__IS_STRING : json_is_null(value) ? TN__IS_NULL : TN__IS_BOOLEAN;
}

/* As JSON Schema has it, 1 equals 1.0, which json_equal() denies. */
static bool are_equal(tn__schema *self, json_t *one, json_t *other) {
    if (json_is_number(one) && json_is_number(other))
        return tn__number_of(one) == tn__number_of(other);
    if (!other || json_typeof(one) != json_typeof(other) || (!json_is_array(one) && !json_is_object(one)))
        return json_equal(one, other);
    bool same = json_array_size(one) == json_array_size(other) &&
                json_object_size(one) == json_object_size(other) &&
                tn__rules_spend(self->rules, json_array_size(one) + json_object_size(one));
    size_t index = 0, length = 0;
    const char *key = NULL;
    json_t *member = NULL;
    json_array_foreach(one, index, member) same = same && are_equal(self, member, json_array_get(other, index));
    json_object_keylen_foreach(one, key, length, member) same =
        same && are_equal(self, member, json_object_getn(other, key, length));
    return same;
}

static bool holds(tn__schema *self, const json_t *values, json_t *value) {
    for (size_t i = 0; i < json_array_size(values) && tn__rules_spend(self->rules, 1); i++)
        if (are_equal(self, value, json_array_get(values, i)))
            return true;
    return false;
}

/* `source` is a list that the value is known to be in. */
static bool is_listed(tn__schema *self, tn__plain plain, json_t *value, const json_t *source) {
    for (uint32_t i = 0; i < plain.count && tn__rules_spend(self->rules, 4); i++) {
        json_t *only = json_object_get(plain.schemas[i], "const"),
               *values = json_object_get(plain.schemas[i], "enum");
        if ((only && !are_equal(self, value, only)) ||
            (values && values != source && !holds(self, values, value)) ||
            holds(self, json_object_get(plain.schemas[i], TN__NOT_VALUES), value))
            return false;
    }
    return true;
}

/* A given array or object is one more schema, whose members are given in turn. */
static uint32_t given_compound_node(tn__schema *self, tn__plain plain, json_t *value) {
    tn__buffer schemas = {0};
    TN__APPEND(json_t *, schemas, tn__schema_of_value(self, value));
    for (uint32_t i = 0; i < plain.count; i++)
        TN__APPEND(json_t *, schemas, plain.schemas[i]);
    tn__plain all = {TN__ITEMS(json_t *, schemas), TN__LENGTH(json_t *, schemas)};
    uint32_t node = json_is_array(value) ? tn__array_node(self, all) : tn__object_node(self, all);
    tn__rules_release(self->rules, &schemas);
    return node;
}

static uint32_t given_string_node(tn__schema *self, tn__plain plain, const tn__dfa *patterns, tn__text text) {
    uint32_t least = 0, most = 0, length = 0;
    tn__count_bounds(plain, "minLength", "maxLength", &least, &most);
    tn__rules_spend(self->rules, text.length);
    for (size_t at = 0; at < text.length; length++)
        tn__next_character(text, &at);
    return length >= least && length <= most && tn__dfa_accepts(patterns, text) ? tn__quoted(self, text)
                                                                                : TN__NEVER;
}

static uint32_t word_node(tn__schema *self, const json_t *value) {
    return tn__mark(self, json_is_null(value) ? "null" : json_is_true(value) ? "true" : "false");
}

/* `values` is a list, or else `only` is the one value. */
static uint32_t given_node(tn__schema *self, tn__plain plain, uint32_t types, json_t *only, const json_t *values) {
    uint32_t node = TN__NEVER;
    tn__dfa patterns = tn__string_patterns(self, plain);
    for (size_t i = 0; i < (values ? json_array_size(values) : 1) && self->rules->status == TN_OK; i++) {
        json_t *value = values ? json_array_get(values, i) : only;
        uint32_t kind = kind_of(value);
        if (!(kind & types) || !is_listed(self, plain, value, values))
            continue;
        node = tn__either(self->rules, node,
                          kind & (TN__IS_ARRAY | TN__IS_OBJECT) ? given_compound_node(self, plain, value)
                          : kind & TN__IS_STRING ? given_string_node(self, plain, &patterns, tn__string_of(value))
                          : kind & TN__IS_NUMBER ? tn__given_number_node(self, plain, value)
                                                 : word_node(self, value));
    }
    tn__dfa_free(self->rules, &patterns);
    return node;
}

uint32_t tn__value_node(tn__schema *self, tn__plain plain) {
    uint32_t types = TN__IS_ANY, node = TN__NEVER;
    json_t *only = NULL, *values = NULL, *words[] = {json_null(), json_true(), json_false()};
    for (uint32_t i = 0; i < plain.count; i++) {
        types &= tn__types_of(plain.schemas[i]);
        only = only ? only : json_object_get(plain.schemas[i], "const");
        values = values ? values : json_object_get(plain.schemas[i], "enum");
    }
    if (only || values)
        return given_node(self, plain, types, only, only ? NULL : values);
    for (size_t i = 0; i < sizeof words / sizeof(json_t *); i++)
        if ((types & kind_of(words[i])) && is_listed(self, plain, words[i], NULL))
            node = tn__either(self->rules, node, word_node(self, words[i]));
    if (types & TN__IS_NUMBER)
        node = tn__either(self->rules, node, tn__number_node(self, plain, types));
    if (types & TN__IS_STRING)
        node = tn__either(self->rules, node, tn__string_node(self, plain));
    if (types & TN__IS_ARRAY)
        node = tn__either(self->rules, node, tn__array_node(self, plain));
    return types & TN__IS_OBJECT ? tn__either(self->rules, node, tn__object_node(self, plain)) : node;
}
