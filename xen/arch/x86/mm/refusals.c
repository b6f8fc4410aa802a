/* Finds the cause of a refusal, and words it. */
#include "arch/x86/mm/refusals.h"

#include "arch/x86/mm/ptes.h"
#include "common/console/console.h"

static const char *const present_uses[] = {
    [TYPE_L1] = "the frame is in use as an L1 table",
    [TYPE_L2] = "the frame is in use as an L2 table",
    [TYPE_L3] = "the frame is in use as an L3 table",
    [TYPE_L4] = "the frame is in use as an L4 table",
    [TYPE_WRITABLE] = "the frame is mapped writable",
    [TYPE_DESCRIPTORS] = "the frame is in use as a GDT or LDT",
};

const char *frame_obstacle(struct mm_locked mm, mfn_t mfn, enum frame_type wanted)
{
    const struct frame *frame = own_frame(mm, mfn);

    if (!frame)
        return "the frame is not this domain's";
    if (frame->flags & FRAME_POISONED)
        return "the frame has a memory error";
    if (wanted == TYPE_NONE || frame_is_in_use_as(frame, wanted))
        return "the frame has too many references";
    if (frame->type_count)
        return present_uses[frame->type];
    if (READ_ONCE(locked_domain(mm)->dying))
        return "the domain is being destroyed";
    if (wanted == TYPE_DESCRIPTORS)
        return "the frame holds a gate or a system segment";
    return "an entry in or below the frame was refused";
}

int refuse_frame(struct mm_locked mm, mfn_t mfn, const char *use, const char *cause)
{
    log_guest(locked_domain(mm), "frame %#lx cannot be %s: %s", mfn_number(mfn), use, cause);
    return -XEN_EINVAL;
}

int refuse_type(struct mm_locked mm, mfn_t mfn, const char *use, enum frame_type wanted)
{
    return refuse_frame(mm, mfn, use, frame_obstacle(mm, mfn, wanted));
}

int refuse_pte(struct mm_locked mm, pte_t pte, unsigned int level, int error, const char *cause)
{
    log_guest(locked_domain(mm), "L%u entry %#lx refused: %s", level, pte, cause);
    return error;
}

void log_refused_leaf(struct mm_locked mm, pte_t pte)
{
    enum frame_type wanted = pte & PTE_WRITABLE ? TYPE_WRITABLE : TYPE_NONE;

    refuse_pte(mm, pte, 1, 0, frame_obstacle(mm, pte_mfn(pte), wanted));
}

static const char *branch_obstacle(struct mm_locked mm, pte_t pte, unsigned int level)
{
    const struct frame *frame = own_frame(mm, pte_mfn(pte));

    if (pte & PTE_LARGE)
        return "large pages are not supported";
    if (!branch_flags_are_valid(pte))
        return "only L1 entries may have the global or cache-control bits";
    if (frame && frame_table_level(frame) == level)
        return "recursive page tables are not supported";
    return frame_obstacle(mm, pte_mfn(pte), level - 1);
}

/* An absent PTE is refused only for L1TF, and the crash of the domain says so. */
void log_refused_branch(struct mm_locked mm, pte_t pte, unsigned int level)
{
    if (pte & PTE_PRESENT)
        refuse_pte(mm, pte, level, 0, branch_obstacle(mm, pte, level));
}
