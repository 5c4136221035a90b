/* Finds the parts of a schema by reference, and the paths of parts. Nothing outside the text is ever read. The JSON
 * parser's limit on nesting bounds the recursion. */
#include "grammar/schema.h"

/* Steps through the members of an object or an array. */
typedef struct members {
    json_t *parent;
    size_t index; /* of the next */
    void *at;
    json_t *value;
} members;

static bool next_member(members *walk) {
    if (json_is_object(walk->parent)) {
        walk->at = walk->index ? json_object_iter_next(walk->parent, walk->at) : json_object_iter(walk->parent);
        walk->value = json_object_iter_value(walk->at);
    } else {
        walk->value = json_array_get(walk->parent, walk->index);
    }
    walk->index++;
    return walk->value;
}

static bool extend_path(const json_t *json, const json_t *sought, tn__buffer *path) {
    size_t length = path->length;
    for (members walk = {.parent = (json_t *)json}; json != sought && next_member(&walk); path->length = length) {
        char index[24];
        snprintf(index, sizeof index, "%zu", walk.index - 1);
        tn__buffer_append_string(path, "/");
        for (const char *key = walk.at ? json_object_iter_key(walk.at) : index; *key; key++)
            tn__buffer_append_text(path, *key == '~'   ? tn__text_of("~0")
                                         : *key == '/' ? tn__text_of("~1")
                                                       : (tn__text){key, 1});
        if (extend_path(walk.value, sought, path))
            return true;
    }
    return json == sought;
}

bool tn__find_path(const json_t *root, const json_t *sought, tn__buffer *path) {
    tn__buffer_append_string(path, "#");
    return extend_path(root, sought, path);
}

/* An $id that begins with # only names a place. */
static bool starts_scope(const json_t *json) {
    const char *id = json_string_value(json_object_get(json, "$id"));
    return id && *id && *id != '#';
}

bool tn__has_inner_ids(const json_t *root) {
    for (members walk = {.parent = (json_t *)root}; next_member(&walk);)
        if (starts_scope(walk.value) || tn__has_inner_ids(walk.value))
            return true;
    return false;
}

/* The nearest schema around `sought` that has an $id, or else `scope`; NULL if it is not in `json`. */
static json_t *find_scope(tn__schema *self, json_t *json, const json_t *sought, json_t *scope) {
    scope = starts_scope(json) ? json : scope;
    json_t *found = json == sought ? scope : NULL;
    for (members walk = {.parent = json}; !found && next_member(&walk) && tn__rules_spend(self->rules, 4);)
        found = find_scope(self, walk.value, sought, scope);
    return found;
}

static bool has_id(const json_t *json, tn__text name) {
    tn__text id = tn__string_of(json_object_get(json, "$id"));
    id.length -= id.length && id.data[id.length - 1] == '#';
    /* A relative reference names the end of a path. */
    if (id.length > name.length && id.data[id.length - name.length - 1] == '/')
        id = tn__slice(id, id.length - name.length, id.length);
    tn__text anchor = tn__slice(name, 1, name.length);
    return tn__same_text(id, name) ||
           (*name.data == '#' && (tn__same_text(tn__string_of(json_object_get(json, "$anchor")), anchor) ||
                                  tn__same_text(tn__string_of(json_object_get(json, "$dynamicAnchor")), anchor)));
}

/* Gives how many parts have the name. An anchor is not looked for under another $id. */
static size_t count_named(tn__schema *self, json_t *json, tn__text name, json_t **found) {
    size_t count = has_id(json, name);
    *found = count ? json : *found;
    for (members walk = {.parent = json}; next_member(&walk) && tn__rules_spend(self->rules, 4);)
        if (*name.data != '#' || !starts_scope(walk.value))
            count += count_named(self, walk.value, name, found);
    return count;
}

static json_t *find_named(tn__schema *self, json_t *json, tn__text name) {
    json_t *found = NULL;
    return count_named(self, json, name, &found) == 1 ? found : NULL;
}

/* Reads one step of a pointer, from behind its slash. */
static void read_step(tn__text pointer, size_t *at, tn__buffer *key) {
    key->length = 0;
    tn__buffer_append(key, "", 0);
    while (*at < pointer.length && pointer.data[*at] != '/') {
        uint32_t code = (uint8_t)pointer.data[(*at)++], escaped = 0;
        if (code == '%' && tn__read_hex(pointer, at, 2, &escaped))
            code = escaped;
        else if (code == '~' && *at < pointer.length)
            code = pointer.data[(*at)++] == '1' ? '/' : '~';
        TN__APPEND(uint8_t, *key, (uint8_t)code);
    }
}

json_t *tn__resolve(tn__schema *self, const json_t *holder, const char *reference) {
    size_t base_length = strcspn(reference, "#");
    json_t *found = base_length           ? find_named(self, self->root, (tn__text){reference, base_length})
                    : self->has_inner_ids ? find_scope(self, self->root, holder, self->root)
                                          : self->root;
    tn__text fragment = tn__text_of(reference + base_length);
    if (fragment.length > 1 && fragment.data[1] != '/')
        return find_named(self, found, fragment);
    tn__buffer key = {0};
    for (size_t at = 1; found && at++ < fragment.length;) {
        read_step(fragment, &at, &key);
        if (key.failed)
            found = NULL;
        else if (json_is_array(found) && key.length && strspn(key.data, "0123456789") == key.length)
            found = json_array_get(found, strtoul(key.data, NULL, 10));
        else
            found = json_object_getn(found, key.data, key.length);
    }
    tn__rules_release(self->rules, &key);
    return found;
}
