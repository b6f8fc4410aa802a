/*
 * The instruction decoder. An x86 instruction is, in this order: any number of prefixes; in 64-bit
 * code perhaps a REX prefix, which widens the operands and the register numbers; an opcode of one
 * byte, or of two if the first is 0x0f; for some opcodes a ModRM byte, which names two operands and
 * may draw a SIB byte and a displacement after it; and for some an immediate.
 */
#include "arch/x86/pv/emulate/decode.h"
#include "lib/string.h"

/* The prefixes, two opcode bytes, ModRM, SIB, a displacement and an immediate. */
_Static_assert(MAX_INSTRUCTION_BYTES + 2 + 1 + 1 + 4 + 4 <= sizeof(((struct code_bytes *)0)->bytes),
               "decoding may overrun the spare room");

#define REX   0x40
#define REX_W 0x08 /* the operands have 8 bytes */
#define REX_R 0x04 /* adds 8 to ModRM's reg field */
#define REX_B 0x01 /* adds 8 to ModRM's r/m field */

#define MODRM_MOD(byte) ((byte) >> 6)
#define MODRM_REG(byte) ((byte) >> 3 & 7)
#define MODRM_RM(byte)  ((byte) & 7)
#define MOD_REGISTER    3 /* r/m names a register, and not memory */

#define OPCODE_ESCAPE   0x0f
#define OPCODE_XCHG     0x87
#define ESCAPED(opcode) (0x100 | (opcode))

/* Prefixes. */

#define PREFIX_SEGMENT      0x01
#define PREFIX_OPERAND_SIZE 0x02
#define PREFIX_ADDRESS_SIZE 0x04
#define PREFIX_LOCK         0x08
#define PREFIX_REPEAT       0x10

static const uint8_t prefix_kinds[0x100] = {
    [0x26] = PREFIX_SEGMENT,      [0x2e] = PREFIX_SEGMENT,      [0x36] = PREFIX_SEGMENT,
    [0x3e] = PREFIX_SEGMENT,      [0x64] = PREFIX_SEGMENT,      [0x65] = PREFIX_SEGMENT,
    [0x66] = PREFIX_OPERAND_SIZE, [0x67] = PREFIX_ADDRESS_SIZE, [0xf0] = PREFIX_LOCK,
    [0xf2] = PREFIX_REPEAT,       [0xf3] = PREFIX_REPEAT,
};

struct decoder {
    const uint8_t *next;
    unsigned int code_bits;
    unsigned int prefixes; /* PREFIX_* */
    uint8_t rex;           /* 0 if there is none */
    struct instruction result;
};

static void override_segment(struct decoder *decoder, uint8_t prefix)
{
    /* 64-bit code ignores the four older prefixes, even after one for FS or GS. */
    if (prefix >= 0x64)
        decoder->result.segment = SREG_FS + (prefix - 0x64);
    else if (decoder->code_bits != 64)
        decoder->result.segment = SREG_ES + (prefix - 0x26) / 8;
}

/* A REX prefix counts only if it comes last. */
static void take_prefixes(struct decoder *decoder)
{
    const uint8_t *end = decoder->next + MAX_INSTRUCTION_BYTES;

    for (; decoder->next < end; decoder->next++) {
        uint8_t byte = *decoder->next;

        if (prefix_kinds[byte]) {
            decoder->prefixes |= prefix_kinds[byte];
            decoder->rex = 0;
            if (prefix_kinds[byte] == PREFIX_SEGMENT)
                override_segment(decoder, byte);
        } else if (decoder->code_bits == 64 && (byte & 0xf0) == REX) {
            decoder->rex = byte;
        } else {
            return;
        }
    }
}

/* Opcodes. */

/* What follows an opcode. A "word" has 2, 4 or 8 bytes, as the prefixes say. */
enum operands {
    NO_OPERANDS,
    PORT,
    SPECIAL_REGISTER,
    FURTHER_OPCODE,

