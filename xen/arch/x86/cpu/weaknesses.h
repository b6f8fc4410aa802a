/* Which known hardware weaknesses this machine has, and what is done about each. */
#pragma once

#include "lib/types.h"

enum exposure {
    NOT_AFFECTED,
    COVERED,
    PARTLY_COVERED,
    OPEN
};

struct weakness {
    const char *name; /* short, in lower case, and stable: fit for a path */
    enum exposure exposure;
    const char *detail; /* the defence, or the reason that there is none */
};

#define WEAKNESSES 22

/* Needs the CPUs numbered. It speaks of the host's defaults, which a domain's own setting may beat.
 */
void weaknesses_assess(struct weakness list[WEAKNESSES]);
void weaknesses_log(void);
const char *exposure_name(enum exposure exposure);

/* Whether this CPU leaks from a buffer that its microcode lets VERW clear. */
bool verw_closes_a_leak(void);

/* Whether the CPU may have Gather Data Sampling, and has no microcode against it. */
bool gds_lacks_microcode(void);
