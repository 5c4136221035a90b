/* What kernels/dialect.h gives, in GLSL. Memory is reached by its address, so no buffer is bound but the launch's
 * own block, which translate.cmake declares. A variant is compiled with TEAMS, HALVES, DOTS or MATRICES defined. */

#extension GL_EXT_buffer_reference : require
#extension GL_EXT_control_flow_attributes : require
#extension GL_EXT_scalar_block_layout : require
#extension GL_EXT_shader_16bit_storage : require
#extension GL_EXT_shader_8bit_storage : require
#extension GL_EXT_shader_explicit_arithmetic_types_int64 : require
#if defined(TEAMS) || defined(MATRICES)
#extension GL_KHR_shader_subgroup_shuffle : require
#endif
#if defined(HALVES) || defined(MATRICES)
#extension GL_EXT_shader_explicit_arithmetic_types_float16 : require
#endif
#ifdef DOTS
#extension GL_EXT_spirv_intrinsics : require
#endif
#ifdef MATRICES
#extension GL_KHR_cooperative_matrix : require
#extension GL_KHR_memory_scope_semantics : require
#endif

#define SHADER
#define FUNCTION
#define SHARED shared
#define BEGIN
#define OUT out
#define INOUT inout
#define PRECISE precise
#define UNROLL [[unroll]]
#define ROLLED [[dont_unroll]]
#define BARRIER() barrier()
#define INCREMENT(counter) atomicAdd(counter, 1u)

#define unsigned uint
#define ulong uint64_t
#define float4 vec4
#define uint4 uvec4
#define address uint64_t
#define pointer uint64_t

/* A launch may be cut into ranges of its groups. */
layout(push_constant) uniform range_block {
    uint first_group, group_count;
} range;

#define THREAD gl_LocalInvocationID.x
#define GROUP (gl_WorkGroupID.x + range.first_group)
#define GROUP_COUNT range.group_count

#define FIXED(name, value) fixed_##name

#define CELL(name, type, bytes)                                                                                    \
    layout(buffer_reference, std430, buffer_reference_align = bytes) buffer name##_cell {                          \
        type value;                                                                                                \
    };                                                                                                             \
    const uint name##_bytes = bytes;
CELL(uchar, uint8_t, 1)
CELL(ushort, uint16_t, 2)
CELL(float, float, 4)
CELL(int, int, 4)
CELL(uint, uint, 4)
CELL(uint64_t, uint64_t, 8)
CELL(vec2, vec2, 8)
CELL(vec4, vec4, 16)
CELL(uvec4, uvec4, 16)

#define ADDRESS(place) launch.places[place]
#define AS_ADDRESS(base) (base)
#define ELEMENT_OF(type, base, index) type##_cell((base) + uint64_t(index) * type##_bytes).value
#define ELEMENT(type, base, index) ELEMENT_OF(type, base, index)
#define QUAD(array, index) vec4(array[index], array[(index) + 1], array[(index) + 2], array[(index) + 3])

/* Drivers compile large tables of constants badly, so these are in memory. */
#define CODEBOOK(name, index) load16(ADDRESS(GPU_CONTROL) + 2 * (GPU_CODEBOOK_##name + (index)))

uint load8(address at) {
    return uint(uchar_cell(at).value);
}

uint load16(address at) {
    return uint(ushort_cell(at).value);
}

void store8(address at, uint bits) {
    uchar_cell(at).value = uint8_t(bits);
}

void store16(address at, uint bits) {
    ushort_cell(at).value = uint16_t(bits);
}

#ifdef TEAMS
#define TEAM fixed_TEAM
#define PARTS 32 /* for the smallest team */
#define FROM_TEAMMATE(value, distance) subgroupShuffleXor(value, distance)
#else
#define TEAM 1
#define PARTS 128
#define FROM_TEAMMATE(value, distance) (value)
#endif

/* For matvec.cl. */
#define ACCUMULATE accumulate
