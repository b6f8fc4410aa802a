/* Decoding the privileged instructions that a PV guest may execute. It touches no guest state. */
#pragma once

#include "lib/types.h"

#define MAX_INSTRUCTION_BYTES 15

enum operation {
    OP_UNKNOWN,
    OP_TRUNCATED, /* the bytes ended first */
    OP_IN,
    OP_OUT,
    OP_IN_STRING,
    OP_OUT_STRING,
    OP_CLI,
    OP_STI,
    OP_HLT,
    OP_CLTS,
    OP_WBINVD,
    OP_READ_CR,
    OP_WRITE_CR,
    OP_READ_DR,
    OP_WRITE_DR,
    OP_RDMSR,
    OP_WRMSR,
    OP_RDTSC,
    OP_RDTSCP,
    OP_XSETBV,
    OP_CPUID,
};

/* In the order of the CPU's encoding. */
enum segment_register {
    SREG_ES,
    SREG_CS,
    SREG_SS,
    SREG_DS,
    SREG_FS,
    SREG_GS
};

struct instruction {
    enum operation operation;
    unsigned int length;

    /* Port I/O. */
    unsigned int operand_bytes, address_bytes;
    enum segment_register segment; /* of the memory operand */
    bool repeats;
    bool port_in_dx;
    uint8_t port;

    /* Moves to and from control and debug registers. */
    unsigned int special_register, general_register;
};

/* `code_bits` is the code segment's size: 16, 32 or 64. */
struct instruction decode_instruction(const uint8_t *bytes, size_t count, unsigned int code_bits);
