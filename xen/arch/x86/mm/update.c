/*
 * Writes to the entries of valid tables.
 *
 * The new entry's reference is taken before the store, and the old one's dropped after it. The
 * count of changes moves with every write that a TLB or a shadow L4 could contradict (F6).
 */
#include "arch/x86/hw/layout.h"
#include "arch/x86/mm/dirty/mirror.h"
#include "arch/x86/mm/entries.h"
#include "common/console/console.h"
#include "common/domain/domain.h"
#include "common/port/guest_frames.h"

#include <xen/grant_table.h>

#define ACCESSED_DIRTY (PTE_ACCESSED | PTE_DIRTY)

/* Two L1 entries that agree in these bits need the same reference. */
#define MAPPING_BITS                                                                               \
    (PTE_ADDRESS | PTE_PRESENT | PTE_WRITABLE | PTE_CACHE_CONTROL | PTE_GRANT | PTE_DEVICE)

/* Where a grant mapping's three bits for the guest's own use go. */
#define PTE_AVAILABLE_SHIFT 9
#define PTE_AVAILABLE_MASK  7UL

static COLD int refuse(const struct mm_domain *mm, pte_t entry, unsigned int level, int error)
{
    log_guest(mm->domain, "L%u entry %#lx refused with error %d", level, entry, error);
    return error;
}

/* The CPU sets A and D without the lock. It changes nothing else, and no absent entry. */
static NOINLINE void store_keeping_accessed_dirty(pte_t *slot, pte_t entry)
{
    pte_t old = READ_ONCE(*slot);

    while (!__atomic_compare_exchange_n(slot, &old, entry | (old & ACCESSED_DIRTY), false,
                                        __ATOMIC_SEQ_CST, __ATOMIC_RELAXED))
        continue;
}

static NOINLINE void track_write(struct mm_domain *mm, const pte_t *slot)
{
    arch_mark_dirty(mm->domain, virt_to_mfn(slot));
    mirror_write(mm, slot);
}

static void store(struct mm_domain *mm, pte_t *slot, pte_t entry, bool keep_accessed_dirty)
{
    if (keep_accessed_dirty)
        store_keeping_accessed_dirty(slot, entry);
    else
        STORE_RELEASE(*slot, entry);
    if (unlikely(mm->log_dirty.enabled))
        track_write(mm, slot);
}

/* L1 entries. */

/* An entry that is ready to be stored. */
struct new_leaf {
    pte_t entry;
    int error;
    bool inherits; /* takes over the old entry's reference, and has none of its own */
};

static NOINLINE struct new_leaf prepare_unusual_leaf(struct mm_domain *mm, pte_t old, pte_t entry,
                                                     domid_t source)
{
    /* This lets a guest age or protect a grant or foreign mapping, which it could not make anew. */
    if (!((old ^ entry) & MAPPING_BITS))
        return (struct new_leaf){ .entry = entry, .inherits = true };

    int error = unusual_leaf_get(mm, &entry, source);

    return (struct new_leaf){ .entry = entry, .error = error ? refuse(mm, entry, 1, error) : 0 };
}

static inline struct new_leaf prepare_leaf(struct mm_domain *mm, pte_t old, pte_t entry,
                                           domid_t source)
{
    if (!(entry & PTE_PRESENT))
        return (struct new_leaf){ .entry = entry, .error = absent_entry_check(mm, entry, 1) };

    struct frame *frame = ordinary_leaf_frame(mm, entry);

    entry = leaf_adjust(entry);
    if (likely(frame && source == DOMID_SELF && frame_get(mm, frame, entry & PTE_WRITABLE)))
        return (struct new_leaf){ .entry = entry };
    return prepare_unusual_leaf(mm, old, entry, source);
}

static inline void retire_leaf(struct mm_domain *mm, pte_t old, bool inherited)
{
    if (old & PTE_PRESENT) {
        mm->changes++;
        if (likely(!inherited))
            leaf_put(mm, old);
    }
}

