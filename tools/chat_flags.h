/* What the template flags ask for. */
#ifndef TENON_TOOLS_CHAT_FLAGS_H
#define TENON_TOOLS_CHAT_FLAGS_H

#include <tenon/chat.h>

#include "job.h"

/* The template of --chat-template-file, or else the model's, for the job's tokenizer. It is NULL if the model has
 * none. Also checks the flags for its variables. */
tn_status open_chat_template(const job *self, tn_chat_template **chat, tn_error *error);

/* Gives a request the variables of --chat-template-kwargs and the reasoning flags that it does not set itself. */
tn_status add_template_arguments(const job *self, json_t *request, tn_error *error);

#endif
