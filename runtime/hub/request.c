#include "hub/request.h"

#include <pwd.h>
#include <stdlib.h>
#include <unistd.h>

enum { HURRIED_TIMEOUT = 3, LISTING_TIMEOUT = 10, DOWNLOAD_TIMEOUT = 30, MAX_TIMEOUT = 600 };

/* An empty variable counts as unset. `older` is another name for it, or NULL. */
static const char *variable(const char *name, const char *older) {
    const char *value = getenv(name);
    if (value && *value)
        return value;
    return older ? variable(older, NULL) : NULL;
}

static bool is_true(const char *value) {
    return value && (strcmp(value, "1") == 0 || strcasecmp(value, "on") == 0 || strcasecmp(value, "yes") == 0 ||
                     strcasecmp(value, "true") == 0);
}

static int timeout_from(const char *name, int fallback) {
    const char *value = variable(name, NULL);
    long seconds = value ? strtol(value, NULL, 10) : 0;
    return seconds < 1 ? fallback : seconds > MAX_TIMEOUT ? MAX_TIMEOUT : (int)seconds;
}

/* The length of the owner, repository or QUANT that `text` starts with, or 0 if it is not a valid one. */
static size_t name_part_length(const char *text) {
    size_t length = 0;
    while (tn__hub_is_alphanumeric(text[length]) || (text[length] && strchr("-_.", text[length])))
        length++;
    /* The cache joins names with "--", so a name that held it could share another's folder. */
    if (!length || length > TN__HUB_MAX_NAME_PART || strchr("-.", text[0]) || strchr("-.", text[length - 1]) ||
        memmem(text, length, "--", 2) || memmem(text, length, "..", 2))
        return 0;
    return length;
}

static tn_status parse_name(tn__hub_request *request, const char *name, tn_error *error) {
    size_t owner_length = name_part_length(name);
    size_t model_length = owner_length && name[owner_length] == '/' ? name_part_length(name + owner_length + 1) : 0;
    const char *rest = model_length ? name + owner_length + 1 + model_length : name;
    size_t quant_length = *rest == ':' ? name_part_length(rest + 1) : 0;
    if (!model_length || rest[quant_length ? quant_length + 1 : 0])
        return TN_FAIL(error, TN_ERROR_INVALID,
                       "not a model's name; write OWNER/REPO or OWNER/REPO:QUANT, as in openai-community/gpt2");
    memcpy(request->repository, name, (size_t)(rest - name));
    request->quant = quant_length ? rest + 1 : NULL;
    return TN_OK;
}

/* Joins `base` and `tail`, with a leading ~ as the home folder. */
static tn_status expand(char *path, const char *base, const char *tail, tn_error *error) {
    if (base[0] != '~' || (base[1] && base[1] != '/'))
        return tn__hub_format(path, error, "%s%s", base, tail);
    const char *home = variable("HOME", NULL);
    struct passwd entry;
    struct passwd *found = NULL;
    char strings[PATH_MAX];
    if (!home && getpwuid_r(getuid(), &entry, strings, sizeof strings, &found) == 0 && found)
        home = found->pw_dir;
    if (!home)
        return TN_FAIL(error, TN_ERROR_NOT_FOUND, "there is no home folder to hold the cache; set HF_HOME");
    return tn__hub_format(path, error, "%s%s%s", home, base + 1, tail);
}

/* `chosen` if it is not NULL, and otherwise `tail` in Hugging Face's home folder. */
static tn_status locate(char *path, const char *chosen, const char *tail, tn_error *error) {
    if (chosen)
        return expand(path, chosen, "", error);
    const char *home = variable("HF_HOME", NULL);
    if (home)
        return expand(path, home, tail, error);
    const char *caches = variable("XDG_CACHE_HOME", NULL);
    char rest[PATH_MAX];
    TN_TRY(tn__hub_format(rest, error, "/huggingface%s", tail));
    return expand(path, caches ? caches : "~/.cache", rest, error);
}

static tn_status locate_folders(tn__hub_request *request, tn_error *error) {
    char cache[PATH_MAX];
    TN_TRY(locate(cache, variable("HF_HUB_CACHE", "HUGGINGFACE_HUB_CACHE"), "/hub", error));
    const char *owner = request->repository;
    int owner_length = (int)strcspn(owner, "/");
    char name[PATH_MAX];
    TN_TRY(tn__hub_format(name, error, "models--%.*s--%s", owner_length, owner, owner + owner_length + 1));
    TN_TRY(tn__hub_format(request->folder, error, "%s/%s", cache, name));
    return tn__hub_format(request->lock_folder, error, "%s/.locks/%s", cache, name);
}

