/*
 * C code reaches guest memory by walking the guest's tables itself (mm/walk.c), and remembers its
 * last result here. That is a TLB of one entry, so every flush of the vCPU empties it.
 */
#pragma once

#include "lib/types.h"

/* No page has this address, since it is not aligned. */
#define WALK_CACHE_EMPTY 1

struct walk_cache {
    gva_t page;
    char *data;    /* in the direct map */
    bool writable; /* and already marked dirty */
};
