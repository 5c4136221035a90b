/* How many threads this process should compute with, and where they belong. */
#ifndef TENON_CPU_TOPOLOGY_H
#define TENON_CPU_TOPOLOGY_H

#include <hwloc.h>
#include <stdbool.h>
#include <tenon/status.h>

#define TN__MAX_TEAMS 32

typedef struct tn__topology {
    hwloc_topology_t machine; /* cut down to the affinity mask */
    hwloc_obj_type_t core_type;
    hwloc_cpuset_t fast; /* all processors but those of efficiency cores */
    uint32_t core_count, fast_core_count;
    uint32_t processor_count; /* hardware threads */
    uint32_t thread_count;    /* the default: one for each fast core, within the cgroup's quota */
    char model[96];
} tn__topology;

tn_status tn__topology_load(tn__topology *topology, tn_error *error);
/* The same for a machine that hwloc has loaded, which it takes over, also if it fails. */
tn_status tn__topology_adopt(tn__topology *topology, hwloc_topology_t machine, tn_error *error);
void tn__topology_release(tn__topology *topology);

/* The threads of one NUMA node are a team, and have consecutive numbers. */
typedef struct tn__seating {
    const tn__topology *topology;
    uint32_t thread_count, team_count;
    uint32_t first_threads[TN__MAX_TEAMS + 1];
    hwloc_const_cpuset_t usable, nodes[TN__MAX_TEAMS];
    bool core_each; /* there are as many threads as usable cores */
} tn__seating;

/* Efficiency cores are used only if the fast ones are too few. The teams are sized as their nodes are. */
tn__seating tn__seat_threads(const tn__topology *topology, uint32_t thread_count);
uint32_t tn__team_of(const tn__seating *seating, uint32_t thread);

/* Sets `seat` to the processors where a thread should run. False if there is no memory for that. */
bool tn__find_seat(const tn__seating *seating, uint32_t thread, hwloc_cpuset_t seat);

/* Where a team's part of `total` things begins; for the team after the last, `total`. */
static inline uint64_t tn__team_start(const tn__seating *seating, uint32_t team, uint64_t total) {
    return total * seating->first_threads[team] / seating->thread_count;
}

#endif
