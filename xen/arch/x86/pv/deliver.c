/*
 * Enters and leaves the guest's kernel: the frames of callbacks, and the iret hypercall. These
 * define what the switcher's fast paths must do.
 *
 * regs.vector is VECTOR_SYSCALL exactly while RCX and R11 may be lost and the selectors are flat.
 */
#include "arch/x86/mm/mm.h"
#include "arch/x86/pv/cpu/cpu_state.h"
#include "arch/x86/pv/guest.h"
#include "common/lifecycle/lifecycle.h"
#include "common/port/guest_copy.h"
#include "common/port/vcpu.h"

#define VECTORS_WITH_ERROR_CODE                                                                    \
    (BIT(VECTOR_DF) | BIT(VECTOR_TS) | BIT(VECTOR_NP) | BIT(VECTOR_SS) | BIT(VECTOR_GP) |          \
     BIT(VECTOR_PF) | BIT(VECTOR_AC))

/* RCX, R11, up to four selectors, and the five words of a hardware frame. */
#define MAX_FRAME_WORDS 11

enum guest_mode pv_mode(const struct vcpu *v)
{
    return v->pv->entry->tlb.mode;
}

static void toggle_mode(void)
{
    hw_swapgs();
    tlb_toggle_mode();
}

static bool has_architectural_iopl(const struct vcpu *v)
{
    return v->domain->vm_assists & BIT(VMASST_TYPE_architectural_iopl);
}

static unsigned long flags_for_frame(const struct vcpu *v, bool masked)
{
    unsigned long flags = v->pv->regs.rflags & ~(FLAG_IF | FLAG_IOPL);

    if (!masked)
        flags |= FLAG_IF;
    if (has_architectural_iopl(v))
        flags |= v->pv->iopl << IOPL_SHIFT;
    return flags;
}

static COLD void crash_in_delivery(struct vcpu *v, const char *reason, gva_t address)
{
    const struct cpu_regs *regs = &v->pv->regs;

    domain_crash(v->domain,
                 "vCPU %u %s %016lx, after vector %#lx with error code %#lx at %016lx, CR2 %016lx",
                 v->id, reason, address, regs->vector, regs->error_code, regs->rip,
                 v->pv->entry->fault_address);
    if (v->domain->owns_hardware)
        pv_print_registers(regs);
}

void pv_enter_callback(struct vcpu *v, struct callback callback, const uint64_t *words,
                       unsigned int count)
{
    struct cpu_regs *regs = &v->pv->regs;
    bool from_user = pv_mode(v) == MODE_USER;
    uint64_t mask = READ_ONCE(v->info->evtchn_upcall_mask);
    uint64_t frame[MAX_FRAME_WORDS] = { regs->rcx, regs->r11 };
    unsigned int length = 2;
    gva_t stack;

    if (!callback.address) {
        crash_in_delivery(v, "has no handler; its stack is at", regs->rsp);
        return;
    }

    for (unsigned int word = 0; word < count; word++)
        frame[length++] = words[word];
    frame[length++] = regs->rip;
    frame[length++] = (from_user ? regs->cs : regs->cs & ~SELECTOR_RPL) | mask << 32;
    frame[length++] = flags_for_frame(v, mask);
    frame[length++] = regs->rsp;
    frame[length++] = regs->ss;

    stack =
        ALIGN_DOWN(from_user ? v->pv->entry->kernel_sp : regs->rsp, 16) - length * sizeof(frame[0]);
    if (copy_to_guest(stack, frame, length * sizeof(frame[0]))) {
        crash_in_delivery(v, "cannot write its kernel stack at", stack);
        return;
    }

    if (callback.masks_events)
        WRITE_ONCE(v->info->evtchn_upcall_mask, 1);
    if (from_user)
        toggle_mode();
    regs->vector = VECTOR_SYSCALL;
    regs->rip = callback.address;
    regs->cs = FLAT_KERNEL_CS;
    regs->rflags = (regs->rflags & GUEST_FLAGS & ~CALLBACK_CLEARS) | FLAG_IF | FLAG_FIXED;
    regs->rsp = stack;
    regs->ss = FLAT_KERNEL_SS;
}

static struct callback handler_of(const struct vcpu *v, unsigned int vector)
{
    const struct trap_info *trap = &v->pv->traps[vector];

    return (struct callback){ trap->address, TI_GET_IF(trap) };
}

void pv_inject_interrupt(struct vcpu *v, unsigned int vector)
{
    pv_enter_callback(v, handler_of(v, vector), NULL, 0);
}

