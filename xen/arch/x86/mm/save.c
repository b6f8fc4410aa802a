/*
 * What the toolstack needs to save a domain: the types of its frames, and which of them are dirty.
 *
 * Writes are not tracked. Every round reports nothing until the final one, which reports all of
 * memory. The image is then right, but the guest is stopped for a whole copy.
 */
#include "arch/x86/mm/frames.h"
#include "common/arch.h"
#include "lib/string.h"

#include <xen/domctl.h>

#define MAX_FRAME_INFOS 1024

#define REPORT_BYTES  512
#define REPORT_CYCLES 300

/* Frame numbers have 32 bits in the frame table. */
#define MAX_REPORTED_PAGES UINT32_MAX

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

void arch_mark_dirty(struct domain *d UNUSED, mfn_t mfn UNUSED)
{
    /* The final report covers every frame. */
}

static int fill_bitmap(struct log_dirty *log, gva_t bitmap, unsigned long pages, bool dirty)
{
    unsigned long bytes = DIV_ROUND_UP(pages, 8);
    uint8_t part[REPORT_BYTES];

    if (log->bitmap != bitmap)
        log->bytes_reported = 0;
    log->bitmap = bitmap;

    memset(part, dirty ? 0xff : 0, sizeof(part));
    while (log->bytes_reported < bytes) {
        size_t size = MIN(sizeof(part), bytes - log->bytes_reported);

        if (copy_to_guest(bitmap + log->bytes_reported, part, size))
            return -XEN_EFAULT;
        log->bytes_reported += size;
        arch_work_spend(REPORT_CYCLES);
        if (log->bytes_reported < bytes && arch_work_exhausted())
            return -XEN_ERESTART;
    }
    return 0;
}

static int report(struct log_dirty *log, struct xen_domctl_shadow_op *op)
{
    bool final = op->mode & XEN_DOMCTL_SHADOW_LOGDIRTY_FINAL;
    gva_t bitmap = handle_gva(op->dirty_bitmap);

    if (!log->enabled || (op->mode & ~XEN_DOMCTL_SHADOW_LOGDIRTY_FINAL) ||
        op->pages > MAX_REPORTED_PAGES)
        return -XEN_EINVAL;

    int error = bitmap ? fill_bitmap(log, bitmap, op->pages, final) : 0;

    if (error != -XEN_ERESTART)
        log->bytes_reported = 0;
    op->stats = (struct xen_domctl_shadow_op_stats){ .dirty_count = final ? op->pages : 0 };
    return error;
}

static int enable(struct log_dirty *log)
{
    if (log->enabled)
        return -XEN_EINVAL;
    *log = (struct log_dirty){ .enabled = true };
    return 0;
}

static int shadow_op(struct log_dirty *log, struct xen_domctl_shadow_op *op)
{
    switch (op->op) {
    case XEN_DOMCTL_SHADOW_OP_OFF:
        log->enabled = false;
        return 0;
    case XEN_DOMCTL_SHADOW_OP_ENABLE:
        return op->mode == XEN_DOMCTL_SHADOW_ENABLE_LOG_DIRTY ? enable(log) : -XEN_EINVAL;
    case XEN_DOMCTL_SHADOW_OP_ENABLE_LOGDIRTY:
        return enable(log);
    case XEN_DOMCTL_SHADOW_OP_CLEAN:
    case XEN_DOMCTL_SHADOW_OP_PEEK:
        return report(log, op);
    default:
        return -XEN_EINVAL;
    }
}

int mm_shadow_op(struct domain *d, struct xen_domctl_shadow_op *op)
{
    struct mm_domain *mm = mm_lock(d);
    int error = shadow_op(&mm->log_dirty, op);

    mm_unlock(mm);
    return error;
}