    /* A ModRM byte that names memory, and this source. */
    FROM_WORD_REGISTER,
    FROM_BYTE_REGISTER,
    FROM_WORD_IMMEDIATE,
    FROM_SHORT_IMMEDIATE, /* one byte, which stands for a word */
    FROM_BYTE_IMMEDIATE,
};

/* A store of an immediate needs no reg field, so ModRM's picks its operation from a group. */
enum group {
    GROUP_MOV,
    GROUP_LOGIC,
    GROUP_BITS,
};

static const uint8_t groups[][8] = {
    [GROUP_MOV] = { [0] = OP_MOV },
    [GROUP_LOGIC] = { [1] = OP_OR, [4] = OP_AND, [6] = OP_XOR },
    [GROUP_BITS] = { [5] = OP_BTS, [6] = OP_BTR, [7] = OP_BTC },
};

struct form {
    uint8_t operands;
    union {
        uint8_t operation, group;
    };
};

static const struct form forms[0x200] = {
    [0x08] = { FROM_BYTE_REGISTER, .operation = OP_OR },
    [0x09] = { FROM_WORD_REGISTER, .operation = OP_OR },
    [0x20] = { FROM_BYTE_REGISTER, .operation = OP_AND },
    [0x21] = { FROM_WORD_REGISTER, .operation = OP_AND },
    [0x30] = { FROM_BYTE_REGISTER, .operation = OP_XOR },
    [0x31] = { FROM_WORD_REGISTER, .operation = OP_XOR },
    [0x6c ... 0x6d] = { PORT, .operation = OP_IN_STRING },
    [0x6e ... 0x6f] = { PORT, .operation = OP_OUT_STRING },
    [0x80] = { FROM_BYTE_IMMEDIATE, .group = GROUP_LOGIC },
    [0x81] = { FROM_WORD_IMMEDIATE, .group = GROUP_LOGIC },
    [0x83] = { FROM_SHORT_IMMEDIATE, .group = GROUP_LOGIC },
    [0x86] = { FROM_BYTE_REGISTER, .operation = OP_XCHG },
    [0x87] = { FROM_WORD_REGISTER, .operation = OP_XCHG },
    [0x88] = { FROM_BYTE_REGISTER, .operation = OP_MOV },
    [0x89] = { FROM_WORD_REGISTER, .operation = OP_MOV },
    [0xc6] = { FROM_BYTE_IMMEDIATE, .group = GROUP_MOV },
    [0xc7] = { FROM_WORD_IMMEDIATE, .group = GROUP_MOV },
    [0xe4 ... 0xe5] = { PORT, .operation = OP_IN },
    [0xe6 ... 0xe7] = { PORT, .operation = OP_OUT },
    [0xec ... 0xed] = { PORT, .operation = OP_IN },
    [0xee ... 0xef] = { PORT, .operation = OP_OUT },
    [0xf4] = { NO_OPERANDS, .operation = OP_HLT },
    [0xfa] = { NO_OPERANDS, .operation = OP_CLI },
    [0xfb] = { NO_OPERANDS, .operation = OP_STI },
    [ESCAPED(0x01)] = { .operands = FURTHER_OPCODE },
    [ESCAPED(0x06)] = { NO_OPERANDS, .operation = OP_CLTS },
    [ESCAPED(0x09)] = { NO_OPERANDS, .operation = OP_WBINVD },
    [ESCAPED(0x20)] = { SPECIAL_REGISTER, .operation = OP_READ_CR },
    [ESCAPED(0x21)] = { SPECIAL_REGISTER, .operation = OP_READ_DR },
    [ESCAPED(0x22)] = { SPECIAL_REGISTER, .operation = OP_WRITE_CR },
    [ESCAPED(0x23)] = { SPECIAL_REGISTER, .operation = OP_WRITE_DR },
    [ESCAPED(0x30)] = { NO_OPERANDS, .operation = OP_WRMSR },
    [ESCAPED(0x31)] = { NO_OPERANDS, .operation = OP_RDTSC },
    [ESCAPED(0x32)] = { NO_OPERANDS, .operation = OP_RDMSR },
    [ESCAPED(0xa2)] = { NO_OPERANDS, .operation = OP_CPUID },
    [ESCAPED(0xab)] = { FROM_WORD_REGISTER, .operation = OP_BTS },
    [ESCAPED(0xb0)] = { FROM_BYTE_REGISTER, .operation = OP_CMPXCHG },
    [ESCAPED(0xb1)] = { FROM_WORD_REGISTER, .operation = OP_CMPXCHG },
    [ESCAPED(0xb3)] = { FROM_WORD_REGISTER, .operation = OP_BTR },
    [ESCAPED(0xba)] = { FROM_SHORT_IMMEDIATE, .group = GROUP_BITS },
    [ESCAPED(0xbb)] = { FROM_WORD_REGISTER, .operation = OP_BTC },
    [ESCAPED(0xc3)] = { FROM_WORD_REGISTER, .operation = OP_MOV }, /* movnti */
};

