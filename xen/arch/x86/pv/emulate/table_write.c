/*
 * Emulates the guest kernel's stores to its own L1 tables, which it maps read-only (A9).
 *
 * The fault gives the operand's address, so only the operation, its registers and its length are
 * decoded. The guest may have changed the instruction since it faulted. That cannot matter, because
 * the result is validated like any other entry.
 */
#include "arch/x86/mm/locked.h"
#include "arch/x86/pv/pv.h"
#include "lib/string.h"

#define MAX_LENGTH   15
#define MAX_PREFIXES 5

/* Prefixes, REX, two opcode bytes, ModRM, SIB, a displacement and an immediate. */
#define CODE_BYTES 24
_Static_assert(MAX_PREFIXES + 1 + 2 + 1 + 1 + 4 + 4 <= CODE_BYTES, "decoding may overrun");

#define PREFIX_OPERAND_SIZE 0x66
#define OPCODE_ESCAPE       0x0f
#define OPCODE_XCHG         0x87
#define REX_W               0x08
#define REX_R               0x04

#define RESULT_FLAGS (FLAG_CF | FLAG_PF | FLAG_AF | FLAG_ZF | FLAG_SF | FLAG_OF)

enum operation {
    OP_NONE,
    OP_MOV,
    OP_XCHG,
    OP_CMPXCHG,
    OP_AND,
    OP_OR,
    OP_XOR,
    OP_BTS,
    OP_BTR,
    OP_BTC,

    /* These take their operation from the ModRM byte. */
    GROUP_MOV,
    GROUP_LOGIC,
    GROUP_BITS,
};

enum operands {
    WORD_REGISTER, /* "word" is 2, 4 or 8 bytes */
    BYTE_REGISTER,
    WORD_IMMEDIATE,
    WORD_SHORT_IMMEDIATE,
    BYTE_IMMEDIATE,
};

struct form {
    uint8_t operation, operands;
};

#define ESCAPED(opcode) (0x100 | (opcode))

static const struct form forms[0x200] = {
    [0x08] = { OP_OR, BYTE_REGISTER },
    [0x09] = { OP_OR, WORD_REGISTER },
    [0x20] = { OP_AND, BYTE_REGISTER },
    [0x21] = { OP_AND, WORD_REGISTER },
    [0x30] = { OP_XOR, BYTE_REGISTER },
    [0x31] = { OP_XOR, WORD_REGISTER },
    [0x80] = { GROUP_LOGIC, BYTE_IMMEDIATE },
    [0x81] = { GROUP_LOGIC, WORD_IMMEDIATE },
    [0x83] = { GROUP_LOGIC, WORD_SHORT_IMMEDIATE },
    [0x86] = { OP_XCHG, BYTE_REGISTER },
    [0x87] = { OP_XCHG, WORD_REGISTER },
    [0x88] = { OP_MOV, BYTE_REGISTER },
    [0x89] = { OP_MOV, WORD_REGISTER },
    [0xc6] = { GROUP_MOV, BYTE_IMMEDIATE },
    [0xc7] = { GROUP_MOV, WORD_IMMEDIATE },
    [ESCAPED(0xab)] = { OP_BTS, WORD_REGISTER },
    [ESCAPED(0xb0)] = { OP_CMPXCHG, BYTE_REGISTER },
    [ESCAPED(0xb1)] = { OP_CMPXCHG, WORD_REGISTER },
    [ESCAPED(0xb3)] = { OP_BTR, WORD_REGISTER },
    [ESCAPED(0xba)] = { GROUP_BITS, WORD_SHORT_IMMEDIATE },
    [ESCAPED(0xbb)] = { OP_BTC, WORD_REGISTER },
    [ESCAPED(0xc3)] = { OP_MOV, WORD_REGISTER }, /* movnti */
};

static const uint8_t groups[][8] = {
    [GROUP_MOV] = { [0] = OP_MOV },
    [GROUP_LOGIC] = { [1] = OP_OR, [4] = OP_AND, [6] = OP_XOR },
    [GROUP_BITS] = { [5] = OP_BTS, [6] = OP_BTR, [7] = OP_BTC },
};

/* Segments, operand and address size, and lock. Only the operand size matters here. */
static const bool is_prefix[0x100] = {
    [0x26] = true, [0x2e] = true, [0x36] = true, [0x3e] = true, [0x64] = true,
    [0x65] = true, [0x66] = true, [0x67] = true, [0xf0] = true,
};

#define PLACE(name) offsetof(struct cpu_regs, name)

static const uint8_t register_places[16] = {
    PLACE(rax), PLACE(rcx), PLACE(rdx), PLACE(rbx), PLACE(rsp), PLACE(rbp), PLACE(rsi), PLACE(rdi),
    PLACE(r8),  PLACE(r9),  PLACE(r10), PLACE(r11), PLACE(r12), PLACE(r13), PLACE(r14), PLACE(r15),
};

/* A register, or AH and its like if shift is 8. */
struct register_part {
    unsigned long *whole;
    unsigned int shift;
};

