/*
 * L1 entries that map something other than the domain's own cached memory. Only dom0 may make them.
 *
 * An entry for another domain's frame holds a reference like any other, which is taken and dropped
 * under that owner's lock. Entries for I/O memory and the M2P hold none: no domain ever owns those.
 */
#include "arch/x86/cpu/features.h"
#include "arch/x86/mm/entries.h"
#include "arch/x86/space/hypervisor_map.h"
#include "common/domain/domain.h"
#include "common/mem/device_memory.h"
#include "common/port/guest_frames.h"
#include "common/work.h"

#define LOW_MEMORY_FRAMES (MIB(1) >> PAGE_SHIFT)
#define M2P_EXTENT_FRAMES (MIB(2) >> PAGE_SHIFT)

#define FOREIGN_CYCLES 300

/* The first megabyte is the firmware's, even where it is RAM: the heap never gets it. */
static bool is_io_frame(mfn_t mfn)
{
    return mfn < LOW_MEMORY_FRAMES || !mfn_is_ram(mfn);
}

static bool is_m2p_frame(mfn_t mfn)
{
    for (unsigned long i = 0; i < m2p_extent_count(); i++) {
        if (mfn - m2p_extent(i) < M2P_EXTENT_FRAMES)
            return true;
    }
    return false;
}

static int check_io_entry(const struct mm_domain *mm, pte_t *entry)
{
    enum iomem_access access =
        mm->domain->owns_hardware ? iomem_access_of(pte_mfn(*entry)) : IOMEM_DENIED;

    if (access == IOMEM_DENIED)
        return -XEN_EPERM;

    /* Drivers map whole regions writable, and only read the parts that the hypervisor keeps. */
    if (access == IOMEM_READ_ONLY)
        *entry &= ~PTE_WRITABLE;
    *entry |= PTE_DEVICE;
    return 0;
}

static int get_owned_frame(struct mm_domain *owner, pte_t entry)
{
    struct frame *frame = own_frame(owner, pte_mfn(entry));

    return frame && frame_get(owner, frame, entry & PTE_WRITABLE) ? 0 : -XEN_EBUSY;
}

/* For the last round of dirty tracking. `old` is zero for a new mapping, and `new` for its end. */
static void list_foreign_write(struct log_dirty *log, mfn_t old, mfn_t new)
{
    for (unsigned int i = 0; i < LISTED_FOREIGN_WRITES; i++) {
        if (log->foreign_writes[i] == old) {
            WRITE_ONCE(log->foreign_writes[i], new);
            return;
        }
    }
    log->unlisted_foreign_writes += new ? 1 : -1;
}

static int get_foreign_frame(pte_t entry, domid_t source)
{
    struct domain *d = domain_get(source);

    if (!d)
        return -XEN_ESRCH;

    struct mm_domain *owner = mm_lock(d);
    int error = get_owned_frame(owner, entry);

    if (!error && (entry & PTE_WRITABLE))
        list_foreign_write(&owner->log_dirty, 0, pte_mfn(entry));
    mm_unlock(owner);
    domain_put(d);
    work_spend(FOREIGN_CYCLES);
    return error;
}

static void put_foreign_frame(pte_t entry, domid_t owner_id)
{
    struct domain *d = domain_get(owner_id);

    ASSERT(d); /* the frame keeps its owner listed */

    struct mm_domain *owner = mm_lock(d);

    if (entry & PTE_WRITABLE)
        list_foreign_write(&owner->log_dirty, pte_mfn(entry), 0);
    frame_put_after_use(owner, pte_mfn(entry), entry & PTE_WRITABLE);
    mm_unlock(owner);
    domain_put(d);
    work_spend(FOREIGN_CYCLES);
}

NOINLINE int unusual_leaf_get(struct mm_domain *mm, pte_t *entry, domid_t source)
{
    mfn_t mfn = pte_mfn(*entry);

    *entry &= ~PTE_DEVICE;
    if ((*entry & PTE_GRANT) || mfn >> (cpu_features.physical_bits - PAGE_SHIFT))
        return -XEN_EINVAL;
    if (source == DOMID_XEN)
        return is_m2p_frame(mfn) && !(*entry & PTE_WRITABLE) ? 0 : -XEN_EPERM;
    if (is_io_frame(mfn))
        return source == DOMID_SELF || source == DOMID_IO ? check_io_entry(mm, entry) : -XEN_EPERM;

    /* Uncached aliases of RAM would let a guest change a table after its validation (P8). */
    if ((*entry & PTE_CACHE_CONTROL) && !mm->domain->owns_hardware)
        return -XEN_EINVAL;
    if (source == DOMID_SELF)
        return get_owned_frame(mm, *entry);
    if (source == DOMID_IO)
        return -XEN_EBUSY;

    ASSERT(mm->domain->controls_domains && source != mm->domain->id);
    return get_foreign_frame(*entry, source);
}

NOINLINE void unusual_leaf_put(struct mm_domain *mm, pte_t entry)
{
    mfn_t mfn = pte_mfn(entry);

    if (entry & (PTE_GRANT | PTE_DEVICE))
        return;

    struct frame *frame = &frame_table[mfn];
    uint16_t owner = READ_ONCE(frame->owner);

    if (owner == mm->owner)
        frame_put(mm, frame, entry & PTE_WRITABLE);
    else if (owner != FRAME_OWNER_HYPERVISOR)
        put_foreign_frame(entry, owner - FRAME_OWNER(0));
}

static int write_own_m2p(struct mm_domain *mm, mfn_t mfn, pfn_t pfn)
{
    if (!own_frame(mm, mfn))
        return -XEN_EINVAL;
    WRITE_ONCE(m2p_table[mfn], pfn);
    arch_mark_dirty(mm->domain, mfn);
    return 0;
}

NOINLINE int mm_write_m2p(struct mm_domain *mm, mfn_t mfn, pfn_t pfn, domid_t source)
{
    if (source == DOMID_SELF)
        return write_own_m2p(mm, mfn, pfn);

    struct domain *d = source < DOMID_FIRST_RESERVED ? domain_get(source) : NULL;

    if (!d)
        return -XEN_EINVAL;

    struct mm_domain *owner = mm_lock(d);
    int error = write_own_m2p(owner, mfn, pfn);

    mm_unlock(owner);
    domain_put(d);
    return error;
}
