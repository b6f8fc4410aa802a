/*
 * Pins, which keep a granted frame for its grantee. They have nothing to do with a page table's
 * pin.
 *
 * The granter can rewrite a grant entry at any time, so the first pin copies it, and only the copy
 * counts until the last pin has gone (G4). The grant entry's GTF_reading and GTF_writing flags, the
 * pin counts and the references to the frame change together, under the granter's lock (G2).
 */
#include "common/console/console.h"
#include "common/domain/security_module.h"
#include "common/grant/grant_state.h"
#include "common/port/guest_frames.h"

/* A granter that keeps rewriting a grant entry must not hold the CPU. */
#define CLAIM_ATTEMPTS 5

int grant_hold_frame(struct domain *owner, mfn_t mfn, bool writable)
{
    if (!arch_frame_get(owner, mfn, writable))
        return GNTST_okay;

    /* The ABI tells a frame that is not the owner's from one that cannot be written. */
    if (!writable || arch_frame_get(owner, mfn, false))
        return GNTST_bad_page;
    arch_frame_put(owner, mfn, false);
    return GNTST_general_error;
}

/* Marks an unpinned grant as in use, unless its granter withdraws it first, and copies it. */
static int claim_grant(struct grant_entry_v1 *shared, struct active_grant *active, domid_t grantee,
                       bool writable)
{
    uint32_t *header = (uint32_t *)shared; /* the flags, then the domain */
    uint32_t seen = READ_ONCE(*header);
    uint32_t in_use = GTF_reading | (writable ? GTF_writing : 0);

    for (unsigned int attempt = 0; attempt < CLAIM_ATTEMPTS; attempt++) {
        if ((seen & GTF_type_mask) != GTF_permit_access || seen >> 16 != grantee ||
            (writable && (seen & GTF_readonly)))
            break;
        if (__atomic_compare_exchange_n(header, &seen, seen | in_use, false, __ATOMIC_SEQ_CST,
                                        __ATOMIC_RELAXED)) {
            active->frame = READ_ONCE(shared->frame);
            active->grantee = grantee;
            active->read_only = seen & GTF_readonly;
            return GNTST_okay;
        }
    }
    return GNTST_general_error;
}

/* Clears the flags that no pin accounts for. */
static void clear_unused_flags(struct grant_entry_v1 *shared, const struct active_grant *active)
{
    uint16_t unused = GTF_writing | (active->pins ? 0 : GTF_reading);

    if (!active->write_pins)
        __atomic_fetch_and(&shared->flags, ~unused, __ATOMIC_SEQ_CST);
}

static COLD int refuse(const struct domain *granter, grant_ref_t ref, domid_t grantee, int status,
                       const char *cause)
{
    log_guest(granter, "grant %u refused to d%u: %s", ref, grantee, cause);
    return status;
}

/* The granter may have changed the grant entry since it was refused. */
static COLD const char *claim_obstacle(const struct grant_entry_v1 *shared, domid_t grantee,
                                       bool writable)
{
    uint16_t flags = READ_ONCE(shared->flags);

    if ((flags & GTF_type_mask) != GTF_permit_access)
        return "it permits no access";
    if (READ_ONCE(shared->domid) != grantee)
        return "it is for another domain";
    return writable && (flags & GTF_readonly) ? "it is read-only" : "it keeps changing";
}

static int pin_locked(struct domain *granter, grant_ref_t ref, domid_t grantee, bool writable,
                      mfn_t *mfn)
{
    struct grant_domain *grants = granter->grants;
    unsigned long size = grants->frame_count * GRANTS_PER_FRAME;
    struct grant_entry_v1 *shared;
    struct active_grant *active;
    int status;

    /* This is not logged: backends meet it whenever a guest is destroyed. */
    if (granter->dying)
        return GNTST_bad_domain;
    if (silo_separates(granter->id, grantee))
        return refuse(granter, ref, grantee, GNTST_permission_denied, "xsm=silo is set");
    if (ref >= size)
        return refuse(granter, ref, grantee, GNTST_bad_gntref, "it lies beyond the grant table");
    ref = bounded_index(ref, size);
    shared = &grant_frame_of(grants, ref)->shared[ref % GRANTS_PER_FRAME];
    active = active_grant_at(grants, ref);

    if (!active->pins) {
        status = claim_grant(shared, active, grantee, writable);
        if (status != GNTST_okay)
            return refuse(granter, ref, grantee, status, claim_obstacle(shared, grantee, writable));
    } else if (active->grantee != grantee || (writable && active->read_only)) {
        return refuse(granter, ref, grantee, GNTST_general_error,
                      active->grantee != grantee ? "it is for another domain" : "it is read-only");
    } else if (writable && !active->write_pins) {
        __atomic_fetch_or(&shared->flags, GTF_writing, __ATOMIC_SEQ_CST);
    }

    status = grant_hold_frame(granter, as_mfn(active->frame), writable);
    if (status != GNTST_okay) {
        clear_unused_flags(shared, active);
        return status;
    }
    active->pins++;
    active->write_pins += writable;
    *mfn = as_mfn(active->frame);
    return GNTST_okay;
}

int grant_pin(struct domain *granter, grant_ref_t ref, domid_t grantee, bool writable, mfn_t *mfn)
{
    int status;

    spin_lock(&granter->grants->lock);
    status = pin_locked(granter, ref, grantee, writable, mfn);
    spin_unlock(&granter->grants->lock);
    return status;
}

bool grant_unpin_in_batch(struct domain *granter, grant_ref_t ref, bool writable)
{
    struct grant_domain *grants = granter->grants;
    struct grant_frame *frame = grant_frame_of(grants, ref);
    struct active_grant *active = active_grant_at(grants, ref);
    bool is_freed;

    spin_lock(&grants->lock);
    /* The reference goes first: a granter that sees the flags clear may retype the frame. */
    is_freed = arch_frame_put_in_batch(granter, as_mfn(active->frame), writable);
    active->pins--;
    active->write_pins -= writable;
    if (frame->shared)
        clear_unused_flags(&frame->shared[ref % GRANTS_PER_FRAME], active);
    spin_unlock(&grants->lock);
    return is_freed;
}

void grant_unpin(struct domain *granter, grant_ref_t ref, bool writable)
{
    if (grant_unpin_in_batch(granter, ref, writable))
        arch_end_put_batch(granter);
}

mfn_t grant_pinned_frame(const struct domain *granter, grant_ref_t ref)
{
    return as_mfn(active_grant_at(granter->grants, ref)->frame);
}

void grants_mark_writable_dirty(struct domain *d)
{
    struct grant_domain *grants = d->grants;

    spin_lock(&grants->lock);
    for (grant_ref_t ref = 0; ref < grants->frame_count * GRANTS_PER_FRAME; ref++) {
        const struct active_grant *active = active_grant_at(grants, ref);

        if (active->write_pins)
            arch_mark_dirty(d, as_mfn(active->frame));
    }
    spin_unlock(&grants->lock);
}
