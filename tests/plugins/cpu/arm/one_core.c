/* Stands in for topology.c and hwloc: a machine of one core, whose threads may run anywhere. */
#include "topology.h"

tn_status tn__topology_load(tn__topology *topology, tn_error *error) {
    (void)error;
    *topology = (tn__topology){
        .core_count = 1, .fast_core_count = 1, .processor_count = 1, .thread_count = 1, .model = "Emulated"};
    return TN_OK;
}

void tn__topology_release(tn__topology *topology) {
    (void)topology;
}

tn__seating tn__seat_threads(const tn__topology *topology, uint32_t thread_count) {
    return (tn__seating){topology, thread_count, .team_count = 1, .first_threads = {0, thread_count}};
}

uint32_t tn__team_of(const tn__seating *seating, uint32_t thread) {
    (void)seating, (void)thread;
    return 0;
}

bool tn__find_seat(const tn__seating *seating, uint32_t thread, hwloc_cpuset_t seat) {
    (void)seating, (void)thread, (void)seat;
    return false;
}

hwloc_bitmap_t hwloc_bitmap_alloc(void) {
    return NULL;
}

void hwloc_bitmap_free(hwloc_bitmap_t bitmap) {
    (void)bitmap;
}

int hwloc_bitmap_isequal(hwloc_const_bitmap_t bitmap1, hwloc_const_bitmap_t bitmap2) {
    return bitmap1 == bitmap2;
}

int hwloc_get_cpubind(hwloc_topology_t topology, hwloc_cpuset_t set, int flags) {
    (void)topology, (void)set, (void)flags;
    return -1;
}

int hwloc_set_cpubind(hwloc_topology_t topology, hwloc_const_cpuset_t set, int flags) {
    (void)topology, (void)set, (void)flags;
    return -1;
}
