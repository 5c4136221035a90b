/* Reads GBNF. A line break ends a rule, but not inside parentheses or next to ::= or |. */
#include <utf8proc.h>

#include "grammar/dfa.h"
#include "grammar/grammar.h"
#include "tokenizer/tokenizer.h"

enum { MAX_DEPTH = 256, MAX_NAME = 256 };

typedef struct named_rule {
    tn__text name; /* where it first appears */
    uint32_t node;
    bool is_defined;
} named_rule;

typedef struct parser {
    tn_grammar *grammar;
    tn__rules *rules;
    tn__text text;
    size_t at;
    tn__table names;
    tn__buffer named; /* in the order of `names` */
} parser;

static bool is_reading(const parser *self) {
    return self->rules->status == TN_OK && self->at < self->text.length;
}

static char peek(const parser *self) {
    return is_reading(self) ? self->text.data[self->at] : '\0';
}

static bool skip(parser *self, const char *expected) {
    bool found = is_reading(self) &&
                 tn__starts_with(tn__slice(self->text, self->at, self->text.length), tn__text_of(expected));
    self->at += found ? strlen(expected) : 0;
    return found;
}

/* Puts the line and column before the message of a failure. */
static void locate(parser *self) {
    size_t line = 1, column = 1;
    for (size_t i = 0; i < self->at; i++) {
        line += self->text.data[i] == '\n';
        column = self->text.data[i] == '\n' ? 1 : column + ((self->text.data[i] & 0xC0) != 0x80);
    }
    char where[64];
    snprintf(where, sizeof where, "line %zu, column %zu of the grammar", line, column);
    if (self->rules->status != TN_ERROR_HOST_MEMORY)
        tn_error_prefix(self->rules->error, where);
}

static uint32_t refuse(parser *self, const char *problem) {
    return tn__rules_fail(self->rules, TN_ERROR_INVALID, "%s", problem);
}

static void expect(parser *self, const char *expected) {
    if (!skip(self, expected))
        tn__rules_fail(self->rules, TN_ERROR_INVALID, "expected %s", expected);
}

static void skip_space(parser *self, bool lines_too) {
    for (bool in_comment = false; is_reading(self); self->at++) {
        bool is_break = peek(self) == '\n' || peek(self) == '\r';
        in_comment = !is_break && (in_comment || peek(self) == '#');
        if (is_break ? !lines_too : !in_comment && peek(self) != ' ' && peek(self) != '\t')
            return;
    }
}

static bool is_digit(char byte) {
    return byte >= '0' && byte <= '9';
}

static bool is_in_name(char byte) {
    return is_digit(byte) || ((byte | 0x20) >= 'a' && (byte | 0x20) <= 'z') || byte == '-' || byte == '_';
}

static named_rule *find_rule(parser *self, tn__text name) {
    uint32_t key[MAX_NAME / 4] = {0};
    if (!name.length || name.length > MAX_NAME) {
        refuse(self, name.length ? "a name is past the limit of 256 letters" : "expected the name of a rule");
        return NULL;
    }
    memcpy(key, name.data, name.length);
    uint32_t number = tn__table_add(&self->names, key, (uint32_t)(name.length + 3) / 4);
    if (number == TN__LENGTH(named_rule, self->named))
        TN__APPEND(named_rule, self->named, name, tn__rule(self->rules, number + 1), false);
    bool is_sound = tn__rules_check(self->rules, number != TN__NONE && !self->named.failed);
    return is_sound ? TN__ITEMS(named_rule, self->named) + number : NULL;
}

static named_rule *read_name(parser *self) {
    size_t start = self->at;
    while (is_in_name(peek(self)))
        self->at++;
    return find_rule(self, tn__slice(self->text, start, self->at));
}

static uint32_t read_number(parser *self) {
    uint64_t value = 0;
    if (!is_digit(peek(self)))
        return refuse(self, "expected a number");
    for (; is_digit(peek(self)); self->at++)
        if ((value = 10 * value + (uint64_t)(peek(self) - '0')) > TN__MAX_REPEAT)
            return tn__rules_fail(self->rules, TN_ERROR_INVALID, "a number is past the limit of %d",
                                  TN__MAX_REPEAT);
    return (uint32_t)value;
}

