/* Expressions, from the tightest binding to the loosest. */
#include "jinja/parser.h"

void tn__j_unexpected(j_parser *parser, const char *wanted) {
    parser->run->line = parser->token->line;
    if (parser->token->kind == J_END)
        tn__j_fail(parser->run, "expected %s, but the template ends", wanted);
    tn__j_fail(parser->run, "expected %s, but found '%.*s'", wanted, J_SHOWN(parser->token->text));
}

void tn__j_expect(j_parser *parser, const char *text) {
    if (!j_accept(parser, text))
        tn__j_unexpected(parser, text);
}

j_string tn__j_expect_word(j_parser *parser) {
    if (parser->token->kind != J_WORD)
        tn__j_unexpected(parser, "a name");
    return parser->token++->text;
}

void tn__j_nest(j_parser *parser) {
    parser->run->line = parser->token->line;
    if (++parser->run->depth > J_MOST_NESTING)
        tn__j_fail(parser->run, "the template is nested past the limit of %d levels", J_MOST_NESTING);
}

j_node *tn__j_new_node(j_parser *parser, j_form form, j_node *first) {
    j_node *node = tn__j_allocate(parser->run, 1, sizeof *node);
    *node = (j_node){.form = form, .line = parser->token->line, .first = first};
    return node;
}

static j_node *constant(j_parser *parser, j_value value) {
    j_node *node = tn__j_new_node(parser, J_CONSTANT, NULL);
    node->value = value;
    return node;
}

/* Steps to the next item of a list that ends with `closer`, if there is one. */
static bool has_item(j_parser *parser, bool is_first, const char *closer) {
    if (!is_first && !j_token_is(parser->token, closer) && !j_accept(parser, ","))
        tn__j_unexpected(parser, closer);
    return !j_accept(parser, closer);
}

static j_node *parse_collection(j_parser *parser, j_form form, const char *closer) {
    j_node *node = tn__j_new_node(parser, form, NULL);
    for (j_node **last = &node->items; has_item(parser, last == &node->items, closer); last = &(*last)->next) {
        *last = tn__j_parse_expression(parser);
        if (form == J_MAKE_DICT) {
            tn__j_expect(parser, ":");
            last = &(*last)->next;
            *last = tn__j_parse_expression(parser);
        }
    }
    return node;
}

static j_node *parse_word(j_parser *parser) {
    if (j_accept(parser, "true") || j_accept(parser, "True"))
        return constant(parser, j_boolean(true));
    if (j_accept(parser, "false") || j_accept(parser, "False"))
        return constant(parser, j_boolean(false));
    if (j_accept(parser, "none") || j_accept(parser, "None"))
        return constant(parser, j_none());
    j_node *node = tn__j_new_node(parser, J_VARIABLE, NULL);
    node->name = tn__j_expect_word(parser);
    parser->uses |= j_is(node->name, "varargs") * J_USES_VARARGS | j_is(node->name, "kwargs") * J_USES_KWARGS |
                    j_is(node->name, "caller") * J_USES_CALLER;
    return node;
}

static j_node *parse_primary(j_parser *parser) {
    if (parser->token->kind == J_WORD)
        return parse_word(parser);
    if (parser->token->kind == J_LITERAL) {
        j_node *node = constant(parser, parser->token->value);
        for (parser->token++; node->value.kind == J_STRING && parser->token->value.kind == J_STRING;
             parser->token++)
            node->value.string = tn__j_concatenate(parser->run, node->value.string, parser->token->value.string);
        return node;
    }
    if (j_accept(parser, "["))
        return parse_collection(parser, J_MAKE_LIST, "]");
    if (j_accept(parser, "{"))
        return parse_collection(parser, J_MAKE_DICT, "}");
    if (!j_accept(parser, "("))
        tn__j_unexpected(parser, "an expression");
    j_node *node = j_token_is(parser->token, ")") ? tn__j_new_node(parser, J_MAKE_TUPLE, NULL)
                                                  : tn__j_parse_tuple(parser, true);
    tn__j_expect(parser, ")");
    return node;
}

