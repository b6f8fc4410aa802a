/* The pure functions that give every CR3 and CR4 value. */
#include "arch/x86/tlb/modes.h"
#include "arch/x86/cpu/features.h"
#include "arch/x86/hw/x86.h"

unsigned int tlb_pcid(unsigned int pcid_slot, enum guest_mode mode, unsigned int root_index)
{
    return HYPERVISOR_PCID + 1 + (pcid_slot * GUEST_MODES + mode) * ROOTS_PER_MODE + root_index;
}

unsigned long tlb_cr4(const struct cpu_features *cpu, enum tlb_mode mode, unsigned long guest_cr4)
{
    unsigned long cr4 = CR4_PAE | CR4_MCE | CR4_OSFXSR | CR4_OSXMMEXCPT;

    cr4 |= guest_cr4 & (CR4_TSD | CR4_DE);
    if (cpuid_has(&cpu->cpuid, FEATURE(FSGSBASE)))
        cr4 |= guest_cr4 & CR4_FSGSBASE;
    if (cpuid_has(&cpu->cpuid, FEATURE(XSAVE)))
        cr4 |= CR4_OSXSAVE;
    if (cpuid_has(&cpu->cpuid, FEATURE(SMEP)))
        cr4 |= CR4_SMEP;
    if (cpuid_has(&cpu->cpuid, FEATURE(SMAP)))
        cr4 |= CR4_SMAP;

    /* Never both: a global TLB entry would match under every PCID. */
    if (mode == TLB_GLOBAL)
        cr4 |= CR4_PGE;
    if (mode == TLB_TAGGED)
        cr4 |= CR4_PCIDE;
    return cr4;
}

unsigned long tlb_cr3(unsigned long cr4, mfn_t root, unsigned int pcid, bool no_flush)
{
    if (!(cr4 & CR4_PCIDE))
        return mfn_to_paddr(root);
    return mfn_to_paddr(root) | pcid | (no_flush ? CR3_NO_FLUSH : 0);
}
