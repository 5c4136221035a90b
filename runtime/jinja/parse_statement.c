#include "jinja/parser.h"

static j_node *parse_statement(j_parser *parser);

static bool ends_body(const j_token *token) {
    const j_token *word = token + 1;
    return token->kind == J_END ||
           (j_token_is(token, "{%") && word->kind == J_WORD &&
            (j_has_at(word->text, 0, j_literal("end")) || j_token_is(word, "else") || j_token_is(word, "elif")));
}

static j_node *parse_statements(j_parser *parser) {
    j_node *body = NULL;
    tn__j_nest(parser);
    for (j_node **last = &body; !ends_body(parser->token); last = &(*last)->next)
        *last = parse_statement(parser);
    parser->run->depth--;
    return body;
}

/* From the end of the tag that opens it to the word of the tag that closes it. */
static j_node *parse_body(j_parser *parser) {
    j_accept(parser, ":");
    tn__j_expect(parser, "%}");
    j_node *body = parse_statements(parser);
    j_accept(parser, "{%");
    return body;
}

static void expect_end(j_parser *parser, const j_node *node, const char *word) {
    char wanted[64];
    snprintf(wanted, sizeof wanted, "%s for line %u", word, node->line);
    if (!j_accept(parser, word))
        tn__j_unexpected(parser, wanted);
}

/* A name, or names with commas and brackets. */
static j_node *parse_target(j_parser *parser) {
    j_node *tuple = tn__j_new_node(parser, J_MAKE_TUPLE, NULL);
    tn__j_nest(parser);
    for (j_node **last = &tuple->items;; last = &(*last)->next) {
        if (j_accept(parser, "(")) {
            *last = parse_target(parser);
            tn__j_expect(parser, ")");
        } else {
            *last = tn__j_new_node(parser, J_VARIABLE, NULL);
            (*last)->name = tn__j_expect_word(parser);
        }
        if (j_accept(parser, ".")) {
            *last = tn__j_new_node(parser, J_ATTRIBUTE, *last);
            (*last)->name = tn__j_expect_word(parser);
        }
        bool more = j_accept(parser, ",");
        if (!more || j_token_is(parser->token, ")")) {
            parser->run->depth--;
            return more || tuple->items->next ? tuple : tuple->items;
        }
    }
}

static void parse_if(j_parser *parser, j_node *node) {
    for (j_node *branch = node;; branch = branch->otherwise) {
        branch->condition = tn__j_parse_tuple(parser, false);
        branch->body = parse_body(parser);
        if (!j_accept(parser, "elif")) {
            branch->otherwise = j_accept(parser, "else") ? parse_body(parser) : NULL;
            break;
        }
        branch->otherwise = tn__j_new_node(parser, J_IF, NULL);
    }
    expect_end(parser, node, "endif");
}

static void parse_for(j_parser *parser, j_node *node) {
    node->first = parse_target(parser);
    tn__j_expect(parser, "in");
    node->second = tn__j_parse_tuple(parser, false);
    node->condition = j_accept(parser, "if") ? tn__j_parse_expression(parser) : NULL;
    node->flags = j_accept(parser, "recursive") ? J_RECURSIVE : 0;
    parser->loops++;
    node->body = parse_body(parser);
    parser->loops--;
    node->otherwise = j_accept(parser, "else") ? parse_body(parser) : NULL;
    expect_end(parser, node, "endfor");
}

static void parse_filtered_body(j_parser *parser, j_node *node, const char *end) {
    while (j_accept(parser, "|"))
        node->second = tn__j_parse_filter(parser, node->second);
    node->body = parse_body(parser);
    expect_end(parser, node, end);
}

static void parse_set(j_parser *parser, j_node *node) {
    node->first = parse_target(parser);
    if (j_accept(parser, "=")) {
        node->second = tn__j_parse_tuple(parser, true);
        return;
    }
    node->form = J_SET_BLOCK;
    parse_filtered_body(parser, node, "endset");
}

static void parse_filter_block(j_parser *parser, j_node *node) {
    node->second = tn__j_parse_filter(parser, NULL);
    parse_filtered_body(parser, node, "endfilter");
}

