/* Stands in for the whole process's allocator, to count allocations and to fail one. It comes after cmocka.h, in
 * one file of a program. */
#ifndef TENON_TESTS_COUNTED_ALLOCATOR_H
#define TENON_TESTS_COUNTED_ALLOCATOR_H

#include <stdatomic.h>
#include <stdbool.h>
#include <tenon/status.h>

#if defined(__SANITIZE_ADDRESS__) || defined(__SANITIZE_THREAD__)
#define SANITIZED
#elif defined(__has_feature)
#if __has_feature(address_sanitizer) || __has_feature(thread_sanitizer)
#define SANITIZED
#endif
#endif

static atomic_long allocation_count, live_count, failing_number;

#ifndef SANITIZED
void *real_realloc(void *memory, size_t bytes) __asm__("__libc_realloc");
void *real_calloc(size_t count, size_t bytes) __asm__("__libc_calloc");
void real_free(void *memory) __asm__("__libc_free");
TN_EXPORT void *counted_malloc(size_t bytes) __asm__("malloc");
TN_EXPORT void *counted_calloc(size_t count, size_t bytes) __asm__("calloc");
TN_EXPORT void *counted_realloc(void *memory, size_t bytes) __asm__("realloc");
TN_EXPORT void counted_free(void *memory) __asm__("free");

static bool grant(bool is_new) {
    bool granted = ++allocation_count != failing_number;
    live_count += granted && is_new;
    return granted;
}

void *counted_malloc(size_t bytes) {
    return counted_realloc(NULL, bytes);
}

void *counted_calloc(size_t count, size_t bytes) {
    return grant(true) ? real_calloc(count, bytes) : NULL;
}

void *counted_realloc(void *memory, size_t bytes) {
    return grant(!memory) ? real_realloc(memory, bytes) : NULL;
}

void counted_free(void *memory) {
    live_count -= memory != NULL;
    real_free(memory);
}
#endif

static void skip_if_sanitized(void) {
#ifdef SANITIZED
    print_message("the sanitizer has an allocator of its own\n");
    skip();
#endif
}

#endif
