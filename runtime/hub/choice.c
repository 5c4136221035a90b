#include "hub/choice.h"

#include "hub/cache.h"
#include "hub/gguf_name.h"

static const char index_name[] = "model.safetensors.index.json";
static const char weights_name[] = "model.safetensors";

void tn__hub_choice_clear(tn__hub_choice *choice) {
    json_decref(choice->paths);
    *choice = (tn__hub_choice){0};
}

static tn_status add(const tn__hub_listing *listing, const char *path, tn__hub_choice *choice, tn_error *error) {
    if (!tn__hub_listing_has(listing, path))
        return TN_FAIL(error, TN_ERROR_NOT_FOUND, "%s is missing; choose another model or QUANT", path);
    return json_array_append_new(choice->paths, json_string_nocheck(path)) == 0 ? TN_OK : TN_FAIL_MEMORY(error);
}

static tn_status add_parts(const tn__hub_listing *listing, const tn__hub_gguf_name *name, tn__hub_choice *choice,
                           tn_error *error) {
    for (unsigned part = 1; part == 1 || part <= name->part_count; part++) {
        char path[PATH_MAX];
        tn__hub_gguf_name_part(name, part, path);
        TN_TRY(add(listing, path, choice, error));
    }
    return TN_OK;
}

static bool has_all_parts(const tn__hub_listing *listing, const tn__hub_gguf_name *name) {
    for (unsigned part = 1; part <= name->part_count; part++) {
        char path[PATH_MAX];
        tn__hub_gguf_name_part(name, part, path);
        if (!tn__hub_listing_has(listing, path))
            return false;
    }
    return true;
}

/* Of two files of one type, the shorter name is usually the plain model and the longer a variant. */
static bool is_better(const tn__hub_gguf_name *a, const tn__hub_gguf_name *b) {
    if (tn__hub_gguf_name_rank(a) != tn__hub_gguf_name_rank(b))
        return tn__hub_gguf_name_rank(a) < tn__hub_gguf_name_rank(b);
    if (strlen(a->path) != strlen(b->path))
        return strlen(a->path) < strlen(b->path);
    return strcmp(a->path, b->path) < 0;
}

/* Leaves `best->path` NULL if no GGUF matches. One with all its parts beats any without, and the result says which.
 */
static bool find_gguf(const tn__hub_listing *listing, const char *quant, tn__hub_gguf_name *best) {
    bool best_is_whole = false;
    const char *path = NULL;
    json_t *entry = NULL;
    *best = (tn__hub_gguf_name){0};
    json_object_foreach(listing->files, path, entry) {
        tn__hub_gguf_name name;
        if (!tn__hub_gguf_name_parse(path, &name) || !name.is_model ||
            (quant && !tn__hub_gguf_name_matches(&name, quant)))
            continue;
        bool is_whole = name.part == 1 && has_all_parts(listing, &name);
        if (!best->path || (is_whole != best_is_whole ? is_whole : is_better(&name, best))) {
            *best = name;
            best_is_whole = is_whole;
        }
    }
    return best_is_whole;
}

/* Writes " A B C ": each type once, and the path of a file that names none. Ends with "... " if room runs out. */
static void list_ggufs(const tn__hub_listing *listing, bool by_path, char *list, size_t capacity) {
    size_t length = (size_t)snprintf(list, capacity, " ");
    const char *path = NULL;
    json_t *entry = NULL;
    json_object_foreach(listing->files, path, entry) {
        tn__hub_gguf_name name;
        if (!tn__hub_gguf_name_parse(path, &name) || !name.is_model || name.part != 1)
            continue;
        char word[PATH_MAX];
        snprintf(word, sizeof word, " %s ", by_path || !*name.quant ? path : name.quant);
        if (strstr(list, word))
            continue;
        bool fits = length + strlen(word) + sizeof "... " <= capacity;
        length += (size_t)snprintf(list + length, capacity - length, "%s", fits ? word + 1 : "... ");
        if (!fits)
            break;
    }
}

static tn_status fail_unknown(const tn__hub_request *request, const tn__hub_listing *listing, tn_error *error) {
    const char *file = request->options.file;
    const char *wanted = file ? file : request->quant;
    char list[600];
    list_ggufs(listing, file != NULL, list, sizeof list);
    const char *known = tn__hub_trim(list);
    if (!*known)
        return TN_FAIL(error, TN_ERROR_NOT_FOUND,
                       "there is no GGUF model to choose %s from; leave it out, or name a repository of GGUFs",
                       wanted);
    return TN_FAIL(error, TN_ERROR_NOT_FOUND, "there is no %s; choose one of: %s", wanted, known);
}

