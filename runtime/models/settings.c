#include "models/settings.h"

#include <math.h>
#include <strings.h>

#include "models/names.h"

typedef struct setting {
    char key[160]; /* as found; if absent, the first spelling */
    const tn__gguf_entry *entry;
    const json_t *json;
    const tn__default *assumed;
    bool is_item, is_null;
    uint32_t item;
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
    return json_object_get(object, path);
}

static bool find_spelling(const tn__settings *settings, const char *spellings, setting *found) {
    const tn_model *model = settings->model;
    int length = (int)strcspn(spellings, "|[");
    snprintf(found->key, sizeof found->key, "%s%s%.*s", model->gguf ? model->family : "", model->gguf ? "." : "",
             length, spellings);
    found->entry = model->gguf ? tn__gguf_find(model->gguf, found->key) : NULL;
    found->json = find_json(json_object_get(model->config, "text_config"), found->key);
    found->json = found->json ? found->json : find_json(model->config, found->key);
    found->is_item = spellings[length] == '[';
    if (found->is_item) {
        size_t end = strlen(found->key);
        snprintf(found->key + end, sizeof found->key - end, "[%u]", found->item);
        found->json = json_array_get(found->json, found->item);
    }
    for (const tn__default *at = settings->defaults; at && at->key; at++)
        if (strcasecmp(at->key, found->key) == 0)
            found->assumed = at;
    if (json_is_null(found->json)) {
        found->json = NULL;
        found->is_null = true;
    }
    return found->entry || found->json;
}

static bool find(const tn__settings *settings, const char *gguf, const char *config, setting *found) {
    const char *spellings = settings->model->gguf ? gguf : config;
    *found = (setting){.item = settings->item};
    if (!spellings)
        return false;
    const char *rest = spellings;
    for (char spelling[TN__SPELLING_BYTES]; tn__next_spelling(&rest, spelling);)
        if (find_spelling(settings, spelling, found))
            return true;
    find_spelling(settings, spellings, found);
    return found->assumed && !found->is_null;
}

static double json_number(const json_t *json) {
    /* transformers 5 writes infinity as an object. */
    const char *spelled = json_string_value(json_object_get(json, "__float__"));
    if (spelled && strcmp(spelled, "Infinity") == 0)
        return INFINITY;
    return json_is_number(json)    ? json_number_value(json)
           : json_is_boolean(json) ? (double)json_is_true(json)
                                   : NAN;
}

/* NaN if it is no number. A GGUF may give one for all layers, or repeat it with 0 for layers that have no use for
 * it. */
static double number(const setting *found) {
    if (!found->entry)
        return found->json ? json_number(found->json) : found->assumed->value;
    double first = NAN, other;
    tn__gguf_real(found->entry, found->is_item && found->entry->is_array ? found->item : 0, &first);
    for (uint64_t i = 1; !found->is_item && tn__gguf_real(found->entry, i, &other); i++) {
        if (first == 0)
            first = other;
        else if (other != first && other != 0)
            return NAN;
    }
    return first;
}

static const char *origin(const tn__settings *settings) {
    return settings->model->gguf ? "the metadata" : "config.json";
}

bool tn__has(const tn__settings *settings, const char *gguf, const char *config) {
    setting found;
    return find(settings, gguf, config, &found);
}

const json_t *tn__json(const tn__settings *settings, const char *config) {
    setting found;
    return find(settings, NULL, config, &found) ? found.json : NULL;
}

uint64_t tn__length(const tn__settings *settings, const char *gguf, const char *config) {
    setting found;
    find(settings, gguf, config, &found);
    return found.entry && found.entry->is_array ? found.entry->count : json_array_size(found.json);
}

double tn__number(const tn__settings *settings, const char *gguf, const char *config, double absent) {
    setting found;
    return find(settings, gguf, config, &found) ? number(&found) : absent;
}

void tn__insist(tn__settings *settings, const char *gguf, const char *config, double only) {
    setting found;
    if (find(settings, gguf, config, &found) && number(&found) != only)
        tn__refuse(settings, TN_ERROR_UNSUPPORTED, "%s in %s has a value that is not supported", found.key,
                   origin(settings));
}

uint32_t tn__count_from(tn__settings *settings, const char *gguf, const char *config, uint32_t absent,
                        uint32_t least, uint32_t most) {
    setting found;
    if (!find(settings, gguf, config, &found)) {
        if (absent == TN__REQUIRED)
            tn__refuse(settings, TN_ERROR_FORMAT, "%s lacks %s", origin(settings), found.key);
        else if (absent <= most)
            return absent;
        else
            tn__refuse(settings, TN_ERROR_FORMAT, "%s comes to %u, which is past the limit of %u", found.key,
                       absent, most);
        return least;
    }
    double value = number(&found);
    if (value >= least && value <= most && value == floor(value))
        return (uint32_t)value;
    if (isnan(value))
        tn__refuse(settings, TN_ERROR_FORMAT, "%s in %s must be one number", found.key, origin(settings));
    else
        tn__refuse(settings, TN_ERROR_FORMAT, "%s in %s is %.15g, but must be a whole number from %u to %u",
                   found.key, origin(settings), value, least, most);
    return least;
}

uint32_t tn__count(tn__settings *settings, const char *gguf, const char *config, uint32_t absent, uint32_t most) {
    return tn__count_from(settings, gguf, config, absent, 1, most);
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
    tn__text text = {NULL, 0};
    const uint8_t *cursor = NULL;
    if (json_is_string(found.json))
        text = (tn__text){json_string_value(found.json), json_string_length(found.json)};
    else if (found.entry && !found.entry->is_array)
        tn__gguf_next_string(found.entry, &cursor, &text);
    if (!text.data) {
        tn__refuse(settings, TN_ERROR_FORMAT, "%s in %s must be a string", found.key, origin(settings));
        return absent;
    }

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
