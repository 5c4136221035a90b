/* Copies a folder's chat templates. As in `transformers`, files of their own come before tokenizer_config.json. */
#include <ctype.h>
#include <dirent.h>
#include <stdlib.h>
#include <sys/stat.h>

#include "convert/export.h"
#include "formats/text.h"

#define KEY "tokenizer.chat_template"
#define MORE_FOLDER "additional_chat_templates"
#define ENDING ".jinja"

enum { MOST_TEMPLATE_BYTES = 1 << 24, MOST_NAME_BYTES = 128 };

/* `templates` is an object of texts by name. A key holds only a name's letters and digits. */
static tn_status add(json_t *templates, const char *name, size_t name_length, const char *text, size_t length,
                     tn_error *error) {
    char plain[MOST_NAME_BYTES];
    snprintf(plain, sizeof plain, "%.*s", (int)name_length, name);
    for (char *at = plain; *at; at++)
        if (*at & 0x80 || !isalnum((unsigned char)*at))
            *at = '_';
    if (*plain && json_object_set_new(templates, plain, json_stringn_nocheck(text, length)) != 0)
        return TN_FAIL_MEMORY(error);
    return TN_OK;
}

/* Drops a byte-order mark, and the CR of each CRLF. A file that is absent or empty adds nothing. */
static tn_status add_file(json_t *templates, const char *folder, const char *file_name, const char *name,
                          size_t name_length, tn_error *error) {
    char *path = tn__path_join(folder, file_name), *text = NULL;
    struct stat facts;
    tn__file *file = NULL;
    tn_status status = path ? TN_OK : TN_FAIL_MEMORY(error);
    if (path && stat(path, &facts) == 0 && facts.st_size > 0)
        status = facts.st_size > MOST_TEMPLATE_BYTES
                     ? TN_FAIL(error, TN_ERROR_FORMAT, "%s: is past the limit of 16 MiB for a chat template", path)
                     : tn__file_open(path, &file, error);
    if (file && !(text = malloc(file->size)))
        status = TN_FAIL_MEMORY(error);
    if (text) {
        size_t length = 0, first = file->size >= 3 && memcmp(file->data, "\xef\xbb\xbf", 3) == 0 ? 3 : 0;
        for (size_t i = first; i < file->size; i++)
            if (file->data[i] != '\r' || i + 1 == file->size || file->data[i + 1] != '\n')
                text[length++] = (char)file->data[i];
        status = add(templates, name, name_length, text, length, error);
    }
    free(text);
    tn__file_close(file);
    free(path);
    return status;
}

static int is_template(const struct dirent *entry) {
    return tn__ends_with(entry->d_name, ENDING);
}

static int by_name(const struct dirent **left, const struct dirent **right) {
    return strcmp((*left)->d_name, (*right)->d_name);
}

static tn_status add_files(json_t *templates, const char *folder, tn_error *error) {
    TN_TRY(add_file(templates, folder, "chat_template" ENDING, "default", strlen("default"), error));
    char *more = tn__path_join(folder, MORE_FOLDER);
    struct dirent **entries = NULL;
    tn_status status = more ? TN_OK : TN_FAIL_MEMORY(error);
    int count = more ? scandir(more, &entries, is_template, by_name) : 0;
    for (int i = 0; i < count; i++) {
        const char *name = entries[i]->d_name;
        if (status == TN_OK)
            status = add_file(templates, more, name, name, strlen(name) - strlen(ENDING), error);
        free(entries[i]);
    }
    free(entries);
    free(more);
    return status;
}

/* The member is one text, or a list of texts with names. */
static tn_status add_member(json_t *templates, const json_t *file, tn_error *error) {
    const json_t *member = json_object_get(file, "chat_template");
    if (json_is_string(member))
        return add(templates, "default", strlen("default"), json_string_value(member), json_string_length(member),
                   error);
    for (size_t i = 0; i < json_array_size(member); i++) {
        const json_t *name = json_object_get(json_array_get(member, i), "name");
        const json_t *text = json_object_get(json_array_get(member, i), "template");
        if (json_is_string(name) && json_is_string(text))
            TN_TRY(add(templates, json_string_value(name), json_string_length(name), json_string_value(text),
                       json_string_length(text), error));
    }
    return TN_OK;
}

static tn_status collect(json_t *templates, const char *folder, const json_t *settings, tn_error *error) {
    TN_TRY(add_files(templates, folder, error));
    if (json_object_size(templates))
        return TN_OK;
    json_t *file = NULL;
    tn_status status = tn__json_load(folder, "chat_template.json", &file, error);
    if (status == TN_OK || status == TN_ERROR_NOT_FOUND)
        status = add_member(templates, json_object_get(file, "chat_template") ? file : settings, error);
    json_decref(file);
    return status;
}

static void put(tn__gguf_writer *writer, json_t *templates) {
    const char *name;
    json_t *text;
    json_object_foreach(templates, name, text) {
        char key[sizeof KEY + MOST_NAME_BYTES] = KEY;
        if (strcmp(name, "default") != 0)
            snprintf(key, sizeof key, KEY ".%s", name);
        tn__gguf_put_string(writer, key, json_string_value(text));
    }
    json_object_del(templates, "default");
    if (json_object_size(templates))
        tn__gguf_begin_array(writer, KEY "s", TN__GGUF_STRING, json_object_size(templates));
    json_object_foreach(templates, name, text) {
        tn__gguf_put_string_item(writer, (tn__text){name, strlen(name)});
    }
}

tn_status tn__put_chat_templates(tn__conversion *self, const json_t *settings, tn_error *error) {
    json_t *templates = json_object();
    tn_status status = templates ? collect(templates, self->source->path, settings, error) : TN_FAIL_MEMORY(error);
    if (status == TN_OK)
        put(&self->writer, templates);
    json_decref(templates);
    return status;
}
