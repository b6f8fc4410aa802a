/*
 * The loop that every CPU runs: handle an entry, then schedule, idle or deliver until a guest can
 * run. Nothing sleeps, so a context switch is a function call that returns.
 */
#include "arch/x86/entry/handlers.h"
#include "arch/x86/platform/platform.h"
#include "arch/x86/pv/guest.h"
#include "arch/x86/xpti/vcpu_roots.h"
#include "common/cpu.h"
#include "common/domain/hypercall.h"
#include "common/lifecycle/lifecycle.h"
#include "common/mem/heap.h"
#include "common/sched/sched.h"
#include "common/work.h"

ASM_VISIBLE void handle_async_event(unsigned int vector)
{
    struct cpu *cpu = this_cpu();

    if (vector == VECTOR_NMI) {
        WRITE_ONCE(cpu->nmi_noted, true);
    } else {
        platform_judge_machine_check();
        WRITE_ONCE(cpu->machine_check_noted, true);
    }
    hw_send_ipi(cpu->id, VECTOR_KICK);
}

static bool take_flag(bool *flag)
{
    return READ_ONCE(*flag) && __atomic_exchange_n(flag, false, __ATOMIC_RELAXED);
}

static void handle_interrupt(unsigned int vector)
{
    struct cpu *cpu = this_cpu();

    /* A sender is spinning, so it goes first. */
    tlb_serve_requests();
    platform_interrupt(vector);
    if (vector != VECTOR_KICK)
        return;
    if (take_flag(&cpu->machine_check_noted))
        platform_machine_check();
    if (take_flag(&cpu->nmi_noted))
        platform_nmi();
}

static void idle(void)
{
    if (heap_scrub_some())
        hw_admit_interrupts();
    else
        hw_wait_for_interrupt();
}

/* Each kind once at most: another vCPU could go on unmasking events for ever. */
static void deliver_upcalls(struct vcpu *v)
{
    for (unsigned int count = 0; count < UPCALL_KINDS && !schedule_is_due() && pv_has_upcall(v);
         count++)
        pv_deliver_upcall(v);
}

static NOINLINE struct vcpu *find_guest_to_enter(void)
{
    for (;;) {
        struct vcpu *v;

        while (schedule_is_due()) {
            schedule();
            domains_free_dead();
        }
        v = this_cpu()->vcpu;
        if (!v) {
            idle();
            continue;
        }

        /* A delivery that fails crashes the domain, which makes scheduling due. */
        deliver_upcalls(v);
        if (!schedule_is_due())
            return v;
    }
}

static inline struct entry_exit leave_hypervisor(struct vcpu *v)
{
    const struct cpu_regs *regs;
    struct entry_page *page;
    bool use_sysret;

    if (unlikely(schedule_is_due() || pv_has_upcall(v)))
        v = find_guest_to_enter();

    regs = &v->pv->regs;
    page = v->pv->entry;
    use_sysret = regs->vector == VECTOR_SYSCALL && is_canonical(regs->rip) &&
                 !(regs->rflags & (FLAG_TF | FLAG_RF));

    page->exit_frame.rsp = regs->rsp;
    if (!use_sysret) {
        page->exit_frame.rip = regs->rip;
        page->exit_frame.cs = regs->cs;
        page->exit_frame.rflags = (regs->rflags & GUEST_FLAGS) | FLAG_IF | FLAG_FIXED;
        page->exit_frame.ss = regs->ss;
    }
    return (struct entry_exit){ tlb_prepare_exit(), use_sysret };
}

static struct vcpu *enter_hypervisor(void)
{
    struct cpu *cpu = this_cpu();

    cpu->work_left = WORK_BUDGET;
    cpu->vcpu->xpti->slow_entries++;
    return cpu->vcpu;
}

ASM_VISIBLE struct entry_exit handle_syscall(void)
{
    struct vcpu *v = enter_hypervisor();

    if (likely(pv_mode(v) == MODE_KERNEL))
        pv_hypercall(v);
    else
        pv_system_call(v, CALLBACK_SYSCALL);
    return leave_hypervisor(v);
}

/* The stubs push a vector as a signed byte. */
static unsigned int normalise_vector(struct cpu_regs *regs)
{
    if ((int64_t)regs->vector < 0)
        regs->vector &= 0xff;
    return regs->vector;
}

ASM_VISIBLE struct entry_exit handle_guest_trap(void)
{
    struct vcpu *v = enter_hypervisor();
    unsigned int vector = normalise_vector(&v->pv->regs);

    if (vector < VECTOR_FIRST_IRQ || vector == VECTOR_INT80)
        pv_handle_exception(v);
    else if (vector == VECTOR_SYSCALL32)
        pv_system_call(v, CALLBACK_SYSCALL32);
    else if (vector == VECTOR_SYSENTER)
        pv_system_call(v, CALLBACK_SYSENTER);
    else
        handle_interrupt(vector);
    return leave_hypervisor(v);
}

ASM_VISIBLE void handle_hypervisor_trap(struct cpu_regs *regs)
{
    unsigned int vector = normalise_vector(regs);

    if (vector >= VECTOR_FIRST_IRQ)
        handle_interrupt(vector);
    else
        handle_hypervisor_fault(regs);
}

ASM_VISIBLE struct entry_exit handle_first_exit(void)
{
    return leave_hypervisor(find_guest_to_enter());
}

void pv_run(void)
{
    entry_run_guests();
}
