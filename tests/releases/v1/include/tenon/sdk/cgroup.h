/* The limits of the process's cgroup and of those above it, in version 1 or 2. `root` stands before /proc and /sys:
 * "" but in tests. */
#ifndef TENON_SDK_CGROUP_H
#define TENON_SDK_CGROUP_H

#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

/* The tightest CPU quota, in cores; 0 if there is none. */
double tn_cgroup_cores(const char *root);

/* Lowers the two figures to the tightest memory limit, and to the room left under it. Cached files count as room.
 */
void tn_cgroup_limit_memory(const char *root, uint64_t *total_bytes, uint64_t *free_bytes);

/* The number after `key` on the first line of a file that begins with it; 0 if there is none. */
double tn_read_figure(const char *folder, const char *name, const char *key);

#ifdef __cplusplus
}
#endif

#endif
