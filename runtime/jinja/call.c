#include "jinja/call.h"

const j_function *tn__j_find_function(const j_function *table, j_string name) {
    for (; name.length && table->name; table++)
        if (*table->name == *name.data && j_is(name, table->name))
            return table;
    return NULL;
}

const j_function *tn__j_find_filter(j_string name) {
    const j_function *filter = tn__j_find_function(tn__j_scalar_filters, name);
    return filter ? filter : tn__j_find_function(tn__j_list_filters, name);
}

j_value tn__j_bind(j_run *run, const j_function *function, j_value self) {
    j_method *method = tn__j_allocate(run, 1, sizeof *method);
    *method = (j_method){function, self};
    return (j_value){.kind = J_FUNCTION, .method = method};
}

static void match_parameters(j_run *run, const j_function *function, j_call *call) {
    const j_list *positional = &call->given->positional;
    size_t count = 0, named_count = 0;
    for (const char *next = function->parameters; *next; count++) {
        j_string name = {.data = next, .length = strcspn(next, "? ")};
        next += name.length;
        const j_pair *named = tn__j_lookup(run, &call->given->named, j_text(name));
        if (count < positional->count) {
            call->at[count] = positional->items[count];
        } else if (named) {
            call->at[count] = named->value;
            named_count++;
        } else if (*next != '?') {
            tn__j_fail(run, "%s needs the argument '%.*s'", function->name, J_SHOWN(name));
        }
        next += strspn(next, "? ");
    }
    if (positional->count > count || named_count < call->given->named.count)
        tn__j_fail(run, "%s is given an argument that it does not take; it takes: %s", function->name,
                   count ? function->parameters : "none");
}

j_value tn__j_invoke(j_run *run, const j_function *function, j_value self, const j_arguments *given) {
    j_call call = {.self = self, .variant = function->variant, .given = given};
    if (function->parameters)
        match_parameters(run, function, &call);
    j_descend(run);
    j_value result = function->body(run, &call);
    run->depth--;
    return result;
}
