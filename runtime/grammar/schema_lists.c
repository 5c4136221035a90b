/* Lists of conditions. Each list is solved once, and one that comes up inside itself becomes a rule, which is how
 * recursive schemas end. */
#include "grammar/schema.h"

/* A condition is the id of a subschema times ROLE_COUNT, plus its role. For the choices that is a list. */
enum { PLAIN, ANY_OF, ONE_OF, NOT, ROLE_COUNT };

typedef struct solution {
    uint32_t node;
    bool is_done, omits;
} solution;

/* False if it was there already. */
static bool add(tn__schema *self, tn__buffer *list, uint32_t id, uint32_t role) {
    uint32_t count = TN__LENGTH(uint32_t, *list);
    if (id == TN__NONE || !tn__rules_spend(self->rules, 8 + count / 8))
        return false;
    for (uint32_t i = 0; i < count; i++)
        if (TN__ITEMS(uint32_t, *list)[i] == id * ROLE_COUNT + role)
            return false;
    TN__APPEND(uint32_t, *list, id * ROLE_COUNT + role);
    return tn__rules_check(self->rules, !list->failed);
}

/* The usual way to give each value a title. Such choices exclude each other unless two values are equal. */
static bool are_distinct_strings(const json_t *choices) {
    json_t *seen = json_object();
    for (size_t i = 0; i < json_array_size(choices); i++) {
        const char *text = json_string_value(json_object_get(json_array_get(choices, i), "const"));
        if (!text || json_object_set(seen, text, json_true()) != 0)
            break;
    }
    bool are_distinct = json_object_size(seen) == json_array_size(choices);
    json_decref(seen);
    return are_distinct;
}

void tn__require(tn__schema *self, tn__buffer *list, json_t *schema) {
    uint32_t id = tn__check_schema(self, schema);
    if (!add(self, list, id, PLAIN) || !tn__descend(self))
        return;
    tn__subschema known = *tn__subschema_at(self, id);
    json_t *all = json_object_get(schema, "allOf"), *one = json_object_get(schema, "oneOf");
    tn__require(self, list, known.target);
    for (size_t i = 0; i < json_array_size(all); i++)
        tn__require(self, list, json_array_get(all, i));
    for (size_t i = 0; i < json_array_size(known.choices); i++)
        add(self, list, tn__subschema_id(self, json_array_get(known.choices, i)), ANY_OF);
    if (one && tn__rules_spend(self->rules, 8 * json_array_size(one)))
        add(self, list, tn__subschema_id(self, one), are_distinct_strings(one) ? ANY_OF : ONE_OF);
    add(self, list, tn__check_schema(self, json_object_get(schema, "not")), NOT);
    self->depth--;
}

static json_t *json_of(const tn__schema *self, uint32_t condition) {
    return tn__subschema_at(self, condition / ROLE_COUNT)->json;
}

static tn__buffer copy_without(const tn__buffer *list, uint32_t left_out) {
    tn__buffer copy = {0};
    for (uint32_t i = 0; i < TN__LENGTH(uint32_t, *list); i++)
        if (i != left_out)
            TN__APPEND(uint32_t, copy, TN__ITEMS(uint32_t, *list)[i]);
    return copy;
}

/* Puts each of the choices in place of condition `index`. */
static uint32_t solve_choices(tn__schema *self, const tn__buffer *list, uint32_t index, const json_t *choices,
                              bool only_one) {
    uint32_t node = TN__NEVER;
    for (size_t i = 0; i < json_array_size(choices) && tn__rules_spend(self->rules, list->length); i++) {
        tn__buffer branch = copy_without(list, index);
        tn__require(self, &branch, json_array_get(choices, i));
        for (size_t other = 0; only_one && other < json_array_size(choices); other++)
            if (other != i)
                add(self, &branch, tn__check_schema(self, json_array_get(choices, other)), NOT);
        node = tn__either(self->rules, node, tn__solve(self, &branch));
    }
    return node;
}

