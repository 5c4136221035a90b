/* Writes a file beside its destination, and renames it once it is whole and on the disk. */
#ifndef TENON_FORMATS_REPLACE_H
#define TENON_FORMATS_REPLACE_H

#include <tenon/status.h>

/* Writes the contents. `path` is the destination, for messages. */
typedef tn_status (*tn__fill_fn)(void *user, int descriptor, const char *path, tn_error *error);

/* A failure leaves `path` as it was. */
tn_status tn__replace_file(const char *path, tn__fill_fn fill, void *user, tn_error *error);

/* Explains errno. */
tn_status tn__refuse_write(const char *path, tn_error *error);

#endif
