/*
 * How other domains get at a domain's frames without queueing behind its vCPUs (B10).
 *
 * The vCPUs hold the mm lock for whole batches, and may queue for it without end. A backend needs
 * it twice for each grant, only to move a count. Such a short use is a *visit*. A visitor that
 * finds the lock taken joins a queue of its own, and the holder lends it the lock after its current
 * item. The holder is then where it could have been interrupted, so the visitor finds nothing that
 * it could not have found by taking the lock itself.
 *
 * One visit for each item would not do: an item may be a full L1, which is worth a hundred visits.
 * So a holder stands aside for as long as it kept the visitor waiting, and lets in all who come
 * meanwhile. Visitors thus get half of the time whatever the guest does, and a guest whose items
 * are short loses next to nothing.
 */
#include "arch/x86/mm/frames.h"
#include "common/port/processor.h"
#include "common/work.h"

/* The holder has interrupts off too. */
#define MOST_SPINS_ASIDE (WORK_BUDGET / 4 / SPIN_CYCLES)

bool mm_try_visit(struct domain *d, struct mm_locked *mm)
{
    mm->state = d->mm;
    return READ_ONCE(d->mm->visitor) == NO_VISITOR && spin_trylock(&d->mm->lock);
}

/* Nobody can lend a lock that is free, so the two ways in exclude each other. */
static COLD void wait_for_admission(struct mm_domain *state)
{
    spin_lock(&state->visitors_queue);
    WRITE_ONCE(state->visitor, VISITOR_WAITING);
    for (unsigned int spins = 0;; spins++) {
        if (LOAD_ACQUIRE(state->visitor) == VISITOR_INSIDE) {
            state->spins_owed = MAX(state->spins_owed, spins);
            return;
        }
        if (spin_trylock(&state->lock))
            break;
        arch_spin_relax();
    }
    WRITE_ONCE(state->visitor, NO_VISITOR);
    spin_unlock(&state->visitors_queue);
}

struct mm_locked mm_visit(struct domain *d)
{
    struct mm_locked mm;

    if (unlikely(!mm_try_visit(d, &mm)))
        wait_for_admission(mm.state);
    return mm;
}

void mm_end_visit(struct mm_locked mm)
{
    struct mm_domain *state = mm.state;

    if (unlikely(state->first_freed != NO_LINK))
        return_freed_frames(mm);
    if (unlikely(READ_ONCE(state->visitor) == VISITOR_INSIDE)) {
        STORE_RELEASE(state->visitor, NO_VISITOR);
        spin_unlock(&state->visitors_queue);
    } else {
        spin_unlock(&state->lock);
    }
}

static COLD void stand_aside(struct mm_locked mm)
{
    struct mm_domain *state = mm.state;
    unsigned int spins = 0;

    /* The holder keeps its own chores, or each visitor would be left to do them. */
    uint32_t freed = state->first_freed;
    struct late_puts *late_puts = foreign_take_late_puts(mm);

    state->first_freed = NO_LINK;
    state->spins_owed = 0;
    do {
        if (READ_ONCE(state->visitor) == VISITOR_WAITING)
            STORE_RELEASE(state->visitor, VISITOR_INSIDE);
        do {
            arch_spin_relax();
            spins++;
        } while (LOAD_ACQUIRE(state->visitor) == VISITOR_INSIDE);
    } while (spins < MIN(state->spins_owed, MOST_SPINS_ASIDE));
    state->first_freed = freed;
    state->late_puts = late_puts;
}

void mm_admit_visitors(struct mm_locked mm)
{
    if (unlikely(READ_ONCE(mm.state->visitor) != NO_VISITOR))
        stand_aside(mm);
}
