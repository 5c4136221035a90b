/* What the doubles of libcuda, libamdhip64 and libOpenCL share. They hold memory and copy it, but run no kernel:
 * memory that a kernel was given reads as zeros.
 *
 *   DOUBLE_LOG      a file that gets "NAME DEVICE DETAIL" for each call, and "BROKEN ..." for each broken rule
 *   DOUBLE_FAULT    "NAME N CODE [sticky]": that function's Nth call gives the code; if sticky, so do all later
 *   DOUBLE_DEVICES  a word for each device, which the vendor's double interprets
 *   DOUBLE_VERSION  the driver's */
#ifndef TENON_TESTS_DOUBLE_H
#define TENON_TESTS_DOUBLE_H

#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define DEVICE_BYTES ((size_t)1 << 30)
#define NO_DEVICE (-1)

typedef struct object {
    const char *kind;
    int device;
    bool is_live, is_computed;
    char *bytes;
    size_t size;
    long state;
    struct object *queue;     /* of an event, which follows that queue's share of the first `transfers` */
    long transfers;           /* for a queue, those of its last event that has been passed */
    struct object *uses[256]; /* what has to be live when it runs */
    size_t use_count;
    struct object *older;
} object;

/* Logs a call, and gives the fault for it or 0. */
__attribute__((format(printf, 3, 4))) int call(const char *name, int device, const char *detail, ...);
void require(bool holds, const char *name, const char *rule);
#define REQUIRE(holds) require(holds, __func__, #holds)

/* Objects that are still live at exit break a rule, as does the use of one that is not live or of another kind. */
void *make(const char *kind, int device, size_t size);
object *use(const void *handle, const char *kind);
void destroy(const void *handle, const char *kind);
/* The live object that holds the range, or NULL. */
object *holder(const void *address, size_t size, const char *kind);
void note_use(object *user, object *used);
bool uses_are_live(const object *user);

int device_count(void);
/* Its word in DOUBLE_DEVICES, valid until the thread's next call. */
const char *device_word(int device);
int version(void);

#endif
