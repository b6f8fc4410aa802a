/*
 * Frame ownership and changes of type.
 *
 * F3: a frame takes another type only after a flush that began after its last use in the old one.
 * F4: a frame returns to the heap only after its owner is flushed. Frames that lose their last
 * reference wait until the lock is released, so that a batch needs one flush.
 * A domain holds one reference to itself while it owns any frame.
 */
#include "arch/x86/mm/frames.h"

#include "arch/x86/hw/hw.h"
#include "arch/x86/space/hypervisor_map.h"
#include "common/domain/domain.h"
#include "common/port/guest_frames.h"
#include "common/work.h"
#include "lib/string.h"

/* No domain ever owns frame 0, so that number ends a list. */
#define NO_FRAME 0

#define FREE_CYCLES      300
#define FILL_PAGE_CYCLES 500

static void unlist_frame(struct mm_domain *mm, struct frame *frame)
{
    if (frame->prev != NO_FRAME)
        frame_table[frame->prev].next = frame->next;
    else
        mm->first_frame = frame->next;
    if (frame->next != NO_FRAME)
        frame_table[frame->next].prev = frame->prev;
    frame->flags &= ~FRAME_LISTED;
}

struct frame *frame_unlist_first(struct mm_domain *mm)
{
    if (mm->first_frame == NO_FRAME)
        return NULL;

    struct frame *frame = &frame_table[mm->first_frame];

    unlist_frame(mm, frame);
    return frame;
}

void frames_adopt(struct mm_domain *mm, mfn_t first, unsigned long count, unsigned int flags,
                  pfn_t pfn)
{
    struct frame *frames = &frame_table[first];
    pfn_t *numbers = &m2p_table[first];
    uint16_t owner = mm->owner;

    for (unsigned long i = 0; i < count; i++) {
        ASSERT(first != NO_FRAME && frames[i].owner == FRAME_OWNER_HYPERVISOR);
        frames[i].next = first + i + 1;
        frames[i].prev = first + i - 1;
        frames[i].references = flags & FRAME_ALLOCATED ? 1 : 0;
        frames[i].type_count = 0;
        frames[i].type = TYPE_NONE;
        frames[i].flags = flags | FRAME_LISTED;
        WRITE_ONCE(frames[i].owner, owner);
        WRITE_ONCE(numbers[i], pfn == INVALID_PFN ? pfn : pfn + i);
    }

    /* The run is a list already, and goes in front of the domain's. */
    frames[0].prev = NO_FRAME;
    frames[count - 1].next = mm->first_frame;
    if (mm->first_frame != NO_FRAME)
        frame_table[mm->first_frame].prev = first + count - 1;
    mm->first_frame = first;

    if (!(flags & FRAME_SHARED))
        mm->domain->pages += count;
    if (!mm->frames)
        domain_hold(mm->domain);
    mm->frames += count;
}

NOINLINE void frame_free(struct mm_domain *mm, struct frame *frame)
{
    if (frame->flags & FRAME_LISTED)
        unlist_frame(mm, frame);
    if (!(frame->flags & FRAME_SHARED))
        mm->domain->pages--;
    WRITE_ONCE(m2p_table[frame_mfn(frame)], INVALID_PFN);
    WRITE_ONCE(frame->owner, FRAME_OWNER_HYPERVISOR);

    frame->next = mm->first_freed;
    mm->first_freed = frame_mfn(frame);
    work_spend(FREE_CYCLES);
}

static NOINLINE void return_freed_frames(struct mm_domain *mm)
{
    flush_domain(mm->domain);
    while (mm->first_freed != NO_FRAME) {
        mfn_t mfn = mm->first_freed;

        mm->first_freed = frame_table[mfn].next;
        heap_free(mfn, 0);
        mm->frames--;
    }
    /* Whoever took the lock has a reference too. */
    if (!mm->frames)
        domain_put(mm->domain);
}

struct mm_domain *mm_lock(struct domain *d)
{
    struct mm_domain *mm = d->mm;

    spin_lock(&mm->lock);
    return mm;
}

void mm_unlock(struct mm_domain *mm)
{
    if (unlikely(mm->first_freed != NO_FRAME))
        return_freed_frames(mm);
    spin_unlock(&mm->lock);
}

NOINLINE bool frame_retype(struct mm_domain *mm, struct frame *frame, enum frame_type type)
{
    if (frame->type_count)
        return false;

    /* An epoch that has wrapped round to the stamp costs one needless flush. */
    if (frame->type != type && frame->type != TYPE_NONE &&
        frame->flush_stamp == flush_epoch(mm->domain))
        flush_domain(mm->domain);
    frame->type = type;
    frame->flags &= ~FRAME_REFUSED;
    return true;
}

int arch_frame_get(struct domain *d, mfn_t mfn, bool writable)
{
    struct mm_domain *mm = mm_lock(d);
    struct frame *frame = own_frame(mm, mfn);
    bool held = frame && frame_get(mm, frame, writable);

    mm_unlock(mm);
    return held ? 0 : -XEN_EINVAL;
}

void frame_put_after_use(struct mm_domain *mm, mfn_t mfn, bool writable)
{
    ASSERT(own_frame(mm, mfn));
    if (writable)
        arch_mark_dirty(mm->domain, mfn);
    frame_put(mm, &frame_table[mfn], writable);
}

void arch_frame_put(struct domain *d, mfn_t mfn, bool writable)
{
    struct mm_domain *mm = mm_lock(d);

    frame_put_after_use(mm, mfn, writable);
    mm_unlock(mm);
}

mfn_t arch_frame_alloc_shared(struct domain *d)
{
    struct mm_domain *mm = mm_lock(d);
    mfn_t mfn = READ_ONCE(d->dying) ? INVALID_MFN : heap_alloc(0, ANY_ADDRESS);

    if (mfn != INVALID_MFN) {
        frames_adopt(mm, mfn, 1, FRAME_SHARED, INVALID_PFN);
        frame_table[mfn].type = TYPE_WRITABLE;
        frame_table[mfn].type_count = 1;
    }
    mm_unlock(mm);
    return mfn;
}

int mm_clear_frame(struct mm_domain *mm, mfn_t mfn)
{
    struct frame *frame = own_frame(mm, mfn);

    if (!frame || !frame_make_writable(mm, frame))
        return -XEN_EINVAL;
    hw_zero_page(mfn_to_virt(mfn));
    arch_mark_dirty(mm->domain, mfn);
    work_spend(FILL_PAGE_CYCLES);
    return 0;
}

int mm_copy_frame(struct mm_domain *mm, mfn_t to, mfn_t from)
{
    struct frame *frame = own_frame(mm, to);

    if (!frame || !own_frame(mm, from) || !frame_make_writable(mm, frame))
        return -XEN_EINVAL;
    memmove(mfn_to_virt(to), mfn_to_virt(from), PAGE_SIZE);
    arch_mark_dirty(mm->domain, to);
    work_spend(FILL_PAGE_CYCLES);
    return 0;
}
