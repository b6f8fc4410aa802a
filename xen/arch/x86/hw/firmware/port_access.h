/*
 * Port I/O with every register in view. An access to a port can start an SMM handler of the
 * firmware's, which takes its arguments from any register and leaves its results in any.
 */
#pragma once

#include "lib/types.h"

/* The order is that of struct cpu_regs, and port_instructions.S follows it. */
struct port_registers {
    struct {
        unsigned long rdi, rsi, rdx, r10, r8, r9, rax, rcx, r11, rbx, rbp, r12, r13, r14, r15;
    } general;
    unsigned long flags; /* only the arithmetic ones go in, and only those change */
};

/* An IN or an OUT. A port that stands in the instruction leaves DX free to carry an argument. */
struct port_instruction {
    bool is_out;
    uint8_t bytes;
    bool has_immediate;
    uint8_t immediate;
};

/* Runs the instruction on these registers. The caller's own are out of a handler's reach. */
void hw_port_access(struct port_instruction instruction, struct port_registers *registers);
