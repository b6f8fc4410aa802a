/* Stopping on the hypervisor's own bugs. No guest input may reach these. */
#pragma once

#include "lib/types.h"

/* Supplied by whatever links lib: the hypervisor's console, or a host test. */
NORETURN void panic(const char *pattern, ...) PRINTF_LIKE(1);

#ifdef XENOLITH_DEBUG
#define DEBUG_BUILD true
#else
#define DEBUG_BUILD false
#endif

#define ASSERT(condition)                                                                          \
    do {                                                                                           \
        if (DEBUG_BUILD && unlikely(!(condition)))                                                 \
            panic("Assertion '%s' failed at %s:%d", #condition, __FILE__, __LINE__);               \
    } while (0)
