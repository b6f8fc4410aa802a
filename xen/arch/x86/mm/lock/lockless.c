/*
 * How a backend's copy reaches the backend's own frame without the mm lock (G6). All backends are
 * in one domain, so every CPU that runs one would otherwise take that lock twice for each packet.
 *
 * The argument is the walker's. A frame leaves its domain, or ends one type and takes another, only
 * after a flush of the domain (F3, F4). That flush waits for each CPU on which one of its vCPUs is
 * loaded, and such a CPU answers only when it spins or leaves the hypervisor.
 */
#include "arch/x86/mm/frames.h"
#include "common/cpu.h"
#include "common/port/guest_frames.h"

bool arch_frame_is_usable_now(struct domain *d, mfn_t mfn, bool writable)
{
    const struct frame *frame = peek_own_frame(d->mm, mfn);

    ASSERT(d == this_cpu()->vcpu->domain);
    if (!frame || (READ_ONCE(frame->flags) & FRAME_POISONED))
        return false;

    /* A type that is not in use may have had its flush already. One that is in use cannot change.
     */
    return !writable ||
           (LOAD_ACQUIRE(frame->type_count) && READ_ONCE(frame->type) == TYPE_WRITABLE);
}
