/* The keywords, and what their values must be. One that is reported is taken out of its schema. */
#include <math.h>

#include "grammar/schema.h"

typedef enum shape {
    ANY,
    FLAG,
    STRING,
    LIST,
    COUNT,
    NUMBER,
    BOUND,
    DIVISOR,
    TYPE,
    NAMES,
    SCHEMA,
    SCHEMAS,
    ITEMS,
    SCHEMA_MAP,
    DEPENDENCIES
} shape;

static const char *const shape_names[] = {
    [FLAG] = "it must be true or false",
    [STRING] = "it must be a string",
    [LIST] = "it must be an array",
    [COUNT] = "it must be a whole number, 0 or more",
    [NUMBER] = "it must be a number",
    [BOUND] = "it must be a number",
    [DIVISOR] = "it must be a number above 0",
    [TYPE] = "it must be null, boolean, integer, number, string, array or object, or a list of those",
    [NAMES] = "it must be an array of strings",
    [SCHEMA] = "it must be a schema: an object, true or false",
    [SCHEMAS] = "it must be an array of schemas",
    [ITEMS] = "it must be a schema",
    [SCHEMA_MAP] = "it must be an object of schemas",
    [DEPENDENCIES] = "it must be an object of schemas or of arrays of names",
};

/* Names with a space on each side. */
static const struct {
    const char *names;
    shape shape;
    bool is_plain;
} keywords[] = {
    {" type ", TYPE, true},
    {" const " TN__TYPES " " TN__MADE " ", ANY, true},
    {" enum " TN__NOT_VALUES " ", LIST, true},
    {" minimum maximum ", NUMBER, true},
    {" exclusiveMinimum exclusiveMaximum ", BOUND, true},
    {" multipleOf " TN__NOT_MULTIPLE " ", DIVISOR, true},
    {" minLength maxLength minItems maxItems minProperties maxProperties ", COUNT, true},
    {" pattern format ", STRING, true},
    {" uniqueItems ", FLAG, true},
    {" required " TN__NOT_PATTERNS " ", NAMES, true},
    {" items ", ITEMS, true},
    {" prefixItems ", SCHEMAS, true},
    {" additionalItems additionalProperties propertyNames ", SCHEMA, true},
    {" properties patternProperties ", SCHEMA_MAP, true},
    {" $ref ", STRING, false},
    {" allOf anyOf oneOf ", SCHEMAS, false},
    {" not if then else ", SCHEMA, false},
    {" dependencies dependentRequired dependentSchemas ", DEPENDENCIES, false},
    {" $schema $id id $anchor $dynamicAnchor $recursiveAnchor $vocabulary $comment $defs definitions title "
     "description default examples example deprecated readOnly writeOnly contentEncoding contentMediaType "
     "contentSchema discriminator nullable ",
     ANY, false},
};

static const char unsupported[] = " contains minContains maxContains unevaluatedItems unevaluatedProperties "
                                  "$dynamicRef $recursiveRef divisibleBy disallow extends ";

static bool lists(const char *names, const char *name) {
    char spaced[32];
    return !strchr(name, ' ') && snprintf(spaced, sizeof spaced, " %s ", name) < (int)sizeof spaced &&
           strstr(names, spaced);
}

static uint32_t type_named(const json_t *name) {
    static const struct {
        const char *name;
        uint32_t types;
    } types[] = {{"null", TN__IS_NULL},     {"boolean", TN__IS_BOOLEAN}, {"integer", TN__IS_INTEGER},
                 {"number", TN__IS_NUMBER}, {"string", TN__IS_STRING},   {"array", TN__IS_ARRAY},
                 {"object", TN__IS_OBJECT}};
    for (size_t i = 0; i < TN__COUNT(types); i++)
        if (tn__text_is(tn__string_of(name), types[i].name))
            return types[i].types;
    return 0;
}

uint32_t tn__types_of(const json_t *schema) {
    const json_t *type = json_object_get(schema, "type"), *mask = json_object_get(schema, TN__TYPES);
    uint32_t types = json_is_false(schema) ? 0 : type ? type_named(type) : TN__IS_ANY;
    for (size_t i = 0; i < json_array_size(type); i++)
        types |= type_named(json_array_get(type, i));
    return mask ? types & (uint32_t)json_integer_value(mask) : types;
}

static bool has_shape(json_t *value, shape wanted);

static bool all_have_shape(json_t *parent, shape wanted, shape other) {
    size_t index = 0, wrong = 0;
    const char *key = NULL;
    json_t *value = NULL;
    json_array_foreach(parent, index, value) wrong += !has_shape(value, wanted);
    json_object_foreach(parent, key, value) wrong += !has_shape(value, wanted) && !has_shape(value, other);
    return !wrong;
}

static bool has_shape(json_t *value, shape wanted) {
    double number = json_number_value(value);
    switch (wanted) {
    case FLAG:
        return json_is_boolean(value);
    case STRING:
        return json_is_string(value);
    case LIST:
        return json_is_array(value);
    case COUNT:
        return json_is_number(value) && number >= 0 && number == floor(number);
    case NUMBER:
        return json_is_number(value);
    case BOUND: /* draft 4 has a flag here */
        return json_is_number(value) || json_is_boolean(value);
    case DIVISOR:
        return number > 0;
    case TYPE:
        return type_named(value) ||
               (json_is_array(value) && all_have_shape(value, STRING, STRING) && all_have_shape(value, TYPE, TYPE));
    case NAMES:
        return json_is_array(value) && all_have_shape(value, STRING, STRING);
    case SCHEMA:
        return json_is_object(value) || json_is_boolean(value);
    case SCHEMAS:
        return json_is_array(value) && all_have_shape(value, SCHEMA, SCHEMA);
    case ITEMS:
        return has_shape(value, SCHEMA) || has_shape(value, SCHEMAS);
    case SCHEMA_MAP:
    case DEPENDENCIES:
        return json_is_object(value) && all_have_shape(value, SCHEMA, wanted == SCHEMA_MAP ? SCHEMA : NAMES);
    default:
        return true;
    }
}

