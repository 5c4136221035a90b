#include "chat/schema.h"

#include "chat/chat.h"

/* Past so many, a schema is taken to accept anything. */
enum { MOST_HOPS = 16, MOST_VISITS = 256 };

const json_t *tn__resolve_schema(const json_t *root, const json_t *schema) {
    for (int hop = 0; hop < MOST_HOPS; hop++) {
        const char *path = json_string_value(json_object_get(schema, "$ref"));
        if (!path || *path++ != '#')
            break;
        schema = root;
        for (size_t length; *path == '/'; path += length) {
            length = strcspn(++path, "/");
            schema = json_object_getn(schema, path, length);
        }
    }
    return schema;
}

static unsigned named_types(const json_t *type) {
    static const struct {
        const char *name;
        unsigned types;
    } names[] = {{"object", 1 << JSON_OBJECT},
                 {"array", 1 << JSON_ARRAY},
                 {"string", TN__STRING_TYPE},
                 {"integer", 1 << JSON_INTEGER | 1 << JSON_REAL},
                 {"number", 1 << JSON_INTEGER | 1 << JSON_REAL},
                 {"boolean", TN__BOOLEAN_TYPE},
                 {"null", 1 << JSON_NULL}};
    for (size_t i = 0; i < TN__COUNT(names); i++)
        if (tn__text_is(tn__string_text(type), names[i].name))
            return names[i].types;
    unsigned types = 0;
    for (size_t i = 0; i < json_array_size(type); i++)
        types |= json_is_string(json_array_get(type, i)) ? named_types(json_array_get(type, i)) : 0;
    return types ? types : TN__ANY_TYPE;
}

static unsigned find_types(const json_t *root, const json_t *schema, int *visits) {
    if (++*visits > MOST_VISITS)
        return TN__ANY_TYPE;
    schema = tn__resolve_schema(root, schema);
    const json_t *constant = json_object_get(schema, "const"), *values = json_object_get(schema, "enum");
    const json_t *all = json_object_get(schema, "allOf"), *any = json_object_get(schema, "anyOf");
    any = any ? any : json_object_get(schema, "oneOf");
    unsigned types = constant ? 1u << json_typeof(constant) : named_types(json_object_get(schema, "type"));
    unsigned listed = 0;
    for (size_t i = 0; i < json_array_size(values); i++)
        listed |= 1u << json_typeof(json_array_get(values, i));
    for (size_t i = 0; i < json_array_size(any); i++)
        listed |= find_types(root, json_array_get(any, i), visits);
    for (size_t i = 0; i < json_array_size(all); i++)
        types &= find_types(root, json_array_get(all, i), visits);
    return listed ? types & listed : types;
}

unsigned tn__schema_types(const json_t *root, const json_t *schema) {
    int visits = 0;
    return find_types(root, schema, &visits);
}
