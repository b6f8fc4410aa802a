/*
 * Where the guest's kernel wants to be entered, and the switcher's copy of that. Every address is
 * canonical, because callbacks are entered by SYSRET.
 */
#include "arch/x86/pv/cpu/cpu_state.h"
#include "arch/x86/pv/guest.h"
#include "arch/x86/pv/hypercall/hypercalls.h"
#include "arch/x86/xpti/policy.h"
#include "common/port/guest_copy.h"
#include "common/port/vcpu.h"
#include "common/sched/sched.h"
#include "common/work.h"
#include "lib/string.h"

#include <xen/callback.h>
#include <xen/nmi.h>

/* The switcher writes its frames this far below the kernel stack pointer, at most. */
#define FRAME_MARGIN 128

#define TRAP_ENTRY_COST 200

static bool stack_is_safe_for_ring0(gva_t stack)
{
    return stack < HYPERVISOR_START - FRAME_MARGIN || stack >= HYPERVISOR_END + FRAME_MARGIN;
}

static bool needs_slow_path(const struct vcpu *v)
{
    const struct entry_page *page = v->pv->entry;

    return !policy_uses_fast_paths() || !page->syscall_callback || !page->fault_handler ||
           !stack_is_safe_for_ring0(page->kernel_sp) || v->pv->in_nmi || debug_has_breakpoints(v) ||
           (v->domain->vm_assists & BIT(VMASST_TYPE_architectural_iopl));
}

void pv_update_fast_paths(struct vcpu *v)
{
    struct entry_page *page = v->pv->entry;

    page->syscall_callback = v->pv->callbacks[CALLBACK_SYSCALL].address;
    page->syscall_masks_events = v->pv->callbacks[CALLBACK_SYSCALL].masks_events;
    page->fault_handler = v->pv->traps[VECTOR_PF].address;
    page->fault_masks_events = TI_GET_IF(&v->pv->traps[VECTOR_PF]);

    page->may = 0;
    if (tlb_settings.selective)
        page->may |= MAY_INVLPG;
    if (tlb_settings.use_invpcid)
        page->may |= MAY_INVPCID;
    if (cpu_features.fsgsbase && (v->pv->cr4 & CR4_FSGSBASE))
        page->may |= MAY_FSGSBASE;

    if (needs_slow_path(v))
        page->slow |= SLOW_GUEST_STATE;
    else
        page->slow &= ~SLOW_GUEST_STATE;
}

long do_stack_switch(struct vcpu *v, unsigned long *args)
{
    v->pv->entry->kernel_ss = args[0];
    v->pv->entry->kernel_sp = args[1];
    pv_update_fast_paths(v);
    return 0;
}

/* The table ends at an entry with no address. No table at all clears every vector. */
long do_set_trap_table(struct vcpu *v, unsigned long *args)
{
    long result = 0;

    if (!args[0])
        memset(v->pv->traps, 0, GUEST_VECTORS * sizeof(struct trap_info));

    while (args[0] && result == 0) {
        struct trap_info trap;

        result = copy_from_guest(&trap, args[0], sizeof(trap));
        if (result || !trap.address)
            break;
        if (!is_canonical(trap.address)) {
            result = -XEN_EINVAL;
            break;
        }
        v->pv->traps[trap.vector] =
            (struct trap_info){ trap.vector, trap.flags, trap.cs, trap.address };
        args[0] += sizeof(trap);
        work_spend(TRAP_ENTRY_COST);
        if (work_exhausted())
            result = -XEN_ERESTART;
    }
    pv_update_fast_paths(v);
    return result;
}

static enum callback_kind kind_of(unsigned int type)
{
    switch (type) {
    case CALLBACKTYPE_event:
        return CALLBACK_EVENT;
    case CALLBACKTYPE_failsafe:
        return CALLBACK_FAILSAFE;
    case CALLBACKTYPE_syscall:
        return CALLBACK_SYSCALL;
    case CALLBACKTYPE_syscall32:
        return CALLBACK_SYSCALL32;
    case CALLBACKTYPE_sysenter:
        return CALLBACK_SYSENTER;
    case CALLBACKTYPE_nmi:
        return CALLBACK_NMI;
    default:
        return CALLBACK_KINDS;
    }
}

static long set_callback(struct vcpu *v, enum callback_kind kind, gva_t address, bool masks_events)
{
    if (!is_canonical(address))
        return -XEN_EINVAL;
    if (kind == CALLBACK_KINDS)
        return -XEN_ENOSYS;
    v->pv->callbacks[kind] = (struct callback){ address, masks_events };
    pv_update_fast_paths(v);
    return 0;
}

static long register_callback(struct vcpu *v, gva_t argument)
{
    struct callback_register request;

    if (copy_from_guest(&request, argument, sizeof(request)))
        return -XEN_EFAULT;
    return set_callback(v, kind_of(request.type), request.address,
                        request.flags & CALLBACKF_mask_events);
}

/* Only the NMI callback may be taken back. */
static long unregister_callback(struct vcpu *v, gva_t argument)
{
    struct callback_unregister request;

    if (copy_from_guest(&request, argument, sizeof(request)))
        return -XEN_EFAULT;
    if (kind_of(request.type) == CALLBACK_KINDS)
        return -XEN_ENOSYS;
    if (kind_of(request.type) != CALLBACK_NMI)
        return -XEN_EINVAL;
    return set_callback(v, CALLBACK_NMI, 0, false);
}

long do_callback_op(struct vcpu *v, unsigned long *args)
{
    switch ((int)args[0]) {
    case CALLBACKOP_register:
        return register_callback(v, args[1]);
    case CALLBACKOP_unregister:
        return unregister_callback(v, args[1]);
    default:
        return -XEN_ENOSYS;
    }
}

long do_set_callbacks(struct vcpu *v, unsigned long *args)
{
    if (!is_canonical(args[0]) || !is_canonical(args[1]) || !is_canonical(args[2]))
        return -XEN_EINVAL;
    set_callback(v, CALLBACK_EVENT, args[0], false);
    set_callback(v, CALLBACK_FAILSAFE, args[1], false);
    return set_callback(v, CALLBACK_SYSCALL, args[2], false);
}

long do_nmi_op(struct vcpu *v, unsigned long *args)
{
    struct xennmi_callback request;

    switch ((unsigned int)args[0]) {
    case XENNMI_register_callback:
        if (copy_from_guest(&request, args[1], sizeof(request)))
            return -XEN_EFAULT;
        return set_callback(v, CALLBACK_NMI, request.handler_address, true);
    case XENNMI_unregister_callback:
        return set_callback(v, CALLBACK_NMI, 0, false);
    default:
        return -XEN_ENOSYS;
    }
}

void arch_vcpu_send_nmi(struct vcpu *v)
{
    WRITE_ONCE(v->pv->nmi_pending, true);
    vcpu_kick(v);
}
