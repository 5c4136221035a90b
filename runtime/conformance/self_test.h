/* A quick comparison with the reference plugin, before a device is trusted with an op. Verdicts are kept for each
 * op and type, in memory and with tn_device_remember(). One thread at a time. */
#ifndef TENON_CONFORMANCE_SELF_TEST_H
#define TENON_CONFORMANCE_SELF_TEST_H

#include <stdbool.h>
#include <tenon/registry.h>

typedef struct tn__self_test tn__self_test;

tn_status tn__self_test_create(const tn_registry *registry, tn__self_test **test, tn_error *error);
void tn__self_test_destroy(tn__self_test *test);

/* TN_ERROR_UNSUPPORTED, with the reason, if the device computes this node's op wrongly on its types. With no
 * verdict yet it tests if `may_run`, and otherwise says TN_OK without touching the device. It also says TN_OK for
 * the reference itself, and if there is no reference. Any other failure, such as a lost device, is passed on and is
 * not remembered. A known verdict takes well under a microsecond. */
tn_status tn__self_test_node(tn__self_test *test, tn_device *device, const tn_graph *graph, uint32_t node,
                             bool may_run, tn_error *reason);

#endif
