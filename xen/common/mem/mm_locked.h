/*
 * The proof that a domain's mm lock is held.
 *
 * That lock guards the domain's frames, its page tables and the shadows of its roots. Only
 * mm_lock() makes a proof, and each function that needs the lock takes one, so a call without the
 * lock does not compile. The proof ends with mm_unlock(), which C cannot check: keep it in a local
 * variable, and never in a structure. It is one pointer, which the callee would need anyway.
 */
#pragma once

struct domain;

struct mm_locked {
    struct mm_domain *state; /* opaque outside mm */
};

/* The state begins with a pointer to its domain, so the layers below mm can find that too. */
static inline struct domain *locked_domain(struct mm_locked mm)
{
    return *(struct domain *const *)mm.state;
}
