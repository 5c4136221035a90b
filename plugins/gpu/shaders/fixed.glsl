/* The specialisation constants. Their values here only make the shaders valid as they stand. */

layout(constant_id = FIXED_TEAM) const uint fixed_TEAM = 32;
layout(constant_id = FIXED_TYPE) const uint fixed_TYPE = GPU_F16;
layout(constant_id = FIXED_VALUE_TYPE) const uint fixed_VALUE_TYPE = GPU_F16;
layout(constant_id = FIXED_APART) const uint fixed_APART = 0;
layout(constant_id = FIXED_ENCODES) const uint fixed_ENCODES = 1;
#ifdef MATRICES
layout(constant_id = FIXED_SUBGROUP) const uint fixed_SUBGROUP = 32;
layout(constant_id = FIXED_MATRIX_ROWS) const uint fixed_MATRIX_ROWS = 16;
layout(constant_id = FIXED_MATRIX_COLUMNS) const uint fixed_MATRIX_COLUMNS = 16;
layout(constant_id = FIXED_MATRIX_DEPTH) const uint fixed_MATRIX_DEPTH = 16;
layout(constant_id = FIXED_ROLLS) const uint fixed_ROLLS = 0;
layout(constant_id = FIXED_TILE_TOKENS) const uint fixed_TILE_TOKENS = 64;
layout(constant_id = FIXED_SUBGROUPS_ACROSS) const uint fixed_SUBGROUPS_ACROSS = 4;
layout(constant_id = FIXED_PADDING) const uint fixed_PADDING = 1;
layout(constant_id = FIXED_KEY_SIZE) const uint fixed_KEY_SIZE = 64;
layout(constant_id = FIXED_VALUE_SIZE) const uint fixed_VALUE_SIZE = 64;
layout(constant_id = FIXED_WIDEST_SIZE) const uint fixed_WIDEST_SIZE = 64;
#endif
