#include "allocator.h"

#include <errno.h>
#include <stdbool.h>
#include <tenon/status.h>

#if defined(__SANITIZE_ADDRESS__) || defined(__SANITIZE_THREAD__)
#define REAL(name) __asm__("__interceptor_" #name)
#elif defined(__has_feature)
#if __has_feature(address_sanitizer) || __has_feature(thread_sanitizer)
#define REAL(name) __asm__("__interceptor_" #name)
#endif
#endif
#ifndef REAL
#define REAL(name) __asm__("__libc_" #name)
#endif

/* The loader allocates before a sanitizer has started. */
#define EARLY __attribute__((no_sanitize("address", "thread")))

void *real_malloc(size_t bytes) REAL(malloc);
void *real_calloc(size_t count, size_t bytes) REAL(calloc);
void *real_realloc(void *memory, size_t bytes) REAL(realloc);
void *real_memalign(size_t alignment, size_t bytes) REAL(memalign);
void real_free(void *memory) REAL(free);
TN_EXPORT void *own_malloc(size_t bytes) __asm__("malloc");
TN_EXPORT void *own_calloc(size_t count, size_t bytes) __asm__("calloc");
TN_EXPORT void *own_realloc(void *memory, size_t bytes) __asm__("realloc");
TN_EXPORT void *own_aligned_alloc(size_t alignment, size_t bytes) __asm__("aligned_alloc");
TN_EXPORT int own_posix_memalign(void **memory, size_t alignment, size_t bytes) __asm__("posix_memalign");
TN_EXPORT void own_free(void *memory) __asm__("free");
/* A sanitizer's versions of these two would not call malloc(). */
TN_EXPORT char *own_strndup(const char *text, size_t most) __asm__("strndup");
TN_EXPORT char *own_strdup(const char *text) __asm__("strdup");

_Thread_local volatile long allocations_to_failure;
atomic_long live_allocations;

EARLY static bool grant(bool is_new) {
    if (--allocations_to_failure == 0) {
        errno = ENOMEM;
        return false;
    }
    live_allocations += is_new;
    return true;
}

EARLY void *own_malloc(size_t bytes) {
    return grant(true) ? real_malloc(bytes) : NULL;
}

EARLY void *own_calloc(size_t count, size_t bytes) {
    return grant(true) ? real_calloc(count, bytes) : NULL;
}

EARLY void *own_realloc(void *memory, size_t bytes) {
    return grant(!memory) ? real_realloc(memory, bytes) : NULL;
}

EARLY void own_free(void *memory) {
    live_allocations -= memory != NULL;
    real_free(memory);
}

void *own_aligned_alloc(size_t alignment, size_t bytes) {
    return grant(true) ? real_memalign(alignment, bytes) : NULL;
}

int own_posix_memalign(void **memory, size_t alignment, size_t bytes) {
    void *made = own_aligned_alloc(alignment, bytes);
    if (made)
        *memory = made;
    return made ? 0 : ENOMEM;
}

char *own_strndup(const char *text, size_t most) {
    size_t length = strnlen(text, most);
    char *copy = own_calloc(length + 1, 1);
    return copy ? memcpy(copy, text, length) : NULL;
}

char *own_strdup(const char *text) {
    return own_strndup(text, strlen(text));
}
