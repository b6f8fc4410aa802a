/* A vCPU's debug registers. */
#pragma once

#include "arch/x86/pv/guest_state.h"

#define BREAKPOINTS 4

struct debug_state {
    unsigned long addresses[BREAKPOINTS];
    unsigned long status, control;       /* DR6 and DR7 */
    uint32_t address_masks[BREAKPOINTS]; /* AMD's extension */
};

void debug_init_cpu(void);
void debug_reset(struct vcpu *v);
void debug_save(struct vcpu *v);
void debug_load(struct vcpu *v);
int debug_check_context(const struct vcpu_guest_context *context);
void debug_set_context(struct vcpu *v, const struct vcpu_guest_context *context);
void debug_get_context(const struct vcpu *v, struct vcpu_guest_context *context);

/* For the loaded vCPU. -XEN_ENODEV means that there is no such register. */
int debug_read(const struct vcpu *v, unsigned long number, unsigned long *value);
int debug_write(struct vcpu *v, unsigned long number, unsigned long value);

/* The MSR of each breakpoint's address mask. */
extern const uint32_t debug_mask_msrs[BREAKPOINTS];

bool debug_has_breakpoints(const struct vcpu *v);

/* Moves the CPU's DR6 into the guest's, after a #DB that is the guest's. */
void debug_note_trap(struct vcpu *v);
void debug_note_single_step(struct vcpu *v);
