/* The life of a PV domain and its vCPUs, and the switch between vCPUs. */
#include "arch/x86/mm/mm.h"
#include "arch/x86/platform/platform.h"
#include "arch/x86/pv/cpu/cpu_state.h"
#include "arch/x86/pv/guest.h"
#include "arch/x86/xpti/vcpu_roots.h"
#include "common/cpu.h"
#include "common/event/vcpu_timers.h"
#include "common/mem/heap.h"
#include "common/port/vcpu.h"

_Static_assert(GUEST_VECTORS * sizeof(struct trap_info) == PAGE_SIZE, "the trap table is one page");

int arch_domain_init(struct domain *d, const struct xen_domctl_createdomain *config)
{
    int result;

    d->pv = object_alloc(sizeof(*d->pv));
    if (!d->pv)
        return -XEN_ENOMEM;
    result = xpti_domain_init(d);
    if (result == 0)
        result = mm_domain_init(d);
    if (result == 0)
        result = cpu_state_domain_init(d, config);
    return result;
}

int arch_vcpu_init(struct vcpu *v)
{
    int result;

    v->pv = object_alloc(sizeof(*v->pv));
    if (!v->pv)
        return -XEN_ENOMEM;
    v->pv->traps = page_alloc();
    if (!v->pv->traps)
        return -XEN_ENOMEM;

    result = xpti_vcpu_init(v);
    if (result)
        return result;
    v->pv->entry = v->xpti->entry;

    result = mm_vcpu_init(v);
    if (result == 0)
        result = cpu_state_vcpu_init(v);
    if (result == 0)
        pv_cr4_changed(v);
    return result;
}

int arch_domain_relinquish(struct domain *d)
{
    for_each_vcpu (v, d) {
        if (v->pv && v->xpti) {
            pv_install_gdt(v, NULL, 0);
            pv_install_ldt(v, 0, 0);
        }
    }
    return d->mm ? mm_domain_relinquish(d) : 0;
}

void arch_vcpu_destroy(struct vcpu *v)
{
    if (!v->pv)
        return;
    cpu_state_vcpu_destroy(v);
    mm_vcpu_destroy(v);
    xpti_vcpu_destroy(v);
    page_free(v->pv->traps);
    object_free(v->pv);
    v->pv = NULL;
}

void arch_domain_destroy(struct domain *d)
{
    if (!d->pv)
        return;
    cpu_state_domain_destroy(d);
    mm_domain_destroy(d);
    xpti_domain_destroy(d);
    object_free(d->pv->memory_map);
    object_free(d->pv);
    d->pv = NULL;
}

void pv_cr4_changed(struct vcpu *v)
{
    tlb_set_guest_cr4(&v->xpti->tlb, v->pv->cr4 | (v->domain->emulated_tsc_khz ? CR4_TSD : 0));
    pv_update_fast_paths(v);
}

void arch_vcpu_info_moved(struct vcpu *v)
{
    window_map_vcpu_info(v);
}

static void unload(struct vcpu *v)
{
    vcpu_timers_unload(v);
    pv_save_segments(v);
    cpu_state_save(v);
    tlb_unload();
    this_cpu()->vcpu = NULL;
}

static void load(struct vcpu *v)
{
    this_cpu()->vcpu = v;
    xpti_load(v, &v->pv->regs);

    /* Another vCPU may have changed the domain's assists. */
    pv_update_fast_paths(v);
    cpu_state_load(v);
    pv_load_segments(v);
    pvclock_vcpu_loaded(v);
    vcpu_timers_load(v);
}

void arch_switch_vcpu(struct vcpu *from, struct vcpu *to)
{
    if (from)
        unload(from);
    if (to)
        load(to);
}
