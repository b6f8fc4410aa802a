/* CPUs that take turns in one thread, each with a TLB that keeps every entry that it may. */
#pragma once

#include "arch/x86/hw/hw.h"

#define FAKE_CPUS 4

/* A translation, or above level 1 a cached pointer to a table. */
struct fake_tlb_entry {
    unsigned long address;
    mfn_t mfn;
    unsigned int level;
    bool writable; /* at every level so far */
    bool global;
};

struct fake_tlb {
    struct fake_tlb_entry *entries;
    size_t count, capacity;
};

/* Makes hw_* act on this CPU. */
void fake_select_cpu(unsigned int cpu);

/* Caches all that CR3 or a cached pointer leads to, and gives the entries that the CPU can use. */
const struct fake_tlb *fake_tlb_fill(void);

/* The test supplies this. It runs on a CPU that has been sent an IPI, while the sender spins. */
void fake_handle_ipi(void);
