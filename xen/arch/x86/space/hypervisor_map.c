/*
 * Builds the hypervisor's own mappings. Only the image's text is executable, only RAM is in the
 * direct map, and an entry is written only once all that it leads to is ready, so adding a mapping
 * needs no flush.
 */
#include "arch/x86/space/hypervisor_map.h"

#include "arch/x86/hw/hw.h"
#include "arch/x86/hw/image.h"
#include "common/cpu.h"
#include "common/lock.h"
#include "common/mem/early_heap.h"
#include "common/mem/heap.h"
#include "lib/abi.h"
#include "lib/string.h"

#define MAPPED     (PTE_PRESENT | PTE_ACCESSED)
#define TEXT       (MAPPED | PTE_GLOBAL)
#define READ_ONLY  (TEXT | PTE_NO_EXECUTE)
#define READ_WRITE (READ_ONLY | PTE_WRITABLE | PTE_DIRTY)
#define UNCACHED   (READ_WRITE | PTE_NO_CACHE | PTE_WRITE_THROUGH)
#define GUEST_VIEW (MAPPED | PTE_USER | PTE_NO_EXECUTE)

/* The frame table and the M2P are mapped in extents of one large page. */
#define EXTENT_FRAMES TABLE_ENTRIES
#define EXTENT_SIZE   (EXTENT_FRAMES * PAGE_SIZE)

#define DEVICES_END DIRECT_MAP_START

/* A table with an entry for each frame. */
struct frame_array {
    unsigned long start;
    size_t entry_size;
    uint8_t fill;
    mfn_t hole; /* the extent that stands in, read-only, for all that describe no RAM */
};

/* head.S links these up before any C code runs. */
ASM_VISIBLE PAGE_ALIGNED pte_t hypervisor_l4[TABLE_ENTRIES];
ASM_VISIBLE PAGE_ALIGNED pte_t image_l3[TABLE_ENTRIES];
ASM_VISIBLE PAGE_ALIGNED pte_t image_l2[TABLE_ENTRIES];
ASM_VISIBLE PAGE_ALIGNED pte_t image_l1[IMAGE_L1_TABLES * TABLE_ENTRIES];

unsigned long *m2p_table;

/* Guards the tables of the stacks and devices, and next_device. */
static struct spinlock map_lock = SPINLOCK_INIT(LOCK_OBJECTS, 0);
static unsigned long next_device = DEVICES_START;

static mfn_t alloc_zeroed_frame(void)
{
    mfn_t mfn;

    if (heap_total_frames())
        return heap_alloc(0, ANY_ADDRESS);

    mfn = early_alloc(1, 1, GIB(4) >> PAGE_SHIFT);
    if (mfn != INVALID_MFN)
        hw_zero_page(mfn_to_virt(mfn));
    return mfn;
}

static unsigned long frames_at_level(unsigned int level)
{
    return BIT(9 * (level - 1));
}

/* The entry for an address at some level, after adding the tables above it; or NULL. */
static pte_t *reach_entry(pte_t *l4, unsigned long address, unsigned int wanted_level)
{
    pte_t user = table_index(address, 4) == SLOT_M2P ? PTE_USER : 0;
    pte_t *table = l4;

    for (unsigned int level = 4; level > wanted_level; level--) {
        pte_t *entry = &table[table_index(address, level)];

        if (!*entry) {
            mfn_t mfn = alloc_zeroed_frame();

            if (mfn == INVALID_MFN)
                return NULL;
            STORE_RELEASE(*entry, pte_make(mfn, MAPPED | PTE_WRITABLE | user));
        }
        table = mfn_to_virt(pte_mfn(*entry));
    }
    return &table[table_index(address, wanted_level)];
}

static bool map_page(pte_t *l4, unsigned long address, mfn_t mfn, unsigned int level, pte_t flags)
{
    pte_t *entry = reach_entry(l4, address, level);

    if (entry)
        STORE_RELEASE(*entry, pte_make(mfn, level > 1 ? flags | PTE_LARGE : flags));
    return entry;
}

static pte_t *image_entry(const void *address)
{
    return &image_l1[((unsigned long)address - IMAGE_START) >> PAGE_SHIFT];
}

mfn_t image_mfn(const void *address)
{
    return pte_mfn(*image_entry(address));
}

static void protect_part(const char *start, const char *end, pte_t flags)
{
    for (pte_t *entry = image_entry(start); entry < image_entry(end); entry++)
        WRITE_ONCE(*entry, pte_make(pte_mfn(*entry), flags));
}

void protect_image(void)
{
    protect_part(image_start, boot_data_start, TEXT);
    protect_part(boot_data_start, text_start, READ_WRITE);
    protect_part(text_start, rodata_start, TEXT);
    protect_part(rodata_start, data_start, READ_ONLY);
    protect_part(data_start, image_end, READ_WRITE);
}

void unmap_image_page(const void *address)
{
    WRITE_ONCE(*image_entry(address), 0);
}

static unsigned int largest_level(mfn_t mfn, mfn_t end)
{
    unsigned int level = cpu_features.gigabyte_pages ? 3 : 2;

    while (level > 1 && (mfn % frames_at_level(level) || mfn + frames_at_level(level) > end))
        level--;
    return level;
}

