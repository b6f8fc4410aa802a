/* What CPUID and the two feature MSRs tell a domain. A policy is fixed before its domain runs. */
#pragma once

#include "arch/x86/hw/hw.h"
#include "common/domain/domain.h"

#include <xen/arch-x86/cpufeatureset.h>

#define FEATURE(name) XEN_X86_FEATURE_##name
#define FEATURE_WORDS 19

#define LEAF_CACHES     0x4
#define LEAF_STRUCTURED 0x7
#define LEAF_TOPOLOGY   0xb
#define LEAF_XSTATE     0xd
#define LEAF_HYPERVISOR 0x40000000U
#define LEAF_EXTENDED   0x80000000U

#define PLATFORM_INFO_CPUID_FAULTING BIT(31)

/* The leaves are those that libxenguest accepts; it refuses a policy that has any other. */
struct cpu_policy {
    struct cpuid_leaf basic[0xe]; /* the four that have subleaves are below */
    struct cpuid_leaf caches[6];
    struct cpuid_leaf structured[3];
    struct cpuid_leaf topology[2];
    struct cpuid_leaf xstate[8];
    struct cpuid_leaf hypervisor[2]; /* EAX limits the leaves at 0x40000000 and at 0x40000100 */
    struct cpuid_leaf extended[0x22];
    uint32_t arch_capabilities[2];
    uint64_t platform_info;

    /* An unknown MSR reads as zero and ignores writes, where it would raise #GP. */
    bool relaxed_msrs;
};

/* The CPU itself; the most that a guest may have; and what it gets unless it asks. */
extern struct cpu_policy host_policy, maximum_policy, default_policy;

void cpu_policy_read_host(void);
void cpu_policy_derive_guests(void);
void cpu_policy_for_dom0(struct cpu_policy *policy);

/* NULL for a leaf that no policy holds. Leaves without subleaves ignore that argument. */
struct cpuid_leaf *policy_leaf(struct cpu_policy *policy, uint32_t leaf, uint32_t subleaf);
bool leaf_has_subleaves(uint32_t leaf);

uint32_t policy_feature_word(const struct cpu_policy *policy, unsigned int word);
bool policy_has(const struct cpu_policy *policy, unsigned int feature);

static inline uint64_t policy_arch_capabilities(const struct cpu_policy *policy)
{
    return (uint64_t)policy->arch_capabilities[1] << 32 | policy->arch_capabilities[0];
}

#define host_has(name) policy_has(&host_policy, FEATURE(name))

/* The bits that XCR0 may have, and the bytes that XSAVE writes for some of them. */
uint64_t policy_xstates(const struct cpu_policy *policy);
unsigned int xstate_size(uint64_t xstates);

/* All ones in the fields that do not apply. */
struct policy_error {
    uint32_t leaf, subleaf, msr;
};

/* Refuses features beyond the maximum, naming the first. Otherwise makes the policy consistent. */
bool cpu_policy_admit(struct cpu_policy *policy, struct policy_error *error);

/* The toolstack's calls. */
struct xen_domctl_cpu_policy;
struct xen_sysctl_cpu_featureset;
struct xen_sysctl_cpu_policy;
int cpu_policy_get(struct domain *d, struct xen_domctl_cpu_policy *op);
int cpu_policy_set(struct domain *d, struct xen_domctl_cpu_policy *op);
int cpu_policy_get_system(struct xen_sysctl_cpu_policy *op);
int cpu_policy_get_featureset(struct xen_sysctl_cpu_featureset *op);

/* What the CPUID instruction gives the loaded vCPU. */
struct cpuid_leaf guest_cpuid(struct vcpu *v, uint32_t leaf, uint32_t subleaf);
