/*
 * G6: a vCPU copies to and from its own frames, which it does not hold, while its sibling retypes
 * and frees them. The other side is a grant of a domain that lends its lock while it gets extents.
 */
#include "race/calls.h"

#include <string.h>

#define ACTIONS    40
#define FRAMES     2
#define COPY_BYTES 72 /* no other memmove() here has this size */
#define COPY_TURNS 12 /* that the other CPUs get in the middle of a copy */

static struct vcpu *copier, *granter;
static mfn_t frames[FRAMES], granted, flusher;
static bool is_in_heap[WORLD_FRAMES];
static unsigned int copies;

WRAP(void, heap_free, mfn_t first, unsigned int order)
{
    is_in_heap[mfn_number(first)] = true;
    real_heap_free(first, order);
}

WRAP(void, frames_adopt, struct mm_locked mm, mfn_t first, unsigned long count, unsigned int flags,
     pfn_t pfn)
{
    if (flags & FRAME_ALLOCATED)
        CHECK(mm.state->visitor != VISITOR_INSIDE);
    for (unsigned long i = 0; locked_domain(mm)->id == 0 && i < count; i++)
        is_in_heap[mfn_number(first) + i] = false;
    real_frames_adopt(mm, first, count, flags, pfn);
}

static void check_side(mfn_t mfn, bool is_written)
{
    CHECK(mfn_equal(mfn, granted) || !is_in_heap[mfn_number(mfn)]);
    CHECK(!is_written || frame_of(mfn)->type == TYPE_WRITABLE);
}

WRAP(void *, memmove, void *to, const void *from, size_t size)
{
    for (unsigned int turn = 0; size == COPY_BYTES && turn < COPY_TURNS; turn++) {
        race_pass();
        check_side(virt_to_mfn(from), false);
        check_side(virt_to_mfn(to), true);
    }
    copies += size == COPY_BYTES;
    return real_memmove(to, from, size);
}

static struct gnttab_copy_ptr some_side(bool is_grant)
{
    if (is_grant)
        return (struct gnttab_copy_ptr){ .u.ref = 0, .domid = 1 };
    return (struct gnttab_copy_ptr){ .u.gmfn = mfn_number(frames[race_pick(FRAMES)]),
                                     .domid = DOMID_SELF };
}

static void copy(void)
{
    struct gnttab_copy *op = race_arguments();

    op->flags = race_pick(4);
    op->source = some_side(op->flags & GNTCOPY_source_gref);
    op->dest = some_side(op->flags & GNTCOPY_dest_gref);
    op->len = COPY_BYTES;
    CHECK_EQ(race_grant_op(GNTTABOP_copy, 1), 0);
}

static void use_as_table(mfn_t mfn)
{
    if (race_mmuext(MMUEXT_PIN_L1_TABLE, mfn) == 0)
        CHECK_EQ(race_mmuext(MMUEXT_UNPIN_TABLE, mfn), 0);
}

static void change_a_frame(void)
{
    mfn_t *frame = &frames[race_pick(FRAMES)], l1 = first_l1(copier);
    xen_pfn_t number = mfn_number(*frame);

    if (race_pick(2)) {
        race_write_pte(l1, SPARE_INDEX, pte_make(*frame, READ_WRITE), DOMID_SELF);
        race_write_pte(l1, SPARE_INDEX, 0, DOMID_SELF);

        /* After this change of another frame's type, the next of this one needs no flush. */
        use_as_table(flusher);
        race_mmuext(MMUEXT_CLEAR_PAGE, flusher);
        use_as_table(*frame);
    } else {
        CHECK_EQ(race_change_extent(XENMEM_decrease_reservation, &number, 0), 1);
        for (unsigned int turn = 0; turn < COPY_TURNS; turn++)
            race_pass();
        number = 0;
        CHECK_EQ(race_change_extent(XENMEM_populate_physmap, &number, 0), 1);
        *frame = as_mfn(number);
    }
}

static void get_and_return_an_extent(void)
{
    xen_pfn_t number = 0;

    CHECK_EQ(race_change_extent(XENMEM_populate_physmap, &number, 2), 1);
    CHECK_EQ(race_change_extent(XENMEM_decrease_reservation, &number, 2), 1);
}

static unsigned int busy_cpus = RACE_CPUS - 1;

static void play(unsigned int cpu)
{
    if (cpu == 0) {
        while (busy_cpus)
            copy();
        return;
    }
    for (unsigned int i = 0; i < ACTIONS; i++)
        (cpu == 1 ? change_a_frame : get_and_return_an_extent)();
    busy_cpus--;
}

static void trial(void)
{
    race_run(play, race_take_kick);
    model_check();
    CHECK(copies);
}

TEST(a_copy_reaches_no_frame_that_has_been_retyped_or_freed)
{
    copier = start_vcpu(0);
    granter = start_vcpu(1);
    for (unsigned int i = 0; i < FRAMES; i++)
        frames[i] = new_frame(copier);
    flusher = new_frame(copier);
    granted = new_frame(granter);
    *race_grant_table(granter->domain) =
        (struct grant_entry_v1){ GTF_permit_access, 0, mfn_number(granted) };
    for (unsigned int id = 0; id < GUEST_VCPUS; id++) {
        world_run(copier->domain->vcpus[id], id);
        world_run(granter->domain->vcpus[id], GUEST_VCPUS + id);
    }
    race_explore(trial, 30);
}
