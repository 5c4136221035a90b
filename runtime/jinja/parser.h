/* What the lexer and the two halves of the parser share. */
#ifndef TENON_JINJA_PARSER_H
#define TENON_JINJA_PARSER_H

#include "jinja/syntax.h"

typedef enum j_token_kind { J_END, J_DATA, J_WORD, J_LITERAL, J_SYMBOL } j_token_kind;

/* The edges of tags are the symbols {{ }} {% and %}. */
typedef struct j_token {
    j_token_kind kind;
    uint32_t line;
    j_string text;
    j_value value; /* of a literal */
} j_token;

/* The last is J_END. White space is already trimmed around the tags, and comments are gone. */
const j_token *tn__j_scan(j_run *run, j_string source);

typedef struct j_parser {
    j_run *run;
    const j_token *token; /* the next */
    uint32_t uses;        /* of special names, in the macro that is being read */
    uint32_t loops;       /* around this place, that a `break` could leave */
} j_parser;

static inline bool j_token_is(const j_token *token, const char *text) {
    return (token->kind == J_WORD || token->kind == J_SYMBOL) && j_is(token->text, text);
}

static inline bool j_accept(j_parser *parser, const char *text) {
    bool found = j_token_is(parser->token, text);
    parser->token += found;
    return found;
}

_Noreturn void tn__j_unexpected(j_parser *parser, const char *wanted);
void tn__j_expect(j_parser *parser, const char *text);
j_string tn__j_expect_word(j_parser *parser);

/* Undone by `parser->run->depth--`. */
void tn__j_nest(j_parser *parser);
j_node *tn__j_new_node(j_parser *parser, j_form form, j_node *first);

j_node *tn__j_parse_expression(j_parser *parser);

/* Expressions with commas between them make a tuple. Unless `with_choice`, they stop at an `if`. */
j_node *tn__j_parse_tuple(j_parser *parser, bool with_choice);

/* One filter, after its bar. */
j_node *tn__j_parse_filter(j_parser *parser, j_node *subject);

#endif
