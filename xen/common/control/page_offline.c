/* XEN_SYSCTL_page_offline_op, which is behind xen-hptool's mem-offline, mem-online and mem-status.
 */
#include "common/control/page_offline.h"

#include "common/mem/retirement.h"
#include "common/port/guest_copy.h"
#include "lib/abi.h"

#include <xen/sysctl.h>

#define MAX_FRAMES_IN_ONE_CALL 256

uint32_t page_offline_outcome(mfn_t mfn)
{
    uint16_t owner = READ_ONCE(frame_of(mfn)->owner);
    uint32_t broken = frame_mark_of(mfn) == MARK_POISONED ? PG_OFFLINE_BROKEN : 0;

    /* A marked frame is the heap's only for the moment in which it is being retired. */
    if (owner == FRAME_OWNER_RETIRED || owner == FRAME_OWNER_HEAP)
        return PG_OFFLINE_OFFLINED | broken;
    if (owner == FRAME_OWNER_HYPERVISOR)
        return PG_OFFLINE_PENDING | PG_OFFLINE_XENPAGE | broken |
               (uint32_t)DOMID_XEN << PG_OFFLINE_OWNER_SHIFT;
    return PG_OFFLINE_PENDING | PG_OFFLINE_OWNED | broken |
           (uint32_t)(owner - FRAME_OWNER(0)) << PG_OFFLINE_OWNER_SHIFT;
}

static int take_offline(mfn_t mfn, uint32_t *status)
{
    int error = frame_retire(mfn, MARK_OFFLINE);

    *status = error ? PG_OFFLINE_FAILED : page_offline_outcome(mfn);
    return error;
}

static int bring_online(mfn_t mfn, uint32_t *status)
{
    enum frame_mark mark = frame_bring_back(mfn);

    if (mark == MARK_POISONED) {
        *status = PG_ONLINE_FAILED | PG_ONLINE_BROKEN;
        return -XEN_EINVAL;
    }
    *status = mark == MARK_OFFLINE ? PG_ONLINE_ONLINED : 0;
    return 0;
}

static uint32_t query(mfn_t mfn)
{
    enum frame_mark mark = frame_mark_of(mfn);
    bool retired = READ_ONCE(frame_of(mfn)->owner) == FRAME_OWNER_RETIRED;

    if (mark == MARK_NONE)
        return 0;
    return (retired ? PG_OFFLINE_STATUS_OFFLINED : PG_OFFLINE_STATUS_OFFLINE_PENDING) |
           (mark == MARK_POISONED ? PG_OFFLINE_STATUS_BROKEN : 0);
}

static int apply(uint32_t command, mfn_t mfn, uint32_t *status)
{
    if (!mfn_is_ram(mfn)) {
        *status = PG_OFFLINE_FAILED | PG_OFFLINE_NOT_CONV_RAM;
        return -XEN_EINVAL;
    }
    switch (command) {
    case sysctl_page_offline:
        return take_offline(mfn, status);
    case sysctl_page_online:
        return bring_online(mfn, status);
    case sysctl_query_page_offline:
        *status = query(mfn);
        return 0;
    default:
        return -XEN_EINVAL;
    }
}

/* The first frame that fails ends the work, and those after it are reported as not handled. */
int sysctl_page_offline_op(const struct xen_sysctl_page_offline_op *op)
{
    uint32_t statuses[MAX_FRAMES_IN_ONE_CALL];
    int error = 0;

    if (op->end < op->start)
        return -XEN_EINVAL;
    if (op->end - op->start >= MAX_FRAMES_IN_ONE_CALL)
        return -XEN_E2BIG;

    unsigned int count = op->end - op->start + 1;

    for (unsigned int i = 0; i < count; i++) {
        statuses[i] = PG_OFFLINE_INVALID;
        if (!error)
            error = apply(op->cmd, mfn_add(as_mfn(op->start), i), &statuses[i]);
    }
    if (copy_to_guest(handle_gva(op->status), statuses, count * sizeof(*statuses)))
        return -XEN_EFAULT;
    return error;
}
