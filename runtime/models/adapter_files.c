/* Reading adapters: llama.cpp's GGUFs, and the folders that PEFT saves. */
#define PCRE2_CODE_UNIT_WIDTH 8
#include <math.h>
#include <pcre2.h>
#include <stdlib.h>
#include <strings.h>
#include <sys/stat.h>

#include "formats/loading.h"
#include "formats/text.h"
#include "models/adapter.h"

#define CONFIG "adapter_config.json"
#define WEIGHTS "adapter_model.safetensors"

static tn_status refuse(const tn_model *stored, const char *what, tn_error *error) {
    return TN_FAIL(error, TN_ERROR_UNSUPPORTED,
                   "%s: has %s, which plain LoRA has no place for; merge the adapter into its model, and run that",
                   stored->path, what);
}

static bool is_set(const json_t *value) {
    return value && !json_is_null(value) && !json_is_false(value) &&
           !(json_is_array(value) && json_array_size(value) == 0);
}

static tn_status check_peft(const tn_model *stored, tn_error *error) {
    static const char *const variants[] = {"use_dora",          "use_qalora", "alora_invocation_tokens",
                                           "layer_replication", "use_bdlora", "target_parameters",
                                           "arrow_config",      "lora_bias"};
    /* These ways to begin training change the model's own weights too. */
    static const char *const beginnings[] = {"pissa", "olora", "corda", "loftq", "lora_ga"};
    const char *kind = json_string_value(json_object_get(stored->config, "peft_type"));
    const char *beginning = json_string_value(json_object_get(stored->config, "init_lora_weights"));
    if (!kind || strcasecmp(kind, "lora") != 0)
        return refuse(stored, "a peft_type other than LORA", error);
    for (size_t i = 0; i < sizeof variants / sizeof *variants; i++)
        if (is_set(json_object_get(stored->config, variants[i])))
            return refuse(stored, variants[i], error);
    for (size_t i = 0; beginning && i < sizeof beginnings / sizeof *beginnings; i++)
        if (strncasecmp(beginning, beginnings[i], strlen(beginnings[i])) == 0)
            return refuse(stored, "an init_lora_weights that changes the base model", error);
    return TN_OK;
}

static tn_status load_peft(tn_model *stored, const char *folder, tn_error *error) {
    tn__file *file = NULL;
    TN_TRY(tn__model_set_identity(stored, folder, (tn__text){"", 0}, error));
    TN_TRY(tn__json_load(folder, CONFIG, &stored->config, error));
    TN_TRY(check_peft(stored, error));
    char *path = tn__path_join(folder, WEIGHTS);
    tn_status status = path ? tn__file_open(path, &file, error) : TN_FAIL_MEMORY(error);
    free(path);
    TN_TRY(status);
    TN_TRY(tn__model_add_file(stored, file, error));
    TN_TRY(tn__read_safetensors(stored, file, error));
    if (json_object_size(stored->omitted))
        return refuse(stored, "tensors of an unknown dtype", error);
    return tn__model_index_tensors(stored, error);
}

static tn_status check_gguf(const tn_model *stored, tn_error *error) {
    tn__text kind = {"", 0};
    if (stored->gguf)
        tn__gguf_next_string(tn__gguf_find(stored->gguf, "adapter.type"), &(const uint8_t *){NULL}, &kind);
    if (kind.length != 4 || strncasecmp(kind.data, "lora", 4) != 0)
        return TN_FAIL(error, TN_ERROR_FORMAT,
                       "%s: is no LoRA adapter; name an adapter's GGUF, or a folder with " CONFIG " and " WEIGHTS,
                       stored->path);
    return tn__gguf_find(stored->gguf, "adapter.alora.invocation_tokens")
               ? refuse(stored, "invocation tokens", error)
               : TN_OK;
}

static tn_status load(tn__adapter *self, const char *path, tn_error *error) {
    struct stat facts;
    const char *name = tn__path_name(path);
    bool is_folder = stat(path, &facts) == 0 && S_ISDIR(facts.st_mode);
    if (!is_folder && strcmp(name, CONFIG) != 0 && strcmp(name, WEIGHTS) != 0) {
        TN_TRY(tn_model_open(path, 0, &self->stored, error));
        return check_gguf(self->stored, error);
    }
    char *folder = is_folder ? strdup(path) : name == path ? strdup(".") : strndup(path, (size_t)(name - path));
    self->stored = calloc(1, sizeof *self->stored);
    tn_status status = folder && self->stored ? load_peft(self->stored, folder, error) : TN_FAIL_MEMORY(error);
    free(folder);
    return status;
}

/* Gives a factor the name of its weight. Copies of the model's own tensors, which both kinds may hold, are left
 * out. */
static tn_status sort_tensor(tn__adapter *self, const tn__tensor *tensor, tn_error *error) {
    static const char *const endings[][TN__FACTOR_COUNT] = {{".weight.lora_a", ".weight.lora_b"},
                                                            {".lora_A.weight", ".lora_B.weight"},
                                                            {".lora_embedding_A", ".lora_embedding_B"}};
    static const char wrapper[] = "base_model.model.";
    const char *stem = tensor->name + (strncmp(tensor->name, wrapper, strlen(wrapper)) == 0 ? strlen(wrapper) : 0);
    for (size_t i = 0; i < sizeof endings / sizeof *endings; i++)
        for (int side = 0; side < TN__FACTOR_COUNT; side++) {
            if (!tn__ends_with(stem, endings[i][side]))
                continue;
            char name[TN__MAX_NAME_BYTES + 1];
            snprintf(name, sizeof name, "%.*s.weight", (int)(strlen(stem) - strlen(endings[i][side])), stem);
            tn__tensor renamed = *tensor;
            renamed.name = name;
            return tn__model_add_tensor(self->factors[side].model, &renamed, error);
        }
    if (tn__ends_with(stem, self->stored->gguf ? "_norm.weight" : ".base_layer.weight"))
        return TN_OK;
    tn_error what;
    tn_error_set(&what, "the tensor %s", tensor->name);
    return refuse(self->stored, what.message, error);
}

