/*
 * The allocator of frames: a buddy system whose lists are threaded through the frame table.
 *
 * A free block is 2^order aligned frames, all owned by FRAME_OWNER_HEAP. Its first frame's `type`
 * is the order plus one, and the others' is zero. Each free frame's `flags` says whether it has
 * been scrubbed, so blocks merge whatever they hold and no frame is zeroed twice.
 *
 * Zone z holds the frames whose numbers have z significant bits. Frame 0 is never free, so no block
 * spans two zones and 0 can end a list.
 */
#include "common/mem/heap.h"

#include "common/lock.h"
#include "common/port/time.h"
#include "common/work.h"
#include "lib/assert.h"
#include "lib/options.h"
#include "lib/string.h"

#define ZONES      33
#define NOT_A_HEAD 0

/* What work_spend() is told that zeroing a frame costs. */
#define SCRUB_CYCLES 500

/* Idle scrubbing is paced, since under an emulator or another hypervisor idle time is not free. */
#define IDLE_SCRUB_INTERVAL MILLISECONDS(10)
#define IDLE_SCRUB_FRAMES   32
#define IDLE_SCAN_FRAMES    4096

enum frame_content {
    CONTENT_ZERO,
    CONTENT_DIRTY,           /* zeroed in idle time, or else at allocation */
    CONTENT_DIRTY_UNTIL_USED /* zeroed only at allocation */
};

enum boot_scrub {
    BOOT_SCRUB_IDLE,
    BOOT_SCRUB_AT_ONCE,
    BOOT_SCRUB_ON_USE
};

struct zone {
    uint32_t filled_orders; /* a bit for each list that is not empty */
    uint32_t first[HEAP_MAX_ORDER + 1];
};

struct frame *frame_table;
unsigned long frame_count;
char *direct_map;

static enum boot_scrub boot_scrub = BOOT_SCRUB_IDLE;

static struct {
    struct spinlock lock;

    /* Guarded by lock. */
    unsigned long total_frames, free_frames, dirty_frames;
    unsigned long filled_zones;
    mfn_t scrub_cursor;
    nanos_t next_idle_scrub;
    struct zone zones[ZONES];
} heap = { .lock = SPINLOCK_INIT(LOCK_HEAP, 0) };

static bool parse_bootscrub(const char *value)
{
    bool at_once;

    if (strcmp(value, "idle") == 0)
        boot_scrub = BOOT_SCRUB_IDLE;
    else if (parse_boolean(value, &at_once))
        boot_scrub = at_once ? BOOT_SCRUB_AT_ONCE : BOOT_SCRUB_ON_USE;
    else
        return false;
    return true;
}
BOOT_OPTION("bootscrub", parse_bootscrub);

static unsigned int significant_bits(unsigned long nonzero)
{
    return 64 - __builtin_clzl(nonzero);
}

static void link_block(mfn_t mfn, unsigned int order)
{
    unsigned int z = significant_bits(mfn);
    struct zone *zone = &heap.zones[z];
    struct frame *head = &frame_table[mfn];

    head->type = order + 1;
    head->prev = 0;
    head->next = zone->first[order];
    if (head->next)
        frame_table[head->next].prev = mfn;
    zone->first[order] = mfn;
    zone->filled_orders |= BIT(order);
    heap.filled_zones |= BIT(z);
}

static void unlink_block(mfn_t mfn, unsigned int order)
{
    unsigned int z = significant_bits(mfn);
    struct zone *zone = &heap.zones[z];
    struct frame *head = &frame_table[mfn];

    head->type = NOT_A_HEAD;
    if (head->next)
        frame_table[head->next].prev = head->prev;
    if (head->prev)
        frame_table[head->prev].next = head->next;
    else
        zone->first[order] = head->next;

    if (!zone->first[order])
        zone->filled_orders &= ~BIT(order);
    if (!zone->filled_orders)
        heap.filled_zones &= ~BIT(z);
}

/* The order of the free block that starts at this frame, or -1. */
static int free_order_at(mfn_t mfn)
{
    if (mfn >= frame_count || READ_ONCE(frame_table[mfn].owner) != FRAME_OWNER_HEAP)
        return -1;
    return frame_table[mfn].type - 1;
}

