/* The MSRs that a guest can read but not change. */
#pragma once

#include "arch/x86/pv/guest_state.h"

#define MACHINE_CHECK_BANKS 2 /* as under Xen. They never hold an error. */

/* False if this is no such MSR. */
bool read_constant_msr(const struct vcpu *v, uint32_t msr, uint64_t *value);

/* Whether a write to an MSR that is no part of the vCPU's state is ignored, or else raises #GP. */
bool msr_write_is_ignored(const struct vcpu *v, uint32_t msr, uint64_t value);
