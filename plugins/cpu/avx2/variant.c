#include "variant.h"

#include <cpuid.h>

#include "avx2/panel.h"

tn_status tn__check_processor(tn_error *error) {
    unsigned eax = 0, ebx = 0, ecx = 0, edx = 0, basic = 0, extended = 0;
    __get_cpuid(1, &eax, &ebx, &basic, &edx);
    __get_cpuid_count(7, 0, &eax, &extended, &ecx, &edx);
    const char *missing = !(extended & bit_AVX2) ? "AVX2"
                          : !(basic & bit_FMA)   ? "FMA"
                          : !(basic & bit_F16C)  ? "F16C"
                                                 : NULL;
    if (missing)
        return TN_FAIL(error, TN_ERROR_UNSUPPORTED, "it needs %s, which this processor lacks", missing);
    /* Bits 1 and 2 of XCR0 say that the system saves the vector registers. */
    eax = 0;
    if (basic & bit_OSXSAVE)
        __asm__ volatile("xgetbv" : "=a"(eax), "=d"(edx) : "c"(0));
    if ((eax & 6) != 6)
        return TN_FAIL(error, TN_ERROR_UNSUPPORTED, "it needs AVX, which the operating system has not enabled");
    return TN_OK;
}

const tn__matmul_kernel *tn__packed_matmul(tn_type type) {
    switch (type) {
#define KERNEL_CASE(name)                                                                                          \
    case TN_TYPE_##name:                                                                                           \
        return &tn__matmul_##name;
        FLOAT_TYPES(KERNEL_CASE)
        INT8_TYPES(KERNEL_CASE)
    default:
        return NULL;
    }
}
