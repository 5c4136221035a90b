#ifndef TENON_TESTS_RANDOM_GRAPHS_H
#define TENON_TESTS_RANDOM_GRAPHS_H

#include "rig.h"

/* Adds graphs of the ops up to WRITE_ROWS. They share some weights and states, with homes among the first
 * `device_count` devices. */
void add_random_graphs(rig *self, uint64_t seed, uint32_t device_count);

#endif
