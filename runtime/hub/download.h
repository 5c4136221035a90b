/* One file, from the hub into a snapshot. */
#ifndef TENON_HUB_DOWNLOAD_H
#define TENON_HUB_DOWNLOAD_H

#include "hub/api.h"

/* Downloads and verifies the file's blob, unless the cache has it, and links it. The hash and size must be known.
 */
tn_status tn__hub_download(tn__hub_client *client, const char *commit, const tn__hub_file *file, tn_error *error);

#endif
