/* text-stream-feed [STOP]... < cases
 * A case is a line of pieces in hex, each ended by a comma. Its answer is a line with what each push gave, in the
 * same form, then what the last, empty push gave, and then 1 if the stream stopped or 0 if not. */
#include <stdlib.h>
#include <tenon/sampler.h>

enum { MAX_LINE = 4096 };

static tn_status push(tn_text_stream *stream, const char *bytes, size_t count, bool last, tn_error *error) {
    const char *text = NULL;
    size_t length = 0;
    TN_TRY(tn_text_stream_push(stream, bytes, count, last, &text, &length, error));
    for (size_t i = 0; i < length; i++)
        printf("%02x", (unsigned char)text[i]);
    putchar(',');
    return TN_OK;
}

static tn_status answer(tn_text_stream *stream, const char *line, tn_error *error) {
    char piece[MAX_LINE];
    size_t count = 0;
    while (line[0] && line[1]) {
        if (*line == ',') {
            TN_TRY(push(stream, piece, count, false, error));
            count = 0;
            line++;
        } else {
            piece[count++] = (char)strtol((char[]){line[0], line[1], '\0'}, NULL, 16);
            line += 2;
        }
    }
    TN_TRY(push(stream, NULL, 0, true, error));
    printf("%d\n", tn_text_stream_stop(stream) != NULL);
    return TN_OK;
}

int main(int argc, char **argv) {
    char line[MAX_LINE];
    tn_error error;
    tn_status status = TN_OK;
    while (status == TN_OK && fgets(line, sizeof line, stdin)) {
        tn_text_stream *stream = NULL;
        status = tn_text_stream_create((const char *const *)argv + 1, (uint32_t)argc - 1, &stream, &error);
        if (status == TN_OK)
            status = answer(stream, line, &error);
        tn_text_stream_destroy(stream);
    }
    if (status != TN_OK)
        fprintf(stderr, "%s\n", error.message);
    return status != TN_OK;
}
