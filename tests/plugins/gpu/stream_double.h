/* The half of the doubles of libcuda and libamdhip64 that is the same in both. Each call gives a fault or 0. */
#ifndef TENON_TESTS_STREAM_DOUBLE_H
#define TENON_TESTS_STREAM_DOUBLE_H

#include "double.h"

/* The device whose context is this thread's. */
extern _Thread_local int current;

/* Logs a call that needs a context, and returns its fault if it has one. */
#define BEGIN(...)                                                                                                 \
    do {                                                                                                           \
        REQUIRE(current != NO_DEVICE);                                                                             \
        int fault = call(__func__, current, __VA_ARGS__);                                                          \
        if (fault)                                                                                                 \
            return fault;                                                                                          \
    } while (0)

/* An object of the current device. */
object *own(const void *handle, const char *kind);
/* Checks a launch's addresses, and adds it to the graph that the stream is capturing, if any. */
void launch(void *function, void *queue, void **parameters);
bool is_capturing(void *queue);

#endif
