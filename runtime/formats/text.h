/* Paths, and text that comes from a file and so cannot be trusted to be UTF-8. */
#ifndef TENON_FORMATS_TEXT_H
#define TENON_FORMATS_TEXT_H

#include <stdbool.h>
#include <stddef.h>
#include <tenon/status.h>

/* NULL when out of memory. The caller frees the result. */
char *tn__path_join(const char *folder, const char *name);

/* What follows the last slash. */
const char *tn__path_name(const char *path);

bool tn__ends_with(const char *string, const char *suffix);

/* The bytes in the UTF-8 character that starts `text`, or 0 if none does. `length` is at least 1. */
size_t tn__utf8_character_length(const char *text, size_t length);

/* Whether the bytes are UTF-8 with no control character, and so safe to put in a message. */
bool tn__is_printable(const char *text, size_t length);

/* Replaces whatever is not printable with '?', which keeps a message that quotes a file to one line. */
void tn__make_printable(char *string);

#endif
