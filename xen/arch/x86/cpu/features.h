/* What the boot CPU offers. Every other CPU is taken to match it. */
#pragma once

#include "lib/types.h"

enum cpu_vendor {
    VENDOR_OTHER,
    VENDOR_INTEL,
    VENDOR_AMD /* and Hygon */
};

struct cpu_features {
    enum cpu_vendor vendor;
    unsigned int family, model, stepping;
    unsigned int physical_bits;
    bool pcid, invpcid, smep, smap, fsgsbase;
    bool xsave, xsaveopt, rdtscp, gigabyte_pages;
    bool x2apic, tsc_deadline, invariant_tsc, virtualised;
    bool meltdown;              /* may read supervisor pages speculatively */
    bool clear_buffers;         /* VERW must precede each return to a guest */
    bool mitigations_off;       /* `spec-ctrl=no` */
    uint64_t arch_capabilities; /* 0 without the MSR */
};

extern struct cpu_features cpu_features;

void cpu_features_detect(void);
