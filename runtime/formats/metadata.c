/* Writes metadata as JSON text. Jansson's writer is no help: it cannot hold every u64, and prints 1e-05 with 17
 * digits. */
#include <inttypes.h>
#include <math.h>
#include <stdlib.h>

#include "formats/buffer.h"
#include "formats/gguf_reader.h"
#include "formats/text.h"

typedef struct printer {
    tn__buffer text;
    uint64_t array_limit;
} printer;

static void put(printer *out, const char *string) {
    tn__buffer_append_string(&out->text, string);
}

TN_PRINTF(2) static void put_short(printer *out, const char *format, ...) {
    char text[64];
    va_list arguments;
    va_start(arguments, format);
    /* NOLINTNEXTLINE(clang-analyzer-valist.Uninitialized): it is started on the line above */
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    put(out, text);
}

static void put_string(printer *out, const char *data, size_t length) {
    put(out, "\"");
    for (size_t at = 0; at < length;) {
        size_t count = tn__utf8_character_length(data + at, length - at);
        uint8_t byte = (uint8_t)data[at];
        if (count == 0)
            put(out, "\xef\xbf\xbd");
        else if (byte == '"' || byte == '\\')
            put_short(out, "\\%c", byte);
        else if (byte == '\n')
            put(out, "\\n");
        else if (byte < ' ' || byte == 0x7f)
            put_short(out, "\\u%04x", byte);
        else
            tn__buffer_append(&out->text, data + at, count);
        at += count ? count : 1;
    }
    put(out, "\"");
}

/* With as few digits as read back to the same number. */
static void put_real(printer *out, double value, bool is_single) {
    if (!isfinite(value)) {
        put(out, isnan(value) ? "\"NaN\"" : value < 0 ? "\"-Infinity\"" : "\"Infinity\"");
        return;
    }
    char text[40];
    for (int digits = 6; digits <= 17; digits++) {
        snprintf(text, sizeof text, "%.*g", digits, value);
        if ((is_single ? strtof(text, NULL) : strtod(text, NULL)) == value)
            break;
    }
    /* The host program's locale chooses the decimal mark, which may take several bytes. */
    size_t whole = strspn(text, "0123456789+-e");
    tn__buffer_append(&out->text, text, whole);
    if (text[whole])
        put_short(out, ".%s", text + whole + strcspn(text + whole, "0123456789"));
    else if (!strchr(text, 'e'))
        put(out, ".0");
}

/* Returns how many items to print. */
static uint64_t open_array(printer *out, uint64_t count) {
    if (count > out->array_limit)
        put_short(out, "{\"count\":%" PRIu64 ",\"first\":", count);
    put(out, "[");
    return count > out->array_limit ? out->array_limit : count;
}

static void close_array(printer *out, uint64_t count) {
    put(out, count > out->array_limit ? "]}" : "]");
}

static void put_entry(printer *out, const tn__gguf_entry *entry);

static void put_item(printer *out, tn__gguf_kind kind, const uint8_t *at) {
    tn__gguf_entry item = {.kind = kind, .count = 1, .items = at};
    const uint8_t *cursor = NULL;
    tn__text text;
    int64_t integer;
    double real;
    if (kind == TN__GGUF_ARRAY) {
        item = tn__gguf_inner_array(at);
        put_entry(out, &item);
    } else if (kind == TN__GGUF_BOOL) {
        put(out, *at ? "true" : "false");
    } else if (kind == TN__GGUF_U64) {
        uint64_t value;
        memcpy(&value, at, sizeof value);
        put_short(out, "%" PRIu64, value);
    } else if (tn__gguf_next_string(&item, &cursor, &text)) {
        put_string(out, text.data, text.length);
    } else if (tn__gguf_integer(&item, 0, &integer)) {
        put_short(out, "%" PRId64, integer);
    } else if (tn__gguf_real(&item, 0, &real)) {
        put_real(out, real, kind == TN__GGUF_F32);
    }
}

static void put_entry(printer *out, const tn__gguf_entry *entry) {
    uint64_t shown = entry->is_array ? open_array(out, entry->count) : 1;
    const uint8_t *at = entry->items;
    for (uint64_t i = 0; i < shown; i++, at = tn__gguf_skip_item(entry->kind, at)) {
        put(out, i ? "," : "");
        put_item(out, entry->kind, at);
    }
    if (entry->is_array)
        close_array(out, entry->count);
}

static void put_json(printer *out, json_t *value) {
    if (json_is_object(value)) {
        put(out, "{");
        for (void *at = json_object_iter(value); at; at = json_object_iter_next(value, at)) {
            put(out, at == json_object_iter(value) ? "" : ",");
            put_string(out, json_object_iter_key(at), json_object_iter_key_len(at));
            put(out, ":");
            put_json(out, json_object_iter_value(at));
        }
        put(out, "}");
    } else if (json_is_array(value)) {
        uint64_t shown = open_array(out, json_array_size(value));
        for (uint64_t i = 0; i < shown; i++) {
            put(out, i ? "," : "");
            put_json(out, json_array_get(value, i));
        }
        close_array(out, json_array_size(value));
    } else if (json_is_string(value)) {
        put_string(out, json_string_value(value), json_string_length(value));
    } else if (json_is_integer(value)) {
        put_short(out, "%" JSON_INTEGER_FORMAT, json_integer_value(value));
    } else if (json_is_real(value)) {
        put_real(out, json_real_value(value), false);
    } else {
        put(out, json_is_true(value) ? "true" : json_is_false(value) ? "false" : "null");
    }
}

tn_status tn_model_get_metadata(const tn_model *model, uint64_t index, uint64_t array_limit, const char **key,
                                char **json, tn_error *error) {
    *json = NULL;
    uint64_t count = model->gguf ? model->gguf->entry_count : json_object_size(model->config);
    if (index >= count)
        return TN_FAIL(error, TN_ERROR_NOT_FOUND, "%s: has %" PRIu64 " keys, so none with the index %" PRIu64,
                       model->path, count, index);
    printer out = {.array_limit = array_limit};
    if (model->gguf) {
        *key = model->gguf->entries[index].key;
        put_entry(&out, &model->gguf->entries[index]);
    } else {
        void *at = json_object_iter(model->config);
        for (uint64_t i = 0; i < index; i++)
            at = json_object_iter_next(model->config, at);
        *key = json_object_iter_key(at);
        put_json(&out, json_object_iter_value(at));
    }
    if (out.text.failed) {
        free(out.text.data);
        return TN_FAIL_MEMORY(error);
    }
    *json = out.text.data;
    return TN_OK;
}
