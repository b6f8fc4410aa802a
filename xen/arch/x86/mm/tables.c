/*
 * Validation and teardown of page tables.
 *
 * A table is validated when its type count leaves zero and torn down when it returns there. Every
 * present entry of a valid table holds a reference, above L1 in the type of the next level down.
 *
 * An L1 table is done in one go. Higher ones go through the domain's cursor, which every operation
 * on tables finishes first, so none of them ever sees a table that is half done. A validation may
 * thus be finished by somebody else. It leaves its outcome on the top table, as FRAME_PARKED or
 * FRAME_REFUSED, and the restarted call finds it there, whichever vCPU makes it.
 */
#include "arch/x86/hw/layout.h"
#include "arch/x86/mm/dirty/mirror.h"
#include "arch/x86/mm/entries.h"
#include "common/console/console.h"
#include "common/domain/domain.h"
#include "common/port/guest_frames.h"
#include "common/work.h"
#include "lib/string.h"

#define GROUP_ENTRIES 8

#define TABLE_CYCLES 800
#define ENTRY_CYCLES 50

static bool group_is_zero(const pte_t *group)
{
    return !(group[0] | group[1] | group[2] | group[3] | group[4] | group[5] | group[6] | group[7]);
}

/* From the start of one group to the next that is not all zero, or to `end`. */
static inline pte_t *skip_zero_groups(pte_t *group, const pte_t *end)
{
    while (group != end && likely(group_is_zero(group)))
        group += GROUP_ENTRIES;
    return group;
}

/* Most tables are sparse. */
#define for_each_used_group(group, table)                                                          \
    for (pte_t *group = (table);                                                                   \
         (group = skip_zero_groups(group, (table) + TABLE_ENTRIES)) != (table) + TABLE_ENTRIES;    \
         group += GROUP_ENTRIES)

/* The first entry from `index` on that is not zero, or TABLE_ENTRIES. */
static inline size_t next_used(pte_t *table, size_t index)
{
    for (;; index++) {
        if (index % GROUP_ENTRIES == 0) {
            index = skip_zero_groups(&table[index], table + TABLE_ENTRIES) - table;
            if (index == TABLE_ENTRIES)
                return index;
        }
        if (table[index])
            return index;
    }
}

static COLD void log_refusal(const struct mm_domain *mm, const pte_t *slot, unsigned int level)
{
    log_guest(mm->domain, "frame %#lx is no L%u table: entry %lu is %#lx", virt_to_mfn(slot), level,
              PAGE_OFFSET(slot) / sizeof(*slot), *slot);
}

/* L1 tables. */

static FLATTEN NOINLINE void put_leaves(struct mm_domain *mm, pte_t *table)
{
    unsigned int cycles = TABLE_CYCLES;

    for_each_used_group (group, table) {
        for (const pte_t *slot = group; slot != group + GROUP_ENTRIES; slot++) {
            if (*slot & PTE_PRESENT)
                leaf_put(mm, *slot);
        }
        cycles += GROUP_ENTRIES * ENTRY_CYCLES;
    }
    work_spend(cycles);
}

static COLD void refuse_leaves(struct mm_domain *mm, const pte_t *table, const pte_t *bad)
{
    log_refusal(mm, bad, 1);
    for (const pte_t *slot = table; slot != bad; slot++) {
        if (*slot & PTE_PRESENT)
            leaf_put(mm, *slot);
    }
    work_spend(TABLE_CYCLES + 2 * (bad - table) * ENTRY_CYCLES);
}

static NOINLINE bool validate_unusual_leaf(struct mm_domain *mm, pte_t *slot)
{
    pte_t entry = leaf_adjust(*slot);

    if (unusual_leaf_get(mm, &entry, DOMID_SELF))
        return false;
    WRITE_ONCE(*slot, entry);
    return true;
}

