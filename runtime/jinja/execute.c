/* Statements. The body of a loop, a macro or a block has variables of its own; that of an `if` has not. */
#include "jinja/syntax.h"

typedef enum flow { ONWARD, BREAKING, CONTINUING } flow;

static flow execute_all(j_run *run, j_scope *scope, const j_node *body);

static j_scope *new_scope(j_run *run, j_scope *outer) {
    j_scope *scope = tn__j_allocate(run, 1, sizeof *scope);
    scope->outer = outer;
    return scope;
}

static void set_variable(j_run *run, j_scope *scope, j_string name, j_value value) {
    tn__j_store(run, &scope->variables, j_text(name), value);
}

static void assign(j_run *run, j_scope *scope, const j_node *target, j_value value) {
    if (target->form == J_VARIABLE) {
        set_variable(run, scope, target->name, value);
        return;
    }
    if (target->form == J_ATTRIBUTE) {
        j_value object = tn__j_evaluate(run, scope, target->first);
        if (object.kind != J_NAMESPACE)
            tn__j_refuse(run, "only a namespace's attributes can be set", object);
        tn__j_store(run, object.dict, j_text(target->name), value);
        return;
    }
    const j_list *items = tn__j_items(run, value);
    size_t count = 0;
    for (const j_node *part = target->items; part; part = part->next, count++)
        if (count < items->count)
            assign(run, scope, part, items->items[count]);
    if (count != items->count)
        tn__j_fail(run, "%zu values cannot be unpacked into %zu names", items->count, count);
}

static j_value capture(j_run *run, j_scope *scope, const j_node *body, flow *ending) {
    j_writer text = {0}, *outer = run->out;
    run->out = &text;
    *ending = execute_all(run, scope, body);
    run->out = outer;
    return j_text(j_written(&text));
}

bool tn__j_loop_reaches(j_run *run, j_loop *loop, size_t index) {
    while (loop->trial && index >= loop->accepted->count && loop->tried < loop->source->count) {
        j_value item = loop->source->items[loop->tried++];
        assign(run, loop->trial, loop->node->first, item);
        if (tn__j_truth(tn__j_evaluate(run, loop->trial, loop->node->condition)))
            tn__j_push(run, loop->accepted, item);
    }
    return index < loop->accepted->count;
}

/* As in jinja2, `else` runs unless some turn got to the end of the body. */
static flow run_loop(j_run *run, j_scope *outer, const j_node *node, j_value source, size_t depth) {
    j_list *items = tn__j_items(run, source);
    j_loop *loop = tn__j_allocate(run, 1, sizeof *loop);
    *loop = (j_loop){.node = node, .outer = outer, .source = items, .accepted = items, .depth = depth};
    if (node->condition) {
        loop->trial = new_scope(run, outer);
        loop->accepted = tn__j_new_list(run, J_LIST, 0).list;
    }
    j_scope *scope = new_scope(run, outer);
    bool completed = false;
    for (flow ending = ONWARD; ending != BREAKING && tn__j_loop_reaches(run, loop, loop->index); loop->index++) {
        j_spend(run, 1);
        scope->variables.count = 0;
        set_variable(run, scope, j_literal("loop"), (j_value){.kind = J_LOOP, .loop = loop});
        assign(run, scope, node->first, loop->accepted->items[loop->index]);
        ending = execute_all(run, scope, node->body);
        completed |= ending == ONWARD;
    }
    return completed || !node->otherwise ? ONWARD : execute_all(run, new_scope(run, outer), node->otherwise);
}

j_value tn__j_recurse(j_run *run, const j_loop *loop, j_value source) {
    j_writer text = {0}, *outer = run->out;
    run->out = &text;
    run_loop(run, loop->outer, loop->node, source, loop->depth + 1);
    run->out = outer;
    return j_text(j_written(&text));
}

/* Removes the argument of that name, and gives it or J_MISSING. */
static j_value take_named(j_run *run, j_dict *named, j_string name) {
    j_pair *pair = tn__j_lookup(run, named, j_text(name));
    if (!pair)
        return (j_value){.kind = J_MISSING};
    j_value value = pair->value;
    memmove(pair, pair + 1, (size_t)(named->pairs + --named->count - pair) * sizeof *pair);
    return value;
}

