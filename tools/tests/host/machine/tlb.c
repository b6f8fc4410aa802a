/* Paging. An entry leaves a TLB only where the manuals promise that it does. */
#include "arch/x86/space/hypervisor_map.h"
#include "machine/parts.h"

#include <stdlib.h>
#include <xen/arch-x86/cpufeatureset.h>

#define PCID_MASK 0xfffUL

/* Every load of CR3 scans whole tables, which the sanitizers would slow down several times. */
#define UNSANITIZED __attribute__((no_sanitize("address", "undefined")))

static struct fake_tlb *tlb_of(unsigned long pcid)
{
    CHECK(pcid < FAKE_PCIDS);
    return &selected_cpu->tlbs[pcid];
}

static struct fake_tlb *current_tlb(void)
{
    return tlb_of(selected_cpu->cr3 & PCID_MASK);
}

static unsigned long span_of(unsigned int level)
{
    return PAGE_SIZE << 9 * (level - 1);
}

/* A page that is cached in two sizes can stop a real CPU with a machine check. */
static UNSANITIZED bool holds(const struct fake_tlb *tlb, const struct fake_tlb_entry *entry)
{
    /* Each walk meets the entries in much the same order, so the search goes on from the last. */
    static _Thread_local size_t place;

    for (size_t tries = 0; tries < tlb->count; tries++) {
        place = place + 1 < tlb->count ? place + 1 : 0;

        const struct fake_tlb_entry *old = &tlb->entries[place];

        if (gva_value(old->address) != gva_value(entry->address) || old->level != entry->level)
            continue;
        CHECK_EQ(old->is_part, entry->is_part);
        if (mfn_number(old->mfn) == mfn_number(entry->mfn) && old->writable == entry->writable &&
            old->global == entry->global)
            return true;
    }
    return false;
}

static void keep(struct fake_tlb *tlb, struct fake_tlb_entry entry)
{
    if (holds(tlb, &entry))
        return;
    if (tlb->count == tlb->capacity) {
        tlb->capacity = 2 * tlb->capacity + 64;
        tlb->entries = reallocarray(tlb->entries, tlb->capacity, sizeof(entry));
        CHECK(tlb->entries);
    }
    tlb->entries[tlb->count++] = entry;
}

static UNSANITIZED unsigned int next_present(const pte_t *table, unsigned int index)
{
    while (index < TABLE_ENTRIES && !(table[index] & PTE_PRESENT))
        index++;
    return index;
}

static void keep_large_page(struct fake_tlb *tlb, unsigned long address, pte_t pte, bool writable)
{
    CHECK(mfn_number(pte_mfn(pte)) % TABLE_ENTRIES == 0 && !(pte & PTE_GLOBAL));
    for (unsigned long i = 0; i < TABLE_ENTRIES; i++) {
        keep(tlb, (struct fake_tlb_entry){ .address = as_gva(address + i * PAGE_SIZE),
                                           .mfn = mfn_add(pte_mfn(pte), i),
                                           .level = 1,
                                           .writable = writable && (pte & PTE_WRITABLE),
                                           .is_part = true });
    }
}

static void keep_children(struct fake_tlb *tlb, struct fake_tlb_entry parent)
{
    unsigned int level = parent.level - 1;

    CHECK(level >= 1 && mfn_is_ram(parent.mfn));

    const pte_t *table = mfn_to_virt(parent.mfn);

    for (unsigned int i = next_present(table, 0); i < TABLE_ENTRIES;
         i = next_present(table, i + 1)) {
        unsigned long address = gva_value(parent.address) + i * span_of(level);

        address = (long)(address << 16) >> 16;
        if (address >= HYPERVISOR_START && address < HYPERVISOR_END)
            continue;
        if (level > 1 && (table[i] & PTE_LARGE)) {
            /* No guest's own table may have one. */
            CHECK(level == 2 && frame_of(parent.mfn)->owner == FRAME_OWNER_HYPERVISOR);
            keep_large_page(tlb, address, table[i], parent.writable);
            continue;
        }
        keep(tlb,
             (struct fake_tlb_entry){
                 .address = as_gva(address),
                 .mfn = pte_mfn(table[i]),
                 .level = level,
                 .writable = parent.writable && (table[i] & PTE_WRITABLE),
                 .global = level == 1 && (table[i] & PTE_GLOBAL) && (selected_cpu->cr4 & CR4_PGE),
             });
    }
}

static void keep_view(struct fake_tlb *tlb, pte_t pte, unsigned long address, // NOLINT(*-recursion)
                      unsigned int level)
{
    if (level == 1 || (pte & PTE_LARGE)) {
        CHECK(!(pte & (PTE_USER | PTE_GLOBAL)) && (pte & PTE_NO_EXECUTE));
        if (!tlb->view)
            tlb->view = calloc(1, sizeof(*tlb));
        keep(tlb->view,
             (struct fake_tlb_entry){ as_gva(address), pte_mfn(pte), level, .writable = true });
        return;
    }

    const pte_t *table = mfn_to_virt(pte_mfn(pte));

    for (unsigned int i = next_present(table, 0); i < TABLE_ENTRIES; i = next_present(table, i + 1))
        keep_view(tlb, table[i], address + i * span_of(level - 1), level - 1);
}

