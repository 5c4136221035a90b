/* The lowering for the tuned shaders. A claim emits launches for the node at `index` and those that it fuses, and
 * tells how many nodes that was; 0 leaves the node to the portable kernels. */
#ifndef TENON_GPU_SHADERS_TUNING_H
#define TENON_GPU_SHADERS_TUNING_H

#include "../lower.h"
#include "shapes.h"

uint32_t tn__claim_products(tn_gpu_lowering *lowering, uint32_t index);

static inline bool tn__has_units(uint32_t type) {
#define IS_UNIT_TYPE(name) type == GPU_##name ||
    return UNIT_TYPES(IS_UNIT_TYPE) false;
}

static inline void tn__fix_matrices(const tn_gpu_shading *shading, tn_gpu_dispatch *dispatch) {
    dispatch->constants[FIXED_SUBGROUP] = shading->subgroup;
    dispatch->constants[FIXED_MATRIX_ROWS] = shading->matrix_rows;
    dispatch->constants[FIXED_MATRIX_COLUMNS] = shading->matrix_columns;
    dispatch->constants[FIXED_MATRIX_DEPTH] = shading->matrix_depth;
    dispatch->constants[FIXED_ROLLS] = shading->emulates_matrices;
}

#endif
