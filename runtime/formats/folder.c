/* Loads a Hugging Face folder: config.json, with model.safetensors or an index of shards. */
#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <sys/stat.h>

#include "formats/loading.h"
#include "formats/text.h"

#define CONFIG "config.json"
#define WEIGHTS "model.safetensors"
#define INDEX "model.safetensors.index.json"

/* A broken link counts, so that opening it can say what is wrong. */
static bool holds(DIR *listing, const char *name) {
    struct stat facts;
    return fstatat(dirfd(listing), name, &facts, AT_SYMLINK_NOFOLLOW) == 0;
}

/* Copies the first name, in byte order, that ends in `suffix`. */
static bool find_by_suffix(DIR *listing, const char *suffix, char name[256]) {
    name[0] = '\0';
    rewinddir(listing);
    for (const struct dirent *entry; (entry = readdir(listing));)
        if (tn__ends_with(entry->d_name, suffix) && (!name[0] || strcmp(entry->d_name, name) < 0))
            snprintf(name, 256, "%.255s", entry->d_name);
    return name[0] != '\0';
}

/* For a folder that lacks config.json or weights: tells from what it does hold what to do. */
static void explain_folder(const char *folder, DIR *listing, tn_error *error) {
    char name[256];
    const char *slash = tn__ends_with(folder, "/") ? "" : "/";
    bool has_config = holds(listing, CONFIG), has_safetensors = find_by_suffix(listing, ".safetensors", name);
    if (has_safetensors && !has_config)
        tn_error_set(error, "%s: has %s but no " CONFIG "; download that from the same repository", folder, name);
    else if (has_safetensors && strstr(name, "-of-"))
        tn_error_set(error, "%s: has shards but no " INDEX "; download that from the same repository", folder);
    else if (has_safetensors)
        tn_error_set(error, "%s: has no " WEIGHTS "; if %s holds the model's weights, give it that name", folder,
                     name);
    else if (find_by_suffix(listing, ".gguf", name))
        tn_error_set(error, "%s: is a folder of GGUF files; name one of them, such as %s%s%s", folder, folder,
                     slash, name);
    else if (holds(listing, "pytorch_model.bin") || holds(listing, "pytorch_model.bin.index.json") ||
             find_by_suffix(listing, ".pth", name))
        tn_error_set(error,
                     "%s: has its weights only as a PyTorch checkpoint, which Tenon does not read; download the "
                     "model's safetensors or GGUF files, or save it again with transformers",
                     folder);
    else if (has_config)
        tn_error_set(error, "%s: has no weights; download " WEIGHTS ", or " INDEX " and its shards", folder);
    else
        tn_error_set(error,
                     "%s: this folder holds no model; name a GGUF file, or a folder with " CONFIG " and " WEIGHTS,
                     folder);
}

static tn_status add_weights(tn_model *model, const char *name, tn_error *error) {
    tn__file *file = NULL;
    char *path = tn__path_join(model->path, name);
    if (!path)
        return TN_FAIL_MEMORY(error);
    tn_status status = tn__file_open(path, &file, error);
    if (status == TN_ERROR_NOT_FOUND && strcmp(name, WEIGHTS) != 0)
        tn_error_set(error, "%s: this shard is missing; download it into the same folder", path);
    free(path);
    TN_TRY(status);
    TN_TRY(tn__model_add_file(model, file, error));
    return tn__read_safetensors(model, file, error);
}

/* Only the name is judged. A link that the folder itself holds may point anywhere, as those of the hub's cache do.
 */
static bool stays_in_folder(const json_t *shard) {
    const char *name = json_string_value(shard);
    return name[0] && name[0] != '/' && tn__is_printable(name, json_string_length(shard)) &&
           strcmp(name, "..") != 0 && strncmp(name, "../", 3) != 0 && !strstr(name, "/../") &&
           !tn__ends_with(name, "/..");
}

