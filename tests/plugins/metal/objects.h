/* The double of the Objective-C runtime, Foundation and Metal, with the variables of ../gpu/double.h. A call is
 * named by its selector, and a fault makes one that can fail give nil, with an NSError of that code.
 *
 * A rule is broken by a message that the receiver does not know, by an object of the wrong class or one that has
 * been released, by a message outside any pool, and by an object that is left at exit. Selectors and numbers are
 * written out here, and not taken from the driver.
 *
 *   DOUBLE_DEVICES  for each, FAMILY[,SIMD WIDTH[,MOST THREADS[,MIB]]], such as 7
 *   DOUBLE_VERSION  of macOS
 *   DOUBLE_KERNELS  a folder of kernels that msl.py has compiled; without it none runs */
#ifndef TENON_TESTS_METAL_OBJECTS_H
#define TENON_TESTS_METAL_OBJECTS_H

#include "../gpu/double.h"
#include "apple.h"

typedef struct method {
    const char *selector;
    void (*function)(void);
} method;

/* It does not compile unless the function has the type with which the driver sends the message `name`. */
#define METHOD(name, selector, function)                                                                           \
    { selector, (void (*)(void)) _Generic(function, name##_method * : (function)) }

typedef struct kind {
    const char *name;
    const method *methods; /* up to one of zeros */
    size_t state_size;
    void (*finish)(id self); /* or NULL */
} kind;

#define METHODS(...) ((const method[]){__VA_ARGS__, {0}})

struct objc_object {
    const kind *kind;
    bool is_class;
    _Atomic int references;
    int device;
    void *state;
    id *kept; /* what it releases when it goes */
    size_t kept_count;
    id older;
};

/* objects.c */

id create(const kind *of, int device);
id autorelease(id self);
void release(id self);
/* Gives `other`, which lasts as long as `self`. */
id keep(id self, id other);
/* Its state. It ends the process unless the object is live and of that class. */
void *state_of(id self, const kind *expected);
/* Logs the message, and gives the fault for it or 0. */
#define CALL(...) call((const char *)selector, self->device, __VA_ARGS__)

extern const kind string_kind, array_kind, error_kind;
id make_string(const char *text);
/* Sets an autoreleased NSError, and gives nil. */
id fail(id *error, int code, const char *words);

/* devices.c */

typedef struct device_state {
    int family;
    unsigned long simd_width, most_threads, mebibytes;
    _Atomic unsigned long allocated;
} device_state;

/* The host and the kernels see the same bytes at different addresses. */
typedef struct buffer_state {
    char *contents, *address;
    size_t length;
    device_state *device;
} buffer_state;

extern const kind device_kind, buffer_kind;

/* libraries.c */

enum { MOST_CONSTANTS = 64, BUFFER_INDICES = 2 };

typedef void kernel_function(const uint32_t *constants, void *const *buffers, uint32_t group_count,
                             uint32_t thread_count);

/* Of a library, and then of its function and its pipeline. */
typedef struct kernel_state {
    char name[64];
    unsigned long thread_count, simd_width, most_threads;
    uint64_t needed_constants; /* a bit each */
    uint32_t constants[MOST_CONSTANTS];
    kernel_function *run;
} kernel_state;

extern const kind options_kind, constants_kind, descriptor_kind, pipeline_kind;
id new_library(id self, SEL selector, id source, id options, id *error);
id new_pipeline(id self, SEL selector, id descriptor, unsigned long options, id *reflection, id *error);

/* commands.c */

id new_queue(id self, SEL selector, unsigned long most_count);

#endif
