#include <ctype.h>
#include <stdlib.h>

#include "jinja/parser.h"

typedef struct lexer {
    j_run *run;
    j_string source; /* with a NUL after it */
    size_t at;
    size_t counted; /* up to here, lines are counted in `run->line` */
    j_token *tokens;
    size_t count, capacity;
} lexer;

static void move_to(lexer *self, size_t at) {
    for (self->at = at; self->counted < at; self->counted++)
        self->run->line += self->source.data[self->counted] == '\n';
}

/* Adds the token that runs from here to `end`. */
static j_token *add(lexer *self, j_token_kind kind, size_t end) {
    self->tokens = tn__j_grow(self->run, self->tokens, self->count, &self->capacity, sizeof *self->tokens);
    j_token *token = &self->tokens[self->count++];
    *token = (j_token){.kind = kind, .line = self->run->line, .text = j_part(self->source, self->at, end)};
    move_to(self, end);
    return token;
}

static bool has(const lexer *self, size_t at, const char *text) {
    return j_has_at(self->source, at, j_literal(text));
}

static bool is_sign(const lexer *self, size_t at) {
    return has(self, at, "-") || has(self, at, "+");
}

static size_t after_spaces(const lexer *self, size_t at) {
    return self->source.length -
           tn__j_strip(self->run, j_part(self->source, at, self->source.length), NULL, J_LEFT).length;
}

/* Adds the text up to the tag at `tag`. A minus takes all white space before a tag, and any but {{ takes the
 * indentation of its line, unless it has a plus. */
static void add_data(lexer *self, size_t tag) {
    size_t end = tag;
    if (has(self, tag + 2, "-")) {
        end = self->at + tn__j_strip(self->run, j_part(self->source, self->at, tag), NULL, J_RIGHT).length;
    } else if (tag < self->source.length && !has(self, tag, "{{") && !has(self, tag + 2, "+")) {
        size_t line = tag;
        while (line > self->at && self->source.data[line - 1] != '\n')
            line--;
        if ((line == 0 || self->source.data[line - 1] == '\n') && after_spaces(self, line) == tag)
            end = line;
    }
    if (end > self->at)
        add(self, J_DATA, end);
    move_to(self, tag);
}

/* Where text goes on after a tag that ends at `at` with `closer`, or J_NOWHERE if it does not end there. */
static size_t after_closer(const lexer *self, size_t at, const char *closer) {
    bool is_block = *closer != '}';
    if (has(self, at, "-") && has(self, at + 1, closer))
        return after_spaces(self, at + 3);
    if (is_block && has(self, at, "+") && has(self, at + 1, closer))
        return at + 3;
    return has(self, at, closer) ? at + 2 + (is_block && has(self, at + 2, "\n")) : J_NOWHERE;
}

/* The same for a whole tag that holds just `word`. */
static size_t after_bare_tag(const lexer *self, size_t tag, const char *word) {
    size_t at = after_spaces(self, tag + 2 + is_sign(self, tag + 2));
    return has(self, at, word) ? after_closer(self, after_spaces(self, at + strlen(word)), "%}") : J_NOWHERE;
}

static int32_t read_hex(lexer *self, size_t *at, size_t count) {
    char digits[9] = "";
    for (size_t i = 0; i < count; i++)
        if (!isxdigit((unsigned char)(digits[i] = self->source.data[(*at)++])))
            tn__j_fail(self->run, "an escape needs %zu hexadecimal digits", count);
    unsigned long code = strtoul(digits, NULL, 16);
    return code > 0x10FFFF ? 0xFFFD : (int32_t)code;
}

/* `*at` is after the backslash. An unknown escape stays as it is. */
static void read_escape(lexer *self, size_t *at, j_writer *out) {
    static const char letters[] = "\\'\"abfnrtv", meanings[] = "\\'\"\a\b\f\n\r\t\v";
    const char *source = self->source.data, *simple = memchr(letters, source[*at], sizeof letters - 1);
    char letter = source[(*at)++];
    int32_t code = 0;
    if (letter == '\n')
        return;
    if (simple) {
        code = (unsigned char)meanings[simple - letters];
    } else if (letter == 'x' || letter == 'u' || letter == 'U') {
        code = read_hex(self, at, letter == 'x' ? 2 : letter == 'u' ? 4 : 8);
    } else {
        size_t start = --*at;
        while (*at < start + 3 && source[*at] >= '0' && source[*at] <= '7')
            code = code * 8 + source[(*at)++] - '0';
        code = *at > start ? code : '\\';
    }
    tn__j_write_character(self->run, out, code, false);
}

static void scan_string(lexer *self) {
    const char *source = self->source.data;
    j_writer out = {0};
    size_t at = self->at + 1;
    while (source[at] != source[self->at]) {
        if (at >= self->source.length)
            tn__j_fail(self->run, "a string has no end");
        if (source[at++] == '\\')
            read_escape(self, &at, &out);
        else
            tn__j_write(self->run, &out, j_part(self->source, at - 1, at));
    }
    add(self, J_LITERAL, at + 1)->value = j_text(j_written(&out));
}

static int digit_value(char byte) {
    return isdigit((unsigned char)byte)    ? byte - '0'
           : isxdigit((unsigned char)byte) ? (byte | 0x20) - 'a' + 10
                                           : 16;
}

static size_t after_digits(const char *source, size_t at, int base) {
    while (digit_value(source[at + (source[at] == '_')]) < base)
        at++;
    return at;
}

