#include "console.h"

#include <stdatomic.h>
#include <tenon/tenon.h>
#include <time.h>
#include <unistd.h>

static tn_log_level shown_level = TN_LOG_INFO;
static uint32_t own_rank;
/* The lock of stderr guards these. ThreadSanitizer does not know that lock, so they are atomic too. */
static atomic_bool bar_is_open, line_is_open;

void note_open_line(bool open) {
    flockfile(stderr);
    line_is_open = open;
    funlockfile(stderr);
}

void set_log_level(tn_log_level level) {
    shown_level = level;
}

void set_log_rank(uint32_t rank) {
    own_rank = rank;
    if (rank && shown_level == TN_LOG_INFO)
        shown_level = TN_LOG_WARNING;
}

double seconds_now(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec + 1e-9 * (double)now.tv_nsec;
}

void print_safely(FILE *stream, const char *text, size_t length, size_t width) {
    size_t columns = 0;
    for (size_t i = 0; i < length; i++) {
        unsigned char byte = (unsigned char)text[i];
        if (byte == '\n' || byte == '\t')
            columns += (size_t)fprintf(stream, "\\%c", byte == '\n' ? 'n' : 't');
        else if (byte < 0x20 || byte == 0x7f)
            columns += (size_t)fprintf(stream, "\\x%02x", byte);
        else
            columns += (fputc(byte, stream) & 0xc0) != 0x80;
    }
    for (; columns < width; columns++)
        fputc(' ', stream);
}

static void start_line(void) {
    if (bar_is_open)
        fputs("\r\033[K", stderr);
    if (line_is_open)
        fputc('\n', stderr);
    bar_is_open = line_is_open = false;
}

void log_line(void *user, tn_log_level level, const char *line) {
    (void)user;
    if (level > shown_level)
        return;
    flockfile(stderr);
    start_line();
    fprintf(stderr, "tenon: %s", level == LOG_ERROR ? "error: " : level == TN_LOG_WARNING ? "warning: " : "");
    if (own_rank)
        fprintf(stderr, "rank %u: ", own_rank);
    print_safely(stderr, line, strlen(line), 0);
    fputc('\n', stderr);
    funlockfile(stderr);
}

void say(tn_log_level level, const char *format, ...) {
    char line[1400];
    va_list arguments;
    va_start(arguments, format);
    /* NOLINTNEXTLINE(clang-analyzer-valist.Uninitialized): it is started on the line above */
    vsnprintf(line, sizeof line, format, arguments);
    va_end(arguments);
    log_line(NULL, level, line);
}

layers_text format_layers(uint32_t first, uint32_t count, uint32_t layer_count) {
    layers_text layers = {""};
    bool with_output = count && first + count > layer_count;
    count -= with_output;
    int length =
        count ? snprintf(layers.text, sizeof layers.text, count == 1 ? "%u" : "%u-%u", first, first + count - 1)
              : 0;
    if (with_output || !count)
        snprintf(layers.text + length, sizeof layers.text - (size_t)length, "%s%s", count ? ", " : "",
                 with_output ? "output" : "none");
    return layers;
}

static void draw_bar(const char *what, uint64_t done, uint64_t total, const char *figures) {
    enum { WIDTH = 16, NAME = 24 };
    size_t length = strlen(what), skipped = length > NAME ? length - NAME : 0;
    while ((what[skipped] & 0xc0) == 0x80)
        skipped++;
    flockfile(stderr);
    start_line();
    print_safely(stderr, what + skipped, length - skipped, 0);
    fputs(" [", stderr);
    for (int i = 0; i < WIDTH; i++)
        fputc((double)i * (double)total < (double)done * WIDTH && total ? '=' : ' ', stderr);
    fprintf(stderr, "] %s", figures);
    bar_is_open = true;
    fflush(stderr);
    funlockfile(stderr);
}

/* A terminal gets a bar. Anything else gets a line every few seconds, and one at the end of what took that long. */
int32_t show_progress(void *user, const char *what, uint64_t done, uint64_t total) {
    static struct {
        char what[256];
        double began, shown;
        uint64_t first, last;
    } task;
    (void)user;
    double now = seconds_now();
    if (strncmp(task.what, what, sizeof task.what - 1) != 0 || done < task.last) {
        snprintf(task.what, sizeof task.what, "%s", what);
        task.began = task.shown = now;
        task.first = done;
    }
    task.last = done;
    bool terminal = isatty(STDERR_FILENO), ends = total && done >= total;
    if (ends && terminal) {
        flockfile(stderr);
        start_line();
        fflush(stderr);
        funlockfile(stderr);
        return 0;
    }
    if (shown_level < TN_LOG_INFO || (ends ? task.shown == task.began : now - task.shown < (terminal ? 0.1 : 3)))
        return 0;
    char figures[96];
    snprintf(figures, sizeof figures, "%s of %s, %s/s", tn_format_size(done).text,
             total ? tn_format_size(total).text : "?",
             tn_format_size((uint64_t)((double)(done - task.first) / (now - task.began))).text);
    if (terminal)
        draw_bar(what, done, total, figures);
    else
        say(TN_LOG_INFO, "%s: %s", what, figures);
    task.shown = ends ? task.began : now;
    return 0;
}

json_t *json_text(const char *text) {
    tn_text_stream *stream = NULL;
    const char *valid;
    size_t length;
    json_t *json = NULL;
    if (tn_text_stream_create(NULL, 0, &stream, NULL) == TN_OK &&
        tn_text_stream_push(stream, text, strlen(text), true, &valid, &length, NULL) == TN_OK)
        json = json_stringn(length ? valid : "", length);
    tn_text_stream_destroy(stream);
    return json;
}

void json_push(json_t **array, json_t *item) {
    if (json_array_append_new(*array, item) == 0)
        return;
    json_decref(*array);
    *array = NULL;
}

tn_status print_json(json_t *json, tn_error *error) {
    if (!json)
        return TN_FAIL_MEMORY(error);
    int failed = json_dumpf(json, stdout, JSON_INDENT(2) | JSON_REAL_PRECISION(10));
    json_decref(json);
    putchar('\n');
    return failed && !ferror(stdout) ? TN_FAIL_MEMORY(error) : TN_OK;
}
