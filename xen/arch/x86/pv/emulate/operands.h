/* A guest's saved registers as the operands of an instruction. */
#pragma once

#include "arch/x86/entry/regs.h"

/* `number` is the register's in the CPU's encoding. */
static inline unsigned long *general_register(struct cpu_regs *regs, unsigned int number)
{
#define AT(name) offsetof(struct cpu_regs, name)
    static const uint8_t offsets[16] = {
        AT(rax), AT(rcx), AT(rdx), AT(rbx), AT(rsp), AT(rbp), AT(rsi), AT(rdi),
        AT(r8),  AT(r9),  AT(r10), AT(r11), AT(r12), AT(r13), AT(r14), AT(r15),
    };
#undef AT

    return (unsigned long *)((char *)regs + offsets[number % 16]);
}

/* Here and below, `bytes` is 1, 2, 4 or 8. */
static inline uint64_t operand_mask(unsigned int bytes)
{
    return ~0UL >> (64 - 8 * bytes);
}

static inline uint64_t low_bytes(uint64_t value, unsigned int bytes)
{
    return value & operand_mask(bytes);
}

/* As on the CPU, a write of four bytes clears the upper half and a shorter one keeps the rest. */
static inline void write_register(unsigned long *reg, unsigned int bytes, uint64_t value)
{
    unsigned long kept = bytes < 4 ? *reg & ~operand_mask(bytes) : 0;

    *reg = kept | low_bytes(value, bytes);
}
