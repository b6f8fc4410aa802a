/* A stopped vCPU's state, to and from the ABI's vcpu_guest_context. */
#include "arch/x86/mm/mm.h"
#include "arch/x86/pv/cpu/cpu_state.h"
#include "arch/x86/pv/guest.h"
#include "common/port/vcpu.h"
#include "common/sched/sched.h"
#include "lib/string.h"

#define CONTEXT_USER_ROOT   1 /* in ctrlreg */
#define CONTEXT_KERNEL_ROOT 3

/* Both structures use the same names. */
#define COPY_REGISTERS(to, from)                                                                   \
    do {                                                                                           \
        (to)->rax = (from)->rax, (to)->rbx = (from)->rbx, (to)->rcx = (from)->rcx;                 \
        (to)->rdx = (from)->rdx, (to)->rsi = (from)->rsi, (to)->rdi = (from)->rdi;                 \
        (to)->rbp = (from)->rbp, (to)->r8 = (from)->r8, (to)->r9 = (from)->r9;                     \
        (to)->r10 = (from)->r10, (to)->r11 = (from)->r11, (to)->r12 = (from)->r12;                 \
        (to)->r13 = (from)->r13, (to)->r14 = (from)->r14, (to)->r15 = (from)->r15;                 \
        (to)->rip = (from)->rip, (to)->cs = (from)->cs, (to)->rflags = (from)->rflags;             \
        (to)->rsp = (from)->rsp, (to)->ss = (from)->ss;                                            \
    } while (0)

static mfn_t user_root_of(const struct vcpu_guest_context *context)
{
    unsigned long cr3 = context->ctrlreg[CONTEXT_USER_ROOT];

    return xen_cr3_to_pfn(cr3) ? xen_cr3_to_pfn(cr3) : INVALID_MFN;
}

static bool addresses_are_canonical(const struct vcpu_guest_context *context)
{
    const unsigned long addresses[] = {
        context->user_regs.rip,        context->fs_base,
        context->gs_base_kernel,       context->gs_base_user,
        context->event_callback_eip,   context->failsafe_callback_eip,
        context->syscall_callback_eip,
    };

    for (unsigned int index = 0; index < ARRAY_SIZE(addresses); index++) {
        if (!is_canonical(addresses[index]))
            return false;
    }
    for (unsigned int vector = 0; vector < GUEST_VECTORS; vector++) {
        if (!is_canonical(context->trap_ctxt[vector].address))
            return false;
    }
    return true;
}

static int check_context(const struct vcpu *v, const struct vcpu_guest_context *context)
{
    if (!addresses_are_canonical(context) ||
        !pv_ldt_is_acceptable(context->ldt_base, context->ldt_ents))
        return -XEN_EINVAL;
    if (!(context->flags & VGCF_in_kernel) && user_root_of(context) == INVALID_MFN)
        return -XEN_EINVAL;
    return cpu_state_check_context(v, context);
}

static void set_registers(struct pv_vcpu *pv, const struct vcpu_guest_context *context)
{
    const struct cpu_user_regs *given = &context->user_regs;

    COPY_REGISTERS(&pv->regs, given);
    pv->regs.vector = 0;
    pv->regs.cs |= SELECTOR_RPL;
    pv->regs.ss |= SELECTOR_RPL;
    pv->regs.rflags = (given->rflags & GUEST_FLAGS) | FLAG_IF | FLAG_FIXED;
    pv->iopl = (given->rflags & FLAG_IOPL) >> IOPL_SHIFT;
    pv->entry->tlb.mode = context->flags & VGCF_in_kernel ? MODE_KERNEL : MODE_USER;

    pv->selectors[SEGMENT_DS] = given->ds;
    pv->selectors[SEGMENT_ES] = given->es;
    pv->selectors[SEGMENT_FS] = given->fs;
    pv->selectors[SEGMENT_GS] = given->gs;
    pv->bases[FS_BASE] = context->fs_base;
    pv->bases[GS_KERNEL_BASE] = context->gs_base_kernel;
    pv->bases[GS_USER_BASE] = context->gs_base_user;
    pv->failsafe_pending = false;
}

static void set_handlers(struct pv_vcpu *pv, const struct vcpu_guest_context *context)
{
    for (unsigned int vector = 0; vector < GUEST_VECTORS; vector++) {
        const struct trap_info *trap = &context->trap_ctxt[vector];

        pv->traps[vector] =
            (struct trap_info){ trap->vector, trap->flags, trap->cs, trap->address };
    }
    pv->callbacks[CALLBACK_EVENT] = (struct callback){ context->event_callback_eip, true };
    pv->callbacks[CALLBACK_FAILSAFE] =
        (struct callback){ context->failsafe_callback_eip,
                           context->flags & VGCF_failsafe_disables_events };
    pv->callbacks[CALLBACK_SYSCALL] =
        (struct callback){ context->syscall_callback_eip,
                           context->flags & VGCF_syscall_disables_events };
    pv->entry->kernel_ss = context->kernel_ss;
    pv->entry->kernel_sp = context->kernel_sp;
}

