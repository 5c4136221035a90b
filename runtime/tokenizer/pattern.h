/* Regular expressions in Oniguruma's dialect, which is the one that tokenizer.json uses, run by PCRE2. */
#ifndef TENON_TOKENIZER_PATTERN_H
#define TENON_TOKENIZER_PATTERN_H

#include <tenon/status.h>

#include "tokenizer/text.h"

typedef struct tn__pattern tn__pattern;

/* A `literal` source matches only itself. */
tn_status tn__pattern_create(tn__text source, bool literal, tn__pattern **pattern, tn_error *error);
void tn__pattern_destroy(tn__pattern *pattern);

/* Appends the PCRE2 expression that means the same, or refuses a construct that has none. */
tn_status tn__translate_oniguruma(tn__text source, tn__buffer *out, tn_error *error);

/* Whether PCRE2 knows a script by this name. */
bool tn__is_script_name(tn__text name);

/* One thread's working memory, for any patterns. NULL if memory ran out. */
typedef struct tn__matcher tn__matcher;
tn__matcher *tn__matcher_create(void);
void tn__matcher_destroy(tn__matcher *matcher);

/* Set `text`, which must be UTF-8, and zero the rest. */
typedef struct tn__search {
    tn__text text;
    bool found;
    size_t start;
    size_t end;
} tn__search;

/* Finds the next match, which may be empty, though not where the one before ended. If there is none, `found` is
 * false and `start` and `end` are the end of the text. */
tn_status tn__pattern_next(const tn__pattern *pattern, tn__matcher *matcher, tn__search *search, tn_error *error);

#endif
