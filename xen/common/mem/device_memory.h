/* Which frames outside RAM dom0 may map. The hypervisor's own devices are withheld. */
#pragma once

#include "lib/types.h"

enum iomem_access {
    IOMEM_DENIED,
    IOMEM_READ_ONLY, /* and stores are dropped */
    IOMEM_WRITABLE
};

int iomem_restrict(mfn_t first, unsigned long count, enum iomem_access access);

enum iomem_access iomem_access_of(mfn_t mfn);
