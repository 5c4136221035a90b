/* The functions that are written in C: globals, methods, filters and tests. */
#ifndef TENON_JINJA_CALL_H
#define TENON_JINJA_CALL_H

#include "jinja/value.h"

enum { J_MOST_PARAMETERS = 5 };

typedef struct j_arguments {
    j_list positional;
    j_dict named;
} j_arguments;

typedef struct j_call {
    j_value self; /* what is filtered or tested, or a method's object */
    int variant;
    j_value at[J_MOST_PARAMETERS]; /* by the function's parameters; J_MISSING where left out */
    const j_arguments *given;
} j_call;

/* A table of these ends with a NULL name. */
typedef struct j_function {
    const char *name;
    const char *parameters; /* as in "old new count?", where the last is optional; NULL takes any */
    j_value (*body)(j_run *run, const j_call *call);
    int variant; /* for a body that serves several */
} j_function;

struct j_method {
    const j_function *function;
    j_value self;
};

extern const j_function tn__j_globals[], tn__j_tests[], tn__j_scalar_filters[], tn__j_list_filters[];
extern const j_function tn__j_string_methods[], tn__j_list_methods[], tn__j_dict_methods[], tn__j_loop_methods[];
extern const j_function tn__j_list_changers[], tn__j_dict_changers[], tn__j_cycler_methods[];

/* NULL if there is none. */
const j_function *tn__j_find_function(const j_function *table, j_string name);
const j_function *tn__j_find_filter(j_string name);

j_value tn__j_bind(j_run *run, const j_function *function, j_value self);
j_value tn__j_invoke(j_run *run, const j_function *function, j_value self, const j_arguments *given);

/* From string_methods.c, for the filters of the same names. A negative `count` is no limit. */
j_string tn__j_replace(j_run *run, j_string string, j_string old, j_string replacement, int64_t count);
j_value tn__j_split_lines(j_run *run, j_string string, bool keep_ends);

/* Whether it has a character of that case, and none of the other. */
bool tn__j_is_in_case(j_run *run, j_string string, j_case wanted);

#endif
