/*
 * The decoder of the instructions that the hypervisor carries out for a guest: those that need
 * ring 0, and stores to page tables. It sees only a copy of the bytes, and no state of any guest.
 */
#pragma once

#include "lib/types.h"

/* The CPU refuses a longer instruction. */
#define MAX_INSTRUCTION_BYTES 15

/*
 * The decoder does not ask at each byte whether it has run out. It reads on into the spare room,
 * and at the end rejects an instruction that took more than `count` bytes. So the bytes from
 * `count` on must be initialised, but may have any value.
 */
struct code_bytes {
    uint8_t bytes[32];
    size_t count;
};

enum operation {
    OP_UNKNOWN,
    OP_TRUNCATED, /* the bytes ended first */

    /* These fault in ring 3, or can be made to. */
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

    /* The stores, which are known only in 64-bit code and with memory as their destination. */
    OP_MOV,
    OP_XCHG,
    OP_CMPXCHG,
    OP_AND,
    OP_OR,
    OP_XOR,

    /* The stores that change one bit. */
    OP_BTS,
    OP_BTR,
    OP_BTC,
};

static inline bool is_store(enum operation operation)
{
    return operation >= OP_MOV;
}

static inline bool is_bit_store(enum operation operation)
{
    return operation >= OP_BTS;
}

/* In the order of the CPU's encoding. */
enum segment_register {
    SREG_ES,
    SREG_CS,
    SREG_SS,
    SREG_DS,
    SREG_FS,
    SREG_GS
};

/* A store's address is not decoded, because the page fault reports it. */
struct instruction {
    enum operation operation;
    unsigned int length;
    unsigned int operand_bytes;

    /* A store's source or a port's number. Without it, they are in general_register and in DX. */
    bool has_immediate;
    uint64_t immediate;

    /* Registers go by their numbers in the CPU's encoding. */
    unsigned int general_register;
    bool high_byte;                /* the operand is bits 8 to 15 of that register, such as AH */
    unsigned int special_register; /* a control or debug register */

    /* For port I/O on strings. */
    unsigned int address_bytes;
    enum segment_register segment;
    bool repeats;
};

/* `code_bits` is the code segment's size: 16, 32 or 64. */
struct instruction decode_instruction(const struct code_bytes *code, unsigned int code_bits);

/*
 * A short cut for the one store with which Linux unmaps every page: an 8-byte XCHG in 64-bit code,
 * with no prefix but REX. It returns false for anything else.
 */
bool decode_plain_exchange(const struct code_bytes *code, struct instruction *instruction);
