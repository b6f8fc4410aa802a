/*
 * A stopped vCPU's state, to and from the ABI's vcpu_guest_context.
 *
 * This is how a vCPU gets its first state, and how it is saved and restored. A context comes from a
 * guest that starts another of its vCPUs, or from a saved image, which anyone may have written. So
 * it is a second way to set all that the hypercalls set, and must pass the same checks as they do.
 *
 * A refused context changes nothing. Setting therefore goes in three steps: the checks, then the
 * references that may be refused, and last the changes, which cannot fail.
 */
#include "arch/x86/mm/mm.h"
#include "arch/x86/platform/errors/hypervisor_fault.h"
#include "arch/x86/pv/cpu/control_registers.h"
#include "arch/x86/pv/cpu/cpu_state.h"
#include "arch/x86/pv/descriptors.h"
#include "common/console/console.h"
#include "common/port/vcpu.h"
#include "common/sched/sched.h"
#include "lib/string.h"

/* Places in ctrlreg. No CPU has a CR1, so the ABI keeps the second root there (A11). */
#define CONTEXT_USER_ROOT   1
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

/* The ABI's macro speaks of a pfn, but a PV guest's CR3 holds a machine frame. */
static mfn_t root_in(const struct vcpu_guest_context *context, unsigned int place)
{
    return as_mfn(xen_cr3_to_pfn(context->ctrlreg[place]));
}

/* A vCPU needs no user root until it runs a process. Frame 0 stands for none. */
static mfn_t user_root_of(const struct vcpu_guest_context *context)
{
    mfn_t root = root_in(context, CONTEXT_USER_ROOT);

    return mfn_number(root) ? root : INVALID_MFN;
}

/* Ring 0 will load each of these, by SYSRET or into a base, and would fault on a bad one (E1). */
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

static COLD int refuse(const struct vcpu *v, int error, const char *cause)
{
    log_guest(v->domain, "context of vCPU %u refused: %s", v->id, cause);
    return error;
}

static int check_context(const struct vcpu *v, const struct vcpu_guest_context *context)
{
    if (!addresses_are_canonical(context))
        return refuse(v, -XEN_EINVAL, "its RIP, a segment base or a handler is not canonical");
    if (!pv_ldt_is_acceptable(as_gva(context->ldt_base), context->ldt_ents))
        return refuse(v, -XEN_EINVAL, "its LDT is too long, misaligned or outside its addresses");

    /* Otherwise the first exit would load CR3 with a root that the vCPU does not have. */
    if (!(context->flags & VGCF_in_kernel) && mfn_is_invalid(user_root_of(context)))
        return refuse(v, -XEN_EINVAL, "it is in user mode, and has no user root");

    int error = cpu_state_check_context(v, context);

    return error ? refuse(v, error, "its MXCSR or a debug register is invalid") : 0;
}

static void set_registers(struct pv_vcpu *pv, const struct vcpu_guest_context *context)
{
    const struct cpu_user_regs *given = &context->user_regs;

    COPY_REGISTERS(&pv->regs, given);

    /* The vCPU may have stopped at any instruction, so it must not resume by SYSRET. */
    pv->regs.vector = 0;

    /*
     * Without these the context could ask for ring 0, for the ports, or to run with interrupts off
     * (E3). The IOPL that it asks for becomes the virtual one.
     */
    pv->regs.cs |= SELECTOR_RPL;
    pv->regs.ss |= SELECTOR_RPL;
    pv->regs.rflags = (given->rflags & GUEST_FLAGS) | FLAG_IF | FLAG_FIXED;
    pv->iopl = (given->rflags & FLAG_IOPL) >> IOPL_SHIFT;
    pv->entry->tlb.mode = context->flags & VGCF_in_kernel ? MODE_KERNEL : MODE_USER;

    /* These selectors are checked each time that pv_load_segments() loads them. */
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
    pv->callbacks[CALLBACK_EVENT] = (struct callback){ as_gva(context->event_callback_eip), true };
    pv->callbacks[CALLBACK_FAILSAFE] =
        (struct callback){ as_gva(context->failsafe_callback_eip),
                           context->flags & VGCF_failsafe_disables_events };
    pv->callbacks[CALLBACK_SYSCALL] =
        (struct callback){ as_gva(context->syscall_callback_eip),
                           context->flags & VGCF_syscall_disables_events };
    pv->entry->kernel_ss = context->kernel_ss;
    pv->entry->kernel_sp = as_gva(context->kernel_sp);
}

