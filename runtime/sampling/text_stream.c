/* Two machines that each take one byte at a time, so the result cannot depend on where the input is cut: a UTF-8
 * checker that passes on whole characters, and behind it a Knuth-Morris-Pratt matcher for each stop string. */
#include <stdlib.h>
#include <tenon/sampler.h>

enum { REPLACEMENT_LENGTH = 3 };
static const char replacement[] = "\xEF\xBF\xBD";

typedef struct stop_string {
    char *text;
    size_t length;
    size_t *border; /* border[n]: the longest proper prefix of the first n bytes that also ends them */
    size_t matched; /* how many of its first bytes end the text so far */
} stop_string;

typedef struct character {
    char bytes[4];
    uint8_t count;
} character;

struct tn_text_stream {
    stop_string *stops;
    uint32_t stop_count;
    const char *stopped; /* by this string */
    character partial;
    char *text; /* the result of the current call */
    size_t length;
    size_t capacity;
};

/* 0 for a byte that starts no character. */
static uint8_t character_length(uint8_t lead) {
    if (lead < 0x80)
        return 1;
    if (lead < 0xC2 || lead > 0xF4)
        return 0;
    return lead < 0xE0 ? 2 : lead < 0xF0 ? 3 : 4;
}

/* The range of the second byte rules out overlong forms, surrogates and values past U+10FFFF. */
static bool continues(uint8_t lead, size_t position, uint8_t byte) {
    uint8_t low = 0x80;
    uint8_t high = 0xBF;
    if (position == 1) {
        low = lead == 0xE0 ? 0xA0 : lead == 0xF0 ? 0x90 : low;
        high = lead == 0xED ? 0x9F : lead == 0xF4 ? 0x8F : high;
    }
    return byte >= low && byte <= high;
}

static bool is_utf8(const char *text) {
    while (*text) {
        uint8_t length = character_length((uint8_t)*text);
        if (!length)
            return false;
        for (size_t i = 1; i < length; i++)
            if (!continues((uint8_t)*text, i, (uint8_t)text[i]))
                return false;
        text += length;
    }
    return true;
}

static size_t extend_match(const stop_string *stop, size_t matched, char byte) {
    while (matched && stop->text[matched] != byte)
        matched = stop->border[matched];
    return matched + (stop->text[matched] == byte);
}

static tn_status prepare_stop(stop_string *stop, const char *text, tn_error *error) {
    if (!text || !*text)
        return TN_FAIL(error, TN_ERROR_INVALID, "a stop string is empty; give it text or leave it out");
    if (!is_utf8(text))
        return TN_FAIL(error, TN_ERROR_INVALID, "a stop string is not valid UTF-8, so no text could match it");
    stop->length = strlen(text);
    stop->text = strdup(text);
    stop->border = calloc(stop->length + 1, sizeof *stop->border);
    if (!stop->text || !stop->border)
        return TN_FAIL_MEMORY(error);
    for (size_t n = 1; n < stop->length; n++)
        stop->border[n + 1] = extend_match(stop, stop->border[n], text[n]);
    return TN_OK;
}

tn_status tn_text_stream_create(const char *const *stops, uint32_t stop_count, tn_text_stream **stream,
                                tn_error *error) {
    if (!stream || (stop_count && !stops))
        return TN_FAIL(error, TN_ERROR_INVALID, "tn_text_stream_create: an argument is NULL");
    *stream = NULL;
    tn_text_stream *made = calloc(1, sizeof *made);
    if (!made)
        return TN_FAIL_MEMORY(error);
    made->stops = calloc((size_t)stop_count + 1, sizeof *made->stops);
    tn_status status = made->stops ? TN_OK : TN_FAIL_MEMORY(error);
    for (; status == TN_OK && made->stop_count < stop_count; made->stop_count++)
        status = prepare_stop(&made->stops[made->stop_count], stops[made->stop_count], error);
    if (status == TN_OK)
        *stream = made;
    else
        tn_text_stream_destroy(made);
    return status;
}

