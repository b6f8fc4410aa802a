/* A domain's node affinity: the nodes on which its memory should lie. */
#pragma once

#include "common/domain/domain.h"

struct xen_domctl;

/* Makes d->placement follow the vCPUs' affinities and the pool as they are now. */
void domain_update_placement(struct domain *d);

/*
 * Moves the vCPUs' own pages to the domain's nodes, if it has no memory yet and so has never run.
 * Needs the control lock. May return -XEN_ERESTART.
 */
int domain_settle_on_nodes(struct domain *d);

/* XEN_DOMCTL_getnodeaffinity and XEN_DOMCTL_setnodeaffinity. */
int domctl_node_affinity(struct domain *d, const struct xen_domctl *op);