/* The weights come last, so that a snapshot with all its weights has the rest too. */
static tn_status add_folder(const tn__hub_listing *listing, tn__hub_choice *choice, tn_error *error) {
    static const char *const optional[] = {"generation_config.json",
                                           "tokenizer.json",
                                           "tokenizer_config.json",
                                           "special_tokens_map.json",
                                           "chat_template.jinja",
                                           "chat_template.json",
                                           "additional_chat_templates/tool_use.jinja",
                                           "1_Pooling/config.json",
                                           "2_Dense/config.json"};
    choice->is_folder = true;
    choice->has_index = !tn__hub_listing_has(listing, weights_name);
    TN_TRY(add(listing, "config.json", choice, error));
    for (size_t i = 0; i < sizeof optional / sizeof *optional; i++)
        if (tn__hub_listing_has(listing, optional[i]))
            TN_TRY(add(listing, optional[i], choice, error));
    return add(listing, choice->has_index ? index_name : weights_name, choice, error);
}

tn_status tn__hub_choose(const tn__hub_request *request, const tn__hub_listing *listing, tn__hub_choice *choice,
                         tn_error *error) {
    *choice = (tn__hub_choice){.paths = json_array()};
    if (!choice->paths)
        return TN_FAIL_MEMORY(error);
    tn__hub_gguf_name name;
    const char *file = request->options.file;
    if (file) {
        if (!tn__hub_listing_has(listing, file) || !tn__hub_gguf_name_parse(file, &name))
            return fail_unknown(request, listing, error);
        return add_parts(listing, &name, choice, error);
    }
    bool is_whole = find_gguf(listing, request->quant, &name);
    bool has_folder = tn__hub_listing_has(listing, weights_name) || tn__hub_listing_has(listing, index_name);
    if (has_folder && !is_whole && !request->quant)
        return add_folder(listing, choice, error);
    if (name.path)
        return add_parts(listing, &name, choice, error);
    if (request->quant)
        return fail_unknown(request, listing, error);
    return TN_FAIL(error, TN_ERROR_NOT_FOUND,
                   "there is no GGUF model and no %s; name a repository that has one, or a GGUF with -hff",
                   weights_name);
}

static tn_status add_shards(const tn__hub_listing *listing, json_t *weight_map, json_t *seen,
                            tn__hub_choice *choice, tn_error *error) {
    if (!json_object_size(weight_map))
        return TN_FAIL(error, TN_ERROR_FORMAT, "%s has no weight_map; choose another model", index_name);
    const char *tensor = NULL;
    json_t *value = NULL;
    json_object_foreach(weight_map, tensor, value) {
        const char *shard = json_string_value(value);
        if (!shard || !tn__hub_is_safe_path(shard))
            return TN_FAIL(error, TN_ERROR_FORMAT, "%s names a shard outside the repository; choose another model",
                           index_name);
        if (json_object_get(seen, shard))
            continue;
        if (json_object_set_new(seen, shard, json_true()) != 0)
            return TN_FAIL_MEMORY(error);
        TN_TRY(add(listing, shard, choice, error));
    }
    return TN_OK;
}

tn_status tn__hub_choose_shards(const tn__hub_request *request, const tn__hub_listing *listing,
                                tn__hub_choice *choice, tn_error *error) {
    char path[PATH_MAX];
    TN_TRY(tn__hub_cache_path(request, listing->commit, index_name, path, error));
    json_t *index = NULL;
    TN_TRY(tn__hub_load_json(path, &index, error));
    json_t *seen = json_object();
    tn_status status = add_shards(listing, json_object_get(index, "weight_map"), seen, choice, error);
    json_decref(seen);
    json_decref(index);
    return status;
}

tn_status tn__hub_choice_path(const tn__hub_request *request, const tn__hub_listing *listing,
                              const tn__hub_choice *choice, char *path, tn_error *error) {
    const char *first = choice->is_folder ? NULL : json_string_value(json_array_get(choice->paths, 0));
    return tn__hub_cache_path(request, listing->commit, first, path, error);
}
