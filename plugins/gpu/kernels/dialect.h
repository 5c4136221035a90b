/* The C that kernels are written in, which compiles as OpenCL C 1.2, CUDA and HIP, and with shaders/dialect.glsl as
 * GLSL. For the sake of GLSL, portable code has no pointers but those below, writes conversions as float(x), has
 * only booleans as conditions, gives an initialiser all its elements, and marks the arrays that a function writes.
 * A function that takes a SHARED array has it first, under the same name.
 *
 * A kernel opens with BEGIN. Its groups stride over its items of work, since the grid is fixed when it is recorded
 * and the counts are known only when it runs. In C a multiply and an add fuse only in fma(). */

#if defined(__OPENCL_VERSION__) || defined(__OPENCL_C_VERSION__)

#pragma OPENCL FP_CONTRACT OFF

#define GLOBAL __global
#define LOCAL __local
#define TN_CODEBOOK __constant
#define SHARED __local __attribute__((aligned(16)))
#define FUNCTION static inline __attribute__((always_inline))
#define THREAD ((uint)get_local_id(0))
#define GROUP ((uint)get_group_id(0))
#define GROUP_COUNT ((uint)get_num_groups(0))
#define BARRIER() barrier(CLK_LOCAL_MEM_FENCE)

typedef struct place_offsets {
    ulong of[16];
} place_offsets;

#define EACH_PLACE(X) X(0) X(1) X(2) X(3) X(4) X(5) X(6) X(7) X(8) X(9) X(10) X(11) X(12) X(13) X(14) X(15)
#define PLACE_PARAMETER(index) GLOBAL uchar *buffer_##index,
#define PLACE_ADDRESS(index) buffer_##index + offsets.of[index],
#define KERNEL(name, threads, type)                                                                                \
    __kernel __attribute__((reqd_work_group_size(threads, 1, 1))) void name(                                       \
        EACH_PLACE(PLACE_PARAMETER) place_offsets offsets, type arguments)
#define BEGIN GLOBAL uchar *const places[16] = {EACH_PLACE(PLACE_ADDRESS)}
#define PLACE(type, index) ((GLOBAL type *)places[index])
#define PLACES GLOBAL uchar *const *places /* as a parameter */
#define INCREMENT(counter) atomic_inc(&(counter))

FUNCTION float half_to_float(uint bits) {
    ushort narrow = (ushort)bits;
    return vload_half(0, (const half *)&narrow);
}

FUNCTION ushort float_to_half(float value) {
    ushort narrow;
    vstore_half_rte(value, 0, (half *)&narrow);
    return narrow;
}

/* Threads that can exchange values without local memory. */
#define TEAM 1
#define FROM_TEAMMATE(value, distance) (value)

#else

typedef unsigned char uchar;
typedef unsigned short ushort;
typedef unsigned int uint;
typedef unsigned long ulong;

#ifdef __HIP__
#include <hip/hip_runtime.h>
#pragma clang fp contract(off)
#endif

#define GLOBAL
#define LOCAL
#define TN_CODEBOOK static __device__ __attribute__((unused)) const
#define SHARED __shared__ __attribute__((aligned(16)))
#define FUNCTION static __device__ __forceinline__
#define THREAD ((uint)threadIdx.x)
#define GROUP ((uint)blockIdx.x)
#define GROUP_COUNT ((uint)gridDim.x)
#define BARRIER() __syncthreads()
#define as_float(bits) __uint_as_float(bits)
#define as_uint(value) __float_as_uint(value)

typedef struct place_addresses {
    uchar *of[16];
} place_addresses;

#define KERNEL(name, threads, type)                                                                                \
    extern "C" __global__ void __launch_bounds__(threads)                                                          \
        name(UNCOPIED place_addresses places, UNCOPIED type arguments)
#define PLACE(type, index) ((type *)places.of[index])
#define PLACES const place_addresses &places
#define INCREMENT(counter) atomicAdd(&(counter), 1u)

/* Half of a wave of 64 is a team too. */
#define TEAM 32

#ifdef __HIP__

#define UNCOPIED const
#define BEGIN (void)0
#define FROM_TEAMMATE(value, distance) __shfl_xor(value, distance, TEAM)

FUNCTION float half_to_float(uint bits) {
    return (float)__builtin_bit_cast(_Float16, (ushort)bits);
}

FUNCTION ushort float_to_half(float value) {
    return __builtin_bit_cast(ushort, (_Float16)value);
}

#else

/* From compute capability 9.0 a kernel may start while the one before it runs. Until it has waited it may read only
 * weights and counts, and it must wait even if it has nothing to do, or the next one would not wait either. */
FUNCTION void admit_next_kernel() {
#if __CUDA_ARCH__ >= 900
    asm volatile("griddepcontrol.launch_dependents;");
#endif
}

FUNCTION void await_last_kernel() {
#if __CUDA_ARCH__ >= 900
    asm volatile("griddepcontrol.wait;" ::: "memory");
#endif
}

#define UNCOPIED const __grid_constant__
#define BEGIN admit_next_kernel(), await_last_kernel()
#define FROM_TEAMMATE(value, distance) __shfl_xor_sync(~0u, value, distance)

FUNCTION float half_to_float(uint bits) {
    float value;
    asm("cvt.f32.f16 %0, %1;" : "=f"(value) : "h"((ushort)bits));
    return value;
}

FUNCTION ushort float_to_half(float value) {
    ushort narrow;
    asm("cvt.rn.f16.f32 %0, %1;" : "=h"(narrow) : "f"(value));
    return narrow;
}

#endif
#endif

#define UNROLL _Pragma("unroll")
#define ROLLED _Pragma("unroll 1")

#define OUT
#define INOUT
#define PRECISE /* on a variable whose arithmetic must be as written */

/* What a driver of shaders knows when it makes the pipeline. */
#define FIXED(name, value) (value)
#define CODEBOOK(name, index) ((uint)tn_##name##_codebook[index])

#ifndef __cplusplus /* which has these */
#define float(value) ((float)(value))
#define int(value) ((int)(value))
#define uint(value) ((uint)(value))
#define ulong(value) ((ulong)(value))
#endif

/* Only an address has arithmetic, which counts bytes. */
typedef const GLOBAL uchar *address;
typedef const GLOBAL void *pointer;
#define ADDRESS(place) PLACE(const uchar, place)
#define AS_ADDRESS(base) ((address)(base))
#define ELEMENT(type, base, index) ((GLOBAL type *)(base))[index]
#define QUAD(shared, index) (*(const LOCAL float4 *)((shared) + (index)))

FUNCTION uint load8(address at) {
    return *at;
}

FUNCTION uint load16(address at) {
    return ELEMENT(ushort, at, 0);
}

FUNCTION void store16(address at, uint bits) {
    ELEMENT(ushort, at, 0) = (ushort)bits;
}

/* Correctly rounded. */
FUNCTION float quotient(float dividend, float divisor) {
    return dividend / divisor;
}

/* Room for each team of a group of 128. */
#define PARTS (128 / TEAM)