static void read_stored_token(char *text, size_t capacity) {
    char path[PATH_MAX];
    if (locate(path, variable("HF_TOKEN_PATH", NULL), "/token", NULL) != TN_OK)
        return;
    FILE *file = fopen(path, "re");
    if (!file)
        return;
    text[fread(text, 1, capacity - 1, file)] = '\0';
    fclose(file);
}

static tn_status find_token(tn__hub_request *request, tn_error *error) {
    char text[TN__HUB_MAX_TOKEN + 2] = "";
    const char *given = request->options.token;
    if (!given || !*given)
        given = variable("HF_TOKEN", "HUGGING_FACE_HUB_TOKEN");
    if (given)
        snprintf(text, sizeof text, "%s", given);
    else
        read_stored_token(text, sizeof text);

    bool valid = strlen(text) <= TN__HUB_MAX_TOKEN;
    const char *token = tn__hub_trim(text);
    for (const char *at = token; *at; at++) /* a line break would start a header of its own */
        valid = valid && (unsigned char)*at > ' ' && (unsigned char)*at < 0x7F;
    if (!valid)
        return TN_FAIL(error, TN_ERROR_INVALID,
                       "the access token is not one word of at most %d ASCII characters; check %s",
                       TN__HUB_MAX_TOKEN, given ? "--hf-token and HF_TOKEN" : "the stored token file");
    memcpy(request->token, token, strlen(token) + 1);
    return TN_OK;
}

tn_status tn__hub_request_init(tn__hub_request *request, const char *name, const tn_hub_options *options,
                               tn_error *error) {
    *request = (tn__hub_request){.options.size = sizeof request->options};
    TN_TRY(tn__accept_sized(&request->options, options, "tn_hub_options", error));
    TN_TRY(tn__accept_flags(request->options.flags, TN_HUB_OFFLINE, "tn_hub_pull", error));
    TN_TRY(parse_name(request, name, error));
    const char *file = request->options.file;
    if (file && (!tn__hub_is_safe_path(file) || !tn__hub_has_suffix(file, ".gguf")))
        return TN_FAIL(error, TN_ERROR_INVALID, "the file must be a .gguf, named by its path in the repository");
    TN_TRY(locate_folders(request, error));

    if (is_true(variable("HF_HUB_OFFLINE", "TRANSFORMERS_OFFLINE")))
        request->options.flags |= TN_HUB_OFFLINE;
    if (request->options.flags & TN_HUB_OFFLINE)
        return TN_OK;
    const char *endpoint = variable("HF_ENDPOINT", NULL);
    TN_TRY(tn__hub_format(request->endpoint, error, "%s", endpoint ? endpoint : "https://huggingface.co"));
    for (size_t end = strlen(request->endpoint); end && request->endpoint[end - 1] == '/'; end--)
        request->endpoint[end - 1] = '\0';
    request->certificates = variable("CURL_CA_BUNDLE", "SSL_CERT_FILE");
    request->listing_timeout = timeout_from("HF_HUB_ETAG_TIMEOUT", LISTING_TIMEOUT);
    request->hurried_timeout = timeout_from("HF_HUB_ETAG_TIMEOUT", HURRIED_TIMEOUT);
    request->download_timeout = timeout_from("HF_HUB_DOWNLOAD_TIMEOUT", DOWNLOAD_TIMEOUT);
    return find_token(request, error);
}

void tn__hub_log(const tn__hub_request *request, tn_log_level level, const char *format, ...) {
    if (!request->options.log)
        return;
    char line[PATH_MAX];
    va_list arguments;
    va_start(arguments, format);
    /* NOLINTNEXTLINE(clang-analyzer-valist.Uninitialized): it is started on the line above */
    vsnprintf(line, sizeof line, format, arguments);
    va_end(arguments);
    request->options.log(request->options.log_user, level, line);
}

tn_status tn__hub_progress(const tn__hub_request *request, const char *what, uint64_t done, uint64_t total,
                           tn_error *error) {
    if (request->options.progress && request->options.progress(request->options.progress_user, what, done, total))
        return TN_FAIL(error, TN_ERROR_CANCELLED, "the download was cancelled; run it again to resume");
    return TN_OK;
}
