#include "job.h"

tn_status convert_command(job *self, tn_error *error) {
    (void)self;
    return TN_FAIL(error, TN_ERROR_UNSUPPORTED, "this build cannot convert");
}
