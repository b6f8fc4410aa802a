/*
 * Pages and page tables for tests.  After a test in dom0 every page that it used must become
 * writable again, so any test notices a type reference that the hypervisor failed to drop.
 */
#include "test.h"

#define POOL_PAGES 96

uint64_t *kernel_l4;
uint64_t user_l4[TABLE_ENTRIES] PAGE_ALIGNED;
uint64_t scratch_l1[TABLE_ENTRIES] PAGE_ALIGNED;
uint64_t foreign_l1[TABLE_ENTRIES] PAGE_ALIGNED;

static uint64_t scratch_l2[TABLE_ENTRIES] PAGE_ALIGNED;
static uint64_t scratch_l3[TABLE_ENTRIES] PAGE_ALIGNED;
static char pool[POOL_PAGES][PAGE_SIZE] PAGE_ALIGNED;
static unsigned int pool_used;

/* Every table that the test may have left pinned. */
static const void *pinned[POOL_PAGES];
static unsigned int pinned_count;

void *alloc_page(void)
{
    REQUIRE(pool_used < POOL_PAGES);
    return memset(pool[pool_used++], 0, PAGE_SIZE);
}

uint64_t *page_holding(uint64_t value)
{
    uint64_t *page = alloc_page();

    page[0] = value;
    return page;
}

uint64_t mfn_of(const volatile void *address)
{
    const xen_pfn_t *p2m = (const xen_pfn_t *)start_info->mfn_list;

    return p2m[((uint64_t)address - VIRT_BASE) >> PAGE_SHIFT];
}

uint64_t machine_address(const volatile void *address)
{
    return mfn_of(address) << PAGE_SHIFT | (uint64_t)address % PAGE_SIZE;
}

uint64_t pte_of(const volatile void *page, uint64_t flags)
{
    return mfn_of(page) << PAGE_SHIFT | flags;
}

long try_map(uint64_t address, uint64_t pte)
{
    return HYPERCALL(update_va_mapping, address, pte, UVMF_INVLPG);
}

void map(uint64_t address, uint64_t pte)
{
    MUST(try_map(address, pte));
}

void make_readonly(void *page)
{
    map((uint64_t)page, pte_of(page, PTE_P));
}

long try_make_writable(void *page)
{
    return try_map((uint64_t)page, pte_of(page, PTE_DATA));
}

long write_entry(const uint64_t *entry, uint64_t value)
{
    return mmu_update_one(machine_address(entry), value, DOMID_SELF);
}

long pin(const void *table, unsigned int level)
{
    long rc = mmuext(MMUEXT_PIN_L1_TABLE + level - 1, mfn_of(table), 0);

    if (!rc && pinned_count < ARRAY_SIZE(pinned))
        pinned[pinned_count++] = table;
    return rc;
}

long unpin(const void *table)
{
    if (pinned_count && pinned[pinned_count - 1] == table)
        pinned_count--;
    return mmuext(MMUEXT_UNPIN_TABLE, mfn_of(table), 0);
}

static uint64_t *readonly_table(uint64_t first_entry)
{
    uint64_t *table = page_holding(first_entry);

    make_readonly(table);
    return table;
}

/* The tables are read-only but not yet validated. */
struct tree new_tree(uint64_t pte)
{
    struct tree tree;

    tree.l1 = readonly_table(pte);
    tree.l2 = readonly_table(pte_of(tree.l1, PTE_TABLE));
    tree.l3 = readonly_table(pte_of(tree.l2, PTE_TABLE));
    return tree;
}

/* A read-only, unvalidated L4 that maps the image and the scratch area. */
uint64_t *new_root(uint64_t spare_entry)
{
    uint64_t *l4 = page_holding(kernel_l4[0]);

    l4[SPARE_SLOT] = spare_entry;
    l4[TABLE_ENTRIES - 1] = kernel_l4[TABLE_ENTRIES - 1];
    make_readonly(l4);
    return l4;
}

void load_gdt(uint64_t *page)
{
    uint64_t frame = mfn_of(page);

    make_readonly(page);
    MUST(HYPERCALL(set_gdt, &frame, TABLE_ENTRIES));
}

/* User mode sees the whole image, so that tests can run C functions there. */
void paging_init(void)
{
    kernel_l4 = (uint64_t *)start_info->pt_base;
    scratch_l2[1] = pte_of(scratch_l1, PTE_TABLE);
    scratch_l2[2] = pte_of(foreign_l1, PTE_TABLE);
    scratch_l3[0] = pte_of(scratch_l2, PTE_TABLE);
    user_l4[0] = pte_of(scratch_l3, PTE_TABLE);
    user_l4[TABLE_ENTRIES - 1] = kernel_l4[TABLE_ENTRIES - 1];
    make_readonly(scratch_l1);
    make_readonly(foreign_l1);
    make_readonly(scratch_l2);
    make_readonly(scratch_l3);
    make_readonly(user_l4);

    MUST(write_entry(&kernel_l4[0], user_l4[0]));
    MUST(write_entry(&kernel_l4[1], user_l4[0]));
    MUST(mmuext(MMUEXT_PIN_L4_TABLE, mfn_of(user_l4), 0));
    MUST(mmuext(MMUEXT_NEW_USER_BASEPTR, mfn_of(user_l4), 0));
}

void paging_reset(void)
{
    EXPECT_EQ(mmuext(MMUEXT_NEW_BASEPTR, mfn_of(kernel_l4), 0), 0);
    EXPECT_EQ(mmuext(MMUEXT_NEW_USER_BASEPTR, mfn_of(user_l4), 0), 0);
    EXPECT_EQ(write_entry(&kernel_l4[SPARE_SLOT], 0), 0);
    EXPECT_EQ(write_entry(&user_l4[SPARE_SLOT], 0), 0);
    for (unsigned int slot = 0; slot < TABLE_ENTRIES; slot++)
        if (scratch_l1[slot])
            EXPECT_EQ(write_entry(&scratch_l1[slot], 0), 0);
    while (pinned_count)
        unpin(pinned[pinned_count - 1]);
    while (pool_used)
        EXPECT_EQ(try_make_writable(pool[--pool_used]), 0);
    EXPECT_EQ(mmuext(MMUEXT_TLB_FLUSH_LOCAL, 0, 0), 0);
}
