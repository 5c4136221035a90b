/* The files that tenon_embed_modules() builds into a plugin: kernels, as source or as compiled images. */
#ifndef TENON_GPU_MODULES_H
#define TENON_GPU_MODULES_H

#include <stdint.h>
#include <string.h>
#include <tenon/gpu/driver.h>

#include <tenon/gpu/arguments.h>

#ifdef __cplusplus
extern "C" {
#endif

typedef struct tn_gpu_module {
    const char *name;  /* the file's, less its extension */
    const char *bytes; /* aligned to 64, and followed by a zero */
    const char *end;   /* that zero */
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

/* Likewise for the shader of a dispatch: its kernel's variant for teams, if there is one and the device has teams.
 */
static inline uint32_t tn_gpu_shader_index(const tn_gpu_dispatch *dispatch) {
    size_t length = strlen(dispatch->kernel);
    for (uint32_t index = 0; dispatch->constants[FIXED_TEAM] && index < tn_gpu_module_count; index++)
        if (strncmp(tn_gpu_modules[index].name, dispatch->kernel, length) == 0 &&
            strcmp(tn_gpu_modules[index].name + length, "_teams") == 0)
            return index;
    return tn_gpu_module_index(dispatch->kernel);
}

#ifdef __cplusplus
}
#endif

#endif
