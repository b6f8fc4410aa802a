/* The heap's lists of free blocks. Only heap.c uses them, and its lock guards them. */
#pragma once

#include "common/mem/heap.h"

/* Lists 2^order aligned frames that the heap owns, none of which starts a block. */
void free_blocks_add(mfn_t first, unsigned int order);

/* These take frames off the lists and give the first, or INVALID_MFN. The heap still owns them. */
mfn_t free_blocks_take(unsigned int order, unsigned int address_bits);
mfn_t free_blocks_take_run(unsigned long count);

/* Takes this very frame, which is free, off the lists. */
void free_blocks_take_frame(mfn_t mfn);
