/* What `xsm=` and `flask=` withhold. */
#pragma once

#include "lib/abi.h"

extern bool guests_are_siloed;

/* Under xsm=silo a guest shares memory and events with dom0 and with itself, and no one else. */
static inline bool silo_separates(domid_t one, domid_t other)
{
    return unlikely(guests_are_siloed) && one != other && one != 0 && other != 0;
}

/* Whether the command line asks for FLASK to enforce a policy. Then no guest may be created. */
bool flask_is_required(void);
