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

/*
 * Call once the CPUs are numbered. The verdicts are those for the host's defaults, which a domain's
 * own settings may override.
 */
void weaknesses_assess(struct weakness list[WEAKNESSES]);
void weaknesses_log(void);
const char *exposure_name(enum exposure exposure);
