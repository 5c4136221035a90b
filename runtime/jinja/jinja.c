#include "jinja/jinja.h"

#include <stdlib.h>

#include "formats/text.h"
#include "jinja/syntax.h"

struct tn__jinja {
    j_block *blocks;
    const j_node *body;
};

/* A copy with no byte-order mark, \n for every line end, and without the last of them. */
static j_string tidy_source(j_run *run, j_string source) {
    if (source.length > J_MOST_SOURCE)
        tn__j_fail(run, "the template is past the limit of %d MiB", J_MOST_SOURCE >> 20);
    char *copy = tn__j_allocate(run, source.length + 1, 1);
    size_t length = 0;
    run->line = 1;
    for (size_t at = j_has_at(source, 0, j_literal("\xef\xbb\xbf")) ? 3 : 0, count; at < source.length;
         at += count) {
        if (!(count = tn__utf8_character_length(source.data + at, source.length - at)))
            tn__j_fail(run, "the template is not UTF-8; save it as that");
        if (j_has_at(source, at, j_literal("\r\n")))
            continue;
        memcpy(copy + length, source.data[at] == '\r' ? "\n" : source.data + at, count);
        run->line += copy[length] == '\n';
        length += count;
    }
    if (length && copy[length - 1] == '\n')
        copy[--length] = '\0';
    return (j_string){copy, NULL, length};
}

typedef struct parsing {
    j_string source;
    tn__jinja *made;
} parsing;

static void parse(j_run *run, void *user) {
    parsing *self = user;
    self->made = tn__j_allocate(run, 1, sizeof *self->made);
    self->made->body = tn__j_parse(run, tidy_source(run, self->source));
    self->made->blocks = run->blocks;
}

tn_status tn__jinja_parse(const char *source, size_t length, tn__jinja **jinja, tn_error *error) {
    j_run run = {.status = TN_ERROR_FORMAT, .error = error};
    parsing self = {.source = {source, NULL, length}};
    tn_status status = tn__j_guard(&run, parse, &self);
    if (status != TN_OK)
        tn__j_free_blocks(run.blocks);
    *jinja = status == TN_OK ? self.made : NULL;
    return status;
}

void tn__jinja_destroy(tn__jinja *jinja) {
    if (jinja)
        tn__j_free_blocks(jinja->blocks);
}

static j_value import_string(j_run *run, const char *bytes, size_t length, bool foreign) {
    j_string string = {bytes, NULL, length};
    if (!foreign)
        return j_text(string);
    j_writer out = {0};
    bool tagged = length && *bytes == *TN__JINJA_TAGGED;
    for (size_t at = tagged, end; at < length; at = end + 1, foreign = !foreign) {
        end = tn__j_find(run, string, at, j_literal(TN__JINJA_OWN));
        end = end == J_NOWHERE ? length : end;
        tn__j_write_marked(run, &out, bytes + at, end - at, foreign && tagged ? TN__FOREIGN_TAGGED : foreign);
    }
    return j_text(j_written(&out));
}

static j_value import(j_run *run, const json_t *json, bool foreign);

/* The keys of an object are known to differ, so none is looked for. */
static void import_members(j_run *run, j_dict *dict, const json_t *object, bool foreign) {
    const char *key;
    size_t length;
    json_t *member;
    json_object_keylen_foreach((json_t *)object, key, length, member) {
        j_pair pair = {import_string(run, key, length, foreign), import(run, member, foreign)};
        dict->pairs = tn__j_grow(run, dict->pairs, dict->count, &dict->capacity, sizeof pair);
        dict->pairs[dict->count++] = pair;
    }
}

static j_value import(j_run *run, const json_t *json, bool foreign) {
    j_value value = j_none();
    j_descend(run);
    if (json_is_object(json)) {
        value = tn__j_new_dict(run, J_DICT);
        import_members(run, value.dict, json, foreign);
    } else if (json_is_array(json)) {
        value = tn__j_new_list(run, J_LIST, json_array_size(json));
        for (size_t i = 0; i < json_array_size(json); i++)
            tn__j_push(run, value.list, import(run, json_array_get(json, i), foreign));
    } else if (json_is_string(json)) {
        value = import_string(run, json_string_value(json), json_string_length(json), foreign);
    } else if (json_is_number(json)) {
        value = json_is_real(json) ? j_real(json_real_value(json)) : j_integer(json_integer_value(json));
    } else if (json_is_boolean(json)) {
        value = j_boolean(json_is_true(json));
    }
    run->depth--;
    return value;
}

typedef struct rendering {
    const tn__jinja *jinja;
    const json_t *own, *foreign;
    j_writer text;
    tn__rendering *result;
} rendering;

static void render(j_run *run, void *user) {
    rendering *self = user;
    j_scope own = {0}, foreign = {.outer = &own};
    import_members(run, &own.variables, self->own, false);
    import_members(run, &foreign.variables, self->foreign, true);
    run->out = &self->text;
    j_put(run, run->out, "");
    tn__j_execute(run, &foreign, self->jinja->body);
    size_t length = self->text.length;
    char *text = malloc(2 * length + 1);
    if (!text)
        tn__j_fail_memory(run);
    *self->result = (tn__rendering){text, (uint8_t *)text + length + 1, length};
    memcpy(text, self->text.data, length);
    text[length] = '\0';
    memcpy(self->result->foreign, self->text.marks, length);
}

tn_status tn__jinja_render(const tn__jinja *jinja, const json_t *own, const json_t *foreign, tn__rendering *result,
                           tn_error *error) {
    j_run run = {.status = TN_ERROR_INVALID, .error = error};
    rendering self = {.jinja = jinja, .own = own, .foreign = foreign, .result = result};
    *result = (tn__rendering){0};
    tn_status status = tn__j_guard(&run, render, &self);
    tn__j_free_blocks(run.blocks);
    return status;
}
