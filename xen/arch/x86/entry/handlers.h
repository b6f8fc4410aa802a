/*
 * The C functions that entries call. Higher layers define them. Each starts with interrupts off, on
 * a root that maps the whole hypervisor.
 */
#pragma once

#include "arch/x86/entry/regs.h"

/*
 * How to return to the loaded vCPU. Its exit frame must be filled in, though SYSRET needs only RSP.
 * Two words come back from a function in %rax and %rdx, which is where restore_guest looks.
 */
struct entry_exit {
    /* The guest's root, or 0 to stay on this one. */
    unsigned long cr3;

    /* Only if RCX and R11 may be lost, the selectors are flat, RIP is canonical and TF is clear. */
    unsigned long use_sysret;
};

/* The guest's registers are in its cpu_regs. Another vCPU may be loaded when these return. */
struct entry_exit handle_syscall(void);
struct entry_exit handle_guest_trap(void);

/* For a CPU that has never run a guest. */
struct entry_exit handle_first_exit(void);
NORETURN void entry_run_guests(void);

/* An interrupt in the idle loop, or a fault in the hypervisor. */
void handle_hypervisor_trap(struct cpu_regs *regs);

/* An NMI or machine check, at any instruction: it must not fault, lock or serve flushes. */
void handle_async_event(const struct cpu_regs *interrupted);

NORETURN void handle_double_fault(unsigned long rip, unsigned long rsp, unsigned long rbp);
