/* What the files that create, list, shut down and free domains share. */
#pragma once

#include "common/domain.h"

/* Gives the id, a free one if `wanted` is not a valid id, or an error. The last put frees it. */
int domain_take_id(domid_t wanted);

/* Lets domain_get() find a domain that is complete. */
void domain_list(struct domain *d);

/* For a domain with no reference. No lock is held. */
void domain_free(struct domain *d);

void shutdown_init(struct domain *d);
void shutdown_destroy(struct domain *d);
