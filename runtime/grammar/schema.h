/* JSON Schema to rules. A value must meet a list of conditions all at once. Choices and negations among them are
 * resolved into further lists, until only plain keywords are left, and those are joined for each type.
 *
 * The rules may match fewer values than the schema accepts, and never more. */
#ifndef TENON_GRAMMAR_SCHEMA_H
#define TENON_GRAMMAR_SCHEMA_H

#include <jansson.h>

#include "grammar/dfa.h"
#include "grammar/grammar.h"

/* Keywords of the schemas that are made here. */
#define TN__TYPES "\1types"                /* a mask of the kinds below */
#define TN__NOT_VALUES "\1notValues"       /* a list */
#define TN__NOT_PATTERNS "\1notPatterns"   /* a list */
#define TN__NOT_MULTIPLE "\1notMultipleOf" /* a number */
#define TN__MADE "\1made"                  /* its "properties" do not close the object to others */

enum {
    TN__IS_NULL = 1,
    TN__IS_BOOLEAN = 2,
    TN__IS_INTEGER = 4,
    TN__IS_FRACTION = 8,
    TN__IS_NUMBER = TN__IS_INTEGER | TN__IS_FRACTION,
    TN__IS_STRING = 16,
    TN__IS_ARRAY = 32,
    TN__IS_OBJECT = 64,
    TN__IS_ANY = 127,
};

/* What is known of one schema, or one list of them, by its address. */
typedef struct tn__subschema {
    json_t *json;
    bool is_open, is_checked;
    bool has_plain;  /* keywords besides those that refer to other schemas for the same value */
    json_t *target;  /* of its $ref */
    json_t *choices; /* its anyOf, if and dependencies, as lists of which one must hold */
    json_t *negation;
} tn__subschema;

typedef struct tn__schema {
    tn_grammar *grammar;
    tn__rules *rules;
    json_t *root;
    size_t length; /* of its text */
    json_t *kept;  /* the values that were made, so that no address is used twice */
    bool has_inner_ids;
    tn__table addresses, lists;
    tn__buffer subschemas, solutions; /* in the order of those */
    uint32_t depth;
    /* Grows when values are left out that might have been the only ones. */
    uint64_t omissions;
    const json_t *omitting_schema;
    const char *omitting_keyword;
    uint32_t space, character; /* nodes: what may come between tokens of JSON, and any character of a string */
} tn__schema;

/* schema.c. A report is a failure or, if the grammar is lenient, a warning; either way the caller goes on without
 * the keyword. */
void tn__report(tn__schema *self, tn_status status, const json_t *schema, const char *keyword, const char *reason);
void tn__warn(tn__schema *self, const json_t *schema, const char *keyword, const char *reason);
void tn__omit(tn__schema *self, const json_t *schema, const char *keyword);
json_t *tn__keep(tn__schema *self, json_t *made);
void tn__append_made(tn__schema *self, json_t *list, json_t *made);
uint32_t tn__subschema_id(tn__schema *self, json_t *json); /* TN__NONE after a failure */
bool tn__descend(tn__schema *self);                        /* if true, the caller lowers `depth` again */

static inline tn__subschema *tn__subschema_at(const tn__schema *self, uint32_t id) {
    return TN__ITEMS(tn__subschema, self->subschemas) + id;
}

static inline tn__text tn__string_of(const json_t *string) {
    return (tn__text){json_is_string(string) ? json_string_value(string) : "", json_string_length(string)};
}

static inline uint32_t tn__mark(tn__schema *self, const char *text) {
    return tn__literal(self->rules, tn__text_of(text), TN__OF_TEXT);
}

/* schema_refs.c */
json_t *tn__resolve(tn__schema *self, const json_t *holder, const char *reference);
bool tn__has_inner_ids(const json_t *root);
/* Appends the path as "#/a/0", or is false. */
bool tn__find_path(const json_t *root, const json_t *sought, tn__buffer *path);

/* schema_keywords.c: checks the schema and those that apply to the same value. Gives its id, or TN__NONE. */
uint32_t tn__check_schema(tn__schema *self, json_t *schema);
uint32_t tn__types_of(const json_t *schema);

/* schema_negation.c */
json_t *tn__negation(tn__schema *self, uint32_t id);
json_t *tn__schema_of_value(tn__schema *self, json_t *value); /* of an array or an object */

/* schema_lists.c. A list of conditions is a buffer that starts zeroed, and solving it releases it. */
void tn__require(tn__schema *self, tn__buffer *list, json_t *schema); /* which may be NULL */
uint32_t tn__solve(tn__schema *self, tn__buffer *list);

/* Schemas whose plain keywords must all hold. */
typedef struct tn__plain {
    json_t **schemas;
    uint32_t count;
} tn__plain;

/* schema_values.c */
uint32_t tn__value_node(tn__schema *self, tn__plain plain);
void tn__count_bounds(tn__plain plain, const char *low, const char *high, uint32_t *least, uint32_t *most);

/* schema_strings.c */
void tn__make_text_nodes(tn__schema *self);
uint32_t tn__quoted(tn__schema *self, tn__text text);
uint32_t tn__string_node(tn__schema *self, tn__plain plain);
tn__dfa tn__string_patterns(tn__schema *self, tn__plain plain);
bool tn__is_known_format(const char *name);

/* schema_numbers.c */
uint32_t tn__number_node(tn__schema *self, tn__plain plain, uint32_t types);
uint32_t tn__given_number_node(tn__schema *self, tn__plain plain, const json_t *value);
long double tn__number_of(const json_t *number);

/* schema_arrays.c and schema_objects.c */
uint32_t tn__array_node(tn__schema *self, tn__plain plain);
uint32_t tn__object_node(tn__schema *self, tn__plain plain);

#endif
