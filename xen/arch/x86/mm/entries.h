/* Checking page-table entries, and the references that present ones hold. The mm lock is held. */
#pragma once

#include "arch/x86/mm/frames.h"

/* Software bits of L1 entries. Linux uses bits 9 to 11 and 58 to 62. */
#define PTE_GUEST_KERNEL BIT(52) /* the guest gave it without PTE_USER */
#define PTE_GRANT        BIT(53) /* a grant handle holds the reference, not this entry */
#define PTE_DEVICE       BIT(54) /* not RAM, so not in the direct map and never referenced */

#define PTE_CACHE_CONTROL (PTE_WRITE_THROUGH | PTE_NO_CACHE | PTE_PAT)

/* Both guest modes run in ring 3. Only the pages of guest user mode may be global (A10). */
static inline pte_t leaf_adjust(pte_t entry)
{
    if (likely((entry & (PTE_USER | PTE_GUEST_KERNEL)) == PTE_USER))
        return entry | PTE_GLOBAL;
    return (entry | PTE_USER | PTE_GUEST_KERNEL) & ~PTE_GLOBAL;
}

/* foreign.c: the entries that ordinary_leaf_frame() does not cover. Getting may change flags. */
int unusual_leaf_get(struct mm_domain *mm, pte_t *entry, domid_t source);
void unusual_leaf_put(struct mm_domain *mm, pte_t entry);

/* The frame of a present L1 entry that maps the domain's own memory in the plain way, or NULL. */
static inline struct frame *ordinary_leaf_frame(const struct mm_domain *mm, pte_t entry)
{
    if (unlikely(entry & (PTE_GRANT | PTE_DEVICE | PTE_CACHE_CONTROL)))
        return NULL;
    return own_frame(mm, pte_mfn(entry));
}

/* Drops the reference of a present L1 entry. */
static inline void leaf_put(struct mm_domain *mm, pte_t entry)
{
    struct frame *frame = &frame_table[pte_mfn(entry)];

    if (likely(ordinary_leaf_frame(mm, entry)))
        frame_put(mm, frame, entry & PTE_WRITABLE);
    else
        unusual_leaf_put(mm, entry);
}

/* l1tf.c */
void l1tf_domain_init(struct mm_domain *mm);
int l1tf_refuse(struct mm_domain *mm, pte_t entry, unsigned int level);

/* I4: crashes a domain whose not-present entry would let it read the L1 cache. */
static inline int absent_entry_check(struct mm_domain *mm, pte_t entry, unsigned int level)
{
    paddr_t address = entry & mm->l1tf_address;
    bool large = level > 1 && (entry & PTE_LARGE) && mm->l1tf_address;

    if (unlikely(large || (address && address < mm->l1tf_safe_from)))
        return l1tf_refuse(mm, entry, level);
    return 0;
}

/* tables.c. These need a finished cursor, and may leave an unfinished one. */

/* Holds a frame as a table, and validates it if it is not one yet. May return -XEN_ERESTART. */
int table_get(struct mm_domain *mm, mfn_t mfn, unsigned int level);
void table_put(struct mm_domain *mm, mfn_t mfn);

/* Leaves a reference from table_get() with the table, for the next table_get() to take over. */
void table_park(struct mm_domain *mm, mfn_t mfn);

/* Above L1 there are no large pages, and bit 8 is reserved on some CPUs. */
static inline bool branch_flags_are_valid(pte_t entry)
{
    return !(entry & (PTE_LARGE | PTE_GLOBAL | PTE_WRITE_THROUGH | PTE_NO_CACHE));
}

/* walk.c: the L1 entry for an address in the loaded vCPU's kernel root, or NULL. */
pte_t *walk_to_leaf(struct vcpu *v, gva_t address);

/* The whole walk, with no cache: for faults, and for entries that lack A or D. Gives the page. */
char *walk_slowly(struct vcpu *v, enum guest_mode mode, gva_t address, unsigned int access,
                  struct guest_fault *fault);
