/* A value fails a schema if it fails one of its keywords, so a negation is a choice of ways to fail. Leaving a way
 * out only makes the rules match less. */
#include "grammar/schema.h"

static const struct {
    const char *keyword, *opposite, *type;
    int step; /* from a count to the opposite one */
} limits[] = {
    {"minimum", "exclusiveMaximum", "number", 0},
    {"maximum", "exclusiveMinimum", "number", 0},
    {"exclusiveMinimum", "maximum", "number", 0},
    {"exclusiveMaximum", "minimum", "number", 0},
    {"multipleOf", TN__NOT_MULTIPLE, "number", 0},
    {"minLength", "maxLength", "string", -1},
    {"maxLength", "minLength", "string", 1},
    {"minItems", "maxItems", "array", -1},
    {"maxItems", "minItems", "array", 1},
    {"minProperties", "maxProperties", "object", -1},
    {"maxProperties", "minProperties", "object", 1},
};

static const char *const incomplete[] = {"additionalProperties", "patternProperties", "propertyNames", "items",
                                         "additionalItems",      "uniqueItems",       "format",        "oneOf"};

json_t *tn__schema_of_value(tn__schema *self, json_t *value) {
    bool is_array = json_is_array(value);
    json_t *parts = is_array ? json_array() : json_object(), *names = json_array(), *member = NULL;
    json_int_t count = (json_int_t)(is_array ? json_array_size(value) : json_object_size(value));
    size_t index = 0, length = 0;
    const char *key = NULL;
    json_array_foreach(value, index, member) tn__append_made(self, parts, json_pack("{sO}", "const", member));
    json_object_keylen_foreach(value, key, length, member) {
        tn__append_made(self, names, json_stringn(key, length));
        tn__rules_check(self->rules,
                        json_object_setn_new(parts, key, length, json_pack("{sO}", "const", member)) == 0);
    }
    json_t *made = is_array ? json_pack("{sssosIsI}", "type", "array", "prefixItems", parts, "minItems", count,
                                        "maxItems", count)
                            : json_pack("{sssosOsI}", "type", "object", "properties", parts, "required", names,
                                        "maxProperties", count);
    json_decref(names);
    return tn__keep(self, made);
}

static json_t *none_of(tn__schema *self, const json_t *schemas) {
    json_t *all = json_array();
    for (size_t i = 0; i < json_array_size(schemas); i++)
        tn__append_made(self, all, json_pack("{sO}", "not", json_array_get(schemas, i)));
    return json_pack("{so}", "allOf", all);
}

/* Takes the values. */
static json_t *other_than(tn__schema *self, json_t *values) {
    json_t *compounds = json_array(), *value = NULL;
    size_t index = 0;
    json_array_foreach(values, index, value) {
        if (json_is_array(value) || json_is_object(value))
            tn__append_made(self, compounds, json_pack("{sO}", "not", tn__schema_of_value(self, value)));
    }
    return json_pack("{soso}", TN__NOT_VALUES, values, "allOf", compounds);
}

static void fail_limits(tn__schema *self, const json_t *schema, json_t *ways) {
    for (size_t i = 0; i < TN__COUNT(limits); i++) {
        json_t *limit = json_object_get(schema, limits[i].keyword);
        if (!json_is_number(limit) || (limits[i].step < 0 && json_number_value(limit) == 0))
            continue;
        limit = limits[i].step ? json_real(json_number_value(limit) + limits[i].step) : json_incref(limit);
        tn__append_made(self, ways, json_pack("{ssso}", "type", limits[i].type, limits[i].opposite, limit));
    }
}

/* Of the items that share a schema, only the first is made to fail. */
static void fail_items(tn__schema *self, const json_t *schema, json_t *ways) {
    json_t *items = json_object_get(schema, "items");
    json_t *prefix = json_is_array(items) ? items : json_object_get(schema, "prefixItems");
    json_t *rest = json_is_array(items) ? json_object_get(schema, "additionalItems") : items;
    for (size_t i = 0; i < json_array_size(prefix) + !!rest && tn__rules_spend(self->rules, i); i++) {
        json_t *failing = json_array(), *item = json_array_get(prefix, i);
        for (size_t before = 0; before < i; before++)
            tn__rules_check(self->rules, json_array_append(failing, json_true()) == 0);
        tn__append_made(self, failing, json_pack("{sO}", "not", item ? item : rest));
        tn__append_made(
            self, ways,
            json_pack("{sssIso}", "type", "array", "minItems", (json_int_t)i + 1, "prefixItems", failing));
    }
}

static void fail_properties(tn__schema *self, const json_t *schema, json_t *ways) {
    size_t index = 0;
    const char *key = NULL;
    json_t *value = NULL;
    json_array_foreach(json_object_get(schema, "required"), index, value) tn__append_made(
        self, ways,
        json_pack("{sss{sb}sb}", "type", "object", "properties", json_string_value(value), false, TN__MADE, true));
    json_object_foreach(json_object_get(schema, "properties"), key, value)
        tn__append_made(self, ways,
                        json_pack("{sss[s]s{s{sO}}sb}", "type", "object", "required", key, "properties", key, "not",
                                  value, TN__MADE, true));
}

static void fail_values(tn__schema *self, const json_t *schema, json_t *ways) {
    json_t *value = NULL;
    if (tn__types_of(schema) != TN__IS_ANY)
        tn__append_made(self, ways, json_pack("{si}", TN__TYPES, (int)(TN__IS_ANY & ~tn__types_of(schema))));
    if ((value = json_object_get(schema, "const")))
        tn__append_made(self, ways, other_than(self, json_pack("[O]", value)));
    if ((value = json_object_get(schema, "enum")))
        tn__append_made(self, ways, other_than(self, json_incref(value)));
    if ((value = json_object_get(schema, "pattern")))
        tn__append_made(self, ways, json_pack("{sss[O]}", "type", "string", TN__NOT_PATTERNS, value));
}

static void fail_parts(tn__schema *self, const tn__subschema *known, json_t *ways) {
    size_t index = 0;
    json_t *part = NULL;
    if (known->target)
        tn__append_made(self, ways, json_pack("{sO}", "not", known->target));
    if ((part = json_object_get(known->json, "not")))
        tn__append_made(self, ways, json_incref(part));
    if ((part = json_object_get(known->json, "oneOf")))
        tn__append_made(self, ways, none_of(self, part));
    json_array_foreach(json_object_get(known->json, "allOf"), index, part)
        tn__append_made(self, ways, json_pack("{sO}", "not", part));
    json_array_foreach(known->choices, index, part) tn__append_made(self, ways, none_of(self, part));
}

json_t *tn__negation(tn__schema *self, uint32_t id) {
    tn__subschema *known = tn__subschema_at(self, id);
    if (!known->negation) {
        known->negation = tn__keep(self, json_array());
        fail_values(self, known->json, known->negation);
        fail_limits(self, known->json, known->negation);
        fail_items(self, known->json, known->negation);
        fail_properties(self, known->json, known->negation);
        fail_parts(self, known, known->negation);
    }
    for (size_t i = 0; i < TN__COUNT(incomplete); i++)
        if (json_object_get(known->json, incomplete[i]))
            tn__omit(self, known->json, incomplete[i]);
    return known->negation;
}
