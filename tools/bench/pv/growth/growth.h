/*
 * dom0 builds the guests, and has the first one measure its own operations.  Nobody polls: an
 * event from dom0 asks a guest for the job in its mailbox, and an event back says that it is done.
 */
#pragma once

#include "probes.h"

#define SHARED_REF GNTTAB_NR_RESERVED_ENTRIES /* each guest grants dom0 one page */
#define MAX_VCPUS  8

enum job {
    JOB_NOTHING,
    JOB_POPULATE,
    JOB_START_VCPUS,
    JOB_MEASURE
};

/* The mailbox's values. */
enum {
    VALUE_PORT, /* dom0's, for the guest to bind to */
    VALUE_VCPUS,
    VALUE_MIB
};

/* domu.c */
void serve_dom0(void);
