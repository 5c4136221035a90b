/* The text that a subcommand is given. */
#include "text.h"

#include <errno.h>
#include <stdlib.h>

#define MOST_TEXT_BYTES (1u << 30)

size_t unescape(char *text, size_t length) {
    static const char letters[] = "nrt\\'\"", meanings[] = "\n\r\t\\'\"";
    size_t kept = 0;
    for (size_t i = 0; i < length; i++) {
        const char *letter = text[i] == '\\' && i + 1 < length && text[i + 1] ? strchr(letters, text[i + 1]) : NULL;
        text[kept++] = letter ? meanings[letter - letters] : text[i];
        i += letter != NULL;
    }
    text[kept] = '\0';
    return kept;
}

static tn_status read_stream(FILE *stream, const char *name, char **text, size_t *length, tn_error *error) {
    for (size_t room = 1 << 16;; room = room < MOST_TEXT_BYTES / 2 ? 2 * room : MOST_TEXT_BYTES + 1) {
        char *grown = realloc(*text, room);
        if (!grown)
            return TN_FAIL_MEMORY(error);
        *text = grown;
        *length += fread(grown + *length, 1, room - *length, stream);
        if (ferror(stream))
            return TN_FAIL(error, TN_ERROR_IO, "%s: %s", name, strerror(errno));
        if (*length < room)
            return TN_OK;
        if (room > MOST_TEXT_BYTES)
            return TN_FAIL(error, TN_ERROR_FORMAT, "%s: it is past the limit of 1 GiB of text", name);
    }
}

static tn_status tidy(const char *name, char *text, size_t *length, tn_error *error) {
    size_t count = *length, kept = 0;
    if (count >= 2 && (memcmp(text, "\xff\xfe", 2) == 0 || memcmp(text, "\xfe\xff", 2) == 0))
        return TN_FAIL(error, TN_ERROR_FORMAT, "%s: it is UTF-16; save it as UTF-8", name);
    for (size_t i = count >= 3 && memcmp(text, "\xef\xbb\xbf", 3) == 0 ? 3 : 0; i < count; i++)
        if (text[i] != '\r' || i + 1 == count || text[i + 1] != '\n')
            text[kept++] = text[i];
    *length = kept - (kept && text[kept - 1] == '\n');
    return TN_OK;
}

tn_status read_text_file(const char *path, bool exact, char **text, size_t *length, tn_error *error) {
    *text = NULL;
    *length = 0;
    bool piped = strcmp(path, "-") == 0;
    const char *name = piped ? "standard input" : path;
    FILE *stream = piped ? stdin : fopen(path, "rb");
    if (!stream)
        return TN_FAIL(error, TN_ERROR_IO, "%s: %s", name, strerror(errno));
    tn_status status = read_stream(stream, name, text, length, error);
    if (!piped)
        fclose(stream);
    TN_TRY(status);
    TN_TRY(exact ? TN_OK : tidy(name, *text, length, error));
    (*text)[*length] = '\0';
    return TN_OK;
}

tn_status read_text(job *self, bool exact, tn_error *error) {
    const options *given = &self->options;
    if (!given->prompt == !given->file)
        return TN_FAIL(error, WRONG_CALL, "give the text with either -p TEXT or -f FILE");
    if (given->file)
        return read_text_file(given->file, exact, &self->text, &self->text_length, error);
    if (!(self->text = strdup(given->prompt)))
        return TN_FAIL_MEMORY(error);
    self->text_length = given->escape ? unescape(self->text, strlen(self->text)) : strlen(self->text);
    return TN_OK;
}