static uint32_t read_character(parser *self) {
    bool is_escape = skip(self, "\\");
    if (!is_reading(self))
        return refuse(self, "it ends inside a literal or a class");
    uint32_t code = (uint32_t)tn__next_character(self->text, &self->at);
    if (code > TN__LAST_CHARACTER)
        return refuse(self, "it is not UTF-8");
    if (!is_escape || (code && code < 0x80 && strchr("\\\"[]-^/'", (int)code)))
        return code;
    if (code == 't' || code == 'r' || code == 'n')
        return code == 't' ? '\t' : code == 'r' ? '\r' : '\n';
    if (code != 'x' && code != 'u' && code != 'U')
        return refuse(
            self, "unknown escape; the known ones are \\t \\r \\n \\\\ \\\" \\[ \\] \\- \\xXX \\uXXXX \\UXXXXXXXX");
    if (!tn__read_hex(self->text, &self->at, code == 'x' ? 2 : code == 'u' ? 4 : 8, &code))
        return refuse(self, "\\x takes 2 hexadecimal digits, \\u 4 and \\U 8");
    return code <= TN__LAST_CHARACTER ? code : refuse(self, "there is no character past \\U0010FFFF");
}

/* The caller releases it. */
static tn__buffer read_string(parser *self) {
    tn__buffer string = {0};
    expect(self, "\"");
    while (self->rules->status == TN_OK && !skip(self, "\"")) {
        uint32_t code = read_character(self);
        uint8_t bytes[4];
        if (code >= TN__FIRST_SURROGATE && code <= TN__LAST_SURROGATE)
            refuse(self, "a surrogate is no character; write the character as \\UXXXXXXXX");
        tn__buffer_append(&string, bytes, (size_t)utf8proc_encode_char((int32_t)code, bytes));
    }
    return string;
}

static uint32_t read_literal(parser *self) {
    tn__buffer string = read_string(self);
    uint32_t node = tn__literal(self->rules, tn__buffer_text(&string), TN__OF_END);
    tn__rules_release(self->rules, &string);
    return node;
}

/* Takes the ranges. */
static uint32_t node_of_ranges(parser *self, tn__buffer *ranges, bool of_tokens, bool is_inverse) {
    uint32_t node = TN__NEVER;
    tn__ranges_tidy(ranges);
    if (is_inverse)
        tn__ranges_invert(ranges, of_tokens ? tn_tokenizer_size(self->grammar->tokenizer) - 1 : TN__LAST_CHARACTER);
    for (uint32_t i = 0; i < TN__LENGTH(tn__range, *ranges); i++) {
        tn__range range = TN__ITEMS(tn__range, *ranges)[i];
        node = tn__either(self->rules, node,
                          of_tokens ? tn__tokens(self->rules, range.first, range.last)
                                    : tn__characters(self->rules, range.first, range.last, TN__OF_TEXT));
    }
    tn__rules_release(self->rules, ranges);
    return node;
}

static uint32_t read_class(parser *self) {
    bool is_inverse = skip(self, "^");
    tn__buffer ranges = {0};
    while (self->rules->status == TN_OK && !skip(self, "]")) {
        uint32_t first = read_character(self), last = first;
        if (skip(self, "-]"))
            self->at -= 2;
        else if (skip(self, "-"))
            last = read_character(self);
        if (first <= last)
            tn__ranges_add(&ranges, first, last);
    }
    return node_of_ranges(self, &ranges, false, is_inverse);
}

static uint32_t read_token_name(parser *self) {
    const tn__vocabulary *vocabulary = &self->grammar->tokenizer->vocabulary;
    size_t start = self->at;
    expect(self, "<");
    while (is_reading(self) && peek(self) != '>')
        self->at++;
    expect(self, ">");
    tn__text name = tn__slice(self->text, start, self->at);
    for (uint32_t token = vocabulary->count; token-- && tn__rules_spend(self->rules, 1);)
        if (tn__same_text(tn__string_at(&vocabulary->texts, (tn_token)token), name))
            return token;
    return tn__rules_fail(self->rules, TN_ERROR_INVALID,
                          "%.*s is no token of this model; put it in quotes to match it as text", TN__SHOWN(name));
}

