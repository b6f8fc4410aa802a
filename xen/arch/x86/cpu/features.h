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
    union {
        struct cpuid_table cpuid;

        /* Older names for the same bits. They go when their last user has moved to cpu_has(). */
        struct {
            uint32_t before_basic[6];
            uint32_t : 17;
            bool pcid : 1;
            uint32_t : 3;
            bool x2apic : 1;
            uint32_t : 2;
            bool tsc_deadline : 1;
            uint32_t : 1;
            bool xsave : 1;
            uint32_t : 4;
            bool virtualised : 1;
            uint32_t before_structured[74];
            bool fsgsbase : 1;
            uint32_t : 6;
            bool smep : 1;
            uint32_t : 2;
            bool invpcid : 1;
            uint32_t : 9;
            bool smap : 1;
            uint32_t : 11;
            uint32_t before_extended[65];
            uint32_t : 26;
            bool gigabyte_pages : 1;
            bool rdtscp : 1;
            uint32_t : 4;
            uint32_t before_power[23];
            uint32_t : 8;
            bool invariant_tsc : 1;
            uint32_t : 23;
        };
    };
    bool meltdown, mitigations_off;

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
