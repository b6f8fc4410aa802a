/* The mirrors of a tracked domain's page tables, which mirror.c explains. */
#pragma once

#include "arch/x86/mm/mm_state.h"

/* The fewest tables that tracking starts with. More are taken as needed, up to a cap. */
#define FIRST_MIRRORS 16

/* Every vCPU is stopped for these, and moves to or from the mirrors. */
int mirrors_start(struct mm_locked mm);
void mirrors_stop(struct mm_locked mm);

/* For a pool that no vCPU can reach. */
void mirrors_free(struct mirror_pool *pool);

/* Drops every mirror, and flushes the domain. */
void mirrors_drop_all(struct mm_locked mm);

/* Mirrors what the guest's tables now say of an address. */
void mirror_address(struct mm_locked mm, struct vcpu *v, enum guest_mode mode, gva_t address);

/* Lets a new root lead to the mirrors that exist already, which saves a fault for each. */
void mirror_root(struct mm_locked mm, struct vcpu *v, enum guest_mode mode);

/* After a write to any word of the domain, and before the old PTE's reference is dropped. */
void mirror_write(struct mm_locked mm, const pte_t *place);

/* Before a table's teardown. */
void mirror_forget(struct mm_locked mm, mfn_t table);

/* log_dirty.c */

bool page_needs_mark(struct mm_locked mm, mfn_t mfn);

/* For a domain that nothing can mark any more. */
void marks_free(struct log_dirty *log);