static void merge_block(mfn_t mfn, unsigned int order)
{
    while (order < HEAP_MAX_ORDER && free_order_at(mfn ^ BIT(order)) == (int)order) {
        unlink_block(mfn ^ BIT(order), order);
        mfn &= ~BIT(order);
        order++;
    }
    link_block(mfn, order);
}

/* Cuts a block from the highest zone that has one, so that low memory is left for DMA. */
static mfn_t split_block(unsigned int order, unsigned int address_bits)
{
    unsigned long zones = heap.filled_zones;

    if (order > HEAP_MAX_ORDER || address_bits <= PAGE_SHIFT)
        return INVALID_MFN;
    if (address_bits - PAGE_SHIFT < ZONES)
        zones &= BIT(address_bits - PAGE_SHIFT + 1) - 1;

    while (zones) {
        unsigned int z = significant_bits(zones) - 1;
        uint32_t large_enough = heap.zones[z].filled_orders >> order;

        if (large_enough) {
            unsigned int found = order + __builtin_ctz(large_enough);
            mfn_t mfn = heap.zones[z].first[found];

            unlink_block(mfn, found);
            while (found-- > order)
                link_block(mfn + BIT(found), found);
            return mfn;
        }
        zones &= ~BIT(z);
    }
    return INVALID_MFN;
}

/* Takes frames that are on no list from the heap. Their `flags` still describe their content. */
static void claim_frames(mfn_t first, unsigned long count)
{
    unsigned long dirty = 0;

    for (struct frame *f = &frame_table[first]; f < &frame_table[first + count]; f++) {
        f->next = f->prev = 0;
        f->references = f->type_count = f->flush_stamp = 0;
        WRITE_ONCE(f->owner, FRAME_OWNER_HYPERVISOR);
        dirty += f->flags == CONTENT_DIRTY;
    }
    heap.free_frames -= count;
    heap.dirty_frames -= dirty;
}

static void release_block(mfn_t mfn, unsigned int order, enum frame_content content)
{
    ASSERT(mfn != 0 && mfn % BIT(order) == 0 && mfn + BIT(order) <= frame_count);

    for (struct frame *f = &frame_table[mfn]; f < &frame_table[mfn + BIT(order)]; f++) {
        ASSERT(f->owner != FRAME_OWNER_HEAP);
        WRITE_ONCE(f->owner, FRAME_OWNER_HEAP);
        f->type = NOT_A_HEAD;
        f->flags = content;
    }
    heap.free_frames += BIT(order);
    if (content == CONTENT_DIRTY)
        heap.dirty_frames += BIT(order);
    merge_block(mfn, order);
}

static void release_run(mfn_t first, unsigned long count, enum frame_content content)
{
    while (count) {
        unsigned int aligned = __builtin_ctzl(first | BIT(HEAP_MAX_ORDER));
        unsigned int order = MIN(aligned, significant_bits(count) - 1);

        release_block(first, order, content);
        first += BIT(order);
        count -= BIT(order);
    }
}

static mfn_t claim_block(unsigned int order, unsigned int address_bits)
{
    mfn_t mfn;

    spin_lock(&heap.lock);
    mfn = split_block(order, address_bits);
    if (mfn != INVALID_MFN)
        claim_frames(mfn, BIT(order));
    spin_unlock(&heap.lock);
    return mfn;
}

static void scrub_frame(mfn_t mfn)
{
    memset(mfn_to_virt(mfn), 0, PAGE_SIZE);
    frame_table[mfn].flags = CONTENT_ZERO;
}

static void forget_content(mfn_t first, unsigned long count)
{
    for (mfn_t mfn = first; mfn < first + count; mfn++)
        frame_table[mfn].flags = 0;
}

mfn_t heap_alloc(unsigned int order, unsigned int address_bits)
{
    mfn_t first = claim_block(order, address_bits);

    if (first == INVALID_MFN)
        return INVALID_MFN;

    for (mfn_t mfn = first; mfn < first + BIT(order); mfn++) {
        if (frame_table[mfn].flags != CONTENT_ZERO) {
            scrub_frame(mfn);
            work_spend(SCRUB_CYCLES);
        }
    }
    return first;
}

