#include "options.h"

#include <errno.h>
#include <stdlib.h>

/* As in llama.cpp, an underscore may stand for a dash. */
static bool has_name(const option *entry, const char *word, size_t length) {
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

static const option *find_option(unsigned command, const char *word, size_t length) {
    for (const option *entry = option_table; entry->names; entry++)
        if (entry->commands & command && has_name(entry, word, length))
            return entry;
    return NULL;
}

/* Reads a number that ends the text, or for a list stands before a comma. */
static tn_status parse_number(const option *entry, const char *text, char **end, void *to, tn_error *error) {
    double value;
    errno = 0;
    if (entry->kind == REAL)
        value = *(double *)to = strtod(text, end);
    else
        value = (double)(*(int64_t *)to = strtoll(text, end, 10));
    bool whole = *end != text && (!**end || (**end == ',' && entry->kind == INTEGERS));
    if (!whole || errno || !(value >= entry->least && value <= entry->most))
        return TN_FAIL(error, TN_ERROR_INVALID, "\"%s\" is not a %snumber from %.16g to %.16g", text,
                       entry->kind == REAL ? "" : "whole ", entry->least, entry->most);
    return TN_OK;
}

static tn_status too_many(tn_error *error) {
    return TN_FAIL(error, TN_ERROR_INVALID, "it takes at most %d values", MOST_VALUES);
}

static tn_status store(const option *entry, const char *text, options *parsed, tn_error *error) {
    void *field = (char *)parsed + entry->offset;
    text_list *texts = field;
    integer_list *integers = field;
    char *end = NULL;
    switch (entry->kind) {
    case FLAG:
        *(bool *)field = true;
        return TN_OK;
    case TEXT:
        *(const char **)field = text;
        return TN_OK;
    case TEXTS:
        if (texts->count == MOST_VALUES)
            return too_many(error);
        texts->items[texts->count++] = text;
        return TN_OK;
    case INTEGERS:
        for (; !end || *end; text = end + 1) {
            if (integers->count == MOST_VALUES)
                return too_many(error);
            TN_TRY(parse_number(entry, text, &end, &integers->items[integers->count++], error));
        }
        return TN_OK;
    default:
        return parse_number(entry, text, &end, field, error);
    }
}

/* Lists grow with each use of their option, so they get their defaults last, and the others first. */
static tn_status store_defaults(unsigned command, bool lists, options *parsed, tn_error *error) {
    for (const option *entry = option_table; entry->names; entry++) {
        if (!(entry->commands & command) || !entry->fallback || (entry->kind == INTEGERS) != lists)
            continue;
        if (!lists || ((integer_list *)((char *)parsed + entry->offset))->count == 0)
            TN_TRY(store(entry, entry->fallback, parsed, error));
    }
    return TN_OK;
}

tn_status parse_options(unsigned command, int count, char **arguments, options *parsed, tn_error *error) {
    TN_TRY(store_defaults(command, false, parsed, error));
    for (int i = 0; i < count; i++) {
        const char *word = arguments[i];
        if (word[0] != '-') {
            if (parsed->operand || !(command & (PULL | INSPECT | CHECK)))
                return TN_FAIL(error, TN_ERROR_INVALID, "\"%s\" belongs to no option", word);
            parsed->operand = word;
            continue;
        }
        size_t length = strcspn(word, "=");
        const option *entry = find_option(command, word, length);
        if (!entry)
            return TN_FAIL(error, TN_ERROR_INVALID, "there is no option %.*s", (int)length, word);
        if (entry->kind == FLAG && word[length])
            return TN_FAIL(error, TN_ERROR_INVALID, "%.*s takes no value", (int)length, word);
        if (entry->kind != FLAG && !word[length] && ++i == count)
            return TN_FAIL(error, TN_ERROR_INVALID, "%s needs a value: %s", word, entry->value_name);
        tn_error cause;
        if (store(entry, word[length] ? word + length + 1 : arguments[i], parsed, &cause) != TN_OK)
            return TN_FAIL(error, TN_ERROR_INVALID, "%.*s: %s", (int)length, word, cause.message);
    }
    return store_defaults(command, true, parsed, error);
}

void print_options(unsigned command) {
    enum { COLUMN = 32 };
    for (const option *entry = option_table; entry->names; entry++) {
        if (!(entry->commands & command))
            continue;
        int width = printf("  %s %s", entry->names, entry->value_name ? entry->value_name : "");
        printf("%s%*s%s", width < COLUMN ? "" : "\n", width < COLUMN ? COLUMN - width : COLUMN, "", entry->help);
        if (entry->fallback)
            printf(" [%s]", entry->fallback);
        putchar('\n');
    }
}