struct instruction {
    enum operation operation;
    unsigned int length;
    unsigned int size; /* of the operands, in bytes */
    uint64_t mask;     /* of that many bytes */
    uint64_t source;
    struct register_part source_register;
};

/* Decoding. */

/* The instruction may end just before a page that cannot be fetched. */
static COLD size_t fetch_near_page_end(struct vcpu *v, gva_t rip, uint8_t *code)
{
    size_t first_part = PAGE_SIZE - PAGE_OFFSET(rip);
    struct guest_fault fault;

    memset(code, 0, CODE_BYTES);
    if (guest_read(v, MODE_KERNEL, code, rip, CODE_BYTES, &fault))
        return MAX_LENGTH;
    return guest_read(v, MODE_KERNEL, code, rip, first_part, &fault) ? MIN(first_part, MAX_LENGTH)
                                                                     : 0;
}

/*
 * Gives the greatest length that the instruction can have. The CPU has just fetched it, so a read
 * will do, and that can use the walk cache.
 */
static size_t fetch(struct vcpu *v, gva_t rip, uint8_t *code)
{
    struct guest_fault fault;

    if (unlikely(PAGE_OFFSET(rip) > PAGE_SIZE - CODE_BYTES))
        return fetch_near_page_end(v, rip, code);
    return guest_read(v, MODE_KERNEL, code, rip, CODE_BYTES, &fault) ? MAX_LENGTH : 0;
}

/* The length of a memory operand, from its ModRM byte on. */
static unsigned int address_length(const uint8_t *modrm)
{
    unsigned int mod = modrm[0] >> 6;
    bool has_sib = (modrm[0] & 7) == 4;
    unsigned int base = modrm[has_sib] & 7;

    if (mod == 1)
        return 1 + has_sib + 1;
    return 1 + has_sib + (mod == 2 || base == 5 ? 4 : 0);
}

static struct register_part find_register(struct cpu_regs *regs, unsigned int number, uint8_t rex,
                                          unsigned int size)
{
    bool high_byte = size == 1 && !rex && number >= 4;

    if (high_byte)
        number -= 4;
    if (rex & REX_R)
        number += 8;
    return (struct register_part){ (unsigned long *)((char *)regs + register_places[number]),
                                   high_byte ? 8 : 0 };
}

/* Sign-extends it, and gives its length. */
static unsigned int read_immediate(const uint8_t *code, enum operands operands,
                                   struct instruction *instruction)
{
    unsigned int bytes = operands == WORD_IMMEDIATE ? MIN(instruction->size, 4) : 1;
    unsigned int unused_bits = 64 - 8 * bytes;
    uint32_t value;

    memcpy(&value, code, sizeof(value));
    instruction->source = (int64_t)((uint64_t)value << unused_bits) >> unused_bits;
    return bytes;
}

static bool decode(const uint8_t *code, struct cpu_regs *regs, struct instruction *instruction)
{
    const uint8_t *next = code;
    unsigned int size = 4;

    for (; is_prefix[*next] && next < code + MAX_PREFIXES; next++) {
        if (*next == PREFIX_OPERAND_SIZE)
            size = 2;
    }

    uint8_t rex = (*next & 0xf0) == 0x40 ? *next++ : 0;
    unsigned int opcode = *next++;

    if (opcode == OPCODE_ESCAPE)
        opcode = ESCAPED(*next++);

    struct form form = forms[opcode];
    unsigned int number = *next >> 3 & 7;
    bool names_memory = *next >> 6 != 3;

    if (form.operands == BYTE_REGISTER || form.operands == BYTE_IMMEDIATE)
        size = 1;
    else if (rex & REX_W)
        size = 8;
    instruction->size = size;
    instruction->mask = ~0UL >> (64 - 8 * size);
    instruction->source_register = find_register(regs, number, rex, size);

    next += address_length(next);
    if (form.operation < GROUP_MOV) {
        instruction->operation = form.operation;
        instruction->source =
            *instruction->source_register.whole >> instruction->source_register.shift;
    } else {
        instruction->operation = groups[form.operation][number];
        next += read_immediate(next, form.operands, instruction);
    }
    instruction->source &= instruction->mask;
    instruction->length = next - code;
    return instruction->operation != OP_NONE && names_memory;
}

/* The case of decode() with which Linux unmaps every page: a 64-bit xchg with no prefix. */
static bool decode_exchange(const uint8_t *code, struct cpu_regs *regs,
                            struct instruction *instruction)
{
    uint8_t rex = code[0], modrm = code[2];

    if ((rex & 0xf8) != (0x40 | REX_W) || code[1] != OPCODE_XCHG || modrm >> 6 == 3)
        return false;

    struct register_part source = find_register(regs, modrm >> 3 & 7, rex, sizeof(pte_t));

    *instruction = (struct instruction){
        .operation = OP_XCHG,
        .length = 2 + address_length(&code[2]),
        .size = sizeof(pte_t),
        .mask = ~0UL,
        .source = *source.whole,
        .source_register = source,
    };
    return true;
}

/* Execution. Values are cut to the operands' size. */

static uint64_t selected_bit(const struct instruction *instruction)
{
    return BIT(instruction->source & (8 * instruction->size - 1));
}

