/* The types of a domain's frames, which the toolstack needs to save it. */
#include "arch/x86/mm/frames.h"
#include "common/port/guest_copy.h"

#include <xen/domctl.h>

#define MAX_FRAME_INFOS 1024

static xen_pfn_t frame_info(const struct mm_domain *mm, mfn_t mfn)
{
    const struct frame *frame = own_frame(mm, mfn);

    if (!frame || (frame->flags & FRAME_SHARED))
        return XEN_DOMCTL_PFINFO_XTAB;
    return frame_table_level(frame) << XEN_DOMCTL_PFINFO_LTAB_SHIFT |
           (frame->flags & FRAME_PINNED ? XEN_DOMCTL_PFINFO_LPINTAB : 0);
}

static int replace_with_info(const struct mm_domain *mm, gva_t place)
{
    xen_pfn_t value;

    if (copy_from_guest(&value, place, sizeof(value)))
        return -XEN_EFAULT;
    value = frame_info(mm, value);
    return copy_to_guest(place, &value, sizeof(value));
}

int mm_get_frame_info(struct domain *d, const struct xen_domctl_getpageframeinfo3 *request)
{
    if (request->num > MAX_FRAME_INFOS)
        return -XEN_E2BIG;

    struct mm_domain *mm = mm_lock(d);
    int error = mm_finish(mm); /* A13 */

    for (unsigned int i = 0; !error && i < request->num; i++)
        error = replace_with_info(mm, handle_gva(request->array) + i * sizeof(xen_pfn_t));
    mm_unlock(mm);
    return error;
}
