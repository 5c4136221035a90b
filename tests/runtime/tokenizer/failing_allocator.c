/* Linked with --wrap, this fails the allocation whose number, counted from 1, is in $FAILING_ALLOCATION. */
#include <stdbool.h>
#include <stdlib.h>

void *real_malloc(size_t bytes) __asm__("__real_malloc");
void *real_calloc(size_t count, size_t bytes) __asm__("__real_calloc");
void *real_realloc(void *memory, size_t bytes) __asm__("__real_realloc");
void *failing_malloc(size_t bytes) __asm__("__wrap_malloc");
void *failing_calloc(size_t count, size_t bytes) __asm__("__wrap_calloc");
void *failing_realloc(void *memory, size_t bytes) __asm__("__wrap_realloc");

static bool fails_now(void) {
    static long count;
    const char *number = getenv("FAILING_ALLOCATION");
    return number && ++count == strtol(number, NULL, 10);
}

void *failing_malloc(size_t bytes) {
    return fails_now() ? NULL : real_malloc(bytes);
}

void *failing_calloc(size_t count, size_t bytes) {
    return fails_now() ? NULL : real_calloc(count, bytes);
}

void *failing_realloc(void *memory, size_t bytes) {
    return fails_now() ? NULL : real_realloc(memory, bytes);
}
