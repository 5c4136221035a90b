/* `tenon embed`: a vector for each line of a text. */
#include <ctype.h>
#include <math.h>
#include <stdlib.h>

#include "job.h"

enum { RAW, ARRAY, JSON };
enum { UNNORMALISED = -1, LARGEST_INT16 = 32760 };

typedef struct texts {
    uint32_t *lengths; /* in tokens, which lie end to end in the job's */
    uint32_t count;
    size_t token_room;
    tn_pooling pooling;
    float *rows;
} texts;

/* Leaves `*index` as it is if the option was not given. */
static tn_status choose(const char *flag, const char *given, const char *const *names, uint32_t *index,
                        tn_error *error) {
    tn_error known = {""};
    for (uint32_t i = 0; given && names[i]; i++) {
        if (strcmp(given, names[i]) == 0) {
            *index = i;
            return TN_OK;
        }
        tn_error_append(&known, ", ", names[i]);
    }
    return given ? TN_FAIL(error, WRONG_CALL, "%s is \"%s\", but must be one of: %s", flag, given, known.message)
                 : TN_OK;
}

/* Gives the length of the text at `*at`, and steps past its separator. `*at` is NULL after the last text. */
static size_t next_text(const job *self, const char **at) {
    const char *separator = self->options.separator, *first = *at, *end = self->text + self->text_length;
    const char *stop = separator ? memmem(first, (size_t)(end - first), separator, strlen(separator)) : first;
    while (!separator && stop < end && *stop != '\n' && *stop != '\r')
        stop++;
    if (!stop || stop == end) {
        *at = NULL;
        return (size_t)(end - first);
    }
    *at = stop + (separator ? strlen(separator) : end - stop > 1 && memcmp(stop, "\r\n", 2) == 0 ? 2 : 1);
    return (size_t)(stop - first);
}

static bool is_blank(const char *text, size_t length) {
    while (length && isspace((unsigned char)text[length - 1]))
        length--;
    return length == 0;
}

/* Blank texts at the end are dropped. The others stay, so that each vector has the number of its line. */
static tn_status count_texts(const job *self, texts *all, tn_error *error) {
    uint32_t number = 0, first_blank = 0;
    for (const char *at = self->text; at;) {
        const char *text = at;
        number++;
        if (!is_blank(text, next_text(self, &at)))
            all->count = number;
        else if (!first_blank)
            first_blank = number;
    }
    if (!all->count)
        return TN_FAIL(error, TN_ERROR_INVALID, "the text is blank, so there is nothing to embed");
    if (first_blank && first_blank < all->count)
        say(TN_LOG_WARNING, "text %u of %u is blank", first_blank, all->count);
    return TN_OK;
}

static tn_status add_text(job *self, texts *all, const char *text, size_t length, tn_error *error) {
    uint32_t flags = TN_TOKENIZE_ADD_SPECIAL | (self->options.no_parse_special ? 0 : TN_TOKENIZE_PARSE_SPECIAL);
    tn_token *tokens = NULL, *joined = self->tokens;
    size_t count = 0;
    TN_TRY(tn_tokenize(self->tokenizer, text, length, flags, &tokens, &count, error));
    if (self->token_count + count >= all->token_room) {
        all->token_room = 2 * (self->token_count + count + 1);
        joined = realloc(joined, all->token_room * sizeof *joined);
    }
    if (joined) {
        memcpy(joined + self->token_count, tokens, count * sizeof *tokens);
        self->tokens = joined;
        self->token_count += count;
    }
    free(tokens);
    return joined ? TN_OK : TN_FAIL_MEMORY(error);
}

static tn_status tokenize_texts(job *self, texts *all, tn_error *error) {
    TN_TRY(tn_tokenizer_create(self->model, &self->tokenizer, error));
    if (!(all->lengths = calloc(all->count, sizeof *all->lengths)))
        return TN_FAIL_MEMORY(error);
    const char *at = self->text;
    for (uint32_t i = 0; i < all->count && at; i++) {
        const char *text = at;
        size_t before = self->token_count;
        TN_TRY(add_text(self, all, text, next_text(self, &at), error));
        all->lengths[i] =
            self->token_count - before < UINT32_MAX ? (uint32_t)(self->token_count - before) : UINT32_MAX;
    }
    return TN_OK;
}