static uint32_t read_tokens(parser *self) {
    bool is_inverse = skip(self, "!"), by_id = skip(self, "<[");
    uint32_t count = tn_tokenizer_size(self->grammar->tokenizer);
    tn__buffer ranges = {0};
    do {
        uint32_t first = by_id ? read_number(self) : read_token_name(self);
        uint32_t last = by_id && skip(self, "-") ? read_number(self) : first;
        if (first > last || first >= count)
            tn__rules_fail(self->rules, TN_ERROR_INVALID, "there is no token from %u to %u; ids run from 0 to %u",
                           first, last, count - 1);
        else
            tn__ranges_add(&ranges, first, last < count ? last : count - 1);
    } while (by_id && skip(self, ","));
    if (by_id)
        expect(self, "]>");
    self->grammar->names_tokens = true;
    return node_of_ranges(self, &ranges, true, is_inverse);
}

static uint32_t spell_free_text(tn__rules *rules, uint32_t first, uint32_t last) {
    return tn__characters(rules, first, last, TN__OF_CONTROL);
}

static uint32_t read_free_text(parser *self) {
    tn__buffer pattern = {0};
    expect(self, "(");
    for (skip_space(self, true); peek(self) == '"'; skip_space(self, true)) {
        tn__buffer string = read_string(self);
        if (!string.length && !string.failed)
            refuse(self, "every text holds the empty string; leave it out of %text");
        tn__buffer_append_string(&pattern, pattern.length ? "|" : "");
        tn__quote_pattern(&pattern, tn__buffer_text(&string));
        tn__rules_release(self->rules, &string);
    }
    expect(self, ")");
    tn__dfa dfa = tn__dfa_any(self->rules);
    if (pattern.length && tn__rules_check(self->rules, !pattern.failed))
        tn__dfa_narrow(self->rules, &dfa, tn__dfa_of_pattern(self->rules, tn__buffer_text(&pattern), false), true);
    uint32_t node = dfa.problem ? refuse(self, dfa.problem)
                                : tn__dfa_node(self->rules, &dfa, spell_free_text, 0, TN__UNBOUNDED);
    tn__dfa_free(self->rules, &dfa);
    tn__rules_release(self->rules, &pattern);
    return node;
}

static uint32_t read_schema(parser *self) {
    skip_space(self, true);
    tn__buffer part = peek(self) == '"' ? read_string(self) : (tn__buffer){0};
    size_t used = 0;
    uint32_t node = tn__read_schema(self->grammar, tn__slice(self->text, self->at, self->text.length),
                                    part.length ? part.data : "#", &used);
    self->at += self->rules->status == TN_OK ? used : 0;
    tn__rules_release(self->rules, &part);
    return node;
}

static uint32_t read_choice(parser *self, uint32_t depth, uint32_t rule);

/* TN__NONE if no item is next. */
static uint32_t read_item(parser *self, uint32_t depth) {
    if (peek(self) == '"')
        return read_literal(self);
    if (peek(self) == '<' || peek(self) == '!')
        return read_tokens(self);
    if (is_in_name(peek(self))) {
        const named_rule *rule = read_name(self);
        return rule ? rule->node : TN__NEVER;
    }
    if (skip(self, "["))
        return read_class(self);
    if (skip(self, "."))
        return tn__characters(self->rules, 0, TN__LAST_CHARACTER, TN__OF_TEXT);
    if (skip(self, "%text"))
        return read_free_text(self);
    if (skip(self, "%json"))
        return read_schema(self);
    if (!skip(self, "("))
        return TN__NONE;
    if (depth == MAX_DEPTH)
        return refuse(self, "parentheses nest past the limit of 256");
    uint32_t node = read_choice(self, depth + 1, TN__NONE);
    expect(self, ")");
    return node;
}

