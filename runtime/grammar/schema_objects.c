/* Objects. The properties that the schemas name come in their order, and then any others. Where "properties" are
 * listed there are no others, unless a keyword describes them or they are needed. */
#include "grammar/schema.h"

typedef struct key_pattern {
    uint32_t owner; /* which of the plain schemas */
    const char *text;
    json_t *schema;
    tn__dfa surely, maybe;
} key_pattern;

typedef struct member {
    uint32_t node;
    bool is_required;
} member;

typedef struct object {
    tn__schema *schema;
    tn__plain plain;
    json_t *names; /* each with whether it is required */
    tn__buffer patterns, members;
    uint32_t least, most;
} object;

static json_t *keyword(const object *self, uint32_t owner, const char *name) {
    return json_object_get(self->plain.schemas[owner], name);
}

static void add_name(object *self, tn__text name, bool is_required) {
    tn__rules_spend(self->schema->rules, 20);
    tn__rules_check(self->schema->rules,
                    json_object_setn_nocheck(self->names, name.data, name.length, json_boolean(is_required)) == 0);
}

static void gather_names(object *self) {
    size_t index = 0, length = 0;
    const char *key = NULL;
    json_t *value = NULL;
    for (uint32_t i = 0; i < self->plain.count; i++)
        json_object_keylen_foreach(keyword(self, i, "properties"), key, length, value)
            add_name(self, (tn__text){key, length}, false);
    for (uint32_t i = 0; i < self->plain.count; i++)
        json_array_foreach(keyword(self, i, "required"), index, value) add_name(self, tn__string_of(value), true);
}

static void gather_patterns(object *self, uint32_t owner) {
    tn__rules *rules = self->schema->rules;
    const char *key = NULL;
    json_t *value = NULL;
    json_object_foreach(keyword(self, owner, "patternProperties"), key, value) {
        key_pattern pattern = {owner, key, value, tn__dfa_of_pattern(rules, tn__text_of(key), false),
                               tn__dfa_of_pattern(rules, tn__text_of(key), true)};
        const char *problem = pattern.surely.problem ? pattern.surely.problem : pattern.maybe.problem;
        if (problem)
            tn__report(self->schema, TN_ERROR_UNSUPPORTED, self->plain.schemas[owner], "patternProperties",
                       problem);
        else
            tn__buffer_append(&self->patterns, &pattern, sizeof pattern);
        if (problem || self->patterns.failed) {
            tn__dfa_free(rules, &pattern.surely);
            tn__dfa_free(rules, &pattern.maybe);
        }
    }
}

/* The strings that `made` and every "propertyNames" accept. */
static uint32_t key_node(const object *self, json_t *made) {
    tn__buffer list = {0};
    tn__require(self->schema, &list, tn__keep(self->schema, made));
    for (uint32_t i = 0; i < self->plain.count; i++)
        tn__require(self->schema, &list, keyword(self, i, "propertyNames"));
    return tn__solve(self->schema, &list);
}

static uint32_t member_node(const object *self, uint32_t key, uint32_t value) {
    tn__schema *schema = self->schema;
    uint32_t gap = tn__repeat(schema->rules, tn__mark(schema, " "), 0, 1);
    return TN__SEQUENCE(schema->rules, schema->space, key, tn__mark(schema, ":"), gap, value);
}

static uint32_t named_node(const object *self, tn__text name) {
    const key_pattern *patterns = TN__ITEMS(key_pattern, self->patterns);
    tn__buffer list = {0};
    bool checks_names = false;
    for (uint32_t i = 0; i < self->plain.count; i++) {
        json_t *own = json_object_getn(keyword(self, i, "properties"), name.data, name.length);
        bool is_covered = own;
        tn__require(self->schema, &list, own);
        tn__rules_spend(self->schema->rules, 4 + TN__LENGTH(key_pattern, self->patterns) * (1 + name.length));
        for (uint32_t p = 0; p < TN__LENGTH(key_pattern, self->patterns); p++) {
            if (patterns[p].owner == i && tn__dfa_accepts(&patterns[p].maybe, name)) {
                tn__require(self->schema, &list, patterns[p].schema);
                is_covered |= tn__dfa_accepts(&patterns[p].surely, name);
            }
        }
        tn__require(self->schema, &list, is_covered ? NULL : keyword(self, i, "additionalProperties"));
        checks_names |= keyword(self, i, "propertyNames") != NULL;
    }
    uint32_t value = tn__solve(self->schema, &list);
    if (value == TN__NEVER)
        return value;
    return member_node(self,
                       checks_names ? key_node(self, json_pack("{ss%}", "const", name.data, name.length))
                                    : tn__quoted(self->schema, name),
                       value);
}

/* A property that has none of the names, and matches `only` and no other pattern, or with NULL none at all. */
static uint32_t other_node(const object *self, const key_pattern *only) {
    tn__buffer list = {0};
    tn__require(self->schema, &list, only ? only->schema : NULL);
    for (uint32_t i = 0; i < self->plain.count; i++)
        if (!only || only->owner != i)
            tn__require(self->schema, &list, keyword(self, i, "additionalProperties"));
    uint32_t value = tn__solve(self->schema, &list);
    if (value == TN__NEVER)
        return value;
    json_t *names = json_array(), *patterns = json_array();
    for (void *at = json_object_iter(self->names); at; at = json_object_iter_next(self->names, at))
        tn__append_made(self->schema, names, json_stringn(json_object_iter_key(at), json_object_iter_key_len(at)));
    for (uint32_t p = 0; p < TN__LENGTH(key_pattern, self->patterns); p++)
        if (TN__ITEMS(key_pattern, self->patterns) + p != only)
            tn__append_made(self->schema, patterns, json_string(TN__ITEMS(key_pattern, self->patterns)[p].text));
    return member_node(self,
                       key_node(self, json_pack("{sssososs*}", "type", "string", TN__NOT_VALUES, names,
                                                TN__NOT_PATTERNS, patterns, "pattern", only ? only->text : NULL)),
                       value);
}

