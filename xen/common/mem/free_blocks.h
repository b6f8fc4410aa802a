/* One node's lists of free blocks. Only heap.c uses them, and that node's lock guards them. */
#pragma once

#include "common/mem/heap.h"

/* Zone z holds the frames whose numbers have z significant bits. */
#define ZONES 33

typedef unsigned long zone_set_t;

struct free_blocks {
    zone_set_t filled_zones;
    struct zone {
        uint32_t filled_orders; /* a bit for each list that is not empty */
        uint32_t first[HEAP_MAX_ORDER + 1];
    } zones[ZONES];
};

/* The zones that lie wholly below this frame number. */
static inline zone_set_t zones_below(unsigned long end)
{
    return end ? BIT(64 - __builtin_clzl(end)) - 1 : 0;
}

/* Lists 2^order aligned frames of this range that the heap owns, none of which starts a block. */
void free_blocks_add(struct free_blocks *blocks, const struct node_range *range, mfn_t first,
                     unsigned int order);

/* These take frames off the lists and give the first, or INVALID_MFN. The heap still owns them. */
mfn_t free_blocks_take(struct free_blocks *blocks, unsigned int order, zone_set_t zones);
mfn_t free_blocks_take_run(struct free_blocks *blocks, const struct node_range *range,
                           unsigned long count);

/* Takes this very frame, which is free, off the lists. */
void free_blocks_take_frame(struct free_blocks *blocks, mfn_t mfn);
