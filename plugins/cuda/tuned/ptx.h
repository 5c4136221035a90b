/* The instructions that CUDA's C has no words for. A `pair` is two 16-bit floats, the first in the low half. */
#ifndef TENON_CUDA_PTX_H
#define TENON_CUDA_PTX_H

#include "shapes.h"

#define LANE (THREAD % 32)
#define WARP (THREAD / 32)

/* A kernel that leaves registers for so many of its groups on a multiprocessor. */
#define KERNEL_FOR(groups, name, threads, type)                                                                    \
    extern "C" __global__ void __launch_bounds__(threads, groups)                                                  \
        name(UNCOPIED place_addresses places, UNCOPIED type arguments)

extern __shared__ __align__(1024) uchar shared_memory[];

FUNCTION uint shared_address(const void *at) {
    return (uint)__cvta_generic_to_shared(at);
}

/* Tells the compiler that all lanes have the same value, which then takes none of their registers. */
FUNCTION uint uniform(uint value) {
    return __shfl_sync(~0u, value, 0);
}

FUNCTION void prefetch(const void *at) {
    asm volatile("prefetch.global.L2 [%0];" ::"l"(at));
}

/* It takes no cache hint: with one, ptxas 13.0 may make an illegal instruction of it for Hopper. */
FUNCTION void copy_16(uint to, const void *from) {
    asm volatile("cp.async.cg.shared.global [%0], [%1], 16;" ::"r"(to), "l"(from) : "memory");
}

FUNCTION void copy_16_or_zeros(uint to, const void *from, bool reads) {
    asm volatile("cp.async.cg.shared.global [%0], [%1], 16, %2;" ::"r"(to), "l"(from), "r"(reads ? 16 : 0)
                 : "memory");
}

FUNCTION void commit_copies() {
    asm volatile("cp.async.commit_group;" ::: "memory");
}

template <int PENDING> FUNCTION void await_copies() {
    asm volatile("cp.async.wait_group %0;" ::"n"(PENDING) : "memory");
}

template <bool BRAIN = false> FUNCTION uint make_pair(float first, float second) {
    uint pair;
    if (BRAIN)
        asm("cvt.rn.bf16x2.f32 %0, %1, %2;" : "=r"(pair) : "f"(second), "f"(first));
    else
        asm("cvt.rn.f16x2.f32 %0, %1, %2;" : "=r"(pair) : "f"(second), "f"(first));
    return pair;
}

FUNCTION uint make_pair(bool brain, float first, float second) {
    return brain ? make_pair<true>(first, second) : make_pair<false>(first, second);
}

FUNCTION uint pair_fma(uint a, uint b, uint c) {
    asm("fma.rn.f16x2 %0, %0, %1, %2;" : "+r"(a) : "r"(b), "r"(c));
    return a;
}

FUNCTION uint pair_subtract(uint a, uint b) {
    asm("sub.rn.f16x2 %0, %0, %1;" : "+r"(a) : "r"(b));
    return a;
}

FUNCTION uint pair_multiply(uint a, uint b) {
    asm("mul.rn.f16x2 %0, %0, %1;" : "+r"(a) : "r"(b));
    return a;
}

FUNCTION uint brain_pair_multiply(uint a, uint b) {
    asm("fma.rn.bf16x2 %0, %0, %1, %2;" : "+r"(a) : "r"(b), "r"(0x80008000u));
    return a;
}

/* (bits & mask) | rest, which the compiler would make two instructions if both were constants. */
FUNCTION uint insert_bits(uint bits, uint mask, uint rest) {
    asm("lop3.b32 %0, %0, %1, %2, 0xea;" : "+r"(bits) : "r"(mask), "r"(rest));
    return bits;
}

/* sums[16][8] += a[16][16] x b[16][8]. Lane 4g + t holds, of `a`, pairs at rows g, g + 8, g, g + 8 and columns 2t,
 * 2t, 2t + 8, 2t + 8; of b, the pairs from rows 2t and 2t + 8 of column g; of the sums, columns 2t and 2t + 1 of
 * row g and then of row g + 8. */
template <bool BRAIN = false> FUNCTION void multiply(float (&sums)[4], const uint (&a)[4], uint b0, uint b1) {
#define MMA(type)                                                                                                  \
    asm("mma.sync.aligned.m16n8k16.row.col.f32." type "." type ".f32 {%0, %1, %2, %3}, {%4, %5, %6, %7}, "         \
        "{%8, %9}, {%0, %1, %2, %3};"                                                                              \
        : "+f"(sums[0]), "+f"(sums[1]), "+f"(sums[2]), "+f"(sums[3])                                               \
        : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b0), "r"(b1))
    if (BRAIN)
        MMA("bf16");
    else
        MMA("f16");
}

/* Four matrices of 8 x 8. Lane 8m + r names row r of matrix m, and lane 4g + t gets pair t of each row g. */
template <bool TRANSPOSED = false> FUNCTION uint4 load_matrices(uint row) {
    uint4 found;
#define LDMATRIX(form)                                                                                             \
    asm volatile("ldmatrix.sync.aligned.m8n8.x4" form ".shared.b16 {%0, %1, %2, %3}, [%4];"                        \
                 : "=r"(found.x), "=r"(found.y), "=r"(found.z), "=r"(found.w)                                      \
                 : "r"(row)                                                                                        \
                 : "memory")
    if (TRANSPOSED)
        LDMATRIX(".trans");
    else
        LDMATRIX("");
    return found;
}

FUNCTION uint transpose(uint pair) {
    asm("movmatrix.sync.aligned.m8n8.trans.b16 %0, %0;" : "+r"(pair));
    return pair;
}

FUNCTION float power_of_two(float exponent) {
    asm("ex2.approx.ftz.f32 %0, %0;" : "+f"(exponent));
    return exponent;
}

FUNCTION float warp_sum(float value) {
    UNROLL for (int distance = 16; distance; distance /= 2) {
        value += __shfl_xor_sync(~0u, value, distance);
    }
    return value;
}

/* All of a group call it once their results are written. It is true in the last of `count` groups to do so, which
 * may then read what the others wrote, past L1. */
FUNCTION bool is_last_to_finish(PLACES, uint counter, uint count) {
    uint *finished = PLACE(uint, GPU_CONTROL) + GPU_MOST_SYMBOLS + counter, before = 0;
    BARRIER();
    if (THREAD == 0)
        asm volatile("atom.acq_rel.gpu.global.inc.u32 %0, [%1], %2;"
                     : "=r"(before)
                     : "l"(finished), "r"(count - 1)
                     : "memory");
    return __syncthreads_or(THREAD == 0 && before == count - 1);
}

#endif