/* Whether no value that meets the list's plain conditions meets the schema, so that it needs no negation. */
static bool excludes(tn__schema *self, const tn__buffer *list, json_t *schema) {
    tn__buffer both = {0};
    for (uint32_t i = 0; i < TN__LENGTH(uint32_t, *list); i++)
        if (TN__ITEMS(uint32_t, *list)[i] % ROLE_COUNT == PLAIN)
            TN__APPEND(uint32_t, both, TN__ITEMS(uint32_t, *list)[i]);
    uint64_t omissions = self->omissions;
    tn__require(self, &both, schema);
    bool is_sure = tn__solve(self, &both) == TN__NEVER && self->omissions == omissions;
    self->omissions = omissions;
    return is_sure;
}

static uint32_t solve_plain(tn__schema *self, const tn__buffer *list) {
    tn__buffer schemas = {0};
    for (uint32_t i = 0; i < TN__LENGTH(uint32_t, *list); i++)
        TN__APPEND(json_t *, schemas, json_of(self, TN__ITEMS(uint32_t, *list)[i]));
    uint32_t node = tn__value_node(self, (tn__plain){TN__ITEMS(json_t *, schemas), TN__LENGTH(json_t *, schemas)});
    tn__rules_release(self->rules, &schemas);
    return node;
}

static uint32_t solve_new(tn__schema *self, tn__buffer *list) {
    uint32_t *conditions = TN__ITEMS(uint32_t, *list), count = TN__LENGTH(uint32_t, *list), types = TN__IS_ANY;
    for (uint32_t i = 0; i < count; i++)
        if (conditions[i] % ROLE_COUNT == PLAIN)
            types &= tn__types_of(json_of(self, conditions[i]));
    if (!types)
        return TN__NEVER;
    for (uint32_t i = 0; i < count; i++)
        if (conditions[i] % ROLE_COUNT == ANY_OF || conditions[i] % ROLE_COUNT == ONE_OF)
            return solve_choices(self, list, i, json_of(self, conditions[i]), conditions[i] % ROLE_COUNT == ONE_OF);
    for (uint32_t i = count; i-- && self->rules->status == TN_OK;) {
        if (conditions[i] % ROLE_COUNT != NOT)
            continue;
        if (!excludes(self, list, json_of(self, conditions[i])))
            return solve_choices(self, list, i, tn__negation(self, conditions[i] / ROLE_COUNT), false);
        list->length -= sizeof *conditions;
        memmove(conditions + i, conditions + i + 1, list->length - i * sizeof *conditions);
    }
    return solve_plain(self, list);
}

static solution *solution_at(const tn__schema *self, uint32_t number) {
    return TN__ITEMS(solution, self->solutions) + number;
}

static uint32_t solve_once(tn__schema *self, tn__buffer *list) {
    uint32_t number = tn__table_add(&self->lists, TN__ITEMS(uint32_t, *list), TN__LENGTH(uint32_t, *list));
    if (number < TN__LENGTH(solution, self->solutions)) {
        solution *known = solution_at(self, number);
        if (!known->is_done && known->node == TN__NEVER)
            known->node = tn__rule(self->rules, 0);
        self->omissions += known->omits;
        return known->node;
    }
    TN__APPEND(solution, self->solutions, .node = TN__NEVER);
    if (!tn__rules_check(self->rules, number != TN__NONE && !self->solutions.failed) || !tn__descend(self))
        return TN__NEVER;
    uint64_t omissions = self->omissions;
    uint32_t node = solve_new(self, list);
    self->depth--;
    tn__define(self->rules, solution_at(self, number)->node, node);
    *solution_at(self, number) = (solution){node, true, self->omissions != omissions};
    return node;
}

/* Schemas that only refer to others are dropped first, so that all references to one share its solution. */
uint32_t tn__solve(tn__schema *self, tn__buffer *list) {
    uint32_t *conditions = TN__ITEMS(uint32_t, *list), kept = 0;
    for (uint32_t i = 0; i < TN__LENGTH(uint32_t, *list); i++)
        if (conditions[i] % ROLE_COUNT != PLAIN || tn__subschema_at(self, conditions[i] / ROLE_COUNT)->has_plain)
            conditions[kept++] = conditions[i];
    list->length = kept * sizeof *conditions;
    bool is_sound =
        tn__rules_check(self->rules, !list->failed) && tn__rules_spend(self->rules, 40 + 20 * (uint64_t)kept);
    uint32_t node = is_sound ? solve_once(self, list) : TN__NEVER;
    tn__rules_release(self->rules, list);
    return node;
}
