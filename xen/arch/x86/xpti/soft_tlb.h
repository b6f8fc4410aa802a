/*
 * While a domain's writes are tracked, its shadows do not lead into the guest's tables but into
 * private ones, filled on page faults. These act only as a TLB: they hold no references, and every
 * flush empties them before the vCPU runs again.
 */
#pragma once

#include "arch/x86/xpti/xpti.h"

/* The most memory that tracking takes for each vCPU. When it runs out, all is dropped. */
#define SOFT_TLB_TABLES 128

/* For a stopped vCPU, under the mm lock. Set its roots again afterwards. */
int soft_tlb_start(struct vcpu *v);
void soft_tlb_stop(struct vcpu *v);

/* The rest are for the vCPU that is loaded here. */

bool soft_tlb_is_on(const struct vcpu *v);

/* The L1 table for a guest address. The levels above it allow everything. */
pte_t *soft_tlb_leaves(struct vcpu *v, enum guest_mode mode, gva_t address);

/* Applies the flushes since the last call. Call before each exit to the guest. */
void soft_tlb_catch_up(struct vcpu *v);