int arch_vcpu_set_context(struct vcpu *v, const struct vcpu_guest_context *context)
{
    int result = check_context(v, context);

    if (result == 0)
        result = pv_get_gdt(v->domain, context->gdt_frames, context->gdt_ents);
    if (result)
        return result;
    result = mm_set_roots(v, xen_cr3_to_pfn(context->ctrlreg[CONTEXT_KERNEL_ROOT]),
                          user_root_of(context));
    if (result) {
        pv_put_gdt(v->domain, context->gdt_frames, context->gdt_ents);
        return result;
    }

    pv_install_gdt(v, context->gdt_frames, context->gdt_ents);
    pv_install_ldt(v, context->ldt_base, context->ldt_ents);
    set_registers(v->pv, context);
    set_handlers(v->pv, context);
    cpu_state_set_context(v, context);
    if (v->id == 0)
        v->domain->vm_assists = context->vm_assist;
    pv_cr4_changed(v);
    v->initialised = true;
    return 0;
}

static void get_registers(const struct pv_vcpu *pv, struct vcpu_guest_context *context)
{
    struct cpu_user_regs *shown = &context->user_regs;

    COPY_REGISTERS(shown, &pv->regs);
    shown->rflags |= pv->iopl << IOPL_SHIFT;
    shown->ds = pv->selectors[SEGMENT_DS];
    shown->es = pv->selectors[SEGMENT_ES];
    shown->fs = pv->selectors[SEGMENT_FS];
    shown->gs = pv->selectors[SEGMENT_GS];
    context->fs_base = pv->bases[FS_BASE];
    context->gs_base_kernel = pv->bases[GS_KERNEL_BASE];
    context->gs_base_user = pv->bases[GS_USER_BASE];
}

static void get_handlers(const struct pv_vcpu *pv, struct vcpu_guest_context *context)
{
    memcpy(context->trap_ctxt, pv->traps, sizeof(context->trap_ctxt));
    context->event_callback_eip = pv->callbacks[CALLBACK_EVENT].address;
    context->failsafe_callback_eip = pv->callbacks[CALLBACK_FAILSAFE].address;
    context->syscall_callback_eip = pv->callbacks[CALLBACK_SYSCALL].address;
    if (pv->callbacks[CALLBACK_FAILSAFE].masks_events)
        context->flags |= VGCF_failsafe_disables_events;
    if (pv->callbacks[CALLBACK_SYSCALL].masks_events)
        context->flags |= VGCF_syscall_disables_events;
    context->kernel_ss = pv->entry->kernel_ss;
    context->kernel_sp = pv->entry->kernel_sp;
}

static unsigned long cr3_of(const struct vcpu *v, enum guest_mode mode)
{
    return mm_root(v, mode) == INVALID_MFN ? 0 : xen_pfn_to_cr3(mm_root(v, mode));
}

void arch_vcpu_get_context(struct vcpu *v, struct vcpu_guest_context *context)
{
    const struct pv_vcpu *pv = v->pv;

    memset(context, 0, sizeof(*context));
    if (pv_mode(v) == MODE_KERNEL)
        context->flags |= VGCF_in_kernel;
    if (vcpu_is_up(v))
        context->flags |= VGCF_online;
    get_registers(pv, context);
    get_handlers(pv, context);
    cpu_state_get_context(v, context);

    for (unsigned int page = 0; page < DIV_ROUND_UP(pv->gdt_entries * sizeof(uint64_t), PAGE_SIZE);
         page++)
        context->gdt_frames[page] = pv->gdt_frames[page];
    context->gdt_ents = pv->gdt_entries;
    context->ldt_base = pv->ldt_base;
    context->ldt_ents = pv->ldt_entries;
    context->ctrlreg[CONTEXT_KERNEL_ROOT] = cr3_of(v, MODE_KERNEL);
    context->ctrlreg[CONTEXT_USER_ROOT] = cr3_of(v, MODE_USER);
    context->vm_assist = v->domain->vm_assists;
}

int arch_vcpu_reset(struct vcpu *v)
{
    int result;

    /* From here on it may lack a root, so it must not be brought up. */
    v->initialised = false;
    result = mm_set_roots(v, INVALID_MFN, INVALID_MFN);
    if (result)
        return result;
    pv_install_gdt(v, NULL, 0);
    pv_install_ldt(v, 0, 0);
    memset(v->pv->callbacks, 0, sizeof(v->pv->callbacks));
    v->pv->in_nmi = false;
    WRITE_ONCE(v->pv->nmi_pending, false);
    return 0;
}
