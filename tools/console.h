/* What the command says. Results go to standard output, and all else to standard error. */
#ifndef TENON_TOOLS_CONSOLE_H
#define TENON_TOOLS_CONSOLE_H

#include <jansson.h>
#include <stdbool.h>
#include <tenon/status.h>

/* The level of a message that ends the command; it is always shown. */
#define LOG_ERROR 0

void set_log_level(tn_log_level level);
/* A worker names its rank in each line, and leaves it to rank 0 to say what is merely of interest. */
void set_log_rank(uint32_t rank);
TN_PRINTF(2) void say(tn_log_level level, const char *format, ...);

/* Tells whether the result so far ends in the middle of a line, so that a message can begin a new one. */
void note_open_line(bool open);

/* A tn_log_fn and a tn_progress_fn. */
void log_line(void *user, tn_log_level level, const char *line);
int32_t show_progress(void *user, const char *what, uint64_t done, uint64_t total);

/* Prints text that may come from a file, with its control characters escaped, then spaces up to `width`. */
void print_safely(FILE *stream, const char *text, size_t length, size_t width);

typedef struct layers_text {
    char text[40];
} layers_text;

/* Such as "4-15, output", where the output layer is number `layer_count`; or "none". */
layers_text format_layers(uint32_t first, uint32_t count, uint32_t layer_count);

/* A JSON string in which bytes that are not UTF-8 have become U+FFFD. NULL if there is no memory. */
json_t *json_text(const char *text);

/* Prints and releases `json`. NULL stands for having run out of memory while making it. */
tn_status print_json(json_t *json, tn_error *error);

/* Appends and releases `item`. If that fails, or `item` is NULL, the whole array becomes NULL. */
void json_push(json_t **array, json_t *item);

double seconds_now(void);

#endif
