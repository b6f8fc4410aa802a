/*
 * A guest's CR0 and CR4. Most of their bits govern paging and protection, on which the hypervisor
 * itself depends. So a guest is shown fixed values, and chooses only bits that affect it alone
 * (T9).
 */
#include "arch/x86/pv/cpu/control_registers.h"
#include "arch/x86/pv/cpu/cpu_policy.h"
#include "arch/x86/pv/fast_paths.h"
#include "arch/x86/xpti/vcpu_roots.h"

unsigned long guest_cr0(const struct vcpu *v)
{
    return GUEST_CR0_FIXED | (v->pv->fpu_trapped ? CR0_TS : 0);
}

void guest_set_cr4(struct vcpu *v, unsigned long value)
{
    unsigned long choices = CR4_TSD | CR4_DE;

    if (guest_has(v, FSGSBASE))
        choices |= CR4_FSGSBASE;
    if (guest_has(v, XSAVE))
        choices |= CR4_OSXSAVE;

    value = GUEST_CR4_FIXED | (value & choices);
    if (value != v->pv->cr4) {
        v->pv->cr4 = value;
        pv_cr4_changed(v);
    }
}

/* CR4.TSD makes RDTSC trap in ring 3, which is how an emulated TSC is read. */
void pv_cr4_changed(struct vcpu *v)
{
    tlb_set_guest_cr4(&v->xpti->tlb, v->pv->cr4 | (v->domain->emulated_tsc_khz ? CR4_TSD : 0));
    pv_update_fast_paths(v);
}
