#include "models/settings.h"

#include <math.h>
#include <strings.h>

typedef struct setting {
    char key[160]; /* as found; if absent, the first spelling */
    const tn__gguf_entry *entry;
    const json_t *json;
} setting;

void tn__refuse(tn__settings *settings, tn_status status, const char *format, ...) {
    if (settings->status != TN_OK)
        return;
    tn_error cause;
    va_list arguments;
    va_start(arguments, format);
    /* NOLINTNEXTLINE(clang-analyzer-valist.Uninitialized): it is started on the line above */
    vsnprintf(cause.message, sizeof cause.message, format, arguments);
    va_end(arguments);
    settings->status = TN_FAIL(settings->error, status, "%s: %s", settings->model->path, cause.message);
}

static const json_t *find_json(const json_t *object, const char *path) {
    for (const char *dot; (dot = strchr(path, '.')); path = dot + 1)
        object = json_object_getn(object, path, (size_t)(dot - path));
    object = json_object_get(object, path);
    return json_is_null(object) ? NULL : object;
}

static bool find_spelling(const tn_model *model, const char *spellings, setting *found) {
    int length = (int)strcspn(spellings, "|");
    snprintf(found->key, sizeof found->key, "%s%s%.*s", model->gguf ? model->family : "", model->gguf ? "." : "",
             length, spellings);
    found->entry = model->gguf ? tn__gguf_find(model->gguf, found->key) : NULL;
    found->json = model->gguf ? NULL : find_json(model->config, found->key);
    return found->entry || found->json;
}

static bool find(const tn__settings *settings, const char *gguf, const char *config, setting *found) {
    const char *spellings = settings->model->gguf ? gguf : config;
    *found = (setting){.key = ""};
    if (!spellings)
        return false;
    for (const char *next = spellings; next; next = strchr(next, '|') ? strchr(next, '|') + 1 : NULL)
        if (find_spelling(settings->model, next, found))
            return true;
    return find_spelling(settings->model, spellings, found);
}

/* NaN if it is no number. A GGUF may repeat a number for each layer. */
static double number(const setting *found) {
    if (found->json)
        return json_is_number(found->json)    ? json_number_value(found->json)
               : json_is_boolean(found->json) ? (double)json_is_true(found->json)
                                              : NAN;
    double first = NAN, other;
    tn__gguf_real(found->entry, 0, &first);
    for (uint64_t i = 1; tn__gguf_real(found->entry, i, &other); i++)
        if (other != first)
            return NAN;
    return first;
}

static const char *origin(const tn__settings *settings) {
    return settings->model->gguf ? "the metadata" : "config.json";
}

bool tn__has(const tn__settings *settings, const char *gguf, const char *config) {
    setting found;
    return find(settings, gguf, config, &found);
}

uint32_t tn__count(tn__settings *settings, const char *gguf, const char *config, uint32_t absent, uint32_t most) {
    setting found;
    if (!find(settings, gguf, config, &found)) {
        if (absent == TN__REQUIRED)
            tn__refuse(settings, TN_ERROR_FORMAT, "%s lacks %s", origin(settings), found.key);
        return absent ? absent : 1;
    }
    double value = number(&found);
    if (value >= 1 && value <= most && value == floor(value))
        return (uint32_t)value;
    if (isnan(value))
        tn__refuse(settings, TN_ERROR_FORMAT, "%s in %s must be one number", found.key, origin(settings));
    else
        tn__refuse(settings, TN_ERROR_FORMAT, "%s in %s is %.15g, but must be a whole number from 1 to %u",
                   found.key, origin(settings), value, most);
    return 1;
}

double tn__real(tn__settings *settings, const char *gguf, const char *config, double absent) {
    setting found;
    if (!find(settings, gguf, config, &found))
        return absent;
    double value = number(&found);
    if (value >= 0 && value < 1e30)
        return value;
    tn__refuse(settings, TN_ERROR_FORMAT, "%s in %s must be a finite number that is not negative", found.key,
               origin(settings));
    return absent;
}

bool tn__flag(tn__settings *settings, const char *gguf, const char *config, bool absent) {
    setting found;
    if (!find(settings, gguf, config, &found))
        return absent;
    double value = number(&found);
    if (value != 0 && value != 1)
        tn__refuse(settings, TN_ERROR_FORMAT, "%s in %s must be true or false", found.key, origin(settings));
    return value == 1;
}

int tn__choice(tn__settings *settings, const char *gguf, const char *config, const char *const *choices,
               int absent) {
    setting found;
    if (!find(settings, gguf, config, &found))
        return absent;
    tn__text text = {"", 0};
    const uint8_t *cursor = NULL;
    if (json_is_string(found.json))
        text = (tn__text){json_string_value(found.json), json_string_length(found.json)};
    else if (found.entry && !found.entry->is_array)
        tn__gguf_next_string(found.entry, &cursor, &text);

    tn_error known = {""};
    for (int i = 0; choices[i]; i++) {
        if (strlen(choices[i]) == text.length && strncasecmp(choices[i], text.data, text.length) == 0)
            return i;
        tn_error_append(&known, ", ", choices[i]);
    }
    tn__refuse(settings, TN_ERROR_UNSUPPORTED, "%s in %s is \"%.*s\"; the supported ones are: %s", found.key,
               origin(settings), (int)(text.length < 64 ? text.length : 64), text.data, known.message);
    return absent;
}
