/*
 * A domain's CPU policy: the CPU that it is told it has.
 *
 * That is less than the host's. Some features cannot be used from ring 3, and a guest that is to
 * migrate must see only what all of its hosts offer. The CPU policy also decides which MSRs and
 * which bits of CR4 and XCR0 the guest may use. It is fixed before the domain first runs.
 */
#pragma once

#include "arch/x86/cpu/cpuid_table.h"
#include "arch/x86/pv/guest_state.h"

struct cpu_policy {
    struct cpuid_table cpuid;

    /* An unknown MSR reads as zero and ignores writes, where it would raise #GP. */
    bool relaxed_msrs;
};

#define guest_has(v, name) cpuid_has(&(v)->domain->pv->cpu_policy->cpuid, FEATURE(name))

/* The most that a guest may have, and what it gets unless the toolstack asks for something else. */
extern struct cpu_policy maximum_cpu_policy, default_cpu_policy;

/* Works those two out from cpu_features and the defences. */
void cpu_policy_derive_guests(void);

/* Adds to the default what dom0 alone gets, and applies `dom0-cpuid=`. */
void cpu_policy_for_dom0(struct cpu_policy *cpu_policy);

#define FEATURE_LIST_SIZE 128

struct cpu_policy_refusal {
    struct cpuid_place place;         /* the first that has a feature beyond the maximum */
    char features[FEATURE_LIST_SIZE]; /* the names of all such in that register, as far as they fit
                                       */
};

/* Refuses a CPU policy with a feature beyond the maximum. Otherwise makes it consistent. */
bool cpu_policy_admit(struct cpu_policy *cpu_policy, struct cpu_policy_refusal *refusal);

/* The bytes that XSAVE writes on this host for these bits of XCR0. */
unsigned int xstate_size(uint64_t xstates);
