/* Finding and copying the instruction at the loaded vCPU's RIP, in code of any size. */
#pragma once

#include "arch/x86/mm/mm.h"
#include "arch/x86/pv/emulate/decode.h"
#include "arch/x86/pv/emulate/outcome.h"
#include "arch/x86/pv/guest_state.h"

/* The offsets from `first` to `last` may be used. */
struct segment {
    unsigned long base;
    unsigned long first, last;
    unsigned int code_bits; /* 16, 32 or 64 */
    bool readable, writable;
};

/* False if the selector names no present code or data segment. */
bool read_segment(struct vcpu *v, uint16_t selector, struct segment *segment);

struct code {
    struct code_bytes fetched;
    size_t limit; /* the bytes up to the end of the segment, or of the longest instruction */
    gva_t address;
    unsigned int bits;
    struct guest_fault fault;
};

/* Prepares `code`, with no bytes yet. False if RIP lies outside any code segment. */
bool locate_code(struct vcpu *v, struct code *code);

/*
 * Adds bytes, but only up to the end of a page, since the instruction may end there and the next
 * page need not be mapped. OUTCOME_STAY means that code->fault describes a page fault.
 */
enum outcome fetch_more(struct vcpu *v, struct code *code);
