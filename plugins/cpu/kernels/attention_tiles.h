/* The products of attention, for a tile of queries and some entries of one chunk. An element's sum runs in the same
 * order whatever the tile, and however the entries are cut. */
#ifndef TENON_CPU_ATTENTION_TILES_H
#define TENON_CPU_ATTENTION_TILES_H

#include "cache.h"

enum { CHUNK = 256, BLOCKS = CHUNK / BLOCK, TILE = 6 };

typedef struct tn__tile {
    const uint8_t *const *blocks; /* of the chunk's keys or values */
    const uint8_t *const *ahead;  /* as many others, of which as many bytes are fetched meanwhile */
    size_t first, end;            /* entries of the chunk */
    size_t size;                  /* of a head */
    const float *from;
    float *to;
} tn__tile;

typedef void (*tn__tile_fn)(const tn__tile *tile);

/* By the number of queries, less one. Queries are [size][TILE], sums rows of padded(size), and scores rows of
 * CHUNK. */
typedef struct tn__tile_kernels {
    tn__tile_fn score[TILE];        /* from queries to the scores of the blocks that hold the entries */
    tn__tile_fn weigh[TILE];        /* from weights, adding to the sums */
    tn__tile_fn weigh_across[TILE]; /* the same for values in the layout of keys, but setting the sums */
} tn__tile_kernels;

/* Those of F32 for a block type. */
const tn__tile_kernels *tn__tile_kernels_for(tn_type type);

static inline size_t padded(size_t size) {
    return (size + BLOCK - 1) / BLOCK * BLOCK;
}

static inline size_t least(size_t a, size_t b) {
    return a < b ? a : b;
}

#endif
