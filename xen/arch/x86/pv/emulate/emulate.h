/* What the files that emulate instructions share. All work on the vCPU that is loaded here. */
#pragma once

#include "arch/x86/pv/emulate/decode.h"
#include "arch/x86/pv/pv.h"

enum outcome {
    OUTCOME_DONE,    /* step over the instruction */
    OUTCOME_REFUSED, /* nothing has changed, and the #GP is the guest's */
    OUTCOME_STAY,    /* another exception was raised, or the instruction must run again */
};

/* The offsets from `first` to `last` may be used. */
struct segment {
    gva_t base;
    unsigned long first, last;
    unsigned int code_bits; /* 16, 32 or 64 */
    bool readable, writable;
};

/* False if the selector names no present code or data segment. */
bool read_segment(struct vcpu *v, uint16_t selector, struct segment *segment);

/* Whether the virtual IOPL lets the current mode use every port, CLI and STI. */
bool iopl_allows(const struct vcpu *v);

enum outcome emulate_port_io(struct vcpu *v, const struct instruction *instruction,
                             unsigned int code_bits);
