/* How a group fetches a tile's inputs, a quarter to a stage, and multiplies by them: on Hopper with the copy engine
 * and wgmma, and elsewhere with cp.async and mma.
 *
 * A stage is [token][8 chunks of 16 bytes], with chunk c of token n at c ^ n % 8. Chunks 2s and 2s + 1 are step s.
 */
#ifndef TENON_CUDA_STAGES_H
#define TENON_CUDA_STAGES_H

#include "units.h"

#ifdef __CUDA_ARCH_FEAT_SM90_ALL
#define IS_HOPPER 1
#else
#define IS_HOPPER 0
#endif

/* The head of shared memory begins with two barriers for each stage: it has been filled, and it has been used. */
enum { MOST_STAGES = 8, BARRIER_BYTES = 16 * MOST_STAGES };

/* There are four stages, or eight if `doubled` is 1. */
struct stages {
    const uchar *quarters;
    uint span_count, doubled;
    bool fetches;
};

FUNCTION uint barrier_of(const stages &self, uint span, uint quarter, bool is_used) {
    return shared_address(shared_memory) + (span & self.doubled) * 64 + 16 * quarter + 8 * is_used;
}

template <uint TOKENS> FUNCTION uint address_of(const stages &self, uint span, uint quarter) {
    return shared_address(shared_memory) + TILE_HEAD_BYTES + ((span & self.doubled) * 4 + quarter) * TOKENS * 128;
}

FUNCTION void await_stage(const stages &self, uint span, uint quarter, bool is_used) {
    asm volatile("{ .reg .pred passed; again:\n"
#if IS_HOPPER
                 "mbarrier.try_wait.parity.shared.b64 passed, [%0], %1;\n"
#else
                 "mbarrier.test_wait.parity.shared.b64 passed, [%0], %1;\n"
#endif
                 "@!passed bra again; }" ::"r"(barrier_of(self, span, quarter, is_used)),
                 "r"(span >> self.doubled & 1)
                 : "memory");
}

/* A barrier of the whole group must follow. */
FUNCTION void create_stages(uint warp) {
    static_assert(MOST_STAGES == TILE_WARPS, "a warp makes the barriers of a stage");
    if (LANE == 0)
        asm volatile("mbarrier.init.shared.b64 [%0], %1;\nmbarrier.init.shared.b64 [%0 + 8], %2;" ::"r"(
                         shared_address(shared_memory) + 16 * warp),
                     "r"(IS_HOPPER ? 1u : TILE_THREADS), "r"((uint)TILE_WARPS)
                     : "memory");
#if IS_HOPPER
    asm volatile("fence.proxy.async.shared::cta;" ::: "memory");
#endif
}

/* Fills the stage of a quarter, once all have used what it holds. */
template <uint TOKENS> FUNCTION void fetch_quarter(const stages &self, uint span, uint quarter) {
    constexpr uint bytes = TOKENS * 128;
    if (!self.fetches || span >= self.span_count)
        return;
    if (span > self.doubled)
        await_stage(self, span - 1 - self.doubled, quarter, true);
    uint to = address_of<TOKENS>(self, span, quarter), filled = barrier_of(self, span, quarter, false);
    const uchar *from = self.quarters + (ulong)span * 4 * bytes + quarter * bytes;
#if IS_HOPPER
    asm volatile(
        "{ .reg .pred elected; elect.sync _|elected, -1;\n"
        "@elected mbarrier.arrive.expect_tx.shared.b64 _, [%2], %3;\n"
        "@elected cp.async.bulk.shared::cluster.global.mbarrier::complete_tx::bytes [%0], [%1], %3, [%2]; }" ::"r"(
            to),
        "l"(from), "r"(filled), "n"(bytes)
        : "memory");
#else
    UNROLL for (uint at = 0; at < bytes; at += 16 * TILE_THREADS) {
        copy_16(to + at + 16 * THREAD, from + at + 16 * THREAD);
    }
    asm volatile("cp.async.mbarrier.arrive.noinc.shared.b64 [%0];" ::"r"(filled) : "memory");
#endif
}

/* A stage is filled again two quarters after its use, so that a warp rarely waits for the others. */
template <uint TOKENS>
FUNCTION stages open_stages(const uchar *quarters, uint span_count, uint doubled, uint warp) {
    stages self = {quarters, span_count, doubled, !IS_HOPPER || warp == 0};
    ROLLED for (uint n = 0; n < 2 + 4 * doubled; n++) {
        fetch_quarter<TOKENS>(self, n / 4, n % 4);
    }
    return self;
}

#if IS_HOPPER

#define SUMS_8(n)                                                                                                  \
    "+f"(sums[n][0]), "+f"(sums[n][1]), "+f"(sums[n][2]), "+f"(sums[n][3]), "+f"(sums[n + 1][0]),                  \
        "+f"(sums[n + 1][1]), "+f"(sums[n + 1][2]), "+f"(sums[n + 1][3])