static void keep_view_at(struct fake_tlb *tlb, unsigned long address)
{
    pte_t pte = ((const pte_t *)mfn_to_virt(pte_mfn(selected_cpu->cr3)))[table_index(address, 4)];

    /* Some tests mark the hypervisor's own L4 slots, with entries that lead nowhere. */
    if (pte && pte != hypervisor_l4[table_index(address, 4)])
        keep_view(tlb, pte, address, 4);
}

const struct fake_tlb *fake_tlb_fill(void)
{
    struct fake_tlb *tlb = current_tlb();
    struct fake_tlb_entry root = { .mfn = pte_mfn(selected_cpu->cr3),
                                   .level = 5,
                                   .writable = true };

    keep_view_at(tlb, FRAME_TABLE_START);
    keep_view_at(tlb, DIRECT_MAP_START);
    keep_children(tlb, root);
    for (size_t i = 0; i < tlb->count; i++) {
        if (tlb->entries[i].level > 1)
            keep_children(tlb, tlb->entries[i]);
    }
    return tlb;
}

void *cpu_translate(unsigned long address)
{
    mfn_t mfn = pte_mfn(selected_cpu->cr3);

    for (unsigned int level = 4; level >= 1; level--) {
        pte_t entry = ((const pte_t *)mfn_to_virt(mfn))[table_index(address, level)];

        mfn = pte_mfn(entry);
        if (!(entry & PTE_PRESENT) || !mfn_is_ram(mfn))
            return NULL;
    }
    return (char *)mfn_to_virt(mfn) + PAGE_OFFSET(address);
}

enum drop {
    DROP_ALL_BUT_GLOBAL,
    DROP_PAGE_AND_ALL_POINTERS,
    DROP_PAGE_AND_ITS_POINTERS
};

static bool is_dropped(const struct fake_tlb_entry *entry, enum drop drop, unsigned long address)
{
    bool covers = address - gva_value(entry->address) < span_of(entry->level);

    if (drop == DROP_PAGE_AND_ALL_POINTERS)
        return covers || entry->level > 1;
    return !entry->global && (covers || drop == DROP_ALL_BUT_GLOBAL);
}

static void drop_entries(struct fake_tlb *tlb, enum drop drop, unsigned long address)
{
    size_t kept = 0;

    for (size_t i = 0; i < tlb->count; i++) {
        if (!is_dropped(&tlb->entries[i], drop, address))
            tlb->entries[kept++] = tlb->entries[i];
    }
    tlb->count = kept;
    if (tlb->view && drop == DROP_ALL_BUT_GLOBAL)
        tlb->view->count = 0;
}

static void drop_everything(void)
{
    for (unsigned int pcid = 0; pcid < FAKE_PCIDS; pcid++) {
        tlb_of(pcid)->count = 0;
        drop_entries(tlb_of(pcid), DROP_ALL_BUT_GLOBAL, 0);
    }
}

unsigned long hw_read_cr3(void)
{
    return selected_cpu->cr3;
}

void hw_write_cr3(unsigned long value)
{
    CHECK((selected_cpu->cr4 & CR4_PCIDE) || !(value & (CR3_NO_FLUSH | PCID_MASK)));
    selected_cpu->cr3 = value & ~CR3_NO_FLUSH;
    if (!(value & CR3_NO_FLUSH))
        drop_entries(current_tlb(), DROP_ALL_BUT_GLOBAL, 0);

    /* Speculation may walk at once, in the middle of a hypercall too. */
    fake_tlb_fill();
}

unsigned long hw_read_cr4(void)
{
    return selected_cpu->cr4;
}

void hw_write_cr4(unsigned long value)
{
    unsigned long changed = selected_cpu->cr4 ^ value;

    CHECK(!((value & CR4_PCIDE) && (value & CR4_PGE)));
    CHECK(!(changed & CR4_PCIDE) || !(selected_cpu->cr3 & PCID_MASK));
    if ((changed & CR4_PGE) || (changed & selected_cpu->cr4 & CR4_PCIDE))
        drop_everything();
    selected_cpu->cr4 = value;
}

void hw_invlpg(unsigned long address)
{
    drop_entries(current_tlb(), DROP_PAGE_AND_ALL_POINTERS, address);
}

void hw_invpcid(enum invpcid_kind kind, unsigned int pcid, unsigned long address)
{
    CHECK(cpu_offers(XEN_X86_FEATURE_INVPCID) && is_canonical(address));
    if (kind == INVPCID_PAGE) {
        drop_entries(tlb_of(pcid), DROP_PAGE_AND_ITS_POINTERS, address);
    } else if (kind == INVPCID_CONTEXT) {
        drop_entries(tlb_of(pcid), DROP_ALL_BUT_GLOBAL, 0);
    } else if (kind == INVPCID_EVERYTHING) {
        drop_everything();
    } else {
        for (unsigned int each = 0; each < FAKE_PCIDS; each++)
            drop_entries(tlb_of(each), DROP_ALL_BUT_GLOBAL, 0);
    }
}
