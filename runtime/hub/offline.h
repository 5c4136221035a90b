/* Finding a model with the cache alone. */
#ifndef TENON_HUB_OFFLINE_H
#define TENON_HUB_OFFLINE_H

#include "hub/request.h"

/* Looks for the whole model in the snapshot of the main branch, and then in the others from the newest on. `path`
 * has PATH_MAX bytes. TN_ERROR_NOT_FOUND if none has it. */
tn_status tn__hub_find_cached(const tn__hub_request *request, char *path, tn_error *error);

#endif
