/* The registers that an entry to the hypervisor saves. */
#pragma once

#include "arch/x86/tlb/modes.h"

/* The CPU pushes the last five words, and for some vectors an error code. A stub adds the rest. */
struct trap_frame {
    uint64_t vector, error_code;
    uint64_t rip, cs, rflags, rsp, ss;
};

/* The order lets a hypercall's arguments be read as an array, and push_registers follows it. */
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
