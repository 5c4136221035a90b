/* Cooperative matrices of the shape that the device offers: F16 operands, and F32 sums. */

#define ROWS fixed_MATRIX_ROWS
#define COLUMNS fixed_MATRIX_COLUMNS
#define DEPTH fixed_MATRIX_DEPTH
#define LEFT coopmat<float16_t, gl_ScopeSubgroup, ROWS, DEPTH, gl_MatrixUseA>
#define RIGHT coopmat<float16_t, gl_ScopeSubgroup, DEPTH, COLUMNS, gl_MatrixUseB>
#define SUMS coopmat<float, gl_ScopeSubgroup, ROWS, COLUMNS, gl_MatrixUseAccumulator>
#define BY_ROWS gl_CooperativeMatrixLayoutRowMajor
#define BY_COLUMNS gl_CooperativeMatrixLayoutColumnMajor
#define LANE gl_SubgroupInvocationID

/* The end of a loop. Adding a zero that the compiler cannot know keeps the loop from being unrolled. */
#define END(count) ((count) + (fixed_ROLLS != 0 ? GROUP_COUNT >> 31 : 0))
