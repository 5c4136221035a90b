/* What the driver takes from Apple's header of this name. */
#ifndef TENON_TESTS_OBJC_RUNTIME_H
#define TENON_TESTS_OBJC_RUNTIME_H

#include <stdbool.h>
#include <stddef.h>

typedef struct objc_object *id;
typedef struct objc_class *Class;
typedef const struct objc_selector *SEL;
typedef bool BOOL;

#define nil NULL
#define NO false

Class objc_getClass(const char *name);
SEL sel_registerName(const char *name);

#endif
