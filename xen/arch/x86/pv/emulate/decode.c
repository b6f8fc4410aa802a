/* The decoder. It reads each byte once, and never beyond the count given or the CPU's limit. */
#include "arch/x86/pv/emulate/decode.h"

#define REX_B 0x1
#define REX_R 0x4

struct decoder {
    const uint8_t *bytes;
    size_t count;
    unsigned int code_bits;

    size_t length; /* goes past count if the bytes run out */
    uint8_t rex;
    bool other_operand_size, other_address_size, locked;
    struct instruction result;
};

/* Zero once the bytes have run out, which is no prefix and so ends every loop. */
static uint8_t next_byte(struct decoder *decoder)
{
    size_t index = decoder->length++;

    return index < decoder->count ? decoder->bytes[index] : 0;
}

static bool take_legacy_prefix(struct decoder *decoder, uint8_t byte)
{
    switch (byte) {
    case 0x26:
    case 0x2e:
    case 0x36:
    case 0x3e:
        /* 64-bit code ignores these four, even after an FS or GS prefix. */
        if (decoder->code_bits != 64)
            decoder->result.segment = SREG_ES + (byte - 0x26) / 8;
        return true;
    case 0x64:
    case 0x65:
        decoder->result.segment = SREG_FS + (byte - 0x64);
        return true;
    case 0x66:
        decoder->other_operand_size = true;
        return true;
    case 0x67:
        decoder->other_address_size = true;
        return true;
    case 0xf0:
        decoder->locked = true;
        return true;
    case 0xf2:
    case 0xf3:
        decoder->result.repeats = true;
        return true;
    default:
        return false;
    }
}

/* Gives the first byte that is not a prefix. A REX prefix counts only if it comes last. */
static uint8_t take_prefixes(struct decoder *decoder)
{
    for (;;) {
        uint8_t byte = next_byte(decoder);

        if (decoder->code_bits == 64 && (byte & 0xf0) == 0x40)
            decoder->rex = byte;
        else if (take_legacy_prefix(decoder, byte))
            decoder->rex = 0;
        else
            return byte;
    }
}

/* In all twelve opcodes, bit 0 picks the wide form and bit 1 the direction. */
static enum operation decode_port_io(struct decoder *decoder, uint8_t opcode)
{
    struct instruction *result = &decoder->result;
    bool is_16_bit = decoder->code_bits == 16;
    bool is_out = opcode & 2;

    result->operand_bytes = 1;
    if (opcode & 1)
        result->operand_bytes = is_16_bit != decoder->other_operand_size ? 2 : 4;

    result->address_bytes = decoder->code_bits / 8;
    if (decoder->other_address_size)
        result->address_bytes = decoder->code_bits == 32 ? 2 : 4;

    result->port_in_dx = opcode & 8;
    if (!result->port_in_dx)
        result->port = next_byte(decoder);

    if (opcode >= 0xe4)
        return is_out ? OP_OUT : OP_IN;
    if (!is_out)
        result->segment = SREG_ES;
    return is_out ? OP_OUT_STRING : OP_IN_STRING;
}

/* These moves take their operand for a register whatever the mod field says. */
static enum operation decode_special_move(struct decoder *decoder, enum operation operation)
{
    uint8_t modrm = next_byte(decoder);

    decoder->result.special_register = (modrm >> 3 & 7) + (decoder->rex & REX_R ? 8 : 0);
    decoder->result.general_register = (modrm & 7) + (decoder->rex & REX_B ? 8 : 0);
    return operation;
}

static enum operation decode_group_7(struct decoder *decoder)
{
    switch (next_byte(decoder)) {
    case 0xd1:
        return decoder->other_operand_size || decoder->result.repeats ? OP_UNKNOWN : OP_XSETBV;
    case 0xf9:
        return OP_RDTSCP;
    default:
        return OP_UNKNOWN;
    }
}

static enum operation decode_escaped(struct decoder *decoder)
{
    switch (next_byte(decoder)) {
    case 0x01:
        return decode_group_7(decoder);
    case 0x06:
        return OP_CLTS;
    case 0x09:
        return OP_WBINVD;
    case 0x20:
        return decode_special_move(decoder, OP_READ_CR);
    case 0x21:
        return decode_special_move(decoder, OP_READ_DR);
    case 0x22:
        return decode_special_move(decoder, OP_WRITE_CR);
    case 0x23:
        return decode_special_move(decoder, OP_WRITE_DR);
    case 0x30:
        return OP_WRMSR;
    case 0x31:
        return OP_RDTSC;
    case 0x32:
        return OP_RDMSR;
    case 0xa2:
        return OP_CPUID;
    default:
        return OP_UNKNOWN;
    }
}

static enum operation decode_opcode(struct decoder *decoder, uint8_t opcode)
{
    switch (opcode) {
    case 0x0f:
        return decode_escaped(decoder);
    case 0x6c ... 0x6f:
    case 0xe4 ... 0xe7:
    case 0xec ... 0xef:
        return decode_port_io(decoder, opcode);
    case 0xf4:
        return OP_HLT;
    case 0xfa:
        return OP_CLI;
    case 0xfb:
        return OP_STI;
    default:
        return OP_UNKNOWN;
    }
}

struct instruction decode_instruction(const uint8_t *bytes, size_t count, unsigned int code_bits)
{
    struct decoder decoder = {
        .bytes = bytes,
        .count = MIN(count, MAX_INSTRUCTION_BYTES),
        .code_bits = code_bits,
        .result.segment = SREG_DS,
    };
    enum operation operation = decode_opcode(&decoder, take_prefixes(&decoder));

    if (decoder.length > decoder.count)
        operation = decoder.count < MAX_INSTRUCTION_BYTES ? OP_TRUNCATED : OP_UNKNOWN;
    else if (decoder.locked)
        operation = OP_UNKNOWN;

    decoder.result.operation = operation;
    decoder.result.length = decoder.length;
    return decoder.result;
}
