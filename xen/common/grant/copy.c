/*
 * Copying between frames, each named by a grant or owned by the caller. A copy stays inside one
 * frame on each side. A side stays pinned while the next items name it too, and never beyond the
 * hypercall. The caller's own side mostly needs no reference, and so no lock (G6).
 */
#include "common/grant/grant_state.h"
#include "common/mem/heap.h"
#include "common/port/guest_copy.h"
#include "common/port/guest_frames.h"
#include "lib/string.h"

#define COPY_COST 400 /* and a cycle for every eight bytes */

struct copy_side {
    bool writable;
    struct domain *kept;

    /* The frame that is held, if `owner` is set. */
    struct domain *owner;
    bool is_grant;
    domid_t named_domain;
    unsigned long name; /* a grant reference or a frame number */
    mfn_t mfn;
};

static void let_go(struct copy_side *side)
{
    if (!side->owner)
        return;
    if (side->is_grant)
        grant_unpin(side->owner, side->name, side->writable);
    else
        arch_frame_put(side->owner, side->mfn, side->writable);
    side->owner = NULL;
}

/* With `may_be_brief`, this can succeed and hold nothing. The frame is then good until any spin. */
static int hold(struct domain *caller, struct copy_side *side, const struct gnttab_copy_ptr *where,
                bool is_grant, bool may_be_brief)
{
    unsigned long name = is_grant ? where->u.ref : where->u.gmfn;
    struct domain *owner;
    int status;

    if (side->owner && side->is_grant == is_grant && side->named_domain == where->domid &&
        side->name == name)
        return GNTST_okay;
    let_go(side);

    if (is_grant) {
        owner = grant_find_domain(&side->kept, caller, where->domid);
        if (!owner)
            return GNTST_bad_domain;
        status = grant_pin(owner, name, caller->id, side->writable, &side->mfn);
        if (status != GNTST_okay)
            return status;
    } else {
        if (where->domid != DOMID_SELF)
            return grant_refuse(caller, GNTST_permission_denied,
                                "another domain's frame needs a grant");
        side->mfn = as_mfn(name);
        if (may_be_brief && arch_frame_is_usable_now(caller, side->mfn, side->writable))
            return GNTST_okay;
        status = grant_hold_frame(caller, side->mfn, side->writable);
        if (status != GNTST_okay)
            return status;
        owner = caller;
    }
    side->owner = owner;
    side->is_grant = is_grant;
    side->named_domain = where->domid;
    side->name = name;
    return GNTST_okay;
}

/* Holding one side may spin, so only a side opposite a grant is brief, and it is looked at last. */
static int hold_both(struct domain *caller, const struct gnttab_copy *op, struct copy_side *from,
                     struct copy_side *to)
{
    bool from_grant = op->flags & GNTCOPY_source_gref;
    bool to_grant = op->flags & GNTCOPY_dest_gref;
    int status = hold(caller, from, &op->source, from_grant, to_grant);

    if (status == GNTST_okay)
        status = hold(caller, to, &op->dest, to_grant, from_grant);
    if (status == GNTST_okay && !from->owner)
        status = hold(caller, from, &op->source, from_grant, to_grant);
    return status;
}

static int copy_one(struct domain *caller, const struct gnttab_copy *op, struct copy_side *from,
                    struct copy_side *to)
{
    unsigned long furthest = MAX(op->source.offset, op->dest.offset);
    int status;

    if (furthest + op->len > PAGE_SIZE)
        return grant_refuse(caller, GNTST_bad_copy_arg, "a copy crosses the end of a page");
    status = hold_both(caller, op, from, to);
    if (status != GNTST_okay)
        return status;

    /* Both sides may be one frame. The masks keep a mispredicted check inside it too. */
    memmove((char *)mfn_to_virt(to->mfn) + PAGE_OFFSET(op->dest.offset),
            (char *)mfn_to_virt(from->mfn) + PAGE_OFFSET(op->source.offset),
            bounded_index(op->len, PAGE_SIZE - PAGE_OFFSET(furthest) + 1));
    if (!to->owner)
        arch_mark_dirty(caller, to->mfn);
    return GNTST_okay;
}

int grant_copy_batch(struct domain *caller, struct grant_batch *batch)
{
    struct copy_side from = { .writable = false };
    struct copy_side to = { .writable = true };
    int error = 0;

    while (batch->count && !error) {
        struct gnttab_copy op;

        error = copy_from_guest(&op, batch->next, sizeof(op));
        if (error)
            break;
        op.status = copy_one(caller, &op, &from, &to);
        error = copy_to_guest(gva_add(batch->next, offsetof(struct gnttab_copy, status)),
                              &op.status, sizeof(op.status));
        if (!error)
            error = grant_batch_advance(batch, sizeof(op), COPY_COST + op.len / 8);
    }
    let_go(&from);
    let_go(&to);
    grant_forget_domain(&from.kept);
    grant_forget_domain(&to.kept);
    return error;
}
