/* The C functions that entries call. pv defines them. */
#pragma once

#include "arch/x86/entry/regs.h"

/* How to return to the loaded vCPU, whose entry page holds the frame. */
struct entry_exit {
    unsigned long cr3; /* 0 to stay on this root */
    unsigned long
        use_sysret; /* RCX and R11 are dead, the selectors flat, RIP canonical, TF clear */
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
void handle_async_event(unsigned int vector);

NORETURN void handle_double_fault(unsigned long rip, unsigned long rsp);
