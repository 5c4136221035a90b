/* Files of text that options name. */
#ifndef TENON_TOOLS_TEXT_H
#define TENON_TOOLS_TEXT_H

#include "job.h"

/* Reads a file, or standard input for "-", as read_text() does, and puts a NUL after it. Free `*text` with free(),
 * after a failure too. */
tn_status read_text_file(const char *path, bool exact, char **text, size_t *length, tn_error *error);

#endif
