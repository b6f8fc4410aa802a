/*
 * What the MMU hypercalls do under a domain's mm lock, which they hold across a batch.
 *
 * A `source` names the owner of the frames that an entry may map: DOMID_SELF or, for dom0 alone,
 * DOMID_IO, DOMID_XEN or another domain's id.
 */
#pragma once

#include "arch/x86/mm/mm.h"

/* The result stands for the held lock. dom0's lock comes before any other domain's. */
struct mm_domain *mm_lock(struct domain *d);
void mm_unlock(struct mm_domain *mm);

/*
 * Carries on with the domain's interrupted validation or teardown, and returns -XEN_ERESTART if
 * that is interrupted again. An operation that succeeds may leave a teardown behind, which its
 * hypercall must finish before it completes.
 */
int mm_finish(struct mm_domain *mm);
bool mm_is_finished(const struct domain *d); /* needs no lock */

/* Writes the word at a machine address: validated in a page table, as it is in any other frame. */
int mm_write_entry(struct mm_domain *mm, paddr_t address, pte_t entry, bool keep_accessed_dirty,
                   domid_t source);

/* Writes the L1 entry that maps an address in the loaded vCPU's kernel root. */
int mm_write_mapping(struct mm_domain *mm, struct vcpu *v, gva_t address, pte_t entry,
                     domid_t source);

/* The L1 entry that `address` points into, if the loaded vCPU's kernel maps it read-only there. */
pte_t *mm_find_protected_entry(struct mm_domain *mm, struct vcpu *v, gva_t address);

/* Replaces such an entry, or returns -XEN_ERESTART if it no longer holds `old`. */
int mm_swap_entry(struct mm_domain *mm, pte_t *slot, pte_t old, pte_t entry);

int mm_write_m2p(struct mm_domain *mm, mfn_t mfn, pfn_t pfn, domid_t source);
int mm_write_descriptor(struct mm_domain *mm, paddr_t address, uint64_t descriptor);
int mm_unpin_table(struct mm_domain *mm, mfn_t mfn);
int mm_clear_frame(struct mm_domain *mm, mfn_t mfn);
int mm_copy_frame(struct mm_domain *mm, mfn_t to, mfn_t from);

/* The largest extent, which one step of a hypercall must be able to zero. */
#define MAX_EXTENT_ORDER 10

/* For an extent that gets no M2P entries. */
#define INVALID_PFN (~0UL)

/* Gives the domain 2^order zeroed frames, numbered from pfn; or returns INVALID_MFN. */
mfn_t mm_populate(struct mm_domain *mm, unsigned int order, unsigned int address_bits, pfn_t pfn);

/* Gives up an extent. A frame that is still in use stays the domain's until that use ends. */
int mm_give_back(struct mm_domain *mm, mfn_t first, unsigned int order);

/* Two lists of extents that cover the same number of frames. */
struct exchange {
    const mfn_t *in;
    unsigned int in_count, in_order;
    const pfn_t *out_pfns;
    mfn_t *out;
    unsigned int out_count, out_order;
    unsigned int address_bits;
};

/* Trades unused frames for new ones, and fills in `out`. A failure changes nothing. */
int mm_exchange(struct mm_domain *mm, const struct exchange *exchange);

/* Sets free memory aside until the domain has this many pages. Zero withdraws the claim. */
int mm_claim(struct mm_domain *mm, unsigned long pages);
