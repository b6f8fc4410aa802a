/* The form of the table of errata. */
#pragma once

#include "arch/x86/cpu/features.h"

#define ANY_STEPPING (-1)
#define NEVER_FIXED  UINT32_MAX

struct affected_cpus {
    uint8_t family, first_model, last_model;
    int8_t stepping;
    uint32_t fixed_in; /* the first revision of the microcode that needs no workaround */
};

struct erratum {
    const char *name, *summary, *source;

    /* The first row that matches the CPU counts. A row of zeros is the last. */
    enum cpu_vendor vendor;
    const struct affected_cpus *cpus;

    /* The workaround: bits of an MSR, a feature to do without, or both. Zero means none. */
    uint32_t msr;
    uint64_t set, clear;
    unsigned int withheld;

    /* Whether it can begin and end on a running host, as the microcode changes. */
    bool reversible;
};

#define MAX_ERRATA 32

extern const struct erratum errata[];
extern const unsigned int errata_count;
