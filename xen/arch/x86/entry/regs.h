/* The registers that an entry to the hypervisor saves. */
#pragma once

#include "arch/x86/tlb/modes.h"

/* What the CPU and the entry stub push. */
struct trap_frame {
    uint64_t vector, error_code;
    uint64_t rip, cs, rflags, rsp, ss;
};

struct cpu_regs {
    union {
        struct {
            unsigned long rdi, rsi, rdx, r10, r8;
        };
        unsigned long hypercall_args[5];
    };
    unsigned long r9, rax, rcx, r11, rbx, rbp, r12, r13, r14, r15;
    union {
        struct {
            uint64_t vector, error_code;
            uint64_t rip, cs, rflags, rsp, ss;
        };
        struct trap_frame frame;
    };
};
