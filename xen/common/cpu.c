/* Which physical CPUs there are. The boot CPU is online from the start. */
#include "common/cpu.h"

struct cpu_set online_cpus = { .bits = { BIT(0) } };
unsigned int cpu_count = 1;
