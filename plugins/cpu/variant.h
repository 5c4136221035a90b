/* What tells one variant from another. Like all code outside the kernels, it is compiled for the baseline
 * instruction set. */
#ifndef TENON_CPU_VARIANT_H
#define TENON_CPU_VARIANT_H

#include <tenon/status.h>

/* TN_ERROR_UNSUPPORTED, naming what is missing, if this machine cannot run the variant's kernels. */
tn_status tn__check_processor(tn_error *error);

#endif
