/*
 * Entering the guest's kernel, and its way back. All of this is for the vCPU that is loaded here.
 *
 * Nothing is queued. Each function that delivers writes the callback frame at once, and leaves the
 * vCPU's saved registers at the handler's first instruction. If it cannot, it crashes the domain.
 */
#pragma once

#include "arch/x86/pv/guest_state.h"

/* `words` are the extra words of this kind of callback frame (see entry/callback_frame.h). */
void pv_enter_callback(struct vcpu *v, struct callback callback, const uint64_t *words,
                       unsigned int count);

/* Raises an exception. The error code is ignored for a vector that has none. */
void pv_inject(struct vcpu *v, unsigned int vector, unsigned int error_code);
void pv_inject_page_fault(struct vcpu *v, gva_t address, unsigned int error_code);

/* Enters a vector's handler as `int n` does: with no error code, whatever the vector. */
void pv_inject_interrupt(struct vcpu *v, unsigned int vector);

/* Steps over an emulated instruction, and raises a single-step trap if one is due. */
void pv_retire(struct vcpu *v, unsigned int length);

/*
 * An upcall is a callback that no instruction of the guest's has caused. There are three kinds: for
 * a selector that failed to load, for an NMI, and for an event.
 */
#define UPCALL_KINDS 3

bool pv_has_upcall(const struct vcpu *v);
void pv_deliver_upcall(struct vcpu *v); /* the most urgent one */

/* The iret hypercall. It replaces the vCPU's registers, and so has no result. */
void pv_iret(struct vcpu *v);
