/*
 * Gives dom0 its frames, in rising order of its own numbers, and writes into them through the
 * direct map. No frame has a type before dom0's root is pinned, so all may be written until then.
 */
#include "arch/x86/boot/dom0/populate.h"

#include "arch/x86/mm/mm.h"
#include "common/mem/heap.h"
#include "lib/assert.h"
#include "lib/string.h"

/* Larger blocks would come from low memory while smaller ones were still free above it. */
#define LARGEST_ORDER 9

/* An L1 entry without PTE_USER is the guest kernel's own, which validation never makes global. */
#define KERNEL_READ_ONLY (PTE_PRESENT | PTE_ACCESSED)
#define KERNEL_WRITABLE  (KERNEL_READ_ONLY | PTE_WRITABLE)
#define TABLE_LINK       (KERNEL_WRITABLE | PTE_USER)

static bool contains(struct pfn_range range, pfn_t pfn)
{
    return pfn >= range.first && pfn - range.first < range.count;
}

bool dom0_alloc_p2m(struct dom0_memory *memory)
{
    unsigned long frames = memory->layout->p2m.count;
    mfn_t first = heap_alloc_run(frames);

    if (first == INVALID_MFN)
        return false;

    /* Entries beyond the last page are invalid. */
    memset(mfn_to_virt(first + frames - 1), 0xff, PAGE_SIZE);
    memory->p2m = mfn_to_virt(first);
    return true;
}

static bool append_frames(struct dom0_memory *memory, mfn_t first, unsigned long count)
{
    mfn_t *entries = &memory->p2m[memory->populated];

    if (mm_assign_frames(memory->domain, first, count, memory->populated))
        return false;

    for (unsigned long i = 0; i < count; i++)
        entries[i] = first + i;
    memory->populated += count;
    return true;
}

/* Appends one block of at most `limit` frames. */
static bool append_from_heap(struct dom0_memory *memory, unsigned long limit)
{
    for (int order = LARGEST_ORDER; order >= 0; order--) {
        mfn_t first = BIT(order) <= limit ? heap_alloc_unscrubbed(order) : INVALID_MFN;

        if (first != INVALID_MFN)
            return append_frames(memory, first, BIT(order));
    }
    return false;
}

static pfn_t stop_before(struct pfn_range range, pfn_t from, pfn_t end)
{
    return range.first > from ? MIN(range.first, end) : end;
}

bool dom0_populate(struct dom0_memory *memory, pfn_t end)
{
    const struct dom0_layout *layout = memory->layout;
    bool good = true;

    while (good && memory->populated < end) {
        pfn_t pfn = memory->populated;
        pfn_t stop = stop_before(layout->initrd, pfn, stop_before(layout->p2m, pfn, end));

        if (contains(layout->initrd, pfn))
            good = append_frames(memory, memory->initrd, layout->initrd.count);
        else if (contains(layout->p2m, pfn))
            good = append_frames(memory, virt_to_mfn(memory->p2m), layout->p2m.count);
        else
            good = append_from_heap(memory, stop - pfn);
    }
    return good;
}

void *dom0_page(const struct dom0_memory *memory, pfn_t pfn)
{
    ASSERT(pfn < memory->populated);
    return mfn_to_virt(memory->p2m[pfn]);
}

void dom0_write(const struct dom0_memory *memory, size_t offset, const void *from, size_t size)
{
    for (size_t done = 0; done < size;) {
        size_t place = offset + done;
        size_t chunk = MIN(size - done, PAGE_SIZE - PAGE_OFFSET(place));
        char *to = (char *)dom0_page(memory, place >> PAGE_SHIFT) + PAGE_OFFSET(place);

        if (from)
            memcpy(to, (const char *)from + done, chunk);
        else
            memset(to, 0, chunk);
        done += chunk;
    }
}

static mfn_t take_table(const struct dom0_memory *memory, struct pfn_range *unused)
{
    ASSERT(unused->count > 0);
    memset(dom0_page(memory, unused->first), 0, PAGE_SIZE);
    unused->count--;
    return memory->p2m[unused->first++];
}

/* Linux expects the first three tables to be the L4, its L3 and its L2, as they are taken here. */
static void map_pages(const struct dom0_memory *memory, mfn_t l4, gva_t address,
                      struct pfn_range pages, struct pfn_range *unused)
{
    for (pfn_t pfn = pages.first; contains(pages, pfn); pfn++, address += PAGE_SIZE) {
        bool is_table = contains(memory->layout->tables, pfn);
        pte_t *table = mfn_to_virt(l4);

        for (unsigned int level = 4; level > 1; level--) {
            pte_t *entry = &table[table_index(address, level)];

            if (!*entry)
                *entry = pte_make(take_table(memory, unused), TABLE_LINK);
            table = mfn_to_virt(pte_mfn(*entry));
        }
        table[table_index(address, 1)] =
            pte_make(memory->p2m[pfn], is_table ? KERNEL_READ_ONLY : KERNEL_WRITABLE);
    }
}

mfn_t dom0_write_tables(const struct dom0_memory *memory, gva_t virt_base)
{
    const struct dom0_layout *layout = memory->layout;
    struct pfn_range unused = layout->tables;
    mfn_t l4 = take_table(memory, &unused);

    map_pages(memory, l4, virt_base, (struct pfn_range){ 0, layout->mapped_end }, &unused);

    unused = layout->p2m_tables;
    if (unused.count)
        map_pages(memory, l4, layout->p2m_address, layout->p2m, &unused);
    return l4;
}
