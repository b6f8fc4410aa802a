/* The physical CPUs, as common code sees them. CPU 0 booted the machine. */
#pragma once

#include "lib/bitmap.h"

extern struct cpu_set online_cpus;

/* One above the highest CPU number, online or not. */
extern unsigned int cpu_count;

#define for_each_online_cpu(cpu) for_each_cpu (cpu, &online_cpus)
