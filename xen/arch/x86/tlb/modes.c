/* The pure functions that give every CR3 and CR4 value. */
#include "arch/x86/tlb/modes.h"
#include "arch/x86/hw/x86.h"

unsigned int tlb_pcid(unsigned int slot, enum guest_mode mode, unsigned int root_index)
{
    return 1 + (slot * GUEST_MODES + mode) * ROOTS_PER_MODE + root_index;
}

unsigned long tlb_cr4(const struct cpu_features *cpu, enum tlb_mode mode, unsigned long guest_cr4)
{
    unsigned long cr4 = CR4_PAE | CR4_MCE | CR4_OSFXSR | CR4_OSXMMEXCPT;

    cr4 |= guest_cr4 & (CR4_TSD | CR4_DE);
    if (cpu->fsgsbase)
        cr4 |= guest_cr4 & CR4_FSGSBASE;
    if (cpu->xsave)
        cr4 |= CR4_OSXSAVE;
    if (cpu->smep)
        cr4 |= CR4_SMEP;
    if (cpu->smap)
        cr4 |= CR4_SMAP;
    if (mode == TLB_GLOBAL)
        cr4 |= CR4_PGE;
    if (mode == TLB_TAGGED)
        cr4 |= CR4_PCIDE;
    return cr4;
}

unsigned long tlb_cr3(unsigned long cr4, mfn_t root, unsigned int pcid, bool keep_entries)
{
    if (!(cr4 & CR4_PCIDE))
        return root << PAGE_SHIFT;
    return root << PAGE_SHIFT | pcid | (keep_entries ? CR3_NO_FLUSH : 0);
}
