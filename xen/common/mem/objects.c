/*
 * The allocator of objects. A small one is a slot in a slab: a frame cut into equal powers of two.
 * A large one is a block of frames.
 *
 * The bookkeeping lives in the frame table, so slots are aligned to their size. A slab returns to
 * the heap with its last object, so destroying a domain gives back exactly what creating it took.
 */
#include "common/mem/heap.h"

#include "common/lock.h"
#include "lib/assert.h"
#include "lib/string.h"

#define SMALLEST_SHIFT 4

/* How the fields of a struct frame are used here. */
#define size_shift  type
#define used_slots  references
#define free_offset type_count /* of the first free slot, which holds the next one's offset */

#define SLAB_FULL PAGE_SIZE

static struct spinlock slabs_lock = SPINLOCK_INIT(LOCK_OBJECTS, 0);

/* By size, the first of the slabs that have a free slot, or 0. Guarded by slabs_lock. */
static uint32_t open_slabs[PAGE_SHIFT];

static uint32_t *slot_at(mfn_t slab, uint32_t offset)
{
    return (uint32_t *)((char *)mfn_to_virt(slab) + offset);
}

static void open_slab(mfn_t slab)
{
    struct frame *f = &frame_table[slab];

    f->prev = 0;
    f->next = open_slabs[f->size_shift];
    if (f->next)
        frame_table[f->next].prev = slab;
    open_slabs[f->size_shift] = slab;
}

static void close_slab(mfn_t slab)
{
    const struct frame *f = &frame_table[slab];

    if (f->next)
        frame_table[f->next].prev = f->prev;
    if (f->prev)
        frame_table[f->prev].next = f->next;
    else
        open_slabs[f->size_shift] = f->next;
}

static bool add_slab(unsigned int shift)
{
    mfn_t slab = heap_alloc(0, ANY_ADDRESS);

    if (slab == INVALID_MFN)
        return false;

    for (uint32_t offset = 0; offset < PAGE_SIZE; offset += BIT(shift))
        *slot_at(slab, offset) = offset + BIT(shift);
    frame_table[slab].size_shift = shift;
    open_slab(slab);
    return true;
}

static void *take_slot(mfn_t slab)
{
    struct frame *f = &frame_table[slab];
    uint32_t *slot = slot_at(slab, f->free_offset);

    f->free_offset = *slot;
    f->used_slots++;
    if (f->free_offset == SLAB_FULL)
        close_slab(slab);
    return slot;
}

static void return_slot(mfn_t slab, uint32_t *slot)
{
    struct frame *f = &frame_table[slab];

    ASSERT(f->used_slots > 0);
    if (f->free_offset == SLAB_FULL)
        open_slab(slab);
    *slot = f->free_offset;
    f->free_offset = PAGE_OFFSET(slot);

    if (--f->used_slots == 0) {
        close_slab(slab);
        heap_free(slab, 0);
    }
}

static void *alloc_small(unsigned int shift)
{
    void *object = NULL;

    spin_lock(&slabs_lock);
    if (open_slabs[shift] || add_slab(shift))
        object = take_slot(open_slabs[shift]);
    spin_unlock(&slabs_lock);

    if (object)
        memset(object, 0, BIT(shift));
    return object;
}

static void *alloc_large(unsigned int shift)
{
    mfn_t mfn = heap_alloc(shift - PAGE_SHIFT, ANY_ADDRESS);

    if (mfn == INVALID_MFN)
        return NULL;
    frame_table[mfn].size_shift = shift;
    return mfn_to_virt(mfn);
}

void *object_alloc(size_t size)
{
    unsigned int shift = SMALLEST_SHIFT;

    if (size > PAGE_SIZE << HEAP_MAX_ORDER)
        return NULL;
    while (BIT(shift) < size)
        shift++;
    return shift < PAGE_SHIFT ? alloc_small(shift) : alloc_large(shift);
}

void object_free(void *object)
{
    unsigned int shift;
    mfn_t mfn;

    if (!object)
        return;

    mfn = virt_to_mfn(object);
    shift = frame_table[mfn].size_shift;
    ASSERT(frame_table[mfn].owner == FRAME_OWNER_HYPERVISOR && shift >= SMALLEST_SHIFT);

    if (shift >= PAGE_SHIFT) {
        heap_free(mfn, shift - PAGE_SHIFT);
        return;
    }
    spin_lock(&slabs_lock);
    return_slot(mfn, object);
    spin_unlock(&slabs_lock);
}
