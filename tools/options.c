#include "options.h"

#include <errno.h>
#include <stdlib.h>
#include <strings.h>

static const option *find_option(unsigned command, const char *word, size_t length) {
    for (const option *entry = option_table; entry->names; entry++)
        if (entry->commands & command && option_has_name(entry, word, length))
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

int read_switch(const char *text) {
    static const char *const words[] = {"0", "1", "false", "true", "off", "on", "no", "yes", "disabled", "enabled"};
    for (size_t i = 0; i < sizeof words / sizeof *words; i++)
        if (strcasecmp(text, words[i]) == 0)
            return (int)(i % 2);
    return -1;
}

/* An empty variable counts as unset. */
static const char *read_variable(const char *name) {
    const char *text = secure_getenv(name);
    return text && *text ? text : NULL;
}

static tn_status store_variable(const option *entry, const char *name, bool opposite, options *parsed,
                                tn_error *error) {
    const char *text = read_variable(name);
    int on = entry->kind == FLAG ? read_switch(text) : 1;
    tn_status status = on < 0           ? TN_FAIL(error, TN_ERROR_INVALID, "\"%s\" is neither 1 nor 0", text)
                       : on != opposite ? store(entry, text, parsed, error)
                                        : TN_OK;
    if (status != TN_OK)
        tn_error_prefix(error, name);
    return status;
}

/* For an option that the command line leaves out. */
static tn_status store_default(unsigned command, const option *entry, options *parsed, tn_error *error) {
    for (const char *names = entry->names; *names && entry->commands & FROM_ENVIRONMENT;) {
        variable source = next_variable(&names);
        if (read_variable(source.name))
            return store_variable(entry, source.name, false, parsed, error);
    }
    for (const server_variable *each = server_variables; command == SERVE && each->name; each++)
        if (option_has_name(entry, each->option, strlen(each->option)) && read_variable(each->name))
            return store_variable(entry, each->name, each->opposite, parsed, error);
    return entry->fallback ? store(entry, entry->fallback, parsed, error) : TN_OK;
}

tn_status parse_options(unsigned command, int count, char **arguments, options *parsed, tn_error *error) {
    bool given[MOST_OPTIONS] = {false};
    for (int i = 0; i < count; i++) {
        const char *word = arguments[i];
        if (word[0] != '-') {
            const char **operand =
                parsed->operand && command == CONVERT ? &parsed->second_operand : &parsed->operand;
            if (*operand || !(command & (PULL | WITH_PATH_OPERANDS)))
                return TN_FAIL(error, TN_ERROR_INVALID, "\"%s\" belongs to no option", word);
            *operand = word;
            continue;
        }
        size_t length = strcspn(word, "=");
        const option *entry = find_option(command, word, length);
        if (!entry)
            return TN_FAIL(error, TN_ERROR_INVALID, "there is no option %.*s", (int)length, word);
        if (entry->kind == FLAG && word[length])
            return TN_FAIL(error, TN_ERROR_INVALID, "%.*s takes no value", (int)length, word);
        if (entry->kind != FLAG && *entry->value_name == '[' && !word[length] &&
            (i + 1 == count || arguments[i + 1][0] == '-'))
            continue;
        if (entry->kind != FLAG && !word[length] && ++i == count)
            return TN_FAIL(error, TN_ERROR_INVALID, "%s needs a value: %s", word, entry->value_name);
        given[entry - option_table] = true;
        tn_error cause;
        if (store(entry, word[length] ? word + length + 1 : arguments[i], parsed, &cause) != TN_OK)
            return TN_FAIL(error, TN_ERROR_INVALID, "%.*s: %s", (int)length, word, cause.message);
    }
    for (const option *entry = option_table; entry->names; entry++)
        if (entry->commands & command && !given[entry - option_table])
            TN_TRY(store_default(command, entry, parsed, error));
    return TN_OK;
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
        variable source = usual_variable(entry);
        if (*source.name)
            printf(" (%s)", source.name);
        putchar('\n');
    }
}
