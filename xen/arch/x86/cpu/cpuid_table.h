/*
 * A CPU's description of itself: what CPUID returns, and the two MSRs that carry further feature
 * bits. One such table describes the host (cpu/features.h), and one each domain (pv/cpu).
 *
 * Features go by the numbers of the ABI's "featureset", which strings the registers that hold
 * feature bits together as an array of 32-bit words. Feature n is bit n % 32 of word n / 32.
 */
#pragma once

#include "arch/x86/cpu/later_features.h"
#include "arch/x86/hw/hw.h"

#include <xen/arch-x86/cpufeatureset.h>

#define FEATURE(name) XEN_X86_FEATURE_##name
#define FEATURE_WORDS 19

#define LEAF_CACHES     0x4
#define LEAF_MWAIT      0x5
#define LEAF_POWER      0x6
#define LEAF_STRUCTURED 0x7
#define LEAF_TOPOLOGY   0xb
#define LEAF_XSTATE     0xd
#define LEAF_HYPERVISOR 0x40000000U
#define LEAF_EXTENDED   0x80000000U

#define PLATFORM_INFO_CPUID_FAULTING BIT(31)

/* The leaves are those that the toolstack knows. It refuses a description that has any other. */
struct cpuid_table {
    struct cpuid_leaf basic[0xe]; /* the four that have subleaves are below */
    struct cpuid_leaf caches[6];
    struct cpuid_leaf structured[3];
    struct cpuid_leaf topology[2];
    struct cpuid_leaf xstate[8];
    struct cpuid_leaf hypervisor[2]; /* EAX limits the leaves at 0x40000000 and at 0x40000100 */
    struct cpuid_leaf extended[0x22];
    uint32_t arch_capabilities[2]; /* the low half first */
    uint64_t platform_info;
};

/* Where a CPU reports something. The fields that do not apply hold NOWHERE, as in the ABI. */
struct cpuid_place {
    uint32_t leaf, subleaf, msr;
};

#define NOWHERE (~0U)

struct feature_word {
    size_t offset; /* in a struct cpuid_table */
    struct cpuid_place place;
};

/* This is in the header so that the test for a named feature compiles to one instruction. */
static inline const struct feature_word *feature_word(unsigned int word)
{
#define AT(field) offsetof(struct cpuid_table, field)
    static const struct feature_word words[FEATURE_WORDS] = {
        { AT(basic[1].d), { 1, NOWHERE, NOWHERE } },
        { AT(basic[1].c), { 1, NOWHERE, NOWHERE } },
        { AT(extended[1].d), { 0x80000001, NOWHERE, NOWHERE } },
        { AT(extended[1].c), { 0x80000001, NOWHERE, NOWHERE } },
        { AT(xstate[1].a), { LEAF_XSTATE, 1, NOWHERE } },
        { AT(structured[0].b), { LEAF_STRUCTURED, 0, NOWHERE } },
        { AT(structured[0].c), { LEAF_STRUCTURED, 0, NOWHERE } },
        { AT(extended[7].d), { 0x80000007, NOWHERE, NOWHERE } },
        { AT(extended[8].b), { 0x80000008, NOWHERE, NOWHERE } },
        { AT(structured[0].d), { LEAF_STRUCTURED, 0, NOWHERE } },
        { AT(structured[1].a), { LEAF_STRUCTURED, 1, NOWHERE } },
        { AT(extended[0x21].a), { 0x80000021, NOWHERE, NOWHERE } },
        { AT(structured[1].b), { LEAF_STRUCTURED, 1, NOWHERE } },
        { AT(structured[2].d), { LEAF_STRUCTURED, 2, NOWHERE } },
        { AT(structured[1].c), { LEAF_STRUCTURED, 1, NOWHERE } },
        { AT(structured[1].d), { LEAF_STRUCTURED, 1, NOWHERE } },
        { AT(arch_capabilities[0]), { NOWHERE, NOWHERE, MSR_ARCH_CAPABILITIES } },
        { AT(arch_capabilities[1]), { NOWHERE, NOWHERE, MSR_ARCH_CAPABILITIES } },
        { AT(extended[0x21].c), { 0x80000021, NOWHERE, NOWHERE } },
    };
#undef AT

    return &words[word];
}

static inline uint32_t cpuid_word(const struct cpuid_table *table, unsigned int word)
{
    return *(const uint32_t *)((const char *)table + feature_word(word)->offset);
}

static inline void cpuid_set_word(struct cpuid_table *table, unsigned int word, uint32_t value)
{
    *(uint32_t *)((char *)table + feature_word(word)->offset) = value;
}

static inline bool cpuid_has(const struct cpuid_table *table, unsigned int feature)
{
    return cpuid_word(table, feature / 32) & BIT(feature % 32);
}

static inline void cpuid_set_feature(struct cpuid_table *table, unsigned int feature, bool present)
{
    uint32_t others = cpuid_word(table, feature / 32) & ~BIT(feature % 32);

    cpuid_set_word(table, feature / 32, others | (uint32_t)present << feature % 32);
}

static inline uint64_t cpuid_arch_capabilities(const struct cpuid_table *table)
{
    return (uint64_t)table->arch_capabilities[1] << 32 | table->arch_capabilities[0];
}

static inline void cpuid_set_arch_capabilities(struct cpuid_table *table, uint64_t value)
{
    table->arch_capabilities[0] = (uint32_t)value;
    table->arch_capabilities[1] = value >> 32;
}

/* The bits that XCR0 may have. */
static inline uint64_t cpuid_xstates(const struct cpuid_table *table)
{
    return table->xstate[0].a;
}

bool leaf_has_subleaves(uint32_t leaf);

/*
 * Gives NULL for a leaf that no table holds. The numbers may be a guest's. A leaf without subleaves
 * ignores that argument.
 */
struct cpuid_leaf *cpuid_find_leaf(struct cpuid_table *table, uint32_t leaf, uint32_t subleaf);

/* Clamps the three fields that name a range's last leaf, and empties the leaves beyond them. */
void cpuid_apply_limits(struct cpuid_table *table);
