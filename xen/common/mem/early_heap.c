/*
 * The allocator of frames until the frame table exists: a sorted array of free ranges, which never
 * overlap. A range may be empty. If the array is full, memory is lost rather than given out twice.
 */
#include "common/mem/early_heap.h"

#include "lib/string.h"

static struct frame_range ranges[EARLY_MAX_RANGES];
static unsigned int range_count;

static bool is_below(mfn_t a, mfn_t b)
{
    return mfn_number(a) < mfn_number(b);
}

static mfn_t lower_of(mfn_t a, mfn_t b)
{
    return is_below(a, b) ? a : b;
}

static void insert_range(unsigned int index, mfn_t first, mfn_t end)
{
    if (!is_below(first, end) || range_count == EARLY_MAX_RANGES)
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
    for (unsigned int i = 0; i < range_count && is_below(first, end); i++) {
        struct frame_range *range = &ranges[i];

        if (!is_below(range->first, end) || !is_below(first, range->end))
            continue;

        if (is_below(range->first, first)) {
            insert_range(i + 1, end, range->end);
            range->end = first;
        } else {
            range->first = lower_of(end, range->end);
        }
    }
}

mfn_t early_alloc(unsigned long count, unsigned long alignment, mfn_t limit)
{
    for (unsigned int i = range_count; i-- > 0;) {
        unsigned long end = mfn_number(lower_of(ranges[i].end, limit));
        mfn_t first = as_mfn(ALIGN_DOWN(end - count, alignment));

        if (end >= count && !is_below(first, ranges[i].first)) {
            early_reserve(first, mfn_add(first, count));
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
