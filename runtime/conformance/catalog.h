/* The cases of the suite. A new op needs its graph in graphs.c and rows here; a new type, a recipe in data.c. */
#ifndef TENON_CONFORMANCE_CATALOG_H
#define TENON_CONFORMANCE_CATALOG_H

#include "conformance/rig.h"

/* The fields of a case that take each type in turn, as far as the reference supports it. */
enum { TN__EACH_TYPE = 1, TN__EACH_VALUE_TYPE = 2 };

typedef struct tn__row {
    const char *label; /* NULL ends a table */
    unsigned each;
    tn__delivery delivery;
    bool large; /* and so never among the quick cases */
    bool quick; /* always among them, in F16 if it takes each type: it alone shows an input or an attribute */
    tn__case spec;
} tn__row;

static inline tn__case tn__row_case(const tn__row *row, tn_type type) {
    tn__case spec = row->spec;
    spec.type = row->each & TN__EACH_TYPE ? type : spec.type;
    spec.value_type = row->each & TN__EACH_VALUE_TYPE ? type : spec.value_type;
    return spec;
}

/* The rows of an op are together. Its first has the round shapes of a model: it stands for the op in the support
 * matrix and in the ABI's rules, and is always among the quick cases. */
extern const tn__row tn__checked_rows[];

/* Their last step is timed. */
extern const tn__row tn__timed_rows[];

#endif