static uint32_t read_repeats(parser *self, uint32_t item, bool is_nested) {
    for (skip_space(self, is_nested); peek(self) && strchr("*+?{", peek(self)); skip_space(self, is_nested)) {
        char sign = self->text.data[self->at++];
        uint32_t least = sign == '+', most = sign == '?' ? 1 : TN__UNBOUNDED;
        if (sign == '{') {
            skip_space(self, is_nested);
            most = least = read_number(self);
            skip_space(self, is_nested);
            if (skip(self, ",")) {
                skip_space(self, is_nested);
                most = is_digit(peek(self)) ? read_number(self) : TN__UNBOUNDED;
                skip_space(self, is_nested);
            }
            expect(self, "}");
        }
        item = least <= most ? tn__repeat(self->rules, item, least, most)
                             : refuse(self, "the counts of a repeat run backwards");
    }
    return item;
}

/* A | at the start of the next line continues the rule. */
static bool skip_bar(parser *self) {
    size_t start = self->at;
    skip_space(self, true);
    if (skip(self, "|"))
        return true;
    self->at = start;
    return false;
}

/* In the body of `rule`, alternatives that begin with the rule itself become a repeat after the others. */
static uint32_t read_choice(parser *self, uint32_t depth, uint32_t rule) {
    uint32_t choice = TN__NEVER, tails = TN__NEVER;
    tn__buffer items = {0};
    do {
        items.length = 0;
        skip_space(self, true);
        for (uint32_t item; (item = read_item(self, depth)) != TN__NONE;)
            TN__APPEND(uint32_t, items, read_repeats(self, item, depth > 0));
        const uint32_t *first = TN__ITEMS(uint32_t, items), count = TN__LENGTH(uint32_t, items);
        if (count && *first == rule)
            tails = tn__either(self->rules, tails, tn__sequence(self->rules, first + 1, count - 1));
        else
            choice = tn__either(self->rules, choice, tn__sequence(self->rules, first, count));
    } while (skip_bar(self));
    tn__rules_release(self->rules, &items);
    return tn__pair(self->rules, choice, tn__repeat(self->rules, tails, 0, TN__UNBOUNDED));
}

/* As in llama.cpp, a second definition replaces the first. */
static void read_rule(parser *self) {
    named_rule *rule = read_name(self);
    if (!rule)
        return;
    uint32_t node = rule->node;
    rule->is_defined = true;
    skip_space(self, false);
    expect(self, "::=");
    tn__define(self->rules, node, read_choice(self, 0, node));
    if (is_reading(self) && peek(self) != '\n' && peek(self) != '\r')
        refuse(self, "expected an item, a | or the end of the line");
}

static void refuse_rule(parser *self, const named_rule *rule, const char *problem) {
    self->at = (size_t)(rule->name.data - self->text.data);
    tn__rules_fail(self->rules, TN_ERROR_INVALID, "the rule \"%.*s\" %s", TN__SHOWN(rule->name), problem);
}

static void check_rules(parser *self) {
    const named_rule *named = TN__ITEMS(named_rule, self->named), *root = NULL;
    for (uint32_t i = 0; i < TN__LENGTH(named_rule, self->named) && self->rules->status == TN_OK; i++) {
        root = tn__text_is(named[i].name, "root") ? &named[i] : root;
        if (!named[i].is_defined)
            refuse_rule(self, &named[i], "is not defined");
    }
    if (!root) {
        refuse(self, "no rule is named \"root\", which is where a grammar starts");
        return;
    }
    self->grammar->root = root->node;
    uint32_t cycle = tn__rules_finish(self->rules);
    if (cycle != TN__NEVER)
        refuse_rule(self, &named[tn__node_at(self->rules, cycle)->b - 1],
                    "can begin with itself through another rule, a group or an optional item; "
                    "write this left recursion as a repeat");
    else if (self->rules->status == TN_OK && !tn__node_at(self->rules, root->node)->is_possible)
        refuse_rule(self, root, "matches no text; give each recursion a way to end");
}

void tn__read_gbnf(tn_grammar *grammar, tn__text text) {
    parser self = {.grammar = grammar, .rules = &grammar->rules, .text = text};
    for (skip_space(&self, true); is_reading(&self); skip_space(&self, true))
        read_rule(&self);
    check_rules(&self);
    if (self.rules->status != TN_OK)
        locate(&self);
    tn__table_free(&self.names);
    free(self.named.data);
}