/* A key of alpha_pattern is a regular expression for the end of a module's name. */
static tn_status match_module(const tn_model *stored, const char *key, const char *weight, bool *matches,
                              tn_error *error) {
    char *pattern;
    if (asprintf(&pattern, "^(.*\\.)?(%s)$", key) < 0)
        return TN_FAIL_MEMORY(error);
    pcre2_code *code =
        pcre2_compile((PCRE2_SPTR)pattern, PCRE2_ZERO_TERMINATED, 0, &(int){0}, &(PCRE2_SIZE){0}, NULL);
    pcre2_match_data *data = pcre2_match_data_create(3, NULL);
    int found = code && data
                    ? pcre2_match(code, (PCRE2_SPTR)weight, strlen(weight) - strlen(".weight"), 0, 0, data, NULL)
                    : PCRE2_ERROR_NULL;
    pcre2_match_data_free(data);
    pcre2_code_free(code);
    free(pattern);
    *matches = found >= 0;
    return found >= PCRE2_ERROR_NOMATCH
               ? TN_OK
               : TN_FAIL(error, TN_ERROR_FORMAT, "%s: the alpha_pattern %s is no usable regular expression",
                         stored->path, key);
}

static tn_status find_scale(const tn_model *stored, const char *weight, double rank, double *scale,
                            tn_error *error) {
    double alpha = 0;
    if (stored->gguf) {
        tn__gguf_real(tn__gguf_find(stored->gguf, "adapter.lora.alpha"), 0, &alpha);
        *scale = alpha == 0 ? 1 : alpha / rank;
        return TN_OK;
    }
    json_t *patterns = json_object_get(stored->config, "alpha_pattern");
    const json_t *given = json_object_get(stored->config, "lora_alpha");
    bool matches = false;
    for (void *at = json_object_iter(patterns); at && !matches; at = json_object_iter_next(patterns, at)) {
        TN_TRY(match_module(stored, json_object_iter_key(at), weight, &matches, error));
        given = matches ? json_object_iter_value(at) : given;
    }
    alpha = !given ? 8 : json_is_number(given) ? json_number_value(given) : NAN;
    *scale = alpha / (json_is_true(json_object_get(stored->config, "use_rslora")) ? sqrt(rank) : rank);
    return TN_OK;
}

static tn_status pair_factors(tn__adapter *self, tn_error *error) {
    const tn_model *downs = self->factors[TN__DOWN].model, *ups = self->factors[TN__UP].model;
    if (downs->tensor_count == 0 || downs->tensor_count != ups->tensor_count)
        return TN_FAIL(error, TN_ERROR_FORMAT, "%s: damaged: it has %" PRIu64 " A and %" PRIu64 " B factors",
                       downs->path, downs->tensor_count, ups->tensor_count);
    if (!(self->scales = calloc(downs->tensor_count, sizeof *self->scales)))
        return TN_FAIL_MEMORY(error);
    for (uint64_t i = 0; i < downs->tensor_count; i++) {
        const char *name = downs->tensors[i].name;
        const tn__tensor *up = tn__model_find_tensor(ups, name);
        if (!up || up->dims[up->rank - 1] > TN__MAX_ADAPTER_RANK)
            return TN_FAIL(error, TN_ERROR_FORMAT, "%s: damaged: %s has no B factor of a rank up to %d",
                           downs->path, name, TN__MAX_ADAPTER_RANK);
        TN_TRY(find_scale(self->stored, name, (double)up->dims[up->rank - 1], &self->scales[i], error));
        if (!isfinite((float)(self->scales[i] * self->scale)))
            return TN_FAIL(error, TN_ERROR_FORMAT, "%s: its alpha times its scale is no finite number",
                           downs->path);
    }
    return TN_OK;
}

tn_status tn__adapter_open(tn__adapter *self, const char *path, float scale, uint32_t number, tn_error *error) {
    self->scale = scale;
    TN_TRY(load(self, path, error));
    for (int side = 0; side < TN__FACTOR_COUNT; side++) {
        tn__factors *factors = &self->factors[side];
        factors->side = side;
        snprintf(factors->suffix, sizeof factors->suffix, ".lora%u_%c", number, "ab"[side]);
        if (!(factors->model = calloc(1, sizeof *factors->model)))
            return TN_FAIL_MEMORY(error);
        factors->model->gguf = self->stored->gguf;
        TN_TRY(tn__model_set_identity(factors->model, self->stored->path, (tn__text){"", 0}, error));
    }
    for (uint64_t i = 0; i < self->stored->tensor_count; i++)
        TN_TRY(sort_tensor(self, &self->stored->tensors[i], error));
    for (int side = 0; side < TN__FACTOR_COUNT; side++)
        TN_TRY(tn__model_index_tensors(self->factors[side].model, error));
    return pair_factors(self, error);
}

void tn__adapter_close(tn__adapter *self) {
    for (tn__factors *factors = self->factors; factors < self->factors + TN__FACTOR_COUNT; factors++) {
        tn__weights_clear(&factors->weights);
        if (factors->model)
            factors->model->gguf = NULL;
        tn_model_close(factors->model);
    }
    tn_model_close(self->stored);
    free(self->scales);
}