static void parse_with(j_parser *parser, j_node *node) {
    for (j_node **last = &node->items; !j_token_is(parser->token, "%}"); last = &(*last)->next->next) {
        if (node->items)
            tn__j_expect(parser, ",");
        *last = parse_target(parser);
        tn__j_expect(parser, "=");
        (*last)->next = tn__j_parse_expression(parser);
    }
    node->body = parse_body(parser);
    expect_end(parser, node, "endwith");
}

/* It marks the assistant's words for training, and changes nothing in the text. */
static void parse_generation(j_parser *parser, j_node *node) {
    node->body = parse_body(parser);
    expect_end(parser, node, "endgeneration");
}

static void parse_parameters(j_parser *parser, j_node *macro) {
    tn__j_expect(parser, "(");
    for (j_node **last = &macro->items; !j_accept(parser, ")"); last = &(*last)->next) {
        if (macro->items)
            tn__j_expect(parser, ",");
        *last = tn__j_new_node(parser, J_VARIABLE, NULL);
        (*last)->name = tn__j_expect_word(parser);
        (*last)->first = j_accept(parser, "=") ? tn__j_parse_expression(parser) : NULL;
    }
}

static void parse_macro_body(j_parser *parser, j_node *macro, const char *end) {
    j_parser outside = *parser;
    parser->uses = parser->loops = 0;
    macro->body = parse_body(parser);
    macro->flags = parser->uses;
    parser->uses |= outside.uses;
    parser->loops = outside.loops;
    expect_end(parser, macro, end);
}

static void parse_macro(j_parser *parser, j_node *node) {
    node->name = tn__j_expect_word(parser);
    parse_parameters(parser, node);
    parse_macro_body(parser, node, "endmacro");
}

static void parse_call_block(j_parser *parser, j_node *node) {
    node->second = tn__j_new_node(parser, J_DEFINE, NULL);
    node->second->name = j_literal("caller");
    if (j_token_is(parser->token, "("))
        parse_parameters(parser, node->second);
    node->first = tn__j_parse_expression(parser);
    if (node->first->form != J_CALL)
        tn__j_unexpected(parser, "a call");
    parse_macro_body(parser, node->second, "endcall");
}

static void parse_print(j_parser *parser, j_node *node) {
    node->first = tn__j_parse_expression(parser);
}

static void parse_jump(j_parser *parser, j_node *node) {
    parser->run->line = node->line;
    if (!parser->loops)
        tn__j_fail(parser->run, "%s is outside any loop", node->form == J_BREAK ? "break" : "continue");
}

static j_node *parse_statement(j_parser *parser) {
    static const struct {
        const char *word;
        j_form form;
        void (*parse)(j_parser *parser, j_node *node);
    } tags[] = {
        {"if", J_IF, parse_if},
        {"for", J_FOR, parse_for},
        {"set", J_SET, parse_set},
        {"filter", J_SET_BLOCK, parse_filter_block},
        {"with", J_SCOPE, parse_with},
        {"generation", J_SCOPE, parse_generation},
        {"macro", J_DEFINE, parse_macro},
        {"call", J_CALL_BLOCK, parse_call_block},
        {"print", J_PRINT, parse_print},
        {"break", J_BREAK, parse_jump},
        {"continue", J_CONTINUE, parse_jump},
    };
    j_node *node = tn__j_new_node(parser, J_PRINT, NULL);
    if (parser->token->kind == J_DATA) {
        node->first = tn__j_new_node(parser, J_CONSTANT, NULL);
        node->first->value = j_text(parser->token++->text);
        return node;
    }
    if (j_accept(parser, "{{")) {
        node->first = tn__j_parse_tuple(parser, true);
        tn__j_expect(parser, "}}");
        return node;
    }
    tn__j_expect(parser, "{%");
    for (size_t i = 0; i < sizeof tags / sizeof *tags; i++) {
        if (j_accept(parser, tags[i].word)) {
            node->form = tags[i].form;
            tags[i].parse(parser, node);
            tn__j_expect(parser, "%}");
            return node;
        }
    }
    tn__j_unexpected(parser, "a tag that a chat template may use");
}

const j_node *tn__j_parse(j_run *run, j_string source) {
    j_parser parser = {.run = run, .token = tn__j_scan(run, source)};
    const j_node *body = parse_statements(&parser);
    if (j_accept(&parser, "{%")) {
        run->line = parser.token->line;
        tn__j_fail(run, "'%.*s' belongs to no open tag", J_SHOWN(parser.token->text));
    }
    return body;
}
