/* The frame table, and allocation of frames and of small objects. */
#pragma once

#include "lib/types.h"

/* One for each machine frame below frame_count. Holes read as zero, which is FRAME_NOT_RAM. */
struct frame {
    uint32_t next, prev; /* links of a free list or of the owner's list, as frame numbers */

    /* While a domain owns the frame, its mm lock guards the rest. Otherwise the heap's does. */
    uint32_t references;
    uint32_t type_count;
    union {
        uint32_t flush_stamp; /* while type_count is zero */
        uint32_t mirror;      /* while the frame is in use as a table */
    };
    uint16_t owner; /* a domain id, FRAME_OWNER_HYPERVISOR, FRAME_OWNER_HEAP or FRAME_NOT_RAM */
    uint8_t type;
    uint8_t flags;
};
_Static_assert(sizeof(struct frame) <= 24, "the frame table must stay under 0.6% of RAM");

/* The owner field holds a domain's id plus one, so that an all-zero entry is not RAM. */
#define FRAME_NOT_RAM          0
#define FRAME_OWNER(domain_id) ((uint16_t)((domain_id) + 1))
#define FRAME_OWNER_HYPERVISOR 0xfffe
#define FRAME_OWNER_HEAP       0xffff

extern struct frame *frame_table;
extern unsigned long frame_count;

/* Where machine address 0 appears. Only RAM is mapped. */
extern char *direct_map;

static inline bool mfn_is_ram(mfn_t mfn)
{
    return mfn < frame_count && READ_ONCE(frame_table[mfn].owner) != FRAME_NOT_RAM;
}

static inline void *mfn_to_virt(mfn_t mfn)
{
    return direct_map + (mfn << PAGE_SHIFT);
}

/* For addresses in the direct map alone. */
static inline mfn_t virt_to_mfn(const void *address)
{
    return (unsigned long)((const char *)address - direct_map) >> PAGE_SHIFT;
}

#define HEAP_MAX_ORDER 18
#define ANY_ADDRESS    64

/*
 * Gives 2^order aligned, zeroed frames below 2^address_bits, or INVALID_MFN. Their entries are zero
 * but for the owner, FRAME_OWNER_HYPERVISOR. High memory goes first. Zeroing is charged to the
 * hypercall's work. The frames may be freed one at a time.
 */
mfn_t heap_alloc(unsigned int order, unsigned int address_bits);
void heap_free(mfn_t mfn, unsigned int order);

/* For boot alone. */

/* Counts frames as RAM that the hypervisor is using. */
void heap_declare_ram(mfn_t first, unsigned long count);

/* Gives the heap frames that it does not hold yet, whatever they contain. Frame 0 is not one. */
void heap_add_frames(mfn_t first, unsigned long count);

/* Scrubs all free memory now, if `bootscrub=` asks for that. */
void heap_scrub_at_boot(void);

/* As heap_alloc(), but not zeroed: for dom0, which may read all of memory anyway. */
mfn_t heap_alloc_unscrubbed(unsigned int order);

/* Any number of adjacent frames, not zeroed, or INVALID_MFN. Searches the frame table. */
mfn_t heap_alloc_run(unsigned long count);
void heap_free_run(mfn_t first, unsigned long count);

unsigned long heap_free_frames(void);
unsigned long heap_total_frames(void);

/* Scrubs a little freed memory, for an idle CPU. Returns false if none is due yet. */
bool heap_scrub_some(void);

/* One zeroed frame in the direct map, or NULL. Freeing NULL does nothing. */
void *page_alloc(void);
void page_free(void *page);

/* Zeroed memory, aligned to 64 bytes if at least that big, or NULL. Freeing NULL does nothing. */
void *object_alloc(size_t size);
void object_free(void *object);
