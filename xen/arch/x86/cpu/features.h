/*
 * The one record of what the host's CPUs are and offer. It is read from the boot CPU, and every
 * other CPU is taken to match it. It holds only facts: what follows from them is decided in
 * cpu/weaknesses.h and cpu/defences.h, and what guests are shown in pv/cpu/cpu_policy.h.
 */
#pragma once

#include "arch/x86/cpu/cpuid_table.h"

enum cpu_vendor {
    VENDOR_OTHER,
    VENDOR_INTEL,
    VENDOR_AMD /* and Hygon */
};

struct cpu_features {
    struct cpuid_table cpuid;

    /* The parts of that table that are not single bits, decoded. */
    enum cpu_vendor vendor;
    unsigned int family, model, stepping;
    unsigned int physical_bits;
};

extern struct cpu_features cpu_features;

/* `name` is one of those in <xen/arch-x86/cpufeatureset.h>, such as PCID. */
#define cpu_has(name) cpuid_has(&cpu_features.cpuid, FEATURE(name))

/* Fills the record in. Call it again after changing what the CPU reports, as microcode can. */
void cpu_features_detect(void);

/*
 * Adds platform_info. No bit says whether its MSR exists, so the read may fault, and is left until
 * the CPU is fully set up.
 */
void cpu_features_probe_platform_info(void);
