/*
 * The types of a domain's frames, for the toolstack that saves it. The next host will give the
 * domain other frames, so the toolstack must know which are tables, and turn the mfns in them into
 * pfns. A frame's last type does not count once its use has ended (A13).
 */
#include "arch/x86/mm/frames.h"
#include "common/port/guest_copy.h"

#include <xen/domctl.h>

#define MAX_FRAME_INFOS 1024

static xen_pfn_t frame_info(struct mm_locked mm, mfn_t mfn)
{
    const struct frame *frame = own_frame(mm, mfn);

    if (!frame || (frame->flags & FRAME_SHARED))
        return XEN_DOMCTL_PFINFO_XTAB;
    return frame_table_level(frame) << XEN_DOMCTL_PFINFO_LTAB_SHIFT |
           (frame->flags & FRAME_PINNED ? XEN_DOMCTL_PFINFO_LPINTAB : 0);
}

static int replace_with_info(struct mm_locked mm, gva_t place)
{
    xen_pfn_t value;

    if (copy_from_guest(&value, place, sizeof(value)))
        return -XEN_EFAULT;
    value = frame_info(mm, as_mfn(value));
    return copy_to_guest(place, &value, sizeof(value));
}

int mm_get_frame_info(struct domain *d, const struct xen_domctl_getpageframeinfo3 *request)
{
    if (request->num > MAX_FRAME_INFOS)
        return -XEN_E2BIG;

    struct mm_locked mm = mm_lock(d);
    int error = mm_finish(mm);

    for (unsigned int i = 0; !error && i < request->num; i++)
        error = replace_with_info(mm, gva_add(handle_gva(request->array), i * sizeof(xen_pfn_t)));
    mm_unlock(mm);
    return error;
}
