/* The life of a guest CPU's state: its policy, its control registers, and the order of the rest. */
#include "arch/x86/pv/cpu/cpu_state.h"
#include "arch/x86/cpu/defences.h"
#include "arch/x86/pv/cpu/cpu_policy.h"
#include "arch/x86/pv/pv.h"
#include "common/mem/heap.h"

#include <xen/domctl.h>

#define GUEST_CR0_FIXED (CR0_PE | CR0_MP | CR0_ET | CR0_NE | CR0_WP | CR0_AM | CR0_PG)
#define GUEST_CR4_FIXED (CR4_PAE | CR4_MCE | CR4_OSFXSR | CR4_OSXMMEXCPT)

void cpu_state_init(void)
{
    cpu_policy_derive_guests();
    fpu_init();
}

void cpu_state_init_cpu(void)
{
    fpu_init_cpu();
    debug_init_cpu();
    msrs_init_cpu();
    speculation_init_cpu();
}

int cpu_state_domain_init(struct domain *d, const struct xen_domctl_createdomain *config)
{
    struct cpu_policy *policy = object_alloc(sizeof(*policy));

    if (!policy)
        return -XEN_ENOMEM;
    *policy = default_policy;
    policy->relaxed_msrs = config->arch.misc_flags & XEN_X86_MSR_RELAXED;
    if (d->owns_hardware)
        cpu_policy_for_dom0(policy);
    d->pv->policy = policy;
    return 0;
}

void cpu_state_domain_destroy(struct domain *d)
{
    if (!d->pv)
        return;
    object_free(d->pv->policy);
    d->pv->policy = NULL;
}

int cpu_state_vcpu_init(struct vcpu *v)
{
    struct pv_vcpu *pv = v->pv;

    pv->cr4 = GUEST_CR4_FIXED;
    pv->debug = object_alloc(sizeof(*pv->debug));
    pv->msrs = object_alloc(sizeof(*pv->msrs));
    if (!pv->debug || !pv->msrs)
        return -XEN_ENOMEM;
    debug_reset(v);
    return fpu_vcpu_init(v);
}

void cpu_state_vcpu_destroy(struct vcpu *v)
{
    struct pv_vcpu *pv = v->pv;

    if (!pv)
        return;
    fpu_vcpu_destroy(v);
    object_free(pv->debug);
    object_free(pv->msrs);
    pv->debug = NULL;
    pv->msrs = NULL;
}

void cpu_state_save(struct vcpu *v)
{
    debug_save(v);
    fpu_save(v);
}

void cpu_state_load(struct vcpu *v)
{
    speculation_switch_to(&v->pv->msrs->predictor_owner);
    msrs_load(v);
    fpu_load(v);
    debug_load(v);
}

unsigned long guest_cr0(const struct vcpu *v)
{
    return GUEST_CR0_FIXED | (v->pv->fpu_trapped ? CR0_TS : 0);
}

void guest_set_cr4(struct vcpu *v, unsigned long value)
{
    const struct cpu_policy *policy = v->domain->pv->policy;
    unsigned long choices = CR4_TSD | CR4_DE;

    if (policy_has(policy, FEATURE(FSGSBASE)))
        choices |= CR4_FSGSBASE;
    if (policy_has(policy, FEATURE(XSAVE)))
        choices |= CR4_OSXSAVE;

    value = GUEST_CR4_FIXED | (value & choices);
    if (value != v->pv->cr4) {
        v->pv->cr4 = value;
        pv_cr4_changed(v);
    }
}

int cpu_state_check_context(UNUSED const struct vcpu *v, const struct vcpu_guest_context *context)
{
    int error = fpu_check_context(context);

    return error ? error : debug_check_context(context);
}

void cpu_state_set_context(struct vcpu *v, const struct vcpu_guest_context *context)
{
    fpu_set_context(v, context);
    debug_set_context(v, context);
    guest_set_cr4(v, context->ctrlreg[4]);
}

void cpu_state_get_context(struct vcpu *v, struct vcpu_guest_context *context)
{
    fpu_get_context(v, context);
    debug_get_context(v, context);
    context->ctrlreg[0] = guest_cr0(v);
    context->ctrlreg[4] = v->pv->cr4;
}
