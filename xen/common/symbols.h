/* The names and stack frames of the hypervisor's functions, for backtraces. */
#pragma once

#include "lib/types.h"

/* The function that holds the address, and the offset into it; NULL if there is none. */
const char *symbol_name(unsigned long address, unsigned long *offset);

enum frame_base {
    FRAME_UNKNOWN,
    FRAME_FROM_RSP,
    FRAME_FROM_RBP
};

/* A frame ends just above its return address, at `offset` from a register. */
struct frame_rule {
    uint16_t offset;
    uint8_t base;     /* an enum frame_base */
    uint8_t rbp_slot; /* the caller's RBP is so many words below the end; 0 if it is still in RBP */
};

/* The rule that holds just before the instruction at this address runs. */
struct frame_rule symbol_frame_rule(unsigned long address);
