/* A quick comparison with the reference plugin, before a device is trusted with an op. Verdicts are kept for each
 * op and type, in memory and with tn_device_remember(). One thread at a time. */
#ifndef TENON_CONFORMANCE_SELF_TEST_H
#define TENON_CONFORMANCE_SELF_TEST_H

#include <stdbool.h>
#include <tenon/registry.h>

typedef struct tn__self_test tn__self_test;

tn_status tn__self_test_create(const tn_registry *registry, tn__self_test **test, tn_error *error);
void tn__self_test_destroy(tn__self_test *test);

enum {
    TN__MAY_RUN = 1,
    TN__AS_STREAMED = 2, /* the node's weight will be an input, though the graph has it resident */
};

/* Tests anew what an earlier process found wrong, which may have been a passing fault. True if any is now right. */
bool tn__self_test_retry(tn__self_test *test);

/* TN_ERROR_UNSUPPORTED, with the reason, if the device computes this node's op wrongly on its types. With no
 * verdict yet it tests with TN__MAY_RUN, and otherwise says TN_OK without touching the device. It also says TN_OK
 * for the reference itself, and if there is no reference. Any other failure, such as a lost device, is passed on
 * and is not remembered. A known verdict takes well under a microsecond. */
tn_status tn__self_test_node(tn__self_test *test, tn_device *device, const tn_graph *graph, uint32_t node,
                             unsigned flags, tn_error *reason);

#endif
