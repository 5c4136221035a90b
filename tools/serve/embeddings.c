/* Embeddings, in OpenAI's shape and in llama-server's. */
#include <stdlib.h>

#include "answer.h"
#include "routes.h"

enum { MOST_TEXTS = 2048, MOST_NUMBERS = 1 << 25 };

typedef struct embedding {
    errand errand;
    prompt_list texts;
    size_t done_count, token_count, row_count;
    float *rows, *next_row;
} embedding;

static size_t rows_of(const server *owner, const prompt *text) {
    return owner->pooling == TN_POOLING_NONE ? text->count : 1;
}

/* About a step's worth of texts at a time, so that others get their turn. */
static bool embed_some(server *owner, errand *task) {
    embedding *self = (embedding *)task;
    uint32_t lengths[MOST_TEXTS], count = 0;
    buffer tokens = {0};
    float *rows = self->next_row;
    tn_error error;
    if (load_served_context(owner, true, &error) != TN_OK)
        return refuse(&task->problem, 500, NULL, "%s", error.message);
    for (; self->done_count < self->texts.count; self->done_count++) {
        const prompt *text = &self->texts.items[self->done_count];
        if (count && tokens.length / sizeof(tn_token) + text->count > (size_t)owner->options->step_tokens)
            break;
        add_bytes(&tokens, text->tokens, text->count * sizeof(tn_token));
        lengths[count++] = (uint32_t)text->count;
        self->next_row += rows_of(owner, text) * owner->width;
    }
    tn_status status = tokens.failed ? TN_FAIL_MEMORY(&error)
                                     : tn_context_embed(owner->embedder, (const tn_token *)tokens.data, lengths,
                                                        count, owner->pooling, rows, &error);
    free(tokens.data);
    if (!succeeded(&task->problem, status, "input", &error) && task->problem.status == 500 &&
        !owner->generator_loaded)
        break_down(owner, &error);
    return self->done_count == self->texts.count;
}

static bool compute(exchange *self, field input, embedding *out) {
    const server *owner = self->server;
    int64_t order = as_integer(member_of(self->body, "embd_normalize"), owner->options->norm_order, -1, 1024);
    if (json_is_string(input.json) && !json_string_length(input.json))
        REFUSE_FIELD(input, "it is empty");
    read_prompts(self->server, input, MOST_TEXTS, &out->texts);
    for (size_t i = 0; i < out->texts.count; i++) {
        out->token_count += out->texts.items[i].count;
        out->row_count += rows_of(owner, &out->texts.items[i]);
    }
    if (out->row_count * owner->width > MOST_NUMBERS)
        REFUSE_FIELD(input, "its embeddings have more numbers than the limit of %d; send fewer texts",
                     MOST_NUMBERS);
    if (self->problem.status)
        return false;
    if (!(out->next_row = out->rows = calloc(out->row_count + 1, owner->width * sizeof(float))))
        return refuse_for_memory(&self->problem);
    out->errand.advance = embed_some;
    if (!run_errand(self, &out->errand))
        return false;
    for (size_t i = 0; i < out->row_count; i++)
        if (!normalise_row(out->rows + i * owner->width, owner->width,
                           owner->pooling == TN_POOLING_NONE ? -1 : order))
            return refuse(&self->problem, 500, NULL, "the model's embeddings are not finite");
    return true;
}

static void write_numbers(buffer *out, const float *row, size_t width) {
    for (size_t i = 0; i < width; i++) {
        char number[32];
        add_bytes(out, number, (size_t)snprintf(number, sizeof number, "%c%.9g", i ? ',' : '[', row[i]));
    }
    add_bytes(out, "]", 1);
}

static void write_base64(buffer *out, const float *row, size_t width) {
    static const char digits[] = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";
    const uint8_t *data = (const uint8_t *)row;
    add_bytes(out, "\"", 1);
    for (size_t at = 0, size = width * sizeof *row; at < size; at += 3) {
        size_t left = size - at;
        uint32_t group =
            (uint32_t)(data[at] << 16 | (left > 1 ? data[at + 1] << 8 : 0) | (left > 2 ? data[at + 2] : 0));
        for (size_t i = 0; i < 4; i++)
            add_bytes(out, i <= left ? &digits[group >> (18 - 6 * i) & 63] : "=", 1);
    }
    add_bytes(out, "\"", 1);
}

void serve_openai_embeddings(exchange *self) {
    const server *owner = self->server;
    embedding work = {0};
    field dimensions = member_of(self->body, "dimensions");
    bool encodes = as_choice(member_of(self->body, "encoding_format"), 0, CHOICES("float", "base64"));
    as_text(member_of(self->body, "model"), NULL);
    if (as_integer(dimensions, owner->width, 1, INT32_MAX) != owner->width)
        REFUSE_FIELD(dimensions, "the model's embeddings have %u; leave it out", owner->width);
    if (owner->pooling == TN_POOLING_NONE)
        refuse(&self->problem, 400, NULL, "with --pooling none each token has a vector; use /embeddings");
    if (compute(self, either_of(self->body, "input", "content"), &work)) {
        add_format(&self->out, "{\"object\":\"list\",\"data\":[");
        for (size_t i = 0; i < work.texts.count; i++) {
            add_format(&self->out, "%s{\"object\":\"embedding\",\"index\":%zu,\"embedding\":", i ? "," : "", i);
            (encodes ? write_base64 : write_numbers)(&self->out, work.rows + i * owner->width, owner->width);
            add_bytes(&self->out, "}", 1);
        }
        add_format(&self->out, "],\"model\":");
        add_json(&self->out, model_name(owner));
        add_format(&self->out, ",\"usage\":{\"prompt_tokens\":%zu,\"total_tokens\":%zu}}", work.token_count,
                   work.token_count);
    }
    free_prompts(&work.texts);
    free(work.rows);
}

void serve_llama_embeddings(exchange *self) {
    const server *owner = self->server;
    embedding work = {0};
    if (compute(self, either_of(self->body, "content", "input"), &work)) {
        for (size_t i = 0, row = 0; i < work.texts.count; i++) {
            add_format(&self->out, "%c{\"index\":%zu,\"embedding\":", i ? ',' : '[', i);
            for (size_t own = 0; own < rows_of(owner, &work.texts.items[i]); own++) {
                add_bytes(&self->out, own ? "," : "[", 1);
                write_numbers(&self->out, work.rows + row++ * owner->width, owner->width);
            }
            add_bytes(&self->out, "]}", 2);
        }
        add_bytes(&self->out, "]", 1);
    }
    free_prompts(&work.texts);
    free(work.rows);
}
