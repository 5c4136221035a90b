/* Where a template's text is found. */
#include "chat/chat.h"
#include "formats/model.h"
#include "formats/text.h"

static tn_status copy_source(tn__text text, char **source, tn_error *error) {
    if (*source || !text.length)
        return TN_OK;
    if (memchr(text.data, '\0', text.length))
        return TN_FAIL(error, TN_ERROR_FORMAT, "the chat template is not UTF-8 text; save it as that");
    return (*source = strndup(text.data, text.length)) ? TN_OK : TN_FAIL_MEMORY(error);
}

static tn_status read_key(const tn_model *model, const char *key, char **source, tn_error *error) {
    const tn__gguf_entry *entry = tn__gguf_find(model->gguf, key);
    const uint8_t *cursor = NULL;
    tn__text text = {0};
    if (entry && (entry->is_array || !tn__gguf_next_string(entry, &cursor, &text)))
        return TN_FAIL(error, TN_ERROR_FORMAT, "%s: %s is not a string", model->path, key);
    return copy_source(text, source, error);
}

static tn_status read_file(const char *folder, const char *name, char **source, tn_error *error) {
    tn__file *file = NULL;
    char *path = tn__path_join(folder, name);
    tn_status status = path ? tn__file_open(path, &file, error) : TN_FAIL_MEMORY(error);
    if (status == TN_OK)
        status = copy_source((tn__text){(const char *)file->data, file->size}, source, error);
    tn__file_close(file);
    free(path);
    return status == TN_ERROR_NOT_FOUND ? TN_OK : status;
}

/* A string, a list of {"name", "template"}, or an object from names to templates. */
static tn__text find_named(const json_t *templates, const char *name) {
    for (size_t i = 0; i < json_array_size(templates); i++)
        if (tn__member_is(json_array_get(templates, i), "name", name))
            return tn__string_text(json_object_get(json_array_get(templates, i), "template"));
    bool is_only = json_is_string(templates) && strcmp(name, "default") == 0;
    return tn__string_text(is_only ? templates : json_object_get(templates, name));
}

static tn_status read_settings(const json_t *settings, tn_chat_template *chat, tn_error *error) {
    const json_t *templates = json_object_get(settings, "chat_template");
    TN_TRY(copy_source(find_named(templates, "default"), &chat->usual.source, error));
    return copy_source(find_named(templates, "tool_use"), &chat->for_tools.source, error);
}

static tn_status read_folder(const char *folder, tn_chat_template *chat, tn_error *error) {
    static const char *const files[] = {"chat_template.json", "tokenizer_config.json"};
    TN_TRY(read_file(folder, "chat_template.jinja", &chat->usual.source, error));
    TN_TRY(read_file(folder, "additional_chat_templates/tool_use.jinja", &chat->for_tools.source, error));
    for (size_t i = 0; i < TN__COUNT(files) && !chat->usual.source; i++) {
        json_t *settings;
        tn_status status = tn__json_load(folder, files[i], &settings, error);
        if (status == TN_OK)
            status = read_settings(settings, chat, error);
        json_decref(settings);
        TN_TRY(status == TN_ERROR_NOT_FOUND ? TN_OK : status);
    }
    return TN_OK;
}

/* The text may also be one of a folder's JSON files. */
static tn_status read_given(tn__text text, tn_chat_template *chat, tn_error *error) {
    json_t *settings = NULL;
    tn__json_parse("", text.data, text.length, &settings, NULL);
    tn_status status = json_is_object(settings) ? read_settings(settings, chat, error)
                                                : copy_source(text, &chat->usual.source, error);
    json_decref(settings);
    if (status == TN_OK && !chat->usual.source && !chat->for_tools.source)
        return TN_FAIL(error, TN_ERROR_FORMAT, "it holds no chat template");
    return status;
}

tn_status tn__find_sources(const tn_model *model, tn__text text, tn_chat_template *chat, tn_error *error) {
    if (text.data) {
        TN_TRY(read_given(text, chat, error));
    } else if (model->gguf) {
        TN_TRY(read_key(model, "tokenizer.chat_template", &chat->usual.source, error));
        TN_TRY(read_key(model, "tokenizer.chat_template.tool_use", &chat->for_tools.source, error));
    } else {
        TN_TRY(read_folder(model->path, chat, error));
    }
    if (!chat->usual.source) {
        chat->usual.source = chat->for_tools.source;
        chat->for_tools.source = NULL;
    }
    return chat->usual.source
               ? TN_OK
               : TN_FAIL(error, TN_ERROR_NOT_FOUND, "%s: the model has no chat template", model->path);
}
