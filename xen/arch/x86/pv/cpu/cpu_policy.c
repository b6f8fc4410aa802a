/*
 * Derives the guests' CPU policies from the host's, and checks those that the toolstack proposes.
 * Every domain's policy has passed through tidy(): it has no feature beyond the maximum or without
 * what that feature needs, and its XSAVE layout is the host's.
 */
#include "arch/x86/pv/cpu/cpu_policy.h"
#include "arch/x86/cpu/defences.h"
#include "arch/x86/hw/fpu_instructions.h"
#include "arch/x86/pv/cpu/guest_features.h"
#include "lib/string.h"

#define WORD_EXTENDED_EDX 2

/* The bits of leaf 1's EDX that AMD repeats in leaf 0x80000001. */
#define REPEATED_BY_AMD 0x0183f3ffU

struct cpu_policy host_policy, maximum_policy, default_policy;

/* Where each word of the ABI's featureset lies, in a policy and in the CPU. */
#define IN_LEAF(field, leaf, subleaf)                                                              \
    {                                                                                              \
        offsetof(struct cpu_policy, field),                                                        \
        {                                                                                          \
            leaf, subleaf, ~0U                                                                     \
        }                                                                                          \
    }
#define IN_MSR(field, msr)                                                                         \
    {                                                                                              \
        offsetof(struct cpu_policy, field),                                                        \
        {                                                                                          \
            ~0U, ~0U, msr                                                                          \
        }                                                                                          \
    }

static const struct {
    size_t offset;
    struct policy_error source;
} feature_words[FEATURE_WORDS] = {
    IN_LEAF(basic[1].d, 1, ~0U),
    IN_LEAF(basic[1].c, 1, ~0U),
    IN_LEAF(extended[1].d, 0x80000001, ~0U),
    IN_LEAF(extended[1].c, 0x80000001, ~0U),
    IN_LEAF(xstate[1].a, LEAF_XSTATE, 1),
    IN_LEAF(structured[0].b, LEAF_STRUCTURED, 0),
    IN_LEAF(structured[0].c, LEAF_STRUCTURED, 0),
    IN_LEAF(extended[7].d, 0x80000007, ~0U),
    IN_LEAF(extended[8].b, 0x80000008, ~0U),
    IN_LEAF(structured[0].d, LEAF_STRUCTURED, 0),
    IN_LEAF(structured[1].a, LEAF_STRUCTURED, 1),
    IN_LEAF(extended[0x21].a, 0x80000021, ~0U),
    IN_LEAF(structured[1].b, LEAF_STRUCTURED, 1),
    IN_LEAF(structured[2].d, LEAF_STRUCTURED, 2),
    IN_LEAF(structured[1].c, LEAF_STRUCTURED, 1),
    IN_LEAF(structured[1].d, LEAF_STRUCTURED, 1),
    IN_MSR(arch_capabilities[0], MSR_ARCH_CAPABILITIES),
    IN_MSR(arch_capabilities[1], MSR_ARCH_CAPABILITIES),
    IN_LEAF(extended[0x21].c, 0x80000021, ~0U),
};

static uint32_t *word_in(struct cpu_policy *policy, unsigned int word)
{
    return (uint32_t *)((char *)policy + feature_words[word].offset);
}

uint32_t policy_feature_word(const struct cpu_policy *policy, unsigned int word)
{
    return *(const uint32_t *)((const char *)policy + feature_words[word].offset);
}

bool policy_has(const struct cpu_policy *policy, unsigned int feature)
{
    return policy_feature_word(policy, feature / 32) & BIT(feature % 32);
}

static void set_feature(struct cpu_policy *policy, unsigned int feature, bool present)
{
    uint32_t *word = word_in(policy, feature / 32);

    *word = (*word & ~BIT(feature % 32)) | (uint32_t)present << feature % 32;
}

/* The features of a list that lie in one word. */
static uint32_t mask_of(const uint16_t *features, size_t count, unsigned int word)
{
    uint32_t mask = 0;

    for (size_t i = 0; i < count; i++)
        if (features[i] / 32 == word)
            mask |= BIT(features[i] % 32);
    return mask;
}

#define MASK_OF(features, word) mask_of(features, ARRAY_SIZE(features), word)

bool leaf_has_subleaves(uint32_t leaf)
{
    return leaf == LEAF_CACHES || leaf == LEAF_STRUCTURED || leaf == LEAF_TOPOLOGY ||
           leaf == LEAF_XSTATE;
}

#define ELEMENT(array, index)                                                                      \
    ((index) < ARRAY_SIZE(array) ? &(array)[bounded_index(index, ARRAY_SIZE(array))] : NULL)