void tn_text_stream_destroy(tn_text_stream *stream) {
    if (!stream)
        return;
    for (uint32_t i = 0; i < stream->stop_count; i++) {
        free(stream->stops[i].text);
        free(stream->stops[i].border);
    }
    free(stream->stops);
    free(stream->text);
    free(stream);
}

/* Of stop strings that end at the same byte, the longest is the one cut off. */
static void append(tn_text_stream *stream, const char *bytes, size_t count) {
    for (size_t i = 0; i < count && !stream->stopped; i++) {
        stream->text[stream->length++] = bytes[i];
        size_t longest = 0;
        for (uint32_t s = 0; s < stream->stop_count; s++) {
            stop_string *stop = &stream->stops[s];
            stop->matched = extend_match(stop, stop->matched, bytes[i]);
            if (stop->matched == stop->length && stop->length > longest) {
                longest = stop->length;
                stream->stopped = stop->text;
            }
        }
        stream->length -= longest;
    }
}

static void abandon_partial(tn_text_stream *stream) {
    if (stream->partial.count)
        append(stream, replacement, REPLACEMENT_LENGTH);
    stream->partial.count = 0;
}

static void decode(tn_text_stream *stream, char byte) {
    character *partial = &stream->partial;
    if (partial->count && !continues((uint8_t)partial->bytes[0], partial->count, (uint8_t)byte))
        abandon_partial(stream);
    partial->bytes[partial->count++] = byte;
    uint8_t length = character_length((uint8_t)partial->bytes[0]);
    if (!length) {
        abandon_partial(stream);
    } else if (partial->count == length) {
        append(stream, partial->bytes, length);
        partial->count = 0;
    }
}

/* The text that is held back is the start of a stop string, so it needs no storage of its own. */
static size_t held_text(const tn_text_stream *stream, const char **text) {
    size_t length = 0;
    *text = "";
    for (uint32_t i = 0; i < stream->stop_count; i++) {
        if (stream->stops[i].matched > length) {
            length = stream->stops[i].matched;
            *text = stream->stops[i].text;
        }
    }
    return length;
}

/* Each new byte may become a replacement, and so may the partial character before them. */
static tn_status reserve(tn_text_stream *stream, size_t held_length, size_t count, tn_error *error) {
    if (count > (SIZE_MAX - held_length) / REPLACEMENT_LENGTH - 2)
        return TN_FAIL_MEMORY(error);
    size_t capacity = held_length + (count + 1) * REPLACEMENT_LENGTH + 1;
    if (capacity <= stream->capacity)
        return TN_OK;
    char *grown = realloc(stream->text, capacity);
    if (!grown)
        return TN_FAIL_MEMORY(error);
    stream->text = grown;
    stream->capacity = capacity;
    return TN_OK;
}

tn_status tn_text_stream_push(tn_text_stream *stream, const char *bytes, size_t count, bool last, const char **text,
                              size_t *length, tn_error *error) {
    if (!stream || (count && !bytes) || !text || !length)
        return TN_FAIL(error, TN_ERROR_INVALID, "tn_text_stream_push: an argument is NULL");
    *text = "";
    *length = 0;
    if (stream->stopped)
        return TN_OK;

    const char *held = NULL;
    size_t held_length = held_text(stream, &held);
    TN_TRY(reserve(stream, held_length, count, error));
    memcpy(stream->text, held, held_length);
    stream->length = held_length;

    for (size_t i = 0; i < count && !stream->stopped; i++)
        decode(stream, bytes[i]);
    if (last) {
        abandon_partial(stream);
        for (uint32_t i = 0; i < stream->stop_count; i++)
            stream->stops[i].matched = 0;
    }
    if (!stream->stopped)
        stream->length -= held_text(stream, &held);
    stream->text[stream->length] = '\0';
    *text = stream->text;
    *length = stream->length;
    return TN_OK;
}

const char *tn_text_stream_stop(const tn_text_stream *stream) {
    return stream ? stream->stopped : NULL;
}
