/*
 * Finds free frames: a buddy system whose lists are threaded through the frame table.
 *
 * A free *block* is 2^order aligned frames, all owned by FRAME_OWNER_HEAP. Only its first frame's
 * record gives the order. Its *buddy* is the other half of the next larger block, and the two merge
 * whenever both are free.
 *
 * Some devices reach only low addresses, so the lists are kept by *zone*: zone z holds the frames
 * whose numbers have z significant bits. Frame 0 is never free, so no block spans two zones.
 */
#include "common/mem/free_blocks.h"

#define ZONES 33

struct zone {
    uint32_t filled_orders; /* a bit for each list that is not empty */
    uint32_t first[HEAP_MAX_ORDER + 1];
};

static struct zone zones[ZONES];
static unsigned long filled_zones;

static unsigned int significant_bits(unsigned long nonzero)
{
    return 64 - __builtin_clzl(nonzero);
}

static void link_block(mfn_t mfn, unsigned int order)
{
    unsigned int z = significant_bits(mfn_number(mfn));
    struct zone *zone = &zones[z];

    frame_of(mfn)->free.order_plus_one = order + 1;
    frame_list_push(&zone->first[order], mfn);
    zone->filled_orders |= BIT(order);
    filled_zones |= BIT(z);
}

static void unlink_block(mfn_t mfn, unsigned int order)
{
    unsigned int z = significant_bits(mfn_number(mfn));
    struct zone *zone = &zones[z];

    frame_of(mfn)->free.order_plus_one = 0;
    frame_list_remove(&zone->first[order], frame_of(mfn));
    if (zone->first[order] == NO_LINK)
        zone->filled_orders &= ~BIT(order);
    if (!zone->filled_orders)
        filled_zones &= ~BIT(z);
}

static bool is_free(mfn_t mfn)
{
    return mfn_number(mfn) < frame_count && READ_ONCE(frame_of(mfn)->owner) == FRAME_OWNER_HEAP;
}

/* The order of the free block that starts at this frame, or -1. */
static int free_order_at(mfn_t mfn)
{
    return is_free(mfn) ? frame_of(mfn)->free.order_plus_one - 1 : -1;
}

void free_blocks_add(mfn_t first, unsigned int order)
{
    for (; order < HEAP_MAX_ORDER; order++) {
        mfn_t buddy = as_mfn(mfn_number(first) ^ BIT(order));

        if (free_order_at(buddy) != (int)order)
            break;
        unlink_block(buddy, order);
        first = as_mfn(mfn_number(first) & ~BIT(order));
    }
    link_block(first, order);
}

/* Cuts a block from the highest zone that has one, so that low memory is left for DMA. */
mfn_t free_blocks_take(unsigned int order, unsigned int address_bits)
{
    unsigned long candidates = filled_zones;

    if (order > HEAP_MAX_ORDER || address_bits <= PAGE_SHIFT)
        return INVALID_MFN;
    if (address_bits - PAGE_SHIFT < ZONES)
        candidates &= BIT(address_bits - PAGE_SHIFT + 1) - 1;

    while (candidates) {
        unsigned int z = significant_bits(candidates) - 1;
        uint32_t large_enough = zones[z].filled_orders >> order;

        if (large_enough) {
            unsigned int found = order + __builtin_ctz(large_enough);
            mfn_t first = as_mfn(zones[z].first[found]);

            unlink_block(first, found);
            while (found-- > order)
                link_block(mfn_add(first, BIT(found)), found);
            return first;
        }
        candidates &= ~BIT(z);
    }
    return INVALID_MFN;
}

/* The highest free block from whose start `count` frames are free. */
static mfn_t find_run(unsigned long count)
{
    unsigned long free_from_here = 0;

    for (unsigned long number = frame_count; number-- > 0;) {
        mfn_t mfn = as_mfn(number);

        if (!is_free(mfn))
            free_from_here = 0;
        else if (++free_from_here >= count && frame_of(mfn)->free.order_plus_one)
            return mfn;
    }
    return INVALID_MFN;
}

mfn_t free_blocks_take_run(unsigned long count)
{
    mfn_t first = find_run(count);

    if (mfn_is_invalid(first))
        return INVALID_MFN;

    for (unsigned long taken = 0; taken < count;) {
        mfn_t block = mfn_add(first, taken);
        unsigned int order = free_order_at(block);

        /* The last block may reach beyond the run, and its upper halves go back. */
        unlink_block(block, order);
        while (taken + BIT(order) > count) {
            order--;
            link_block(mfn_add(block, BIT(order)), order);
        }
        taken += BIT(order);
    }
    return first;
}

static mfn_t align_down_to_order(mfn_t mfn, unsigned int order)
{
    return as_mfn(mfn_number(mfn) & ~(BIT(order) - 1));
}

void free_blocks_take_frame(mfn_t mfn)
{
    unsigned int order = 0;

    while (free_order_at(align_down_to_order(mfn, order)) != (int)order)
        order++;
    unlink_block(align_down_to_order(mfn, order), order);

    /* At each halving of the block, the half without the frame goes back. */
    while (order--)
        link_block(align_down_to_order(as_mfn(mfn_number(mfn) ^ BIT(order)), order), order);
}
