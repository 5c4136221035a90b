/* Compiled kernels on disk, in a folder under the user's cache folder. They may be lost at any time. An entry has a
 * slot, which a later one takes over, and a key, a digest of all that it was made from. */
#ifndef TENON_GPU_CACHE_H
#define TENON_GPU_CACHE_H

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

/* Each goes on from an earlier digest, or from 0. */
uint64_t tn_gpu_digest(uint64_t digest, const void *bytes, size_t count);
uint64_t tn_gpu_digest_text(uint64_t digest, const char *text);

/* Gives the bytes, for the caller to free, or NULL. */
unsigned char *tn_gpu_cache_read(const char *folder, uint64_t slot, uint64_t key, size_t *size);
void tn_gpu_cache_write(const char *folder, uint64_t slot, uint64_t key, const unsigned char *bytes, size_t size);

#ifdef __cplusplus
}
#endif

#endif