#define SUMS_32 SUMS_8(0), SUMS_8(2)
#define SUMS_64 SUMS_32, SUMS_8(4), SUMS_8(6)
#define SUMS_128 SUMS_64, SUMS_8(8), SUMS_8(10), SUMS_8(12), SUMS_8(14)
#define NAMES_32 "%0, %1, %2, %3, %4, %5, %6, %7, %8, %9, %10, %11, %12, %13, %14, %15"
#define NAMES_64 NAMES_32 ", %16, %17, %18, %19, %20, %21, %22, %23, %24, %25, %26, %27, %28, %29, %30, %31"
#define NAMES_128                                                                                                  \
    NAMES_64 ", %32, %33, %34, %35, %36, %37, %38, %39, %40, %41, %42, %43, %44, %45, %46, %47, %48, %49, %50, "   \
             "%51, %52, %53, %54, %55, %56, %57, %58, %59, %60, %61, %62, %63"
#define OPERANDS_32 "{%16, %17, %18, %19}, %20"
#define OPERANDS_64 "{%32, %33, %34, %35}, %36"
#define OPERANDS_128 "{%64, %65, %66, %67}, %68"
#define WGMMA(n, type)                                                                                             \
    asm volatile("wgmma.mma_async.sync.aligned.m64n" #n "k16.f32." type "." type " {" NAMES_##n "}, " OPERANDS_##n \
                 ", 1, 1, 1, 0;"                                                                                   \
                 : SUMS_##n                                                                                        \
                 : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "l"(descriptor))
#define WGMMA_IF(n)                                                                                                \
    if constexpr (TOKENS == n && BRAIN)                                                                            \
        WGMMA(n, "bf16");                                                                                          \
    else if constexpr (TOKENS == n)                                                                                \
    WGMMA(n, "f16")

template <uint TOKENS, bool BRAIN>
FUNCTION void multiply_step(float (&sums)[TOKENS / 8][4], const uint (&a)[4], uint sixteenths) {
    /* Rows of 128 bytes that are swizzled, in groups of eight. Addresses and lengths count 16 bytes. */
    ulong descriptor = 1ul << 62 | 64ul << 32 | sixteenths;
    WGMMA_IF(32);
    WGMMA_IF(64);
    WGMMA_IF(128);
}

/* When it returns, the quarter before this one is done with. */
template <uint TOKENS, bool BRAIN>
FUNCTION void multiply_quarter(float (&sums)[TOKENS / 8][4], uint (&a)[4][4], uint stage) {
    UNROLL for (uint n = 0; n < 16; n++) {
        asm volatile("" : "+r"(a[n / 4][n % 4]));
    }
    asm volatile("wgmma.fence.sync.aligned;" ::: "memory");
    UNROLL for (uint step = 0; step < 4; step++) {
        multiply_step<TOKENS, BRAIN>(sums, a[step], stage / 16 % 0x4000 + 2 * step);
    }
    asm volatile("wgmma.commit_group.sync.aligned;\nwgmma.wait_group.sync.aligned 1;" ::: "memory");
}

template <uint TOKENS> FUNCTION void await_sums(float (&sums)[TOKENS / 8][4]) {
    asm volatile("wgmma.wait_group.sync.aligned 0;" ::: "memory");
    UNROLL for (uint n = 0; n < TOKENS / 2; n++) {
        asm volatile("" : "+f"(sums[n / 4][n % 4])::"memory");
    }
}

#else

template <uint TOKENS, bool BRAIN>
FUNCTION void multiply_quarter(float (&sums)[TOKENS / 8][4], uint (&a)[4][4], uint stage) {
    UNROLL for (uint half = 0; half < 2; half++) {
        uint row = stage + LANE % 8 * 128 + ((4 * half + LANE / 8) ^ LANE % 8) * 16;
        UNROLL for (uint n = 0; n < TOKENS / 8; n++) {
            uint4 b = load_matrices(row + n * 1024);
            multiply<BRAIN>(sums[n], a[2 * half], b.x, b.y);
            multiply<BRAIN>(sums[n], a[2 * half + 1], b.z, b.w);
        }
    }
}

template <uint TOKENS> FUNCTION void await_sums(float (&)[TOKENS / 8][4]) {
}

#endif

template <uint TOKENS, bool BRAIN>
FUNCTION void use_quarter(const stages &self, uint span, uint quarter, float (&sums)[TOKENS / 8][4],
                          uint (&a)[4][4]) {
    await_stage(self, span, quarter, false);
    multiply_quarter<TOKENS, BRAIN>(sums, a, address_of<TOKENS>(self, span, quarter));
    if ((span || quarter) && LANE == 0)
        asm volatile("{ .reg .b64 state; mbarrier.arrive.shared.b64 state, [%0]; }" ::"r"(
                         barrier_of(self, span - !quarter, (quarter + 3) % 4, true))
                     : "memory");
    fetch_quarter<TOKENS>(self, span + self.doubled + quarter / 2, (quarter + 2) % 4);
}

#endif
