/*
 * Finds free frames: a buddy system whose lists are threaded through the frame table.
 *
 * A free *block* is 2^order aligned frames, all owned by FRAME_OWNER_HEAP. Only its first frame's
 * record gives the order. Its *buddy* is the other half of the next larger block, and the two merge
 * whenever both are free and in the same range of a node.
 *
 * Some devices reach only low addresses, so the lists are kept by *zone*: zone z holds the frames
 * whose numbers have z significant bits. Frame 0 is never free, so no block spans two zones.
 */
#include "common/mem/free_blocks.h"

static unsigned int significant_bits(unsigned long nonzero)
{
    return 64 - __builtin_clzl(nonzero);
}

static void link_block(struct free_blocks *blocks, mfn_t mfn, unsigned int order)
{
    unsigned int z = significant_bits(mfn_number(mfn));
    struct zone *zone = &blocks->zones[z];

    frame_of(mfn)->free.order_plus_one = order + 1;
    frame_list_push(&zone->first[order], mfn);
    zone->filled_orders |= BIT(order);
    blocks->filled_zones |= BIT(z);
}

static void unlink_block(struct free_blocks *blocks, mfn_t mfn, unsigned int order)
{
    unsigned int z = significant_bits(mfn_number(mfn));
    struct zone *zone = &blocks->zones[z];

    frame_of(mfn)->free.order_plus_one = 0;
    frame_list_remove(&zone->first[order], frame_of(mfn));
    if (zone->first[order] == NO_LINK)
        zone->filled_orders &= ~BIT(order);
    if (!zone->filled_orders)
        blocks->filled_zones &= ~BIT(z);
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

static bool is_in(const struct node_range *range, mfn_t mfn)
{
    return mfn_number(mfn) - range->first < range->end - range->first;
}

void free_blocks_add(struct free_blocks *blocks, const struct node_range *range, mfn_t first,
                     unsigned int order)
{
    for (; order < HEAP_MAX_ORDER; order++) {
        mfn_t buddy = as_mfn(mfn_number(first) ^ BIT(order));

        if (!is_in(range, buddy) || free_order_at(buddy) != (int)order)
            break;
        unlink_block(blocks, buddy, order);
        first = as_mfn(mfn_number(first) & ~BIT(order));
    }
    link_block(blocks, first, order);
}

/* Cuts a block from the highest zone that has one, so that low memory is left for DMA. */
mfn_t free_blocks_take(struct free_blocks *blocks, unsigned int order, zone_set_t zones)
{
    zone_set_t candidates = blocks->filled_zones & zones;

    while (candidates) {
        unsigned int z = significant_bits(candidates) - 1;
        uint32_t large_enough = blocks->zones[z].filled_orders >> order;

        if (large_enough) {
            unsigned int found = order + __builtin_ctz(large_enough);
            mfn_t first = as_mfn(blocks->zones[z].first[found]);

            unlink_block(blocks, first, found);
            while (found-- > order)
                link_block(blocks, mfn_add(first, BIT(found)), found);
            return first;
        }
        candidates &= ~BIT(z);
    }
    return INVALID_MFN;
}

/* The highest free block from whose start `count` frames are free. */
static mfn_t find_run(const struct node_range *range, unsigned long count)
{
    unsigned long free_from_here = 0;

    for (unsigned long number = MIN(range->end, frame_count); number-- > range->first;) {
        mfn_t mfn = as_mfn(number);

        if (!is_free(mfn))
            free_from_here = 0;
        else if (++free_from_here >= count && frame_of(mfn)->free.order_plus_one)
            return mfn;
    }
    return INVALID_MFN;
}

mfn_t free_blocks_take_run(struct free_blocks *blocks, const struct node_range *range,
                           unsigned long count)
{
    mfn_t first = find_run(range, count);

    if (mfn_is_invalid(first))
        return INVALID_MFN;

    for (unsigned long taken = 0; taken < count;) {
        mfn_t block = mfn_add(first, taken);
        unsigned int order = free_order_at(block);

        /* The last block may reach beyond the run, and its upper halves go back. */
        unlink_block(blocks, block, order);
        while (taken + BIT(order) > count) {
            order--;
            link_block(blocks, mfn_add(block, BIT(order)), order);
        }
        taken += BIT(order);
    }
    return first;
}

static mfn_t align_down_to_order(mfn_t mfn, unsigned int order)
{
    return as_mfn(mfn_number(mfn) & ~(BIT(order) - 1));
}

void free_blocks_take_frame(struct free_blocks *blocks, mfn_t mfn)
{
    unsigned int order = 0;

    while (free_order_at(align_down_to_order(mfn, order)) != (int)order)
        order++;
    unlink_block(blocks, align_down_to_order(mfn, order), order);

    /* At each halving of the block, the half without the frame goes back. */
    while (order--)
        link_block(blocks, align_down_to_order(as_mfn(mfn_number(mfn) ^ BIT(order)), order), order);
}
