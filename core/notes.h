/* Short notes that last between processes, in the user's cache folder. Any note may be lost at any time, so
 * nothing here reports a failure. */
#ifndef TENON_CORE_NOTES_H
#define TENON_CORE_NOTES_H

#include <stdbool.h>
#include <stddef.h>
#include <tenon/status.h>

/* A note's key is a digest of all that the note depends on. Each call adds to `digest`; begin with 0. */
uint64_t tn__digest(uint64_t digest, const void *bytes, size_t count);
uint64_t tn__digest_text(uint64_t digest, const char *text);
/* Adds what changes when the file is written, replaced or removed, without reading it. */
uint64_t tn__digest_file(uint64_t digest, const char *path);

/* Gives the note, for the caller to free, or NULL. */
char *tn__note_read(uint64_t key);
/* The same for a note of one line. False if there is none. */
bool tn__note_recall(uint64_t key, tn_error *note);
/* NULL removes the note. */
void tn__note_write(uint64_t key, const char *note);

#endif
