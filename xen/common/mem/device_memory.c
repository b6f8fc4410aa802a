/*
 * The device frames that dom0 may not map freely. Where ranges overlap, the strictest holds. A
 * restriction applies to later mappings: it guards a trusted dom0 against accidents. Ranges are
 * only added, so a look-up needs no lock.
 */
#include "common/mem/device_memory.h"

#include "common/lock.h"
#include "lib/abi.h"

#define MAX_RANGES 512

struct iomem_range {
    mfn_t first;
    uint32_t count;
    enum iomem_access access;
};

static struct spinlock lock = SPINLOCK_INIT(LOCK_DEVICE, 0);
static struct iomem_range ranges[MAX_RANGES];
static unsigned int range_count;

int iomem_restrict(mfn_t first, unsigned long count, enum iomem_access access)
{
    int error = 0;

    if (count > UINT32_MAX)
        return -XEN_EINVAL;
    spin_lock(&lock);
    if (range_count < MAX_RANGES) {
        ranges[range_count] = (struct iomem_range){ first, count, access };
        STORE_RELEASE(range_count, range_count + 1);
    } else {
        error = -XEN_ENOSPC;
    }
    spin_unlock(&lock);
    return error;
}

enum iomem_access iomem_access_of(mfn_t mfn)
{
    enum iomem_access access = IOMEM_WRITABLE;
    unsigned int count = LOAD_ACQUIRE(range_count);

    for (unsigned int i = 0; i < count; i++) {
        if (mfn_in_run(mfn, ranges[i].first, ranges[i].count))
            access = MIN(access, ranges[i].access);
    }
    return access;
}
