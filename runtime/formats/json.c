/* Python writes JSON that Jansson refuses. One pass respells those few tokens, and copies the text only if it
 * finds any. */
#include "formats/json.h"

#include <errno.h>
#include <stdlib.h>

#include "formats/buffer.h"
#include "formats/file.h"
#include "formats/sniff.h"
#include "formats/text.h"

#define LARGEST_REAL "1.7976931348623157e308"

/* Jansson can hold a key with NUL but not parse one. Three noncharacters stand in for it during the parse. */
#define NUL_STAND_IN "\xef\xb7\x90\xef\xb7\xaf\xef\xbf\xbf"

enum {
    LARGEST_FILE = 1 << 30,
    SAFE_DIGITS = 18,       /* an integer this long fits 64 bits */
    MOST_REAL_DIGITS = 308, /* and one this long fits a double */
};

typedef struct respelling {
    const char *text;
    size_t length;
    size_t copied; /* text before this is in `out` already; 0 while nothing has changed */
    tn__buffer out;
    bool has_nul_key;
} respelling;

static void replace(respelling *job, size_t start, size_t end, const char *with) {
    tn__buffer_append(&job->out, job->text + job->copied, start - job->copied);
    tn__buffer_append_string(&job->out, with);
    job->copied = end;
}

static bool is_at(const respelling *job, size_t at, const char *word) {
    size_t length = strlen(word);
    return job->length - at >= length && memcmp(job->text + at, word, length) == 0;
}

static bool is_one_of(char byte, const char *set) {
    return byte && strchr(set, byte);
}

static size_t skip_blanks(const respelling *job, size_t at) {
    while (at < job->length && is_one_of(job->text[at], " \t\r\n"))
        at++;
    return at;
}

/* Each respell_ function takes the first byte of a token, and returns the byte after it. */
static size_t respell_string(respelling *job, size_t start) {
    bool has_nul = false;
    size_t end = start + 1;
    for (; end < job->length && job->text[end] != '"'; end++)
        if (job->text[end] == '\\')
            has_nul |= is_at(job, end++, "\\u0000");
    if (end >= job->length)
        return job->length;
    if (has_nul && is_at(job, skip_blanks(job, end + 1), ":")) {
        job->has_nul_key = true;
        for (size_t at = start; at < end; at += job->text[at] == '\\' ? 2 : 1)
            if (is_at(job, at, "\\u0000"))
                replace(job, at, at + strlen("\\u0000"), NUL_STAND_IN);
    }
    return end + 1;
}

static bool overflows(const char *number, size_t length) {
    json_error_t problem;
    json_t *value = json_loadb(number, length, JSON_DECODE_ANY, &problem);
    bool refused = !value && problem.text[0] && json_error_code(&problem) == json_error_numeric_overflow;
    json_decref(value);
    return refused;
}

static size_t respell_number(respelling *job, size_t start) {
    bool is_integer = true, has_exponent = false;
    size_t end = start + 1;
    for (; end < job->length && is_one_of(job->text[end], "0123456789+-.eE"); end++) {
        has_exponent |= job->text[end] == 'e' || job->text[end] == 'E';
        is_integer &= !has_exponent && job->text[end] != '.';
    }
    size_t length = end - start;
    if ((length <= SAFE_DIGITS && !has_exponent) || !overflows(job->text + start, length))
        return end;
    if (is_integer && length <= MOST_REAL_DIGITS)
        replace(job, end, end, ".0");
    else
        replace(job, start, end, job->text[start] == '-' ? "-" LARGEST_REAL : LARGEST_REAL);
    return end;
}

static size_t respell_word(respelling *job, size_t start, const char *word, const char *with) {
    if (!is_at(job, start, word))
        return start + 1;
    replace(job, start, start + strlen(word), with);
    return start + strlen(word);
}

static void respell(respelling *job) {
    for (size_t at = 0; at < job->length;) {
        char byte = job->text[at];
        if (byte == '"')
            at = respell_string(job, at);
        else if (byte == '-' || (byte >= '0' && byte <= '9'))
            at = respell_number(job, at);
        else if (byte == 'I')
            at = respell_word(job, at, "Infinity", LARGEST_REAL);
        else if (byte == 'N')
            at = respell_word(job, at, "NaN", "null");
        else
            at++;
    }
    if (job->copied)
        replace(job, job->length, job->length, "");
}

