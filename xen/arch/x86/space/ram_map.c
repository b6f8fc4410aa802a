/*
 * Maps RAM, and the two tables that describe it frame by frame, once at boot.
 *
 * The *direct map* shows all RAM at one offset, and is how C code reaches any frame. Nothing but
 * RAM is in it, since even a speculative read through a cached mapping can upset a device.
 */
#include "arch/x86/cpu/features.h"
#include "arch/x86/hw/hw.h"
#include "arch/x86/space/hypervisor_map.h"
#include "arch/x86/space/rights.h"
#include "common/mem/early_heap.h"
#include "common/mem/heap.h"
#include "lib/string.h"

#define FOR_GUESTS_TO_READ (MAPPED | PTE_USER | PTE_NO_EXECUTE)

/* The frame table and the M2P are mapped in extents of one large page. */
#define EXTENT_LEVEL  2
#define EXTENT_FRAMES TABLE_ENTRIES
#define EXTENT_SIZE   (EXTENT_FRAMES * PAGE_SIZE)

/* An array with an element for each frame. */
struct frame_array {
    unsigned long start;
    size_t element_size;
    uint8_t fill;
    mfn_t hole; /* the extent that stands in, read-only, for all that describe no RAM */
};

unsigned long *m2p_table;

static unsigned long frames_at_level(unsigned int level)
{
    return BIT(9 * (level - 1));
}

/* The level of the largest page that can begin at this frame and end by `end`. */
static unsigned int largest_level(unsigned long frame, unsigned long end)
{
    unsigned int level = cpu_has(PAGE1GB) ? 3 : 2;

    while (level > 1 && (frame % frames_at_level(level) || frame + frames_at_level(level) > end))
        level--;
    return level;
}

static bool map_range(pte_t *l4, struct frame_range range)
{
    for (mfn_t mfn = range.first; mfn_number(mfn) < mfn_number(range.end);) {
        unsigned int level = largest_level(mfn_number(mfn), mfn_number(range.end));

        if (!space_map_page(&space_own_tables, l4, (unsigned long)mfn_to_virt(mfn), mfn, level,
                            READ_WRITE))
            return false;
        mfn = mfn_add(mfn, frames_at_level(level));
    }
    return true;
}

bool space_map_ram(const struct frame_range *ram, unsigned int ranges)
{
    /* The new tables are written through the provisional direct map, so they go live last. */
    pte_t l4[TABLE_ENTRIES] = { 0 };

    for (unsigned int i = 0; i < ranges; i++) {
        if (!map_range(l4, ram[i]))
            return false;
    }
    for (unsigned int i = table_index(DIRECT_MAP_START, 4); i < L4_SLOT_GUEST_AGAIN; i++)
        WRITE_ONCE(hypervisor_l4[i], l4[i]);
    return true;
}

/* Whether the extent at this offset of the array describes any RAM. */
static bool describes_ram(const struct frame_array *array, size_t offset,
                          const struct frame_range *ram, unsigned int ranges)
{
    unsigned long first = offset / array->element_size;
    unsigned long end = DIV_ROUND_UP(offset + EXTENT_SIZE, array->element_size);

    for (unsigned int i = 0; i < ranges; i++) {
        if (mfn_number(ram[i].first) < end && first < mfn_number(ram[i].end))
            return true;
    }
    return false;
}

static mfn_t alloc_extent(uint8_t fill)
{
    mfn_t mfn = early_alloc(EXTENT_FRAMES, EXTENT_FRAMES, as_mfn(MAX_FRAMES));

    if (!mfn_is_invalid(mfn))
        memset(mfn_to_virt(mfn), fill, EXTENT_SIZE);
    return mfn;
}

/* Holes are mapped too, so any frame number below frame_count may be looked up with no fault. */
static bool map_frame_array(struct frame_array *array, const struct frame_range *ram,
                            unsigned int ranges)
{
    for (size_t offset = 0; offset < frame_count * array->element_size; offset += EXTENT_SIZE) {
        bool used = describes_ram(array, offset, ram, ranges);
        mfn_t extent;

        if (!used && mfn_is_invalid(array->hole))
            array->hole = alloc_extent(array->fill);
        extent = used ? alloc_extent(array->fill) : array->hole;

        if (mfn_is_invalid(extent) ||
            !space_map_page(&space_own_tables, hypervisor_l4, array->start + offset, extent,
                            EXTENT_LEVEL, used ? READ_WRITE : READ_ONLY))
            return false;
    }
    return true;
}

/* A guest kernel runs in ring 3, so every level of its view of the M2P must allow that. */
static bool map_m2p_for_guests(void)
{
    const struct table_source tables = { space_take_any_frame, NULL, SUPERVISOR_LINK | PTE_USER };

    for (unsigned long i = 0; i < space_m2p_extent_count(); i++) {
        if (!space_map_page(&tables, hypervisor_l4, M2P_GUEST_START + i * EXTENT_SIZE,
                            space_m2p_extent(i), EXTENT_LEVEL, FOR_GUESTS_TO_READ))
            return false;
    }
    return true;
}

bool space_map_frame_tables(const struct frame_range *ram, unsigned int ranges)
{
    struct frame_array frames = { FRAME_TABLE_START, sizeof(struct frame), 0, INVALID_MFN };
    struct frame_array m2p = { M2P_START, sizeof(*m2p_table), 0xff, INVALID_MFN };

    frame_count = mfn_number(ram[ranges - 1].end);
    frame_table = (struct frame *)FRAME_TABLE_START;
    m2p_table = (unsigned long *)M2P_START;

    return map_frame_array(&frames, ram, ranges) && map_frame_array(&m2p, ram, ranges) &&
           map_m2p_for_guests();
}

unsigned long space_m2p_extent_count(void)
{
    return DIV_ROUND_UP(frame_count * sizeof(*m2p_table), EXTENT_SIZE);
}

mfn_t space_m2p_extent(unsigned long index)
{
    unsigned long address = M2P_START + index * EXTENT_SIZE;
    pte_t *l4_pte = &hypervisor_l4[table_index(address, 4)];

    return pte_mfn(*space_reach_pte(&space_own_tables, l4_pte, address, EXTENT_LEVEL));
}
