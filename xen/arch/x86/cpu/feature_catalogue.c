/* The names of the CPU's features, which are the ABI's, and their dependencies. */
#include "arch/x86/cpu/feature_catalogue.h"
#include "lib/string.h"

#define NAME_LATER_FEATURE(name, word, bit) { #name, LATER_FEATURE_##name },
#define XEN_CPUFEATURE(name, number)        { #name, number },

/* clang-format off */

/* The ABI's header is made to be read again in this way. A feature may be here twice. */
static const struct {
    char name[FEATURE_NAME_SIZE];
    uint16_t feature;
} names[] = {
    LATER_FEATURES(NAME_LATER_FEATURE)
#include <xen/arch-x86/cpufeatureset.h> /* NOLINT(readability-duplicate-include) */
};

#define F FEATURE
#define L LATER_FEATURE

/* A feature is listed before those that need it, so one pass settles them all. */
static const struct {
    uint16_t feature, needs;
} dependencies[] = {
    { F(SSSE3), F(SSE3) }, { F(SSE4A), F(SSE3) }, { F(SSE4_1), F(SSSE3) }, { F(SSE4_2), F(SSE4_1) },
    { F(3DNOWEXT), F(3DNOW) },
    { F(XSAVEOPT), F(XSAVE) }, { F(XSAVEC), F(XSAVE) }, { F(XGETBV1), F(XSAVE) },
    { F(XSAVES), F(XSAVE) }, { F(AVX), F(XSAVE) },
    { F(FMA), F(AVX) }, { F(FMA4), F(AVX) }, { F(F16C), F(AVX) }, { F(XOP), F(AVX) },
    { F(AVX2), F(AVX) }, { L(AVX_NE_CONVERT), F(AVX) }, { L(SM3), F(AVX) },
    { F(VAES), F(AVX2) }, { F(VAES), F(AESNI) }, { F(VPCLMULQDQ), F(AVX2) },
    { F(VPCLMULQDQ), F(PCLMULQDQ) }, { F(AVX_VNNI), F(AVX2) }, { L(AVX_IFMA), F(AVX2) },
    { L(AVX_VNNI_INT8), F(AVX2) }, { L(AVX_VNNI_INT16), F(AVX2) }, { L(SHA512), F(AVX2) },
    { L(SM4), F(AVX2) }, { F(AVX512F), F(AVX2) },
    { F(AVX512DQ), F(AVX512F) }, { F(AVX512_IFMA), F(AVX512F) }, { F(AVX512PF), F(AVX512F) },
    { F(AVX512ER), F(AVX512F) }, { F(AVX512CD), F(AVX512F) }, { F(AVX512BW), F(AVX512F) },
    { F(AVX512VL), F(AVX512F) }, { F(AVX512_VNNI), F(AVX512F) }, { F(AVX512_4VNNIW), F(AVX512F) },
    { F(AVX512_4FMAPS), F(AVX512F) }, { F(AVX512_VPOPCNTDQ), F(AVX512F) },
    { F(AVX512_VP2INTERSECT), F(AVX512F) }, { F(AVX512_VBMI), F(AVX512BW) },
    { F(AVX512_VBMI2), F(AVX512BW) }, { F(AVX512_BITALG), F(AVX512BW) },
    { F(AVX512_BF16), F(AVX512BW) }, { F(AVX512_FP16), F(AVX512BW) },
    { L(AVX512_BMM), F(AVX512BW) }, { F(TSXLDTRK), F(RTM) },
    { F(STIBP), F(IBRSB) }, { F(SSBD), F(IBRSB) }, { F(INTEL_PSFD), F(IBRSB) },
    { F(EIBRS), F(IBRSB) }, { F(RRSBA_CTRL), F(IBRSB) }, { F(BHI_CTRL), F(IBRSB) },
    { F(AMD_STIBP), F(IBRS) }, { F(AMD_SSBD), F(IBRS) },
    { F(SBPB), F(IBPB) }, { F(IBPB_RET), F(IBPB) }, { F(IBPB_BRTYPE), F(IBPB) },
};

/* clang-format on */

static void respell(char to[FEATURE_NAME_SIZE], const char *from)
{
    string_copy(to, from, FEATURE_NAME_SIZE);
    for (; *to; to++) {
        if (*to == '_')
            *to = '-';
        else if (*to >= 'A' && *to <= 'Z')
            *to += 'a' - 'A';
    }
}

void feature_name(unsigned int feature, char name[FEATURE_NAME_SIZE])
{
    name[0] = '\0';
    for (size_t i = 0; i < ARRAY_SIZE(names); i++)
        if (names[i].feature == feature)
            respell(name, names[i].name);
}

int feature_by_name(const char *name)
{
    char wanted[FEATURE_NAME_SIZE], known[FEATURE_NAME_SIZE];

    respell(wanted, name);
    for (size_t i = 0; i < ARRAY_SIZE(names); i++) {
        respell(known, names[i].name);
        if (!strcmp(wanted, known) && names[i].feature < FEATURE_WORDS * 32)
            return names[i].feature;
    }
    return -1;
}

void features_drop_unsupported(struct cpuid_table *table)
{
    for (size_t i = 0; i < ARRAY_SIZE(dependencies); i++)
        if (!cpuid_has(table, dependencies[i].needs))
            cpuid_set_feature(table, dependencies[i].feature, false);
    if (!cpuid_has(table, FEATURE(ARCH_CAPS)))
        cpuid_set_arch_capabilities(table, 0);
}
