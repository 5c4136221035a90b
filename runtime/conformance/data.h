/* Seeded test data of every type, and how far results may stray. Data is scaled so that results are near 1. */
#ifndef TENON_CONFORMANCE_DATA_H
#define TENON_CONFORMANCE_DATA_H

#include <stdbool.h>
#include <tenon/graph.h>

typedef enum tn__pattern {
    TN__EVEN,         /* spread evenly, with a mean of 0 */
    TN__SIGNS,        /* of one magnitude, which rounding to 8 bits keeps */
    TN__SCALED_SIGNS, /* likewise, but neighbouring rows differ in it */
    TN__EXTREME,      /* each row all of one value; in blocks, the ends of the quants' range */
    TN__WIDE,         /* up to 200 in magnitude, where a careless exp() overflows */
    TN__TINY,         /* so small that EPSILON counts */
    TN__SHIFTED,      /* with a mean far larger than the spread */
    TN__COARSE,       /* of a few values, so that there are ties */
    TN__RATES,        /* from -10 to -0.01 */
    TN__STALE,        /* NaN and infinity */
} tn__pattern;

/* From 0 to `limit` - 1. Any state is a seed. */
uint32_t tn__random_below(uint64_t *state, uint32_t limit);

/* The numbers from 0 to `count` - 1, in random order. */
void tn__shuffle(uint64_t *state, int32_t *to, uint32_t count);

/* Dense rows, with a root mean square of about `magnitude`. False for a type that it cannot make. */
bool tn__fill_rows(uint64_t *state, tn_type type, tn__pattern pattern, float magnitude, uint64_t rows,
                   uint64_t width, void *to);

/* What the op may add to an element's error, as a share of the expected value or of 1, whichever is more. `type` is
 * that of a weight, table or state, and `pattern` that of the first input. */
double tn__tolerance(tn_op op, tn_type type, tn__pattern pattern);

/* What storing a computed value may add: `limit` to any element, and `leap` where it was rounded the other way. */
typedef struct tn__rounding {
    tn_type type;
    double limit, leap;
} tn__rounding;

tn__rounding tn__rounding_of(tn_type type);

#endif
