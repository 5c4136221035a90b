/* What the two kinds of test in `tenon bench` share. */
#ifndef TENON_TOOLS_BENCH_H
#define TENON_TOOLS_BENCH_H

#include "job.h"

typedef struct bench {
    job *job;
    tn_limits limits;
    uint64_t random_state;
    json_t *results; /* printed at the end, with -o json */
    bool json, has_heading;
} bench;

int64_t largest(const integer_list *list);
void draw_tokens(bench *self, tn_token *tokens, size_t count);

/* Gives the rates as JSON. */
json_t *summarise(const double *rates, uint32_t count, double *mean, double *deviation);

/* A result: what was measured, and then `figures`, which it releases. */
json_t *describe_subject(const job *work, uint32_t threads, json_t *figures);

/* The tests of -np. */
tn_status time_requests(bench *self, uint32_t threads, tn_error *error);

#endif
