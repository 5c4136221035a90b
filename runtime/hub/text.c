#include "hub/text.h"

tn_status tn__hub_format(char *buffer, tn_error *error, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    /* NOLINTNEXTLINE(clang-analyzer-valist.Uninitialized): it is started on the line above */
    int length = vsnprintf(buffer, PATH_MAX, format, arguments);
    va_end(arguments);
    if (length < 0 || length >= PATH_MAX)
        return TN_FAIL(error, TN_ERROR_INVALID,
                       "a path or address is longer than %d bytes; shorten HF_HOME, HF_HUB_CACHE or HF_ENDPOINT",
                       PATH_MAX - 1);
    return TN_OK;
}

bool tn__hub_is_hash(const char *text, size_t digits) {
    return text && strspn(text, "0123456789abcdef") == digits && !text[digits];
}

bool tn__hub_is_safe_path(const char *path) {
    if (strlen(path) > TN__HUB_MAX_NAME)
        return false;
    for (const char *at = path; *at; at++)
        if ((unsigned char)*at < ' ' || *at == 0x7F || *at == '\\')
            return false;
    for (const char *part = path;; part++) {
        size_t length = strcspn(part, "/");
        if (length <= 2 && strspn(part, ".") == length) /* "", "." or ".." */
            return false;
        part += length;
        if (!*part)
            return true;
    }
}

bool tn__hub_has_suffix(const char *text, const char *suffix) {
    size_t length = strlen(text);
    size_t suffix_length = strlen(suffix);
    return length >= suffix_length && strcasecmp(text + length - suffix_length, suffix) == 0;
}

bool tn__hub_is_alphanumeric(char character) {
    return (character >= '0' && character <= '9') || (character >= 'a' && character <= 'z') ||
           (character >= 'A' && character <= 'Z');
}

char *tn__hub_trim(char *text) {
    static const char spaces[] = " \t\r\n";
    size_t length = strlen(text);
    while (length && strchr(spaces, text[length - 1]))
        text[--length] = '\0';
    return text + strspn(text, spaces);
}
