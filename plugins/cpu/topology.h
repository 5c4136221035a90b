/* How many threads this process should compute with, and where they belong. */
#ifndef TENON_CPU_TOPOLOGY_H
#define TENON_CPU_TOPOLOGY_H

#include <hwloc.h>
#include <tenon/status.h>

typedef struct tn__topology {
    hwloc_topology_t machine; /* cut down to the affinity mask */
    hwloc_obj_type_t core_type;
    uint32_t core_count;
    uint32_t processor_count; /* hardware threads */
    uint32_t thread_count;    /* the default: one for each core, within the cgroup's quota */
    char model[96];
} tn__topology;

tn_status tn__topology_load(tn__topology *topology, tn_error *error);
void tn__topology_release(tn__topology *topology);

/* Keeps the calling thread on one core, if the system allows it. */
void tn__topology_pin(const tn__topology *topology, uint32_t core);

#endif