/* Fills `opened` with shard name -> index into the model's files. */
static tn_status add_shards(tn_model *model, const char *index_path, json_t *weight_map, json_t *opened,
                            tn_error *error) {
    if (json_object_size(weight_map) == 0)
        return TN_FAIL(error, TN_ERROR_FORMAT, "%s: damaged: it has no weight_map; download it again", index_path);
    for (void *at = json_object_iter(weight_map); at; at = json_object_iter_next(weight_map, at)) {
        const json_t *shard = json_object_iter_value(at);
        if (!json_is_string(shard) || !stays_in_folder(shard))
            return TN_FAIL(error, TN_ERROR_FORMAT,
                           "%s: the shard of tensor %s is not a file inside the folder; get the model from a "
                           "source that you trust",
                           index_path, json_object_iter_key(at));
        if (json_object_get(opened, json_string_value(shard)))
            continue;
        if (model->file_count == TN__MAX_FILES)
            return TN_FAIL(error, TN_ERROR_FORMAT, "%s: damaged: past the limit of %d shards; download it again",
                           index_path, TN__MAX_FILES);
        if (json_object_set_new(opened, json_string_value(shard), json_integer(model->file_count)) != 0)
            return TN_FAIL_MEMORY(error);
        TN_TRY(add_weights(model, json_string_value(shard), error));
    }
    return tn__model_index_tensors(model, error);
}

static tn_status check_weight_map(const tn_model *model, json_t *weight_map, const json_t *opened,
                                  tn_error *error) {
    for (void *at = json_object_iter(weight_map); at; at = json_object_iter_next(weight_map, at)) {
        const char *name = json_object_iter_key(at), *shard = json_string_value(json_object_iter_value(at));
        const tn__file *file = model->files[json_integer_value(json_object_get(opened, shard))];
        const tn__tensor *tensor = tn__model_find_tensor(model, name);
        if (tensor ? tensor->file != file : !json_object_get(model->omitted, name))
            return TN_FAIL(error, TN_ERROR_FORMAT,
                           "%s: lacks tensor %s, which " INDEX
                           " places there; download all the files again, from one revision",
                           file->path, name);
    }
    return TN_OK;
}

static tn_status load_shards(tn_model *model, tn_error *error) {
    json_t *index = NULL, *opened = json_object();
    char *index_path = tn__path_join(model->path, INDEX);
    tn_status status =
        opened && index_path ? tn__json_load(model->path, INDEX, &index, error) : TN_FAIL_MEMORY(error);
    json_t *weight_map = json_object_get(index, "weight_map");
    if (status == TN_OK)
        status = add_shards(model, index_path, weight_map, opened, error);
    if (status == TN_OK)
        status = check_weight_map(model, weight_map, opened, error);
    free(index_path);
    json_decref(opened);
    json_decref(index);
    return status;
}

static tn_status load_listed(tn_model *model, const char *folder, DIR *listing, uint32_t flags, tn_error *error) {
    bool wants_weights = !(flags & TN_MODEL_NO_WEIGHTS);
    bool has_config = holds(listing, CONFIG), has_single_file = holds(listing, WEIGHTS);
    if (wants_weights ? !has_config || !(has_single_file || holds(listing, INDEX))
                      : !has_config && !holds(listing, "tokenizer.json")) {
        explain_folder(folder, listing, error);
        return TN_ERROR_FORMAT;
    }
    if (has_config)
        TN_TRY(tn__json_load(folder, CONFIG, &model->config, error));
    else if (!(model->config = json_object()))
        return TN_FAIL_MEMORY(error);

    const char *family = json_string_value(json_object_get(model->config, "model_type"));
    family = family ? family : "";
    TN_TRY(tn__model_set_identity(model, folder, (tn__text){family, strlen(family)}, error));
    if (!wants_weights)
        return TN_OK;
    if (!has_single_file)
        return load_shards(model, error);
    TN_TRY(add_weights(model, WEIGHTS, error));
    return tn__model_index_tensors(model, error);
}

tn_status tn__load_folder(tn_model *model, const char *folder, uint32_t flags, tn_error *error) {
    DIR *listing = opendir(folder);
    if (!listing && errno == ENOMEM)
        return TN_FAIL_MEMORY(error);
    if (!listing)
        return TN_FAIL(error, TN_ERROR_IO, "%s: cannot open: %s; check its permissions", folder, strerror(errno));
    tn_status status = load_listed(model, folder, listing, flags, error);
    closedir(listing);
    return status;
}
