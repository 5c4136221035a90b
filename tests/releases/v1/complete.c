/* Continues a prompt with the likeliest tokens: complete MODEL PROMPT */
#include <stdlib.h>
#include <tenon/tenon.h>

typedef struct parts {
    tn_registry *registry;
    tn_model *model;
    tn_tokenizer *tokenizer;
    tn_context *context;
    tn_sampler *sampler;
    tn_token *prompt;
    float *logits;
} parts;

static tn_status complete(parts *all, const char *path, const char *text, tn_error *error) {
    TN_TRY(tn_registry_create(NULL, &all->registry, error));
    TN_TRY(tn_model_open(path, 0, &all->model, error));
    TN_TRY(tn_tokenizer_create(all->model, &all->tokenizer, error));
    TN_TRY(tn_context_create(all->registry, all->model, NULL, &all->context, error));

    tn_context_info info = {.size = sizeof info};
    tn_context_get_info(all->context, &info);
    TN_TRY(tn_sampler_create(&(tn_sampler_options){.size = sizeof(tn_sampler_options)}, info.vocabulary_size,
                             &all->sampler, error));
    if (!(all->logits = malloc(info.vocabulary_size * sizeof(float))))
        return TN_FAIL_MEMORY(error);

    size_t count, length;
    TN_TRY(tn_tokenize(all->tokenizer, text, strlen(text), TN_TOKENIZE_ADD_SPECIAL, &all->prompt, &count, error));
    tn_batch batch = {.size = sizeof batch,
                      .count = (uint32_t)count,
                      .tokens = all->prompt,
                      .output_count = 1,
                      .logits = all->logits};
    tn_token token;
    for (int i = 0; i < 32; i++) {
        TN_TRY(tn_context_decode(all->context, &batch, error));
        TN_TRY(tn_sampler_pick(all->sampler, all->logits, &token, error));
        if (tn_token_is_end(all->tokenizer, token))
            break;
        const char *bytes = tn_token_text(all->tokenizer, token, &length);
        fwrite(bytes, 1, length, stdout);
        batch.tokens = &token;
        batch.count = 1;
    }
    putchar('\n');
    return TN_OK;
}

int main(int count, char **arguments) {
    if (count != 3) {
        fputs("usage: complete MODEL PROMPT\n", stderr);
        return 2;
    }
    parts all = {0};
    tn_error error;
    tn_status status = complete(&all, arguments[1], arguments[2], &error);
    if (status != TN_OK)
        fprintf(stderr, "%s\n", error.message);
    free(all.logits);
    free(all.prompt);
    tn_sampler_destroy(all.sampler);
    tn_context_destroy(all.context);
    tn_tokenizer_destroy(all.tokenizer);
    tn_model_close(all.model);
    tn_registry_destroy(all.registry);
    return status != TN_OK;
}
