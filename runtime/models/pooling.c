/* Which pooling a model's files ask for. */
#include <tenon/embedding.h>

#include "models/settings.h"

#define POOLING_FILE "1_Pooling/config.json"
#define DENSE_FILE "2_Dense/config.json"

static tn_status from_gguf(const tn_model *model, tn_pooling *pooling, tn_error *error) {
    tn__settings settings = {.model = model, .error = error};
    double number = tn__number(&settings, "pooling_type", NULL, TN_POOLING_NONE);
    for (*pooling = TN_POOLING_LAST; *pooling != number; --*pooling)
        if (*pooling == TN_POOLING_NONE)
            return TN_FAIL(error, TN_ERROR_UNSUPPORTED,
                           "%s: its pooling_type of %g is not supported; choose a pooling", model->path, number);
    return TN_OK;
}

/* sentence-transformers names the mode, or in older files sets a flag for each one that it concatenates. */
static tn_status from_json(const tn_model *model, json_t *file, tn_pooling *pooling, tn_error *error) {
    static const char *const names[][2] = {[TN_POOLING_MEAN] = {"mean", "pooling_mode_mean_tokens"},
                                           [TN_POOLING_CLS] = {"cls", "pooling_mode_cls_token"},
                                           [TN_POOLING_LAST] = {"lasttoken", "pooling_mode_lasttoken"}};
    uint32_t count = 0;
    for (void *at = json_object_iter(file); at; at = json_object_iter_next(file, at)) {
        const char *key = json_object_iter_key(at), *name = json_string_value(json_object_iter_value(at));
        if (strncmp(key, "pooling_mode", strlen("pooling_mode")) != 0 ||
            !(name || json_is_true(json_object_iter_value(at))))
            continue;
        count++;
        for (tn_pooling kind = TN_POOLING_MEAN; kind <= TN_POOLING_LAST; kind++)
            if (strcmp(name ? name : key, names[kind][!name]) == 0)
                *pooling = kind;
    }
    if (count == 1 && *pooling != TN_POOLING_NONE)
        return TN_OK;
    return TN_FAIL(error, TN_ERROR_UNSUPPORTED,
                   "%s/" POOLING_FILE ": its pooling_mode is not one of mean, cls and lasttoken; choose a pooling",
                   model->path);
}

tn_status tn_model_get_pooling(const tn_model *model, tn_pooling *pooling, tn_error *error) {
    *pooling = TN_POOLING_NONE;
    if (model->gguf)
        return from_gguf(model, pooling, error);
    json_t *file = NULL;
    tn_status status = tn__json_load(model->path, DENSE_FILE, &file, error);
    if (status == TN_OK)
        status = TN_FAIL(error, TN_ERROR_UNSUPPORTED,
                         "%s: the layer that " DENSE_FILE
                         " puts after its pooling is not supported; choose a pooling to do without it",
                         model->path);
    else if (status == TN_ERROR_NOT_FOUND &&
             (status = tn__json_load(model->path, POOLING_FILE, &file, error)) == TN_OK)
        status = from_json(model, file, pooling, error);
    json_decref(file);
    return status == TN_ERROR_NOT_FOUND ? TN_OK : status;
}
