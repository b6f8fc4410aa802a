/* What a dom0 must know to start a domain that makes random hypercalls. */
#pragma once

#include "../../runtime/mailbox.h"

#define CALLS_PER_LIFE 2500

/* The words of a mailbox.  Each vCPU counts its calls in the first two. */
enum {
    SEED = 2,
    DOM0_FRAME,
    NEIGHBOURS_FRAME,
    OWN_ID
};

static inline uint64_t calls_made(const struct mailbox *box)
{
    uint64_t calls = box->value[0] + box->value[1];

    /* The domain may have overwritten its own mailbox. */
    return calls <= 2UL * CALLS_PER_LIFE ? calls : 0;
}