static uint32_t others_node(const object *self) {
    bool is_listed = self->patterns.length, is_open = self->least > TN__LENGTH(member, self->members);
    for (uint32_t i = 0; i < self->plain.count; i++) {
        is_listed |= keyword(self, i, "properties") && !keyword(self, i, TN__MADE);
        is_open |= keyword(self, i, "additionalProperties") != NULL;
    }
    uint32_t node = is_open || !is_listed ? other_node(self, NULL) : TN__NEVER;
    for (uint32_t p = 0; p < TN__LENGTH(key_pattern, self->patterns); p++)
        node = tn__either(self->schema->rules, node, other_node(self, TN__ITEMS(key_pattern, self->patterns) + p));
    return node;
}

/* Required properties are solved first, since one that is impossible settles the matter. */
static bool gather_members(object *self) {
    for (int pass = 0; pass < 2; pass++) {
        for (void *at = json_object_iter(self->names); at; at = json_object_iter_next(self->names, at)) {
            bool is_required = json_is_true(json_object_iter_value(at));
            if (pass == 0 && !is_required)
                continue;
            uint32_t node = named_node(self, (tn__text){json_object_iter_key(at), json_object_iter_key_len(at)});
            if ((node == TN__NEVER && is_required) || self->schema->rules->status != TN_OK)
                return false;
            if (pass == 1 && node != TN__NEVER)
                TN__APPEND(member, self->members, node, is_required);
        }
    }
    return true;
}

/* What follows `count` named properties. Other keys may repeat, so all of them count as one towards the least. */
static uint32_t ending_node(const object *self, uint32_t others, uint32_t count) {
    tn__schema *schema = self->schema;
    uint32_t comma = tn__mark(schema, ","), brace = tn__mark(schema, "}"),
             closing = tn__pair(schema->rules, schema->space, brace);
    uint32_t node = count < self->least ? TN__NEVER : count ? closing : brace;
    if (count + 1 < self->least || count >= self->most)
        return node;
    uint32_t more = tn__repeat(schema->rules, tn__pair(schema->rules, comma, others), 0,
                               self->most == TN__UNBOUNDED ? self->most : self->most - count - 1);
    return tn__either(schema->rules, node,
                      TN__SEQUENCE(schema->rules, count ? comma : TN__EMPTY, others, more, closing));
}

/* after[c] is what follows c properties, for the members from the last back. Counts stop at `top`: there the object
 * is full, or else no higher count differs. */
static uint32_t join_members(const object *self, uint32_t others) {
    tn__rules *rules = self->schema->rules;
    uint32_t count = TN__LENGTH(member, self->members), comma = tn__mark(self->schema, ",");
    bool fills = self->most != TN__UNBOUNDED && (self->most < count || others != TN__NEVER);
    uint32_t top = fills ? self->most : self->least ? self->least : 1;
    top = top < count ? top : count;
    uint32_t *after = calloc(top + 1, sizeof *after);
    for (uint32_t c = 0; after && c <= top; c++)
        after[c] = ending_node(self, others, c);
    for (uint32_t i = count; after && i-- && tn__rules_spend(rules, top);) {
        member next = TN__ITEMS(member, self->members)[i];
        for (uint32_t c = 0; c <= top && c <= i; c++) {
            uint32_t rest = c < top ? after[c + 1] : fills ? TN__NEVER : after[c];
            after[c] = tn__either(rules, TN__SEQUENCE(rules, c ? comma : TN__EMPTY, next.node, rest),
                                  next.is_required ? TN__NEVER : after[c]);
        }
    }
    uint32_t node = tn__rules_check(rules, after) ? after[0] : TN__NEVER;
    free(after);
    return tn__pair(rules, tn__mark(self->schema, "{"), node);
}

static uint32_t build(object *self) {
    tn__count_bounds(self->plain, "minProperties", "maxProperties", &self->least, &self->most);
    gather_names(self);
    for (uint32_t i = 0; i < self->plain.count; i++)
        gather_patterns(self, i);
    if (self->least > self->most || !gather_members(self))
        return TN__NEVER;
    uint32_t others = others_node(self), reach = TN__LENGTH(member, self->members) + 1;
    for (uint32_t i = 0; others != TN__NEVER && self->least > reach && i < self->plain.count; i++)
        if (json_number_value(keyword(self, i, "minProperties")) > reach)
            tn__omit(self->schema, self->plain.schemas[i], "minProperties");
    return join_members(self, others);
}

uint32_t tn__object_node(tn__schema *self, tn__plain plain) {
    object made = {.schema = self, .plain = plain, .names = json_object()};
    uint32_t node = tn__rules_check(self->rules, made.names) ? build(&made) : TN__NEVER;
    for (uint32_t p = 0; p < TN__LENGTH(key_pattern, made.patterns); p++) {
        tn__dfa_free(self->rules, &TN__ITEMS(key_pattern, made.patterns)[p].surely);
        tn__dfa_free(self->rules, &TN__ITEMS(key_pattern, made.patterns)[p].maybe);
    }
    tn__rules_release(self->rules, &made.patterns);
    tn__rules_release(self->rules, &made.members);
    json_decref(made.names);
    return node;
}