static bool validate_leaf(struct mm_domain *mm, pte_t *slot)
{
    pte_t entry = *slot;

    if (!(entry & PTE_PRESENT))
        return !entry || absent_entry_check(mm, entry, 1) == 0;

    struct frame *frame = ordinary_leaf_frame(mm, entry);

    if (unlikely(!frame))
        return validate_unusual_leaf(mm, slot);
    if (!frame_get(mm, frame, entry & PTE_WRITABLE))
        return false;
    if (unlikely(leaf_adjust(entry) != entry))
        WRITE_ONCE(*slot, leaf_adjust(entry));
    return true;
}

static FLATTEN NOINLINE bool validate_leaves(struct mm_domain *mm, pte_t *table)
{
    unsigned int cycles = TABLE_CYCLES;

    for_each_used_group (group, table) {
        for (pte_t *slot = group; slot != group + GROUP_ENTRIES; slot++) {
            if (unlikely(!validate_leaf(mm, slot))) {
                refuse_leaves(mm, table, slot);
                return false;
            }
        }
        cycles += GROUP_ENTRIES * ENTRY_CYCLES;
    }
    work_spend(cycles);
    return true;
}

/* Taking and dropping one reference. Above L1, these may move the cursor down to the table. */

static void enter_table(struct cursor *cursor, mfn_t mfn, unsigned int level, unsigned int end)
{
    cursor->steps[level] = (struct cursor_step){ .mfn = mfn, .end = end };
    WRITE_ONCE(cursor->level, level);
    work_spend(TABLE_CYCLES);
}

static void leave_table(struct cursor *cursor)
{
    WRITE_ONCE(cursor->level, cursor->level == cursor->top ? 0 : cursor->level + 1);
}

static bool begin_get(struct mm_domain *mm, mfn_t mfn, unsigned int level)
{
    struct frame *frame = own_frame(mm, mfn);

    if (!frame)
        return false;
    if (frame->type_count)
        return frame->type == level && count_up(&frame->type_count);

    pte_t *table = mfn_to_virt(mfn);

    /* From here on nothing but the hypervisor can write to the frame. */
    frame_retype(mm, frame, level);
    frame->type_count = 1;
    arch_mark_dirty(mm->domain, mfn);

    if (level == 1) {
        if (validate_leaves(mm, table))
            return true;
        frame_put_type(mm, frame);
        return false;
    }
    if (level == TOP_LEVEL)
        memset(&table[SLOT_M2P], 0, (SLOT_GUEST_AGAIN - SLOT_M2P) * sizeof(*table));
    enter_table(&mm->cursor, mfn, level, 0);
    return true;
}

static void begin_put(struct mm_domain *mm, mfn_t mfn)
{
    struct frame *frame = &frame_table[mfn];

    ASSERT(frame_table_level(frame));
    if (frame->type_count > 1) {
        frame->type_count--;
        return;
    }

    mm->changes++;
    if (unlikely(mm->log_dirty.enabled)) {
        arch_mark_dirty(mm->domain, mfn);
        mirror_forget(mm, mfn);
    }
    if (frame->type == TYPE_L1) {
        put_leaves(mm, mfn_to_virt(mfn));
        frame_put_type(mm, frame);
    } else {
        enter_table(&mm->cursor, mfn, frame->type, TABLE_ENTRIES);
    }
}

/* The cursor's steps. Each visits one entry. */

static bool validate_branch(struct mm_domain *mm, pte_t *slot, unsigned int level)
{
    pte_t entry = *slot;

    if (!(entry & PTE_PRESENT))
        return absent_entry_check(mm, entry, level) == 0;

    /* A table has one type, so this also refuses recursive tables (P4). */
    if (!branch_flags_are_valid(entry) || !begin_get(mm, pte_mfn(entry), level - 1))
        return false;
    if (!(entry & PTE_USER))
        WRITE_ONCE(*slot, entry | PTE_USER);
    return true;
}

/* Turns a failed validation into the teardown of what it has done so far. */
static COLD void turn_back(struct cursor *cursor)
{
    frame_table[cursor->steps[cursor->top].mfn].flags |= FRAME_REFUSED;
    for (unsigned int level = cursor->level; level <= cursor->top; level++)
        cursor->steps[level].next = 0;
    cursor->validating = false;
}

