/* The files that tenon_embed_modules() builds into a plugin: kernels, as source or as compiled images. */
#ifndef TENON_GPU_MODULES_H
#define TENON_GPU_MODULES_H

#include <stdint.h>
#include <string.h>

#ifdef __cplusplus
extern "C" {
#endif

typedef struct tn_gpu_module {
    const char *name;  /* the file's, less its extension */
    const char *bytes; /* aligned to 64, and followed by a zero */
} tn_gpu_module;

extern const tn_gpu_module tn_gpu_modules[];
extern const uint32_t tn_gpu_module_count;

/* Its index, or tn_gpu_module_count. */
static inline uint32_t tn_gpu_module_index(const char *name) {
    uint32_t index = 0;
    while (index < tn_gpu_module_count && strcmp(tn_gpu_modules[index].name, name) != 0)
        index++;
    return index;
}

#ifdef __cplusplus
}
#endif

#endif
