/* The CR0 and CR4 that a guest sees. CR2 is in its vcpu_info, and CR3 is its kernel root. */
#pragma once

#include "arch/x86/pv/guest_state.h"

#define GUEST_CR0_FIXED (CR0_PE | CR0_MP | CR0_ET | CR0_NE | CR0_WP | CR0_AM | CR0_PG)
#define GUEST_CR4_FIXED (CR4_PAE | CR4_MCE | CR4_OSFXSR | CR4_OSXMMEXCPT)

unsigned long guest_cr0(const struct vcpu *v);
void guest_set_cr4(struct vcpu *v, unsigned long value); /* drops the bits that it may not choose */

/* Applies v->pv->cr4, and whether the domain's TSC is emulated, to a loaded or stopped vCPU. */
void pv_cr4_changed(struct vcpu *v);
