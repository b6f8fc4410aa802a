/*
 * The context switch between vCPUs.
 *
 * It switches no stack and copies no general register. Nothing in the hypervisor sleeps, so a vCPU
 * has no state on the CPU's stack, and each entry saves the registers straight into the vCPU. What
 * is left is the state that an entry leaves in the CPU: segments, the FPU, debug registers, a few
 * MSRs, and the roots.
 */
#include "arch/x86/platform/platform.h"
#include "arch/x86/pv/cpu/cpu_state.h"
#include "arch/x86/pv/fast_paths.h"
#include "arch/x86/pv/segments.h"
#include "arch/x86/xpti/vcpu_roots.h"
#include "common/cpu.h"
#include "common/event/vcpu_timers.h"
#include "common/port/vcpu.h"

/* The segments go while the CPU still has this vCPU's mode, which says which GS base is which. */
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

    /* Segments need the roots, to find the LDT, and CR4, for the instructions that set bases. */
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
