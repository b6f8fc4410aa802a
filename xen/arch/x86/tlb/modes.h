/* The pure functions that give every CR3 and CR4 value. */
#pragma once

#include "arch/x86/cpu/features.h"

/* Guest kernel and guest user mode both run in ring 3, on different roots. */
enum guest_mode {
    MODE_KERNEL,
    MODE_USER,
    GUEST_MODES
};

enum tlb_mode {
    TLB_PLAIN,  /* every CR3 load flushes everything */
    TLB_GLOBAL, /* CR4.PGE: guest user and hypervisor pages survive it; never with XPTI */
    TLB_TAGGED, /* CR4.PCIDE: each root keeps its own entries */
    TLB_MODES,
};

/* Each CPU keeps the entries of this many vCPUs, and each vCPU of this many roots in each mode. */
#define PCID_SLOTS     8
#define ROOTS_PER_MODE 4

/* PCID 0 is the hypervisor root's. */
unsigned int tlb_pcid(unsigned int slot, enum guest_mode mode, unsigned int root_index);

/* Of guest_cr4, only the bits that a guest may choose count. */
unsigned long tlb_cr4(const struct cpu_features *cpu, enum tlb_mode mode, unsigned long guest_cr4);

/* Derived from the CR4 that it will meet, so that no PCID or no-flush bit meets a clear PCIDE. */
unsigned long tlb_cr3(unsigned long cr4, mfn_t root, unsigned int pcid, bool keep_entries);