/* `order` is that of the norm which becomes 1; 0 scales the largest element to the range of 16 bits. */
bool normalise_row(float *row, size_t width, int64_t order) {
    double largest = 0, sum = 0;
    for (size_t i = 0; i < width; i++) {
        if (!isfinite(row[i]))
            return false;
        largest = fmax(largest, fabsf(row[i]));
    }
    if (order == UNNORMALISED || largest == 0)
        return true;
    for (size_t i = 0; order && i < width; i++)
        sum += pow(fabsf(row[i]) / largest, (double)order);
    double norm = largest * (order ? pow(sum, 1.0 / (double)order) : 1.0 / LARGEST_INT16);
    for (size_t i = 0; i < width; i++)
        row[i] = (float)(row[i] / norm);
    return true;
}

/* A pooled text is a vector, and any other a list of them. */
static void print_text(const float *rows, uint32_t count, size_t width, bool pooled, bool raw) {
    fputs(raw ? "" : pooled ? "[" : "[[", stdout);
    for (size_t i = 0; i < count * width; i++)
        printf("%s%.9g", i == 0 ? "" : i % width ? (raw ? " " : ",") : (raw ? "\n" : "],["), rows[i]);
    fputs(raw ? "\n" : pooled ? "]" : "]]", stdout);
}

static void print_texts(const texts *all, size_t width, uint32_t format) {
    const float *rows = all->rows;
    bool pooled = all->pooling != TN_POOLING_NONE;
    fputs(format == JSON ? "{\"object\":\"list\",\"data\":[" : format == ARRAY ? "[" : "", stdout);
    for (uint32_t i = 0; i < all->count; i++) {
        uint32_t count = pooled ? 1 : all->lengths[i];
        fputs(i == 0 ? "" : format != RAW ? ",\n" : pooled ? "" : "\n", stdout);
        if (format == JSON)
            printf("{\"object\":\"embedding\",\"index\":%u,\"embedding\":", i);
        print_text(rows, count, width, pooled, format == RAW);
        fputs(format == JSON ? "}" : "", stdout);
        rows += count * width;
    }
    fputs(format == JSON ? "]}\n" : format == ARRAY ? "]\n" : "", stdout);
}

static tn_status compute(job *self, texts *all, tn_error *error) {
    tn_context_options wanted = usual_context(self);
    wanted.flags = TN_CONTEXT_GIVES_EMBEDDINGS;
    wanted.best_count = 0;
    wanted.sequence_count = all->count < wanted.sequence_count ? all->count : wanted.sequence_count;
    TN_TRY(open_context(self, wanted, error));
    TN_TRY(tokenize_texts(self, all, error));
    if (!self->options.pooling && all->pooling == TN_POOLING_NONE)
        say(TN_LOG_INFO, "the model names no pooling, so each token gets a vector; see --pooling");
    TN_TRY(load_context(self, error));
    size_t row_count = all->pooling == TN_POOLING_NONE ? self->token_count : all->count, width = self->info.width;
    if (!(all->rows = calloc(row_count + 1, width * sizeof *all->rows)))
        return TN_FAIL_MEMORY(error);
    TN_TRY(tn_context_embed(self->context, self->tokens, all->lengths, all->count, all->pooling, all->rows, error));
    for (size_t i = 0; i < row_count; i++)
        if (!normalise_row(all->rows + i * width, width, self->options.norm_order))
            return TN_FAIL(error, TN_ERROR_FORMAT,
                           "the model's embeddings are not finite; its weights may be damaged");
    return TN_OK;
}

tn_status choose_pooling(const job *self, tn_pooling *pooling, tn_error *error) {
    static const char *const poolings[] = {[TN_POOLING_NONE] = "none",
                                           [TN_POOLING_MEAN] = "mean",
                                           [TN_POOLING_CLS] = "cls",
                                           [TN_POOLING_LAST] = "last",
                                           NULL};
    return self->options.pooling ? choose("--pooling", self->options.pooling, poolings, pooling, error)
                                 : tn_model_get_pooling(self->model, pooling, error);
}

static tn_status embed(job *self, texts *all, tn_error *error) {
    static const char *const formats[] = {[RAW] = "raw", [ARRAY] = "array", [JSON] = "json", NULL};
    const options *given = &self->options;
    uint32_t format = given->json ? JSON : RAW;
    TN_TRY(choose("--embd-output-format", given->format, formats, &format, error));
    if (given->separator && !*given->separator)
        return TN_FAIL(error, WRONG_CALL, "--embd-separator is empty; give a text, or leave it out");
    TN_TRY(read_text(self, false, error));
    TN_TRY(count_texts(self, all, error));
    TN_TRY(open_model(self, 0, error));
    TN_TRY(choose_pooling(self, &all->pooling, error));
    TN_TRY(compute(self, all, error));
    print_texts(all, self->info.width, format);
    return TN_OK;
}

tn_status embed_command(job *self, tn_error *error) {
    texts all = {0};
    tn_status status = embed(self, &all, error);
    free(all.lengths);
    free(all.rows);
    return status;
}
