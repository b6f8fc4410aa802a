/* Simple versions of what mm calls in the rest of the hypervisor. */
#include "arch/x86/platform/firmware/firmware.h"
#include "arch/x86/space/hypervisor_map.h"
#include "common/console/console.h"
#include "common/event/event.h"
#include "common/grant/grant.h"
#include "common/lifecycle/lifecycle.h"
#include "common/mem/device_memory.h"
#include "common/port/guest_frames.h"
#include "common/port/time.h"
#include "mm_world.h"

pte_t hypervisor_l4[TABLE_ENTRIES];
pte_t switcher_l4_entry;
unsigned long *m2p_table;
struct firmware_info firmware;

mfn_t m2p_extent(unsigned long index UNUSED)
{
    return M2P_MFN;
}

unsigned long m2p_extent_count(void)
{
    return 1;
}

mfn_t image_mfn(const void *address UNUSED)
{
    return as_mfn(WORLD_FRAMES - 1);
}

enum iomem_access iomem_access_of(mfn_t mfn)
{
    if (mfn_equal(mfn, WITHHELD_MFN))
        return IOMEM_DENIED;
    return mfn_equal(mfn, READ_ONLY_MFN) ? IOMEM_READ_ONLY : IOMEM_WRITABLE;
}

nanos_t arch_now(void)
{
    return 0;
}

__attribute__((weak)) void printk(const char *pattern UNUSED, ...)
{
}

void log_guest(const struct domain *d UNUSED, const char *pattern UNUSED, ...)
{
}

void domain_crash(struct domain *d, const char *pattern UNUSED, ...)
{
    container_of(d, struct guest, domain)->crashed = true;
}

void domain_hold(struct domain *d)
{
    CHECK(container_of(d, struct guest, domain)->references++ > 0);
}

void domain_put(struct domain *d)
{
    CHECK(container_of(d, struct guest, domain)->references-- > 0);
}

struct domain *domain_get(domid_t id)
{
    if (id >= MAX_GUESTS || !world.guests[id].references)
        return NULL;
    domain_hold(&world.guests[id].domain);
    return &world.guests[id].domain;
}

struct domain *domain_get_from(unsigned int id)
{
    while (id < MAX_GUESTS && !world.guests[id].references)
        id++;
    return domain_get(MIN(id, MAX_GUESTS));
}

struct domain *domain_get_next(struct domain *d)
{
    domain_put(d);
    return domain_get_from(d->id + 1);
}

int domain_get_target(struct domain *caller, domid_t id, struct domain **target)
{
    if (id != DOMID_SELF && id != caller->id && !caller->controls_domains)
        return -XEN_EPERM;
    *target = domain_get(id == DOMID_SELF ? caller->id : id);
    return *target ? 0 : -XEN_ESRCH;
}

/* Unless the real one is linked, the shared page plays a grant table of one frame. */
__attribute__((weak)) unsigned int grants_max_frames(const struct domain *d UNUSED)
{
    return 1;
}

__attribute__((weak)) int grants_get_frame(struct domain *d, unsigned int index, mfn_t *mfn)
{
    CHECK_EQ(index, 0);
    *mfn = virt_to_mfn(d->shared);
    return 0;
}

void pv_retire(struct vcpu *v, unsigned int length)
{
    v->pv->regs.rip += length;
}

long pv_set_ldt(struct vcpu *v UNUSED, gva_t base UNUSED, unsigned int entries UNUSED)
{
    return -XEN_ENOSYS;
}

__attribute__((weak)) void events_mark_frames_dirty(struct domain *d)
{
    arch_mark_dirty(d, container_of(d, struct guest, domain)->event_frame);
}

__attribute__((weak)) void grants_mark_writable_dirty(struct domain *d)
{
    for (const struct hold *hold = world.holds; hold < world.holds + MAX_HOLDS; hold++) {
        if (hold->owner && &hold->owner->domain == d && hold->mapper && hold->type == TYPE_WRITABLE)
            arch_mark_dirty(d, hold->mfn);
    }
}
