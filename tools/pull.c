#include "job.h"

tn_status pull_command(job *self, tn_error *error) {
    const options *given = &self->options;
    if (!given->operand == !given->repository)
        return TN_FAIL(error, WRONG_CALL, "name one repository, as OWNER/REPO or OWNER/REPO:QUANT");
    TN_TRY(pull_model(self, given->operand ? given->operand : given->repository, error));
    puts(self->pulled_path);
    return TN_OK;
}
