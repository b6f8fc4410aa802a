/* Devices that give CPU 0 some ten NMIs a second. Every function runs on CPU 0. */
#pragma once

#include "lib/types.h"

/* Two NMIs come well within this, even on a CPU at its lowest frequency. */
#define NMI_TRIAL_TIME SECONDS(2)

struct nmi_source {
    const char *name;

    /* False if it is known not to work. It raises no NMI yet. */
    bool (*prepare)(void);

    /* These may run in an NMI, so they neither fault nor lock. */
    void (*rearm)(void); /* lets it raise one more */
    bool (*has_fired)(void);
    void (*stop)(void);
};

/* It counts only while the CPU runs, and so never wakes an idle one. */
extern const struct nmi_source nmi_from_counter;

/* For a CPU without performance counters, as in most virtual machines. */
extern const struct nmi_source nmi_from_pit;
