/* Faults in the hypervisor's own code. */
#pragma once

#include "arch/x86/entry/regs.h"

/* Resumes where the faulting instruction said to, or panics. */
void handle_hypervisor_fault(struct cpu_regs *regs);

void print_registers(const struct cpu_regs *regs);