/* After the opening bracket. */
static j_node *parse_arguments(j_parser *parser) {
    j_node *arguments = NULL;
    for (j_node **last = &arguments; has_item(parser, last == &arguments, ")"); last = &(*last)->next) {
        if (parser->token->kind == J_WORD && j_token_is(parser->token + 1, "=")) {
            *last = tn__j_new_node(parser, J_NAMED, NULL);
            (*last)->name = parser->token->text;
            parser->token += 2;
        } else if (j_token_is(parser->token, "*") || j_token_is(parser->token, "**")) {
            *last = tn__j_new_node(parser, j_token_is(parser->token, "*") ? J_SPREAD : J_SPREAD_NAMED, NULL);
            parser->token++;
        }
        /* NOLINTNEXTLINE(clang-analyzer-core.NullDereference): a parse that fails does not return */
        *(*last ? &(*last)->first : last) = tn__j_parse_expression(parser);
    }
    return arguments;
}

static j_node *parse_call(j_parser *parser, j_node *callee) {
    j_node *node = tn__j_new_node(parser, J_CALL, callee);
    node->items = parse_arguments(parser);
    return node;
}

static j_node *parse_bound(j_parser *parser) {
    bool is_empty = j_token_is(parser->token, ":") || j_token_is(parser->token, "]");
    return is_empty ? constant(parser, j_none()) : tn__j_parse_expression(parser);
}

static j_node *parse_subscript(j_parser *parser, j_node *object) {
    j_node *node = tn__j_new_node(parser, J_ITEM, object), *key = parse_bound(parser);
    if (j_accept(parser, ":")) {
        node->form = J_SLICE;
        node->items = key;
        key->next = parse_bound(parser);
        key->next->next = j_accept(parser, ":") ? parse_bound(parser) : constant(parser, j_none());
    } else {
        node->second = key;
    }
    tn__j_expect(parser, "]");
    return node;
}

static j_node *parse_postfix(j_parser *parser, j_node *node) {
    for (;;) {
        if (j_accept(parser, "[")) {
            node = parse_subscript(parser, node);
        } else if (j_accept(parser, "(")) {
            node = parse_call(parser, node);
        } else if (!j_accept(parser, ".")) {
            return node;
        } else if (parser->token->value.kind == J_INTEGER) {
            node = tn__j_new_node(parser, J_ITEM, node);
            node->second = parse_primary(parser);
        } else {
            node = tn__j_new_node(parser, J_ATTRIBUTE, node);
            node->name = tn__j_expect_word(parser);
        }
    }
}

static j_node *parse_function_name(j_parser *parser, j_form form, j_node *subject) {
    j_node *node = tn__j_new_node(parser, form, subject);
    node->name = tn__j_expect_word(parser);
    node->function = form == J_TEST ? tn__j_find_function(tn__j_tests, node->name) : tn__j_find_filter(node->name);
    return node;
}

j_node *tn__j_parse_filter(j_parser *parser, j_node *subject) {
    j_node *node = parse_function_name(parser, J_FILTER, subject);
    node->items = j_accept(parser, "(") ? parse_arguments(parser) : NULL;
    return node;
}

/* A test may have one argument without brackets. */
static j_node *parse_test(j_parser *parser, j_node *subject) {
    bool negated = j_accept(parser, "not");
    j_node *node = parse_function_name(parser, J_TEST, subject);
    const j_token *next = parser->token;
    bool is_operand = next->kind == J_WORD
                          ? !j_token_is(next, "else") && !j_token_is(next, "or") && !j_token_is(next, "and")
                          : next->kind == J_LITERAL || j_token_is(next, "[") || j_token_is(next, "{");
    if (j_accept(parser, "("))
        node->items = parse_arguments(parser);
    else if (is_operand)
        node->items = parse_postfix(parser, parse_primary(parser));
    return negated ? tn__j_new_node(parser, J_NOT, node) : node;
}

static j_node *parse_signed(j_parser *parser) {
    bool minus = j_accept(parser, "-");
    if (!minus && !j_accept(parser, "+"))
        return parse_postfix(parser, parse_primary(parser));
    tn__j_nest(parser);
    j_node *node = tn__j_new_node(parser, J_SIGN, parse_signed(parser));
    node->operation = minus ? J_SUBTRACT : J_ADD;
    parser->run->depth--;
    return node;
}

