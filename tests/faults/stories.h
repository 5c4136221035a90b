/* What a program does with a model, as a list of calls. Any of them can be made again after it has failed. */
#ifndef TENON_TESTS_FAULTS_STORIES_H
#define TENON_TESTS_FAULTS_STORIES_H

#include <tenon/tenon.h>

typedef struct story {
    const char *model_path, *adapter_path, *saved_path, *devices, *split;
    const tn_registry *registry;
    /* All that the calls gave, which is the same whichever of them failed at first. */
    uint64_t digest;

    tn_model *model;
    tn_tokenizer *tokenizer;
    tn_context *context;
    tn_token *tokens;
    size_t token_count;
} story;

typedef struct step {
    const char *name; /* NULL after the last */
    tn_status (*call)(story *self, tn_error *error);
} step;

/* Loads the model, decodes, saves and restores. */
extern const step running[];
/* Quantises the model, and saves it as a GGUF. */
extern const step converting[];

void end_story(story *self);

#endif
