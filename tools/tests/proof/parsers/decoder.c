/* The decoder, on any bytes and in code of each size. */
#include "decoded.h"

#include "arch/x86/pv/emulate/decode.c"

static void check(struct instruction instruction)
{
    /*@ assert instruction.operation <= OP_BTC && instruction.length <= LONGEST_DECODED; */
    if (IS_PORT_IO(instruction.operation)) {
        /*@ assert WELL_FORMED_PORT_IO(instruction); */
    } else if (instruction.operation >= OP_MOV) {
        /*@ assert is_width(instruction.operand_bytes); */
    }
}

static void decode_in(size_t is_64_bit)
{
    struct code_bytes code;

    make_any(code);
    check(decode_instruction(&code, is_64_bit ? 64 : 16 << any % 2));
}

static void prove(void)
{
    struct code_bytes code;
    struct instruction instruction;

    for_sizes(0, 1, decode_in);

    /* The short cut is given only 16 bytes. */
    Frama_C_make_unknown((char *)code.bytes, 16);
    code.count = any;
    if (decode_plain_exchange(&code, &instruction))
        check(instruction);
}
