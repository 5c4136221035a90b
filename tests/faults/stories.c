#include "stories.h"

#include <fcntl.h>
#include <stdlib.h>
#include <unistd.h>

enum { MOST_LOGITS = 512 };

static void note(story *self, const void *bytes, size_t count) {
    for (size_t i = 0; i < count; i++)
        self->digest = (self->digest ^ ((const uint8_t *)bytes)[i]) * 0x100000001b3 + 1;
}

static void note_saved_file(story *self) {
    char block[4096];
    int file = open(self->saved_path, O_RDONLY | O_CLOEXEC);
    for (ssize_t count; (count = read(file, block, sizeof block)) > 0;)
        note(self, block, (size_t)count);
    close(file);
}

static tn_status open_model(story *self, tn_error *error) {
    return tn_model_open(self->model_path, 0, &self->model, error);
}

static tn_status create_tokenizer(story *self, tn_error *error) {
    return tn_tokenizer_create(self->model, &self->tokenizer, error);
}

static tn_status tokenize(story *self, tn_error *error) {
    static const char text[] = "hello, more than a page";
    return tn_tokenize(self->tokenizer, text, sizeof text - 1, 0, &self->tokens, &self->token_count, error);
}

static tn_status create_context(story *self, tn_error *error) {
    tn_context_options options = {.size = sizeof options,
                                  .context_length = 96,
                                  .sequence_count = 2,
                                  .step_tokens = 8,
                                  .thread_count = 2,
                                  .devices = self->devices,
                                  .tensor_split = self->split,
                                  .adapters = &self->adapter_path,
                                  .adapter_count = self->adapter_path != NULL};
    return tn_context_create(self->registry, self->model, &options, &self->context, error);
}

static tn_status load(story *self, tn_error *error) {
    return tn_context_load(self->context, error);
}

static tn_status decode(story *self, uint32_t count, const uint32_t *sequences, tn_error *error) {
    float logits[MOST_LOGITS] = {0};
    tn_batch batch = {.size = sizeof batch,
                      .count = count,
                      .tokens = self->tokens,
                      .sequences = sequences,
                      .output_count = 1,
                      .logits = logits};
    TN_TRY(tn_context_decode(self->context, &batch, error));
    note(self, logits, sizeof logits);
    return TN_OK;
}

static tn_status decode_prompt(story *self, tn_error *error) {
    return decode(self, (uint32_t)self->token_count, NULL, error);
}

static tn_status fork_sequence(story *self, tn_error *error) {
    return tn_sequence_copy(self->context, 0, 1, error);
}

static tn_status decode_both(story *self, tn_error *error) {
    return decode(self, 2, (const uint32_t[]){0, 1}, error);
}

static tn_status save_to_memory(story *self, tn_error *error) {
    void *data;
    size_t bytes;
    TN_TRY(tn_sequence_save(self->context, 1, &data, &bytes, error));
    note(self, data, bytes);
    free(data);
    return TN_OK;
}

static tn_status save_to_file(story *self, tn_error *error) {
    TN_TRY(tn_sequence_save_file(self->context, 0, self->saved_path, error));
    note_saved_file(self);
    return TN_OK;
}

static tn_status restore(story *self, tn_error *error) {
    return tn_sequence_restore_file(self->context, 1, self->saved_path, error);
}

const step running[] = {
    {"open", open_model},
    {"tokenizer", create_tokenizer},
    {"tokenize", tokenize},
    {"create", create_context},
    {"load", load},
    {"prompt", decode_prompt},
    {"fork", fork_sequence},
    {"decode", decode_both},
    {"save", save_to_memory},
    {"save_file", save_to_file},
    {"restore_file", restore},
    {"decode", decode_both},
    {NULL, NULL},
};

static tn_status convert(story *self, tn_error *error) {
    tn_convert_options options = {
        .size = sizeof options, .flags = TN_CONVERT_TO_GGUF, .type = "Q8_0", .thread_count = 1};
    return tn_model_convert(self->model_path, &options, &self->model, error);
}

static tn_status save_model(story *self, tn_error *error) {
    TN_TRY(tn_model_save(self->model, self->saved_path, NULL, NULL, error));
    note_saved_file(self);
    return TN_OK;
}

const step converting[] = {{"convert", convert}, {"save_model", save_model}, {NULL, NULL}};

void end_story(story *self) {
    free(self->tokens);
    tn_context_destroy(self->context);
    tn_tokenizer_destroy(self->tokenizer);
    tn_model_close(self->model);
    unlink(self->saved_path);
}
