/* The references that keep whole trees valid: pins, and the roots of vCPUs. */
#include "arch/x86/mm/dirty/mirror.h"
#include "arch/x86/mm/entries.h"
#include "common/domain/domain.h"
#include "common/port/guest_frames.h"

static int pin_table(struct mm_domain *mm, mfn_t mfn, unsigned int level)
{
    struct frame *frame = own_frame(mm, mfn);

    if (!frame || (frame->flags & FRAME_PINNED) || READ_ONCE(mm->domain->dying))
        return -XEN_EINVAL;

    int error = table_get(mm, mfn, level);

    if (!error) {
        frame->flags |= FRAME_PINNED;
        arch_mark_dirty(mm->domain, mfn);
    }
    return error;
}

int mm_pin_table(struct domain *d, mfn_t mfn, unsigned int level)
{
    struct mm_domain *mm = mm_lock(d);
    int error = mm_finish(mm);

    ASSERT(level >= 1 && level <= TOP_LEVEL);
    if (!error)
        error = pin_table(mm, mfn, level);
    mm_unlock(mm);
    return error;
}

int mm_unpin_table(struct mm_domain *mm, mfn_t mfn)
{
    struct frame *frame = own_frame(mm, mfn);

    if (!frame || !(frame->flags & FRAME_PINNED))
        return -XEN_EINVAL;
    frame->flags &= ~FRAME_PINNED;
    arch_mark_dirty(mm->domain, mfn);
    table_put(mm, mfn);
    return 0;
}

static int get_root(struct mm_domain *mm, mfn_t l4)
{
    if (l4 == INVALID_MFN)
        return 0;
    return READ_ONCE(mm->domain->dying) ? -XEN_EINVAL : table_get(mm, l4, TOP_LEVEL);
}

static void put_root(struct mm_domain *mm, mfn_t l4)
{
    if (l4 != INVALID_MFN)
        table_put(mm, l4);
}

/* Hands the reference on l4 to the vCPU, and drops the one on its old root. */
static void install_root(struct mm_domain *mm, struct vcpu *v, enum guest_mode mode, mfn_t l4)
{
    mfn_t old = v->mm->roots[mode];

    v->mm->roots[mode] = l4;
    v->mm->root_tables[mode] = l4 == INVALID_MFN ? empty_table : mfn_to_virt(l4);
    if (shadow_switch(v, mode, l4, mm->changes) && unlikely(mm->log_dirty.enabled))
        mirror_root(mm, v, mode);
    put_root(mm, old);
}

int mm_set_root(struct vcpu *v, enum guest_mode mode, mfn_t l4)
{
    struct mm_domain *mm = mm_lock(v->domain);
    int error = mm_finish(mm);

    if (!error)
        error = get_root(mm, l4);
    if (!error) {
        install_root(mm, v, mode, l4);
        error = mm_finish(mm);
    }
    mm_unlock(mm);
    return error;
}

/* A restart takes the same path again, and finds each step that is done to be cheap. */
static int set_roots(struct mm_domain *mm, struct vcpu *v, mfn_t kernel_l4, mfn_t user_l4)
{
    int error = get_root(mm, kernel_l4);

    if (error)
        return error;

    error = get_root(mm, user_l4);
    if (error == -XEN_ERESTART && kernel_l4 != INVALID_MFN)
        table_park(mm, kernel_l4);
    else if (error)
        put_root(mm, kernel_l4);
    if (error)
        return error;

    install_root(mm, v, MODE_KERNEL, kernel_l4);
    error = mm_finish(mm);
    if (error) {
        if (user_l4 != INVALID_MFN)
            table_park(mm, user_l4);
        return error;
    }
    install_root(mm, v, MODE_USER, user_l4);
    return mm_finish(mm);
}

int mm_set_roots(struct vcpu *v, mfn_t kernel_l4, mfn_t user_l4)
{
    struct mm_domain *mm = mm_lock(v->domain);
    int error = mm_finish(mm);

    if (!error)
        error = set_roots(mm, v, kernel_l4, user_l4);
    mm_unlock(mm);
    return error;
}

mfn_t mm_root(const struct vcpu *v, enum guest_mode mode)
{
    return v->mm->roots[mode];
}
