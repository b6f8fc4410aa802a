/*
 * Scrubs freed memory in idle time, each CPU on its own node.
 *
 * A CPU takes a few frames off the dirty list, and zeroes them with no lock held, so that all idle
 * CPUs can work at once. The frames stay free meanwhile; whoever takes one waits until it is done.
 *
 * There is no timer. A CPU that finds nothing to do becomes a *sleeper*. Freeing wakes one sleeper,
 * and each CPU that finds much to do wakes another.
 */
#include "common/cpu.h"
#include "common/mem/node_heap.h"
#include "lib/string.h"

/* An interrupt or a vCPU waits for no more than this, which is some microseconds' work. */
#define BATCH_FRAMES 16

/* Less than this is not worth one more CPU. */
#define FRAMES_PER_WAKE 256

/* Atomic. A CPU that has since been given a vCPU stays in the set until a waker meets it. */
static struct cpu_set sleepers;

static bool is_held; /* atomic */

/*
 * No wake is lost. A CPU on its way to sleep unloads its vCPU, passes a fence in schedule(), joins
 * the sleepers and only then looks for dirt. This side does the same in the opposite order.
 */
static NOINLINE void wake_a_sleeper(const struct node_heap *heap)
{
    struct cpu_set candidates;

    FULL_FENCE();
    cpus_of_nodes(BIT(node_with_cpus_near(heap - node_heaps)), &candidates);
    cpu_set_intersect(&candidates, &candidates, &online_cpus);
    cpu_set_intersect(&candidates, &candidates, &sleepers);
    for_each_cpu (cpu, &candidates) {
        if (bitmap_clear_atomic(sleepers.bits, cpu) && cpu != this_cpu()->id &&
            !READ_ONCE(cpus[cpu].vcpu) && !READ_ONCE(cpus[cpu].schedule_due)) {
            arch_kick_cpu(cpu);
            return;
        }
    }
}

void scrub_note_dirt(struct node_heap *heap, unsigned long added)
{
    unsigned long before = heap->dirty_frames - added;

    if (unlikely(!before || before / FRAMES_PER_WAKE != heap->dirty_frames / FRAMES_PER_WAKE))
        wake_a_sleeper(heap);
}

static void scrub_batch(struct node_heap *heap)
{
    struct frame *batch[BATCH_FRAMES];
    unsigned int count = 0;

    /* If scrubbers queued for the lock, an allocation would wait behind all of them. */
    if (!spin_trylock(&heap->lock)) {
        arch_spin_relax();
        return;
    }
    while (count < BATCH_FRAMES && heap->first_dirty != NO_LINK) {
        struct frame *frame = &frame_table[heap->first_dirty];

        dirty_list_remove(heap, frame);
        frame->free.content = CONTENT_BEING_SCRUBBED;
        batch[count++] = frame;
    }
    spin_unlock(&heap->lock);

    for (unsigned int i = 0; i < count; i++) {
        memset(mfn_to_virt(frame_mfn(batch[i])), 0, PAGE_SIZE);
        STORE_RELEASE(batch[i]->free.content, CONTENT_ZERO);
    }
}

/* A node that has no CPU online is looked after by the nearest that has. */
static struct node_heap *find_dirt(unsigned int own_node)
{
    for (unsigned int node = 0; node < nodes.count && !READ_ONCE(is_held); node++) {
        if (READ_ONCE(node_heaps[node].dirty_frames) && node_with_cpus_near(node) == own_node)
            return &node_heaps[node];
    }
    return NULL;
}

bool heap_scrub_some(void)
{
    const struct cpu *cpu = this_cpu();
    struct node_heap *heap = find_dirt(cpu->node);

    if (!heap && !bitmap_test(sleepers.bits, cpu->id)) {
        bitmap_set_atomic(sleepers.bits, cpu->id);
        heap = find_dirt(cpu->node);
    }
    if (!heap)
        return false;

    if (READ_ONCE(heap->dirty_frames) >= FRAMES_PER_WAKE)
        wake_a_sleeper(heap);
    scrub_batch(heap);
    return true;
}

void heap_hold_scrubbers(void)
{
    WRITE_ONCE(is_held, true);
}

void heap_release_scrubbers(void)
{
    WRITE_ONCE(is_held, false);
    for (unsigned int node = 0; node < nodes.count; node++)
        wake_a_sleeper(&node_heaps[node]);
}

void heap_scrub_all(void)
{
    for (unsigned int node = 0; node < nodes.count; node++) {
        while (READ_ONCE(node_heaps[node].dirty_frames))
            scrub_batch(&node_heaps[node]);
    }
}
