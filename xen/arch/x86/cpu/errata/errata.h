/*
 * Works around the faults of particular CPUs, which errata_table.c lists. Below another hypervisor
 * the model and the microcode's revision may be made up, and the errata are left to that one.
 */
#pragma once

#include "arch/x86/cpu/cpuid_table.h"

/*
 * Once the microcode is loaded and the features are read, and again after a later update. Decides
 * which workarounds the host needs, applies them to this CPU and logs them. Updates cpu_features.
 */
void errata_init(void);

/* On each further CPU, after its microcode. */
void errata_init_cpu(void);

/* Takes the features that do not work out of a table. */
void errata_withhold(struct cpuid_table *table);

enum erratum_state {
    ERRATUM_ABSENT, /* on this model, or unknown below another hypervisor */
    ERRATUM_FIXED_BY_MICROCODE,
    ERRATUM_WORKED_AROUND,
    ERRATUM_OPEN /* a CPU did not take the workaround */
};

/* By its name in the table. */
enum erratum_state erratum_state(const char *name);
