/* The system's, with tdestroy(). */
#ifndef TENON_MACOS_SEARCH_H
#define TENON_MACOS_SEARCH_H

#include_next <search.h>

static inline int tn__always_equal(const void *a, const void *b) {
    (void)a, (void)b;
    return 0;
}

/* A node begins with its key, and the first one to be compared is the root. */
#define tdestroy tn__tdestroy
static inline void tdestroy(void *root, void (*release)(void *key)) {
    while (root) {
        void *key = *(void **)root;
        tdelete(key, &root, tn__always_equal);
        release(key);
    }
}

#endif
