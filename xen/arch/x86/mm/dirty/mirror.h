/* The mirrors of a tracked domain's page tables. The mm lock is held. */
#pragma once

#include "arch/x86/mm/state.h"

/* The fewest tables that tracking starts with. More are taken as needed, up to a cap. */
#define FIRST_MIRRORS 16

/* Every vCPU is stopped for these, and moves to or from the mirrors. */
int mirrors_start(struct mm_domain *mm);
void mirrors_stop(struct mm_domain *mm);

/* For a domain that has no vCPUs left. */
void mirrors_free(struct mm_domain *mm);

/* Drops every mirror, and flushes the domain. */
void mirrors_drop_all(struct mm_domain *mm);

/* Mirrors what the guest's tables now say of an address. */
void mirror_address(struct mm_domain *mm, struct vcpu *v, enum guest_mode mode, gva_t address);

/* Lets a new root lead to the mirrors that exist already, which saves a fault for each. */
void mirror_root(struct mm_domain *mm, struct vcpu *v, enum guest_mode mode);

/* After a write to any word of the domain, and before the old entry's reference is dropped. */
void mirror_write(struct mm_domain *mm, const pte_t *slot);

/* Before a table's teardown. */
void mirror_forget(struct mm_domain *mm, mfn_t table);

/* log_dirty.c */

bool page_needs_mark(const struct mm_domain *mm, mfn_t mfn);
