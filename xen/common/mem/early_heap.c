/*
 * The allocator of frames until the frame table exists: a sorted array of free ranges, which never
 * overlap. A range may be empty. If the array is full, memory is lost rather than given out twice.
 */
#include "common/mem/early_heap.h"

#include "lib/string.h"

static struct frame_range ranges[EARLY_MAX_RANGES];
static unsigned int range_count;

static void insert_range(unsigned int index, mfn_t first, mfn_t end)
{
    if (first >= end || range_count == EARLY_MAX_RANGES)
        return;

    memmove(&ranges[index + 1], &ranges[index], (range_count - index) * sizeof(ranges[0]));
    ranges[index] = (struct frame_range){ first, end };
    range_count++;
}

void early_add(mfn_t first, mfn_t end)
{
    insert_range(range_count, first, end);
}

void early_reserve(mfn_t first, mfn_t end)
{
    for (unsigned int i = 0; i < range_count && first < end; i++) {
        struct frame_range *range = &ranges[i];

        if (end <= range->first || first >= range->end)
            continue;

        if (first <= range->first) {
            range->first = MIN(end, range->end);
        } else {
            insert_range(i + 1, end, range->end);
            range->end = first;
        }
    }
}

mfn_t early_alloc(unsigned long count, unsigned long alignment, mfn_t limit)
{
    for (unsigned int i = range_count; i-- > 0;) {
        mfn_t end = MIN(ranges[i].end, limit);
        mfn_t first = ALIGN_DOWN(end - count, alignment);

        if (end >= count && first >= ranges[i].first) {
            early_reserve(first, first + count);
            return first;
        }
    }
    return INVALID_MFN;
}

bool early_take_range(struct frame_range *range)
{
    if (range_count == 0)
        return false;

    *range = ranges[--range_count];
    return true;
}
