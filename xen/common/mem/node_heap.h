/* One node's part of the heap, and what the files that work on it offer to each other. */
#pragma once

#include "common/lock.h"
#include "common/mem/free_blocks.h"

enum frame_content {
    CONTENT_ZERO,
    CONTENT_DIRTY,            /* zeroed in idle time, or else at allocation */
    CONTENT_DIRTY_UNTIL_USED, /* zeroed only at allocation */
    CONTENT_BEING_SCRUBBED    /* by an idle CPU, which holds no lock */
};

struct node_heap {
    struct spinlock lock;
    unsigned long total_frames; /* fixed after the boot */

    /* Guarded by lock. The counts may be read without it. */
    unsigned long free_frames, dirty_frames;
    uint32_t first_dirty; /* of a list of all the frames that are CONTENT_DIRTY */
    struct free_blocks blocks;
} CACHE_ALIGNED;

/* No CPU holds the locks of two. */
extern struct node_heap node_heaps[MAX_NODES];

/* heap.c. Gives frames whose records still describe their content, or INVALID_MFN. */
mfn_t node_heap_take(struct node_heap *heap, unsigned int order, zone_set_t zones);

/* nodes/placement.c. The same, from the node that suits this CPU's placement best. */
mfn_t placement_take(unsigned int order, zone_set_t zones);

/* scrub.c. Call it when `added` frames have joined the dirty list. */
void scrub_note_dirt(struct node_heap *heap, unsigned long added);

static inline void dirty_list_push(struct node_heap *heap, mfn_t mfn)
{
    struct frame *frame = frame_of(mfn);

    frame->free.prev_dirty = NO_LINK;
    frame->free.next_dirty = heap->first_dirty;
    if (heap->first_dirty != NO_LINK)
        frame_table[heap->first_dirty].free.prev_dirty = link_to(mfn);
    heap->first_dirty = link_to(mfn);
    WRITE_ONCE(heap->dirty_frames, heap->dirty_frames + 1);
}

static inline void dirty_list_remove(struct node_heap *heap, const struct frame *frame)
{
    if (frame->free.next_dirty != NO_LINK)
        frame_table[frame->free.next_dirty].free.prev_dirty = frame->free.prev_dirty;
    if (frame->free.prev_dirty != NO_LINK)
        frame_table[frame->free.prev_dirty].free.next_dirty = frame->free.next_dirty;
    else
        heap->first_dirty = frame->free.next_dirty;
    WRITE_ONCE(heap->dirty_frames, heap->dirty_frames - 1);
}
