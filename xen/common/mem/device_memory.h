/* Which frames outside RAM dom0 may map. The hypervisor's own devices are withheld. */
#pragma once

#include "lib/types.h"

enum iomem_access {
    IOMEM_DENIED,
    IOMEM_READ_ONLY,
    IOMEM_WRITABLE
};

int iomem_restrict(mfn_t first, unsigned long count, enum iomem_access access);

/* Undoes one successful iomem_restrict() with the same arguments. */
void iomem_release(mfn_t first, unsigned long count, enum iomem_access access);

/* May be called under the mm lock. */
enum iomem_access iomem_access_of(mfn_t mfn);