static unsigned int take_opcode(struct decoder *decoder)
{
    uint8_t first = *decoder->next++;

    return first == OPCODE_ESCAPE ? ESCAPED(*decoder->next++) : first;
}

static unsigned int reg_field(uint8_t modrm, uint8_t rex)
{
    return MODRM_REG(modrm) + (rex & REX_R ? 8 : 0);
}

/* Privileged instructions. */

/* In all twelve opcodes, bit 0 picks the wide form, and bit 3 says that the port is in DX. */
static void take_port(struct decoder *decoder, unsigned int opcode)
{
    struct instruction *result = &decoder->result;
    bool is_16_bit = decoder->code_bits == 16;
    bool other_size = decoder->prefixes & PREFIX_OPERAND_SIZE;

    result->operand_bytes = 1;
    if (opcode & 1)
        result->operand_bytes = is_16_bit != other_size ? 2 : 4;

    result->address_bytes = decoder->code_bits / 8;
    if (decoder->prefixes & PREFIX_ADDRESS_SIZE)
        result->address_bytes = decoder->code_bits == 32 ? 2 : 4;

    result->repeats = decoder->prefixes & PREFIX_REPEAT;
    result->has_immediate = !(opcode & 8);
    if (result->has_immediate)
        result->immediate = *decoder->next++;

    /* No prefix overrides the segment of a string's destination. */
    if (result->operation == OP_IN_STRING)
        result->segment = SREG_ES;
}

/* These moves take their operand for a register whatever the mod field says. */
static void take_special_register(struct decoder *decoder)
{
    uint8_t modrm = *decoder->next++;

    decoder->result.special_register = reg_field(modrm, decoder->rex);
    decoder->result.general_register = MODRM_RM(modrm) + (decoder->rex & REX_B ? 8 : 0);
}

static void take_further_opcode(struct decoder *decoder)
{
    uint8_t third_byte = *decoder->next++;

    if (third_byte == 0xd1 && !(decoder->prefixes & (PREFIX_OPERAND_SIZE | PREFIX_REPEAT)))
        decoder->result.operation = OP_XSETBV;
    else if (third_byte == 0xf9)
        decoder->result.operation = OP_RDTSCP;
}

static void decode_privileged(struct decoder *decoder, unsigned int opcode, struct form form)
{
    decoder->result.operation = form.operation;
    if (form.operands == PORT)
        take_port(decoder, opcode);
    else if (form.operands == SPECIAL_REGISTER)
        take_special_register(decoder);
    else if (form.operands == FURTHER_OPCODE)
        take_further_opcode(decoder);

    /* The CPU refuses to lock any of them. */
    if (decoder->prefixes & PREFIX_LOCK)
        decoder->result.operation = OP_UNKNOWN;
}

/* Stores. */

/* The length of a memory operand in 64-bit code, from its ModRM byte on. */
static unsigned int address_length(const uint8_t *modrm)
{
    unsigned int mod = MODRM_MOD(modrm[0]);
    bool has_sib = MODRM_RM(modrm[0]) == 4;
    unsigned int base = modrm[has_sib] & 7;

    /* With mod 0, base 5 stands for a displacement of four bytes in place of a register. */
    if (mod == 1)
        return 1 + has_sib + 1;
    return 1 + has_sib + (mod == 2 || base == 5 ? 4 : 0);
}

