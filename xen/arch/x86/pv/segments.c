/*
 * A vCPU's data selectors and segment bases, which stay in the CPU while it is loaded. The GS base
 * of the guest's current mode is the active one, and the other waits in the shadow register.
 */
#include "arch/x86/pv/guest.h"
#include "arch/x86/pv/hypercall/hypercalls.h"
#include "arch/x86/xpti/xpti.h"

static bool has_base_instructions(const struct vcpu *v)
{
    return v->pv->entry->may & MAY_FSGSBASE;
}

static bool is_active_gs(const struct vcpu *v, enum segment_base which)
{
    return which == (pv_mode(v) == MODE_KERNEL ? GS_KERNEL_BASE : GS_USER_BASE);
}

static uint32_t msr_of(const struct vcpu *v, enum segment_base which)
{
    if (which == FS_BASE)
        return MSR_FS_BASE;
    return is_active_gs(v, which) ? MSR_GS_BASE : MSR_SHADOW_GS_BASE;
}

unsigned long pv_read_base(struct vcpu *v, enum segment_base which)
{
    unsigned long base;

    if (!has_base_instructions(v))
        return hw_read_msr(msr_of(v, which));
    if (which == FS_BASE)
        return hw_read_fs_base();
    if (is_active_gs(v, which))
        return hw_read_gs_base();
    hw_swapgs();
    base = hw_read_gs_base();
    hw_swapgs();
    return base;
}

void pv_write_base(struct vcpu *v, enum segment_base which, unsigned long canonical_base)
{
    if (!has_base_instructions(v)) {
        hw_write_msr(msr_of(v, which), canonical_base);
    } else if (which == FS_BASE) {
        hw_write_fs_base(canonical_base);
    } else if (is_active_gs(v, which)) {
        hw_write_gs_base(canonical_base);
    } else {
        hw_swapgs();
        hw_write_gs_base(canonical_base);
        hw_swapgs();
    }
}

/* Loads what ring 3 could have, and otherwise the null selector. */
static bool load_selector(struct vcpu *v, enum data_segment segment, uint16_t selector)
{
    uint64_t descriptor;

    if (selector <= SELECTOR_RPL)
        return hw_try_load_selector(segment, selector);
    if (pv_read_descriptor(v, selector, &descriptor) &&
        xpti_load_selector(segment, selector, descriptor))
        return true;
    hw_try_load_selector(segment, 0);
    return false;
}

/* Linux cannot handle a failure here, so a bad selector becomes null. */
static void load_user_gs(struct vcpu *v, uint16_t selector)
{
    if (selector > SELECTOR_RPL)
        selector |= SELECTOR_RPL;

    hw_swapgs();
    /* AMD keeps the base when it loads a null selector. */
    if (!load_selector(v, SEGMENT_GS, selector) || selector <= SELECTOR_RPL)
        hw_write_msr(MSR_GS_BASE, 0);
    hw_swapgs();
}

long do_set_segment_base(struct vcpu *v, unsigned long *args)
{
    unsigned int which = args[0];

    if (which == SEGBASE_GS_USER_SEL) {
        load_user_gs(v, args[1]);
        return 0;
    }
    if (which >= SEGMENT_BASES || !is_canonical(args[1]))
        return -XEN_EINVAL;
    pv_write_base(v, which, args[1]);
    return 0;
}

void pv_save_segments(struct vcpu *v)
{
    /* Until the guest has been told of a failed load, the selectors that failed are the truth. */
    if (!v->pv->failsafe_pending) {
        for (enum data_segment segment = 0; segment < DATA_SEGMENTS; segment++)
            v->pv->selectors[segment] = hw_read_selector(segment);
    }
    for (enum segment_base which = 0; which < SEGMENT_BASES; which++)
        v->pv->bases[which] = pv_read_base(v, which);
    if (v->pv->ldt_entries)
        xpti_load_ldt(0);
}

void pv_load_segments(struct vcpu *v)
{
    if (v->pv->ldt_entries)
        xpti_load_ldt(v->pv->ldt_entries);

    /* Selectors go first, since loading one overwrites its base. */
    for (enum data_segment segment = 0; segment < DATA_SEGMENTS; segment++) {
        uint16_t selector = v->pv->selectors[segment];

        if ((selector || hw_read_selector(segment)) && !load_selector(v, segment, selector))
            v->pv->failsafe_pending = true;
    }
    for (enum segment_base which = 0; which < SEGMENT_BASES; which++)
        pv_write_base(v, which, v->pv->bases[which]);
}