int arch_vcpu_set_context(struct vcpu *v, const struct vcpu_guest_context *context)
{
    mfn_t gdt_frames[GUEST_GDT_PAGES];
    int result = check_context(v, context);

    for (unsigned int page = 0; page < GUEST_GDT_PAGES; page++)
        gdt_frames[page] = as_mfn(context->gdt_frames[page]);
    if (result == 0)
        result = pv_get_gdt(v->domain, gdt_frames, context->gdt_ents);
    if (result)
        return result;

    /*
     * This may validate two whole trees of tables, and so may stop with -XEN_ERESTART (A12). The
     * call is then made again from the start, or never, so it must keep no hold on the GDT.
     */
    result = mm_replace_roots(v, root_in(context, CONTEXT_KERNEL_ROOT), user_root_of(context));
    if (result) {
        pv_put_gdt(v->domain, gdt_frames, context->gdt_ents);
        return result;
    }

    pv_install_gdt(v, gdt_frames, context->gdt_ents);
    pv_install_ldt(v, as_gva(context->ldt_base), context->ldt_ents);
    set_registers(v->pv, context);
    set_handlers(v->pv, context);
    cpu_state_set_context(v, context);

    /* The assists are the whole domain's. A vCPU that is started later must not reset them. */
    if (v->id == 0)
        v->domain->vm_assists = context->vm_assist;

    /* This also shows the switcher the new handlers and stack, or keeps it away from them. */
    pv_cr4_changed(v);

    /*
     * A vCPU may run before an interrupted call is made again, so the old trees go only now that it
     * has all of its new context. One that had none stays so, or the restart would be refused.
     */
    result = mm_drop_old_roots(v);
    if (result == 0)
        v->initialised = true;
    return result;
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
    context->event_callback_eip = gva_value(pv->callbacks[CALLBACK_EVENT].address);
    context->failsafe_callback_eip = gva_value(pv->callbacks[CALLBACK_FAILSAFE].address);
    context->syscall_callback_eip = gva_value(pv->callbacks[CALLBACK_SYSCALL].address);
    if (pv->callbacks[CALLBACK_FAILSAFE].masks_events)
        context->flags |= VGCF_failsafe_disables_events;
    if (pv->callbacks[CALLBACK_SYSCALL].masks_events)
        context->flags |= VGCF_syscall_disables_events;
    context->kernel_ss = pv->entry->kernel_ss;
    context->kernel_sp = gva_value(pv->entry->kernel_sp);
}

/* This names the guest's own L4. The shadow that the CPU runs on is no part of its state. */
static unsigned long cr3_of(const struct vcpu *v, enum guest_mode mode)
{
    mfn_t root = mm_root(v, mode);

    return mfn_is_invalid(root) ? 0 : xen_pfn_to_cr3(mfn_number(root));
}

void arch_vcpu_get_context(struct vcpu *v, struct vcpu_guest_context *context)
{
    const struct pv_vcpu *pv = v->pv;
    unsigned int gdt_pages = DIV_ROUND_UP(pv->gdt_descriptors * sizeof(uint64_t), PAGE_SIZE);

    /* The whole structure is copied out, so no byte may keep what the hypervisor had there. */
    memset(context, 0, sizeof(*context));
    if (pv_mode(v) == MODE_KERNEL)
        context->flags |= VGCF_in_kernel;
    if (vcpu_is_up(v))
        context->flags |= VGCF_online;
    get_registers(pv, context);
    get_handlers(pv, context);
    cpu_state_get_context(v, context);

    for (unsigned int page = 0; page < gdt_pages; page++)
        context->gdt_frames[page] = mfn_number(pv->gdt_frames[page]);
    context->gdt_ents = pv->gdt_descriptors;
    context->ldt_base = gva_value(pv->ldt_base);
    context->ldt_ents = pv->ldt_descriptors;
    context->ctrlreg[CONTEXT_KERNEL_ROOT] = cr3_of(v, MODE_KERNEL);
    context->ctrlreg[CONTEXT_USER_ROOT] = cr3_of(v, MODE_USER);
    context->vm_assist = v->domain->vm_assists;
}

/* Leaves a vCPU that holds no frame, and that needs a new context before it can run. */
int arch_vcpu_reset(struct vcpu *v)
{
    int result;

    /* From here on it may lack a root, so it must not be brought up. */
    v->initialised = false;
    result = mm_set_roots(v, INVALID_MFN, INVALID_MFN);
    if (result)
        return result;
    pv_drop_descriptor_tables(v);
    memset(v->pv->callbacks, 0, sizeof(v->pv->callbacks));
    v->pv->in_nmi = false;
    WRITE_ONCE(v->pv->nmi_pending, false);
    return 0;
}

void arch_print_vcpu(struct vcpu *v)
{
    printk("d%uv%u in guest %s mode, as of its last slow entry:", v->domain->id, v->id,
           pv_mode(v) == MODE_KERNEL ? "kernel" : "user");
    print_registers(&v->pv->regs);
}
