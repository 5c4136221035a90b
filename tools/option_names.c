/* The names of an option, and those of its variables. */
#include <ctype.h>

#include "options.h"

bool option_has_name(const option *entry, const char *word, size_t length) {
    for (const char *name = entry->names; *name; name += strspn(name, ", ")) {
        size_t name_length = strcspn(name, ","), i = 0;
        while (i < length && i < name_length && (word[i] == name[i] || (word[i] == '_' && name[i] == '-')))
            i++;
        if (i == length && i == name_length)
            return true;
        name += name_length;
    }
    return false;
}

variable next_variable(const char **names) {
    variable result = {"TENON_"};
    const char *at = *names + strspn(*names, "-");
    for (size_t i = strlen(result.name); *at && *at != ',' && i + 1 < sizeof result.name; at++)
        result.name[i++] = *at == '-' ? '_' : (char)toupper(*at);
    *names = at + strspn(at, ", ");
    return result;
}

variable usual_variable(const option *entry) {
    const char *long_name = strstr(entry->names, "--");
    return entry->commands & FROM_ENVIRONMENT && long_name ? next_variable(&long_name) : (variable){""};
}
