/* A template as a tree, and the running of it. */
#ifndef TENON_JINJA_SYNTAX_H
#define TENON_JINJA_SYNTAX_H

#include "jinja/call.h"

/* With the fields that each uses. Items, arguments, parameters and bodies are chains, linked by `next`. */
typedef enum j_form {
    J_CONSTANT,   /* value */
    J_VARIABLE,   /* name; as a parameter, `first` is its default */
    J_MAKE_LIST,  /* items */
    J_MAKE_TUPLE, /* items */
    J_MAKE_DICT,  /* items: keys and values in turn */
    J_ATTRIBUTE,  /* first.name */
    J_ITEM,       /* first[second] */
    J_SLICE,      /* first[items], which are three */
    J_CALL,       /* first(items) */
    J_NAMED,      /* name=first, as an argument */
    J_SPREAD,     /* *first */
    J_SPREAD_NAMED,
    J_FILTER,     /* first|function(items); in a block's filter the innermost has no `first` */
    J_TEST,       /* first is function(items) */
    J_NOT,        /* first */
    J_SIGN,       /* operation first */
    J_OPERATION,  /* first, then items, each with its `operation` and its operand in `first` */
    J_COMPARISON, /* likewise */
    J_AND,        /* first, second */
    J_OR,
    J_CHOICE, /* first if condition else second */

    J_PRINT,      /* first */
    J_IF,         /* condition, body, otherwise */
    J_FOR,        /* first in second if condition, body, otherwise */
    J_SET,        /* first = second */
    J_SET_BLOCK,  /* first = body|second; it is printed if there is no `first` */
    J_SCOPE,      /* items: targets and values in turn; body */
    J_DEFINE,     /* name(items), body */
    J_CALL_BLOCK, /* the call `first`, with the macro `second` as its caller */
    J_BREAK,
    J_CONTINUE,
} j_form;

/* Of a macro that mentions these names, and of a loop. */
enum { J_USES_VARARGS = 1, J_USES_KWARGS = 2, J_USES_CALLER = 4, J_RECURSIVE = 8 };

typedef struct j_node j_node;
struct j_node {
    j_form form;
    j_operator operation;
    uint32_t line, flags;
    j_string name;
    j_value value;
    const j_function *function; /* NULL if there is none of that name */
    j_node *first, *second, *condition, *items, *body, *otherwise, *next;
};

/* The source has only \n for line ends. The tree points into it. */
const j_node *tn__j_parse(j_run *run, j_string source);

typedef struct j_scope j_scope;
struct j_scope {
    j_scope *outer;
    j_dict variables;
};

struct j_macro {
    const j_node *node;
    j_scope *scope;
};

/* A loop's condition is put to each item only when that item is needed, since the body may change the answer. */
struct j_loop {
    const j_node *node;
    j_scope *outer, *trial;
    const j_list *source;
    j_list *accepted; /* the source itself if there is no condition */
    size_t tried, index, depth;
    j_value last_seen; /* by changed() */
};

/* evaluate.c */
j_value tn__j_evaluate(j_run *run, j_scope *scope, const j_node *node);
j_value tn__j_filter_block(j_run *run, j_scope *scope, const j_node *filter, j_value body);

/* `caller` may be J_MISSING. */
j_value tn__j_evaluate_call(j_run *run, j_scope *scope, const j_node *node, j_value caller);

/* execute.c */
void tn__j_execute(j_run *run, j_scope *scope, const j_node *body);
j_value tn__j_call_macro(j_run *run, const j_macro *macro, j_arguments *given);
j_value tn__j_recurse(j_run *run, const j_loop *loop, j_value source);

/* Whether the loop has an item of that index. */
bool tn__j_loop_reaches(j_run *run, j_loop *loop, size_t index);

#endif
