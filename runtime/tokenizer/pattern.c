#include "tokenizer/pattern.h"

#define PCRE2_CODE_UNIT_WIDTH 8
#include <pcre2.h>

enum {
    /* A match may backtrack over all of a long run, a few times. Past that the pattern is at fault. */
    BASE_MATCH_LIMIT = 10 * 1000 * 1000,
    MATCH_LIMIT_PER_BYTE = 32,
    FIRST_STACK_BYTES = 1 << 20,
    MAX_STACK_BYTES = 1 << 30,
};

struct tn__pattern {
    pcre2_code *code;
    bool is_native; /* false where the system forbids JIT compilation */
};

struct tn__matcher {
    pcre2_match_data *data;
    pcre2_match_context *context;
    pcre2_jit_stack *stack; /* only once a match has outgrown the default */
};

static tn_status compile(tn__text source, uint32_t options, pcre2_code **code, tn_error *error) {
    pcre2_compile_context *context = pcre2_compile_context_create(NULL);
    if (!context)
        return TN_FAIL_MEMORY(error);
    pcre2_set_newline(context, PCRE2_NEWLINE_LF);
    int failure = 0;
    size_t offset = 0;
    *code = pcre2_compile((PCRE2_SPTR)source.data, source.length, PCRE2_UTF | options, &failure, &offset, context);
    pcre2_compile_context_free(context);
    if (*code)
        return TN_OK;
    if (failure == PCRE2_ERROR_HEAP_FAILED)
        return TN_FAIL_MEMORY(error);
    PCRE2_UCHAR cause[256];
    pcre2_get_error_message(failure, cause, sizeof cause);
    return TN_FAIL(error, TN_ERROR_FORMAT, "%s", (const char *)cause);
}

bool tn__is_script_name(tn__text name) {
    char source[128];
    snprintf(source, sizeof source, "\\p{sc:%.*s}", TN__SHOWN(name));
    pcre2_code *code = NULL;
    bool known = compile(tn__text_of(source), 0, &code, NULL) == TN_OK;
    pcre2_code_free(code);
    return known;
}

static tn_status compile_expression(tn__text source, pcre2_code **code, tn_error *error) {
    tn__buffer translated = {0};
    tn_status status = tn__translate_oniguruma(source, &translated, error);
    if (status == TN_OK)
        status = compile(tn__buffer_text(&translated), PCRE2_UCP | PCRE2_MULTILINE, code, error);
    free(translated.data);
    return status;
}

tn_status tn__pattern_create(tn__text source, bool literal, tn__pattern **pattern, tn_error *error) {
    tn__pattern *made = calloc(1, sizeof *made);
    if (!made)
        return TN_FAIL_MEMORY(error);
    tn_status status = literal ? compile(source, PCRE2_LITERAL, &made->code, error)
                               : compile_expression(source, &made->code, error);
    if (status != TN_OK) {
        char subject[128];
        snprintf(subject, sizeof subject, "pattern \"%.*s\"", TN__SHOWN(source));
        tn_error_prefix(error, subject);
        free(made);
        return status;
    }
    made->is_native = pcre2_jit_compile(made->code, PCRE2_JIT_COMPLETE) == 0;
    *pattern = made;
    return TN_OK;
}

void tn__pattern_destroy(tn__pattern *pattern) {
    if (pattern)
        pcre2_code_free(pattern->code);
    free(pattern);
}

tn__matcher *tn__matcher_create(void) {
    tn__matcher *matcher = calloc(1, sizeof *matcher);
    if (!matcher)
        return NULL;
    matcher->data = pcre2_match_data_create(1, NULL);
    matcher->context = pcre2_match_context_create(NULL);
    if (matcher->data && matcher->context)
        return matcher;
    tn__matcher_destroy(matcher);
    return NULL;
}

void tn__matcher_destroy(tn__matcher *matcher) {
    if (!matcher)
        return;
    pcre2_match_data_free(matcher->data);
    pcre2_match_context_free(matcher->context);
    pcre2_jit_stack_free(matcher->stack);
    free(matcher);
}

/* Neither call checks the text for UTF-8, which at every match would take quadratic time. */
static int match(const tn__pattern *pattern, tn__matcher *matcher, tn__text text, size_t from) {
    PCRE2_SPTR subject = (PCRE2_SPTR)text.data;
    uint64_t limit = BASE_MATCH_LIMIT + (uint64_t)MATCH_LIMIT_PER_BYTE * text.length;
    pcre2_set_match_limit(matcher->context, limit < INT32_MAX ? (uint32_t)limit : INT32_MAX);
    if (!pattern->is_native)
        return pcre2_match(pattern->code, subject, text.length, from, PCRE2_NO_UTF_CHECK, matcher->data,
                           matcher->context);
    int result = pcre2_jit_match(pattern->code, subject, text.length, from, 0, matcher->data, matcher->context);
    if (result != PCRE2_ERROR_JIT_STACKLIMIT || matcher->stack)
        return result;
    matcher->stack = pcre2_jit_stack_create(FIRST_STACK_BYTES, MAX_STACK_BYTES, NULL);
    if (!matcher->stack)
        return PCRE2_ERROR_NOMEMORY;
    pcre2_jit_stack_assign(matcher->context, NULL, matcher->stack);
    return match(pattern, matcher, text, from);
}

static tn_status match_failure(int result, tn_error *error) {
    if (result == PCRE2_ERROR_NOMEMORY)
        return TN_FAIL_MEMORY(error);
    PCRE2_UCHAR cause[256];
    pcre2_get_error_message(result, cause, sizeof cause);
    return TN_FAIL(error, TN_ERROR_UNSUPPORTED, "one of the tokenizer's patterns cannot split this text: %s",
                   (const char *)cause);
}

tn_status tn__pattern_next(const tn__pattern *pattern, tn__matcher *matcher, tn__search *search, tn_error *error) {
    tn__text text = search->text;
    for (size_t from = search->end; !search->found || from < text.length || from > search->end;) {
        int result = match(pattern, matcher, text, from);
        if (result == PCRE2_ERROR_NOMATCH)
            break;
        if (result < 0)
            return match_failure(result, error);
        const size_t *span = pcre2_get_ovector_pointer(matcher->data);
        if (!search->found || span[1] > search->end) {
            *search = (tn__search){text, true, span[0], span[1]};
            return TN_OK;
        }
        tn__next_character(text, &from);
    }
    *search = (tn__search){text, false, text.length, text.length};
    return TN_OK;
}
