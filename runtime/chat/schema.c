#include "chat/schema.h"

/* Past these, a schema is taken to accept anything. A visit is so many steps, and a listed value is one. */
enum { MOST_HOPS = 16, LONGEST_REFERENCE = 256, VISIT = 256, MOST_WORK = 1024 * VISIT };

const json_t *tn__follow_reference(const json_t *root, const json_t *schema) {
    const json_t *reference = json_object_get(schema, "$ref");
    const char *path = tn__string_text(reference).data;
    if (!reference)
        return schema;
    if (*path++ != '#' || json_string_length(reference) > LONGEST_REFERENCE)
        return NULL;
    for (size_t length; *path == '/'; path += length) {
        length = strcspn(++path, "/");
        root = json_is_array(root) ? json_array_get(root, strtoul(path, NULL, 10))
                                   : json_object_getn(root, path, length);
    }
    return *path ? NULL : root;
}

const json_t *tn__resolve_schema(const json_t *root, const json_t *schema) {
    for (int hop = 0; hop < MOST_HOPS && json_object_get(schema, "$ref"); hop++)
        schema = tn__follow_reference(root, schema);
    return schema;
}

const json_t *tn__member_schema(const json_t *schema, tn__text key) {
    const json_t *own = json_object_getn(json_object_get(schema, "properties"), key.data, key.length);
    return own ? own : json_object_get(schema, "additionalProperties");
}

static unsigned named_types(const json_t *type) {
    static const struct {
        const char *name;
        unsigned types;
    } names[] = {{"object", TN__OBJECT_TYPE},  {"array", TN__ARRAY_TYPE},   {"string", TN__STRING_TYPE},
                 {"integer", TN__NUMBER_TYPE}, {"number", TN__NUMBER_TYPE}, {"boolean", TN__BOOLEAN_TYPE},
                 {"null", 1 << JSON_NULL}};
    for (size_t i = 0; i < TN__COUNT(names); i++)
        if (tn__text_is(tn__string_text(type), names[i].name))
            return names[i].types;
    unsigned types = 0;
    for (size_t i = 0; i < json_array_size(type); i++)
        types |= json_is_string(json_array_get(type, i)) ? named_types(json_array_get(type, i)) : 0;
    return types ? types : TN__ANY_TYPE;
}

static bool accepts_nothing(const json_t *schema) {
    const json_t *negated = json_object_get(schema, "not");
    return json_is_false(schema) || json_is_true(negated) ||
           (json_is_object(negated) && !json_object_size(negated));
}

static unsigned find_types(const json_t *root, const json_t *schema, int depth, size_t *work) {
    if (depth > MOST_HOPS || *work > MOST_WORK)
        return TN__ANY_TYPE;
    const json_t *constant = json_object_get(schema, "const"), *values = json_object_get(schema, "enum");
    const json_t *all = json_object_get(schema, "allOf"), *any = json_object_get(schema, "anyOf");
    const json_t *type = json_object_get(schema, "type");
    any = any ? any : json_object_get(schema, "oneOf");
    *work += VISIT + json_array_size(type) + json_array_size(values) + json_array_size(any) + json_array_size(all);
    unsigned types =
        accepts_nothing(schema) ? 0 : named_types(type) & (constant ? 1u << json_typeof(constant) : TN__ANY_TYPE);
    unsigned listed = json_is_array(values) ? 0 : TN__ANY_TYPE, chosen = json_is_array(any) ? 0 : TN__ANY_TYPE;
    for (size_t i = 0; i < json_array_size(values); i++)
        listed |= 1u << json_typeof(json_array_get(values, i));
    for (size_t i = 0; i < json_array_size(any); i++)
        chosen |= find_types(root, json_array_get(any, i), depth + 1, work);
    for (size_t i = 0; i < json_array_size(all); i++)
        types &= find_types(root, json_array_get(all, i), depth + 1, work);
    if (json_object_get(schema, "$ref"))
        types &= find_types(root, tn__follow_reference(root, schema), depth + 1, work);
    return types & listed & chosen;
}

unsigned tn__schema_types(const json_t *root, const json_t *schema, size_t *work) {
    size_t own = 0;
    unsigned types = find_types(root, schema, 0, &own);
    if (work)
        *work += own;
    return types;
}

const char *tn__find_assertion(const json_t *schema, unsigned types, const char *handled) {
    static const struct {
        unsigned types;
        const char *names[12];
    } groups[] = {
        {TN__ANY_TYPE,
         {"const", "enum", "allOf", "anyOf", "oneOf", "not", "if", "$ref", "$dynamicRef", "$recursiveRef"}},
        {TN__NUMBER_TYPE, {"minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum", "multipleOf"}},
        {TN__STRING_TYPE, {"pattern", "format", "minLength", "maxLength"}},
        {TN__ARRAY_TYPE,
         {"items", "prefixItems", "minItems", "maxItems", "uniqueItems", "contains", "unevaluatedItems"}},
        {TN__OBJECT_TYPE,
         {"properties", "required", "additionalProperties", "patternProperties", "propertyNames", "minProperties",
          "maxProperties", "dependencies", "dependentRequired", "dependentSchemas", "unevaluatedProperties"}},
    };
    for (size_t i = 0; i < TN__COUNT(groups); i++) {
        for (const char *const *name = groups[i].names; (groups[i].types & types) && *name; name++) {
            const char *listed = strstr(handled, *name);
            if (json_object_get(schema, *name) && (!listed || listed[-1] != ' '))
                return *name;
        }
    }
    return NULL;
}
