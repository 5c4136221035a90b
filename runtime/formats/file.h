/* A read-only file of a model, mapped and also readable by offset. */
#ifndef TENON_FORMATS_FILE_H
#define TENON_FORMATS_FILE_H

#include <tenon/status.h>

typedef struct tn__file tn__file;
struct tn__file {
    char *path;
    int descriptor;
    uint64_t size;
    const uint8_t *data;   /* the first `mapped_bytes` bytes */
    uint64_t mapped_bytes; /* all of a file on disk; only the header of a generated one, which is from malloc() */
    /* Makes the bytes of a generated file past its header. NULL for a file on disk. */
    tn_status (*generate)(const tn__file *file, uint64_t offset, uint64_t count, void *to, tn_error *error);
    void *generator;                         /* what `generate` needs */
    void (*free_generator)(void *generator); /* NULL for free() */
};

/* Refuses all but regular files, and what a failed download leaves: an empty file, a Git LFS pointer, a web page.
 */
tn_status tn__file_open(const char *path, tn__file **file, tn_error *error);
void tn__file_close(tn__file *file);

/* Copies bytes without touching the mapping, so that they never count as resident. Any thread. */
tn_status tn__file_read(const tn__file *file, uint64_t offset, uint64_t count, void *to, tn_error *error);

/* Lets go of the resident pages of a part of the mapping. They come back when next read. */
void tn__file_release(const tn__file *file, uint64_t offset, uint64_t count);

#endif