struct cpuid_leaf *policy_leaf(struct cpu_policy *policy, uint32_t leaf, uint32_t subleaf)
{
    switch (leaf) {
    case LEAF_CACHES:
        return ELEMENT(policy->caches, subleaf);
    case LEAF_STRUCTURED:
        return ELEMENT(policy->structured, subleaf);
    case LEAF_TOPOLOGY:
        return ELEMENT(policy->topology, subleaf);
    case LEAF_XSTATE:
        return ELEMENT(policy->xstate, subleaf);
    case LEAF_HYPERVISOR:
        return &policy->hypervisor[0];
    case LEAF_HYPERVISOR + 0x100:
        return &policy->hypervisor[1];
    default:
        if (leaf >= LEAF_EXTENDED)
            return ELEMENT(policy->extended, leaf - LEAF_EXTENDED);
        return ELEMENT(policy->basic, leaf);
    }
}

uint64_t policy_xstates(const struct cpu_policy *policy)
{
    return policy->xstate[0].a;
}

unsigned int xstate_size(uint64_t xstates)
{
    unsigned int size = sizeof(struct fpu_image);

    for (unsigned int i = 2; i < ARRAY_SIZE(host_policy.xstate); i++)
        if (xstates & BIT(i))
            size = MAX(size, host_policy.xstate[i].b + host_policy.xstate[i].a);
    return size;
}

#define CLEAR_FROM(array, first)                                                                   \
    for (size_t i = (first); i < ARRAY_SIZE(array); i++)                                           \
        (array)[i] = (struct cpuid_leaf)                                                           \
        {                                                                                          \
            0                                                                                      \
        }

/* Clamps the three highest-leaf fields, and empties what lies beyond them. */
static void apply_leaf_limits(struct cpu_policy *p)
{
    uint32_t last_extended = MIN(p->extended[0].a & 0xffff, ARRAY_SIZE(p->extended) - 1);

    p->basic[0].a = MIN(p->basic[0].a, ARRAY_SIZE(p->basic) - 1);
    p->structured[0].a = MIN(p->structured[0].a, ARRAY_SIZE(p->structured) - 1);
    p->extended[0].a = LEAF_EXTENDED + last_extended;

    CLEAR_FROM(p->basic, p->basic[0].a + 1);
    CLEAR_FROM(p->structured, p->basic[0].a < LEAF_STRUCTURED ? 0 : p->structured[0].a + 1);
    CLEAR_FROM(p->extended, last_extended + 1);
    if (p->basic[0].a < LEAF_CACHES)
        CLEAR_FROM(p->caches, 0);
    if (p->basic[0].a < LEAF_TOPOLOGY)
        CLEAR_FROM(p->topology, 0);
    if (p->basic[0].a < LEAF_XSTATE) {
        CLEAR_FROM(p->xstate, 0);
        set_feature(p, FEATURE(XSAVE), false);
    }
}

void cpu_policy_read_host(void)
{
    struct cpu_policy *host = &host_policy;

    *host = (struct cpu_policy){ 0 };
    for (uint32_t leaf = 0; leaf < ARRAY_SIZE(host->basic); leaf++) {
        uint32_t subleaves = leaf_has_subleaves(leaf) ? ARRAY_SIZE(host->xstate) : 1;

        for (uint32_t sub = 0; sub < subleaves && policy_leaf(host, leaf, sub); sub++)
            *policy_leaf(host, leaf, sub) = hw_cpuid(leaf, sub);
    }
    for (uint32_t i = 0; i < ARRAY_SIZE(host->extended); i++)
        host->extended[i] = hw_cpuid(LEAF_EXTENDED + i, 0);
    apply_leaf_limits(host);

    host->arch_capabilities[0] = (uint32_t)cpu_features.arch_capabilities;
    host->arch_capabilities[1] = cpu_features.arch_capabilities >> 32;
    if (cpu_features.vendor == VENDOR_INTEL &&
        hw_try_read_msr(MSR_PLATFORM_INFO, &host->platform_info))
        host->platform_info &= PLATFORM_INFO_CPUID_FAULTING;
}

/* Keeps identity, caches and address widths. Power, counters and topology are the host's affair. */
static void copy_descriptions(struct cpu_policy *to, const struct cpu_policy *from)
{
    to->basic[0] = from->basic[0];
    to->basic[1].a = from->basic[1].a;
    to->basic[1].b = from->basic[1].b & 0x00ffffff; /* without the APIC id */
    to->structured[0].a = from->structured[0].a;
    to->hypervisor[0].a = from->hypervisor[0].a;
    to->hypervisor[1].a = from->hypervisor[1].a;
    to->extended[0].a = from->extended[0].a;
    memcpy(&to->extended[2], &from->extended[2], 3 * sizeof(struct cpuid_leaf)); /* the name */
    to->extended[6].c = from->extended[6].c;
    to->extended[8].a = 48 << 8 | MIN(from->extended[8].a & 0xff, cpu_features.physical_bits);

    if (cpu_features.vendor == VENDOR_AMD) {
        to->extended[0] = from->extended[0];
        to->extended[1].a = from->extended[1].a;
        to->extended[1].b = from->extended[1].b;
        to->extended[5] = from->extended[5];
        to->extended[6] = from->extended[6];
        to->extended[8].c = from->extended[8].c & 0x0003f0ff; /* the count of cores */
        to->extended[0x19] = from->extended[0x19];
        to->extended[0x1a] = from->extended[0x1a];
    } else {
        to->basic[2] = from->basic[2];
        for (size_t i = 0; i < ARRAY_SIZE(to->caches) && (from->caches[i].a & 0x1f); i++)
            to->caches[i] = from->caches[i];
    }
}

