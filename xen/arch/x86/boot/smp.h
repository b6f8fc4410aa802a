/* Starting the CPUs other than the first. */
#pragma once

#include "lib/types.h"

/* Sets aside memory below 1 MiB for the trampoline, from the early heap. */
void smp_reserve_trampoline(void);

/* Starts an offline CPU, for the first time or again, and waits until it is online. */
int smp_start_cpu(unsigned int cpu);
