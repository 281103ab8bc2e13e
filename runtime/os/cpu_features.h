/* Asks the processor what it can do. The compiler includes this too, for --target native, so that
 * the two cannot disagree. It goes by features, since a virtual machine may report an old name. */
#ifndef OG_RUNTIME_OS_CPU_FEATURES_H
#define OG_RUNTIME_OS_CPU_FEATURES_H

#include "runtime/abi.h"

#ifdef __x86_64__
#include <cpuid.h>

static inline uint32_t og_feature_if(unsigned found, unsigned wanted, og_cpu_feature feature)
{
    return (found & wanted) == wanted ? feature : 0;
}

/* A hypervisor takes microseconds over each cpuid, so only the leaves that matter are read. */
static inline uint32_t og_detect_cpu_features(void)
{
    const unsigned basic = bit_SSE3 | bit_SSSE3 | bit_FMA | bit_SSE4_1 | bit_SSE4_2 | bit_MOVBE |
                           bit_POPCNT | bit_OSXSAVE | bit_AVX | bit_F16C;
    const unsigned avx2 = bit_BMI | bit_AVX2 | bit_BMI2;
    const unsigned avx512 = bit_AVX512F | bit_AVX512DQ | bit_AVX512CD | bit_AVX512BW | bit_AVX512VL;
    const unsigned ymm_state = 0x06, zmm_state = 0xe6;
    unsigned a, b, c, d, saved_state, last_subleaf, b7, c7, a7 = 0;

    __cpuid(1, a, b, c, d);
    if ((c & basic) != basic) /* XSAVE implies leaves up to 13 */
        return 0;
    __asm__("xgetbv" : "=a"(saved_state), "=d"(d) : "c"(0));
    __cpuid_count(7, 0, last_subleaf, b7, c7, d);
    __cpuid(0x80000001, a, b, c, d);
    if ((saved_state & ymm_state) != ymm_state || (b7 & avx2) != avx2 || !(c & bit_LZCNT))
        return 0;
    if (last_subleaf >= 1)
        __cpuid_count(7, 1, a7, b, c, d);
    uint32_t features = OG_CPU_AVX2 | og_feature_if(a7, bit_AVXVNNI, OG_CPU_AVX_VNNI);
    if ((saved_state & zmm_state) != zmm_state || (b7 & avx512) != avx512)
        return features;
    return features | OG_CPU_AVX512 | og_feature_if(c7, bit_AVX512VNNI, OG_CPU_AVX512_VNNI) |
           og_feature_if(a7, bit_AVX512BF16, OG_CPU_AVX512_BF16);
}
#elif defined(__wasm__)
/* An engine without it refuses the whole module. */
static inline uint32_t og_detect_cpu_features(void)
{
    return OG_CPU_SIMD128;
}
#elif defined(OG_BARE)
static inline uint32_t og_detect_cpu_features(void)
{
    return OG_CPU_NEON;
}
#elif defined(_WIN32)
#include <windows.h>

static inline uint32_t og_detect_cpu_features(void)
{
    enum { HAS_DOT_PRODUCTS = 43 }; /* PF_ARM_V82_DP_INSTRUCTIONS_AVAILABLE, which MinGW may lack */
    return OG_CPU_NEON | (IsProcessorFeaturePresent(HAS_DOT_PRODUCTS) ? OG_CPU_DOTPROD : 0);
}
#else
#include <sys/auxv.h>

static inline uint32_t og_detect_cpu_features(void)
{
    return OG_CPU_NEON | (getauxval(AT_HWCAP) & HWCAP_ASIMDDP ? OG_CPU_DOTPROD : 0) |
           (getauxval(AT_HWCAP2) & HWCAP2_I8MM ? OG_CPU_I8MM : 0);
}
#endif

#endif