/* After a dot, as in a.0.1, there are only integers. */
static size_t after_fraction(const lexer *self, size_t at) {
    const char *source = self->source.data;
    if (source[self->at - 1] == '.')
        return at;
    if (source[at] == '.' && isdigit((unsigned char)source[at + 1]))
        at = after_digits(source, at + 1, 10);
    size_t exponent = at + 1 + is_sign(self, at + 1);
    return (source[at] | 0x20) == 'e' && isdigit((unsigned char)source[exponent])
               ? after_digits(source, exponent, 10)
               : at;
}

static void scan_number(lexer *self) {
    const char *source = self->source.data;
    int mark = source[self->at] == '0' ? source[self->at + 1] | 0x20 : 0;
    int base = mark == 'x' ? 16 : mark == 'o' ? 8 : mark == 'b' ? 2 : 10;
    size_t start = self->at + (base == 10 ? 0 : 2), whole_end = after_digits(source, start, base);
    size_t end = base == 10 ? after_fraction(self, whole_end) : whole_end, length = 0;
    char *digits = tn__j_allocate(self->run, end - start + 1, 1);
    for (size_t i = start; i < end; i++)
        if (source[i] != '_')
            digits[length++] = source[i];
    unsigned long long whole = strtoull(digits, NULL, base);
    if (end == whole_end && (!length || whole > INT64_MAX))
        tn__j_fail(self->run, "an integer has no digits, or is past the limit of 64 bits");
    add(self, J_LITERAL, end)->value = end == whole_end ? j_integer((int64_t)whole) : j_real(strtod(digits, NULL));
}

static size_t after_word(const lexer *self, size_t at) {
    for (size_t next = at; at < self->source.length; at = next) {
        int32_t code = tn__j_next(self->source, &next);
        if (code != '_' && !tn__j_is_letter(code) && !tn__j_is_digit(code))
            break;
    }
    return at;
}

/* Gives the change in the number of open brackets. */
static int scan_symbol(lexer *self) {
    static const char *const pairs[] = {"//", "**", "==", "!=", ">=", "<="};
    size_t length = 0;
    for (size_t i = 0; i < sizeof pairs / sizeof *pairs; i++)
        length = has(self, self->at, pairs[i]) ? 2 : length;
    char byte = self->source.data[self->at];
    if (!length && (!byte || !strchr("+-/*%~[](){}><=.:|,;", byte))) {
        size_t end = self->at;
        tn__j_next(self->source, &end);
        tn__j_fail(self->run, "'%.*s' means nothing in a tag", J_SHOWN(j_part(self->source, self->at, end)));
    }
    add(self, J_SYMBOL, self->at + (length ? length : 1));
    return strchr("([{", byte) ? 1 : strchr(")]}", byte) ? -1 : 0;
}

static void scan_tag(lexer *self, const char *closer) {
    uint32_t first_line = self->run->line;
    add(self, J_SYMBOL, self->at + 2);
    self->at += is_sign(self, self->at);
    for (int64_t open = 0;;) {
        move_to(self, after_spaces(self, self->at));
        size_t end = open > 0 ? J_NOWHERE : after_closer(self, self->at, closer);
        if (end != J_NOWHERE) {
            add(self, J_SYMBOL, end)->text = j_literal(closer);
            return;
        }
        char byte = self->source.data[self->at];
        if (self->at == self->source.length) {
            self->run->line = first_line;
            tn__j_fail(self->run, "a tag has no %s", open > 0 ? "closing bracket" : closer);
        }
        if (byte == '"' || byte == '\'')
            scan_string(self);
        else if (isdigit((unsigned char)byte))
            scan_number(self);
        else if ((end = after_word(self, self->at)) > self->at)
            add(self, J_WORD, end);
        else
            open += scan_symbol(self);
    }
}

static void skip_comment(lexer *self) {
    size_t start = self->at + 2 + is_sign(self, self->at + 2);
    size_t closer = tn__j_find(self->run, self->source, start, j_literal("#}"));
    if (closer == J_NOWHERE)
        tn__j_fail(self->run, "a comment has no #}");
    move_to(self, after_closer(self, closer - (closer > start && is_sign(self, closer - 1)), "#}"));
}

static void scan_raw(lexer *self, size_t start) {
    /* The tag that opens it keeps its line end. */
    move_to(self, start - (has(self, start - 3, "%}\n") && !has(self, start - 4, "-")));
    for (size_t tag = start; (tag = tn__j_find(self->run, self->source, tag, j_literal("{%"))) != J_NOWHERE;
         tag++) {
        size_t end = after_bare_tag(self, tag, "endraw");
        if (end != J_NOWHERE) {
            add_data(self, tag);
            move_to(self, end);
            return;
        }
    }
    tn__j_fail(self->run, "raw has no endraw");
}

const j_token *tn__j_scan(j_run *run, j_string source) {
    lexer self = {.run = run, .source = source};
    run->line = 1;
    for (;;) {
        size_t tag = self.at, raw;
        while (tag < source.length && !has(&self, tag, "{{") && !has(&self, tag, "{%") && !has(&self, tag, "{#"))
            tag++;
        add_data(&self, tag);
        if (tag == source.length)
            break;
        if (has(&self, tag, "{#"))
            skip_comment(&self);
        else if (has(&self, tag, "{%") && (raw = after_bare_tag(&self, tag, "raw")) != J_NOWHERE)
            scan_raw(&self, raw);
        else
            scan_tag(&self, has(&self, tag, "{{") ? "}}" : "%}");
    }
    add(&self, J_END, self.at);
    return self.tokens;
}
