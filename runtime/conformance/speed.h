#ifndef TENON_CONFORMANCE_SPEED_H
#define TENON_CONFORMANCE_SPEED_H

#include <tenon/conformance.h>

#include "conformance/rig.h"

/* Runs the trial's steps on a loaded rig, then repeats the last with no transfers, and reports its best time. */
tn_status tn__measure_speed(tn__trial *trial, tn__rig *rig, tn_check_result *result, tn_error *error);

#endif
