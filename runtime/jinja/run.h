/* One parse or one rendering: its memory, its limits and its way out. All memory is freed together, so a failure
 * jumps straight back to the start, and no other code checks for one. */
#ifndef TENON_JINJA_RUN_H
#define TENON_JINJA_RUN_H

#include <setjmp.h>
#include <stdbool.h>
#include <tenon/status.h>

enum {
    J_MOST_SOURCE = 4 << 20,
    J_MOST_NESTING = 200, /* in the source */
    J_MOST_DEPTH = 1200,  /* of statements, expressions, calls and data together, while rendering */
#ifdef TN__FUZZING /* low enough that reaching them is quick, so that a slow input is one that escapes them */
    J_MOST_STEPS = 200 * 1000,
    J_MOST_MEMORY = 16 << 20,
    J_MOST_TEXT = 1 << 20,
#else
    J_MOST_STEPS = 50 * 1000 * 1000,
    J_MOST_MEMORY = 512 << 20,
    J_MOST_TEXT = 64 << 20,
#endif
    J_GROWING = 8,
};

/* UTF-8. `marks` is not 0 for each foreign byte, and may be NULL if there is none. */
typedef struct j_string {
    const char *data;
    const uint8_t *marks;
    size_t length;
} j_string;

/* A string that is being written. Starts as all zeros. */
typedef struct j_writer {
    char *data;
    uint8_t *marks;
    size_t length, capacity;
} j_writer;

typedef struct j_block j_block;

typedef struct j_run {
    j_block *blocks;
    char *unused; /* the rest of the block that small pieces come from */
    size_t unused_bytes, total_bytes;
    uint64_t steps;
    uint32_t depth, line;
    j_writer *out;
    j_writer growing[J_GROWING]; /* the latest long sums of strings, which can be added to in place */
    tn_status status;            /* what a failure gives */
    tn_error *error;
    jmp_buf escape;
} j_run;

/* Calls `work` in the C locale, and gives TN_OK if it returns. */
tn_status tn__j_guard(j_run *run, void (*work)(j_run *run, void *user), void *user);
void tn__j_free_blocks(j_block *blocks);

_Noreturn TN_PRINTF(2) void tn__j_fail(j_run *run, const char *format, ...);
_Noreturn void tn__j_fail_memory(j_run *run);
#define J_FAIL_LIMIT(run, ...) ((run)->status = TN_ERROR_FORMAT, tn__j_fail(run, __VA_ARGS__))

/* Zeroed. */
void *tn__j_allocate(j_run *run, size_t count, size_t size);

/* An array with room for one more than `count`, which is `items` itself if that has it. */
void *tn__j_grow(j_run *run, void *items, size_t count, size_t *capacity, size_t size);

static inline void j_spend(j_run *run, uint64_t steps) {
    if ((run->steps += steps) > J_MOST_STEPS)
        J_FAIL_LIMIT(run, "the template is past the limit of %d steps", J_MOST_STEPS);
}

/* Undone by `run->depth--`. */
static inline void j_descend(j_run *run) {
    j_spend(run, 1);
    if (++run->depth > J_MOST_DEPTH)
        J_FAIL_LIMIT(run, "calls or data are nested past the limit of %d levels", J_MOST_DEPTH);
}

#endif
