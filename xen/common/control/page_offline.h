/* The ABI's view of retired frames. */
#pragma once

#include "lib/types.h"

struct xen_sysctl_page_offline_op;
int sysctl_page_offline_op(const struct xen_sysctl_page_offline_op *op);

/* What has become of a marked frame, as PG_OFFLINE_* bits with its owner's id above them. */
uint32_t page_offline_outcome(mfn_t mfn);
