/* The chain of calls that led to a place in the hypervisor. Takes no lock, and cannot fault. */
#pragma once

#include "lib/types.h"

/* All of a CPU's registers that say where it is in its calls. */
struct code_place {
    unsigned long rip, rsp, rbp;
};

/* `rip` is an instruction that has not run yet. The CPU is this one, or has stopped. */
void backtrace_print(unsigned int cpu, struct code_place place);
