/*
 * A vCPU's GDT and LDT. Every frame in its window is held as a descriptor frame, and the window is
 * flushed before one is let go. LDT pages are found by their virtual address when first used.
 */
#include "arch/x86/mm/mm.h"
#include "arch/x86/pv/guest.h"
#include "arch/x86/pv/hypercall/hypercalls.h"
#include "arch/x86/xpti/xpti.h"
#include "common/mem/heap.h"
#include "common/port/guest_copy.h"
#include "lib/string.h"

#define DESCRIPTOR_SIZE      sizeof(uint64_t)
#define DESCRIPTORS_PER_PAGE (PAGE_SIZE / DESCRIPTOR_SIZE)

static unsigned int pages_for(unsigned int entries)
{
    return DIV_ROUND_UP(entries, DESCRIPTORS_PER_PAGE);
}

void pv_put_gdt(struct domain *d, const mfn_t *frames, unsigned int entries)
{
    for (unsigned int page = 0; page < pages_for(entries); page++)
        mm_put_descriptor_frame(d, frames[page]);
}

int pv_get_gdt(struct domain *d, const mfn_t *frames, unsigned long entries)
{
    if (entries > FIRST_RESERVED_GDT_ENTRY)
        return -XEN_EINVAL;
    for (unsigned int page = 0; page < pages_for(entries); page++) {
        if (mm_get_descriptor_frame(d, frames[page])) {
            pv_put_gdt(d, frames, page * DESCRIPTORS_PER_PAGE);
            return -XEN_EINVAL;
        }
    }
    return 0;
}

void pv_install_gdt(struct vcpu *v, const mfn_t *frames, unsigned int entries)
{
    mfn_t old_frames[GUEST_GDT_PAGES];
    unsigned int old_entries = v->pv->gdt_entries;

    memcpy(old_frames, v->pv->gdt_frames, sizeof(old_frames));
    for (unsigned int page = 0; page < GUEST_GDT_PAGES; page++) {
        v->pv->gdt_frames[page] = page < pages_for(entries) ? frames[page] : INVALID_MFN;
        window_set_gdt_page(v, page, v->pv->gdt_frames[page]);
    }
    v->pv->gdt_entries = entries;
    window_flush(v);
    pv_put_gdt(v->domain, old_frames, old_entries);
}

long do_set_gdt(struct vcpu *v, unsigned long *args)
{
    mfn_t frames[GUEST_GDT_PAGES];
    unsigned int entries = args[1];
    int result;

    if (entries > FIRST_RESERVED_GDT_ENTRY)
        return -XEN_EINVAL;
    result = copy_from_guest(frames, args[0], pages_for(entries) * sizeof(frames[0]));
    if (result == 0)
        result = pv_get_gdt(v->domain, frames, entries);
    if (result == 0)
        pv_install_gdt(v, frames, entries);
    return result;
}

bool pv_ldt_is_acceptable(gva_t base, unsigned long entries)
{
    gva_t last;

    if (entries == 0)
        return true;
    if (entries > GUEST_LDT_PAGES * DESCRIPTORS_PER_PAGE || PAGE_OFFSET(base))
        return false;
    last = base + entries * DESCRIPTOR_SIZE - 1;
    return last > base && is_canonical(base) && is_canonical(last) &&
           !is_hypervisor_address(base) && !is_hypervisor_address(last);
}

void pv_install_ldt(struct vcpu *v, gva_t base, unsigned int entries)
{
    unsigned int old_pages = pages_for(v->pv->ldt_entries);

    for (unsigned int page = 0; page < old_pages; page++)
        window_set_ldt_page(v, page, INVALID_MFN);
    if (old_pages)
        window_flush(v);
    for (unsigned int page = 0; page < old_pages; page++) {
        if (v->pv->ldt_frames[page] != INVALID_MFN)
            mm_put_descriptor_frame(v->domain, v->pv->ldt_frames[page]);
    }

    for (unsigned int page = 0; page < GUEST_LDT_PAGES; page++)
        v->pv->ldt_frames[page] = INVALID_MFN;
    v->pv->ldt_base = base;
    v->pv->ldt_entries = entries;
}

long pv_set_ldt(struct vcpu *v, gva_t base, unsigned int entries)
{
    if (!pv_ldt_is_acceptable(base, entries))
        return -XEN_EINVAL;
    if (entries == 0 && v->pv->ldt_entries == 0)
        return 0;
    pv_install_ldt(v, base, entries);
    xpti_load_ldt(entries);
    return 0;
}

/* Gives -XEN_EFAULT and *fault if the page is not mapped, and -XEN_EINVAL if it is no LDT. */
static int map_ldt_page(struct vcpu *v, unsigned long offset, struct guest_fault *fault)
{
    unsigned int page = offset / PAGE_SIZE;
    const void *data;
    mfn_t mfn;

    if (offset / DESCRIPTOR_SIZE >= v->pv->ldt_entries)
        return -XEN_EINVAL;
    if (v->pv->ldt_frames[page] != INVALID_MFN)
        return 0;

    data = guest_translate(v, MODE_KERNEL, v->pv->ldt_base + offset, 0, fault);
    if (!data)
        return -XEN_EFAULT;
    mfn = virt_to_mfn(data);
    if (mm_get_descriptor_frame(v->domain, mfn))
        return -XEN_EINVAL;
    v->pv->ldt_frames[page] = mfn;
    window_set_ldt_page(v, page, mfn);
    return 0;
}

void pv_handle_ldt_fault(struct vcpu *v, unsigned long offset)
{
    struct guest_fault fault;
    int result = map_ldt_page(v, offset, &fault);

    if (result == -XEN_EFAULT)
        pv_inject_page_fault(v, fault.address, fault.error_code);
    else if (result)
        pv_inject(v, VECTOR_GP, ALIGN_DOWN(offset, DESCRIPTOR_SIZE) | SELECTOR_IN_LDT);
}

static uint64_t descriptor_in(const mfn_t *frames, unsigned int index)
{
    const uint64_t *table = mfn_to_virt(frames[index / DESCRIPTORS_PER_PAGE]);

    return READ_ONCE(table[index % DESCRIPTORS_PER_PAGE]);
}

bool pv_read_descriptor(struct vcpu *v, uint16_t selector, uint64_t *descriptor)
{
    unsigned int index = selector / DESCRIPTOR_SIZE;
    uint16_t as_ring3 = selector | SELECTOR_RPL;
    struct guest_fault fault;

    if (selector & SELECTOR_IN_LDT) {
        if (map_ldt_page(v, index * DESCRIPTOR_SIZE, &fault))
            return false;
        *descriptor = descriptor_in(v->pv->ldt_frames, index);
    } else if (as_ring3 == FLAT_RING3_CS32 || as_ring3 == FLAT_RING3_SS64 ||
               as_ring3 == FLAT_RING3_CS64) {
        *descriptor = v->pv->entry->gdt[index - FIRST_RESERVED_GDT_ENTRY];
    } else if (index / DESCRIPTORS_PER_PAGE < pages_for(v->pv->gdt_entries)) {
        *descriptor = descriptor_in(v->pv->gdt_frames, index);
    } else {
        return false;
    }
    return true;
}
