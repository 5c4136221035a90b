/* Stands in for the whole process's allocator, that of plugins and of other libraries too. Under AddressSanitizer
 * it sits on top of the sanitizer's own, so that what goes wrong after a failure is seen. */
#ifndef TENON_TESTS_FAULTS_ALLOCATOR_H
#define TENON_TESTS_FAULTS_ALLOCATOR_H

#include <stdatomic.h>

/* Each allocation of this thread takes one from it, and the one that makes it 0 fails. */
extern _Thread_local volatile long allocations_to_failure;
extern atomic_long live_allocations;

#endif