static unsigned int store_size(const struct decoder *decoder, enum operands operands)
{
    if (operands == FROM_BYTE_REGISTER || operands == FROM_BYTE_IMMEDIATE)
        return 1;
    if (decoder->rex & REX_W)
        return 8;
    return decoder->prefixes & PREFIX_OPERAND_SIZE ? 2 : 4;
}

/* Without a REX prefix, byte registers 4 to 7 are the second bytes of registers 0 to 3. */
static void name_source_register(struct decoder *decoder, uint8_t modrm)
{
    struct instruction *result = &decoder->result;
    unsigned int number = reg_field(modrm, decoder->rex);

    result->high_byte = result->operand_bytes == 1 && !decoder->rex && number >= 4;
    result->general_register = result->high_byte ? number - 4 : number;
}

/* An immediate has four bytes at most, and is sign-extended. */
static void take_immediate(struct decoder *decoder, enum operands operands)
{
    struct instruction *result = &decoder->result;
    unsigned int bytes = operands == FROM_WORD_IMMEDIATE ? MIN(result->operand_bytes, 4) : 1;
    unsigned int unused_bits = 64 - 8 * bytes;
    uint32_t value;

    memcpy(&value, decoder->next, sizeof(value));
    decoder->next += bytes;
    result->has_immediate = true;
    result->immediate = (int64_t)((uint64_t)value << unused_bits) >> unused_bits;
}

static void decode_store(struct decoder *decoder, struct form form)
{
    uint8_t modrm = *decoder->next;

    if (decoder->code_bits != 64 || (decoder->prefixes & PREFIX_REPEAT))
        return;
    if (MODRM_MOD(modrm) == MOD_REGISTER) {
        decoder->next++;
        return;
    }

    decoder->next += address_length(decoder->next);
    decoder->result.operand_bytes = store_size(decoder, form.operands);
    if (form.operands <= FROM_BYTE_REGISTER) {
        decoder->result.operation = form.operation;
        name_source_register(decoder, modrm);
    } else {
        decoder->result.operation = groups[form.group][MODRM_REG(modrm)];
        take_immediate(decoder, form.operands);
    }
}

struct instruction decode_instruction(const struct code_bytes *code, unsigned int code_bits)
{
    struct decoder decoder = {
        .next = code->bytes,
        .code_bits = code_bits,
        .result = { .operation = OP_UNKNOWN, .segment = SREG_DS },
    };
    size_t available = MIN(code->count, MAX_INSTRUCTION_BYTES);
    unsigned int opcode;

    take_prefixes(&decoder);
    opcode = take_opcode(&decoder);
    /*@ split opcode; */
    if (forms[opcode].operands >= FROM_WORD_REGISTER)
        decode_store(&decoder, forms[opcode]);
    else
        decode_privileged(&decoder, opcode, forms[opcode]);

    /* Every byte that had a say in the result is counted, so no spare byte can have had one. */
    decoder.result.length = decoder.next - code->bytes;
    if (decoder.result.length > available)
        decoder.result.operation = available < MAX_INSTRUCTION_BYTES ? OP_TRUNCATED : OP_UNKNOWN;
    return decoder.result;
}

bool decode_plain_exchange(const struct code_bytes *code, struct instruction *instruction)
{
    uint8_t rex = code->bytes[0], opcode = code->bytes[1], modrm = code->bytes[2];

    if ((rex & 0xf8) != (REX | REX_W) || opcode != OPCODE_XCHG || MODRM_MOD(modrm) == MOD_REGISTER)
        return false;

    *instruction = (struct instruction){
        .operation = OP_XCHG,
        .length = 2 + address_length(&code->bytes[2]),
        .operand_bytes = 8,
        .general_register = reg_field(modrm, rex),
    };
    return instruction->length <= code->count;
}