void pv_inject(struct vcpu *v, unsigned int vector, unsigned int error_code)
{
    const uint64_t word = error_code;

    pv_enter_callback(v, handler_of(v, vector), &word,
                      VECTORS_WITH_ERROR_CODE & BIT(vector) ? 1 : 0);
}

void pv_inject_page_fault(struct vcpu *v, gva_t address, unsigned int error_code)
{
    WRITE_ONCE(v->info->arch.cr2, address);
    pv_inject(v, VECTOR_PF,
              (error_code & ~FAULT_USER) | (pv_mode(v) == MODE_USER ? FAULT_USER : 0));
}

void pv_retire(struct vcpu *v, unsigned int length)
{
    struct cpu_regs *regs = &v->pv->regs;

    regs->rip += length;
    regs->rflags &= ~FLAG_RF;
    if (unlikely(regs->rflags & FLAG_TF)) {
        debug_note_single_step(v);
        pv_inject(v, VECTOR_DB, 0);
    }
}

static bool event_is_deliverable(const struct vcpu *v)
{
    return READ_ONCE(v->info->evtchn_upcall_pending) && !READ_ONCE(v->info->evtchn_upcall_mask);
}

static bool nmi_is_deliverable(const struct vcpu *v)
{
    return READ_ONCE(v->pv->nmi_pending) && !v->pv->in_nmi;
}

bool pv_has_upcall(const struct vcpu *v)
{
    return event_is_deliverable(v) || nmi_is_deliverable(v) || v->pv->failsafe_pending;
}

bool arch_vcpu_has_upcall(const struct vcpu *v)
{
    return pv_has_upcall(v);
}

static void deliver_nmi(struct vcpu *v)
{
    struct callback callback = v->pv->callbacks[CALLBACK_NMI];

    WRITE_ONCE(v->pv->nmi_pending, false);
    if (!callback.address)
        callback = handler_of(v, VECTOR_NMI);
    if (!callback.address)
        return;
    callback.masks_events = true;
    v->pv->in_nmi = true;
    pv_update_fast_paths(v);
    pv_enter_callback(v, callback, NULL, 0);
}

static void deliver_failsafe(struct vcpu *v)
{
    uint64_t selectors[DATA_SEGMENTS];

    for (enum data_segment segment = 0; segment < DATA_SEGMENTS; segment++)
        selectors[segment] = v->pv->selectors[segment];
    v->pv->failsafe_pending = false;
    pv_enter_callback(v, v->pv->callbacks[CALLBACK_FAILSAFE], selectors, DATA_SEGMENTS);
}

void pv_deliver_upcall(struct vcpu *v)
{
    if (v->pv->failsafe_pending)
        deliver_failsafe(v);
    else if (nmi_is_deliverable(v))
        deliver_nmi(v);
    else if (event_is_deliverable(v))
        pv_enter_callback(v, (struct callback){ v->pv->callbacks[CALLBACK_EVENT].address, true },
                          NULL, 0);
}

void pv_iret(struct vcpu *v)
{
    struct cpu_regs *regs = &v->pv->regs;
    struct iret_context frame;

    if (copy_from_guest(&frame, regs->rsp, sizeof(frame))) {
        domain_crash(v->domain, "vCPU %u cannot read its iret frame at %016lx", v->id, regs->rsp);
        return;
    }
    if ((frame.cs & SELECTOR_RPL) == SELECTOR_RPL) {
        if (mm_root(v, MODE_USER) == INVALID_MFN) {
            domain_crash(v->domain, "vCPU %u returns to user mode without a user root", v->id);
            return;
        }
        toggle_mode();
    }

    regs->rax = frame.rax;
    regs->rip = frame.rip;
    regs->rflags = (frame.rflags & GUEST_FLAGS) | FLAG_IF | FLAG_FIXED;
    regs->rsp = frame.rsp;
    if (!(frame.flags & VGCF_in_syscall)) {
        regs->vector = 0;
        regs->r11 = frame.r11;
        regs->rcx = frame.rcx;
        regs->cs = (uint16_t)frame.cs | SELECTOR_RPL;
        regs->ss = (uint16_t)frame.ss | SELECTOR_RPL;
    }

    WRITE_ONCE(v->info->evtchn_upcall_mask, !(frame.rflags & FLAG_IF));
    if (has_architectural_iopl(v))
        v->pv->iopl = (frame.rflags & FLAG_IOPL) >> IOPL_SHIFT;
    if (v->pv->in_nmi) {
        v->pv->in_nmi = false;
        pv_update_fast_paths(v);
    }
}
