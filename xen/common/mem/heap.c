/*
 * The allocator of frames. free_blocks.c finds them; this file counts them and *scrubs* them, that
 * is, zeroes them so that no domain sees what an earlier owner left.
 *
 * Scrubbing at the time of freeing would make a domain's end slow, and a boot slower. So each free
 * frame's record says whether it has been scrubbed. Idle CPUs do some of the work, the allocation
 * does the rest, and no frame is zeroed twice.
 */
#include "common/mem/heap.h"

#include "common/lock.h"
#include "common/mem/free_blocks.h"
#include "common/mem/retirement.h"
#include "common/port/time.h"
#include "common/work.h"
#include "lib/assert.h"
#include "lib/options.h"
#include "lib/string.h"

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

struct frame *frame_table;
unsigned long frame_count;
char *direct_map;

static enum boot_scrub boot_scrub = BOOT_SCRUB_IDLE;

static struct {
    struct spinlock lock;

    /* Guarded by lock. */
    unsigned long total_frames, free_frames, dirty_frames;
    unsigned long scrub_position; /* an index of the frame table */
    nanos_t next_idle_scrub;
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

/* Takes frames that are on no list from the heap. Their records still describe their content. */
static void take_frames(mfn_t first, unsigned long count)
{
    unsigned long dirty = 0;

    for (struct frame *f = frame_of(first); f < frame_of(first) + count; f++) {
        f->next = f->prev = NO_LINK;
        f->references = f->type_count = f->flush_stamp = 0;
        WRITE_ONCE(f->owner, FRAME_OWNER_HYPERVISOR);
        dirty += f->free.content == CONTENT_DIRTY;
    }
    heap.free_frames -= count;
    heap.dirty_frames -= dirty;
}

/* Retires the free frames of a range that are marked, before anything can scrub or take them. */
static void retire_marked_frames(mfn_t first, unsigned long count)
{
    mfn_t end = mfn_add(first, count);

    for (mfn_t mfn = first_marked_frame(first, end); unlikely(!mfn_is_invalid(mfn));
         mfn = first_marked_frame(mfn_add(mfn, 1), end)) {
        free_blocks_take_frame(mfn);
        take_frames(mfn, 1);
        WRITE_ONCE(frame_of(mfn)->owner, FRAME_OWNER_RETIRED);
    }
}

static void release_block(mfn_t mfn, unsigned int order, enum frame_content content)
{
    ASSERT(link_to(mfn) != NO_LINK && mfn_number(mfn) % BIT(order) == 0);
    ASSERT(mfn_number(mfn) + BIT(order) <= frame_count);

    for (struct frame *f = frame_of(mfn); f < frame_of(mfn) + BIT(order); f++) {
        ASSERT(f->owner != FRAME_OWNER_HEAP);
        WRITE_ONCE(f->owner, FRAME_OWNER_HEAP);
        f->free.order_plus_one = 0;
        f->free.content = content;
    }
    heap.free_frames += BIT(order);
    if (content == CONTENT_DIRTY)
        heap.dirty_frames += BIT(order);
    free_blocks_add(mfn, order);
    retire_marked_frames(mfn, BIT(order));
}

static void release_run(mfn_t first, unsigned long count, enum frame_content content)
{
    while (count) {
        unsigned int aligned = __builtin_ctzl(mfn_number(first) | BIT(HEAP_MAX_ORDER));
        unsigned int fitting = 63 - __builtin_clzl(count);
        unsigned int order = MIN(aligned, fitting);

        release_block(first, order, content);
        first = mfn_add(first, BIT(order));
        count -= BIT(order);
    }
}

static mfn_t take_block(unsigned int order, unsigned int address_bits)
{
    mfn_t mfn;

    spin_lock(&heap.lock);
    mfn = free_blocks_take(order, address_bits);
    if (!mfn_is_invalid(mfn))
        take_frames(mfn, BIT(order));
    spin_unlock(&heap.lock);
    return mfn;
}

static void scrub_frame(mfn_t mfn)
{
    memset(mfn_to_virt(mfn), 0, PAGE_SIZE);
    frame_of(mfn)->free.content = CONTENT_ZERO;
}

/* Leaves the records as heap_alloc() promises them, with nothing but the owner. */
static void forget_content(mfn_t first, unsigned long count)
{
    for (unsigned long i = 0; i < count; i++)
        frame_of(mfn_add(first, i))->free.content = 0;
}

mfn_t heap_alloc(unsigned int order, unsigned int address_bits)
{
    mfn_t first = take_block(order, address_bits);

    if (mfn_is_invalid(first))
        return INVALID_MFN;

    /* The frames are ours already, so this needs no lock. */
    for (unsigned long i = 0; i < BIT(order); i++) {
        mfn_t mfn = mfn_add(first, i);

        if (frame_of(mfn)->free.content != CONTENT_ZERO) {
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

void heap_retire_if_free(mfn_t mfn)
{
    spin_lock(&heap.lock);
    if (READ_ONCE(frame_of(mfn)->owner) == FRAME_OWNER_HEAP)
        retire_marked_frames(mfn, 1);
    spin_unlock(&heap.lock);
}

void heap_free_if_retired(mfn_t mfn)
{
    spin_lock(&heap.lock);
    if (READ_ONCE(frame_of(mfn)->owner) == FRAME_OWNER_RETIRED)
        release_block(mfn, 0, CONTENT_DIRTY);
    spin_unlock(&heap.lock);
}

void heap_declare_ram(mfn_t first, unsigned long count)
{
    for (unsigned long i = 0; i < count; i++)
        frame_of(mfn_add(first, i))->owner = FRAME_OWNER_HYPERVISOR;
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
    mfn_t first = take_block(order, ANY_ADDRESS);

    if (!mfn_is_invalid(first))
        forget_content(first, BIT(order));
    return first;
}

mfn_t heap_alloc_run(unsigned long count)
{
    mfn_t first;

    spin_lock(&heap.lock);
    first = free_blocks_take_run(count);
    if (!mfn_is_invalid(first)) {
        take_frames(first, count);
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

        heap.scrub_position = (heap.scrub_position ? heap.scrub_position : frame_count) - 1;
        f = &frame_table[heap.scrub_position];
        if (READ_ONCE(f->owner) == FRAME_OWNER_HEAP && f->free.content == CONTENT_DIRTY) {
            scrub_frame(frame_mfn(f));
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

    return mfn_is_invalid(mfn) ? NULL : mfn_to_virt(mfn);
}

void page_free(void *page)
{
    if (page)
        heap_free(virt_to_mfn(page), 0);
}