static j_node *parse_filtered(j_parser *parser) {
    for (j_node *node = parse_signed(parser);;) {
        if (j_accept(parser, "|"))
            node = tn__j_parse_filter(parser, node);
        else if (j_accept(parser, "is"))
            node = parse_test(parser, node);
        else if (j_accept(parser, "("))
            node = parse_call(parser, node);
        else
            return node;
    }
}

enum { COMPARING, ADDING, JOINING, MULTIPLYING, RAISING };

static bool accept_operator(j_parser *parser, int level, j_operator *operation) {
    static const struct {
        const char *text;
        int level;
    } operators[] = {[J_ADD] = {"+", ADDING},
                     [J_SUBTRACT] = {"-", ADDING},
                     [J_MULTIPLY] = {"*", MULTIPLYING},
                     [J_DIVIDE] = {"/", MULTIPLYING},
                     [J_FLOOR_DIVIDE] = {"//", MULTIPLYING},
                     [J_MODULO] = {"%", MULTIPLYING},
                     [J_POWER] = {"**", RAISING},
                     [J_JOIN] = {"~", JOINING},
                     [J_EQUAL] = {"==", COMPARING},
                     [J_UNEQUAL] = {"!=", COMPARING},
                     [J_LESS] = {"<", COMPARING},
                     [J_AT_MOST] = {"<=", COMPARING},
                     [J_GREATER] = {">", COMPARING},
                     [J_AT_LEAST] = {">=", COMPARING},
                     [J_IN] = {"in", COMPARING}};
    for (*operation = J_ADD; *operation < J_NOT_IN; ++*operation)
        if (operators[*operation].level == level && j_accept(parser, operators[*operation].text))
            return true;
    bool found = level == COMPARING && j_token_is(parser->token, "not") && j_token_is(parser->token + 1, "in");
    parser->token += found ? 2 : 0;
    return found;
}

static j_node *parse_operations(j_parser *parser, int level) {
    if (level > RAISING)
        return parse_filtered(parser);
    j_node *first = parse_operations(parser, level + 1), *items = NULL;
    j_operator operation;
    for (j_node **last = &items; accept_operator(parser, level, &operation); last = &(*last)->next) {
        *last = tn__j_new_node(parser, J_OPERATION, NULL);
        (*last)->operation = operation;
        (*last)->first = parse_operations(parser, level + 1);
    }
    if (!items)
        return first;
    j_node *node = tn__j_new_node(parser, level == COMPARING ? J_COMPARISON : J_OPERATION, first);
    node->items = items;
    return node;
}

static j_node *parse_not(j_parser *parser) {
    if (!j_accept(parser, "not"))
        return parse_operations(parser, COMPARING);
    tn__j_nest(parser);
    j_node *node = tn__j_new_node(parser, J_NOT, parse_not(parser));
    parser->run->depth--;
    return node;
}

static j_node *parse_logic(j_parser *parser, j_form form) {
    j_node *node = form == J_OR ? parse_logic(parser, J_AND) : parse_not(parser);
    while (j_accept(parser, form == J_OR ? "or" : "and")) {
        node = tn__j_new_node(parser, form, node);
        node->second = form == J_OR ? parse_logic(parser, J_AND) : parse_not(parser);
    }
    return node;
}

j_node *tn__j_parse_expression(j_parser *parser) {
    tn__j_nest(parser);
    j_node *node = parse_logic(parser, J_OR);
    while (j_accept(parser, "if")) {
        node = tn__j_new_node(parser, J_CHOICE, node);
        node->condition = parse_logic(parser, J_OR);
        node->second = j_accept(parser, "else") ? tn__j_parse_expression(parser) : NULL;
    }
    parser->run->depth--;
    return node;
}

j_node *tn__j_parse_tuple(j_parser *parser, bool with_choice) {
    j_node *first = with_choice ? tn__j_parse_expression(parser) : parse_logic(parser, J_OR);
    if (!j_token_is(parser->token, ","))
        return first;
    j_node *node = tn__j_new_node(parser, J_MAKE_TUPLE, NULL);
    node->items = first;
    for (j_node *last = first; j_accept(parser, ","); last = last->next) {
        if (j_token_is(parser->token, ")") || j_token_is(parser->token, "%}") || j_token_is(parser->token, "}}"))
            break;
        last->next = with_choice ? tn__j_parse_expression(parser) : parse_logic(parser, J_OR);
    }
    return node;
}
