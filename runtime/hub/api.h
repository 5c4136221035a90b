/* The hub's routes. */
#ifndef TENON_HUB_API_H
#define TENON_HUB_API_H

#include "hub/http.h"
#include "hub/listing.h"

/* Sets `listing->commit` to the head of the main branch. */
tn_status tn__hub_api_commit(tn__hub_client *client, tn__hub_listing *listing, tn_error *error);

/* Fills `listing->files` for that commit. */
tn_status tn__hub_api_list(tn__hub_client *client, tn__hub_listing *listing, tn_error *error);

/* `url` has PATH_MAX bytes. */
tn_status tn__hub_api_file_url(const tn__hub_request *request, const char *commit, const char *path, char *url,
                               tn_error *error);

/* Asks for a file's hash and size, which the listing of a gated repository may hide. */
tn_status tn__hub_api_describe(tn__hub_client *client, const char *commit, tn__hub_file *file, tn_error *error);

#endif
