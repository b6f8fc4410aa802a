/* The allocator of frames until the frame table exists. Only the boot CPU runs then. */
#pragma once

#include "lib/types.h"

/* A reservation that splits a range needs one more. */
#define EARLY_MAX_RANGES 288

struct frame_range {
    mfn_t first, end;
};

/* Adds free frames above all that were added before. */
void early_add(mfn_t first, mfn_t end);

/* Takes whatever part of this range is free. */
void early_reserve(mfn_t first, mfn_t end);

/* The highest free frames below `limit` that are so aligned, not zeroed; or INVALID_MFN. */
mfn_t early_alloc(unsigned long count, unsigned long alignment, mfn_t limit);

/* Removes the highest free range and gives it. False once there is none. */
bool early_take_range(struct frame_range *range);
