/* Sends each hypercall to its handler, alone or as part of a multicall. */
#include "arch/x86/platform/platform.h"
#include "arch/x86/pv/guest.h"
#include "arch/x86/pv/hypercall/hypercalls.h"
#include "common/port/guest_copy.h"
#include "common/work.h"
#include "lib/string.h"

#include <xen/arch-x86/xen-mca.h>

/* What a multicall counts for an entry. Only the light calls are short, or count their own work. */
#define LIGHT_ENTRY_COST 300
#define OTHER_ENTRY_COST (WORK_BUDGET / 16)
#define LIGHT_CALLS                                                                                \
    (BIT(__HYPERVISOR_mmu_update) | BIT(__HYPERVISOR_mmuext_op) |                                  \
     BIT(__HYPERVISOR_update_va_mapping) | BIT(__HYPERVISOR_update_descriptor) |                   \
     BIT(__HYPERVISOR_stack_switch) | BIT(__HYPERVISOR_fpu_taskswitch))

static long do_vm_assist_and_update(struct vcpu *v, unsigned long *args)
{
    long result = do_vm_assist(v, args);

    pv_update_fast_paths(v);
    return result;
}

/* A switch, because an indirect call would cost a retpoline. */
NOINLINE long pv_dispatch(struct vcpu *v, unsigned long number, unsigned long *args)
{
    switch (number) {
    case __HYPERVISOR_set_trap_table:
        return do_set_trap_table(v, args);
    case __HYPERVISOR_mmu_update:
        return do_mmu_update(v, args);
    case __HYPERVISOR_set_gdt:
        return do_set_gdt(v, args);
    case __HYPERVISOR_stack_switch:
        return do_stack_switch(v, args);
    case __HYPERVISOR_set_callbacks:
        return do_set_callbacks(v, args);
    case __HYPERVISOR_fpu_taskswitch:
        return do_fpu_taskswitch(v, args);
    case __HYPERVISOR_sched_op_compat:
        return do_sched_op_compat(v, args);
    case __HYPERVISOR_platform_op:
        return do_platform_op(v, args);
    case __HYPERVISOR_set_debugreg:
        return do_set_debugreg(v, args);
    case __HYPERVISOR_get_debugreg:
        return do_get_debugreg(v, args);
    case __HYPERVISOR_update_descriptor:
        return do_update_descriptor(v, args);
    case __HYPERVISOR_memory_op:
        return do_memory_op(v, args);
    case __HYPERVISOR_multicall:
        return do_multicall(v, args);
    case __HYPERVISOR_update_va_mapping:
        return do_update_va_mapping(v, args);
    case __HYPERVISOR_set_timer_op:
        return do_set_timer_op(v, args);
    case __HYPERVISOR_xen_version:
        return do_xen_version(v, args);
    case __HYPERVISOR_console_io:
        return do_console_io(v, args);
    case __HYPERVISOR_grant_table_op:
        return do_grant_table_op(v, args);
    case __HYPERVISOR_vm_assist:
        return do_vm_assist_and_update(v, args);
    case __HYPERVISOR_update_va_mapping_otherdomain:
        return do_update_va_mapping_otherdomain(v, args);
    case __HYPERVISOR_vcpu_op:
        return do_vcpu_op(v, args);
    case __HYPERVISOR_set_segment_base:
        return do_set_segment_base(v, args);
    case __HYPERVISOR_mmuext_op:
        return do_mmuext_op(v, args);
    case __HYPERVISOR_nmi_op:
        return do_nmi_op(v, args);
    case __HYPERVISOR_sched_op:
        return do_sched_op(v, args);
    case __HYPERVISOR_callback_op:
        return do_callback_op(v, args);
    case __HYPERVISOR_event_channel_op:
        return do_event_channel_op(v, args);
    case __HYPERVISOR_physdev_op:
        return do_physdev_op(v, args);
    case __HYPERVISOR_sysctl:
        return do_sysctl(v, args);
    case __HYPERVISOR_domctl:
        return do_domctl(v, args);
    case __HYPERVISOR_hypfs_op:
        return do_hypfs_op(v, args);
    case __HYPERVISOR_mca:
        return do_mca(v, args);
    case __HYPERVISOR_xenpmu_op:
        return -XEN_EOPNOTSUPP;
    default:
        return -XEN_ENOSYS;
    }
}

void pv_hypercall(struct vcpu *v)
{
    struct cpu_regs *regs = &v->pv->regs;
    long result;

    /* Linux makes this call for nearly every page fault. */
    if (likely(regs->rax == __HYPERVISOR_mmu_update)) {
        result = do_mmu_update(v, regs->hypercall_args);
    } else if (regs->rax == __HYPERVISOR_iret) {
        pv_iret(v);
        return;
    } else {
        result = pv_dispatch(v, regs->rax, regs->hypercall_args);
    }

    if (unlikely(result == -XEN_ERESTART))
        regs->rip -= SYSCALL_LENGTH;
    else
        regs->rax = result;
}

/* An entry that must go on later is written back whole, and so is as untrusted as at first. */
static long run_entry(struct vcpu *v, gva_t address)
{
    struct multicall_entry entry;
    long result;

    if (copy_from_guest(&entry, address, sizeof(entry)))
        return -XEN_EFAULT;

    /* So a multicall cannot nest, and never runs on outside kernel mode. */
    if (entry.op == __HYPERVISOR_multicall || entry.op == __HYPERVISOR_iret)
        result = -XEN_EINVAL;
    else
        result = pv_dispatch(v, entry.op, entry.args);
    work_spend(LIGHT_CALLS & BIT(entry.op % 64) ? LIGHT_ENTRY_COST : OTHER_ENTRY_COST);

    if (result == -XEN_ERESTART)
        return copy_to_guest(address, &entry, sizeof(entry)) ? -XEN_EFAULT : -XEN_ERESTART;
    return copy_to_guest(address + offsetof(struct multicall_entry, result), &result,
                         sizeof(result));
}

long do_multicall(struct vcpu *v, unsigned long *args)
{
    args[1] = (unsigned int)args[1];
    while (args[1]) {
        long result = run_entry(v, args[0]);

        if (result)
            return result;
        args[0] += sizeof(struct multicall_entry);
        args[1]--;
        if (args[1] && work_exhausted())
            return -XEN_ERESTART;
    }
    return 0;
}

#define STUB_SIZE 32

void hypercall_page_fill(void *page)
{
    /* push %rcx; push %r11; mov $number, %eax; syscall; pop %r11; pop %rcx; ret */
    static const uint8_t call[] = { 0x51, 0x41, 0x53, 0xb8, 0,    0,    0,
                                    0,    0x0f, 0x05, 0x41, 0x5b, 0x59, 0xc3 };
    /* push %rcx; push %r11; push %rax; mov $iret, %eax; syscall */
    static const uint8_t iret[] = { 0x51, 0x41, 0x53, 0x50, 0xb8, __HYPERVISOR_iret,
                                    0,    0,    0,    0x0f, 0x05 };
    const unsigned int number_offset = 4, int3 = 0xcc;

    memset(page, int3, PAGE_SIZE);
    for (unsigned long number = 0; number < PAGE_SIZE / STUB_SIZE; number++) {
        uint8_t *stub = (uint8_t *)page + number * STUB_SIZE;

        if (number == __HYPERVISOR_iret) {
            memcpy(stub, iret, sizeof(iret));
        } else {
            memcpy(stub, call, sizeof(call));
            stub[number_offset] = number;
        }
    }
}