static bool restore_key(json_t *object, const char *key, json_t *value) {
    tn__buffer restored = {0};
    const char *rest = key;
    for (const char *mark; (mark = strstr(rest, NUL_STAND_IN)); rest = mark + strlen(NUL_STAND_IN)) {
        tn__buffer_append(&restored, rest, (size_t)(mark - rest));
        tn__buffer_append(&restored, "", 1);
    }
    tn__buffer_append_string(&restored, rest);
    bool done = !restored.failed && json_object_setn_nocheck(object, restored.data, restored.length, value) == 0 &&
                json_object_del(object, key) == 0;
    free(restored.data);
    return done;
}

/* False when out of memory. */
static bool restore_nul_keys(json_t *json) {
    for (size_t i = 0; i < json_array_size(json); i++)
        if (!restore_nul_keys(json_array_get(json, i)))
            return false;
    /* A restored key moves to the end. Counting stops the walk before it is met again. */
    void *member = json_object_iter(json);
    for (size_t left = json_object_size(json); left > 0 && member; left--) {
        const char *key = json_object_iter_key(member);
        json_t *value = json_object_iter_value(member);
        member = json_object_iter_next(json, member);
        if (!restore_nul_keys(value) || (strstr(key, NUL_STAND_IN) && !restore_key(json, key, value)))
            return false;
    }
    return true;
}

static tn_status refuse_text(const char *name, json_error_t *problem, tn_error *error) {
    /* Jansson leaves the text empty for most failed allocations, and calls that of a string a mistake of syntax. */
    if (!problem->text[0] || json_error_code(problem) == json_error_out_of_memory || errno == ENOMEM)
        return TN_FAIL_MEMORY(error);
    if (json_error_code(problem) == json_error_premature_end_of_input)
        return TN_FAIL(error, TN_ERROR_FORMAT, "%s: truncated: the JSON stops short in line %d; download it again",
                       name, problem->line);
    tn__make_printable(problem->text);
    return TN_FAIL(error, TN_ERROR_FORMAT, "%s: invalid JSON in line %d: %s; mend it or download it again", name,
                   problem->line, problem->text);
}

tn_status tn__json_parse(const char *name, const char *text, size_t length, json_t **json, tn_error *error) {
    size_t mark = length >= 3 && memcmp(text, "\xef\xbb\xbf", 3) == 0 ? 3 : 0;
    respelling job = {.text = length ? text + mark : "", .length = length - mark};
    respell(&job);

    tn_status status = TN_OK;
    json_error_t problem = {0};
    *json = NULL;
    errno = 0;
    if (!job.out.failed)
        *json = json_loadb(job.copied ? job.out.data : job.text, job.copied ? job.out.length : job.length,
                           JSON_ALLOW_NUL | JSON_DECODE_ANY, &problem);
    if (!*json) {
        status = refuse_text(name, &problem, error);
    } else if (job.has_nul_key && !restore_nul_keys(*json)) {
        json_decref(*json);
        *json = NULL;
        status = TN_FAIL_MEMORY(error);
    }
    free(job.out.data);
    return status;
}

static bool opens_an_object(const tn__file *file) {
    respelling view = {.text = (const char *)file->data, .length = file->size};
    return is_at(&view, skip_blanks(&view, is_at(&view, 0, "\xef\xbb\xbf") ? 3 : 0), "{");
}

static tn_status parse_object_file(const tn__file *file, json_t **json, tn_error *error) {
    if (file->size > LARGEST_FILE)
        return TN_FAIL(error, TN_ERROR_FORMAT, "%s: is past the limit of 1 GiB for JSON; download it again",
                       file->path);
    if (opens_an_object(file)) {
        TN_TRY(tn__json_parse(file->path, (const char *)file->data, file->size, json, error));
        bool is_server_error = json_object_size(*json) <= 3 && json_object_get(*json, "error");
        if (!is_server_error)
            return TN_OK;
        json_decref(*json);
        *json = NULL;
    }
    tn__sniff_explain(file, "a JSON object", error);
    return TN_ERROR_FORMAT;
}

tn_status tn__json_load(const char *folder, const char *name, json_t **json, tn_error *error) {
    *json = NULL;
    tn__file *file = NULL;
    char *path = tn__path_join(folder, name);
    tn_status status = path ? tn__file_open(path, &file, error) : TN_FAIL_MEMORY(error);
    if (status == TN_OK)
        status = parse_object_file(file, json, error);
    tn__file_close(file);
    free(path);
    return status;
}