static void describe_xstate(struct cpu_policy *policy)
{
    uint64_t xstates = XSTATE_LEGACY;

    if (!policy_has(policy, FEATURE(XSAVE)))
        return;
    if (policy_has(policy, FEATURE(AVX)))
        xstates |= XSTATE_AVX;
    if (policy_has(policy, FEATURE(AVX512F)))
        xstates |= XSTATE_AVX512;
    xstates &= policy_xstates(&host_policy);

    policy->xstate[0].a = xstates;
    policy->xstate[0].c = xstate_size(xstates);
    for (unsigned int i = 2; i < ARRAY_SIZE(policy->xstate); i++)
        if (xstates & BIT(i))
            policy->xstate[i] = host_policy.xstate[i];
}

/* Rebuilds a policy from the parts that a guest may see, with features from `allowed` only. */
static void tidy(struct cpu_policy *policy, const uint32_t allowed[FEATURE_WORDS])
{
    struct cpu_policy result = { .relaxed_msrs = policy->relaxed_msrs };

    copy_descriptions(&result, policy);
    for (unsigned int word = 0; word < FEATURE_WORDS; word++)
        *word_in(&result, word) = policy_feature_word(policy, word) & allowed[word];
    if (cpu_features.vendor == VENDOR_AMD)
        result.extended[1].d |= result.basic[1].d & REPEATED_BY_AMD;
    result.platform_info = policy->platform_info & host_policy.platform_info;
    apply_leaf_limits(&result);

    for (size_t i = 0; i < ARRAY_SIZE(feature_dependencies); i++)
        if (!policy_has(&result, feature_dependencies[i].needs))
            set_feature(&result, feature_dependencies[i].feature, false);
    if (!policy_has(&result, FEATURE(ARCH_CAPS)))
        memset(result.arch_capabilities, 0, sizeof(result.arch_capabilities));
    describe_xstate(&result);
    *policy = result;
}

void cpu_policy_derive_guests(void)
{
    uint32_t allowed[FEATURE_WORDS];

    /* ARCH_CAPABILITIES is emulated, so that it can warn a guest that moves to a weaker CPU. */
    default_policy = host_policy;
    set_feature(&default_policy, FEATURE(HYPERVISOR), true);
    if (cpu_features.vendor == VENDOR_INTEL)
        set_feature(&default_policy, FEATURE(ARCH_CAPS), true);
    if (speculation.avx_withheld)
        set_feature(&default_policy, FEATURE(AVX), false);
    if (!speculation.guest_controls) {
        set_feature(&default_policy, FEATURE(IBRSB), false);
        set_feature(&default_policy, FEATURE(IBPB), false);
    }

    maximum_policy = default_policy;
    for (size_t i = 0; i < ARRAY_SIZE(features_always_possible); i++)
        set_feature(&maximum_policy, features_always_possible[i], true);

    for (unsigned int word = 0; word < FEATURE_WORDS; word++)
        allowed[word] =
            MASK_OF(features_by_default, word) | MASK_OF(features_always_possible, word);
    tidy(&default_policy, allowed);

    for (unsigned int word = 0; word < FEATURE_WORDS; word++)
        allowed[word] |= MASK_OF(features_on_request, word);
    tidy(&maximum_policy, allowed);
}

void cpu_policy_for_dom0(struct cpu_policy *policy)
{
    /* dom0 never migrates, so its TSC keeps its rate. */
    set_feature(policy, FEATURE(ITSC), host_has(ITSC));
}

bool cpu_policy_admit(struct cpu_policy *policy, struct policy_error *error)
{
    uint32_t allowed[FEATURE_WORDS];

    for (unsigned int word = 0; word < FEATURE_WORDS; word++) {
        uint32_t tolerated = MASK_OF(features_dropped_quietly, word);

        allowed[word] = policy_feature_word(&maximum_policy, word);
        if (word == WORD_EXTENDED_EDX) {
            allowed[word] &= ~REPEATED_BY_AMD;
            tolerated |= REPEATED_BY_AMD;
        }
        tolerated |= MASK_OF(features_always_possible, word);
        if (policy_feature_word(policy, word) & ~(allowed[word] | tolerated)) {
            *error = feature_words[word].source;
            return false;
        }
    }
    if (policy->platform_info & ~maximum_policy.platform_info) {
        *error = (struct policy_error){ ~0U, ~0U, MSR_PLATFORM_INFO };
        return false;
    }
    tidy(policy, allowed);
    return true;
}
