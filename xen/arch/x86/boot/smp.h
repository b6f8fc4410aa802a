/* Starting the CPUs other than the first. */
#pragma once

#include "lib/types.h"

/* Sets aside memory below 1 MiB for the trampoline, from the early heap. */
void smp_reserve_trampoline(void);

/* Starts every numbered CPU, and waits until each is online or parked. */
void smp_start_other_cpus(void);
