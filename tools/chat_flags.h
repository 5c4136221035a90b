/* What the flags for templates and grammars ask for. */
#ifndef TENON_TOOLS_CHAT_FLAGS_H
#define TENON_TOOLS_CHAT_FLAGS_H

#include <tenon/chat.h>

#include "job.h"

/* The template of --chat-template-file, or else the model's, for the job's tokenizer. It is NULL if the model has
 * none. Also checks the flags for its variables. */
tn_status open_chat_template(const job *self, tn_chat_template **chat, tn_error *error);

/* Gives a request the variables of --chat-template-kwargs and the reasoning flags that it does not set itself. */
tn_status add_template_arguments(const job *self, json_t *request, tn_error *error);

/* The text of an option, or of the file that its sibling names. Free it with free(), after a failure too. */
tn_status read_option(const char *value, const char *path, char **text, size_t *length, tn_error *error);

/* All zero if no flag gives a grammar or a schema. The caller frees both pointers, after a failure too. */
typedef struct grammar_flags {
    char *text;
    size_t length;
    bool is_schema;
    tn_grammar *grammar;
} grammar_flags;

tn_status read_grammar_flags(const job *self, grammar_flags *out, tn_error *error);

#endif
