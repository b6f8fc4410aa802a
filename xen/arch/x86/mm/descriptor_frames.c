/*
 * Frames that serve as a GDT or LDT (E10).
 *
 * The CPU trusts a descriptor table as it does a page table: one call gate in it would lead into
 * ring 0. So these frames have a type of their own. The guest cannot write to them, every present
 * segment in them is a ring-3 one, and none holds a gate or a system segment.
 */
#include "arch/x86/mm/frames.h"
#include "arch/x86/mm/refusals.h"
#include "common/console/console.h"
#include "common/port/guest_frames.h"
#include "common/work.h"

#define DESCRIPTOR_TYPE    (0xfUL << 40)
#define DESCRIPTOR_SEGMENT BIT(44) /* code or data */
#define DESCRIPTOR_RING_3  (3UL << 45)
#define DESCRIPTOR_PRESENT BIT(47)

#define FRAME_DESCRIPTORS (PAGE_SIZE / sizeof(uint64_t))
#define VALIDATE_CYCLES   5000

/* System type 0 is the upper half of a long descriptor, and faults if it is used. */
static bool is_allowed(uint64_t descriptor)
{
    return !(descriptor & DESCRIPTOR_PRESENT) || (descriptor & DESCRIPTOR_SEGMENT) ||
           !(descriptor & DESCRIPTOR_TYPE);
}

/* Linux asks for ring 0 in its kernel's segments, and expects them to be corrected. */
static uint64_t raise_to_ring_3(uint64_t descriptor)
{
    if ((descriptor & DESCRIPTOR_PRESENT) && (descriptor & DESCRIPTOR_SEGMENT))
        return descriptor | DESCRIPTOR_RING_3;
    return descriptor;
}

static bool validate(uint64_t *descriptors)
{
    work_spend(VALIDATE_CYCLES);
    /*@ loop invariant \forall integer j; 0 <= j < i ==> allowed(descriptors[j]);
        loop assigns i; */
    for (unsigned int i = 0; i < FRAME_DESCRIPTORS; i++) {
        if (!is_allowed(descriptors[i]))
            return false;
    }
    /*@ loop invariant \forall integer j; 0 <= j < i ==> harmless(descriptors[j]);
        loop invariant \forall integer j; i <= j < FRAME_DESCRIPTORS ==> allowed(descriptors[j]);
        loop assigns i, descriptors[0 .. FRAME_DESCRIPTORS - 1]; */
    for (unsigned int i = 0; i < FRAME_DESCRIPTORS; i++)
        descriptors[i] = raise_to_ring_3(descriptors[i]);
    return true;
}

static bool get_descriptor_frame(struct mm_locked mm, mfn_t mfn)
{
    struct frame *frame = own_frame(mm, mfn);

    if (!frame)
        return false;
    if (!frame_is_in_use_as(frame, TYPE_DESCRIPTORS)) {
        if (!frame_retype(mm, frame, TYPE_DESCRIPTORS) || !validate(mfn_to_virt(mfn)))
            return false;
    }
    return count_up(&frame->type_count);
}

int mm_get_descriptor_frame(struct domain *d, mfn_t mfn)
{
    struct mm_locked mm = mm_lock(d);
    bool held = get_descriptor_frame(mm, mfn);

    if (!held)
        refuse_type(mm, mfn, "a GDT or LDT", TYPE_DESCRIPTORS);
    mm_unlock(mm);
    return held ? 0 : -XEN_EINVAL;
}

void mm_put_descriptor_frame(struct domain *d, mfn_t mfn)
{
    struct mm_locked mm = mm_lock(d);

    ASSERT(own_frame(mm, mfn) && frame_of(mfn)->type == TYPE_DESCRIPTORS);
    arch_mark_dirty(d, mfn); /* the CPU sets the accessed bits of descriptors */
    frame_put_type(mm, frame_of(mfn));
    mm_unlock(mm);
}

static COLD int refuse_descriptor(struct mm_locked mm, paddr_t address, uint64_t descriptor)
{
    const char *cause = frame_obstacle(mm, paddr_to_mfn(address), TYPE_WRITABLE);

    if (address % sizeof(descriptor))
        cause = "its address is misaligned";
    else if (!is_allowed(descriptor))
        cause = "it is a gate or a system segment";
    log_guest(locked_domain(mm), "descriptor %#lx at %#lx refused: %s", descriptor, address, cause);
    return -XEN_EINVAL;
}

int mm_write_descriptor(struct mm_locked mm, paddr_t address, uint64_t descriptor)
{
    struct frame *frame = own_frame(mm, paddr_to_mfn(address));

    if (!frame || address % sizeof(descriptor) || !is_allowed(descriptor))
        return refuse_descriptor(mm, address, descriptor);
    if (!frame_is_in_use_as(frame, TYPE_DESCRIPTORS) && !frame_make_writable(mm, frame))
        return refuse_descriptor(mm, address, descriptor);

    WRITE_ONCE(*(uint64_t *)(direct_map + address), raise_to_ring_3(descriptor));
    arch_mark_dirty(locked_domain(mm), paddr_to_mfn(address));
    return 0;
}
