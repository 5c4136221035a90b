/* Element types. A row of a tensor is a whole number of blocks, stored little-endian as GGUF stores them. */
#ifndef TENON_TYPES_H
#define TENON_TYPES_H

#include <stddef.h>
#include <stdint.h>

/* X(name, permanent number, elements in a block, bytes in a block). Numbers below 256 are GGUF's own. The others
 * never appear in a file: their blocks carry a scale that files keep in a tensor of its own. */
#define TN_WEIGHT_TYPES(X)                                                                                         \
    X(F32, 0, 1, 4)                                                                                                \
    X(F16, 1, 1, 2)                                                                                                \
    X(Q4_0, 2, 32, 18)                                                                                             \
    X(Q4_1, 3, 32, 20)                                                                                             \
    X(Q5_0, 6, 32, 22)                                                                                             \
    X(Q5_1, 7, 32, 24)                                                                                             \
    X(Q8_0, 8, 32, 34)                                                                                             \
    X(Q2_K, 10, 256, 84)                                                                                           \
    X(Q3_K, 11, 256, 110)                                                                                          \
    X(Q4_K, 12, 256, 144)                                                                                          \
    X(Q5_K, 13, 256, 176)                                                                                          \
    X(Q6_K, 14, 256, 210)                                                                                          \
    X(IQ2_XXS, 16, 256, 66)                                                                                        \
    X(IQ2_XS, 17, 256, 74)                                                                                         \
    X(IQ3_XXS, 18, 256, 98)                                                                                        \
    X(IQ1_S, 19, 256, 50)                                                                                          \
    X(IQ4_NL, 20, 32, 18)                                                                                          \
    X(IQ3_S, 21, 256, 110)                                                                                         \
    X(IQ2_S, 22, 256, 82)                                                                                          \
    X(IQ4_XS, 23, 256, 136)                                                                                        \
    X(IQ1_M, 29, 256, 56)                                                                                          \
    X(BF16, 30, 1, 2)                                                                                              \
    X(TQ1_0, 34, 256, 54)                                                                                          \
    X(TQ2_0, 35, 256, 66)                                                                                          \
    X(MXFP4, 39, 32, 17)                                                                                           \
    X(NVFP4, 40, 64, 36)                                                                                           \
    X(Q1_0, 41, 128, 18)                                                                                           \
    X(Q2_0, 42, 64, 18)                                                                                            \
    X(F8_E4M3, 43, 1, 1)                                                                                           \
    X(F8_SCALED, 256, 32, 36)                                                                                      \
    X(NVFP4_SCALED, 257, 64, 40)

#define TN_TYPES(X)                                                                                                \
    TN_WEIGHT_TYPES(X)                                                                                             \
    X(I8, 24, 1, 1)                                                                                                \
    X(I16, 25, 1, 2)                                                                                               \
    X(I32, 26, 1, 4)                                                                                               \
    X(I64, 27, 1, 8)                                                                                               \
    X(F64, 28, 1, 8)

typedef uint32_t tn_type;
enum {
#define TN_TYPE_NUMBER(name, number, block_length, block_bytes) TN_TYPE_##name = (number),
    TN_TYPES(TN_TYPE_NUMBER)
#undef TN_TYPE_NUMBER
};

/* Types, ops and attributes from here up belong to vendors, and are never assigned by Tenon. */
#define TN_VENDOR_FIRST 0x40000000u

typedef struct tn_type_info {
    const char *name; /* NULL for a type that these headers do not know */
    uint32_t block_length;
    uint32_t block_bytes;
} tn_type_info;

/* Kernels count on both of these folding to constants, also in functions too large for the compiler to inline into.
 */
#define TN_FOLDED static inline __attribute__((always_inline))

TN_FOLDED tn_type_info tn_type_describe(tn_type type) {
    tn_type_info info = {NULL, 1, 0};
    switch (type) {
#define TN_TYPE_CASE(type_name, number, length, bytes)                                                             \
    case (number):                                                                                                 \
        info.name = #type_name, info.block_length = (length), info.block_bytes = (bytes);                          \
        break;
        TN_TYPES(TN_TYPE_CASE)
#undef TN_TYPE_CASE
    default:
        break;
    }
    return info;
}

/* The bytes that `count` elements take; `count` is a multiple of the block length. */
TN_FOLDED uint64_t tn_type_bytes(tn_type type, uint64_t count) {
    tn_type_info info = tn_type_describe(type);
    return count / info.block_length * info.block_bytes;
}

static inline int tn_type_is_integer(tn_type type) {
    return type == TN_TYPE_I8 || type == TN_TYPE_I16 || type == TN_TYPE_I32 || type == TN_TYPE_I64;
}

#define TN_MAX_RANK 4

#endif
