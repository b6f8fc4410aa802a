/*
 * While a domain's writes are tracked, its shadow L4s lead into mirrors of its lower tables.
 *
 * An entry of a mirror is absent, or is the guest's entry with at most its rights. Faults fill
 * them in, and each write to a table goes through to its mirror, so a mirror needs no references
 * and the guest's own flushes serve for it. A TLB may still lead into the mirror of a table that is
 * gone, so mirrors are reused only all at once, after a flush of the domain.
 */
#include "arch/x86/mm/dirty/mirror.h"

#include "arch/x86/hw/hw.h"
#include "arch/x86/mm/entries.h"
#include "common/domain/domain.h"
#include "common/work.h"

/* The cap: enough for a map of all the domain's memory, twice over, and some processes. */
#define SPARE_MIRRORS    256
#define PAGES_PER_MIRROR 256
#define MAX_MIRRORS      2048

#define MIRRORS_PER_PATH (TOP_LEVEL - 1)

/* A fault also brings in the entries around it. */
#define NEIGHBOURS 16

#define ROOT_CYCLES 4000

#define READABLE (PTE_PRESENT | PTE_ACCESSED)

/* The frame's number is only a hint: nothing clears it, and it may be an old flush stamp. */
static struct mirror *mirror_of(const struct mm_domain *mm, mfn_t table)
{
    const struct mirror_pool *pool = &mm->mirrors;
    uint32_t number = frame_table[table].mirror;

    if (number >= pool->used)
        return NULL;

    struct mirror *mirror = &pool->list[bounded_index(number, pool->used)];

    return mirror->source == table ? mirror : NULL;
}

/* An entry that lacks A or D must fault, for the walker to set it. */
static pte_t mirrored_leaf(const struct mm_domain *mm, pte_t entry)
{
    if ((entry & READABLE) != READABLE)
        return 0;
    if ((entry & PTE_WRITABLE) && (!(entry & PTE_DIRTY) || page_needs_mark(mm, pte_mfn(entry))))
        return entry & ~PTE_WRITABLE;
    return entry;
}

static pte_t mirrored_branch(pte_t entry, const struct mirror *below)
{
    return (entry & ~PTE_ADDRESS) | pte_make(virt_to_mfn(below->table), 0);
}

/* The pool. */

static bool has_unused(struct mirror_pool *pool, unsigned int count)
{
    while (pool->allocated < pool->used + count) {
        pte_t *table = pool->allocated < pool->cap ? page_alloc() : NULL;

        if (!table)
            return false;
        pool->list[pool->allocated++].table = table;
    }
    return true;
}

static struct mirror *new_mirror(struct mm_domain *mm, mfn_t table)
{
    struct mirror_pool *pool = &mm->mirrors;
    struct mirror *mirror = &pool->list[pool->used];

    ASSERT(pool->used < pool->allocated && frame_table_level(&frame_table[table]));
    frame_table[table].mirror = pool->used++;
    mirror->source = table;
    hw_zero_page(mirror->table);
    return mirror;
}

void mirrors_drop_all(struct mm_domain *mm)
{
    /* That count stands for the shadows that are not in use. */
    mm->changes++;
    shadows_empty(mm->domain);
    flush_domain(mm->domain);
    mm->mirrors.used = 0;
}

void mirrors_free(struct mm_domain *mm)
{
    struct mirror_pool *pool = &mm->mirrors;

    while (pool->allocated)
        page_free(pool->list[--pool->allocated].table);
    object_free(pool->list);
    *pool = (struct mirror_pool){ 0 };
}

static void move_vcpus(struct mm_domain *mm, bool to_mirrors)
{
    for_each_vcpu (v, mm->domain) {
        shadows_set_tracked(v, to_mirrors);
        for (enum guest_mode mode = 0; mode < GUEST_MODES; mode++)
            shadow_switch(v, mode, v->mm->roots[mode], mm->changes);
    }
}

int mirrors_start(struct mm_domain *mm)
{
    struct mirror_pool *pool = &mm->mirrors;

    pool->cap = MIN(SPARE_MIRRORS + mm->domain->pages / PAGES_PER_MIRROR, MAX_MIRRORS);
    pool->list = object_alloc(pool->cap * sizeof(*pool->list));
    if (!pool->list || !has_unused(pool, FIRST_MIRRORS)) {
        mirrors_free(mm);
        return -XEN_ENOMEM;
    }
    move_vcpus(mm, true);
    return 0;
}

void mirrors_stop(struct mm_domain *mm)
{
    move_vcpus(mm, false);
    mirrors_free(mm);
}

/* Filling. */

void mirror_address(struct mm_domain *mm, struct vcpu *v, enum guest_mode mode, gva_t address)
{
    const pte_t *original = v->mm->root_tables[mode];
    unsigned int index = table_index(address, 1), first = ALIGN_DOWN(index, NEIGHBOURS);
    pte_t *copy = shadow_table(v, mode);

    if (!has_unused(&mm->mirrors, MIRRORS_PER_PATH))
        mirrors_drop_all(mm);

    for (unsigned int level = TOP_LEVEL; level > 1; level--) {
        pte_t entry = READ_ONCE(original[table_index(address, level)]);

        /* Another vCPU has changed the tables since the fault, which will come again. */
        if ((entry & READABLE) != READABLE)
            return;

        struct mirror *below = mirror_of(mm, pte_mfn(entry));

        if (!below)
            below = new_mirror(mm, pte_mfn(entry));
        STORE_RELEASE(copy[table_index(address, level)], mirrored_branch(entry, below));
        original = mfn_to_virt(pte_mfn(entry));
        copy = below->table;
    }

    for (unsigned int each = first; each < first + NEIGHBOURS; each++) {
        if (!copy[each] || each == index)
            WRITE_ONCE(copy[each], mirrored_leaf(mm, READ_ONCE(original[each])));
    }
}

void mirror_root(struct mm_domain *mm, struct vcpu *v, enum guest_mode mode)
{
    const pte_t *original = v->mm->root_tables[mode];

    for (unsigned int slot = 0; slot < TABLE_ENTRIES; slot++) {
        pte_t entry = READ_ONCE(original[slot]);

        if (likely((entry & READABLE) != READABLE))
            continue;

        const struct mirror *below = mirror_of(mm, pte_mfn(entry));

        if (below)
            WRITE_ONCE(shadow_table(v, mode)[slot], mirrored_branch(entry, below));
    }
    work_spend(ROOT_CYCLES);
}

/* Following the guest. */

void mirror_write(struct mm_domain *mm, const pte_t *slot)
{
    mfn_t table = virt_to_mfn(slot);
    struct mirror *mirror = mirror_of(mm, table);
    bool is_leaf = frame_table[table].type == TYPE_L1;

    if (mirror)
        WRITE_ONCE(mirror->table[PAGE_OFFSET(slot) / sizeof(*slot)],
                   is_leaf ? mirrored_leaf(mm, READ_ONCE(*slot)) : 0);
}

void mirror_forget(struct mm_domain *mm, mfn_t table)
{
    struct mirror *mirror = mirror_of(mm, table);

    if (mirror)
        mirror->source = INVALID_MFN;
}
