/* Whether this machine can run the variant's kernels. The build lists what they need in VARIANT_NEEDS. */
#include "variant.h"

#include <stdbool.h>

#define FEATURE __attribute__((unused)) static const feature

#if defined(__x86_64__)

#include <cpuid.h>

enum { EAX, EBX, ECX, EDX };

/* The bits of XCR0 that say that the system saves the registers of AVX, and those of AVX-512 too. */
enum { SAVES_AVX = 0x06, SAVES_AVX512 = 0xe6 };

typedef struct feature {
    const char *name;
    unsigned leaf, subleaf, word, mask, saved;
} feature;

FEATURE SSSE3 = {"SSSE3", 1, 0, ECX, bit_SSSE3, 0};
FEATURE SSE4_1 = {"SSE4.1", 1, 0, ECX, bit_SSE4_1, 0};
FEATURE FMA = {"FMA", 1, 0, ECX, bit_FMA, SAVES_AVX};
FEATURE F16C = {"F16C", 1, 0, ECX, bit_F16C, SAVES_AVX};
FEATURE AVX2 = {"AVX2", 7, 0, EBX, bit_AVX2, SAVES_AVX};
FEATURE AVXVNNI = {"AVX-VNNI", 7, 1, EAX, bit_AVXVNNI, SAVES_AVX};
FEATURE AVX512F = {"AVX-512F", 7, 0, EBX, bit_AVX512F, SAVES_AVX512};
FEATURE AVX512DQ = {"AVX-512DQ", 7, 0, EBX, bit_AVX512DQ, SAVES_AVX512};
FEATURE AVX512BW = {"AVX-512BW", 7, 0, EBX, bit_AVX512BW, SAVES_AVX512};
FEATURE AVX512VL = {"AVX-512VL", 7, 0, EBX, bit_AVX512VL, SAVES_AVX512};
FEATURE AVX512VNNI = {"AVX-512 VNNI", 7, 0, ECX, bit_AVX512VNNI, SAVES_AVX512};

/* A leaf or a subleaf that the processor lacks reads as zero. */
static bool is_present(const feature *wanted) {
    unsigned words[4] = {0};
    __get_cpuid_count(wanted->leaf, wanted->subleaf, &words[EAX], &words[EBX], &words[ECX], &words[EDX]);
    return words[wanted->word] & wanted->mask;
}

static bool is_enabled(const feature *wanted) {
    static const feature system_saves = {"OSXSAVE", 1, 0, ECX, bit_OSXSAVE, 0};
    unsigned low = 0, high = 0;
    if (is_present(&system_saves))
        __asm__ volatile("xgetbv" : "=a"(low), "=d"(high) : "c"(0));
    return (low & wanted->saved) == wanted->saved;
}

#else
#ifdef __APPLE__

#include <sys/sysctl.h>

/* macOS has these names from version 12. One that it does not know stands for a feature that is absent. */
typedef struct feature {
    const char *name, *setting;
} feature;

FEATURE NEON = {"NEON", "hw.optional.arm64"};
FEATURE DOTPROD = {"DotProd", "hw.optional.arm.FEAT_DotProd"};
FEATURE I8MM = {"I8MM", "hw.optional.arm.FEAT_I8MM"};

static bool is_present(const feature *wanted) {
    int value = 0;
    return sysctlbyname(wanted->setting, &value, &(size_t){sizeof value}, NULL, 0) == 0 && value;
}

#else

#include <sys/auxv.h>

/* Linux sets a bit only if the processor has the instructions, and it supports them itself. */
typedef struct feature {
    const char *name;
    unsigned long entry, mask;
} feature;

FEATURE NEON = {"NEON", AT_HWCAP, HWCAP_ASIMD};
FEATURE DOTPROD = {"DotProd", AT_HWCAP, HWCAP_ASIMDDP};
FEATURE I8MM = {"I8MM", AT_HWCAP2, HWCAP2_I8MM};

static bool is_present(const feature *wanted) {
    return getauxval(wanted->entry) & wanted->mask;
}

#endif

static bool is_enabled(const feature *wanted) {
    (void)wanted;
    return true;
}

#endif

tn_status tn__check_processor(tn_error *error) {
    const feature needs[] = {VARIANT_NEEDS};
    for (size_t i = 0; i < sizeof needs / sizeof *needs; i++) {
        if (!is_present(&needs[i]))
            return TN_FAIL(error, TN_ERROR_UNSUPPORTED, "it needs %s, which this processor lacks", needs[i].name);
        if (!is_enabled(&needs[i]))
            return TN_FAIL(error, TN_ERROR_UNSUPPORTED, "it needs %s, which the operating system has not enabled",
                           needs[i].name);
    }
    return TN_OK;
}
