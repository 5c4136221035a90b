/* What the tuned shaders and their lowering agree on. */
#ifndef TENON_GPU_SHAPES_H
#define TENON_GPU_SHAPES_H

/* The types that units.glsl reads. */
#define UNIT_TYPES(X) X(Q4_0) X(Q4_1) X(Q5_0) X(Q5_1) X(Q8_0) X(Q4_K) X(Q5_K) X(Q6_K) X(IQ4_NL) X(MXFP4)

/* pack.glsl: an item is GPU_THREADS bytes of a row, which `pack_rows` writes with its blocks apart. */
typedef struct pack_arguments {
    unsigned type, rows, depth;
} pack_arguments;

/* prepare.glsl norms the rows of a product's input if it has gains, and rounds them. A row keeps its 4 * depth
 * bytes, and begins with one of these:
 *
 *   bytes    depth signed bytes; for each run of 16, its scale and its sum, as floats
 *   halves   depth F16s; the float that restores their size
 *
 * An item is GPU_THREADS runs of bytes, or a row of halves. */
enum { PREPARE_X = 1, PREPARE_GAINS /* ? */, PREPARE_RESULT };
enum { RUN = 16 };
typedef struct prepare_arguments {
    gpu_count tokens;
    unsigned rows_each, depth;
    float epsilon;
} prepare_arguments;

/* multiply_plain.glsl and multiply_matrices.glsl: a group multiplies TILE_ROWS rows, half from each weight if it is
 * gated. */
enum { TILE_THREADS = 256, TILE_ROWS = 128, TILE_SLICE = 64, PLAIN_TILE_TOKENS = 64 };

/* attend_few.glsl: the entries that a thread has asked for at once. */
enum { FEW_IN_FLIGHT = 4 };

/* attend_matrices.glsl: a group takes so many queries over so many entries at a time. */
enum { FLASH_QUERIES = 64, FLASH_ENTRIES = 32, FLASH_MOST_SIZE = 256 };

#endif
