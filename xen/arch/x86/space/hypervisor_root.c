/*
 * Each CPU's hypervisor root, and the part of the image that every root maps.
 *
 * A hypervisor root maps no guest address. Its window shows the CPU's own entry page, and one
 * scratch page in place of every GDT and LDT page.
 */
#include "arch/x86/entry/setup.h"
#include "arch/x86/hw/hw.h"
#include "arch/x86/space/hypervisor_map.h"
#include "arch/x86/xpti/vcpu_roots.h"
#include "common/console/console.h"
#include "common/cpu.h"
#include "common/mem/heap.h"

struct hypervisor_root {
    struct tlb_cpu tlb;
    pte_t *l4;
    struct slot_tables window;
    struct entry_page *entry;
    uint64_t *descriptors;
};

pte_t switcher_l4_entry;

static void map_for_switcher(const void *page, pte_t flags)
{
    pte_t *entry = &switcher_l4_entry;

    for (unsigned int level = 3; level >= 1; level--) {
        if (!*entry) {
            void *table = page_alloc();

            if (!table)
                panic("No memory for the switcher's page tables");
            *entry = pte_make(virt_to_mfn(table), TABLE_FLAGS);
        }
        entry = (pte_t *)mfn_to_virt(pte_mfn(*entry)) + table_index((unsigned long)page, level);
    }
    *entry = pte_make(image_mfn(page), PTE_PRESENT | PTE_ACCESSED | flags);
}

static char *writable_alias(const char *text)
{
    return (char *)mfn_to_virt(image_mfn(text)) + PAGE_OFFSET(text);
}

void xpti_init(void)
{
    policy_init();
    entry_patch_switcher(writable_alias);
    for (const char *page = switcher_text_start; page < switcher_text_end; page += PAGE_SIZE)
        map_for_switcher(page, 0);
    map_for_switcher(entry_idt, PTE_NO_EXECUTE);
}

static void free_root(struct hypervisor_root *root)
{
    slot_tables_free(&root->window);
    page_free(root->l4);
    page_free(root->entry);
    page_free(root->descriptors);
    object_free(root);
}

int xpti_prepare_cpu(unsigned int cpu)
{
    struct hypervisor_root *root;
    pte_t scratch;

    if (cpus[cpu].root)
        return 0;
    root = object_alloc(sizeof(*root));
    if (!root)
        return -XEN_ENOMEM;
    root->l4 = page_alloc();
    root->entry = page_alloc();
    root->descriptors = page_alloc();
    if (slot_tables_alloc(&root->window) || !root->l4 || !root->entry || !root->descriptors) {
        free_root(root);
        return -XEN_ENOMEM;
    }

    scratch = window_pte(virt_to_mfn(root->descriptors), true);
    window_init(&root->window, root->entry, scratch);
    for (unsigned int page = WINDOW_LDT_PAGE; page < WINDOW_PAGES; page++)
        root->window.l1[page] = scratch;

    for (unsigned int slot = SLOT_IMAGE; slot < SLOT_GUEST_AGAIN; slot++)
        root->l4[slot] = hypervisor_l4[slot];
    root->l4[SLOT_WINDOW] = slot_tables_entry(&root->window);
    root->entry->stack_top = stack_top_of(cpu);
    cpus[cpu].root = root;
    return 0;
}

static struct hypervisor_root *this_root(void)
{
    return this_cpu()->root;
}

void xpti_start_cpu(void)
{
    struct hypervisor_root *root = this_root();

    /* A CPU that comes online again has left its TSS marked busy. */
    entry_page_init(root->entry);
    tlb_start_cpu(&root->tlb, virt_to_mfn(root->l4));
    entry_start_cpu();
}

void xpti_load(struct vcpu *v, struct cpu_regs *regs)
{
    struct entry_page *cpu_page = this_root()->entry, *vcpu_page = v->xpti->entry;

    vcpu_page->stack_top = cpu_page->stack_top;
    vcpu_page->regs = cpu_page->regs = regs;
    vcpu_page->vcpu_page = cpu_page->vcpu_page = vcpu_page;
    tlb_load(&v->xpti->tlb);
}

void xpti_load_ldt(unsigned int entries)
{
    tlb_leave_guest_root();
    entry_load_ldt(this_root()->entry, entries);
}

bool xpti_load_selector(enum data_segment segment, uint16_t selector, uint64_t descriptor)
{
    uint64_t *stand_in = &this_root()->descriptors[PAGE_OFFSET(selector) / sizeof(descriptor)];
    bool loaded;

    tlb_leave_guest_root();
    WRITE_ONCE(*stand_in, descriptor);
    loaded = hw_try_load_selector(segment, selector);
    WRITE_ONCE(*stand_in, 0);
    return loaded;
}
