/* What decoder.c proves of each decoded instruction, and all that emulator.c assumes of one. */
#pragma once

#include "inputs.h"

#include "arch/x86/pv/emulate/decode.h"

/*@ predicate is_width(integer bytes) = bytes == 1 || bytes == 2 || bytes == 4 || bytes == 8; */

/* No read may then leave `bytes` for the next member, which Eva would not see by itself. */
#define LONGEST_DECODED 28

#define IS_PORT_IO(operation) ((operation) >= OP_IN && (operation) <= OP_OUT_STRING)
#define WELL_FORMED_PORT_IO(instruction)                                                           \
    is_width((instruction).operand_bytes) && (instruction).operand_bytes <= 4 &&                   \
        is_width((instruction).address_bytes)
