/* Holding and mapping a domain's frames. Those that change a count take the domain's mm lock. */
#pragma once

#include "common/domain/domain.h"

/*
 * References a frame that d owns, and if `writable` holds it in the writable type too. The end of
 * a writable reference marks the frame dirty, so its holder need not mark each write.
 */
MUST_CHECK int arch_frame_get(struct domain *d, mfn_t mfn, bool writable);
void arch_frame_put(struct domain *d, mfn_t mfn, bool writable);

/*
 * As arch_frame_put(), but the frames that such calls free share one flush. If the first gives
 * true, it has freed the frame, and the second must follow.
 */
bool arch_frame_put_in_batch(struct domain *d, mfn_t mfn, bool writable);
void arch_end_put_batch(struct domain *d);

/*
 * Whether a frame of the loaded vCPU's domain may be used with no reference, until this CPU next
 * takes a lock, spins or flushes. If not, arch_frame_get() may still succeed. Mark what is written.
 */
bool arch_frame_is_usable_now(struct domain *d, mfn_t mfn, bool writable);

/*
 * A zeroed frame that d may map but not give back or retype, and that is not counted in its pages;
 * or INVALID_MFN. The caller ends its own use with arch_frame_put(d, mfn, true).
 */
mfn_t arch_frame_alloc_shared(struct domain *d);

/*
 * Write and clear the PTE of a grant mapping in the loaded vCPU's domain. They take GNTMAP_* flags
 * and return GNTST_*. They neither flush nor reference the frame: that belongs to the handle.
 */
int arch_grant_map(struct vcpu *v, uint64_t host_address, unsigned int flags, mfn_t mfn);
int arch_grant_unmap(struct vcpu *v, uint64_t host_address, unsigned int flags, mfn_t mfn);

/* When this returns, no CPU can use a translation that d's tables held before. */
void arch_flush_domain(struct domain *d);

/* Call after writing to a frame of d on its behalf. Takes no lock. */
void arch_mark_dirty(struct domain *d, mfn_t mfn);
