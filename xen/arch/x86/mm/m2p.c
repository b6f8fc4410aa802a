/* Writes to the M2P. Only a frame's owner, or dom0 on its behalf, may change the frame's number. */
#include "arch/x86/mm/m2p.h"

#include "arch/x86/mm/frames.h"
#include "arch/x86/mm/refusals.h"
#include "common/port/guest_frames.h"

#define M2P_EXTENT_FRAMES (MIB(2) >> PAGE_SHIFT)

void m2p_write_run(mfn_t first, unsigned long count, pfn_t pfn)
{
    for (unsigned long i = 0; i < count; i++)
        m2p_write(mfn_add(first, i), pfn_is_invalid(pfn) ? pfn : pfn_add(pfn, i));
}

bool is_m2p_frame(mfn_t mfn)
{
    for (unsigned long i = 0; i < space_m2p_extent_count(); i++) {
        if (mfn_in_run(mfn, space_m2p_extent(i), M2P_EXTENT_FRAMES))
            return true;
    }
    return false;
}

/* A migration sends pages by pfn, so a frame with a new number must be sent again. */
static int write_own_m2p(struct mm_locked mm, mfn_t mfn, pfn_t pfn)
{
    if (!own_frame(mm, mfn))
        return refuse_type(mm, mfn, "renumbered", TYPE_NONE);
    m2p_write(mfn, pfn);
    arch_mark_dirty(locked_domain(mm), mfn);
    return 0;
}

NOINLINE int mm_write_m2p(struct mm_locked mm, mfn_t mfn, pfn_t pfn, domid_t source)
{
    if (source == DOMID_SELF)
        return write_own_m2p(mm, mfn, pfn);

    struct domain *d = source < DOMID_FIRST_RESERVED ? domain_get(source) : NULL;

    if (!d)
        return -XEN_EINVAL;

    mm_unlock(mm);

    struct mm_locked owner = mm_visit(d);
    int error = write_own_m2p(owner, mfn, pfn);

    mm_end_visit(owner);
    domain_put(d);
    mm_lock(locked_domain(mm));
    return error;
}