static inline int write_leaf(struct mm_domain *mm, pte_t *slot, pte_t entry,
                             bool keep_accessed_dirty, domid_t source)
{
    pte_t old = READ_ONCE(*slot);
    struct new_leaf leaf = prepare_leaf(mm, old, entry, source);

    if (unlikely(leaf.error))
        return leaf.error;
    store(mm, slot, leaf.entry, keep_accessed_dirty);
    retire_leaf(mm, old, leaf.inherits);
    return 0;
}

int mm_swap_entry(struct mm_domain *mm, pte_t *slot, pte_t old, pte_t entry)
{
    struct new_leaf leaf = prepare_leaf(mm, old, entry, DOMID_SELF);

    if (unlikely(leaf.error))
        return leaf.error;
    if (unlikely(!__sync_bool_compare_and_swap(slot, old, leaf.entry))) {
        if ((leaf.entry & PTE_PRESENT) && !leaf.inherits)
            leaf_put(mm, leaf.entry);
        return -XEN_ERESTART;
    }
    if (unlikely(mm->log_dirty.enabled))
        track_write(mm, slot);
    retire_leaf(mm, old, leaf.inherits);
    return 0;
}

/* The word at a machine address, if it lies in one of the domain's L1 tables. */
static pte_t *leaf_at(const struct mm_domain *mm, paddr_t address)
{
    const struct frame *frame = own_frame(mm, address >> PAGE_SHIFT);

    if (unlikely(!frame) || unlikely(frame->type != TYPE_L1) || unlikely(!frame->type_count))
        return NULL;
    return (pte_t *)(direct_map + ALIGN_DOWN(address, sizeof(pte_t)));
}

pte_t *mm_find_protected_entry(struct mm_domain *mm, struct vcpu *v, gva_t address)
{
    const pte_t *slot = walk_to_leaf(v, address);
    pte_t mapping = slot ? READ_ONCE(*slot) : 0;

    if ((mapping & (PTE_PRESENT | PTE_WRITABLE)) != PTE_PRESENT)
        return NULL;
    return leaf_at(mm, (mapping & PTE_ADDRESS) | PAGE_OFFSET(address));
}

int mm_write_mapping(struct mm_domain *mm, struct vcpu *v, gva_t address, pte_t entry,
                     domid_t source)
{
    pte_t *slot = walk_to_leaf(v, address);

    return slot ? write_leaf(mm, slot, entry, false, source) : -XEN_EINVAL;
}

/* Entries above L1. */

static int get_branch(struct mm_domain *mm, pte_t entry, unsigned int level)
{
    if (!(entry & PTE_PRESENT))
        return absent_entry_check(mm, entry, level);
    return branch_flags_are_valid(entry) ? table_get(mm, pte_mfn(entry), level - 1) : -XEN_EINVAL;
}

static NOINLINE int write_branch(struct mm_domain *mm, pte_t *slot, unsigned int level, pte_t entry,
                                 bool keep_accessed_dirty)
{
    unsigned int index = PAGE_OFFSET(slot) / sizeof(*slot);

    if (level == TOP_LEVEL && index >= SLOT_M2P && index < SLOT_GUEST_AGAIN)
        return refuse(mm, entry, level, -XEN_EINVAL);

    int error = get_branch(mm, entry, level);

    if (error)
        return error == -XEN_ERESTART ? error : refuse(mm, entry, level, error);

    pte_t old = READ_ONCE(*slot);

    store(mm, slot, entry & PTE_PRESENT ? entry | PTE_USER : entry, keep_accessed_dirty);
    if (level == TOP_LEVEL || (old & PTE_PRESENT))
        mm->changes++;
    if (level == TOP_LEVEL)
        shadow_write_through(mm->domain, virt_to_mfn(slot), index, READ_ONCE(*slot));
    if (old & PTE_PRESENT)
        table_put(mm, pte_mfn(old));
    return 0;
}

