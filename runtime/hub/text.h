/* Paths in fixed buffers, and checks on the names that come from outside. */
#ifndef TENON_HUB_TEXT_H
#define TENON_HUB_TEXT_H

#include <limits.h>
#include <stdbool.h>
#include <tenon/status.h>

enum { TN__HUB_MAX_NAME = 1024, TN__HUB_SHA1_DIGITS = 40, TN__HUB_SHA256_DIGITS = 64 };

/* Formats into a buffer of PATH_MAX bytes, and fails if that is too short. */
TN_PRINTF(3) tn_status tn__hub_format(char *buffer, tn_error *error, const char *format, ...);

/* Whether `text`, which may be NULL, is exactly `digits` lower-case hexadecimal digits. */
bool tn__hub_is_hash(const char *text, size_t digits);

/* Whether `path` stays inside the folder that it is joined to, and is safe to show. */
bool tn__hub_is_safe_path(const char *path);

bool tn__hub_has_suffix(const char *text, const char *suffix);

/* ASCII only, whatever the locale. */
bool tn__hub_is_alphanumeric(char character);

/* Cuts the white space from the end of `text`, and gives the first character that is not white space. */
char *tn__hub_trim(char *text);

#endif