bool map_ram(const struct frame_range *ram, unsigned int ranges)
{
    /* The new tables are written through the provisional direct map, so they go live last. */
    pte_t l4[TABLE_ENTRIES] = { 0 };

    for (unsigned int i = 0; i < ranges; i++) {
        for (mfn_t mfn = ram[i].first; mfn < ram[i].end;) {
            unsigned int level = largest_level(mfn, ram[i].end);

            if (!map_page(l4, (unsigned long)mfn_to_virt(mfn), mfn, level, READ_WRITE))
                return false;
            mfn += frames_at_level(level);
        }
    }

    for (unsigned int slot = table_index(DIRECT_MAP_START, 4); slot < SLOT_GUEST_AGAIN; slot++)
        WRITE_ONCE(hypervisor_l4[slot], l4[slot]);
    return true;
}

static bool holds_ram(const struct frame_range *ram, unsigned int ranges, mfn_t first, mfn_t end)
{
    for (unsigned int i = 0; i < ranges; i++) {
        if (ram[i].first < end && first < ram[i].end)
            return true;
    }
    return false;
}

static mfn_t alloc_extent(uint8_t fill)
{
    mfn_t mfn = early_alloc(EXTENT_FRAMES, EXTENT_FRAMES, MAX_FRAMES);

    if (mfn != INVALID_MFN)
        memset(mfn_to_virt(mfn), fill, EXTENT_SIZE);
    return mfn;
}

static bool map_frame_array(struct frame_array *array, const struct frame_range *ram,
                            unsigned int ranges)
{
    for (size_t offset = 0; offset < frame_count * array->entry_size; offset += EXTENT_SIZE) {
        bool used = holds_ram(ram, ranges, offset / array->entry_size,
                              DIV_ROUND_UP(offset + EXTENT_SIZE, array->entry_size));
        mfn_t extent;

        if (!used && array->hole == INVALID_MFN)
            array->hole = alloc_extent(array->fill);
        extent = used ? alloc_extent(array->fill) : array->hole;

        if (extent == INVALID_MFN || !map_page(hypervisor_l4, array->start + offset, extent, 2,
                                               used ? READ_WRITE : READ_ONLY))
            return false;
    }
    return true;
}

bool map_frame_tables(const struct frame_range *ram, unsigned int ranges)
{
    struct frame_array frames = { FRAME_TABLE_START, sizeof(struct frame), 0, INVALID_MFN };
    struct frame_array m2p = { M2P_START, sizeof(*m2p_table), 0xff, INVALID_MFN };

    frame_count = ram[ranges - 1].end;
    frame_table = (struct frame *)FRAME_TABLE_START;
    m2p_table = (unsigned long *)M2P_START;

    if (!map_frame_array(&frames, ram, ranges) || !map_frame_array(&m2p, ram, ranges))
        return false;

    for (unsigned long i = 0; i < m2p_extent_count(); i++) {
        if (!map_page(hypervisor_l4, M2P_GUEST_START + i * EXTENT_SIZE, m2p_extent(i), 2,
                      GUEST_VIEW))
            return false;
    }
    return true;
}

unsigned long m2p_extent_count(void)
{
    return DIV_ROUND_UP(frame_count * sizeof(*m2p_table), EXTENT_SIZE);
}

mfn_t m2p_extent(unsigned long index)
{
    return pte_mfn(*reach_entry(hypervisor_l4, M2P_START + index * EXTENT_SIZE, 2));
}

static void *map_for_good(paddr_t address, size_t size, pte_t flags)
{
    paddr_t limit = BIT(cpu_features.physical_bits);
    unsigned long frames, start;
    bool mapped;

    if (size == 0 || address >= limit || size > limit - address)
        return NULL;
    frames = DIV_ROUND_UP(PAGE_OFFSET(address) + size, PAGE_SIZE);

    spin_lock(&map_lock);
    start = next_device;
    mapped = frames <= (DEVICES_END - start) >> PAGE_SHIFT;
    for (unsigned long i = 0; mapped && i < frames; i++) {
        mapped = map_page(hypervisor_l4, next_device, (address >> PAGE_SHIFT) + i, 1, flags);
        next_device += PAGE_SIZE;
    }
    spin_unlock(&map_lock);

    return mapped ? (void *)(start + PAGE_OFFSET(address)) : NULL;
}

void *map_device(paddr_t address, size_t size)
{
    return map_for_good(address, size, UNCACHED);
}

void *map_firmware(paddr_t address, size_t size)
{
    return map_for_good(address, size, READ_WRITE);
}

struct stack_top *stack_top_of(unsigned int cpu)
{
    return (struct stack_top *)(STACKS_START + (cpu + 1UL) * CPU_AREA_SIZE - STACK_TOP_SIZE);
}

static bool map_stack_page(unsigned long address)
{
    pte_t *entry = reach_entry(hypervisor_l4, address, 1);
    mfn_t mfn;

    if (!entry)
        return false;
    if (*entry)
        return true;

    mfn = alloc_zeroed_frame();
    if (mfn == INVALID_MFN)
        return false;
    STORE_RELEASE(*entry, pte_make(mfn, READ_WRITE));
    return true;
}

int map_cpu_area(unsigned int cpu)
{
    unsigned long area = STACKS_START + (unsigned long)cpu * CPU_AREA_SIZE;
    bool mapped = true;

    /* The first page is the guard. */
    spin_lock(&map_lock);
    for (size_t offset = PAGE_SIZE; mapped && offset < CPU_AREA_SIZE; offset += PAGE_SIZE)
        mapped = map_stack_page(area + offset);
    spin_unlock(&map_lock);

    if (!mapped)
        return -XEN_ENOMEM;
    cpus[cpu].id = cpu;
    stack_top_of(cpu)->cpu = &cpus[cpu];
    return 0;
}
