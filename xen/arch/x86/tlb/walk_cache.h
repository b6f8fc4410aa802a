/* One translation that the software walker made, kept under the same rules as a TLB entry. */
#pragma once

#include "lib/types.h"

/* No page has this address, since it is not aligned. */
#define WALK_CACHE_EMPTY 1

struct walk_cache {
    gva_t page;
    char *data;    /* in the direct map */
    bool writable; /* and already marked dirty */
};