static void pass_the_rest(j_run *run, j_scope *scope, const j_node *node, j_arguments *given, size_t used) {
    j_string caller = j_literal("caller");
    if ((node->flags & J_USES_CALLER) && !tn__j_lookup(run, &scope->variables, j_text(caller)))
        set_variable(run, scope, caller, j_or(take_named(run, &given->named, caller), j_undefined(caller)));
    if (node->flags & J_USES_VARARGS) {
        j_value rest = tn__j_new_list(run, J_TUPLE, 0);
        while (used < given->positional.count)
            tn__j_push(run, rest.list, given->positional.items[used++]);
        set_variable(run, scope, j_literal("varargs"), rest);
    }
    if (node->flags & J_USES_KWARGS) {
        j_value rest = tn__j_new_dict(run, J_DICT);
        *rest.dict = given->named;
        given->named.count = 0;
        set_variable(run, scope, j_literal("kwargs"), rest);
    }
    if (used < given->positional.count || given->named.count)
        tn__j_fail(run, "the macro '%.*s' is given an argument that it does not take", J_SHOWN(node->name));
}

j_value tn__j_call_macro(j_run *run, const j_macro *macro, j_arguments *given) {
    j_scope *scope = new_scope(run, macro->scope);
    size_t used = 0;
    for (const j_node *parameter = macro->node->items; parameter; parameter = parameter->next) {
        j_value value = used < given->positional.count ? given->positional.items[used++]
                                                       : take_named(run, &given->named, parameter->name);
        if (value.kind == J_MISSING && parameter->first)
            value = tn__j_evaluate(run, scope, parameter->first);
        set_variable(run, scope, parameter->name, j_or(value, j_undefined(parameter->name)));
    }
    pass_the_rest(run, scope, macro->node, given, used);
    flow ending;
    return capture(run, scope, macro->node->body, &ending);
}

static j_value make_macro(j_run *run, j_scope *scope, const j_node *node) {
    j_macro *macro = tn__j_allocate(run, 1, sizeof *macro);
    *macro = (j_macro){node, scope};
    return (j_value){.kind = J_MACRO, .macro = macro};
}

static void print(j_run *run, j_value value) {
    tn__j_write(run, run->out, tn__j_str(run, value));
}

static flow run_if(j_run *run, j_scope *scope, const j_node *node) {
    for (; !tn__j_truth(tn__j_evaluate(run, scope, node->condition)); node = node->otherwise)
        if (!node->otherwise || node->otherwise->form != J_IF || node->otherwise->next)
            return execute_all(run, scope, node->otherwise);
    return execute_all(run, scope, node->body);
}

static flow run_block(j_run *run, j_scope *scope, const j_node *node) {
    flow ending;
    j_value text = capture(run, new_scope(run, scope), node->body, &ending);
    if (ending != ONWARD)
        return ending;
    text = tn__j_filter_block(run, scope, node->second, text);
    if (node->first)
        assign(run, scope, node->first, text);
    else
        print(run, text);
    return ONWARD;
}

static flow run_scope(j_run *run, j_scope *outer, const j_node *node) {
    j_scope *scope = new_scope(run, outer);
    for (const j_node *target = node->items; target; target = target->next->next)
        assign(run, scope, target, tn__j_evaluate(run, outer, target->next));
    return execute_all(run, scope, node->body);
}

static flow execute_one(j_run *run, j_scope *scope, const j_node *node) {
    switch (node->form) {
    case J_IF:
        return run_if(run, scope, node);
    case J_FOR:
        return run_loop(run, scope, node, tn__j_evaluate(run, scope, node->second), 0);
    case J_SET_BLOCK:
        return run_block(run, scope, node);
    case J_SCOPE:
        return run_scope(run, scope, node);
    case J_BREAK:
        return BREAKING;
    case J_CONTINUE:
        return CONTINUING;
    case J_SET:
        assign(run, scope, node->first, tn__j_evaluate(run, scope, node->second));
        return ONWARD;
    case J_DEFINE:
        set_variable(run, scope, node->name, make_macro(run, scope, node));
        return ONWARD;
    case J_CALL_BLOCK:
        print(run, tn__j_evaluate_call(run, scope, node->first, make_macro(run, scope, node->second)));
        return ONWARD;
    default:
        print(run, tn__j_evaluate(run, scope, node->first));
        return ONWARD;
    }
}

static flow execute_all(j_run *run, j_scope *scope, const j_node *body) {
    flow ending = ONWARD;
    j_descend(run);
    for (; body && ending == ONWARD; body = body->next) {
        run->line = body->line;
        j_spend(run, 1);
        ending = execute_one(run, scope, body);
    }
    run->depth--;
    return ending;
}

void tn__j_execute(j_run *run, j_scope *scope, const j_node *body) {
    execute_all(run, scope, body);
}
