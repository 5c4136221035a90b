/* Expressions. */
#include "jinja/syntax.h"

static j_value find_variable(j_run *run, const j_scope *scope, j_string name) {
    for (; scope; scope = scope->outer) {
        const j_pair *pairs = scope->variables.pairs;
        j_spend(run, scope->variables.count / 16);
        for (size_t i = 0; i < scope->variables.count; i++)
            if (j_same(pairs[i].key.string, name))
                return pairs[i].value;
    }
    const j_function *global = tn__j_find_function(tn__j_globals, name);
    return global ? tn__j_bind(run, global, j_none()) : j_undefined(name);
}

static j_value make_list(j_run *run, j_scope *scope, const j_node *node) {
    size_t count = 0;
    for (const j_node *item = node->items; item; item = item->next)
        count++;
    j_value list = tn__j_new_list(run, node->form == J_MAKE_LIST ? J_LIST : J_TUPLE, count);
    for (const j_node *item = node->items; item; item = item->next)
        tn__j_push(run, list.list, tn__j_evaluate(run, scope, item));
    return list;
}

static j_value make_dict(j_run *run, j_scope *scope, const j_node *node) {
    j_value dict = tn__j_new_dict(run, J_DICT);
    for (const j_node *item = node->items; item; item = item->next->next) {
        j_value key = tn__j_evaluate(run, scope, item);
        tn__j_store(run, dict.dict, key, tn__j_evaluate(run, scope, item->next));
    }
    return dict;
}

static j_arguments collect_arguments(j_run *run, j_scope *scope, const j_node *node) {
    j_arguments given = {0};
    for (const j_node *item = node->items; item; item = item->next) {
        if (item->form == J_NAMED)
            tn__j_store(run, &given.named, j_text(item->name), tn__j_evaluate(run, scope, item->first));
        else if (item->form == J_SPREAD_NAMED)
            tn__j_store_all(run, &given.named, tn__j_evaluate(run, scope, item->first));
        else if (item->form == J_SPREAD)
            tn__j_push_all(run, &given.positional, tn__j_items(run, tn__j_evaluate(run, scope, item->first)));
        else
            tn__j_push(run, &given.positional, tn__j_evaluate(run, scope, item));
    }
    run->line = node->line;
    return given;
}

j_value tn__j_evaluate_call(j_run *run, j_scope *scope, const j_node *node, j_value caller) {
    const j_node *name = node->first;
    j_value callee = name->form == J_ATTRIBUTE
                         ? tn__j_attribute(run, tn__j_evaluate(run, scope, name->first), name->name, true)
                         : tn__j_evaluate(run, scope, name);
    j_arguments given = collect_arguments(run, scope, node);
    if (caller.kind != J_MISSING)
        tn__j_store(run, &given.named, j_text(j_literal("caller")), caller);
    if (callee.kind == J_MACRO)
        return tn__j_call_macro(run, callee.macro, &given);
    if (callee.kind == J_LOOP && (callee.loop->node->flags & J_RECURSIVE) && given.positional.count == 1)
        return tn__j_recurse(run, callee.loop, given.positional.items[0]);
    if (callee.kind != J_FUNCTION)
        tn__j_refuse(run, "only a function or a macro can be called", callee);
    return tn__j_invoke(run, callee.method->function, callee.method->self, &given);
}

/* An unknown filter or test fails only when it is reached, since templates keep some for other engines. */
static j_value apply(j_run *run, j_scope *scope, const j_node *node, j_value subject) {
    j_arguments given = collect_arguments(run, scope, node);
    if (!node->function)
        tn__j_fail(run, "there is no %s '%.*s'", node->form == J_TEST ? "test" : "filter", J_SHOWN(node->name));
    return tn__j_invoke(run, node->function, subject, &given);
}

j_value tn__j_filter_block(j_run *run, j_scope *scope, const j_node *filter, j_value body) {
    if (!filter)
        return body;
    j_descend(run);
    j_value result = apply(run, scope, filter, tn__j_filter_block(run, scope, filter->first, body));
    run->depth--;
    return result;
}

static j_value take_slice(j_run *run, j_scope *scope, const j_node *node, j_value object) {
    j_value start = tn__j_evaluate(run, scope, node->items), stop = tn__j_evaluate(run, scope, node->items->next);
    return tn__j_slice(run, object, start, stop, tn__j_evaluate(run, scope, node->items->next->next));
}

static j_value apply_sign(j_run *run, j_operator sign, j_value number) {
    if (!j_is_number(number))
        tn__j_refuse(run, "only a number has a sign", number);
    return tn__j_operate(run, J_MULTIPLY, number, j_integer(sign == J_ADD ? 1 : -1));
}

/* In a < b < c, each comparison is with the operand before. */
static j_value operate(j_run *run, j_scope *scope, const j_node *node, j_value left) {
    j_value result = left;
    for (const j_node *item = node->items; item; item = item->next) {
        j_value right = tn__j_evaluate(run, scope, item->first);
        run->line = item->line;
        result = tn__j_operate(run, item->operation, left, right);
        if (node->form == J_COMPARISON && !result.integer)
            break;
        left = node->form == J_COMPARISON ? right : result;
    }
    return result;
}

/* The forms that begin by evaluating `first`. */
static j_value derive(j_run *run, j_scope *scope, const j_node *node, j_value first) {
    switch (node->form) {
    case J_ATTRIBUTE:
        return tn__j_attribute(run, first, node->name, false);
    case J_ITEM:
        return tn__j_item(run, first, tn__j_evaluate(run, scope, node->second));
    case J_SLICE:
        return take_slice(run, scope, node, first);
    case J_FILTER:
    case J_TEST:
        return apply(run, scope, node, first);
    case J_NOT:
        return j_boolean(!tn__j_truth(first));
    case J_SIGN:
        return apply_sign(run, node->operation, first);
    case J_AND:
    case J_OR:
        return tn__j_truth(first) == (node->form == J_OR) ? first : tn__j_evaluate(run, scope, node->second);
    default:
        return operate(run, scope, node, first);
    }
}

static j_value dispatch(j_run *run, j_scope *scope, const j_node *node) {
    switch (node->form) {
    case J_CONSTANT:
        return node->value;
    case J_VARIABLE:
        return find_variable(run, scope, node->name);
    case J_MAKE_LIST:
    case J_MAKE_TUPLE:
        return make_list(run, scope, node);
    case J_MAKE_DICT:
        return make_dict(run, scope, node);
    case J_CALL:
        return tn__j_evaluate_call(run, scope, node, (j_value){.kind = J_MISSING});
    case J_CHOICE:
        node = tn__j_truth(tn__j_evaluate(run, scope, node->condition)) ? node->first : node->second;
        return node ? tn__j_evaluate(run, scope, node) : j_undefined(j_literal("else"));
    default:
        return derive(run, scope, node, tn__j_evaluate(run, scope, node->first));
    }
}

j_value tn__j_evaluate(j_run *run, j_scope *scope, const j_node *node) {
    run->line = node->line;
    j_descend(run);
    j_value value = dispatch(run, scope, node);
    run->depth--;
    return value;
}
