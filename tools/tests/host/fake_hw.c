/* The part of hw that paging needs. It drops a TLB entry only where the manuals promise that. */
#include "fake_hw.h"

#include <stdlib.h>
#include <string.h>

#include "arch/x86/cpu/features.h"
#include "common/cpu.h"
#include "common/mem/heap.h"
#include "test.h"

#define PCIDS     128
#define PCID_MASK 0xfffUL

struct fake_cpu {
    unsigned long cr3, cr4;
    bool ipi_pending;
    struct fake_tlb tlbs[PCIDS];
};

struct cpu_features cpu_features;

static struct fake_cpu fake_cpus[FAKE_CPUS];
static struct fake_cpu *cpu = fake_cpus;

void fake_select_cpu(unsigned int id)
{
    cpu = &fake_cpus[id];
    this_cpu()->id = id;
}

struct cpu *this_cpu(void)
{
    return &cpus[cpu - fake_cpus];
}

static struct fake_tlb *tlb_of(unsigned long pcid)
{
    CHECK(pcid < PCIDS);
    return &cpu->tlbs[pcid];
}

static struct fake_tlb *current_tlb(void)
{
    return tlb_of(cpu->cr3 & PCID_MASK);
}

static unsigned long span_of(unsigned int level)
{
    return PAGE_SIZE << 9 * (level - 1);
}

static void keep(struct fake_tlb *tlb, struct fake_tlb_entry entry)
{
    for (size_t i = 0; i < tlb->count; i++) {
        const struct fake_tlb_entry *old = &tlb->entries[i];

        if (old->address == entry.address && mfn_equal(old->mfn, entry.mfn) &&
            old->level == entry.level && old->writable == entry.writable &&
            old->global == entry.global)
            return;
    }
    if (tlb->count == tlb->capacity) {
        tlb->capacity = 2 * tlb->capacity + 64;
        tlb->entries = reallocarray(tlb->entries, tlb->capacity, sizeof(entry));
        CHECK(tlb->entries);
    }
    tlb->entries[tlb->count++] = entry;
}

static void keep_children(struct fake_tlb *tlb, struct fake_tlb_entry parent)
{
    const pte_t *table = mfn_to_virt(parent.mfn);
    unsigned int level = parent.level - 1;

    CHECK(mfn_is_ram(parent.mfn));
    for (unsigned long i = 0; i < TABLE_ENTRIES; i++) {
        if (!(table[i] & PTE_PRESENT) || (level == 4 && i >= SLOT_M2P && i < SLOT_GUEST_AGAIN))
            continue;

        unsigned long address = parent.address + i * span_of(level);

        CHECK(level == 1 || !(table[i] & PTE_LARGE));
        keep(tlb, (struct fake_tlb_entry){
                      .address = (long)(address << 16) >> 16,
                      .mfn = pte_mfn(table[i]),
                      .level = level,
                      .writable = parent.writable && (table[i] & PTE_WRITABLE),
                      .global = level == 1 && (table[i] & PTE_GLOBAL) && (cpu->cr4 & CR4_PGE),
                  });
    }
}

const struct fake_tlb *fake_tlb_fill(void)
{
    struct fake_tlb *tlb = current_tlb();

    keep_children(
        tlb, (struct fake_tlb_entry){ .mfn = pte_mfn(cpu->cr3), .level = 5, .writable = true });
    for (size_t i = 0; i < tlb->count; i++) {
        if (tlb->entries[i].level > 1)
            keep_children(tlb, tlb->entries[i]);
    }
    return tlb;
}

enum drop {
    DROP_ALL_BUT_GLOBAL,
    DROP_PAGE_AND_ALL_POINTERS,
    DROP_PAGE_AND_ITS_POINTERS
};

static bool is_dropped(const struct fake_tlb_entry *entry, enum drop drop, unsigned long address)
{
    bool covers = address - entry->address < span_of(entry->level);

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
}

static void drop_everything(void)
{
    for (unsigned int pcid = 0; pcid < PCIDS; pcid++)
        cpu->tlbs[pcid].count = 0;
}

void hw_write_cr3(unsigned long value)
{
    CHECK((cpu->cr4 & CR4_PCIDE) || !(value & (CR3_NO_FLUSH | PCID_MASK)));
    cpu->cr3 = value & ~CR3_NO_FLUSH;
    if (!(value & CR3_NO_FLUSH))
        drop_entries(current_tlb(), DROP_ALL_BUT_GLOBAL, 0);

    /* Speculation may walk at once, in the middle of a hypercall too. */
    fake_tlb_fill();
}

void hw_write_cr4(unsigned long value)
{
    unsigned long changed = cpu->cr4 ^ value;

    CHECK(!((value & CR4_PCIDE) && (value & CR4_PGE)));
    CHECK(!(changed & CR4_PCIDE) || !(cpu->cr3 & PCID_MASK));
    if ((changed & CR4_PGE) || (changed & cpu->cr4 & CR4_PCIDE))
        drop_everything();
    cpu->cr4 = value;
}

void hw_invlpg(unsigned long address)
{
    drop_entries(current_tlb(), DROP_PAGE_AND_ALL_POINTERS, address);
}

void hw_invpcid(enum invpcid_kind kind, unsigned int pcid, unsigned long address)
{
    CHECK(cpu_features.invpcid && is_canonical(address));
    if (kind == INVPCID_PAGE) {
        drop_entries(tlb_of(pcid), DROP_PAGE_AND_ITS_POINTERS, address);
    } else if (kind == INVPCID_CONTEXT) {
        drop_entries(tlb_of(pcid), DROP_ALL_BUT_GLOBAL, 0);
    } else if (kind == INVPCID_EVERYTHING) {
        drop_everything();
    } else {
        for (unsigned int each = 0; each < PCIDS; each++)
            drop_entries(tlb_of(each), DROP_ALL_BUT_GLOBAL, 0);
    }
}

void hw_send_ipi(unsigned int target, unsigned int vector UNUSED)
{
    fake_cpus[target].ipi_pending = true;
}

void hw_pause(void)
{
    unsigned int waiter = this_cpu()->id;
    bool others_ran = false;

    for (unsigned int id = 0; id < FAKE_CPUS; id++) {
        if (id == waiter || !fake_cpus[id].ipi_pending)
            continue;
        fake_cpus[id].ipi_pending = false;
        fake_select_cpu(id);
        fake_handle_ipi();
        others_ran = true;
    }
    fake_select_cpu(waiter);

    /* Nothing else could end the wait. */
    CHECK(others_ran);
}

void hw_copy_words(uint64_t *to, const uint64_t *from, size_t count)
{
    memcpy(to, from, count * sizeof(*to));
}

void hw_zero_page(void *page)
{
    memset(page, 0, PAGE_SIZE);
}

void hw_flush_caches(void)
{
    /* The host's caches are coherent. */
}

void hw_load_ldt(uint16_t selector UNUSED)
{
    /* These CPUs have no segments. */
}
