/* A registry with nothing but mock devices. */
#ifndef TENON_TESTS_MOCK_REGISTRY_H
#define TENON_TESTS_MOCK_REGISTRY_H

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>
#include <stdlib.h>
#include <tenon/registry.h>

static inline tn_registry *mock_registry(const char *settings) {
    const char *folder = EMPTY_FOLDER, *file = MOCK_PLUGIN;
    tn_registry_options options = {
        .size = sizeof options, .folders = &folder, .folder_count = 1, .files = &file, .file_count = 1};
    tn_registry *registry = NULL;
    setenv("TENON_MOCK", settings, 1);
    assert_int_equal(tn_registry_create(&options, &registry, NULL), TN_OK);
    return registry;
}

#endif
