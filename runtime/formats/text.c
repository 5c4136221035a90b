#include "formats/text.h"

#include <stdlib.h>

char *tn__path_join(const char *folder, const char *name) {
    size_t size = strlen(folder) + strlen(name) + 2;
    char *path = malloc(size);
    if (path)
        snprintf(path, size, "%s%s%s", folder, !*folder || tn__ends_with(folder, "/") ? "" : "/", name);
    return path;
}

const char *tn__path_name(const char *path) {
    const char *slash = strrchr(path, '/');
    return slash ? slash + 1 : path;
}

bool tn__ends_with(const char *string, const char *suffix) {
    size_t length = strlen(string), suffix_length = strlen(suffix);
    return length >= suffix_length && strcmp(string + length - suffix_length, suffix) == 0;
}

size_t tn__utf8_character_length(const char *text, size_t length) {
    static const uint32_t smallest[] = {0, 0, 0x80, 0x800, 0x10000};
    const uint8_t *bytes = (const uint8_t *)text;
    if (bytes[0] < 0x80)
        return 1;
    size_t count = bytes[0] >= 0xf0 ? 4 : bytes[0] >= 0xe0 ? 3 : 2;
    if (bytes[0] < 0xc0 || bytes[0] > 0xf4 || count > length)
        return 0;
    uint32_t code = bytes[0] & (0x7fu >> count);
    for (size_t i = 1; i < count; i++) {
        if ((bytes[i] & 0xc0) != 0x80)
            return 0;
        code = code << 6 | (bytes[i] & 0x3f);
    }
    bool is_surrogate = code >= 0xd800 && code <= 0xdfff;
    return code < smallest[count] || code > 0x10ffff || is_surrogate ? 0 : count;
}

static size_t printable_prefix(const char *text, size_t length) {
    size_t at = 0;
    while (at < length && (uint8_t)text[at] >= ' ' && text[at] != 0x7f) {
        size_t count = tn__utf8_character_length(text + at, length - at);
        if (!count)
            break;
        at += count;
    }
    return at;
}

bool tn__is_printable(const char *text, size_t length) {
    return printable_prefix(text, length) == length;
}

void tn__make_printable(char *string) {
    size_t length = strlen(string);
    for (size_t at = 0; (at += printable_prefix(string + at, length - at)) < length;)
        string[at] = '?';
}
