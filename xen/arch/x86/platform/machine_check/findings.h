/* What passes from a machine check's handler to the code that may take locks, and on to dom0. */
#pragma once

#include "arch/x86/platform/machine_check/severity.h"
#include "common/domain/domain.h"

struct finding {
    struct bank_error error;

    /* If set, this is no report but the verdict that the domain must crash. It is referenced. */
    struct domain *consumer;
};

/* Takes the oldest that a machine check has left, if any. One CPU at a time may call this. */
bool take_finding(struct finding *finding);

/* What was done about the frame of an error. */
struct frame_outcome {
    mfn_t mfn;       /* INVALID_MFN if none was marked */
    uint32_t status; /* from page_offline_outcome() */
};

/* Queues an error for dom0's /dev/mcelog. */
void report_to_dom0(const struct bank_error *error, struct frame_outcome outcome);
