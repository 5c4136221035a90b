/* The messages that the user types, with line editing and history on a terminal, or pipes in. */
#ifndef TENON_TOOLS_CHAT_INPUT_H
#define TENON_TOOLS_CHAT_INPUT_H

#include <histedit.h>

#include "job.h"

typedef struct chat_input {
    EditLine *editor; /* NULL unless there is a terminal */
    History *history;
    bool continues; /* the line before ended with a backslash */
    bool has_begun;
    char *line, *message;
    size_t line_room, length;
} chat_input;

tn_status open_chat_input(chat_input *self, tn_error *error);
void close_chat_input(chat_input *self);

/* Sets `message` and `length`; the first is NULL at the end of the input. */
tn_status read_message(chat_input *self, tn_error *error);

/* While it is on, Ctrl-C sets reply_is_interrupted and does not end the program. */
void catch_interrupts(bool on);

#endif