static void validation_step(struct mm_domain *mm)
{
    struct cursor *cursor = &mm->cursor;
    unsigned int level = cursor->level;
    struct cursor_step *step = &cursor->steps[level];
    pte_t *table = mfn_to_virt(step->mfn);
    size_t index = next_used(table, step->next);

    if (index == TABLE_ENTRIES) {
        if (level == cursor->top)
            frame_table[step->mfn].flags |= FRAME_PARKED;
        leave_table(cursor);
        return;
    }

    /* Until the step after this one, the child's reference is the cursor's to drop. */
    step->end = index;
    step->next = index + 1;
    if (unlikely(!validate_branch(mm, &table[index], level))) {
        log_refusal(mm, &table[index], level);
        turn_back(cursor);
    }
}

static void teardown_step(struct mm_domain *mm)
{
    struct cursor *cursor = &mm->cursor;
    struct cursor_step *step = &cursor->steps[cursor->level];
    pte_t *table = mfn_to_virt(step->mfn);
    size_t index = next_used(table, step->next);

    if (index >= step->end) {
        frame_put_type(mm, &frame_table[step->mfn]);
        leave_table(cursor);
        return;
    }

    step->next = index + 1;
    if (table[index] & PTE_PRESENT)
        begin_put(mm, pte_mfn(table[index]));
}

static NOINLINE int run_cursor(struct mm_domain *mm)
{
    do {
        if (mm->cursor.validating)
            validation_step(mm);
        else
            teardown_step(mm);
        if (!mm->cursor.level)
            return 0;
        work_spend(ENTRY_CYCLES);
    } while (!work_exhausted());
    return -XEN_ERESTART;
}

int mm_finish(struct mm_domain *mm)
{
    return unlikely(mm->cursor.level) ? run_cursor(mm) : 0;
}

bool mm_is_finished(const struct domain *d)
{
    return !READ_ONCE(d->mm->cursor.level);
}

/* Collects the outcome of a validation that went through the cursor. */
static int take_outcome(struct frame *frame)
{
    bool valid = frame->flags & FRAME_PARKED;

    frame->flags &= ~(FRAME_PARKED | FRAME_REFUSED);
    return valid ? 0 : -XEN_EINVAL;
}

static NOINLINE int validate_tree(struct mm_domain *mm, struct frame *frame, unsigned int level)
{
    /* Relinquishing must not be outrun. */
    if (READ_ONCE(mm->domain->dying))
        return -XEN_EINVAL;

    mm->cursor.top = level;
    mm->cursor.validating = true;
    if (!begin_get(mm, frame_mfn(frame), level))
        return -XEN_EINVAL;
    if (level == 1)
        return 0;

    int error = run_cursor(mm);

    return error ? error : take_outcome(frame);
}

int table_get(struct mm_domain *mm, mfn_t mfn, unsigned int level)
{
    struct frame *frame = own_frame(mm, mfn);

    ASSERT(!mm->cursor.level);
    if (!frame)
        return -XEN_EINVAL;
    if (unlikely(frame->flags & (FRAME_PARKED | FRAME_REFUSED)) && frame->type == level)
        return take_outcome(frame);
    if (!frame->type_count)
        return validate_tree(mm, frame, level);
    return frame->type == level && count_up(&frame->type_count) ? 0 : -XEN_EINVAL;
}

static NOINLINE void tear_down_tree(struct mm_domain *mm, mfn_t mfn)
{
    mm->cursor.top = frame_table[mfn].type;
    mm->cursor.validating = false;
    begin_put(mm, mfn);
    mm_finish(mm);
}

void table_put(struct mm_domain *mm, mfn_t mfn)
{
    struct frame *frame = &frame_table[mfn];

    /* Only the last reference needs the cursor. */
    if (frame->type_count > 1) {
        frame->type_count--;
    } else {
        ASSERT(!mm->cursor.level);
        tear_down_tree(mm, mfn);
    }
}

void table_park(struct mm_domain *mm, mfn_t mfn)
{
    if (frame_table[mfn].flags & FRAME_PARKED)
        table_put(mm, mfn);
    else
        frame_table[mfn].flags |= FRAME_PARKED;
}
