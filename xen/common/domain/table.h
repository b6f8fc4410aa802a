/* How a domain enters and leaves the table of domains. domain.h has the ways to find one. */
#pragma once

#include "common/domain/domain.h"

/* Gives the id, a free one if `wanted` is not a valid id, or an error. */
int domain_take_id(domid_t wanted);

/* Lets domain_get() find a domain that is complete. */
void domain_list(struct domain *d);

/* A domain whose last reference has gone, which the caller must now free; or NULL. */
struct domain *domain_take_dead(void);

/* Leaves a dead domain for a later domain_take_dead(). */
void domain_leave_dead(struct domain *d);

/* Returns whether it was listed, which a domain whose creation failed never is. */
bool domain_unlist(struct domain *d);

/* Call last, once no frame names the id as its owner. */
void domain_release_id(domid_t id);

/*
 * The record of ids whose domain has come, shut down, resumed, died or gone. Note a change after
 * making it, and before telling the toolstack.
 */
void domain_note_change(domid_t id);

/* For a new reader of the record, to whom exactly the listed domains are news. */
void domain_restart_changes(void);

/* Takes the lowest id out of the record, or returns false. */
bool domain_take_changed(domid_t *id);
