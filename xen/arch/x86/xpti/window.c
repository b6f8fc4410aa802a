/*
 * The mappings that belong to one vCPU: its window, and its vcpu_info. They are never global,
 * because the same addresses show other frames in other roots.
 */
#include "arch/x86/space/hypervisor_map.h"
#include "arch/x86/xpti/vcpu_roots.h"
#include "common/domain/domain.h"
#include "common/mem/heap.h"
#include "common/port/guest_frames.h"

/* Stands in for the GDT pages that a guest does not use. */
static char zero_page[PAGE_SIZE] PAGE_ALIGNED;

pte_t window_pte(mfn_t mfn, bool writable)
{
    pte_t flags = PTE_PRESENT | PTE_ACCESSED | PTE_NO_EXECUTE;

    return pte_make(mfn, writable ? flags | PTE_WRITABLE | PTE_DIRTY : flags);
}

pte_t window_zero_pte(void)
{
    return window_pte(image_mfn(zero_page), false);
}

int slot_tables_alloc(struct slot_tables *tables)
{
    *tables = (struct slot_tables){ page_alloc(), page_alloc(), page_alloc() };
    if (!tables->l3 || !tables->l2 || !tables->l1)
        return -XEN_ENOMEM;
    tables->l3[0] = pte_make(virt_to_mfn(tables->l2), TABLE_FLAGS);
    tables->l2[0] = pte_make(virt_to_mfn(tables->l1), TABLE_FLAGS);
    return 0;
}

void slot_tables_free(struct slot_tables *tables)
{
    page_free(tables->l3);
    page_free(tables->l2);
    page_free(tables->l1);
}

pte_t slot_tables_entry(const struct slot_tables *tables)
{
    return pte_make(virt_to_mfn(tables->l3), TABLE_FLAGS);
}

void window_init(struct slot_tables *window, struct entry_page *entry, pte_t filler)
{
    for (unsigned int page = 0; page < WINDOW_ENTRY_PAGE; page++)
        window->l1[page] = filler;
    window->l1[WINDOW_ENTRY_PAGE] = window_pte(virt_to_mfn(entry), true);
}

void window_set_gdt_page(struct vcpu *v, unsigned int page, mfn_t mfn)
{
    WRITE_ONCE(v->xpti->window.l1[page],
               mfn == INVALID_MFN ? window_zero_pte() : window_pte(mfn, true));
}

void window_set_ldt_page(struct vcpu *v, unsigned int page, mfn_t mfn)
{
    WRITE_ONCE(v->xpti->window.l1[WINDOW_LDT_PAGE + page],
               mfn == INVALID_MFN ? 0 : window_pte(mfn, true));
}

void window_mark_dirty(struct vcpu *v)
{
    for (unsigned int page = 0; page < TABLE_ENTRIES; page++) {
        pte_t entry = READ_ONCE(v->xpti->window.l1[page]);

        if (entry & PTE_WRITABLE)
            arch_mark_dirty(v->domain, pte_mfn(entry));
    }
}

void window_flush(struct vcpu *v)
{
    struct shootdown shootdown;

    shootdown_begin(&shootdown, v->domain->xpti->id, TLB_EVERYTHING);
    shootdown_add(&shootdown, &v->xpti->tlb);
    shootdown_finish(&shootdown);
}

void window_map_vcpu_info(struct vcpu *v)
{
    WRITE_ONCE(v->xpti->info.l1[0], window_pte(virt_to_mfn(v->info), true));
    v->xpti->entry->vcpu_info = VCPU_INFO_START + PAGE_OFFSET(v->info);
    window_flush(v);
}
