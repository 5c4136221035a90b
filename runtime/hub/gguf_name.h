/* What the path of a GGUF says, by custom: [FOLDER/]MODEL-QUANT[-00001-of-00003].gguf */
#ifndef TENON_HUB_GGUF_NAME_H
#define TENON_HUB_GGUF_NAME_H

#include "hub/text.h"

typedef struct tn__hub_gguf_name {
    const char *path;
    size_t stem_length;  /* up to the part's number, or to ".gguf" */
    unsigned part;       /* from 1 */
    unsigned part_count; /* 0 if the file is not split */
    bool is_model;       /* not a projector or an importance matrix */
    char quant[32];      /* the last word that names a type, in capitals; may be empty */
} tn__hub_gguf_name;

/* False if `path` is not that of a GGUF. */
bool tn__hub_gguf_name_parse(const char *path, tn__hub_gguf_name *name);

/* The path of a part, counted from 1, in a buffer of PATH_MAX bytes. A file that is not split is its own part 1. */
void tn__hub_gguf_name_part(const tn__hub_gguf_name *name, unsigned part, char *path);

/* A type must be the file's type. Other text, such as "UD-Q4_K_XL" or "8B", must be whole words of the path. */
bool tn__hub_gguf_name_matches(const tn__hub_gguf_name *name, const char *quant);

/* The type's place in the order of preference: lower is better. */
size_t tn__hub_gguf_name_rank(const tn__hub_gguf_name *name);

#endif
