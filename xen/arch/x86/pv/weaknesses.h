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

/* The defences that other layers choose, as they stand. */
struct other_defences {
    bool xpti_dom0, xpti_guests;
    bool l1tf_check_guests;
    bool siblings_online;
};

void weaknesses_assess(const struct other_defences *others, struct weakness list[WEAKNESSES]);
const char *exposure_name(enum exposure exposure);
void weaknesses_log(const struct other_defences *others);

/* Whether this CPU leaks from a buffer that its microcode lets VERW clear. */
bool verw_closes_a_leak(void);
