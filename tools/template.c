#include "job.h"

tn_status template_command(job *self, tn_error *error) {
    (void)self;
    return TN_FAIL(error, TN_ERROR_UNSUPPORTED, "this build cannot template");
}