/* False if the keyword was reported. */
static bool check_keyword(tn__schema *self, const json_t *schema, const char *key, json_t *value, bool *has_plain) {
    for (size_t i = 0; i < TN__COUNT(keywords); i++) {
        if (!lists(keywords[i].names, key))
            continue;
        if (!has_shape(value, keywords[i].shape)) {
            tn__report(self, TN_ERROR_INVALID, schema, key, shape_names[keywords[i].shape]);
            return false;
        }
        if (strcmp(key, "format") == 0 && !tn__is_known_format(json_string_value(value))) {
            char reason[128];
            snprintf(reason, sizeof reason, "the format \"%.40s\" is unknown; write a \"pattern\" for it",
                     json_string_value(value));
            tn__report(self, TN_ERROR_UNSUPPORTED, schema, key, reason);
            return false;
        }
        *has_plain |= keywords[i].is_plain;
        return true;
    }
    if (lists(unsupported, key))
        tn__report(self, TN_ERROR_UNSUPPORTED, schema, key,
                   "it is not supported; leave it out and check the reply instead");
    else if (strncmp(key, "x-", 2) != 0)
        tn__warn(self, schema, key, "JSON Schema has no such keyword");
    return true;
}

static bool check_keywords(tn__schema *self, json_t *schema) {
    bool has_plain = json_is_false(schema);
    const char *key = NULL;
    json_t *value = NULL;
    void *next = NULL;
    json_object_foreach_safe(schema, next, key, value) {
        if (tn__rules_spend(self->rules, 20) && !check_keyword(self, schema, key, value, &has_plain) &&
            tn__keep(self, json_incref(value)))
            json_object_del(schema, key);
    }
    return has_plain;
}

static json_t *find_target(tn__schema *self, const json_t *schema) {
    const char *reference = json_string_value(json_object_get(schema, "$ref"));
    json_t *target = reference ? tn__resolve(self, schema, reference) : NULL;
    if (!reference || has_shape(target, SCHEMA))
        return target;
    char reason[320];
    bool is_local = *reference == '#';
    snprintf(reason, sizeof reason,
             is_local ? "there is no schema at %.200s"
                      : "%.200s is no single part of the schema, and is never fetched; copy it into \"$defs\"",
             reference);
    tn__report(self, is_local ? TN_ERROR_INVALID : TN_ERROR_UNSUPPORTED, schema, "$ref", reason);
    return NULL;
}

static json_t *list_choices(tn__schema *self, const json_t *schema) {
    static const char *const dependencies[] = {"dependencies", "dependentRequired", "dependentSchemas"};
    json_t *any = json_object_get(schema, "anyOf"), *test = json_object_get(schema, "if");
    json_t *then = json_object_get(schema, "then"), *otherwise = json_object_get(schema, "else");
    json_t *choices = json_array();
    if (any)
        tn__append_made(self, choices, json_incref(any));
    if (test && (then || otherwise))
        tn__append_made(self, choices,
                        json_pack("[{s[OO*]}{sOs[O*]}]", "allOf", test, then, "not", test, "allOf", otherwise));
    for (size_t i = 0; i < TN__COUNT(dependencies); i++) {
        const char *key = NULL;
        json_t *value = NULL;
        json_object_foreach(json_object_get(schema, dependencies[i]), key, value) {
            json_t *needed = json_is_array(value) ? json_pack("{sO}", "required", value) : json_incref(value);
            tn__append_made(self, choices,
                            json_pack("[{s{sb}sb}{sss[s]s[o]}]", "properties", key, false, TN__MADE, true, "type",
                                      "object", "required", key, "allOf", needed));
        }
    }
    if (json_array_size(choices))
        return tn__keep(self, choices);
    json_decref(choices);
    return NULL;
}

static void check_all(tn__schema *self, const json_t *schemas) {
    for (size_t i = 0; i < json_array_size(schemas); i++)
        tn__check_schema(self, json_array_get(schemas, i));
}

uint32_t tn__check_schema(tn__schema *self, json_t *schema) {
    uint32_t id = schema ? tn__subschema_id(self, schema) : TN__NONE;
    if (id == TN__NONE || tn__subschema_at(self, id)->is_checked)
        return id;
    if (tn__subschema_at(self, id)->is_open) {
        tn__buffer path = {0};
        tn__find_path(self->root, schema, &path);
        tn__rules_fail(self->rules, TN_ERROR_INVALID,
                       "the schema at %.*s refers to itself through \"$ref\" with no "
                       "property or item between",
                       TN__SHOWN(tn__buffer_text(&path)));
        free(path.data);
    }
    if (!tn__descend(self))
        return TN__NONE;
    tn__subschema_at(self, id)->is_open = true;
    tn__subschema checked = {.json = schema, .is_checked = true, .has_plain = check_keywords(self, schema)};
    checked.target = find_target(self, schema);
    checked.choices = list_choices(self, schema);
    tn__check_schema(self, checked.target);
    tn__check_schema(self, json_object_get(schema, "not"));
    check_all(self, json_object_get(schema, "allOf"));
    check_all(self, json_object_get(schema, "oneOf"));
    for (size_t i = 0; i < json_array_size(checked.choices); i++)
        check_all(self, json_array_get(checked.choices, i));
    *tn__subschema_at(self, id) = checked;
    self->depth--;
    return self->rules->status == TN_OK ? id : TN__NONE;
}