int mm_write_entry(struct mm_domain *mm, paddr_t address, pte_t entry, bool keep_accessed_dirty,
                   domid_t source)
{
    struct frame *frame = own_frame(mm, address >> PAGE_SHIFT);

    ASSERT(!mm->cursor.level);
    if (unlikely(!frame || address % sizeof(pte_t)))
        return -XEN_EINVAL;

    pte_t *slot = (pte_t *)(direct_map + address);

    if (likely(frame_is_in_use_as(frame, TYPE_L1)))
        return write_leaf(mm, slot, entry, keep_accessed_dirty, source);
    if (frame_table_level(frame))
        return write_branch(mm, slot, frame->type, entry, keep_accessed_dirty);

    /* A8: this is how fork fills the child's tables before it pins them. */
    if (!frame_make_writable(mm, frame))
        return -XEN_EINVAL;

    /* The guest can write this word itself, and so could make a compare-and-swap fail for ever. */
    if (unlikely(keep_accessed_dirty))
        entry |= READ_ONCE(*slot) & ACCESSED_DIRTY;
    store(mm, slot, entry, false);
    return 0;
}

/* Needs no flush and no finished cursor, since no type changes. */
static bool try_fill(struct mm_domain *mm, paddr_t address, pte_t entry)
{
    pte_t *slot = leaf_at(mm, address);

    if (!slot || (READ_ONCE(*slot) & PTE_PRESENT) || !(entry & PTE_PRESENT))
        return false;

    struct frame *frame = ordinary_leaf_frame(mm, entry);
    bool writable = entry & PTE_WRITABLE;

    if (!frame || (writable && frame->type != TYPE_WRITABLE) ||
        !count_up(writable ? &frame->type_count : &frame->references))
        return false;
    store(mm, slot, leaf_adjust(entry), false);
    return true;
}

bool mm_try_fill_entry(struct domain *d, paddr_t address, pte_t entry)
{
    struct mm_domain *mm = mm_lock(d);
    bool filled = try_fill(mm, address, entry);

    /* No frame can have been freed. */
    spin_unlock(&mm->lock);
    return filled;
}

/* Grant mappings (G3). An L1 table is never half done, so these need not finish the cursor. */

static pte_t *find_grant_slot(const struct mm_domain *mm, struct vcpu *v, uint64_t host_address,
                              unsigned int flags)
{
    if (!(flags & GNTMAP_contains_pte))
        return walk_to_leaf(v, host_address);
    return host_address % sizeof(pte_t) ? NULL : leaf_at(mm, host_address);
}

static pte_t grant_entry(mfn_t mfn, unsigned int flags)
{
    pte_t entry = pte_make(mfn, PTE_PRESENT | ACCESSED_DIRTY | PTE_NO_EXECUTE | PTE_GRANT);

    if (!(flags & GNTMAP_readonly))
        entry |= PTE_WRITABLE;
    if (flags & GNTMAP_application_map)
        entry |= PTE_USER;
    entry |= (flags >> _GNTMAP_guest_avail0 & PTE_AVAILABLE_MASK) << PTE_AVAILABLE_SHIFT;
    return leaf_adjust(entry);
}

int arch_grant_map(struct vcpu *v, uint64_t host_address, unsigned int flags, mfn_t mfn)
{
    struct mm_domain *mm = mm_lock(v->domain);
    pte_t *slot = find_grant_slot(mm, v, host_address, flags);

    if (slot) {
        pte_t old = READ_ONCE(*slot);

        store(mm, slot, grant_entry(mfn, flags), false);
        retire_leaf(mm, old, false);
    }
    mm_unlock(mm);
    return slot ? GNTST_okay : GNTST_general_error;
}

int arch_grant_unmap(struct vcpu *v, uint64_t host_address, unsigned int flags, mfn_t mfn)
{
    struct mm_domain *mm = mm_lock(v->domain);
    pte_t *slot = find_grant_slot(mm, v, host_address, flags);
    bool matches = slot && !((READ_ONCE(*slot) ^ grant_entry(mfn, flags)) & MAPPING_BITS);

    if (matches) {
        store(mm, slot, 0, false);
        mm->changes++;
    }
    mm_unlock(mm);
    return matches ? GNTST_okay : GNTST_general_error;
}
