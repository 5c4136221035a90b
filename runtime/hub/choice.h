/* Which files of a repository make up the model that was asked for. */
#ifndef TENON_HUB_CHOICE_H
#define TENON_HUB_CHOICE_H

#include "hub/listing.h"

typedef struct tn__hub_choice {
    json_t *paths;  /* an array of paths, each of them in the listing; a GGUF's first part comes first */
    bool is_folder; /* the model is the snapshot folder, not a GGUF */
    bool has_index; /* the last path is a shard index, and tn__hub_choose_shards() must follow */
} tn__hub_choice;

/* Clear the choice even if this fails. TN_ERROR_NOT_FOUND if the listing has no such model, or only part of it. */
tn_status tn__hub_choose(const tn__hub_request *request, const tn__hub_listing *listing, tn__hub_choice *choice,
                         tn_error *error);

/* Adds the shards that the index names. The index must be in the snapshot. */
tn_status tn__hub_choose_shards(const tn__hub_request *request, const tn__hub_listing *listing,
                                tn__hub_choice *choice, tn_error *error);

void tn__hub_choice_clear(tn__hub_choice *choice);

/* Writes the path that tn_model_open() takes into `path`, which has PATH_MAX bytes. */
tn_status tn__hub_choice_path(const tn__hub_request *request, const tn__hub_listing *listing,
                              const tn__hub_choice *choice, char *path, tn_error *error);

#endif