void heap_free(mfn_t mfn, unsigned int order)
{
    spin_lock(&heap.lock);
    release_block(mfn, order, CONTENT_DIRTY);
    spin_unlock(&heap.lock);
}

void heap_declare_ram(mfn_t first, unsigned long count)
{
    for (mfn_t mfn = first; mfn < first + count; mfn++)
        frame_table[mfn].owner = FRAME_OWNER_HYPERVISOR;
    heap.total_frames += count;
}

void heap_add_frames(mfn_t first, unsigned long count)
{
    spin_lock(&heap.lock);
    release_run(first, count,
                boot_scrub == BOOT_SCRUB_ON_USE ? CONTENT_DIRTY_UNTIL_USED : CONTENT_DIRTY);
    spin_unlock(&heap.lock);
}

mfn_t heap_alloc_unscrubbed(unsigned int order)
{
    mfn_t first = claim_block(order, ANY_ADDRESS);

    if (first != INVALID_MFN)
        forget_content(first, BIT(order));
    return first;
}

/* The highest free block from whose start `count` frames are free. */
static mfn_t find_run(unsigned long count)
{
    unsigned long free_from_here = 0;

    for (mfn_t mfn = frame_count; mfn-- > 0;) {
        if (READ_ONCE(frame_table[mfn].owner) != FRAME_OWNER_HEAP)
            free_from_here = 0;
        else if (++free_from_here >= count && frame_table[mfn].type != NOT_A_HEAD)
            return mfn;
    }
    return INVALID_MFN;
}

mfn_t heap_alloc_run(unsigned long count)
{
    mfn_t first, end;

    spin_lock(&heap.lock);
    first = find_run(count);
    if (first != INVALID_MFN) {
        for (end = first; end < first + count;) {
            unsigned int order = free_order_at(end);

            unlink_block(end, order);
            while (end + BIT(order) > first + count) {
                order--;
                link_block(end + BIT(order), order);
            }
            end += BIT(order);
        }
        claim_frames(first, count);
        forget_content(first, count);
    }
    spin_unlock(&heap.lock);
    return first;
}

void heap_free_run(mfn_t first, unsigned long count)
{
    spin_lock(&heap.lock);
    release_run(first, count, CONTENT_DIRTY);
    spin_unlock(&heap.lock);
}

unsigned long heap_free_frames(void)
{
    return READ_ONCE(heap.free_frames);
}

unsigned long heap_total_frames(void)
{
    return READ_ONCE(heap.total_frames);
}

/* Goes down from the top of memory, as allocation does, and round again. */
static void scrub_batch(void)
{
    unsigned int scrubbed = 0;

    for (unsigned int seen = 0; seen < IDLE_SCAN_FRAMES && scrubbed < IDLE_SCRUB_FRAMES; seen++) {
        const struct frame *f;

        heap.scrub_cursor = (heap.scrub_cursor ? heap.scrub_cursor : frame_count) - 1;
        f = &frame_table[heap.scrub_cursor];
        if (READ_ONCE(f->owner) == FRAME_OWNER_HEAP && f->flags == CONTENT_DIRTY) {
            scrub_frame(heap.scrub_cursor);
            scrubbed++;
        }
    }
    heap.dirty_frames -= scrubbed;
}

void heap_scrub_at_boot(void)
{
    spin_lock(&heap.lock);
    while (boot_scrub == BOOT_SCRUB_AT_ONCE && heap.dirty_frames)
        scrub_batch();
    spin_unlock(&heap.lock);
}

bool heap_scrub_some(void)
{
    nanos_t now;

    if (!READ_ONCE(heap.dirty_frames))
        return false;

    now = arch_now();
    if (now < READ_ONCE(heap.next_idle_scrub) || !spin_trylock(&heap.lock))
        return false;

    WRITE_ONCE(heap.next_idle_scrub, now + IDLE_SCRUB_INTERVAL);
    scrub_batch();
    spin_unlock(&heap.lock);
    return true;
}

void *page_alloc(void)
{
    mfn_t mfn = heap_alloc(0, ANY_ADDRESS);

    return mfn == INVALID_MFN ? NULL : mfn_to_virt(mfn);
}

void page_free(void *page)
{
    if (page)
        heap_free(virt_to_mfn(page), 0);
}