static uint64_t compute(const struct instruction *instruction, const struct cpu_regs *regs,
                        uint64_t old)
{
    if (likely(instruction->operation <= OP_XCHG))
        return instruction->source;

    switch (instruction->operation) {
    case OP_CMPXCHG:
        return old == (regs->rax & instruction->mask) ? instruction->source : old;
    case OP_AND:
        return old & instruction->source;
    case OP_OR:
        return old | instruction->source;
    case OP_XOR:
        return old ^ instruction->source;
    case OP_BTS:
        return old | selected_bit(instruction);
    case OP_BTR:
        return old & ~selected_bit(instruction);
    default:
        return old ^ selected_bit(instruction);
    }
}

/* As on the CPU, a 32-bit write clears the upper half and a shorter one keeps the rest. */
static void write_register(const struct instruction *instruction, struct register_part part,
                           uint64_t value)
{
    if (instruction->size >= 4)
        *part.whole = value;
    else
        *part.whole = (*part.whole & ~(instruction->mask << part.shift)) | value << part.shift;
}

static unsigned long logic_flags(uint64_t result, uint64_t mask)
{
    uint64_t sign = mask ^ mask >> 1;

    return (result ? 0 : FLAG_ZF) | (result & sign ? FLAG_SF : 0) |
           (__builtin_parity(result & 0xff) ? 0 : FLAG_PF);
}

static unsigned long comparison_flags(uint64_t left, uint64_t right, uint64_t mask)
{
    uint64_t sign = mask ^ mask >> 1;
    uint64_t difference = (left - right) & mask;

    return logic_flags(difference, mask) | (left < right ? FLAG_CF : 0) |
           ((left ^ right ^ difference) & FLAG_AF) |
           ((left ^ right) & (left ^ difference) & sign ? FLAG_OF : 0);
}

static void replace_flags(struct cpu_regs *regs, unsigned long which, unsigned long flags)
{
    regs->rflags = (regs->rflags & ~which) | flags;
}

static void update_registers(const struct instruction *instruction, struct cpu_regs *regs,
                             uint64_t old, uint64_t result)
{
    enum operation operation = instruction->operation;
    uint64_t mask = instruction->mask;

    if (likely(operation == OP_XCHG)) {
        write_register(instruction, instruction->source_register, old);
    } else if (operation == OP_CMPXCHG) {
        replace_flags(regs, RESULT_FLAGS, comparison_flags(regs->rax & mask, old, mask));
        if (!(regs->rflags & FLAG_ZF))
            write_register(instruction, (struct register_part){ &regs->rax, 0 }, old);
    } else if (operation >= OP_BTS) {
        replace_flags(regs, FLAG_CF, old & selected_bit(instruction) ? FLAG_CF : 0);
    } else if (operation != OP_MOV) {
        replace_flags(regs, RESULT_FLAGS, logic_flags(result, mask));
    }
}

/* These give the instruction's length, or an error if it has had no effect. */

static int execute(struct mm_domain *mm, struct cpu_regs *regs,
                   const struct instruction *instruction, pte_t *slot, unsigned int offset)
{
    /* For a bit, the CPU may report any part of the word that holds it. */
    if (instruction->operation >= OP_BTS)
        offset &= ~(instruction->size - 1);
    if (offset & (instruction->size - 1))
        return -XEN_EINVAL;

    unsigned int shift = 8 * offset;
    pte_t entry = READ_ONCE(*slot);
    uint64_t old = entry >> shift & instruction->mask;
    uint64_t result = compute(instruction, regs, old);
    int error = mm_swap_entry(mm, slot, entry, entry ^ (old ^ result) << shift);

    if (unlikely(error))
        return error;
    update_registers(instruction, regs, old, result);
    return instruction->length;
}

static int emulate(struct mm_domain *mm, struct vcpu *v, gva_t address)
{
    struct cpu_regs *regs = &v->pv->regs;
    pte_t *slot = mm_find_protected_entry(mm, v, address);
    struct instruction instruction;
    uint8_t code[CODE_BYTES];
    size_t available = slot ? fetch(v, regs->rip, code) : 0;

    if (!available)
        return -XEN_EINVAL;

    /* Two calls, so that the compiler can drop from the first all that an xchg does not need. */
    if (decode_exchange(code, regs, &instruction) && instruction.length <= available)
        return execute(mm, regs, &instruction, slot, address % sizeof(pte_t));
    if (decode(code, regs, &instruction) && instruction.length <= available)
        return execute(mm, regs, &instruction, slot, address % sizeof(pte_t));
    return -XEN_EINVAL;
}

FLATTEN bool pv_emulate_table_write(struct vcpu *v, gva_t address)
{
    struct mm_domain *mm = mm_lock(v->domain);
    int result = mm_finish(mm);

    if (likely(!result))
        result = emulate(mm, v, address);
    mm_unlock(mm);

    /* After -XEN_ERESTART the guest executes the instruction again. */
    if (likely(result > 0))
        pv_retire(v, result);
    return result > 0 || result == -XEN_ERESTART;
}
